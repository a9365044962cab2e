"""Keeping a run's events true to its Slurm job, also while no engine does."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator, Sequence

from clusterdash.hosts import slurm
from clusterdash.hosts.slurm import Listing, SlurmError
from clusterdash.job.model import Job
from clusterdash.job.secrets import mask_command
from clusterdash.runs import directory, events, telemetry
from clusterdash.runs.directory import EVENTS, Run
from clusterdash.runs.state import RunState

OUTPUT = "slurm.out"
PREEMPTED = "Preempted"
_TURN = "writer"
_TURN_PATIENCE = 10.0  # then its holder is taken to have died
_SILENCE = 15.0  # an engine writes every few seconds
_LAST_WORD = 2.0  # for an engine to record that Slurm is ending its job, or that its ranks are gone
_START_MOVES = 60.0  # Slurm's estimate changes a little at each pass of its scheduler
_STOPPED = {
    "CANCELLED": "was cancelled",
    "TIMEOUT": "reached its time limit",
    "TimeLimit": "reached its time limit",
    "DEADLINE": "could not meet its deadline",
    "PREEMPTED": "was pre-empted, and not requeued",
}
_FAILED = {"NODE_FAIL": "lost a node", "NodeDown": "lost a node", "OUT_OF_MEMORY": "ran out of memory"}


@contextlib.contextmanager
def turn(run: Run) -> Iterator[None]:
    """To begin writing the events. It is a directory, since flock may not reach other machines."""
    path, deadline = os.path.join(run.path, _TURN), time.monotonic() + _TURN_PATIENCE
    with contextlib.suppress(OSError):  # a full disk must not keep an engine from starting
        while time.monotonic() < deadline:
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
                break
            time.sleep(0.01)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(path)


def append(run: Run, news: Sequence[events.Event]) -> None:
    """Only during a `turn`, and with no engine."""
    with open(run.open(EVENTS, os.O_RDWR | os.O_CREAT | os.O_APPEND), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        was_cut = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * bool(was_cut) + b"".join(events.encode(time.time(), event) for event in news))


def update(paths: Sequence[str]) -> None:
    """Ask Slurm once about those of the runs that are live in its jobs. Raises SlurmError."""
    runs = [run for run in map(directory.load, paths) if run.state.slurm and not run.state.finished and is_ours(run)]
    if not runs:
        return
    listings = slurm.look_up([run.state.slurm.id for run in runs if run.state.slurm])
    cluster, asked_at = None, time.monotonic()
    for run in runs:
        job = run.state.slurm
        assert job
        if not (news := _news(run, listings[job.id], asked_at)):
            continue
        cluster = slurm.cluster() if cluster is None else cluster
        if job.cluster in ("", cluster):  # clusters may share a home, and each counts its own jobs
            with contextlib.suppress(OSError), turn(run):
                if not run.refresh():  # else an engine, or another viewer, knows better
                    append(run, news)


def cancel(run: Run) -> None:
    """Raises SlurmError."""
    job = run.state.slurm
    assert job
    if job.cluster not in ("", slurm.cluster()):
        raise SlurmError(f"Slurm job {job.id} is on the cluster {job.cluster}", "Log in there")
    if not (listing := slurm.look_up([job.id])[job.id]).has_ended:
        slurm.call(["scancel", listing.name])


def is_ours(run: Run) -> bool:
    return os.stat(run.path).st_uid == os.getuid()


def ending(state: RunState, listing: Listing) -> events.Finished:
    """Of a run whose job Slurm is ending, or has ended."""
    assert state.slurm
    job, kind = f"Slurm job {state.slurm.id}", listing.state
    kind = slurm.last_state(state.slurm.id) if kind == slurm.FORGOTTEN else kind
    if why := _FAILED.get(kind) or _FAILED.get(listing.reason):
        return events.Finished("failed", 1, f"{job} {why}")
    if why := _STOPPED.get(kind) or _STOPPED.get(listing.reason):
        return events.Finished("stopped", 1, f"{job} {why}")
    if kind == "COMPLETING" or state.stop_requested:
        return events.Finished("stopped", 1, f"{job} was ended")
    how = "" if kind == slurm.FORGOTTEN else f" as {kind}"
    if state.engine or not state.job.submits:
        return events.Finished("failed", 1, f"{job} ended{how} before the run did")
    return events.Finished("failed", 1, f"{job} ended{how} before it started the run. {_where_to_look(state)}")


def _where_to_look(state: RunState) -> str:
    from clusterdash.job.slurm import own_output

    assert state.slurm
    if theirs := own_output(state.job.record.get("slurm_args", ())):
        path = theirs.replace("%j", state.slurm.id)
        return f"See {path}, which --slurm-arg names. If there is none, check that the nodes can write there"
    return f"See {OUTPUT} in the run's directory. If there is none, check that the nodes see that directory (--log-dir)"


def pending(state: RunState, listing: Listing) -> events.SlurmJob:
    assert state.slurm
    if listing.waits:
        return state.slurm._replace(pending=True, reason=listing.reason, start=listing.start)
    reason = "Requeued" if listing.state == "COMPLETING" else "Starting"
    return state.slurm._replace(pending=True, reason=reason, start=None)


def wait_for_requeue(state: RunState) -> None:
    """Inside the job. One that ends by itself in the grace time of a pre-emption is not requeued."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while state.is_pending and state.slurm and state.slurm.reason == PREEMPTED:
        signal.pause()


