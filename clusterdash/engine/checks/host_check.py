"""Checking hosts before there is a run. The connections stay open, for the next check and for the launch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Literal

from clusterdash.diagnosis.gpus import who_holds
from clusterdash.engine.checks import gpus
from clusterdash.engine.membership.inspection import try_out
from clusterdash.errors import ClusterdashError
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.link import Link, Listener
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host, labels
from clusterdash.job.connection import connection_settings
from clusterdash.job.model import Job
from clusterdash.transports.base import Prompter
from clusterdash.tuples import NamedTuple


class HostCheck(NamedTuple):
    state: Literal["connecting", "ready", "failed"]
    problem: str = ""  # of a host that is ready: which GPUs are taken or faulty
    python: str | None = None
    gpus: int = 0  # that the job would use
    cpus: int = 0
    of_the_job: bool = False  # the problem may go away with another command


class HostChecker(Listener):
    def __init__(self, on_change: Callable[[], None], prompter: Prompter | None = None) -> None:
        self.results: dict[object, HostCheck] = {}  # by Host.identity
        self._on_change, self._prompter = on_change, prompter
        self._fleet: Fleet | None = None

    async def check(self, job: Job) -> None:
        settings = connection_settings(job)
        if self._fleet and _login(self._fleet.settings) != _login(settings):
            await self.close()
        fleet = self._fleet = self._fleet or Fleet(settings, self._prompter, self)
        self.results.update({host.identity: HostCheck("connecting") for host in job.hosts})
        self._on_change()
        await asyncio.gather(*(self._check(fleet, job, *one) for one in zip(labels(job.hosts), job.hosts, strict=True)))

    def forget_what_depends_on_the_job(self) -> None:
        for identity in [identity for identity, found in self.results.items() if found.of_the_job]:
            del self.results[identity]

    async def close(self) -> None:
        fleet, self._fleet = self._fleet, None
        if fleet:
            await fleet.close()

    def on_state(self, link: Link) -> None:
        if link.state in ("unreachable", "lost") and self._fleet and self._fleet.links.get(link.label) is link:
            self.results[link.host.identity] = HostCheck("failed", link.trouble)
            self._on_change()

    async def _check(self, fleet: Fleet, job: Job, label: str, host: Host) -> None:
        try:
            link = fleet.links.get(label)
            if not link or link.state != "ready" or link.host != host:
                if link:
                    await fleet.links.pop(label).close()
                await (link := fleet.add(label, host)).connect()
            result = await asyncio.wait_for(_inspect(link, job), job.connect_timeout)
        except ClusterdashError as error:
            result = HostCheck("failed", str(error), of_the_job=error.is_users_to_fix)
        except asyncio.TimeoutError:
            result = HostCheck("failed", f"the login worked, but it did not answer within {job.connect_timeout:g} s")
        self.results[host.identity] = result
        self._on_change()


def _login(settings: ConnectionSettings) -> ConnectionSettings:
    """Editing the list of hosts is no reason to log in again, which may mean typing a password."""
    return settings._replace(most_hosts=None, heartbeat_every=1.0)


async def _inspect(link: Link, job: Job) -> HostCheck:
    found = await try_out(link, job)
    used = (await gpus.of_job(link, job, found.facts, found))["gpus"]
    faults = [f"GPU {gpu['id']}: {gpu['fault']}" for gpu in used if gpu["fault"]]
    warning = "; ".join(filter(None, [*faults, who_holds(used)]))
    return HostCheck("ready", warning, found.paths["python"], len(used), found.facts["cpus"], bool(warning))
