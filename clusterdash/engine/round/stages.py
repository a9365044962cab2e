"""When a launcher inside the command gets its ranks, and its answer. Part of the policy.

The agents' side is agent/wrappers/stages.py.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from clusterdash.engine.actions import Actions, DropPreparation, Record, Remember, StartStage, Tell
from clusterdash.engine.gpus.wanted import hosts_with_gpus_taken
from clusterdash.engine.round.preparation import PreparedStage
from clusterdash.engine.snapshot import Snapshot, Task
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.names import fold
from clusterdash.protocol import requests
from clusterdash.runs import events
from clusterdash.runs.state import RoundState

if TYPE_CHECKING:
    Answer = Literal["done", "alone", "refused", "gpus_taken", "failed"]

Calls = Mapping[str, events.LauncherCalled]


def answer(snapshot: Snapshot, live: RoundState) -> Actions:
    """Let a launcher return once its stage is done on all hosts."""
    calls, state = _unanswered(snapshot, live), snapshot.rendezvous
    if done := {name: call for name, call in calls.items() if call.stage < state.stages_done}:
        yield from _tell(snapshot, done, "done")
    elif not (calls := _due(snapshot, live)) or not (why := _disagreement(snapshot, calls)):
        return
    elif alone := {name: call for name, call in calls.items() if call.may_run_alone}:
        yield from _tell(snapshot, alone, "alone")
    else:
        yield from _tell(snapshot, calls, "refused", why)


def wanted(snapshot: Snapshot, live: RoundState) -> Task | None:
    state, calls = snapshot.rendezvous, _due(snapshot, live)
    if not calls or _disagreement(snapshot, calls) or not all(snapshot.hosts[name].inspection for name in calls):
        return None
    return Task(state.round, state.participants, True, state.stages_done)


def start(snapshot: Snapshot, live: RoundState, prepared: PreparedStage | ClusterdashError) -> Actions:
    run, calls = snapshot.run, _due(snapshot, live)
    if isinstance(prepared, ClusterdashError):
        word: Answer = "gpus_taken" if hosts_with_gpus_taken(prepared) else "failed"
        yield from _tell(snapshot, calls, "refused" if prepared.is_users_to_fix else word, str(prepared))
    else:
        call, ranks = next(iter(calls.values())), [rank.host for rank in prepared.plan.ranks]
        budget = run.max_restarts if run.job.restarts_given else max(run.max_restarts, call.max_restarts)
        overridden = [
            *[f"number of hosts ({call.nodes})"] * (call.nodes != len(live.hosts)),
            *[f"ranks per host ({call.ranks})"] * (call.ranks != ranks.count(call.host)),
            *[f"restarts ({call.max_restarts})"] * (call.max_restarts not in (0, budget)),
            *call.ignored,
        ]
        yield Record(
            events.StageStarted(
                next_attempt(live), call.stage, call.passed, ranks, prepared.master, call.launcher, overridden, budget
            )
        )
        yield StartStage(prepared.plan)
    yield DropPreparation()


def next_attempt(live: RoundState) -> int:
    return live.attempt + bool(live.ranks)


def _unanswered(snapshot: Snapshot, live: RoundState) -> Calls:
    """A resumed engine answers again, which agents ignore."""
    if snapshot.rendezvous.phase != "running" or snapshot.run.stopping or live.failed:
        return {}
    answered = snapshot.memory.answered
    return {name: call for name, call in live.calls.items() if answered.get(name) is not call}


def _due(snapshot: Snapshot, live: RoundState) -> Calls:
    """The calls for the next stage, once each of our hosts has made one or has finished."""
    stage = snapshot.rendezvous.stages_done
    if not live.calls or (live.stage and live.stage.stage == stage):
        return {}
    going = [name for name in live.hosts if name in snapshot.hosts and live.progress_of(name) != "done"]
    calls = _unanswered(snapshot, live)
    ready = all(name in calls and calls[name].stage == stage for name in going)
    return {name: calls[name] for name in going} if ready else {}


def _disagreement(snapshot: Snapshot, calls: Calls) -> str:
    first, live = next(iter(calls.values())), snapshot.run.rounds[-1]
    ended = [name for name in live.hosts if name in snapshot.rendezvous.done or name in snapshot.hosts.keys() - calls]
    if ended:
        return f"it calls {first.launcher}, but on {fold(ended)} it has ended without that. Make the hosts do the same"
    if any(call.passed != first.passed for call in calls.values()):
        return "the command is further along on some hosts than on others. Launch it again"
    if other := next((call for call in calls.values() if call.program != first.program), None):
        return f"it launches {first.program} on {first.host}, but {other.program} on {other.host}. Make them agree"
    return ""


def _tell(snapshot: Snapshot, calls: Calls, word: Answer, text: str = "") -> Actions:
    yield Remember(snapshot.memory._replace(answered={**snapshot.memory.answered, **calls}))
    for name, call in calls.items():
        yield Tell(
            name, requests.ANSWER_LAUNCHER({"attempt": call.attempt, "call": call.call, "answer": word, "text": text})
        )
