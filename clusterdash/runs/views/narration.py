"""A run in words, for the console and the TUI alike."""

from __future__ import annotations

import os
import re
import time

from clusterdash.hosts.names import fold
from clusterdash.protocol.wire import STDERR, STDOUT
from clusterdash.runs import events
from clusterdash.runs.directory import Run
from clusterdash.runs.state import RoundState, RunState
from clusterdash.runs.verdict import EXCEPTION, HANG, REFUSED
from clusterdash.runs.views import files
from clusterdash.text import count, duration, name_gpus, name_ranks, plain, size

_SIGKILL = 9
_WHY_STOPPING = {
    "failure": "a rank failed; ",
    "shrink": "a host is gone; ",
    "grow": "more hosts are available; ",
    "request": "a restart was requested; ",
    "abandoned": "the launching process died; ",
}
# By the reason that Slurm gives for a pending job.
_WAITS_IN_VAIN = {
    "PartitionNodeLimit": "the partition does not allow that number of nodes",
    "PartitionConfig": "it asks for more than the partition has or allows",
    "PartitionTimeLimit": "it asks for more time than the partition allows",
    "BadConstraints": "no nodes fit what it asks for",
    "DependencyNeverSatisfied": "its dependency can no longer be met",
    "(Account|QOS)NotAllowed": "the partition does not allow its account or QOS",
    r"(Assoc|QOS)Max\w+Per(Job|Node)\w*|QOSMin\w+": "it is outside the limits for one job",
}


def narrate(state: RunState, event: events.Event) -> str | None:
    """One line on an event that was just folded into `state`, if it is worth one."""
    match event:
        case events.AttemptStarted():
            what = f"round {event.round}" if event.attempt else f"run {state.id}"
            used = f" (restarts: {event.restarts} of {state.max_restarts})" if event.restarts else ""
            if event.way == "kept":
                return f"{what}{used}: on {fold(event.wrappers)}, only the ranks start again, with the same arguments"
            if event.wrappers or event.way:
                return f"{what}{used}: the command runs once per host, on {fold(event.wrappers or event.hosts)}"
            return f"{what}{used}: {_placement(event)}"
        case events.WaitingForGpus() if event.text:
            return f"waiting for GPUs. {event.text}"
        case events.WaitingForFirstHost() if event.host:
            return f"waiting up to {state.job.host_timeout:g} s (--host-timeout) for {event.host}. {event.text}"
        case events.SlurmJob() if event.pending or state.job.submits or event.restarts:
            return f"Slurm {describe_slurm_job(state)}"
        case events.GpusPicked():
            return "taking " + ", ".join(f"{name_gpus(ids)} on {host}" for host, ids in event.gpus.items())
        case events.StageStarted():
            which = f"stage {event.passed + 1}, " if event.passed else ""
            overridden = "".join(f"{setting}, " for setting in event.overridden)
            placed = f"{which}{event.launcher}: {_placement(event)}"
            return f"{placed}. Its own {overridden}address and port are not used" if overridden else placed
        case events.Prompted() if event.waiting and (rank := state.rank(event.attempt, event.rank)):
            is_first = state.rounds[event.attempt].prompts_so_far[event.rank] == 1  # one follows every answer
            return f"{rank.name} on {rank.host} waits at a debugger's prompt" if is_first else None
        case events.Signalled():
            return f"sent {event.name} to {name_ranks(event.ranks) if event.ranks else 'all ranks'}"
        case events.EngineStarted() if event.epoch:
            return "the engine had died; a new one takes over"
        case events.EngineStarted() if state.job.node_rank is not None:
            return f"meeting the other hosts at {state.job.master_addr}:{state.job.master_port}"
        case events.HostChanged(state="suspect") if event.until:
            paused = ", so its ranks are paused" if event.paused else ""
            return f"{event.host} is suspect: it does not answer{paused}; {event.detail}"
        case events.HostChanged(state="unreachable" | "suspect"):
            what = "not reachable from here" if event.state == "unreachable" else "suspect"
            return f"{event.host} is {what}: {event.detail}"
        case events.HostChanged(state="ready") if state.round:
            return f"{event.host} is connected"
        case events.RendezvousChanged():
            return _narrate_rendezvous(state, event)
        case events.Stopping() if state.round and not state.round.end:
            if not event.grace:
                return "killing the ranks"
            hurry = " (Ctrl-C again: now)" if event.reason == "interrupted" else ""
            if event.reason == "stopped" and state.slurm and state.slurm.inside:
                hurry = " (or sooner, if Slurm is ending the job)"
            why = "" if state.stall else _WHY_STOPPING.get(event.reason, "")
            if event.reason == "failure" and not state.round.failed and state.rendezvous.phase == "closed":
                why = "the job has failed; "
            if event.reason == "shrink":
                why = _why_shrinking(state, state.round) or why
            if {rank.is_wrapper for rank in state.round.exits if rank.state == "failed"} == {True}:
                why = why.replace("a rank", "the command")
            return f"{why}stopping the ranks: SIGTERM now, SIGKILL in {event.grace:g} s{hurry}"
        case events.AttemptEnded() if event.verdict and state.rendezvous.phase != "closed":
            return str(event.verdict["summary"])
        case events.Stalled():
            return f"stalled, {event.summary}" if event.summary else "output is arriving again"
        case events.OutputLost() if state.lost_bytes == event.size and not event.on_host:
            return "the disk is nearly full, so some output is not kept. The job goes on"
        case events.OutputBehind() if event.is_news:
            return (
                f"the link is slower than the output, which is {how_far_behind(event)}"
                if event.seconds
                else "the output has caught up"
            )
        case events.FetchingOutput():
            return "the ranks have ended; the rest of their output is being fetched"
        case events.DirectoriesDiffer() if event.files:
            return files.withheld(event)
        case events.DirectoriesDiffer():
            return (
                f"a checkpoint that {event.first} wrote in its working directory is not seen on {fold(event.hosts)}. "
                "To resume from one, save it on a shared disk, or launch with --sync and no cwd for single hosts"
            )
        case events.Notice():
            return event.text
        case events.InternalError():
            whose = f"a bug in clusterdash's {event.where}, not in your job"
            return f"{whose}: {event.summary}. Please report it, with {event.log}"
    return None


