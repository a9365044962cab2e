"""Asking each host for its survey, once or again and again. No host waits for another."""

import asyncio
import signal
from collections.abc import Callable

from clusterdash.errors import ClusterdashError, HostError
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.link import Link, Listener
from clusterdash.hosts.model import labels
from clusterdash.protocol import requests
from clusterdash.system.processes import allow_open_files
from clusterdash.tasks import cancel, spawn
from clusterdash.top.choice import Cluster
from clusterdash.top.picture import Machine, Process
from clusterdash.transports.base import Prompter, Refused

EVERY = 2.0
_SILENCE = 8.0  # after which a host is out of reach; longer than an agent waits for its GPUs
_ABANDONED = 30.0  # after which an agent that is cut off from us leaves
_RETRIES = (1.0, 30.0)  # the first wait, and the longest


class Watcher(Listener):
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        named = zip(labels(cluster.hosts), cluster.hosts, strict=True)
        self.machines = {label: Machine(label, host) for label, host in named}
        self.on_change: Callable[[], None] = lambda: None
        self.is_wanted: Callable[[], bool] = lambda: True  # hosts are asked only while it is
        self._fleet: Fleet | None = None
        self._once = False
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, prompter: Prompter | None, *, once: bool = False) -> None:
        self._once = once
        allow_open_files(256 + 4 * len(self.machines))
        settings = self.cluster.connection._replace(
            heartbeat_every=EVERY, heartbeat_timeout=_SILENCE, unattended_timeout=_ABANDONED
        )
        fleet = self._fleet = Fleet(settings, prompter, self)
        self._tasks = [spawn(self._follow(fleet, label)) for label in self.machines]

    async def finish(self) -> None:
        """Wait until no host is asked any more. A bug in the asking is raised here."""
        await asyncio.gather(*self._tasks)

    async def close(self) -> None:
        fleet, self._fleet = self._fleet, None
        await cancel(*self._tasks)
        if fleet:
            await fleet.close()

    async def end(self, process: Process, number: signal.Signals) -> None:
        """Raises HostError."""
        link = self._fleet.links.get(process.host) if self._fleet else None
        if not link or link.state != "ready" or process.started is None:
            raise HostError(f"{process.host} is out of reach")
        await link.request(requests.END_PROCESS({"pid": process.pid, "started": process.started, "name": number.name}))

    def on_state(self, link: Link) -> None:
        if link.state == "unreachable" and self._fleet and not self._once:
            self._show(self.machines[link.label].out_of_reach(link.trouble))

    async def _follow(self, fleet: Fleet, label: str) -> None:
        wait, refused = _RETRIES[0], False
        while True:
            link = fleet.add(label, self.machines[label].host)
            try:
                await link.connect()
                await asyncio.wait_for(self._survey(link), 2 * _SILENCE if self._once else None)
            except (TimeoutError, ClusterdashError) as error:
                wait = _RETRIES[0] if link.directory else min(2 * wait, _RETRIES[1])
                refused = isinstance(error, Refused) and error.refusal.final
                self._show(self.machines[label].out_of_reach(str(error) or "the login worked, but it did not answer"))
            await link.close()
            if self._once or refused:
                return
            await asyncio.sleep(wait)

    async def _survey(self, link: Link) -> None:
        while True:
            if self.is_wanted():
                survey = await link.request(requests.SURVEY({}))
                self._show(self.machines[link.label].surveyed(survey))
            if self._once:
                return
            # All hosts at the same moments, so that one repaint shows all their answers.
            await asyncio.sleep(EVERY - asyncio.get_running_loop().time() % EVERY)

    def _show(self, machine: Machine) -> None:
        self.machines[machine.label] = machine
        self.on_change()
