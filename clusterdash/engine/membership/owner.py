"""What a provider may ask of the run."""

from __future__ import annotations

from clusterdash.providers.base import Owner
from clusterdash.runs.state import RunState


class RunAsOwner(Owner):
    def __init__(self, state: RunState, is_resumed: bool) -> None:
        self._state, self.is_resumed = state, is_resumed

    def hosts(self) -> set[str]:
        return set(self._state.hosts)

    def is_launching(self) -> bool:
        return not self._state.rounds

    def can_replace(self, host: str) -> bool:
        live, shown = self._state.live_round, self._state.hosts[host]
        return not live or host not in live.hosts or shown.paused or shown.state == "lost"

    def how_long_it_waits(self) -> str:
        if self._state.live_round:
            return ""
        if self._state.job.wait and self.is_launching():
            return "until the others start (--wait)"
        return f"for up to {self._state.job.join_timeout:g} s (--join-timeout)"
