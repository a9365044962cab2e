"""How each of our hosts is: for the rendezvous, and in words for the user. Part of the policy."""

from __future__ import annotations

import math

from clusterdash.diagnosis.verdict import launcher_left
from clusterdash.engine.actions import Actions, Record, Remember
from clusterdash.engine.gpus.wanted import GpusTaken
from clusterdash.engine.membership import blame
from clusterdash.engine.round import verdicts
from clusterdash.engine.snapshot import Now, Snapshot
from clusterdash.protocol import peers
from clusterdash.rendezvous.observer import Status
from clusterdash.rendezvous.selection import Candidate
from clusterdash.runs import events
from clusterdash.runs.state import RunState
from clusterdash.runs.verdict import Verdict

_PATIENCE_SHARE = 0.1  # of a round's age
DEADLINE_JUMP = 10.0
_NOTE_EVERY = 0.5  # every note makes the policy decide again


def is_removed(run: RunState, name: str) -> bool:
    return run.hosts[name].state == "removed"


def has_settled(snapshot: Snapshot, name: str, now: Now) -> bool:
    """Whether there is nothing more to wait for from this host in the live round."""
    live = snapshot.run.live_round
    return not live or snapshot.hosts[name].attempt != live.first_attempt or is_written_off(snapshot, name, now)


def is_written_off(snapshot: Snapshot, name: str, now: Now) -> bool:
    """Whether we have stopped waiting to hear how the ranks of a silent host end."""
    run, rendezvous, contact = snapshot.run, snapshot.rendezvous, snapshot.contacts[name]
    if contact.silence < run.job.heartbeat_timeout:
        return False
    health = snapshot.memory.observation.health.get(name)
    # After our own absence, each host gets the time of one login before we do without its last words.
    we_were_away = now.awake < snapshot.memory.deaf_at + run.job.connect_timeout
    if we_were_away and (contact.state == "connecting" or health in ("vouched", "vouched idle")):
        return False
    # If it is back within the grace, its ranks can still save their work.
    overdue = health != "vouched" and not we_were_away and contact.silence >= patience(snapshot, now)
    if run.stop_requested and (overdue or run.kill_at < now.wall):
        return True
    if health == "vouched idle" and rendezvous.phase == "ending":
        return True
    moved_on = rendezvous.phase == "closed" or (run.round is not None and rendezvous.round > run.round.number)
    return moved_on or name in rendezvous.settled or (name in rendezvous.dead and health == "dead")


def patience(snapshot: Snapshot, now: Now) -> float:
    """With a host that nobody hears. A launcher that has only spares does not know the round's age."""
    run = snapshot.run
    age = now.wall - run.round_started_at if run.live_round else math.inf
    return max(run.job.heartbeat_timeout, min(run.job.most_patience, age * _PATIENCE_SHARE))


def of_our_hosts(snapshot: Snapshot, settled: bool, now: Now) -> dict[str, Status]:
    """`settled`: all of them have, in the live round."""
    live, rendezvous, pinging = snapshot.run.live_round, snapshot.rendezvous, snapshot.run.peers
    gone = settled and rendezvous.phase == "ending"
    verdict = _verdict_for_all(snapshot) if gone and rendezvous.cause in ("failure", "shrink") else None
    watching = set(pinging.hosts) - set(pinging.gone) if pinging else snapshot.hosts.keys()  # 0.1.0 did not record them
    statuses = {}
    for name, host in snapshot.hosts.items():
        if snapshot.run.picked_gpus and name not in snapshot.run.picked_gpus:
            continue
        # Our order means nothing to other launchers, and among them silence is the lease's business.
        order, silence = (0, 0.0) if snapshot.store else (host.order, snapshot.contacts[name].silence)
        absence, candidate = _absence(snapshot, name, now), None
        takes_part = host.state == "idle" or (live is not None and host.attempt == live.first_attempt)
        if host.inspection and takes_part and not absence:
            candidate = Candidate(order, host.inspection.placed.size, host.inspection.paths["home"])
        opinions = host.opinions[1] if host.opinions[0] == rendezvous.round and name in watching else {}
        if live and name in live.ranks_by_host:
            progress = "gone" if gone else live.progress_of(name)
            statuses[name] = Status(order, candidate, absence, silence, live.number, progress, verdict, opinions)
            statuses[name] = statuses[name]._replace(timed_out=live.timed_out_at is not None)
            if live.stage:
                done = all(rank.state == "done" for rank in live.ranks_by_host[name] if not rank.is_wrapper)
                statuses[name] = statuses[name]._replace(stage=live.stage.stage, stage_done=done)
        elif rendezvous.phase == "ending":  # its ranks never started
            statuses[name] = Status(order, candidate, absence, silence, rendezvous.round, "gone", None, opinions)
        else:
            statuses[name] = Status(order, candidate, absence, silence, report=opinions)
    return statuses


