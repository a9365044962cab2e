"""From what is on the launch screen to a job, and how that job would look."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable, Collection
from typing import Any

from clusterdash.backends import preview
from clusterdash.errors import ClusterdashError
from clusterdash.hosts import edit
from clusterdash.hosts.model import HostList
from clusterdash.job import save
from clusterdash.job.build import build_job
from clusterdash.job.model import Job
from clusterdash.job.options import Settings
from clusterdash.tui.paint import Row, Span, wrapped
from clusterdash.tuples import NamedTuple

Translate = Callable[[Settings], Settings]  # for a command that is another launcher's
UNSAVED = "<the hostfile, once saved>"


class Draft(NamedTuple):
    settings: Settings
    job: Job

    @property
    def has_command(self) -> bool:
        return "command" in self.settings

    @property
    def command_line(self) -> str:
        return save.command_line(self.settings, self.job)

    @property
    def known_size(self) -> int | None:
        """The number of ranks, unless that depends on what the hosts have."""
        each = self.job.nproc_per_node
        sizes = [each if isinstance(each, int) else None if each else host.slots for host in self.job.hosts]
        return None if None in sizes or self.job.elastic else sum(filter(None, sizes))


def make(
    fields: Settings, listed: HostList, text: str, saved_at: str | None, off: Collection[str], translate: Translate
) -> Draft:
    """`listed` is how `text` was read. Raises InputError."""

    def build(settings: Settings) -> Job:
        return build_job(translate(settings), os.environ, lambda warning: None, to_check=True)

    settings = dict(fields)
    if left_out := [name for name in dict.fromkeys(host.name for host in listed.hosts) if name in off]:
        settings["exclude"] = "@".join(filter(None, [settings.get("exclude"), *left_out]))
    if not listed.given:
        return Draft(settings, build(settings))
    if saved_at:
        settings["hostfile"] = saved_at
    elif not listed.hosts[0].entries:
        settings["hosts"] = ",".join(edit.as_lines(listed.hosts))
        if any(host.maybe_port for host in listed.hosts):
            job = build(settings)
            doubted = {host.identity for host in listed.hosts if host.maybe_port}
            hosts = [host._replace(maybe_port=host.identity in doubted) for host in job.hosts]
            return Draft(settings, job._replace(hosts=hosts))
    else:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as file:  # MLX's has no other form
            file.write(text)
            file.flush()
            return Draft({**settings, "hostfile": UNSAVED}, build({**settings, "hostfile": file.name}))
    return Draft(settings, build(settings))


def plan(draft: Draft) -> Callable[[int], list[Row]]:
    """What draws the preview at a given width."""
    try:
        return functools.cache(functools.partial(_plan_rows, draft, preview.describe(draft.job)))
    except ClusterdashError as error:
        return functools.partial(wrapped, f"✗ {error}", look="error")


def _plan_rows(draft: Draft, described: dict[str, Any], width: int) -> list[Row]:
    """The equal headless command, and each rank's plan. After the first rank, only what differs from it."""
    rows = [[Span("The same, headless", "secondary bold")], *wrapped(draft.command_line, width, "accent"), []]
    if described["runs"] != "per rank":
        rows += wrapped(f"T{described['explanation'][1:]}.", width, "muted")
    elif described["hosts_with_unknown_size"]:
        rows += wrapped("Hosts with no count are shown with one rank; at launch they get one per GPU.", width, "muted")
    first, what = described["ranks"][0], "rank" if described["runs"] == "per rank" else "node rank"
    for rank in described["ranks"]:
        note = f"  as {what} {first['rank']}, but for" if rank is not first else f"  in {rank['cwd']}"
        rows.append([Span(f"{what} {rank['rank']} ", "primary bold"), Span(rank["host"], "bold"), Span(note, "muted")])
        if rank is first or rank["argv"] != first["argv"]:
            rows += wrapped("  " + " ".join(rank["argv"]), width)
        own = [
            f"{name}={value}" for name, value in rank["env"].items() if rank is first or first["env"].get(name) != value
        ]
        rows += wrapped("  " + "  ".join(own), width, "muted")
    for path, text in described["files"].items():
        rows += [[Span(path, "primary bold")], *wrapped("  " + text, width, "muted")]
    return rows
