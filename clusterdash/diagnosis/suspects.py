"""How far each rank of a failed round is from being its culprit."""

from __future__ import annotations

import re
import signal
from collections import Counter
from collections.abc import Sequence

from clusterdash.diagnosis import ending, signatures, stacks
from clusterdash.diagnosis.ending import Ending
from clusterdash.diagnosis.signatures import Signature
from clusterdash.runs.state import RankState, RoundState
from clusterdash.runs.verdict import EXCEPTION
from clusterdash.system.frames import Frames
from clusterdash.tuples import NamedTuple

OWN_FAILURE, FAILED_AS_STOPPED, LEFT_EARLY, SILENT, VICTIM, BYSTANDER = range(6)
LOST = Signature(
    "lost host", "Check the host's power, network and kernel log. With --nnodes MIN:MAX a job goes on without it."
)
_EARLY = Signature(
    "left early", "Every rank must make the same collective calls. Look for an early return or uneven data."
)
_STUCK = Signature(
    "no answer", "The others gave up waiting for it. If it is only slow, raise the framework's timeout.", unsure=True
)
_OUR_SIGNAL = r"KeyboardInterrupt|SignalException|SIGTERM|signal:? (15|Terminated)"
_MAY_WAIT_FOR_GPU = r"\.(item|cpu|cuda|to|tolist|numpy|wait|step)\("


class Suspect(NamedTuple):
    doubt: int
    at: float
    rank: RankState
    signature: Signature | None
    error: str = ""
    words: str = ""  # its traceback, or its stack
    heard: str = ""
    raised_on: Sequence[int] = ()


def of_round(failed: RoundState) -> list[Suspect]:
    """The likeliest first. Causes come before symptoms, whoever exited first."""
    # A wrapper that only waited for its ranks has nothing to add to theirs.
    exits = [rank for rank in failed.exits if not (rank.is_wrapper and failed.ranks and rank.state == "stopped")]
    examined = [_examine(rank, has_peers=len(failed.ranks) != 1) for rank in exits]
    suspects = _look_behind_symptoms(_hand_errors_back(examined), failed)

    def order(suspect: Suspect) -> tuple[float, ...]:
        signature = suspect.signature or Signature("")
        return suspect.doubt, signature.vague or _lost_peer(suspect), not signature.hardware, suspect.at

    return sorted(suspects, key=order)


def in_our_words(rank: RankState) -> bool:
    """Its agent has failed it, and said why."""
    return bool(rank.exit and {"refused", "broken_off"}.intersection(rank.exit.evidence))


def _examine(rank: RankState, has_peers: bool) -> Suspect:
    assert rank.exit
    status, stopped, words, evidence = rank.exit.status, rank.exit.stopped, rank.exit.traceback, rank.exit.evidence
    at = rank.exit.at or rank.exited_at or 0.0
    if status is None:
        return Suspect(BYSTANDER if stopped else OWN_FAILURE, at, rank, LOST)
    killed = -status in (signal.SIGTERM, signal.SIGKILL)
    by_us = stopped and killed and "oom_kill" not in evidence
    if in_our_words(rank):
        end = Ending(signatures.match(words, None, evidence), words[:300], True)
    elif killed and not by_us:  # what it printed before is not why it died
        end = Ending(signatures.match("", status, evidence))
    else:
        end = ending.read(words, None if by_us else status, evidence)
    signature = end.signature
    if signature and signature.symptom and end.raised and not has_peers:  # such as a download's timeout
        signature = Signature(EXCEPTION)
    if signature and signature.symptom:
        doubt = VICTIM
    elif not status:
        doubt = BYSTANDER
    elif not stopped:
        doubt = FAILED_AS_STOPPED if end.then_victim or (signature and signature.vague) else OWN_FAILURE
    elif not signature or (by_us and (not end.raised or "went_on" in evidence)) or re.search(_OUR_SIGNAL, end.error):
        return Suspect(BYSTANDER, at, rank, None, "", words, end.heard)
    else:
        doubt = FAILED_AS_STOPPED
        if not end.raised_on:  # our signal may have brought the error about
            signature = signature._replace(unsure=True)
    return Suspect(doubt, at, rank, signature, end.error, words, end.heard, end.raised_on)


def _hand_errors_back(suspects: list[Suspect]) -> list[Suspect]:
    """torch raises one rank's error on all. That rank may be stopped before it can print it."""
    told = min((one for one in suspects if one.raised_on), key=lambda one: one[:2], default=None)
    if not told:
        return suspects

    def handed_back(one: Suspect) -> Suspect:
        if one.rank.rank in told.raised_on:
            return told._replace(rank=one.rank, at=told.at + (one.rank.rank != told.raised_on[0]))
        return one._replace(doubt=VICTIM, error="") if one.raised_on else one

    return [handed_back(one) for one in suspects]


