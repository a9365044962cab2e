"""The steps that a restart cost: those between the checkpoint and the failure."""

from __future__ import annotations

import bisect
from collections.abc import Iterator

from clusterdash.runs.output import Chunk
from clusterdash.runs.state import RoundState, RunState
from clusterdash.runs.views.lines import Index
from clusterdash.runs.views.metrics import Metrics
from clusterdash.runs.views.training.ends import end_of
from clusterdash.runs.views.training.steps import Position, Steps
from clusterdash.text import count
from clusterdash.tuples import NamedTuple

_GIVE_UP = 50_000  # records of an attempt, without a step
_SLICE = 64  # records


class Setback(NamedTuple):
    attempt: int
    round: int
    time: float  # of the first step after the restart
    reached: int
    resumed: int
    from_zero: bool
    stride: int  # steps from one printed to the next
    rate: float | None  # steps a second, before it

    @property
    def lost(self) -> int:
        return max(0, self.reached - self.resumed)

    def starting_time(self, started_at: float) -> float:
        """Until the first step began."""
        return max(0.0, self.time - started_at - (self.stride / self.rate if self.rate else 0))

    def redoing_time(self, began_at: float, failed_at: float) -> float:
        """What the lost steps had taken, in the attempt with these times."""
        if self.rate:
            return self.lost / self.rate
        return max(0.0, failed_at - began_at) * self.lost / max(1, self.reached)

    def __str__(self) -> str:
        if self.from_zero:
            return (
                f"WARNING: round {self.round} began again from step 0, and lost {count(self.lost, 'step')} of work. "
                "Does the script save a checkpoint, and load it when it starts?"
            )
        if not self.lost:
            return f"round {self.round} goes on from step {self.resumed:,}: no steps were lost"
        about = "" if self.stride == 1 else "about "
        return (
            f"round {self.round} goes on from {about}step {self.resumed:,}: {count(self.lost, 'step')} lost, "
            f"of the {self.reached:,} that were done"
        )


class _Start:
    """Reads an attempt until its first step."""

    def __init__(self, index: Index, attempt: int, total: int) -> None:
        self._index, self._attempt, self._metrics = index, attempt, Metrics(index)
        self.low = self._read_to = index.first_of(attempt, total)
        self.first: Position | None = None
        self.time = 0.0
        self.is_over = False

    def read(self, high: int) -> None:
        while not self.is_over and self._read_to < high:
            chunk = self._index.chunk(self._read_to)
            self._read_to += 1
            self.is_over = chunk.attempt > self._attempt or self._read_to - self.low > _GIVE_UP
            if chunk.attempt == self._attempt:
                self._metrics.take([chunk])
                if (steps := self._metrics.steps) and steps.first:
                    if steps.first != self.first:
                        self.first, self.time = steps.first, chunk.time
                    # A bar with no loss yet may only be loading something.
                    self.is_over |= steps.trains or bool(
                        steps.counts_in_lines and steps.position and steps.position.stride
                    )

    def read_a_slice(self, total: int) -> None:
        self.read(min(total, self._read_to + _SLICE))

    def is_of_the_bar_of(self, before: Position) -> bool:
        return bool(self.first and self.first.total and self.first.total == before.total)


class Restarts:
    """Finds each restart's setback as soon as the output tells it."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._next = 1  # the attempt to look at
        self._start: _Start | None = None
        self._before: Metrics | None = None

    def news(self, state: RunState, total: int, *, hurry: bool = False) -> Iterator[Setback]:
        """From the first `total` records. In a `hurry`, a call reads only a few."""
        while self._next < len(state.rounds) and total and self._index.chunk(total - 1).attempt >= self._next:
            current = state.rounds[self._next]
            if current.first_attempt == current.attempt:  # else it is only the round's next stage
                if not self._start:
                    self._start = _Start(self._index, current.attempt, total)
                    self._before = self._end_before(state, current, total)
                if self._before and self._before.steps and (before := self._before.steps.position):
                    (self._start.read_a_slice if hurry else self._start.read)(total)
                    if not self._start.is_over and not self._start.is_of_the_bar_of(before):
                        return
                    if setback := self._setback(current, self._start, before, self._before.pace.rate, total):
                        yield setback
            self._next, self._start = self._next + 1, None

    def news_until(self, state: RunState, chunk: Chunk) -> Iterator[Setback]:
        """For a viewer that has come as far as this chunk."""
        if chunk.attempt >= self._next:
            records = range(self._index.written())
            yield from self.news(state, bisect.bisect(records, chunk.time, key=lambda at: self._index.chunk(at).time))

    def _end_before(self, state: RunState, current: RoundState, total: int) -> Metrics | None:
        """Of the last attempt that made steps, if it was the same stage."""
        for earlier in reversed(state.rounds[: current.attempt]):
            if _stage(earlier) != _stage(current):
                return None
            metrics = end_of(self._index, earlier, self._index.first_of(earlier.attempt + 1, total))
            if metrics.steps and metrics.steps.first:
                return metrics
        return None

    def _setback(
        self, current: RoundState, start: _Start, before: Position, rate: float | None, total: int
    ) -> Setback | None:
        if not (after := start.first):
            return None
        origin = _Start(self._index, 0, total)
        origin.read(start.low)
        stride = before.stride or after.stride or 1
        in_first_epoch = not origin.first or after.epoch == origin.first.epoch
        # A quick bar is not drawn at every step, so the run's own first step is the better measure.
        first_report = max(stride, origin.first.step if origin.first and origin.first.step <= 2 * stride else 0)
        from_zero = in_first_epoch and after.step <= first_report and (before.step > after.step or stride == 1)
        if from_zero and self._may_have_resumed(start, after, origin.first or before):
            return None
        reached, first_step = before.step, after.step
        if not (before.exact and after.exact):
            # The last lines do not tell whether each epoch is counted anew.
            if after.epoch is not None or before.epoch is not None:
                whole = self._steps_before(start.low)
                offset = whole.start_of(after.epoch) if whole and not from_zero else 0
                if not whole or not whole.position or offset is None:
                    return None
                reached, first_step = whole.position.step, offset + after.printed
            elif from_zero:
                reached = before.printed
            else:
                return None
        resumed = 0 if from_zero else max(0, first_step - (after.stride or stride))
        from_zero &= reached > 0  # else there was nothing to resume
        return Setback(current.attempt, current.number, start.time, reached, resumed, from_zero, stride, rate)

    def _may_have_resumed(self, start: _Start, after: Position, origin: Position) -> bool:
        """A count of only the steps that are left, or of those in an unnamed epoch, begins at 0 in any case."""
        if after.total and origin.total and after.total < origin.total:
            return True
        return after.epoch is None and bool((whole := self._steps_before(start.low)) and whole.begins_anew)

    def _steps_before(self, high: int) -> Steps | None:
        assert self._before
        metrics = Metrics(self._index)
        chunks = map(self._index.chunk, range(max(0, high - _GIVE_UP), high))
        metrics.take(chunk for chunk in chunks if chunk.rank == self._before.lead)
        return metrics.steps


def _stage(attempt: RoundState) -> int:
    return attempt.stage.passed if attempt.stage else 0
