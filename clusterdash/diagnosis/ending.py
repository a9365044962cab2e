"""What one rank's last words and exit status say by themselves."""

from __future__ import annotations

import re
import signal
from collections.abc import Collection, Sequence
from itertools import pairwise

from clusterdash.diagnosis import errors, signatures
from clusterdash.diagnosis.errors import Error
from clusterdash.diagnosis.signatures import Signature
from clusterdash.diagnosis.tracebacks import CLUE, COMPLAINT, CRASH, is_symptom, said_after_import
from clusterdash.runs.verdict import EXCEPTION
from clusterdash.tuples import NamedTuple

_EXCEPTION = Signature(EXCEPTION)
_ROUTINE = r"[\w.]*(Stop(Async)?Iteration|Empty|CancelledError|GeneratorExit|SystemExit)\b"
_CRASH_FRAME = r'([^/"]+)", line (\d+) in (\S+)'
_WAITED = r"(?i)timed? ?out|barrier|rendezvous|collective|heartbeat|(other|remote|peer) (rank|worker|task)|work\.wait\("
_MAX_QUOTE = 300


class Ending(NamedTuple):
    signature: Signature | None = None
    error: str = ""  # for the summary
    raised: bool = False  # the error is an exception, and not just a line of the log
    heard: str = ""  # all of the messages
    then_victim: bool = False  # after that error, it lost a peer or timed out
    raised_on: Sequence[int] = ()  # the ranks whose error torch has handed to this one


def read(words: str, status: int | None, evidence: Collection[str]) -> Ending:
    """`words` come from `tracebacks.last_words`. `status` is None if it tells nothing."""
    said, _, stack = words.partition(CRASH)
    lines = said.splitlines()
    chains = errors.chains(lines)
    went_on = "went_on" in evidence
    if went_on and len(chains) > 1:
        chains, went_on = chains[-1:], False
    if not chains:
        return _without_exception(lines, stack, status, evidence)
    printed = [error for chain in chains for error in chain]
    raised = [error for chain in chains for error in errors.first_to_last(chain)]
    raised = [error for error in raised if not re.match(_ROUTINE, error.said[0])] or raised
    error, signature = _decisive(raised, evidence)
    heard = "\n".join(line for one in printed for line in one.said)
    crashed = bool(status and status < 0 and not printed[-1].is_native and "uncaught" not in evidence)
    if not signature and (went_on or "shm_full" in evidence):
        signature = signatures.match("", status, evidence)
    # Words that we do not know may still be a victim's.
    signature = signature or _EXCEPTION._replace(
        unsure=bool(re.search(_WAITED, "\n".join([*error.frames[-3:], *error.said])))
    )
    # It may have caught that exception, and died of something else.
    parting = "" if "uncaught" in evidence else said_after_import(printed[-1])
    # A program may log its own error and exit, but a child's traceback looks the same. Only a restart can tell.
    maybe_a_childs = signature.hopeless and "none_uncaught" in evidence
    if went_on or crashed or parting or maybe_a_childs or error not in chains[-1]:
        signature = signature._replace(hopeless=False, unsure=True)
    quotes = [_quote(one.said, signature if one is error else None) for one in raised]
    if parting:
        quotes.append(parting[:_MAX_QUOTE])
    elif went_on and len(raised[-1].said) > 1:
        quotes.append(raised[-1].said[-1][:_MAX_QUOTE])
    then_victim = error not in chains[-1] and is_symptom(raised[-1])
    raised_on = [one.raised_on for one in (error, *printed) if one.raised_on is not None]
    between = "; also " if len(raised) > 1 and all(one.link == "inner" for one in raised) else "; then "
    return Ending(signature, between.join(dict.fromkeys(quotes)), True, heard, then_victim, raised_on)


def _decisive(raised: Sequence[Error], evidence: Collection[str]) -> tuple[Error, Signature | None]:
    """The first error with a known cause. What follows a rank's own error does not make it a victim."""
    for error, following in zip(raised, [*raised[1:], None], strict=True):
        signature = None if _is_about_data(error) else signatures.match("\n".join(error.said), None, evidence)
        if not signature or (
            (signature.symptom or signature.vague) and error is not raised[0] and not _wraps(raised[0])
        ):
            continue
        # A missing module that was being handled may have been an optional one.
        if not (signature.hopeless and following and following.link == "context" and "Import" not in following.said[0]):
            return error, signature
    return raised[0], None


def _wraps(error: Error) -> bool:
    """A bare socket error, to which a framework then gives its meaning."""
    return bool(re.match(r"(Connection\w+|BrokenPipe|Timeout)Error", error.said[0]))


def _is_about_data(error: Error) -> bool:
    """A syntax error that is not in the program's source: `literal_eval` finds some, and Pillow raises its own."""
    files = [line for line in error.frames if line.startswith('  File "')]
    is_raised = bool(files) and bool(re.match(r'  File "(<|.*", line \d+, in )', files[-1]))
    return is_raised and error.said[0].startswith("SyntaxError")


def _without_exception(lines: list[str], stack: str, status: int | None, evidence: Collection[str]) -> Ending:
    lines = [line for line in lines if not line.startswith(("    ", '  File "'))]
    heard = "\n".join(lines)
    signature = signatures.match(heard, status, evidence)
    if known := [line for line in lines if signature and signatures.find(signature, line)]:
        assert signature
        if re.search(r"(?i)\bwarn(ing)?\b|retry", known[-1]) and "NCCL WARN" not in known[-1]:
            signature = signature._replace(hopeless=False, unsure=True)
        return Ending(signature, _quote(known[-1:], signature), False, heard)
    if signature and status and status < 0:
        place = "".join(f" in {call} at {file}:{line}" for file, line, call in re.findall(_CRASH_FRAME, stack)[-1:])
        return Ending(signature, f"{signal.strsignal(-status)}{place}", False, heard)
    complaints = [line for line in lines if re.search(COMPLAINT, line)]
    quoted = dict.fromkeys([*complaints[:1], *complaints[-1:]] or lines[-1:])
    return Ending(None, "; ".join(line.strip()[:_MAX_QUOTE] for line in quoted), False, heard)


def _quote(said: Sequence[str], signature: Signature | None) -> str:
    """The first line, and a later one if the reason is there."""
    telling = [line for line in said if signature and signatures.find(signature, line)]
    reasons = [line for before, line in pairwise(said) if before.endswith(":")]
    reasons = reasons[:1] if said[0].endswith(":") or "Last error:" in said else []
    reasons += [line for line in said[1:] if re.match(r"(?!nccl)[\w.]+[a-z]Error: ", line)][-1:]
    reasons += [line for line in said[1:] if re.match(CLUE, line)][:2]
    parts = []
    for line in dict.fromkeys([said[0], *telling[:1], *reasons]):
        found = signature and signatures.find(signature, line)
        if found and found.end() > _MAX_QUOTE:
            line = f"{line[:60]} ... {line[max(60, found.end() - 120) :]}"
        parts.append(line.strip()[:_MAX_QUOTE])
    return " ".join(parts)