def _why_shrinking(state: RunState, ending: RoundState) -> str:
    if gone := ending.taken_away:
        return f"{fold(gone)} {'are' if len(gone) > 1 else 'is'} gone; "
    if len(ending.hosts) > state.rendezvous.max_nodes or set(ending.hosts) & set(state.hosts_in("removed")):
        return "the job is scaled down; "
    return ""


def engine_died(state: RunState) -> str:
    fate = "Ray has ended the ranks with it" if state.job.transport == "ray" else "has left the ranks running"
    return f"the run's engine has died, and {fate}"


def describe_slurm_job(state: RunState) -> str:
    job = state.slurm
    assert job
    if not state.is_pending:
        again = f", after {count(job.restarts, 'requeue')}" * bool(job.restarts)
        return f"job {job.id}" + f" runs on {fold(state.hosts)}" * (not state.finished) + again
    start = time.strftime(", and is expected to start %a %d %b %H:%M", time.localtime(job.start)) if job.start else ""
    pending = f"job {job.id} is pending" + f" ({plain(job.reason)})" * bool(job.reason)
    if why := next((why for reason, why in _WAITS_IN_VAIN.items() if re.fullmatch(reason, job.reason)), None):
        return f"{pending}: {why}. Waiting will not help. To cancel it: clusterdash stop {state.id}"
    return pending + start


def killed_after_grace(state: RunState) -> str:
    """Of a run that was stopped. Empty if no rank was."""
    if not (state.round and state.stopping and state.stopping.grace):
        return ""
    ends = {rank.rank: rank.exit for rank in state.round.ranks if rank.exit and rank.exit.stopped}
    if killed := [rank for rank, end in ends.items() if end.status == -_SIGKILL]:
        return f"{name_ranks(killed)} did not exit in time, and got SIGKILL. For more time to save, raise --grace"
    return ""


def how_to_get_the_rest(state: RunState) -> str:
    return (
        f"run {state.id} has ended, and the rest of its output is being fetched. Read it with `clusterdash logs "
        "--follow`, or skip it: `clusterdash stop --grace 0`"
    )


def how_far_behind(behind: events.OutputBehind) -> str:
    return f"{behind.seconds:.0f} s behind ({size(behind.size)})"


