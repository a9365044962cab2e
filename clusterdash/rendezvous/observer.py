"""From what the hosts report, and from one launcher's own clock, to the state machine's events.

Every launcher observes every host, so whichever writes first does the work for all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from clusterdash.rendezvous import liveness, machine
from clusterdash.rendezvous.machine import Closed, Event, Expecting, Joined, Left, Progress, State
from clusterdash.rendezvous.selection import Candidate, Fits
from clusterdash.runs.verdict import Verdict
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.peers import Opinion

STEADY_AFTER = 60.0  # a round that lasts this long ends a streak of failures
MAX_BACKOFF = 30.0


class Timeouts(NamedTuple):
    join: float = 600.0
    last_call: float = 30.0
    heartbeat: float = 5.0
    host: float = 600.0
    exit_barrier: float | None = None
    patience: float = 0.0  # with a host that nobody hears, while the round could go on; at least `heartbeat`


class Status(NamedTuple):
    """One host, as the launcher that it belongs to sees it."""

    order: int
    candidate: Candidate | None = None  # None while it cannot take part
    absence: str = ""  # why not; empty while it is on its way
    silence: float = 0.0
    round: int = -1  # the last that it was given ranks in
    ranks: Literal["running", "done", "failed", "gone", ""] = ""  # in that round
    verdict: Verdict | None = None
    report: Mapping[str, Opinion] = {}  # its agent's opinion of its neighbours
    stage: int = -1  # the last that it was given ranks in, in that round
    stage_done: bool = False
    timed_out: bool = False  # in that round, a rank has given up waiting for another


Timers = Mapping[tuple[object, ...], float]  # since when each condition has held without a break


class Observation(NamedTuple):
    events: Sequence[Event] = ()
    health: Mapping[str, liveness.Health] = {}  # of the participants, while their ranks may be running
    timers: Timers = {}  # noqa: RUF012
    next_deadline: float = math.inf
    last_call_ends: float | None = None
    replaceable: bool = True  # the hosts that we hear could form a job without those that are silent


def observe(
    state: State, statuses: Mapping[str, Status], timers: Timers, now: float, timeouts: Timeouts, fits: Fits = None
) -> Observation:
    """Call again whenever something changes and at `next_deadline`, with the `timers` of the last observation."""
    return _Observer(timeouts, fits, timers, now).observe(state, statuses)


class _Observer:
    """The working notes of one observation."""

    def __init__(self, timeouts: Timeouts, fits: Fits, timers: Timers, now: float) -> None:
        self._timeouts, self._fits, self._since, self._now = timeouts, fits, timers, now
        self._running: dict[tuple[object, ...], float] = {}
        self.health: dict[str, liveness.Health] = {}
        self.next_deadline = math.inf
        self.last_call_ends: float | None = None

    def observe(self, state: State, statuses: Mapping[str, Status]) -> Observation:
        limit = self._timeouts.heartbeat
        silence = {name: status.silence for name, status in statuses.items()}
        for seconds in silence.values():
            if limit / 2 < seconds < limit:
                self.next_deadline = min(self.next_deadline, self._now + limit - seconds)
        reports = {name: status.report for name, status in statuses.items()}
        live = state.participants if state.phase in ("running", "ending") else ()
        self.health = liveness.assess(live, silence, reports, limit)
        # If we hear nobody, it is our own link that is down, and nobody is dead.
        deaf = all(seconds >= limit for seconds in silence.values())
        replaceable = self._can_replace(state, silence)
        lost = {} if deaf else self._lost(state, replaceable)
        events = [*self._progress(state, statuses, lost), *self._arrivals_and_departures(state, statuses, lost, deaf)]
        events += self._timers(state, deaf)
        return Observation(events, self.health, self._running, self.next_deadline, self.last_call_ends, replaceable)

    def _after(self, seconds: float, *key: object) -> bool:
        """Whether this has been asked without a break for `seconds`."""
        since = self._running[key] = self._since.get(key, self._now)
        if self._now < since + seconds:
            self.next_deadline = min(self.next_deadline, since + seconds)
        return self._now >= since + seconds

    def _can_replace(self, state: State, silence: Mapping[str, float]) -> bool:
        if state.phase != "running" or {"doubtful", "dead"}.isdisjoint(self.health.values()):
            return True
        lately = self._timeouts.heartbeat / 2
        heard = {
            name: one
            for name, one in state.candidates.items()
            if silence.get(name, math.inf) < lately and self.health.get(name) != "doubtful"
        }
        return bool(machine.best(state._replace(candidates=heard), self._fits))

    def _lost(self, state: State, replaceable: bool) -> dict[str, str]:
        """The participants that the round has to do without, with the reason."""
        lost = {}
        ending = state.phase == "ending"
        for name, health in self.health.items():
            if health == "dead":
                running = self._timeouts.patience if replaceable else self._timeouts.host
                patience = max(self._timeouts.heartbeat, 0 if ending else running)
                if self._after(patience - self._timeouts.heartbeat, "dead", name):
                    lost[name] = state.dead.get(name) or f"no machine could reach it for {patience:.3g} s"
            elif health in ("missing", "unwatched") or (health == "vouched idle" and not ending):
                if self._after(self._timeouts.host, "missing", name):
                    lost[name] = f"it was out of reach for {self._timeouts.host:g} s"
                elif ending and (not state.may_restart or (name in state.dead and name in state.done)):
                    lost[name] = "it is out of reach"
        return lost

    def _progress(self, state: State, statuses: Mapping[str, Status], lost: Mapping[str, str]) -> Iterator[Event]:
        known = {name: statuses[name] for name in state.participants if name in statuses}
        ranks = {name: status.ranks for name, status in known.items() if status.round == state.round}
        if state.phase == "preparing" and ranks:
            yield Progress(state.round, "started")
        elif state.phase == "running":
            succeeded = {name for name, stage in ranks.items() if stage == "done"}
            if len(known) < len(state.participants):  # of a host whose launcher has died, only its peers can tell
                opinions = (opinion for status in known.values() for opinion in status.report.items())
                succeeded |= {name for name, opinion in opinions if opinion == "finished" and name not in known}
            if done := succeeded - set(state.done):
                yield Progress(state.round, "done", sorted(done))
            in_stage = [known[name].stage_done for name in ranks if known[name].stage == state.stages_done]
            if len(in_stage) == len(state.participants) and all(in_stage):
                yield Progress(state.round, "stage_done")
            if "failed" in ranks.values():
                yield Progress(state.round, "failure")
        elif state.phase == "ending":
            for name in lost:
                # Its ranks may be running still, and a replacement would run beside them.
                unwatched = self.health[name] == "unwatched" or len(state.participants) == 1
                if unwatched and self.health[name] != "dead" and state.may_restart and name not in state.done:
                    yield Closed("failed", f"{name} is out of reach, and may still be running the job")
            for name in set(state.participants) - set(state.settled):
                if ranks.get(name) == "gone":
                    yield Progress(state.round, "settled", [name], known[name].verdict)
                elif name in lost or (self.health[name] == "vouched idle" and name not in known):
                    yield Progress(state.round, "settled", [name])

    def _arrivals_and_departures(
        self, state: State, statuses: Mapping[str, Status], lost: Mapping[str, str], deaf: bool
    ) -> Iterator[Event]:
        joined, expected, left = {}, {}, {}
        for name in dict.fromkeys([*state.candidates, *statuses]):
            status = statuses.get(name)
            heard = status is not None and status.silence < self._timeouts.heartbeat
            if status and status.absence:
                left[name] = status.absence
            elif name in self.health:  # its ranks may be running, so silence alone is not enough
                if name in lost:
                    left[name] = lost[name]
            elif status and status.candidate and heard:
                joined[name] = status.candidate
            elif status and not status.candidate and name not in state.dead and name not in state.candidates:
                expected[name] = status.order
            elif name in state.candidates and not heard and not deaf:
                left[name] = "it stopped answering"
        if joined := {name: candidate for name, candidate in joined.items() if state.candidates.get(name) != candidate}:
            yield Joined(joined)
        if left := {name: reason for name, reason in left.items() if state.dead.get(name) != reason}:
            yield Left(left)
        if expected != state.expected:
            yield Expecting(expected)

    def _timers(self, state: State, deaf: bool) -> Iterator[Event]:
        timeouts, number, join = self._timeouts, state.round, self._timeouts.join
        gathering = state.phase == "gathering"
        if machine.best(state, self._fits) if gathering else machine.growth(state, self._fits):
            if self._after(timeouts.last_call, "last call", number, gathering):
                yield Progress(number, "last_call_over")
            elif not state.backing_off:
                self.last_call_ends = self._running["last call", number, gathering] + timeouts.last_call
        elif obstacle := machine.awaits_home(state, self._fits):
            if self._after(timeouts.host, "home", number):
                yield Closed("failed", obstacle)
        # The timeout is part of the key, so that the time counts from the end of a wait that had no limit.
        elif gathering and not (deaf and state.incumbents) and self._after(join, "join", number, join):
            have = f"{len(state.candidates)} of at least {state.rules.min_nodes} hosts are here"
            yield Closed("failed", f"after {timeouts.join:g} s, no valid job could be formed: {have}")
        if state.backing_off and self._after(min(MAX_BACKOFF, 2.0 ** min(state.streak - 2, 10)), "backoff", number):
            yield Progress(number, "backoff_over")
        if state.phase == "running" and state.streak and self._after(STEADY_AFTER, "steady", number):
            yield Progress(number, "steady")
        barrier = timeouts.exit_barrier
        if state.phase == "running" and state.done and barrier is not None and self._after(barrier, "barrier"):
            yield Closed("failed", f"some ranks were still running {barrier:g} s after the first host had finished")
