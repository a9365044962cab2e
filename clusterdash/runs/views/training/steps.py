"""Which step a rank is at, from the counters in its lines and bars."""

from __future__ import annotations

from collections.abc import Sequence

from clusterdash.runs.views.training.layouts import Kind
from clusterdash.tuples import NamedTuple


class Position(NamedTuple):
    step: int  # over all epochs, as far as they are known
    total: int | None
    epoch: int | None
    stride: int  # steps from one report to the next; 0 before the second
    exact: bool  # else the count may begin anew in each epoch
    printed: int  # the step as the trainer put it


class Count(NamedTuple):
    """What some lines of one kind say. Only the steps differ among them."""

    steps: Sequence[bytes]
    total: int | None
    epoch: int | None
    epochs: int | None


class Steps:
    def __init__(self) -> None:
        self._epoch_starts: dict[int, int] = {}  # these hold after a restart too
        self.begins_anew = False  # the count has fallen back, and no epoch was named
        self.start_over()

    def start_over(self) -> None:
        self.position: Position | None = None
        self.first: Position | None = None
        self.trains = False  # a loss was seen, so the counter is not that of some loading
        self.counts_in_lines = False
        self.heading: tuple[int, int | None] | None = None  # from a line such as `Epoch 2/10`
        self.may_miss_heading = False
        self._loss_has_step = False
        self._offset = 0
        self._bar: tuple[int, int | None] | None = None  # its count and its total
        self._other_bar: Count | None = None
        self._epoch_is_open = False

    @property
    def now(self) -> bytes:
        return b"%d" % self.position.step if self.position else b""

    def begin_epoch(self, epoch: int, epochs: int | None) -> None:
        self.heading = epoch, epochs or (self.heading[1] if self.heading else None)
        self._epoch_is_open = True

    def start_of(self, epoch: int | None) -> int | None:
        """What is added to the steps that were printed in this epoch."""
        return None if epoch is None else self._epoch_starts.get(epoch)

    def of_line(self, kind: Kind, count: Count) -> Sequence[bytes]:
        if kind.evaluates:
            behind = self.position and int(count.steps[0]) < self.position.step
            return [self.now] * len(count.steps) if behind or kind.first_epoch is not None else count.steps
        has_bar = self.trains and self.position and not self.counts_in_lines
        if (self._loss_has_step or has_bar) and not kind.has_loss:  # a second counter, such as DeepSpeed's
            return count.steps
        if kind.columns and not self.trains and self.position and not self.position.stride:
            self.first = self.position = None  # a lone `step: 1` was a setting
        if kind.has_loss and count.epoch is None and not self.heading:
            latest = self.position.step if self.position and self._loss_has_step else 0
            self.begins_anew |= not latest <= int(count.steps[0]) <= int(count.steps[-1])
        self._loss_has_step |= kind.has_loss
        self.trains |= bool(kind.columns)
        self.counts_in_lines = True
        if count.epoch is not None and count.total and kind.first_epoch is not None:
            return self._move_in_epoch(count, kind.first_epoch, 0)
        if count.epoch is None and self.heading:
            count = count._replace(epoch=self.heading[0])
        if count.epoch is None:
            return self._move(count.steps, 0, count.total, None, 0, exact=True)
        if count.epoch not in self._epoch_starts:
            before = self.position
            if before and before.epoch is not None and int(count.steps[0]) + self._offset <= before.step:
                self._offset = self._offset + count.total if count.total else before.step + (int(count.steps[0]) == 0)
            self._epoch_starts[count.epoch] = self._offset
        self._offset = self._epoch_starts[count.epoch]
        return self._move(count.steps, self._offset, None, count.epoch, 0, exact=False)

    def of_no_step(self, kind: Kind) -> bytes:
        if kind.has_loss:
            if self._other_bar and self.position:  # so that bar is the training's after all
                self._offset, other, self._other_bar = self.position.step, self._other_bar, None
                self._move_bar(other)
            self.trains = True
        return self.now

    def bar_goes_on(self, count: Count) -> bool:
        """Whether these are further frames of the bar that gives the steps."""
        return self._goes_on(count) and not self._loss_has_step

    def _goes_on(self, count: Count) -> bool:
        return bool(self._bar and self._bar[1] == count.total and int(count.steps[0]) >= self._bar[0])

    def of_bar(self, kind: Kind, count: Count) -> Sequence[bytes] | None:
        """None if it is not the training's bar. The steps do not fall."""
        last, goes_on = int(count.steps[-1]), self._goes_on(count)
        if kind.evaluates:
            return None
        if kind.style == "keras":
            return self._of_keras(kind, count, goes_on)
        if self._loss_has_step and self.position:
            if count.total and count.total >= self.position.step and abs(last - self.position.step) <= 50 + last // 10:
                self.position = self.position._replace(total=count.total)
            return [self.now] * len(count.steps)
        if count.epoch is not None and count.total:
            self.trains = True
            return self._move_in_epoch(count, kind.first_epoch or 0, 1, zero_based_total=kind.style == "rich")
        if self._bar and not goes_on and self.trains:
            if not kind.has_loss and (self._bar[1] != count.total or self._bar[0] != count.total):
                self._other_bar = count if last else None
                return None
            self._offset += self._bar[1] or self._bar[0]
        elif not goes_on:
            self.first = None
        self._other_bar = None
        self.trains |= kind.has_loss
        return self._move_bar(count)

    def _of_keras(self, kind: Kind, count: Count, goes_on: bool) -> Sequence[bytes] | None:
        """Only the heading before it tells the bar of `fit` from those of `evaluate` and `predict`."""
        if not kind.columns:
            return None
        if not self.heading:
            return self._move(count.steps, 0, None, None, 1, exact=False) if self.may_miss_heading else None
        if self.position and self.position.epoch == self.heading[0] and not goes_on:
            self._epoch_is_open = False
        if not self._epoch_is_open:
            return None
        self.trains, self._bar = True, (int(count.steps[-1]), count.total)
        return self._move_in_epoch(count._replace(epoch=self.heading[0], epochs=self.heading[1]), 1, 1)

    def _move_bar(self, count: Count) -> Sequence[bytes]:
        self._bar = int(count.steps[-1]), count.total
        epoch = self.heading[0] if self.heading else None
        self.begins_anew |= bool(self._offset and not self.heading)
        total = None if self._offset or self.heading else count.total
        return self._move(count.steps, self._offset, total, epoch, 1, exact=not self._offset and not self.heading)

    def _move_in_epoch(
        self, count: Count, first_epoch: int, stride: int, zero_based_total: bool = False
    ) -> Sequence[bytes]:
        assert count.total and count.epoch is not None
        total = None if count.epochs is None else (count.epochs + zero_based_total) * count.total
        offset = max(0, count.epoch - first_epoch) * count.total
        return self._move(count.steps, offset, total, count.epoch, stride, exact=True)

    def _move(
        self, steps: Sequence[bytes], offset: int, total: int | None, epoch: int | None, stride: int, *, exact: bool
    ) -> Sequence[bytes]:
        """`stride` is 1 for a bar, and 0 where the steps must tell it."""
        before = self.position
        if not self.first:  # a resumed bar is drawn at 0 before it jumps
            start = next((step for step in map(int, steps) if step or not stride), None)
            self.first = None if start is None else Position(start + offset, total, epoch, stride, exact, start)
        last = int(steps[-1]) + offset
        if not stride:
            previous = int(steps[-2]) + offset if len(steps) > 1 else before.step if before else last
            stride = last - previous if last > previous else before.stride if before else 0
            if before and exact and not total and before.total and before.step <= last <= before.total:
                total = before.total
        self.position = Position(last, total, epoch, stride, exact, last - offset)
        return [b"%d" % (int(step) + offset) for step in steps] if offset else steps
