"""A run in words, for the console and the TUI alike."""

from __future__ import annotations

from clusterdash.agent.wire import STDERR
from clusterdash.hosts.names import fold
from clusterdash.runs import events
from clusterdash.runs.directory import Run
from clusterdash.runs.state import RunState
from clusterdash.text import count, duration, name_ranks, plain


def narrate(state: RunState, event: events.Event) -> str | None:
    """One line on an event that was just folded into `state`, if it is worth one."""
    match event:
        case events.AttemptStarted():
            what = f"restart {event.restarts}" if event.attempt else f"run {state.id}"
            master = f", meeting at {event.master}" if event.master else ""
            return f"{what}: {count(len(event.hosts), 'rank')} on {fold(dict.fromkeys(event.hosts))}{master}"
        case events.EngineStarted() if event.epoch:
            return "the engine had died; a new one takes over"
        case events.HostChanged(state="unreachable"):
            return f"{event.host} is out of reach, and its ranks go on meanwhile: {event.detail}"
        case events.HostChanged(state="ready") if state.attempt:
            return f"{event.host} is connected again"
        case events.HostChanged(state="lost"):
            return f"{event.host} is lost: {event.detail}"
        case events.Stopping() if state.attempt and not state.attempt.end:
            if not event.grace:
                return "killing the ranks"
            why = {"failure": "a rank failed; ", "abandoned": "the launching process died; "}.get(event.reason, "")
            hurry = " (Ctrl-C again: now)" if event.reason == "interrupted" else ""
            return f"{why}stopping the ranks: SIGTERM now, SIGKILL in {event.grace:g} s{hurry}"
        case events.AttemptEnded() if event.verdict and state.restarts < state.max_restarts:
            return str(event.verdict["summary"])
        case events.OutputLost() if state.lost_bytes == event.size:
            return "the disk is nearly full, so some output is not kept. The job goes on"
        case events.Notice():
            return event.text
    return None


def final_report(run: Run) -> str:
    """How the run ended: one line for a success, and for a failure the one error that matters."""
    state, verdict = run.state, run.state.verdict
    assert state.finished
    lines = []
    if verdict and state.attempt and state.finished.state == "failed":
        # The exception is the last line of the traceback below.
        lines.append(verdict["summary"].partition(": ")[0] if verdict["traceback"] else verdict["summary"])
        lines += ["    " + line for line in verdict["traceback"].splitlines()]
        if verdict["alike"]:
            lines.append(f"  the same error on {name_ranks(verdict['alike'])}")
        if stopped := [r.rank for r in state.ranks if r.state == "stopped" and r.rank not in _blamed(state)]:
            lines.append(f"  then stopped: {name_ranks(stopped)}")
        if verdict["traceback"]:
            lines.append(f"  its log: {run.log_path(state.attempt.number, verdict['rank'], STDERR)}")
    elif not state.finished.error:
        lines.append(f"{state.finished.state} after {duration(state.updated_at - state.started_at)}")
    if state.finished.error:
        lines.append(state.finished.error)
    if state.lost_bytes:
        lines.append(f"  {count(state.lost_bytes, 'byte')} of output could not be kept, for want of disk space")
    if state.unconfirmed:
        lines.append(f"  could not confirm that all processes are gone on {fold(state.unconfirmed)}")
    return plain("\n".join(lines))


def _blamed(state: RunState) -> set[int]:
    return {state.verdict["rank"], *state.verdict["alike"]} if state.verdict else set()
