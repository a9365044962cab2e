"""Everything that the supervisor does, as one pure function of a snapshot and the time.

`decide` is called again after every change, its own actions included. So each step says only what is due now, and a
resumed engine goes on from wherever the event log ends. A restart reads from top to bottom:

    1. stop      a rank has failed or a host is gone, so all ranks are told to stop
    2. settle    each host's ranks are seen to end, or are written off; the host at fault is blamed
    3. agree     the rendezvous hears that, spends a restart, and picks the hosts of the next round
    4. end       the old round is closed with its verdict
    5. prepare   addresses are tested, ports reserved, and each rank is planned
    6. start     the ranks are started

A launch is steps 3, 5 and 6. When there is to be no next round, `_finish` takes the place of step 5.

A command with a launcher inside is itself started in step 6. Its ranks follow in the same round: see round/stages.py.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import TYPE_CHECKING, Literal

from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine import commands, outcome
from clusterdash.engine.actions import (
    Action,
    Actions,
    AskProvider,
    DropPreparation,
    Finish,
    Prepare,
    Record,
    Remember,
    SetAside,
    StartRanks,
    StopRanks,
    UpdateRendezvous,
    WakeAt,
    remark,
)
from clusterdash.engine.gpus.wanted import hosts_with_gpus_taken
from clusterdash.engine.membership import blame, connections, status
from clusterdash.engine.rendezvous import view
from clusterdash.engine.round import budget, peers, stages, stalls, verdicts
from clusterdash.engine.round.preparation import Prepared, PreparedStage, Watching
from clusterdash.engine.snapshot import Now, Snapshot, Task
from clusterdash.fleet.link import AgentGone
from clusterdash.rendezvous import machine
from clusterdash.rendezvous.observer import Timeouts, observe
from clusterdash.runs import events
from clusterdash.runs.state import RoundState

if TYPE_CHECKING:
    from clusterdash.protocol import orders


def decide(snapshot: Snapshot, now: Now) -> list[Action]:
    return list(_steps(snapshot, now))


def _steps(snapshot: Snapshot, now: Now) -> Actions:
    run, live = snapshot.run, snapshot.run.live_round
    # Hosts that we have are worth waiting to join for: an earlier engine may have left agents on them.
    if snapshot.error or (not snapshot.joined and run.stop_requested and not run.hosts):
        yield Finish(outcome.of_run(snapshot, snapshot.error))
        return
    if not snapshot.joined:
        return
    yield from _heed_surroundings(snapshot)
    if new := connections.to_new_hosts(snapshot):
        yield from new
        return  # all that follows counts on knowing every host
    yield from connections.keep_up(snapshot, now)
    yield from status.show(snapshot, now)
    yield from view.show(snapshot, now)
    if live and _needs_providers_word(snapshot, live):
        if snapshot.memory.provider_asked != live.attempt:
            yield Remember(snapshot.memory._replace(provider_asked=live.attempt))
            yield AskProvider()
        if run.stop_requested:  # only the verdict has to wait
            yield from _stop(snapshot, now)
        return

    yield from _stop(snapshot, now)
    settled = False
    if live:
        settled = all(status.has_settled(snapshot, name, now) for name in live.hosts if name in snapshot.hosts)
        if records := list(_settle(snapshot, live, settled, now)):
            yield from records
            return  # the verdict and the choice of hosts depend on these
    update = yield from _agree(snapshot, settled, now)
    if update.state == snapshot.rendezvous:  # else what follows would act on a state that is about to change
        yield from _go_on(snapshot, settled, now)
    yield update  # last, since a shared store may keep it waiting


def _go_on(snapshot: Snapshot, settled: bool, now: Now) -> Actions:
    if live := snapshot.run.live_round:
        yield from _end(snapshot, live, settled, now)
        yield from peers.keep_informed(snapshot)
        yield from peers.resume(snapshot, live)
        yield from stages.answer(snapshot, live)
        yield from stalls.check(snapshot, live, now)
    elif finished := _finish(snapshot):
        yield Finish(finished)
        return
    else:
        yield from outcome.explain_wait(snapshot)
    yield from outcome.show_needed_host(snapshot, now)
    yield from _prepare(snapshot)


def _needs_providers_word(snapshot: Snapshot, live: RoundState) -> bool:
    """Before step 1. A rank that has lost its peer may be heard before the host that was taken away."""
    if live.taken_away is not None or (snapshot.run.stopping and snapshot.memory.provider_asked != live.attempt):
        return False
    ours = [name for name in live.hosts if name in snapshot.hosts and snapshot.contacts[name].may_be_taken_away]
    leaving = any(snapshot.hosts[name].state == "leaving" and live.progress_of(name) != "done" for name in ours)
    return bool(ours) and (live.failed or leaving)


def _stop(snapshot: Snapshot, now: Now) -> Actions:
    """Step 1. Agents hold the deadline, so each is told once, and again only if the order changes."""
    run, rendezvous, live = snapshot.run, snapshot.rendezvous, snapshot.run.live_round
    ending = bool(
        live and (live.failed or run.stopping or rendezvous.phase == "ending" or _is_left_behind(snapshot, live, now))
    )
    if live and ending and not live.all_exited and not run.stopping:
        cause = "shrink" if live.taken_away else "failure" if live.failed else rendezvous.cause
        if cause or rendezvous.phase == "closed":
            yield Record(events.Stopping(cause or "failure", run.job.grace))
    grace = run.stopping.grace if run.stopping else run.job.grace
    for name, host in snapshot.hosts.items():
        if host.attempt is None:
            continue
        order: orders.Stop
        if not live or host.attempt != live.first_attempt:
            # A round went on without these ranks, so they must die at once. One that our log lacks is no such round.
            order = {"attempt": host.attempt, "grace": grace * (host.attempt >= len(run.rounds)), "all_exited": False}
        elif ending:
            stays_paused = host.paused is not None and name in rendezvous.settled  # so it could not use a grace
            at_once = stays_paused or status.is_written_off(snapshot, name, now)
            order = {"attempt": live.first_attempt, "grace": 0 if at_once else grace, "all_exited": live.all_exited}
        else:
            continue
        if order != host.stop_order:
            yield StopRanks(name, order)


def _settle(snapshot: Snapshot, live: RoundState, settled: bool, now: Now) -> Actions:
    """Step 2."""
    run, unstarted = snapshot.run, _unstarted_hosts(snapshot)
    waited_for = unstarted if snapshot.rendezvous.phase in ("preparing", "running") and not run.stop_requested else ()
    lost = [
        events.RankExited(
            rank.attempt,
            rank.rank,
            None,
            run.stop_requested or name in unstarted,
            silence=round(now.wall - contact.heard_at, 3),
        )
        for name, contact in snapshot.contacts.items()
        if name in live.ranks_by_host and name not in waited_for and status.has_settled(snapshot, name, now)
        for rank in live.ranks_by_host[name]
        if not rank.exit
    ]
    yield from map(Record, lost)
    if settled and live.failed and not lost:
        yield from blame.for_failure(snapshot, live, verdicts.on_round(snapshot, live))


def _agree(snapshot: Snapshot, settled: bool, now: Now) -> Generator[Action, None, UpdateRendezvous]:
    """Step 3. rendezvous/observer.py turns statuses into events, and rendezvous/machine.py applies them."""
    job, state, store, memory = snapshot.run.job, snapshot.rendezvous, snapshot.store, snapshot.memory
    ours = status.of_our_hosts(snapshot, settled, now)
    if store and store.statuses is None:
        last = snapshot.run.round
        if store.replaced and not (last and last.all_exited and not last.failed):
            # Whoever began that job knows nothing of our ranks, which must not run beside theirs.
            why = "the rendezvous store was lost, and a new job has begun under this --rdzv-id. Launch again to join it"
            state = machine.step(state, [machine.Closed("failed", why)])
        elif store.outage > job.heartbeat_timeout:
            text = "the rendezvous store is out of reach: a running round goes on, but no new one forms"
            yield from remark(snapshot, text)
        return UpdateRendezvous(ours, state, 0)
    statuses = {**store.statuses, **ours} if store and store.statuses else ours
    setting_up = any(
        contact.sets_up_slowly and contact.state == "connecting" == snapshot.hosts[name].state
        for name, contact in snapshot.contacts.items()
    )
    timeouts = Timeouts(
        math.inf if (job.wait or setting_up) and not snapshot.run.rounds else job.join_timeout,
        job.last_call_timeout,
        job.heartbeat_timeout,
        job.host_timeout,
        job.exit_barrier_timeout,
        status.patience(snapshot, now),
    )
    seen = observe(state, statuses, memory.observation.timers, now.awake, timeouts, snapshot.fits)
    yield WakeAt(seen.next_deadline)
    if (lasting := seen._replace(events=(), next_deadline=0.0)) != memory.observation:
        yield Remember(memory._replace(observation=lasting))
    wishes = [*budget.changes(snapshot, now), *snapshot.requests]
    if (picked := snapshot.run.picked_gpus) and state.rules.max_nodes != len(picked):
        wishes.append(machine.Resized(len(picked), len(picked)))
    if _unstarted_hosts(snapshot):  # our own trouble, so not from the budget
        yield from remark(snapshot, "the last engine died while it was starting the ranks, so they start again")
        wishes.append(machine.Progress(state.round, "request"))
    after = machine.step(state, [*wishes, *seen.events], snapshot.fits)
    return UpdateRendezvous(ours, after, len(snapshot.requests))


def _end(snapshot: Snapshot, live: RoundState, settled: bool, now: Now) -> Actions:
    """Step 4."""
    if settled and (snapshot.run.stop_requested or _is_left_behind(snapshot, live, now)):
        yield Record(events.AttemptEnded(live.attempt, verdicts.on_round(snapshot, live)))


def _finish(snapshot: Snapshot) -> events.Finished | None:
    """With no live round: how the run ends, if it does."""
    if snapshot.run.stop_requested or snapshot.rendezvous.phase == "closed" or outcome.ended_alone(snapshot):
        return outcome.of_run(snapshot, None)
    error = outcome.why_no_round_can_start(snapshot)
    return outcome.of_run(snapshot, error) if error else None


def _prepare(snapshot: Snapshot) -> Actions:
    """Step 5. It takes round trips, so the supervisor does it aside, and a later snapshot has the result."""
    task, preparation = _task(snapshot), snapshot.preparation
    if not preparation:
        if task:
            yield Prepare(task)
    elif not task or preparation.task != task or isinstance(preparation.result, AgentGone):
        yield DropPreparation()
    elif preparation.result is None:
        return
    elif isinstance(preparation.result, Prepared):
        yield from _start(snapshot, task, preparation.result)
    elif isinstance(preparation.result, Watching):
        yield from peers.adopt(snapshot, task, preparation.result)
    elif isinstance(preparation.result, PreparedStage) or task.stage is not None:
        yield from stages.start(snapshot, snapshot.run.rounds[-1], preparation.result)
    elif not task.starts_ranks:
        yield from peers.adopt(snapshot, task, preparation.result)
    elif snapshot.run.job.elastic and (taken := hosts_with_gpus_taken(preparation.result)):
        yield from (SetAside(name, problem) for name, problem in taken.items())
        yield DropPreparation()
    elif isinstance(preparation.result, Obstacle) and snapshot.run.job.elastic and snapshot.run.rounds:
        yield from blame.for_obstacle(snapshot, preparation.result)  # a job under way must not end for one host's sake
    else:
        yield Finish(outcome.of_run(snapshot, preparation.result))


def _task(snapshot: Snapshot) -> Task | None:
    """What there is to prepare, once all of its hosts are ready for that."""
    run, rendezvous, hosts = snapshot.run, snapshot.rendezvous, snapshot.hosts
    if run.live_round:
        return stages.wanted(snapshot, run.live_round) or peers.wanted(snapshot)
    if rendezvous.phase not in ("preparing", "running") or outcome.unfit_hosts(snapshot):
        return None
    group = peers.group(snapshot)
    ours = [hosts[name] for name in group if name in hosts]
    return Task(rendezvous.round, group, True) if ours and all(host.state == "idle" for host in ours) else None


def _start(snapshot: Snapshot, task: Task, prepared: Prepared) -> Actions:
    """Step 6. The record comes first: ranks that the log did not know of could never be found again."""
    yield from peers.adopt(snapshot, task, prepared.watching)
    attempt, restarts = len(snapshot.run.rounds), snapshot.rendezvous.restarts
    for text in prepared.remarks if not attempt else ():
        yield from remark(snapshot, text)
    hosts = [rank.host for rank in prepared.plan.ranks]
    ranks, wrappers = ([], hosts) if prepared.way == "wrapper" else (hosts, [])
    way: Literal["", "per host", "kept"] = (
        "kept" if prepared.keeps_wrappers else "per host" if prepared.way == "per host" else ""
    )
    yield Record(events.AttemptStarted(attempt, restarts, ranks, prepared.master, task.round, wrappers, way))
    yield StartRanks(task.round, prepared)
    yield DropPreparation()


def _unstarted_hosts(snapshot: Snapshot) -> set[str]:
    """Those whose agent lives, but never got its order to start the live round's ranks."""
    live = snapshot.run.live_round
    if not live or live.all_started:
        return set()
    return {
        name
        for name, host in snapshot.hosts.items()
        if (host.attempt != live.first_attempt or (live.stage and host.unstarted_stage == live.stage.stage))
        and host.state in ("connecting", "idle", "running")
        and name in live.ranks_by_host
        if not any(rank.pid or rank.exit for rank in live.ranks_by_host[name] if not (live.stage and rank.is_wrapper))
    }


def _is_left_behind(snapshot: Snapshot, live: RoundState, now: Now) -> bool:
    """Whether the rendezvous has gone on from this round. With no store to agree on that, our ranks' end has to do."""
    job, rendezvous = snapshot.run.job, snapshot.rendezvous
    if rendezvous.round > live.number or rendezvous.phase == "closed":
        return True
    if not (snapshot.store and live.all_exited and live.exits):
        return False
    patience = job.join_timeout if live.failed else job.close_timeout
    return min(snapshot.store.outage, now.wall - (live.exits[-1].exited_at or 0)) > patience


def _heed_surroundings(snapshot: Snapshot) -> Actions:
    if not snapshot.run.stop_requested and connections.cancelled_by_scheduler(snapshot):
        yield from commands.stop(snapshot, "stopped", None)
    if snapshot.directory == "moved":
        yield from remark(snapshot, "the run directory was moved. The job goes on, and is recorded in the new place")
    elif snapshot.directory == "removed":
        yield from remark(snapshot, "the run directory was removed. The job goes on, but its output is no longer kept")
