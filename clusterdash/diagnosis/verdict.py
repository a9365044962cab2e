"""Which rank is to blame for a failed attempt, and what it said."""

from __future__ import annotations

import re
from typing import Any

from clusterdash.runs.state import AttemptState, RankState, RunState
from clusterdash.text import describe_exit, plain

_TRACEBACK = "Traceback (most recent call last):"
_MAX_LINES = 40
_LINES_WITHOUT_TRACEBACK = 8
# What a rank says when it is some other rank that died.
_SYMPTOMS = (
    r"(?i)Connection (closed|reset) by (remote )?peer|ncclRemoteError|failed to recv, got 0 bytes|Broken pipe"
    r"|TCPStore server has shut down|collective operation timeout|Horovod has been shut down|\[ring\] .*(lost|failed)"
)


def last_traceback(stderr: str) -> str:
    """The last Python traceback in the end of a rank's stderr, else its last few lines."""
    lines = [plain(line.rstrip("\r").rpartition("\r")[2]).rstrip() for line in stderr.split("\n")]
    lines = [re.sub(r"^\[rank\d+\]: ?", "", line)[:2000] for line in lines]  # torch labels its tracebacks itself
    lines = [line for line in lines if line]
    starts = [number for number, line in enumerate(lines) if line.endswith(_TRACEBACK)]
    if not starts:
        return "\n".join(lines[-_LINES_WITHOUT_TRACEBACK:])
    lines = [_TRACEBACK, *lines[starts[-1] + 1 :]]
    if len(lines) > _MAX_LINES:
        lines[9 : 10 - _MAX_LINES] = ["  ..."]
    return "\n".join(lines)


def exception_line(traceback: str) -> str:
    if not traceback.startswith(_TRACEBACK):
        return ""
    return next((line for line in traceback.splitlines()[1:] if not line.startswith(" ")), "")


def judge(run: RunState, attempt: AttemptState) -> dict[str, Any] | None:
    """The first rank that failed for a reason of its own. The first to exit is often only a victim."""
    if not any(rank.state in ("failed", "lost") for rank in attempt.exits):
        return None
    culprit = min(attempt.exits, key=_innocence)
    assert culprit.exit
    status, traceback = culprit.exit.status, culprit.exit.traceback
    error = exception_line(traceback)
    if status is None:
        summary = f"host {culprit.host} was lost, with rank {culprit.rank}: {run.hosts[culprit.host].detail}"
    else:
        if culprit.exit.stopped:  # we cut it short on its way out
            status, what = 1, "raised an exception"
        else:
            what = describe_exit(status)
        summary = f"rank {culprit.rank} on {culprit.host} {what}" + (f": {error[:300]}" if error else "")
    alike = [
        rank.rank for rank in attempt.exits if error and rank.exit and exception_line(rank.exit.traceback) == error
    ]
    return {
        "rank": culprit.rank,
        "host": culprit.host,
        "summary": summary,
        "exit_status": 1 if status is None else 128 - status if status < 0 else status,
        "traceback": traceback,
        "doubt": _innocence(culprit),
        "alike": sorted(set(alike) - {culprit.rank}),
    }


def _innocence(rank: RankState) -> int:
    assert rank.exit
    error = exception_line(rank.exit.traceback)
    victim = re.search(_SYMPTOMS, error or rank.exit.traceback)
    if rank.state == "lost" or (rank.state == "failed" and not victim):
        return 0
    if rank.state == "stopped" and error and not victim:
        return 1
    return 2 if rank.state == "failed" else 3