def show(snapshot: Snapshot, now: Now) -> Actions:
    run, memory, limit = snapshot.run, snapshot.memory, snapshot.run.job.heartbeat_timeout
    quietest = min((one.silence for one in snapshot.contacts.values() if one.state != "connecting"), default=0.0)
    all_silent, may_wait = quietest >= limit / 2, not run.stop_requested or now.wall < run.kill_at
    if all_silent and may_wait and now.awake > memory.deaf_at + _NOTE_EVERY:
        yield Remember(memory._replace(deaf_at=now.awake))
    for name in snapshot.hosts:
        shown = run.hosts[name]
        if shown.state == "removed":
            continue
        state, detail = _describe(snapshot, name, all_silent)
        fresh = _suspect(snapshot, name, now) if state == "suspect" else events.HostChanged(name, state, detail)
        # A deadline moves a little at every turn, so it counts as changed only if it jumps.
        if fresh._replace(detail="", until=None) != shown._replace(detail="", until=None) or (
            abs((fresh.until or 0) - (shown.until or 0)) > DEADLINE_JUMP if fresh.until else fresh != shown
        ):
            yield Record(fresh)


def silent_since(snapshot: Snapshot, name: str) -> float | None:
    """From when --host-timeout counts. A host is dead only after it has been silent for a heartbeat timeout."""
    seen = snapshot.memory.observation
    is_dead = seen.health.get(name) == "dead"
    since = seen.timers.get(("dead" if is_dead else "missing", name))
    return None if since is None else since - snapshot.run.job.heartbeat_timeout * is_dead


def _suspect(snapshot: Snapshot, name: str, now: Now) -> events.HostChanged:
    job, seen, silence = snapshot.run.job, snapshot.memory.observation, snapshot.contacts[name].silence
    health = seen.health.get(name)
    fenced = snapshot.rendezvous.fenced and health in ("doubtful", "dead")
    replaceable = fenced and seen.replaceable
    if replaceable and snapshot.rendezvous.phase == "ending":
        limit, detail = job.heartbeat_timeout, f"the round ends without it after {job.heartbeat_timeout:.0f} s"
    elif replaceable:
        limit = patience(snapshot, now)
        detail = f"it is replaced after {limit:.0f} s"
    else:
        limit, detail = job.host_timeout, f"waiting up to {job.host_timeout:g} s (--host-timeout)"
    since = silent_since(snapshot, name)
    waited = min(silence, job.heartbeat_timeout) if health == "doubtful" else 0 if since is None else now.awake - since
    paused = fenced and silence >= job.heartbeat_timeout * peers.FENCE_SHARE
    return events.HostChanged(name, "suspect", detail, paused, round(now.wall + limit - waited, 1))


def _verdict_for_all(snapshot: Snapshot) -> Verdict | None:
    run, live = snapshot.run, snapshot.run.live_round
    assert live
    verdict = verdicts.on_our_ranks(run, live)
    stopped = next((rank for rank in live.exits if rank.state == "stopped"), None)
    if not verdict and stopped and snapshot.store and live.cause in ("stopped", "interrupted", "abandoned"):
        return launcher_left(stopped)
    return verdict


def _absence(snapshot: Snapshot, name: str, now: Now) -> str:
    """Why it cannot take part. Empty if it can, or is on its way."""
    run, host = snapshot.run, snapshot.hosts[name]
    if is_removed(run, name):
        return "it was removed"
    if host.state in ("failed", "retrying"):
        return str(host.problem)
    if run.live_round and host.attempt is None and (why := (run.live_round.taken_away or {}).get(name)):
        return why  # its agent may last a moment longer, but the next round must not count on it
    if cooldown := blame.cooldown(run, name, now):
        return cooldown
    return "its launcher was stopped" if run.stop_requested and snapshot.store else ""


def _describe(snapshot: Snapshot, name: str, all_silent: bool) -> tuple[events.Contact, str]:
    job, host, contact = snapshot.run.job, snapshot.hosts[name], snapshot.contacts[name]
    health = snapshot.memory.observation.health.get(name)
    if contact.waits and contact.state != "ready":
        return "pending", contact.waits
    if host.state in ("failed", "retrying"):
        if isinstance(host.problem, GpusTaken):
            return "busy", str(host.problem)
        return "lost" if contact.state == "lost" or snapshot.run.rounds else "failed", str(host.problem)
    if contact.silence >= job.heartbeat_timeout and name in snapshot.rendezvous.dead:
        return "lost", snapshot.rendezvous.dead[name]
    if contact.state == "connecting":
        return "connecting", ""
    if contact.refused:
        return "unreachable", f"{contact.trouble}. Then run: clusterdash attach"
    if health in ("vouched", "vouched idle"):
        return "unreachable", "the other hosts still reach it"
    if health in ("doubtful", "missing", "unwatched", "dead"):
        if all_silent:
            return "unreachable", "no host answers, so this machine's network may be down"
        return "suspect", ""
    return ("ready", "") if contact.state == "ready" else ("unreachable", contact.trouble)