def _placement(event: events.AttemptStarted | events.StageStarted) -> str:
    master = f", meeting at {event.master}" if event.master else ""
    return f"{count(len(event.hosts), 'rank')} on {fold(dict.fromkeys(event.hosts))}{master}"


def _narrate_rendezvous(state: RunState, event: events.RendezvousChanged) -> str | None:
    elastic, rendezvous = state.job.elastic, state.rendezvous
    if event.phase == "closed" or not (elastic or state.round):  # the final report has it all
        return None
    by_reason: dict[str, list[str]] = {}
    for name, reason in event.reasons.items():
        by_reason.setdefault(reason, []).append(name)
    said = [f"{fold(names)} is left out: {reason}" for reason, names in by_reason.items()]
    if spares := [name for name, role in event.roles.items() if role == "spare"]:
        said.append(f"waiting as spares: {fold(spares)}")
    present = len(rendezvous.named("waiting"))
    more_may_come = state.round or state.job.rdzv_endpoint or state.job.discovers_hosts or rendezvous.named("dead")
    is_full = len(set(state.hosts_in("ready")) - set(rendezvous.named("dead"))) >= event.max_nodes
    if event.last_call and more_may_come and not is_full and not state.hosts_in("connecting", "pending"):
        said.append(f"enough hosts are ready; waiting {event.last_call:.0f} s for more")
    elif (
        event.phase == "gathering"
        and present < event.min_nodes
        and (present or state.round)
        and not state.hosts_in("connecting", "pending")
    ):
        said.append(f"waiting for hosts: {present} of at least {event.min_nodes} are here")
    return "; ".join(said) or None


def final_report(run: Run) -> str:
    """How the run ended: one line for a success, and for a failure the one error that matters."""
    state, verdict = run.state, run.state.verdict
    assert state.finished
    lines = []
    if verdict and state.round and state.finished.state == "failed":
        lines.append(verdict["headline"])
        lines += ["    " + line for line in verdict["traceback"].splitlines()]
        if verdict["cause"] != EXCEPTION or not verdict["sure"]:
            cause = f"  cause: {verdict['cause']}{'' if verdict['sure'] else ' (unsure)'}. {verdict['advice']}"
            lines.append(cause.rstrip())
        if verdict["hopeless"] and state.restarts < state.max_restarts:
            lines.append(f"  a restart cannot fix this, so {'no more were' if state.restarts else 'none was'} tried")
        if verdict["alike"]:
            lines.append(f"  the same on {name_ranks(verdict['alike'])}".replace("on the command", "in the command"))
        if verdict["victims"]:
            lines.append(f"  victims, not the cause: {name_ranks(verdict['victims'])}")
        culprit = state.round.member(verdict["rank"])
        if verdict["traceback"] and verdict["cause"] not in (HANG, REFUSED) and culprit and culprit.ours:
            stream = STDOUT if culprit.exit and not all(culprit.exit.written[STDERR : STDERR + 1]) else STDERR
            if os.path.isdir(run.path):  # else the user has deleted it
                lines.append(f"  its log: {run.log_path(culprit.attempt, culprit.rank, stream)}")
    elif not state.finished.error:
        lines.append(f"{state.finished.state} after {duration(state.ended_at - state.started_at)}")
    if state.finished.error:
        lines.append(state.finished.error)
    if state.finished.state == "failed" and not state.rounds and state.hosts_in("pending") and state.host_wait:
        lines.append(f"  it was {state.host_wait}. To wait without a limit, add --wait")
    if late := killed_after_grace(state):
        lines.append(f"  {late}")
    if state.lost_bytes:
        why = (
            "could not be kept, because the disk was full"
            if state.disk_was_full
            else "could not be fetched from the hosts"
        )
        lines.append(f"  {count(state.lost_bytes, 'byte')} of output {why}")
    if state.internal_error:
        lines.append(f"  clusterdash itself had a bug during this run. Please report it, with {run.engine_log_path}")
    if state.unconfirmed and not files.still_in_pods(state):
        lines.append(f"  could not confirm that all processes are gone on {fold(state.unconfirmed)}")
        lines.append(f"  to try again: clusterdash stop {state.id}")
    if where := files.where(state, run.path):
        lines.append(f"  its files are {where}")
    return plain("\n".join(lines))
