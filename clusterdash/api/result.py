"""What became of a run."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterdash.errors import ClusterdashError
from clusterdash.protocol.wire import RESULT, STDERR, STDOUT
from clusterdash.runs.directory import Run, log_name
from clusterdash.runs.state import RankState
from clusterdash.runs.views.narration import final_report
from clusterdash.text import signal_name


@dataclass(frozen=True)
class Failure:
    rank: int
    host: str
    pid: int | None
    exit_status: int | None
    """Negative for a signal; None if the host was lost."""
    signal: str | None
    traceback: str
    time: float
    """When it was noticed, in seconds since the epoch."""
    exception: BaseException | None = None
    """What the function raised, if that could be brought here."""


@dataclass(frozen=True)
class Result:
    run_id: str
    directory: Path
    state: str
    """succeeded, failed or stopped."""
    exit_status: int
    report: str
    return_values: dict[int, Any] = field(repr=False)
    """By rank; None for a program. Empty unless the run succeeded."""
    failures: dict[int, Failure]
    """The ranks that failed by themselves, the root cause first. Ranks that were then stopped are not listed."""
    stdouts: dict[int, Path] = field(repr=False)
    stderrs: dict[int, Path] = field(repr=False)

    def is_failed(self) -> bool:
        return self.state != "succeeded"

    def check(self) -> Result:
        """Raise RunFailed unless the run succeeded."""
        if self.is_failed():
            raise RunFailed(self) from next((failure.exception for failure in self.failures.values()), None)
        return self


class RunFailed(ClusterdashError):
    """Its message holds the culprit's remote traceback, and its cause is the remote exception."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.report)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


def collect(run: Run) -> Result:
    state = run.state
    assert state.finished
    attempt, ranks = len(state.rounds) - 1, [rank for rank in state.ranks if rank.ours]
    culprit = state.verdict["rank"] if state.verdict else None
    members = [rank for rank in state.round.members if rank.ours] if state.round else []
    failed = [rank for rank in members if rank.rank == culprit or (rank.state in ("failed", "lost") and rank in ranks)]
    failed.sort(key=lambda rank: (rank.rank != culprit, rank.exited_at))
    succeeded = state.finished.state == "succeeded"
    in_place = run.whereabouts() == "in place"
    logs = [
        {rank.rank: Path(run.log_path(attempt, rank.rank, stream)) for rank in ranks} for stream in (STDOUT, STDERR)
    ]
    for path in (path for paths in logs for path in paths.values() if in_place and not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return Result(
        state.id,
        Path(run.path),
        state.finished.state,
        state.finished.exit_status,
        final_report(run),
        {rank.rank: _return_value(run, rank) for rank in ranks} if succeeded else {},
        {rank.rank: _failure(run, rank) for rank in failed},
        *logs,
    )


def _sent_back(run: Run, rank: RankState) -> Any:
    with open(log_name(len(run.state.rounds) - 1, rank.rank, RESULT), "rb", opener=run.open) as file:
        return pickle.load(file)


def _return_value(run: Run, rank: RankState) -> Any:
    if not run.state.job.start_method:
        return None
    if run.state.lost[rank.attempt, rank.rank, RESULT]:
        where = f"the disk of {run.path}, or of /tmp on {rank.host}"
        raise ClusterdashError(f"what rank {rank.rank} returned did not fit {where}. Free some space, or return less")
    try:
        return _sent_back(run, rank)
    except Exception as error:
        if isinstance(error, FileNotFoundError) and not run.state.lost_bytes and run.whereabouts() != "removed":
            # It left through sys.exit(0).
            return None
        raise ClusterdashError(f"cannot load what rank {rank.rank} returned: {error!r}. See {run.path}") from error


def _failure(run: Run, rank: RankState) -> Failure:
    assert rank.exit and rank.exited_at
    status, traceback, exception = rank.exit.status, rank.exit.traceback, None
    try:
        traceback, pickled = _sent_back(run, rank)
        exception = pickle.loads(pickled)
    except Exception:  # a program, a crash, or a class that exists only there: the traceback has to do
        pass
    signal = signal_name(-status) if status and status < 0 else None
    return Failure(rank.rank, rank.host, rank.pid, status, signal, traceback, rank.exited_at, exception)
