"""Which rank is to blame for a failed round, why, and who are its victims."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.diagnosis import missing_files, signatures, stacks
from clusterdash.diagnosis.signatures import Signature
from clusterdash.diagnosis.suspects import (
    BYSTANDER,
    FAILED_AS_STOPPED,
    LEFT_EARLY,
    LOST,
    OWN_FAILURE,
    SILENT,
    VICTIM,
    Suspect,
    in_our_words,
    of_round,
)
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs.state import RankState, RoundState, RunState
from clusterdash.runs.verdict import HANG, Verdict
from clusterdash.system.pod import EXPIRED as POD_EXPIRED
from clusterdash.text import describe_exit

if TYPE_CHECKING:
    from clusterdash.protocol.control import StackGroup

_LOST_UNDER_RAY = "Check `ray status`. Ray also ends the ranks when the run's engine dies."
_UNEXPLAINED = Signature("unknown", "It left no traceback. Read the end of its log.", unsure=True)
_HANG = Signature(HANG, "See what it waits for there. If such silence is normal, raise --hang-timeout.")
_LEFT = Signature("lost host", "See how the launcher on that host ended.")
_TAKEN_AWAY = Signature("lost host", "A new one takes its place while the run has restarts left (--max-restarts).")
_EXPIRED = Signature(
    "result unknown",
    "Its ranks had ended, perhaps with success. Look at what they wrote on volumes. For more time, raise --pod-keep.",
    hopeless=True,
)


def judge(run: RunState, failed: RoundState) -> Verdict | None:
    """A rank that we stopped is never the cause by that alone."""
    if failed.stall and failed.stall.verdict:
        return failed.stall.verdict
    if failed.taken_away:
        return _taken_away(failed, failed.taken_away)
    any_failed = any(rank.state in ("failed", "lost") for rank in failed.exits)
    suspects = of_round(failed) if any_failed or failed.stacks_at_timeout else []
    if not any_failed and not any(one.doubt == SILENT for one in suspects[:1]):
        return None
    culprit, rank = suspects[0], suspects[0].rank
    assert rank.exit
    status = rank.exit.status
    if status is None:
        lost = lost_host(rank, run.rendezvous.reasons.get(rank.host) or run.hosts[rank.host].detail, suspects)
        return {**lost, "advice": _LOST_UNDER_RAY} if run.job.transport == "ray" else lost
    known = missing_files.explain(run, failed, suspects) or culprit.signature
    signature = _in_hindsight(known or _UNEXPLAINED, rank, run.rounds[: failed.first_attempt])
    own_status = status and not (rank.exit.stopped and status < 0)
    alike = {other.rank.rank for other in suspects[1:] if _fingerprint(other) == _fingerprint(culprit)}
    # Between ranks that failed in different ways, only their order speaks.
    contested = any(
        other.doubt == culprit.doubt and other.rank.rank not in alike and not _explains(signature, other)
        for other in suspects[1:]
    )
    headline = f"{rank.name} on {rank.host} {_what_it_did(culprit, status, rank.exit.stopped)}"
    summary = headline + (f": {culprit.error}" if culprit.error else "")
    if culprit.doubt == SILENT:
        waited = (one for one in suspects if one.doubt == VICTIM)
        headline = summary
        summary += next((f". {one.rank.name.capitalize()} gave up with: {one.error}" for one in waited), "")
    return {
        **verdict_on(rank, headline, signature),
        "summary": summary,
        "exit_status": (128 - status if status < 0 else status) if own_status else 1,
        "traceback": culprit.words,
        "doubt": culprit.doubt,
        "sure": not signature.unsure and culprit.doubt < VICTIM and not contested,
        "alike": sorted(alike),
        "victims": _victims(suspects, {rank.rank, *alike}),
    }


def verdict_on(rank: RankState, summary: str, signature: Signature) -> Verdict:
    return {
        "rank": rank.rank,
        "host": rank.host,
        "summary": summary,
        "headline": summary,
        "cause": signature.cause,
        "advice": signature.advice,
        "sure": not signature.unsure,
        "exit_status": 1,
        "traceback": "",
        "alike": [],
        "victims": [],
        "doubt": OWN_FAILURE,
        "hopeless": signature.hopeless,
        "hardware": signature.hardware,
    }


def lost_host(rank: RankState, reason: str, suspects: Sequence[Suspect] = ()) -> Verdict:
    siblings = {other.rank.rank for other in suspects if other.rank.host == rank.host}
    verdict = verdict_on(rank, f"host {rank.host} was lost, with {rank.name}: {reason}", LOST)
    return {**verdict, "victims": _victims(suspects, siblings)}


def _taken_away(failed: RoundState, reasons: Mapping[str, str]) -> Verdict:
    """An error that we do not know may still come from the loss of a peer, so it is told but not blamed."""
    first = next(host for host in failed.hosts if host in reasons)
    rank = failed.ranks_by_host[first][0]
    summary = f"host {first} was lost, with {rank.name}: {reasons[first]}"
    own = [
        (one, end.status)
        for one in of_round(failed)
        if one.rank.host not in reasons and one.doubt <= FAILED_AS_STOPPED
        if (end := one.rank.exit) and end.status and not end.stopped
    ]
    for one, status in own[:1]:
        summary += f". Also, {one.rank.name} on {one.rank.host} {_what_it_did(one, status, False)}"
        summary += f": {one.error}" * bool(one.error)
    alike = [one.rank for one in failed.ranks if one.host in reasons and one.host != first]
    hit = {one.rank for one in failed.ranks if one.host not in reasons and one.state != "done"}
    victims = sorted(hit - {one.rank.rank for one, _ in own})
    signature = _EXPIRED if reasons[first] == POD_EXPIRED else _TAKEN_AWAY
    return {**verdict_on(rank, summary, signature), "alike": alike, "victims": victims}


def hang(stalled: RoundState, summary: str, groups: Sequence[StackGroup]) -> Verdict:
    """For a round that was silent for longer than --hang-timeout."""
    odd, clear = stacks.odd_one_out(groups)
    done = [rank for rank in stalled.exits if rank.state == "done"]
    if done and odd["waiting_in"] and odd["ranks"][0] < WRAPPER:
        rank, alike, clear = done[0], [], True
        summary = f"{rank.name} on {rank.host} exited with status 0 while the others still needed it; {summary}"
    else:
        rank, alike = stalled.member(odd["ranks"][0]) or stalled.members[0], odd["ranks"][1:]
        summary = f"{rank.name} on {rank.host} hangs; {summary}"
    victims = sorted({other for group in groups for other in group["ranks"]} - {rank.rank, *alike})
    traceback = "" if rank in done else stacks.as_traceback(odd["frames"][-12:])
    verdict = verdict_on(rank, summary, _HANG)
    return {**verdict, "sure": clear, "alike": alike, "victims": victims, "traceback": traceback}


def launcher_left(rank: RankState) -> Verdict:
    """For the other launchers, from one that is stopped in the middle of a round."""
    return verdict_on(rank, f"host {rank.host} was lost, with {rank.name}: its launcher was stopped", _LEFT)


def _what_it_did(culprit: Suspect, status: int, stopped: bool) -> str:
    if culprit.doubt == LEFT_EARLY:
        return f"{'left' if status else 'exited with status 0'} while the others still needed it"
    if culprit.doubt == SILENT:
        return "did not answer the others"
    if in_our_words(culprit.rank):
        return "cannot go on"
    return "raised an exception" if stopped and status <= 0 else describe_exit(status)


def _in_hindsight(signature: Signature, rank: RankState, earlier: Sequence[RoundState]) -> Signature:
    """A GPU that is missing now, on a host whose GPU failed in an earlier round, has dropped out."""
    verdicts = (one.end.verdict for one in earlier if one.end and one.end.verdict)
    had_failed = any(one["host"] == rank.host and one["cause"] in signatures.GPU_FAILURES for one in verdicts)
    return (
        signatures.named(signatures.GPU_HARDWARE)
        if signature.cause in signatures.GPU_MISSING and had_failed
        else signature
    )


def _explains(signature: Signature, other: Suspect) -> bool:
    """Whether the other rank's failure is of the same known kind, or says nothing."""
    return bool(other.signature and (other.signature.vague or (signature.advice and other.signature == signature)))


def _fingerprint(suspect: Suspect) -> object:
    """Equal for ranks that failed the same way. Numbers differ between them: sizes, addresses, the rank itself."""
    if not suspect.error and (suspect.doubt == BYSTANDER or suspect.rank.state == "stopped"):
        return id(suspect)
    how = re.sub(r"0x[0-9a-f]+|\d+", "", suspect.error) or (
        suspect.rank.exit and suspect.rank.exit.status,
        suspect.signature,
    )
    return suspect.doubt == VICTIM, how


def _victims(suspects: Sequence[Suspect], blamed: set[int]) -> list[int]:
    hit = {s.rank.rank for s in suspects if s.doubt == VICTIM or (s.doubt == BYSTANDER and s.rank.state == "stopped")}
    return sorted(hit - blamed)
