"""The numbers in a run's output, kept up to date for charts and headers."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from clusterdash.protocol.wire import RESULT, STDOUT, WRAPPER
from clusterdash.runs.output import Chunk
from clusterdash.runs.state import RunState
from clusterdash.runs.views.lines import Choice, Index
from clusterdash.runs.views.training import names
from clusterdash.runs.views.training.names import STEP_RATE
from clusterdash.runs.views.training.progress import Pace, Progress, progress_at
from clusterdash.runs.views.training.reader import Points, Reader, bars_first
from clusterdash.runs.views.training.series import Blowup, Point, Series
from clusterdash.runs.views.training.steps import Steps

MAX_SERIES = 128
_READ_IN_FULL = 4000  # records; a longer backlog is sampled
_SAMPLES = 600
_BYTES_A_RECORD = 1 << 15
_POINTS_A_RECORD = 32
_HEADING_REACH = 1 << 20  # bytes


class Metrics:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.revision = 0
        self._start_over()

    def _start_over(self) -> None:
        self.series: dict[str, Series] = {}
        self._pending: Iterator[Chunk] | None = None
        self._read_to, self._attempt, self._rewinds = 0, 0, self._index.rewinds
        self._readers: dict[int, Reader] = {}
        self._ends: dict[tuple[int, ...], int] = {}  # how far each log was read
        self.lead: int | None = None  # the rank whose steps count
        self.pace = Pace()
        self._bar_rate: float | None = None
        self.revision += 1

    @property
    def blowup(self) -> Blowup | None:
        broken = [series.blowup for series in self.series.values() if series.blowup]
        return min(broken, key=lambda one: (not one.is_loss, -one.times), default=None)

    @property
    def loss(self) -> Series | None:
        """The training's."""
        found = [one for one in self.series.values() if names.is_training_loss(one.name)]
        return min(found, key=lambda one: (one.name != "loss", len(one.points) < 2, len(one.name)), default=None)

    @property
    def steps(self) -> Steps | None:
        return None if self.lead is None else self._readers[self.lead].steps

    def progress(self, state: RunState, now: float) -> Progress | None:
        if self.lead is None or not (position := (reader := self._readers[self.lead]).steps.position):
            return None
        runs = state.state == "running" and not state.stall and state.round and state.round.attempt == self._attempt
        return progress_at(position, self.pace, self._bar_rate, reader.eta, now if runs else None)

    def charted(self) -> list[Series]:
        """Losses first, then the step rate."""
        shown, loss = [one for one in self.series.values() if one.blowup or not self._is_setting(one)], self.loss
        return sorted(shown, key=lambda one: (one is not loss, "loss" not in one.name, one.name != STEP_RATE))

    def _is_setting(self, series: Series) -> bool:
        """It was printed once, or only before the first step."""
        if len(series.points) < 2 or names.is_quality(series.name):
            return len(series.points) < 2
        if self.lead is None:  # no step yet. A setting may be printed once more, when it is overridden
            return sum(point.attempt == series.points[-1].attempt for point in series.points[-3:]) < 3
        return series.rank == self.lead and all(point.step is None for point in series.points)

    def advance(self, deadline: float) -> bool:
        """Read on until the deadline. True if there is more."""
        if self._rewinds != self._index.rewinds:
            self._start_over()
        if not self._pending and self._read_to < self._index.total:
            self._pending = bars_first(self._chunks(self._read_to, self._index.total))
            self._read_to = self._index.total
        for chunk in self._pending or ():
            self._read(chunk, _BYTES_A_RECORD)
            if time.monotonic() > deadline:
                return True
        self._pending = None
        return self._read_to < self._index.total

    def skip_backlog(self) -> None:
        self._pending, self._read_to = None, self._index.total

    def take(self, chunks: Iterable[Chunk], at_most: int | None = None) -> None:
        """Read these, or the last `at_most` bytes of each, in place of `advance`."""
        for chunk in bars_first(chunks):
            self._read(chunk, at_most)

    def _chunks(self, low: int, high: int) -> Iterator[Chunk]:
        if high - low > _READ_IN_FULL:
            stride, recent = (high - low) // _SAMPLES, high - _SAMPLES
            for start in range(low, recent, stride):
                yield from self._sample(start, min(start + min(stride, 4096), recent))
            low = recent
        yield from map(self._index.chunk, range(low, high))

    def _sample(self, start: int, stop: int) -> Iterator[Chunk]:
        chunk = self._index.chunk(start)
        yield chunk
        # Among thousands of ranks, an even sample would miss the one that is charted.
        for rank in {0, *(series.rank for series in self.series.values())}:
            bars = []
            for _, own in filter(None, self._index.records(Choice(chunk.attempt, rank), start + 1, stop)):
                bars.append(own)
                if own.stream == STDOUT:  # rare between bars, and it takes its step from the last of them
                    break
            yield from bars[-3:]

    def _read(self, chunk: Chunk, at_most: int | None) -> None:
        if chunk.stream == RESULT or chunk.rank >= WRAPPER or chunk.attempt < self._attempt:
            return
        if chunk.attempt > self._attempt:
            self._begin(chunk.attempt)
        reader = self._readers.get(chunk.rank) or self._readers.setdefault(chunk.rank, Reader())
        text = self._index.text(chunk, at_most)
        start, read_to = chunk.offset + chunk.size - len(text), self._ends.get(chunk[1:4], 0)
        self._ends[chunk[1:4]] = chunk.offset + chunk.size
        if start > read_to and (b"s/step" in text or b"] - ETA: " in text):
            self._find_heading(reader, chunk, read_to, start)
        found = list(reader.read(text))
        self._follow_steps(chunk, reader, found)
        for points in found:
            self._add(chunk, points)

    def _begin(self, attempt: int) -> None:
        self._attempt, self.lead, self.pace, self._bar_rate = attempt, None, Pace(), None
        for reader in self._readers.values():
            reader.start_over()
        for series in self.series.values():
            series.begin(attempt)

    def _find_heading(self, reader: Reader, chunk: Chunk, low: int, high: int) -> None:
        """Keras names the epoch only once, and that may be in what was passed over."""
        start = max(low, high - _HEADING_REACH)
        passed = self._index.read(chunk, start, high - start)
        if (at := passed.rfind(b"Epoch ")) >= 0:
            list(reader.read(passed[at : passed.find(b"\n", at) + 1]))
        elif start > low:
            reader.steps.may_miss_heading = True

    def _follow_steps(self, chunk: Chunk, reader: Reader, found: list[Points]) -> None:
        if not (position := reader.steps.position):
            return
        if self.lead is None or self._standing(chunk.rank) < self._standing(self.lead):
            self.lead, self.pace, self._bar_rate = chunk.rank, Pace(), None
        if chunk.rank != self.lead:
            return
        for points in found:
            if points.name == STEP_RATE:
                self._bar_rate = float(points.values[-1])
        if (rate := self.pace.note(chunk.time, position.step)) and self._bar_rate is None:
            found.append(Points(STEP_RATE, [reader.steps.now], [b"%r" % rate]))

    def _standing(self, rank: int) -> tuple[bool, int]:
        return not self._readers[rank].steps.trains, rank

    def _add(self, chunk: Chunk, points: Points) -> None:
        if points.name not in self.series:
            if len(self.series) >= MAX_SERIES:
                # Settings that were printed at the start make way, and so does anything for a loss.
                loss = names.is_training_loss(points.name)
                idle = (one for one in self.series.values() if len(one.points) < 2 and not names.is_quality(one.name))
                stale = next((one for one in idle if loss or all(point.step is None for point in one.points)), None)
                if not stale:
                    return
                del self.series[stale.name]
            self.series[points.name] = Series(points.name, chunk.rank)
        series, size = self.series[points.name], len(points.values)
        for at in reversed(range(size - 1, -1, -(size // _POINTS_A_RECORD + 1))):
            step = int(points.steps[at]) if points.steps[at] else None
            series.add(Point(chunk.time, float(points.values[at]), step, chunk.attempt), chunk.rank, points.redrawn)
        self.revision += 1
