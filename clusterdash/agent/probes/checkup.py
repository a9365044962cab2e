"""What `clusterdash doctor` asks a host, beyond what every launch does."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import re
import resource

from clusterdash.agent.probes.free_gpus import describe
from clusterdash.agent.probes.host import has_nvidia_driver
from clusterdash.system import directories, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders


def examine(order: orders.Checkup) -> facts.Checkup:
    """May block."""
    orphans, other_runs = _leftovers()
    found: facts.Checkup = {
        "shm": _space("/dev/shm"),
        "disk": _space(order["cwd"]),
        "memlock": resource.getrlimit(resource.RLIMIT_MEMLOCK)[0],
        "open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        "infiniband": os.path.isdir("/dev/infiniband"),
        "kills_at_logout": _kills_at_logout(),
        "script": None,
        "orphans": orphans,
        "other_runs": other_runs,
        "driver": None,
    }
    if order["script"]:
        with contextlib.suppress(OSError), open(os.path.join(order["cwd"], order["script"]), "rb") as script:
            found["script"] = hashlib.sha256(script.read()).hexdigest()[:12]
    if has_nvidia_driver():
        from clusterdash.agent.probes.nvidia import load

        nvml = load()
        with contextlib.suppress(nvml.NVMLError):
            nvml.nvmlInit()
            found["driver"] = nvml.nvmlSystemGetDriverVersion()
    return found


def _kills_at_logout() -> bool:
    """By logind's settings. A file in /etc hides one of the same name below it."""
    places = ("/usr/lib/systemd", "/run/systemd", "/etc/systemd")
    extras = {os.path.basename(path): path for place in places for path in glob.glob(f"{place}/logind.conf.d/*.conf")}
    settings: dict[str, str] = {}
    for path in [*(f"{place}/logind.conf" for place in places), *map(extras.__getitem__, sorted(extras))]:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            settings.update(re.findall(r"(?m)^[ \t]*(Kill\w+)[ \t]*=[ \t]*(.*?)\s*$", file.read()))
    user = os.environ.get("USER", "")
    if "SSH_CONNECTION" not in os.environ or user in settings.get("KillExcludeUsers", "root").split():
        return False
    if only := settings.get("KillOnlyUsers"):
        return user in only.split()
    return settings.get("KillUserProcesses", "").lower() in ("yes", "true", "on", "1")


def _space(path: str) -> list[int] | None:
    with contextlib.suppress(OSError):
        disk = os.statvfs(path)
        return [disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize]
    return None


def _leftovers() -> tuple[list[str], int]:
    """Our processes whose agent is gone, and other launchers' ranks that have lost their parent; and the live runs."""
    orphans, live_runs = [], set()
    tag_prefix = f"{processes.TAG_VARIABLE}=".encode()
    for pid, parent, _, environment in processes.table():
        variables = environment.replace(b"\0", b" ").split()
        tag = next(
            (word[len(tag_prefix) :].decode(errors="replace") for word in variables if word.startswith(tag_prefix)),
            None,
        )
        tag = tag and tag.removesuffix("-wrapper")
        if tag and directories.has_agent(tag):
            live_runs.add(tag)
        elif tag or (
            parent == 1 and any(word.startswith((b"LOCAL_RANK=", b"MLX_RANK=", b"HOROVOD_RANK=")) for word in variables)
        ):
            orphans.append(describe(pid))
    return orphans, len(live_runs)
