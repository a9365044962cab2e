"""Taking a run over when the engine's host is lost, so that there are never two engines in command."""

from __future__ import annotations

import asyncio
import os
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from clusterdash import providers
from clusterdash.engine.via import line as lines
from clusterdash.engine.via import listeners
from clusterdash.errors import ClusterdashError, HostError
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.job.connection import via_host
from clusterdash.providers.base import Provider
from clusterdash.runs.state import RunState
from clusterdash.system.directories import agent_tag
from clusterdash.transports.base import Prompter, Refused

if TYPE_CHECKING:
    from clusterdash.protocol import via

_FIRST_ASKED = 3  # if none of them answers, it is most likely we who are offline

Finding = Literal["alone", "offline", "engine lives", "taken", "unsure", "engine lost"]


def judge(state: RunState, standings: Mapping[str, via.Standing], us: str) -> Finding:
    """From the answers of the listeners that we reach. Pure."""
    if not standings:
        return "offline"
    if any(one["taker"] not in ("", us) for one in standings.values()):
        return "taken"
    if any(one["silence"] is not None and one["silence"] < state.job.heartbeat_timeout for one in standings.values()):
        return "engine lives"
    # An engine that is only cut off could go on with the hosts on its side, if they are enough for a job.
    # A host with no listener proves nothing, since the engine dismisses them when the run ends.
    listening = {name for name, one in standings.items() if one["address"]}
    beyond_us = [name for name, host in state.hosts.items() if name not in listening and host.state != "removed"]
    too_few = len(beyond_us) < (state.rendezvous.min_nodes or len(state.hosts))
    return "engine lost" if too_few or any(one["engine_host_is_up"] for one in standings.values()) else "unsure"


class Takeover:
    def __init__(self, provider: Provider, state: RunState, lost: Host, us: str) -> None:
        self._provider, self._state, self._lost, self._us = provider, state, lost, us
        self.taker = ""  # the machine that came first, once a look has found one
        self._answering: list[str] = []
        self.refusing: set[str] = set()  # our credentials. Trying them again could lock the account

    async def look(self, host_is_up: bool = False) -> Finding:
        state = self._state
        names = [name for name in state.hosts if name not in state.hosts_in("removed")]
        names = [name for name in names if host_is_up or state.listed(name).identity != self._lost.identity]
        names.sort(key=lambda name: state.hosts[name].state != "ready")
        standings = await self._tell("ask", names[:_FIRST_ASKED])
        if judge(state, standings, self._us) not in ("offline", "engine lives"):
            standings |= await self._tell("ask", names[_FIRST_ASKED:])
        self._answering = sorted(standings)
        self.taker = next((machine_of(one["taker"]) for one in standings.values() if one["taker"]), "")
        return judge(state, standings, self._us) if names else "alone"

    async def shut_out(self, insist: bool) -> bytes:
        """Have those listeners turn the old engine away. Returns their longest copy of the event log."""
        standings: dict[str, via.Standing] = {}
        # One first, or two machines that try at once could each get some of them, and neither go on.
        for names in (self._answering[:1], self._answering[1:]):
            standings |= await self._tell("retire", names)
            if judge(self._state, standings, self._us) == "taken":
                raise ClusterdashError("Another machine has taken the run over.")
        if not self._answering:  # the lost host was the only one
            return b""
        if not standings or (len(standings) < len(self._answering) and not insist):
            raise ClusterdashError("Some hosts stopped answering while we were taking the run over.")
        longest = max((zlib.decompress(one["data"]) for one in standings.values()), key=len)
        return longest[: longest.rfind(b"\n") + 1]

    async def _tell(self, what: Literal["ask", "retire"], names: list[str]) -> dict[str, via.Standing]:
        state = self._state

        async def tell(name: str) -> via.Standing | None:
            host, agent = state.listed(name), agent_tag(state.created.token, state.order_of(name))
            tag = listeners.tag_of(state.id, host)
            order: via.Order = {"type": what, "tag": tag, "taker": self._us, "agent": agent}
            try:
                return await listeners.tell(self._provider, host, order)
            except Refused as error:
                self.refusing |= {name} if error.refusal.final else set()
                return None

        names = [name for name in names if name not in self.refusing]
        answers = await asyncio.gather(*map(tell, names))
        return {name: answer for name, answer in zip(names, answers, strict=True) if answer}


async def tell_the_old_host(
    state: RunState, settings: ConnectionSettings, prompter: Prompter | None
) -> Literal["told", "out of reach", "refused"]:
    """Its engine may not reach any listener that could."""
    provider = providers.load(settings, prompter)
    try:
        async with lines.connect(provider, via_host(state.job), fresh=True) as line:
            await line.ask({"type": "open", "id": state.id})
            await line.ask({"type": "taken_over", "taker": os.uname().nodename})
    except HostError as error:
        return "out of reach" if isinstance(error, Refused) and not error.refusal.final else "refused"
    finally:
        await provider.release()
    return "told"


async def sweep(state: RunState, settings: ConnectionSettings, prompter: Prompter, taken_over: bool) -> list[str]:
    """End the listeners that the run could not, and the old engine. Returns that one's host, if it does not answer."""
    hosts = [state.listed(name) for name in state.unconfirmed if name in state.hosts]
    await listeners.sweep(settings, state.id, hosts, prompter)
    is_left = taken_over and await tell_the_old_host(state, settings, prompter) != "told"
    return [via_host(state.job).name] * is_left


def claim_of(run_path: str) -> str:
    """What tells this mirror from all others, also after a reboot. Two laptops may have the same name."""
    lock = os.stat(os.path.join(run_path, "engine.lock"))
    return f"{os.uname().nodename}#{lock.st_ino}.{lock.st_mtime_ns}"


def machine_of(claim: str) -> str:
    return claim.partition("#")[0]
