"""A host that is blamed again and again takes no part for a while. Part of the policy."""

from __future__ import annotations

from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine.actions import Actions, DropPreparation, Record
from clusterdash.engine.snapshot import Now, Snapshot
from clusterdash.rendezvous.selection import choose
from clusterdash.runs import events
from clusterdash.runs.state import RoundState, RunState
from clusterdash.runs.verdict import Verdict

STRIKES = 2  # failures in a row, after which a host cools down
_MAX_DOUBLINGS = 5
_FORGIVEN_AFTER = 10  # a round that lasts this many cooldowns clears all strikes


def for_failure(snapshot: Snapshot, failed: RoundState, verdict: Verdict | None) -> Actions:
    run, state = snapshot.run, snapshot.rendezvous
    if not verdict or not run.job.elastic or (name := verdict["host"]) not in snapshot.hosts:
        return
    if failed.taken_away:  # its successor is another machine
        return
    blamed_already = name in run.blames and run.blames[name][1].round >= failed.number
    # The same error on several hosts is the script's.
    if blamed_already or any((one := failed.member(rank)) and one.host != name for rank in verdict["alike"]):
        return
    strikes = _strikes(run, name) + (STRIKES if verdict["hardware"] else 1)
    others = {other: candidate for other, candidate in state.candidates.items() if other != name}
    can_do_without = strikes >= STRIKES and choose(others, state.rules, (), state.home, snapshot.fits)
    seconds = _seconds(run, strikes) if can_do_without else 0
    why = "its hardware seems faulty" if verdict["hardware"] else "it keeps failing"
    yield Record(events.HostBlamed(name, failed.number, strikes, seconds, why))


def for_obstacle(snapshot: Snapshot, obstacle: Obstacle) -> Actions:
    """Suspects a newcomer first, and rank 0's host last."""
    run, state = snapshot.run, snapshot.rendezvous
    suspects = sorted(obstacle.suspects, key=lambda name: (name in state.incumbents, name == state.participants[0]))
    if (name := suspects[0]) in snapshot.hosts:
        strikes, why = _strikes(run, name) + 1, str(next(iter(obstacle.by_host.values())).parts[0])
        yield Record(events.HostBlamed(name, state.round, strikes, max(1.0, _seconds(run, strikes)), why))
        yield DropPreparation()


def cooldown(run: RunState, name: str, now: Now) -> str:
    """Why the host takes no part for now, if that is so."""
    if name not in run.blames:
        return ""
    at, blamed = run.blames[name]
    return (
        f"it is in cooldown for {blamed.cooldown:g} s: {blamed.reason}" if at <= now.wall < at + blamed.cooldown else ""
    )


def _strikes(run: RunState, name: str) -> int:
    if name not in run.blames:
        return 0
    at, blamed = run.blames[name]
    lengths = ((one.ended_at or run.updated_at) - one.started_at for one in run.rounds if one.started_at >= at)
    return 0 if max(lengths, default=0) > _FORGIVEN_AFTER * run.job.cooldown else blamed.strikes


def _seconds(run: RunState, strikes: int) -> float:
    return run.job.cooldown * 2.0 ** min(max(0, strikes - STRIKES), _MAX_DOUBLINGS)
