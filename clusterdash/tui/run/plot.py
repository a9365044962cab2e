"""One series, drawn in Braille dots."""

import itertools
import math
from collections.abc import Iterator, Sequence

from clusterdash.runs.state import RunState
from clusterdash.runs.views.training.names import STEP_RATE
from clusterdash.runs.views.training.series import Point, Series
from clusterdash.text import duration
from clusterdash.tui.paint import DOTS, Row, Span, as_many_as_fit, braille, fit, number, spread, width_of

_AXIS = 8
Cells = list[list[int]]


class _Frame:
    """Where points fall among the dots."""

    def __init__(
        self, points: Sequence[Point], by_step: bool, log: bool, from_zero: bool, size: tuple[int, int]
    ) -> None:
        self._by_step, self._log = by_step, log
        self.columns, self.lines = size
        places = list(map(self._along, points)) or [0.0]
        self.first, self.last = min(places), max(places)
        values = [point.value for point in points if self._shows(point.value)] or [float(log)]
        self.low, self.high = (0.0, min(max(values) * 1.25, 1e308)) if from_zero else (min(values), max(values))

    def x(self, point: Point) -> int:
        return round((self._along(point) - self.first) / max(self.last - self.first, 1e-9) * (2 * self.columns - 1))

    def draw(self, points: Sequence[Point], dotted: bool = False) -> Cells:
        cells = [[0] * self.columns for _ in range(self.lines)]
        for x, y in self._dots(points):
            if not dotted or x % 2 == 0 or len(points) == 1:
                cells[y // 4][x // 2] |= DOTS[x % 2][y % 4]
        return cells

    def _dots(self, points: Sequence[Point]) -> Iterator[tuple[int, int]]:
        before, attempt = None, None
        for point in points:
            if not self._shows(point.value):
                before = None
                continue
            x, y = self.x(point), self._y(point.value)
            from_x, from_y = before if before and point.attempt == attempt and before[0] <= x else (x, y)
            steps = max(abs(x - from_x), abs(y - from_y), 1)
            for step in range(steps + 1):
                yield from_x + round((x - from_x) * step / steps), from_y + round((y - from_y) * step / steps)
            before, attempt = (x, y), point.attempt

    def _y(self, value: float) -> int:
        # Halves, since the difference of two floats may be too large for one.
        low, at, high = (math.log(one) if self._log else one / 2 for one in (self.low, value, self.high))
        return round((0.5 if high == low else (high - at) / (high - low)) * (4 * self.lines - 1))

    def _along(self, point: Point) -> float:
        return point.step or 0 if self._by_step else point.time

    def _shows(self, value: float) -> bool:
        return math.isfinite(value) and (value > 0 or not self._log)


def chart(
    series: Series,
    state: RunState,
    width: int,
    height: int,
    look: str,
    *,
    log: bool = False,
    earlier: Series | None = None,
) -> list[Row]:
    """`height` rows: a title, the plot, and an axis of steps or else of time."""
    by_step = len({point.step for point in series.points} - {None}) >= min(2, len(series.points) or 1)
    points = [point for point in series.points if point.step is not None or not by_step]
    others = _beside(points, earlier.points, by_step) if earlier and points else []
    size = max(2, width - _AXIS - 1), max(1, height - 2)
    # From zero, the jitter of a steady rate does not look like drama.
    frame = _Frame([*points, *others], by_step, log, series.name == STEP_RATE, size)
    broken = {frame.x(point) // 2 for point in points if not math.isfinite(point.value)}
    restarts = {frame.x(point) // 2 for point in _after_restarts(points, state)}
    rows = [_title(series, width, look, log)]
    under_curve: set[int] = set()
    for line, (ours, theirs) in enumerate(zip(frame.draw(points), frame.draw(others, dotted=True), strict=True)):
        marks = []
        for x, (dot, other) in enumerate(zip(ours, theirs, strict=True)):
            if not line and (x in broken or x in restarts):
                marks.append(("✗", "error bold") if x in broken else ("↻", "warning bold"))
            elif dot or other:
                marks.append((braille(dot), look) if dot else (braille(other), "muted"))
            elif x in restarts:
                marks.append(("┊", "warning"))
            else:
                marks.append(("⣿" if x in under_curve and not others else " ", f"dim-{look}"))
        under_curve.update(x for x, dot in enumerate(ours) if dot)
        runs = itertools.groupby(marks, lambda mark: mark[1])
        plot = [Span("".join(mark[0] for mark in run), own) for own, run in runs]
        label = number(frame.high) if line == 0 else number(frame.low) if line == frame.lines - 1 else ""
        rows.append([Span(f"{label:>{_AXIS}}"[-_AXIS - 2 :], "muted"), Span("┤" if label else "│", "faint"), *plot])
    if by_step:
        since, until = f" step {frame.first:,.0f} ", f" {frame.last:,.0f} "
    else:
        since, until = (f" {duration(when - state.started_at)} " for when in (frame.first, frame.last))
    rule = "─" * max(0, frame.columns - len(since) - len(until))
    return [*rows, [Span(" " * _AXIS + "╰", "faint"), Span(since, "muted"), Span(rule, "faint"), Span(until, "muted")]]


def _beside(ours: Sequence[Point], theirs: Sequence[Point], by_step: bool) -> list[Point]:
    """Another run's points, on our axis."""
    if by_step:
        return [point for point in theirs if point.step is not None]
    return [point._replace(time=point.time - theirs[0].time + ours[0].time) for point in theirs]


def _after_restarts(points: Sequence[Point], state: RunState) -> Iterator[Point]:
    """The stages of one round have attempts of their own, but no restart between them."""
    for before, after in itertools.pairwise(points):
        if after.attempt < len(state.rounds) and state.rounds[after.attempt].first_attempt > before.attempt:
            yield after


def _title(series: Series, width: int, look: str, log: bool) -> Row:
    value = [Span(number(series.last), "bold"), Span(" log" * log, "accent")]
    name = series.name if len(series.name) < (room := width - width_of(value)) else fit(series.name, max(1, room - 1))
    left = [Span(f"{name} ", f"{look} bold"), *value]
    if blowup := series.blowup:
        return spread(left, [Span(f" ▲ {number(blowup.value)} on rank {blowup.rank} ", "error badge")], width)
    note, values = f"rank {series.rank}", [one for one in series.latest.values() if math.isfinite(one)]
    groups = [[Span(note, "muted")]]
    if values and min(values) != max(values):
        groups.append([Span(f" · all: {number(min(values))} to {number(max(values))}", "muted")])
    return spread(left, as_many_as_fit(groups, width - width_of(left) - 1), width)
