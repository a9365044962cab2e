"""A transport starts an argv on a host and hands back its streams. Nothing else."""

from __future__ import annotations

import importlib
import socket

from clusterdash.hosts.model import Host
from clusterdash.job.model import Job
from clusterdash.transports.base import Prompter, Transport


def is_this_machine(host: Host) -> bool:
    names = ("localhost", "127.0.0.1", "::1", socket.gethostname().lower())
    return host.name.lower() in names and not host.user and not host.port


class Transports:
    """Gives each host its transport. Hosts of one kind share the object."""

    def __init__(self, job: Job, prompter: Prompter | None = None) -> None:
        self._job, self._prompter = job, prompter
        self._made: dict[str, Transport] = {}

    def for_host(self, host: Host) -> Transport:
        name = self._job.transport or ("local" if is_this_machine(host) else "ssh")
        name = "command" if "{host}" in name else name
        if name not in self._made:
            self._made[name] = importlib.import_module(f"{__name__}.{name}").TRANSPORT(self._job, self._prompter)
        return self._made[name]

    async def close(self) -> None:
        for transport in self._made.values():
            await transport.close()