def can_go_on(state: RunState) -> bool:
    """In a requeued job. A launcher that is one of several could not tell which run was its own."""
    return not state.job.rdzv_endpoint and state.job.node_rank is None


def earlier_run(job: Job, restarts: int, cluster: str, log_dir: str | None) -> Run | None:
    """The run that this command of a batch script began before its job was requeued."""
    mark, found = json.dumps({"slurm_job": job.slurm_job})[1:-1].encode(), {}
    for path in dict.fromkeys([*directory.paths(log_dir), *directory.paths(None)]):
        with contextlib.suppress(OSError), open(Run(path).events_path, "rb") as file:
            if mark in file.readline():
                state = (run := directory.load(path)).state
                if state.slurm and state.slurm.cluster == cluster and state.name == job.name and can_go_on(state):
                    found[os.path.realpath(path)] = run
    earlier = [run for run in found.values() if run.state.slurm and run.state.slurm.restarts < restarts]
    same = [run for run in earlier if list(run.state.job.shown_command) == mask_command(job, job.command)]
    # A script may add --resume. But one of several launches that has succeeded was about something else.
    other = [run for run in earlier if len(found) == 1 or run.state.state != "succeeded"]
    return next(iter(same + other), None)


def reopen(run: Run) -> None:
    """A script may requeue its job only after the run has ended. Readers pass over a type that they do not know."""
    with turn(run), open(run.open(EVENTS, os.O_RDWR), "r+b") as file:
        if (at := file.read().rfind(b'\n{"type": "Finished"')) >= 0:
            file.seek(at)
            file.write(b'\n{"type": "Requeued"')


def close_round(state: RunState) -> list[events.Event]:
    """Its ranks went with the job, and no engine saw that."""
    if not (live := state.live_round):
        return []
    gone = [events.RankExited(one.attempt, one.rank, None, True) for one in live.members if one.ours and not one.exit]
    return [*gone, events.AttemptEnded(live.attempt, None)]


def _news(run: Run, listing: Listing, asked_at: float) -> list[events.Event]:
    state, job = run.state, run.state.slurm
    assert job
    requeued = listing.waits or listing.restarts > job.restarts
    if listing.has_ended or (requeued and not can_go_on(state)):
        # Under salloc the engine is outside the job, and ends the run itself if it lives.
        if not job.inside and (run.engine_is_alive() if run.is_local else not _is_silent(run)):
            return []
        return [*close_round(state), ending(state, listing)]
    if listing.state == "COMPLETING" and (not requeued or not job.pending):  # the engine may still be at work
        if not _is_silent(run) and not _was_killed(run, asked_at):
            return []
        return [*close_round(state), pending(state, listing) if requeued else ending(state, listing)]
    if not requeued:
        is_starting = job.pending and not state.engine and job.reason != "Starting"
        return [pending(state, listing)] * is_starting
    now = pending(state, listing)
    moved = abs((now.start or 0) - (job.start or 0)) > _START_MOVES
    return [*close_round(state), now] if moved or now._replace(start=None) != job._replace(start=None) else []


def _was_killed(run: Run, asked_at: float) -> bool:
    """The engine, in a job that Slurm is ending. One that lives says so at once, and again when its ranks are gone."""
    state = run.state
    assert state.slurm
    if state.stopping and (state.job.transport != "slurm" or slurm.has_steps(state.slurm.id)):
        return False  # its ranks may be saving
    if not state.slurm.inside:
        return run.is_local and not run.engine_is_alive()
    while not run.refresh():
        if time.monotonic() > asked_at + _LAST_WORD:
            return True
        time.sleep(0.05)
    return False


def _is_silent(run: Run) -> bool:
    """By the disk's own clock."""
    paths = [path for name in (EVENTS, telemetry.FILE) if os.path.exists(path := os.path.join(run.path, name))]
    with contextlib.suppress(OSError), turn(run):
        return os.stat(os.path.join(run.path, _TURN)).st_mtime - max(map(os.path.getmtime, paths)) > _SILENCE
    return False
