"""A set of hosts with an agent on each. A launch, `doctor`, the launch screen and the sweep all start from this."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable

from clusterdash import providers
from clusterdash.clock import TICK, clock
from clusterdash.fleet.link import Link, Listener
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.tasks import spawn
from clusterdash.transports.base import Prompter


class Fleet:
    def __init__(
        self,
        settings: ConnectionSettings,
        prompter: Prompter | None = None,
        listener: Listener | None = None,
        epoch: int = 0,
    ) -> None:
        """An agent obeys only the highest `epoch` that it has heard from."""
        self.settings, self._listener, self._epoch = settings, listener or Listener(), epoch
        self.links: dict[str, Link] = {}
        self.on_tick: Callable[[], None] = lambda: None
        self.provider = providers.load(settings, prompter)
        self.provider.say = self._listener.on_news
        self._ticker = spawn(self._keep_time())

    def add(self, label: str, host: Host, tag: str | None = None) -> Link:
        """Not connected yet. `tag` names an agent that is to be found again. Close any earlier link first."""
        link = Link(label, host, self.provider, tag or os.urandom(10).hex(), self._epoch, self._listener)
        link.may_have_agent = label in self.links and self.links[label].may_have_agent
        self.links[label] = link
        return link

    async def close(self) -> list[str]:
        """Dismiss the agents, and release the machines. Returns the hosts where an agent may be left."""
        await asyncio.gather(*(link.close() for link in self.links.values()))
        await self.provider.release()
        self._ticker.cancel()
        return [label for label, link in self.links.items() if link.may_have_agent or label in self.provider.unreleased]

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            clock.tick()
            for link in self.links.values():
                link.tick()
            self.on_tick()
