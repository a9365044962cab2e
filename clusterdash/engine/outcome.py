"""When a run cannot go on, and how it has ended. Part of the policy."""

from __future__ import annotations

from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine.actions import Actions, Record
from clusterdash.engine.gpus.wanted import GpusTaken, by_host
from clusterdash.engine.membership.connections import given_up
from clusterdash.engine.membership.host import OurHost
from clusterdash.engine.membership.status import DEADLINE_JUMP, is_removed, silent_since
from clusterdash.engine.snapshot import Now, Snapshot
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.rendezvous import machine
from clusterdash.runs import events
from clusterdash.text import count

_NO_RESTART_LEFT = "the job lost a host, and has no restart left"


def of_run(snapshot: Snapshot, error: ClusterdashError | None) -> events.Finished:
    run, rendezvous, last = snapshot.run, snapshot.rendezvous, snapshot.run.round
    had_failed = run.verdict and last and last.cause == "failure" and not rendezvous.may_restart
    if run.stopping and run.stop_requested and not had_failed:
        return events.Finished("stopped", 130 if run.stopping.reason == "interrupted" else 1)
    if not error and (rendezvous.outcome == "succeeded" or (ended_alone(snapshot) and last and not last.failed)):
        return events.Finished("succeeded", 0)
    message = str(error or rendezvous.error)
    if not message and last and last.taken_away:
        message = _NO_RESTART_LEFT
    if verdict := run.verdict or rendezvous.verdict:
        return events.Finished("failed", verdict["exit_status"], message if run.verdict else verdict["summary"])
    if not message and rendezvous.cause == "shrink":
        message = _NO_RESTART_LEFT
    return events.Finished(
        "failed", error.exit_status if error else 1, message or "the ranks were stopped on their hosts"
    )


def ended_alone(snapshot: Snapshot) -> bool:
    """Whether we have closed our part of a round that the rendezvous, being out of reach, still takes for live."""
    last, rendezvous = snapshot.run.round, snapshot.rendezvous
    return bool(last and last.end and last.number == rendezvous.round and rendezvous.phase != "closed")


def why_no_round_can_start(snapshot: Snapshot) -> ClusterdashError | None:
    """Waiting cannot help, so the run should fail now, with every host's trouble in one message."""
    job, store, hosts = snapshot.run.job, snapshot.store, _present(snapshot)
    if store and store.outage > job.join_timeout:
        return ClusterdashError(f"the rendezvous store was out of reach for {job.join_timeout:g} s")
    if not snapshot.knows_job and all(
        snapshot.contacts[name].state == "ready" or given_up(snapshot.run, host) for name, host in hosts.items()
    ):
        return ClusterdashError("the engine died, and no agent has the job's variables any more. Launch it again.")
    if not _all_tried(snapshot):
        return None
    return unfit_hosts(snapshot) or (_too_few(snapshot) if snapshot.rendezvous.phase == "gathering" else None)


def unfit_hosts(snapshot: Snapshot) -> Obstacle | None:
    """Before the first round, a host that lacks the script is the user's slip, not a host to do without."""
    problems = {} if snapshot.run.rounds else _problems(snapshot)
    return Obstacle(problems) if any(problem.is_users_to_fix for problem in problems.values()) else None


def explain_wait(snapshot: Snapshot) -> Actions:
    state, run = snapshot.rendezvous, snapshot.run
    if run.job.elastic and _all_tried(snapshot):
        held_up = state.phase == "gathering" and not machine.best(state, snapshot.fits)
        if (text := by_host(_gpus_taken(snapshot)) if held_up else "") != run.waiting_for:
            yield Record(events.WaitingForGpus(text))


def show_needed_host(snapshot: Snapshot, now: Now) -> Actions:
    shown = snapshot.run.first_host_wait
    if wait := _needed_host(snapshot, now):
        if not shown or abs(wait.until - shown.until) > DEADLINE_JUMP:
            yield Record(wait)
    elif shown:
        yield Record(events.WaitingForFirstHost(""))


def _needed_host(snapshot: Snapshot, now: Now) -> events.WaitingForFirstHost | None:
    """One that the job cannot go on without. Silent hosts of our own are shown as suspects instead."""
    state, seen, job = snapshot.rendezvous, snapshot.memory.observation, snapshot.run.job

    def wait(host: str, why: str, since: float) -> events.WaitingForFirstHost:
        return events.WaitingForFirstHost(host, why, round(now.wall + job.host_timeout - (now.awake - since), 1))

    why = machine.awaits_home(state, snapshot.fits) if state.home_host else ""
    since = seen.timers.get(("home", state.round))
    if why and since is not None and (_all_tried(snapshot) or state.home_host in state.dead):
        return wait(state.home_host, why, since)
    for name, health in seen.health.items() if snapshot.store else ():
        since, is_dead = silent_since(snapshot, name), health == "dead"
        if since is None or name in snapshot.hosts or health == "vouched idle" or (is_dead and seen.replaceable):
            continue
        return wait(name, "It does not answer, and cannot be replaced", since)
    return None


def _too_few(snapshot: Snapshot) -> ClusterdashError | None:
    run, job, state = snapshot.run, snapshot.run.job, snapshot.rendezvous
    hosts, problems = _present(snapshot), _problems(snapshot)
    if job.rdzv_endpoint:
        return Obstacle(problems) if problems and not run.rounds else None
    if job.discovers_hosts:
        return None
    unasked_wait = () if run.rounds or job.wait else _gpus_taken(snapshot)
    hopeful = [name for name, host in hosts.items() if not given_up(run, host) and name not in unasked_wait]
    if problems and len(hopeful) < state.rules.min_nodes:
        return Obstacle(problems)
    if len(state.candidates) == len(hosts) and not run.rounds and not machine.best(state, snapshot.fits):
        ranks = count(sum(candidate.size for candidate in state.candidates.values()), "rank")
        limits = "--world-sizes" if job.world_sizes else "the rdma matrix"
        return InputError(f"no set of these hosts makes a valid job: they hold {ranks}. Check --nnodes and {limits}.")
    return None


def _present(snapshot: Snapshot) -> dict[str, OurHost]:
    return {name: host for name, host in snapshot.hosts.items() if not is_removed(snapshot.run, name)}


def _problems(snapshot: Snapshot) -> dict[str, ClusterdashError]:
    return {name: host.problem for name, host in _present(snapshot).items() if host.problem}


def _gpus_taken(snapshot: Snapshot) -> dict[str, str]:
    return {name: problem.text for name, problem in _problems(snapshot).items() if isinstance(problem, GpusTaken)}


def _all_tried(snapshot: Snapshot) -> bool:
    """Whether every host is ready or has said why not."""
    return all(host.inspection or host.problem for host in _present(snapshot).values())
