"""The contract of a provider."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable

from clusterdash import transports
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.transports.base import Prompter, Transport


class Owner:
    """The run that machines are held for. As it is, this serves one that has ended."""

    is_resumed = True  # an earlier engine may have left machines

    def hosts(self) -> set[str]:
        return set()

    def is_launching(self) -> bool:
        """Whether no rank has run yet."""
        return False

    def can_replace(self, host: str) -> bool:
        """Whether its ranks are known not to be at work."""
        return True

    def how_long_it_waits(self) -> str:
        """For hosts that have not come, in words. Empty if the job runs without them."""
        return ""


class Provider:
    """As it is, this serves machines that the user has listed: there is nothing to acquire."""

    sets_up_slowly = False  # a first connection may rightly take any time, so the launch waits for it
    shows_script = False  # `around` puts it on a command line
    takes_hosts_away = False  # their owner may do so in the middle of a round, and `taken_away` tells

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None) -> None:
        self.settings, self.prompter = settings, prompter
        self.say: Callable[[str], None] = lambda text: None  # tells the user, once
        self._transports: dict[str, Transport] = {}
        self.waits: dict[str, str] = {}  # by host: why its machine has not come yet
        self.owner: Owner | None = None
        self.unreleased: set[str] = set()  # hosts that `release` is to keep; afterwards also those it could not free

    def transport(self, host: Host) -> Transport:
        """Hosts of one kind share the object."""
        name = self.settings.transport or "ssh"
        name = "local" if self.settings.transport in (None, "paramiko") and transports.is_this_machine(host) else name
        name = "listener" if self.settings.listeners else "command" if "{host}" in name else name
        if name not in self._transports:
            kind = importlib.import_module(f"{transports.__name__}.{name}").TRANSPORT
            self._transports[name] = kind(self.settings, self.prompter)
        return self._transports[name]

    async def acquire(self, host: Host) -> str | None:
        """Before every connection: get the machine, or find it again. Raises Refused.

        Returns the machine's name, if it was the provider that chose it.
        """
        return None

    def around(self, script: str, host: Host, tag: str, returning: bool) -> str:
        """What the host's shell is to run, so that `script` starts or finds the agent `tag`."""
        return script

    def hear(self, host: Host, line: str) -> None:
        """A line that the shell code from `around` has sent. Raises Refused."""

    async def find_again(self, host: Host) -> str | None:
        """In place of `acquire`, when we return to an agent. Another machine would be of no use."""
        return await self.acquire(host)

    async def explain_leaving(self, host: Host) -> None:
        """Something has told the host's agent to end. Tell the owner what, if that can be learnt."""

    async def taken_away(self, hosts: Iterable[str]) -> dict[str, str]:
        """Those whose machine has gone or is about to, each with the reason. Raises Refused."""
        return {}

    def why_agent_is_gone(self, host: Host) -> str:
        """After `find_again`."""
        return "its agent is gone: the host restarted, or the agent was killed"

    async def give_back(self, host: Host) -> None:
        """One machine, which has left the run."""

    async def release(self) -> None:
        """Give all machines back."""
        for transport in self._transports.values():
            await transport.close()
