"""One command on every host, with no run. Each agent treats it as a round of one rank."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Protocol

from clusterdash.backends import base
from clusterdash.backends.placement import PlacedHost, place
from clusterdash.diagnosis.problems import missing_things
from clusterdash.errors import ClusterdashError, HostError, InputError
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.link import Link, Listener, RequestFailed, StreamKey
from clusterdash.hosts.model import labels
from clusterdash.job.connection import connection_settings
from clusterdash.job.model import Job
from clusterdash.job.secrets import mask_line
from clusterdash.protocol import requests
from clusterdash.tasks import cancel, spawn
from clusterdash.text import describe_exit, size
from clusterdash.transports.base import Prompter

if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders, reports

UNREACHABLE = 255  # as ssh exits
GRACE = 2.0
_NEVER = "(?!)"
# Under ssh, bash would read ~/.bashrc again, and print what that prints.
_BASH_OR_SH = 'command -v bash >/dev/null && exec bash --norc -c "$@"; exec /bin/sh -c "$@"'


def in_shell(line: str, *arguments: str) -> list[str]:
    return ["/bin/sh", "-c", _BASH_OR_SH, "sh", line, "sh", *arguments]


class Audience(Protocol):
    def output(self, host: str, stream: int, data: bytes) -> None: ...
    def remark(self, host: str, text: str) -> None: ...
    def finished(self, host: str) -> None: ...


class Execution(Listener):
    def __init__(self, job: Job, audience: Audience, prompter: Prompter, *, needs_cwd: bool) -> None:
        """Unless it `needs_cwd`, a host that lacks the job's directory runs the command at home."""
        self._job, self._audience, self._needs_cwd = job, audience, needs_cwd
        self.statuses: dict[str, int] = {}  # as a shell gives them
        self._started: set[str] = set()
        self._ended: set[str] = set()
        self._stopping = False
        self._fleet = Fleet(connection_settings(job), prompter, self)
        self._links = [self._fleet.add(*one) for one in zip(labels(job.hosts), job.hosts, strict=True)]
        self._news = {link.label: asyncio.Event() for link in self._links}
        self.tasks = {link.label: spawn(self._on_host(link)) for link in self._links}

    def stop(self) -> None:
        """SIGTERM now, and SIGKILL after GRACE. A host that has not begun never will."""
        self._stopping = True
        for link in self._links:
            if link.label in self._started:
                self._end_round(link)
                self._news[link.label].set()
            else:
                self.tasks[link.label].cancel()

    def keep_alive(self) -> None:
        """For while the loop cannot turn: an agent that hears nothing ends its command."""
        for link in self._links:
            if link.label in self._started and not self.tasks[link.label].done():
                link.request(requests.TIME({}))

    async def close(self) -> list[str]:
        """Kill what is left. Returns the hosts where the command may still be running."""
        await cancel(*self.tasks.values())
        return [host for host in await self._fleet.close() if host in self._started - self._ended]

    def on_output(self, link: Link, when: float, key: StreamKey, sequence: int, data: bytes) -> None:
        self._audience.output(link.label, key[2], data)

    def on_report(self, link: Link, report: reports.Report) -> None:
        if report["type"] == "exited":
            status = report["status"]
            if status and not self._stopping:
                self._fail(link, describe_exit(status), 128 - status if status < 0 else status)
            self._end_round(link)
        elif report["type"] == "ended":
            self._ended.add(link.label)
        elif report["type"] == "lost":
            self._fail(link, f"{size(report['size'])} of output was dropped, because its /tmp was full", 1)
        elif report["type"] == "leaving":
            self._fail(link, "its agent was stopped, or lost its connection for too long", 1)
        elif report["type"] == "notice":
            self._audience.remark(link.label, report["text"])
        elif report["type"] == "bug":
            self._fail(link, f"clusterdash's agent has a bug. Please report it:\n{report['traceback']}", 1)
        self._news[link.label].set()

    def on_state(self, link: Link) -> None:
        self._news[link.label].set()

    def on_caught_up(self, link: Link) -> None:
        self._news[link.label].set()

    async def _on_host(self, link: Link) -> None:
        try:
            await link.connect()
            working = spawn(self._carry_out(link))
            try:
                while not working.done() and link.silence < self._job.connect_timeout:
                    await asyncio.wait([working], timeout=1)
            finally:
                await cancel(working)
            if working.cancelled():
                raise HostError(f"it has not answered for {self._job.connect_timeout:g} s")
            working.result()  # a bug of ours must not pass for success
        except ClusterdashError as error:
            self._fail_with(link, error)
        self._audience.finished(link.label)

    async def _carry_out(self, link: Link) -> None:
        try:
            order = await self._prepare(link)
            self._started.add(link.label)
            await link.request(requests.START(order))
            while link.label not in self._ended or (link.owes_output(self._job.connect_timeout) and not self._stopping):
                if link.state == "lost":
                    raise HostError(link.trouble)
                await self._news[link.label].wait()
                self._news[link.label].clear()
        except ClusterdashError as error:
            self._fail_with(link, error)

    async def _prepare(self, link: Link) -> orders.Start:
        job = self._job.on(link.host)
        paths = await _locate(link, job)
        if at_home := "cwd" in paths["missing"] and not (self._needs_cwd or link.host.cwd):
            self._audience.remark(link.label, f"running in the home directory, since there is no {job.cwd}")
            job = job._replace(cwd="~")
        if job.setup:
            try:
                await link.request(requests.SET_UP({"line": job.setup, "cwd": job.cwd, "is_trial": False}))
            except RequestFailed as error:
                raise InputError(mask_line(error.text), error.remedy) from None
        if at_home or job.setup:
            paths = await _locate(link, job)
        if "cwd" in paths["missing"]:
            raise InputError(f"there is no directory {job.cwd}", "Name another with --cwd")
        if paths["missing"] == ["program"]:  # it may be one of the shell's own, such as ulimit
            job = job._replace(command=in_shell('"$@"', *job.command))
        elif paths["missing"]:
            raise missing_things(job, paths["missing"])
        return _order(link, job, paths)

    def _end_round(self, link: Link) -> None:
        link.request(requests.STOP({"attempt": 0, "grace": GRACE, "all_exited": True}))

    def _fail_with(self, link: Link, error: ClusterdashError) -> None:
        for part in error.parts:
            self._fail(link, str(part), InputError.exit_status if error.is_users_to_fix else UNREACHABLE)

    def _fail(self, link: Link, text: str, status: int) -> None:
        self.statuses[link.label] = max(status, self.statuses.get(link.label, 0))
        self._audience.remark(link.label, text)


async def _locate(link: Link, job: Job) -> facts.Paths:
    word = job.command[0]
    order: orders.Inspect = {
        "cwd": job.cwd,
        "python": job.python,
        "needs_python": job.use_python,
        "script": None,
        "program": None if job.use_python else word,
        "path": job.env.get("PATH"),
        "command": [],
    }
    return await link.request(requests.INSPECT(order))


def _order(link: Link, job: Job, paths: facts.Paths) -> orders.Start:
    alone = place("", 0, 0, [PlacedHost(link.label, link.host, 1, paths["python"], paths["cwd"], link.directory)])
    plan = base.rank_plan(job, alone, alone.slots[0], {})
    return {
        "attempt": 0,
        "round": 0,
        "grace": GRACE,
        "ranks": [plan._replace(env={**job.env, "CLUSTERDASH_HOST": link.label}, stdin=False).as_order()],
        "service": {},
        "symptoms": _NEVER,
        "timeouts": _NEVER,
        "signalled_together": False,
        "stacks": False,
        "bars": False,
        "guard_mpi": False,
        "launchers": None,
        "has_hooks": False,
    }
