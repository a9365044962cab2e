"""Clearing up after a finished run on the hosts that were out of reach when it ended."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from clusterdash.fleet.fleet import Fleet
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.protocol import requests
from clusterdash.providers.base import Owner
from clusterdash.transports.base import Prompter

_PATIENCE = 10.0


class _Ended(Owner):
    def __init__(self, hosts: set[str]) -> None:
        self._hosts = hosts

    def hosts(self) -> set[str]:
        return self._hosts


async def sweep(
    settings: ConnectionSettings, agents: Mapping[str, tuple[Host, str]], epoch: int, prompter: Prompter
) -> list[str]:
    """`agents` has each host with its agent's tag. Returns those that still do not answer."""
    fleet = Fleet(settings, prompter, epoch=epoch)
    fleet.provider.owner = _Ended(set(agents))
    for label, (host, tag) in agents.items():
        fleet.add(label, host, tag).rejoin()
    if answers := [link.request(requests.TIME({})) for link in fleet.links.values()]:
        await asyncio.wait(answers, timeout=_PATIENCE)
    return await fleet.close()