def _look_behind_symptoms(suspects: list[Suspect], failed: RoundState) -> list[Suspect]:
    """With only complaints about a peer, suspect the rank that left without a word, or the one that did not wait."""
    victims = [one for one in suspects if one.doubt == VICTIM]
    failures = [one for one in suspects if one.doubt < VICTIM]
    if victims and [one.signature and one.signature.cause for one in failures] == [signatures.ABORT_AT_EXIT]:
        leaver = failures[0]._replace(doubt=LEFT_EARLY, signature=_EARLY._replace(unsure=True))
        return [leaver if one is failures[0] else one for one in suspects]
    # Among several launchers, the rank that timed out need not be ours.
    timed_out = any(map(_timed_out, victims)) or (failed.timed_out_at is not None and not _sees_all(failed))
    if failures or not (victims or timed_out):
        return suspects
    stopped = [one for one in suspects if one.doubt == BYSTANDER]
    if victims and (left := [one for one in stopped if one.rank.state == "done"]):
        left = [one for one in left if one.error] or left
        early = _EARLY._replace(unsure=len(left) > 1)  # then the others may have made a call too many
        found = [one._replace(doubt=LEFT_EARLY, signature=early) for one in left]
    elif mismatched := [one for one in victims if one.signature and one.signature.symptom == "mismatch"]:
        named = [rank for rank, _ in _named(mismatched).most_common(1)]
        found = [
            mismatched[0]._replace(doubt=FAILED_AS_STOPPED, rank=one.rank) for one in suspects if one.rank.rank in named
        ]
    elif timed_out:
        found = _not_waiting(suspects, failed) or [_as_silent(one) for one in _odd_by_words(suspects, failed)]
    else:  # all but one have lost a peer
        found = [_as_silent(one) for one in stopped if len(stopped) == 1 and len(victims) > 1]
    changed = {one.rank.rank: one for one in found}
    return [changed.get(one.rank.rank, one) for one in suspects]


def _not_waiting(suspects: list[Suspect], failed: RoundState) -> list[Suspect]:
    """By the stacks that were taken at the first timeout."""
    quiet = {one.rank.rank: one for one in suspects if not _timed_out(one) and not _lost_peer(one)}
    working = [
        (group, ranks)
        for group in failed.stacks_at_timeout or ()
        if not group["waiting_in"] and (ranks := [rank for rank in group["ranks"] if rank in quiet])
    ]
    if not working:
        return []

    def may_wait(frames: Frames) -> bool:
        return any(re.search(_MAY_WAIT_FOR_GPU, frame[3]) for frame in frames[-2:])

    group, ranks = min(working, key=lambda one: (may_wait(one[0]["frames"]), len(one[1])))
    is_seen = (group["frames"] and not group["note"]) or group["note"].startswith("stopped")
    is_stuck = bool(is_seen) and not may_wait(group["frames"])
    if not is_stuck and not _sees_all(failed):  # another launcher may have a likelier one
        return []
    sure = is_stuck and len(working) == len(ranks) == 1 and _sees_all(failed)
    where = "; ".join(filter(None, (group["place"] and f"it was {group['place']}", group["note"])))
    return [_as_silent(quiet[rank], sure, where, stacks.as_traceback(group["frames"])) for rank in ranks]


def _odd_by_words(suspects: list[Suspect], failed: RoundState) -> list[Suspect]:
    """The rank that the others name, the only one that did not time out, or the only one in another collective."""
    waited = [one for one in suspects if _timed_out(one)]
    calls = {one.rank.rank: re.findall(r"SeqNum=\d+, OpType=\w+(?:, NumelIn=\d+)?", one.heard)[:1] for one in waited}
    counts = Counter(call for found in calls.values() for call in found)
    named = [rank for rank, _ in _named(suspects).most_common(1)]
    stopped = [one for one in suspects if one.doubt == BYSTANDER]
    waiting = {rank for group in failed.stacks_at_timeout or () if group["waiting_in"] for rank in group["ranks"]}
    by_evidence = [
        [one for one in suspects if one.rank.rank in named],
        [one for one in suspects if one.rank.exit and "gpu_lost" in one.rank.exit.evidence and one not in waited][:1],
    ]
    by_elimination = [
        stopped,
        [one for one in stopped if one.rank.rank not in waiting],
        [one for one in suspects if not _timed_out(one) and not _lost_peer(one)],
        [one for one in waited if len(counts) == 2 and any(counts[call] == 1 for call in calls[one.rank.rank])],
    ]
    return next((odd for odd in by_evidence + by_elimination * _sees_all(failed) if len(odd) == 1), [])


def _sees_all(failed: RoundState) -> bool:
    """False if other launchers have some of the ranks."""
    return failed.our_size == len(failed.members)


def _timed_out(one: Suspect) -> bool:
    return bool(one.signature and one.signature.symptom == "silent")


def _lost_peer(one: Suspect) -> bool:
    return bool(one.signature and one.signature.symptom == "gone")


def _as_silent(one: Suspect, sure: bool = False, where: str = "", stack: str = "") -> Suspect:
    assert one.rank.exit
    signature = _STUCK._replace(unsure=not sure)
    if "gpu_lost" in one.rank.exit.evidence:
        signature = signatures.named(signatures.GPU_HARDWARE)._replace(unsure=True)
    return one._replace(doubt=SILENT, signature=signature, error=where or one.error, words=stack or one.words)


def _named(suspects: Sequence[Suspect]) -> Counter[int]:
    """How many ranks' errors point at each rank."""
    found = (re.search(one.signature.names, one.heard) for one in suspects if one.signature and one.signature.names)
    return Counter(int(match[1]) for match in found if match)
