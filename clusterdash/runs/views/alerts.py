"""What is worth calling the user for: by --notify, and by the dashboard's bell."""

from __future__ import annotations

from typing import Literal

from clusterdash.runs import events
from clusterdash.runs.state import RunState
from clusterdash.runs.verdict import EXCEPTION, Verdict
from clusterdash.runs.views.narration import narrate
from clusterdash.text import count, duration
from clusterdash.tuples import NamedTuple

Kind = Literal["start", "restart", "stall", "nan", "end"]

_WHY_RESTARTING = {
    "failure": "a rank failed",
    "shrink": "a host is gone",
    "grow": "more hosts are available",
    "request": "a restart was requested",
}
_ENDED = {"succeeded": "succeeded", "failed": "failed", "stopped": "was stopped"}


class Alert(NamedTuple):
    time: float
    kind: Kind
    headline: str  # follows the job's name
    details: list[str]


def alert_on(state: RunState, when: float, event: events.Event) -> Alert | None:
    """For an event that was just folded into `state`."""
    match event:
        case events.AttemptStarted(attempt=0) if state.job.wait and state.has_waited:
            waited = duration(when - state.started_at)
            return Alert(when, "start", f"started after waiting {waited}", [narrate(state, event) or ""])
        case events.AttemptEnded() if state.round and state.rendezvous.phase != "closed" and not state.stop_requested:
            if why := _explain(state.verdict) if state.verdict else _cause(state.round.cause):
                used = f" (restarts: {state.restarts} of {state.max_restarts})" if state.restarts else ""
                return Alert(when, "restart", f"is restarting{used}", why)
        case events.Stalled() if event.summary:
            return Alert(when, "stall", "has stalled", [event.summary])
        case events.Finished():
            took = duration(state.ended_at - state.started_at)
            restarts = f" and {count(state.restarts, 'restart')}" if state.restarts else ""
            why = _explain(state.verdict) if state.verdict and event.state == "failed" else []
            return Alert(when, "end", f"{_ENDED[event.state]} after {took}{restarts}", [*why, event.error])
    return None


def _explain(verdict: Verdict) -> list[str]:
    if verdict["cause"] == EXCEPTION:
        return [verdict["summary"]]
    return [
        verdict["summary"],
        f"cause: {verdict['cause']}{'' if verdict['sure'] else ' (unsure)'}. {verdict['advice']}",
    ]


def _cause(cause: str) -> list[str]:
    return [_WHY_RESTARTING[cause]] if cause in _WHY_RESTARTING else []
