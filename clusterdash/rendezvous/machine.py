"""The rendezvous as a pure state machine.

    gathering -> preparing -> running -> ending -> gathering (the next round) ... -> closed

A round ends only once every participant's ranks are known to be gone, so there are never two live rounds.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from clusterdash.rendezvous.selection import Candidate, Fits, Rules, choose
from clusterdash.runs.events import Cause, Outcome, Phase, Role
from clusterdash.runs.verdict import Verdict
from clusterdash.tuples import NamedTuple

_USES_BUDGET = ("failure", "shrink")
_STORED_AS = {"candidates": "members", "home_host": "home_node"}  # launchers of several versions may share a store


class State(NamedTuple):
    rules: Rules
    generation: str = ""  # tells apart the jobs that have used one rendezvous id
    round: int = 0
    phase: Phase = "gathering"
    candidates: Mapping[str, Candidate] = {}  # every host that is ready for a round
    expected: Mapping[str, int] = {}  # hosts on their way, with their order
    dead: Mapping[str, str] = {}  # hosts that have left, with the reason
    participants: Sequence[str] = ()  # by node rank
    incumbents: Sequence[str] = ()  # those of the last round
    done: Sequence[str] = ()  # participants whose ranks have all succeeded
    settled: Sequence[str] = ()  # participants whose ranks are all gone
    last_call_over: bool = False
    backing_off: bool = False
    streak: int = 0  # rounds in a row that failed soon after their start
    restarts: int = 0
    cause: Cause = ""
    verdict: Verdict | None = None  # on the last round that ended
    home: str | None = None
    home_host: str = ""
    outcome: Outcome | Literal[""] = ""  # once closed
    error: str = ""
    stages_done: int = 0  # in this round: launcher calls of the command whose ranks have succeeded on all hosts
    exact_budget: bool = False  # a launcher was given --max-restarts, so no other may raise it

    def to_json(self) -> str:
        return json.dumps({_STORED_AS.get(name, name): value for name, value in self._asdict().items()})

    @classmethod
    def from_json(cls, text: str) -> State:
        stored = json.loads(text)
        return cls.from_fields(
            {name: stored[key] for name in cls._fields if (key := _STORED_AS.get(name, name)) in stored}
        )

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> State:
        """From values that have been through JSON."""
        candidates = {name: Candidate(*one) for name, one in fields.get("candidates", {}).items()}
        return cls(**{**fields, "rules": Rules(*fields["rules"]), "candidates": candidates})

    @property
    def fenced(self) -> bool:
        """Whether agents should pause their ranks when cut off, which is only worth it if the job can go on."""
        can_lose_one = (
            len(self.candidates.keys() | set(self.participants)) > self.rules.min_nodes or self.rules.replenished
        )
        return can_lose_one and self.restarts < self.rules.max_restarts

    @property
    def may_restart(self) -> bool:
        """Whether the round that is ending will have a successor."""
        hopeless = self.verdict is not None and self.verdict["hopeless"]
        return self.cause not in _USES_BUDGET or (self.restarts < self.rules.max_restarts and not hopeless)


class Joined(NamedTuple):
    candidates: Mapping[str, Candidate]


class Left(NamedTuple):
    reasons: Mapping[str, str]


class Expecting(NamedTuple):
    orders: Mapping[str, int]


class Resized(NamedTuple):
    min_nodes: int
    max_nodes: int


class Budgeted(NamedTuple):
    """Another number of restarts: the user's or an inner launcher's, or more since the job has long been healthy."""

    max_restarts: int
    exact: bool = False


class Closed(NamedTuple):
    outcome: Outcome
    error: str = ""


class Progress(NamedTuple):
    """Something that happened in one round; ignored in any other."""

    round: int
    kind: Literal[
        "stage_done",
        "started",
        "steady",
        "done",
        "failure",
        "request",
        "settled",
        "last_call_over",
        "backoff_over",
    ]
    hosts: Sequence[str] = ()
    verdict: Verdict | None = None


Event = Joined | Left | Expecting | Resized | Budgeted | Closed | Progress


def step(state: State, events: Iterable[Event], fits: Fits = None) -> State:
    """Apply events that were observed together, and then all that follows from them."""
    for event in events:
        if state.phase != "closed":
            state = _apply(state, event)
    if state.phase == "ending" and set(state.participants) <= set(state.settled):
        state = _next_round(state)
    if state.phase == "gathering":
        return _try_to_form(state, fits)
    if state.phase == "running" and set(state.participants) <= set(state.done):
        return state._replace(phase="closed", outcome="succeeded")
    if (grown := growth(state, fits)) and (state.last_call_over or not _more_may_come(state, grown)):
        return _end(state, "grow")
    return state._replace(last_call_over=False) if state.last_call_over and not grown else state


def best(state: State, fits: Fits = None) -> list[str]:
    return choose(state.candidates, state.rules, state.participants or state.incumbents, state.home, fits)


def growth(state: State, fits: Fits = None) -> list[str]:
    """A larger job that could replace the running one, if there is one."""
    full = len(state.participants) >= min(state.rules.max_nodes, len(state.candidates))
    if state.phase != "running" or state.done or full:
        return []
    chosen = best(state, fits)
    return chosen if _ranks(state, chosen) > _ranks(state, state.participants) else []


def awaits_home(state: State, fits: Fits = None) -> str:
    """Why no round forms, if that is only because rank 0 may not leave its working directory."""
    elsewhere = (
        state.phase == "gathering" and not best(state, fits) and choose(state.candidates, state.rules, fits=fits)
    )
    if not elsewhere:
        return ""
    return (
        f"{state.home_host} had rank 0, and {elsewhere[0]} does not share its working directory, so it may lack the "
        "checkpoints. If they are on a shared disk, launch the job again with --allow-rank0-move."
    )


def roles(state: State, fits: Fits = None) -> dict[str, Role]:
    waiting = set(state.candidates if state.phase == "gathering" or state.cause == "grow" else growth(state, fits))
    others: dict[str, Role] = {name: "waiting" if name in waiting else "spare" for name in state.candidates}
    return {**others, **dict.fromkeys(state.participants, "participant"), **dict.fromkeys(state.dead, "dead")}


def _apply(state: State, event: Event) -> State:
    match event:
        case Joined():
            dead = {name: reason for name, reason in state.dead.items() if name not in event.candidates}
            # A local disk's identity holds a boot id. Back from a reboot, rank 0's host has the same inode.
            back = event.candidates.get(state.home_host)
            home = (
                back.home if back and state.home and back.home.split()[-1:] == state.home.split()[-1:] else state.home
            )
            return state._replace(candidates={**state.candidates, **event.candidates}, dead=dead, home=home)
        case Left():
            candidates = {name: candidate for name, candidate in state.candidates.items() if name not in event.reasons}
            state = state._replace(candidates=candidates, dead={**state.dead, **event.reasons})
            missed = event.reasons.keys() & set(state.participants) - set(state.done)
            return _end(state, "shrink") if missed else state
        case Expecting():
            return state._replace(expected=event.orders)
        case Resized():
            state = state._replace(rules=state.rules._replace(min_nodes=event.min_nodes, max_nodes=event.max_nodes))
            if len(state.participants) < event.min_nodes:
                return _end(state, "grow")
            return _end(state, "shrink") if len(state.participants) > event.max_nodes else state
        case Budgeted():
            rules = state.rules._replace(max_restarts=event.max_restarts)
            return state._replace(rules=rules, exact_budget=event.exact)
        case Closed():
            return state._replace(phase="closed", outcome=event.outcome, error=event.error)
    return _progress(state, event) if event.round == state.round else state


def _progress(state: State, event: Progress) -> State:
    match event.kind, state.phase:
        case "started", "preparing":
            first = state.candidates[state.participants[0]]
            return state._replace(
                phase="running", home=first.home, home_host=state.participants[0], cause="", verdict=None
            )
        case "stage_done", "running":
            return state._replace(stages_done=state.stages_done + 1)
        case "steady", "running":
            return state._replace(streak=0)
        case "done", "running":
            return state._replace(done=sorted({*state.done, *event.hosts}))
        case "failure", "running":
            return _end(state, "failure")
        case "request", "running":
            return _end(state, "request")
        case "settled", "ending":
            verdicts = [verdict for verdict in (state.verdict, event.verdict) if verdict]
            likeliest = min(verdicts, key=lambda verdict: verdict["doubt"], default=None)
            return state._replace(settled=sorted({*state.settled, *event.hosts}), verdict=likeliest)
        case "last_call_over", "gathering" | "running":
            return state._replace(last_call_over=True)
        case "backoff_over", "gathering":
            return state._replace(backing_off=False)
    return state


def _end(state: State, cause: Cause) -> State:
    if state.phase == "preparing":  # no rank has started, so this costs nothing
        return _gather(state)
    return state._replace(phase="ending", cause=cause) if state.phase == "running" else state


def _next_round(state: State) -> State:
    if not state.may_restart:
        return state._replace(phase="closed", outcome="failed")
    streak = state.streak + 1 if state.cause == "failure" else 0
    restarts = state.restarts + (state.cause in _USES_BUDGET)
    return _gather(
        state._replace(incumbents=state.participants, restarts=restarts, streak=streak, backing_off=streak > 1)
    )


def _gather(state: State) -> State:
    fresh: dict[str, Any] = {"participants": (), "done": (), "settled": (), "last_call_over": False}
    return state._replace(round=state.round + 1, phase="gathering", stages_done=0, **fresh)


def _try_to_form(state: State, fits: Fits) -> State:
    chosen = best(state, fits)
    if not chosen:
        return state._replace(last_call_over=False)
    if state.backing_off or (_more_may_come(state, chosen) and not state.last_call_over):
        return state
    return state._replace(phase="preparing", participants=chosen, last_call_over=False)


def _more_may_come(state: State, chosen: Sequence[str]) -> bool:
    if len(chosen) < state.rules.max_nodes:
        unannounced = state.rules.open_ended and (state.phase == "running" or not state.incumbents)
        return bool(state.expected) or unannounced
    # Full, but hostfile order is rank order: in the first round an earlier host is worth waiting for.
    last = max(state.candidates[name].order for name in chosen)
    return state.home is None and any(order < last for order in state.expected.values())


def _ranks(state: State, names: Iterable[str]) -> int:
    return sum(state.candidates[name].size for name in names)
