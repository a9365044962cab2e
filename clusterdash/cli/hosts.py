"""clusterdash hosts"""

import os
import re

from clusterdash.cli.output import print_json, say
from clusterdash.hosts.model import Host
from clusterdash.job.build import select_hosts, with_job_file
from clusterdash.job.options import Settings
from clusterdash.text import count, table


def show(settings: Settings, words: list[str]) -> int:
    if words:
        settings = {**settings, "hostfile" if _names_a_file(words[0]) else "hosts": words[0]}
    if not settings.keys() & {"hosts", "hostfile"}:
        settings = with_job_file(settings, say)
    listed = select_hosts(settings, os.environ)
    for warning in listed.warnings:
        say(warning)
    if settings.get("json"):
        print_json([_as_json(host) for host in listed.hosts])
        return 0
    rows = [_as_row(host) for host in listed.hosts]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    print(table([columns, *([row[name] or "-" for name in columns] for row in rows)]))
    uncounted = sum(host.slots is None for host in listed.hosts)
    counted = count(sum(host.slots or 0 for host in listed.hosts), "slot")
    ranks = "a rank for each GPU, else one" + (", where no count is given" if uncounted < len(rows) else "")
    summary = [count(len(rows), "host"), *([counted] if uncounted < len(rows) else []), *([ranks] if uncounted else [])]
    print(f"\n{'; '.join(summary)}. Read as: {listed.dialect}.")
    return 0


def _names_a_file(word: str) -> bool:
    """A file that is missing must not pass for a host, so anything that looks like a path counts as one."""
    looks_so = re.search(
        r"/|^[.~]|\.(txt|json|ya?ml|cfg|conf|hosts?|list)$|(host|machine|node)_?file|^hosts$", word, re.I
    )
    return os.path.isfile(word) or bool(looks_so and not word.startswith("^"))


def _as_json(host: Host) -> dict[str, object]:
    picked = {"devices": host.devices} if host.devices else {}
    return {"host": host.name, "user": host.user, "port": host.port, "slots": host.slots, **picked}


def _as_row(host: Host) -> dict[str, object]:
    excluded = "all but " + ",".join(map(str, host.excluded_devices)) if host.excluded_devices else ""
    return {
        "HOST": host.name,
        "USER": host.user,
        "PORT": host.port,
        "SLOTS": host.slots or "auto",
        "GPUS": ",".join(map(str, host.devices or ())) or excluded,
        "ADDRESSES": ",".join(dict.fromkeys(ip for entry in host.entries for ip in entry.ips)),
    }
