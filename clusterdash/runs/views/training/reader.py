"""One rank's output as points. Numbers stay as text, since an export has no need to convert them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, groupby, pairwise, repeat
from operator import itemgetter

from clusterdash.protocol.wire import STDERR, STDOUT
from clusterdash.runs.output import Chunk
from clusterdash.runs.views.training import names
from clusterdash.runs.views.training.cutters import Row
from clusterdash.runs.views.training.layouts import BARS, Kind, Rows, rows_in
from clusterdash.runs.views.training.steps import Count, Steps
from clusterdash.tuples import NamedTuple

Table = list[tuple[bytes, ...]]  # rows of one kind, field by field

_SECONDS = {b"s": 1, b"ms": 1e-3, b"us": 1e-6}
_MAX_DOUBTFUL = 1000
_CACHED = 4096
_NO_COUNT = Count((), None, None, None)
_WHOLE = Count._fields[1:]
_TOGETHER = 0.02  # seconds


class Points(NamedTuple):
    name: str
    steps: Sequence[bytes]  # empty where none is known
    values: Sequence[bytes]
    redrawn: bool = False  # the first replaces an earlier point of its step
    regular: bool = True  # all are finite


class Reader:
    def __init__(self) -> None:
        self.steps = Steps()
        self.eta: float | None = None  # seconds, if the trainer says
        self._doubtful: dict[str, Points | None] = {}  # None once it has proved to be a series
        self._on_bar: dict[str, bytes] = {}

    def start_over(self) -> None:
        """For the next attempt."""
        self.steps.start_over()
        self.eta = None

    def read(self, *blocks: bytes) -> list[Points]:
        """Each block begins where a line or a redraw does."""
        found: list[Points] = []
        for runs, in_turns in _stretches(rows_in(blocks)):
            if in_turns and (together := self._read_turns(runs)):
                found += together
                continue
            for kind, rows in runs:
                for table in _alike(kind, rows):
                    if kind.style in BARS:
                        for frames in _rising(table, kind.fields["step"]):
                            found += self._read_bar(kind, frames)
                    else:
                        found += self._read_lines(kind, table)
        return found

    def _read_turns(self, runs: list[Rows]) -> list[Points]:
        """A bar and the lines that take their steps from it, as two tables. Empty if the bar does not just go on."""
        (bar, _), (line, _) = runs[:2]
        frames, lines = [rows for _, rows in runs[0::2]], [rows for _, rows in runs[1::2]]
        table, *others = _alike(bar, list(chain.from_iterable(frames)))
        at = bar.fields["step"]
        if others or len(_rising(table, at)) > 1 or not self.steps.bar_goes_on(_count(bar, table)):
            return []
        found = self._read_bar(bar, table)
        self.steps.of_no_step(line)
        assert self.steps.position
        offset = self.steps.position.step - self.steps.position.printed
        steps = [b"%d" % (int(drawn[-1][at]) + offset) for drawn, own in zip(frames, lines, strict=True) for _ in own]
        return found + _points(line, list(zip(*chain.from_iterable(lines), strict=True)), steps)

    def _read_lines(self, kind: Kind, table: Table) -> list[Points]:
        count = _count(kind, table)
        if count.steps:
            steps = self.steps.of_line(kind, count)
            if "eta" in kind.fields and not kind.evaluates:
                self.eta = _seconds(table[kind.fields["eta"]][-1])
        else:
            if count.epoch is not None and not kind.columns and not kind.evaluates:
                self.steps.begin_epoch(count.epoch, count.epochs)
            steps = [self.steps.of_no_step(kind)] * len(table[0])
        found = _points(kind, table, steps)
        if kind.style in ("loose", "wrapped"):
            sift = self._once_it_changes if kind.style == "loose" else self._without_repeats
            return [kept for points in found for kept in sift(points)]
        return found

    def _read_bar(self, kind: Kind, table: Table) -> list[Points]:
        if "epoch" in kind.fields and self.steps.position:  # Lightning goes back to 0 before it names the next epoch
            begun = list(map(int, table[kind.fields["step"]]))
            table = [tuple(compress(field, begun)) for field in table]
        if not table[0]:
            return []
        steps = self.steps.of_bar(kind, _count(kind, table))
        if steps is None:
            if not kind.evaluates and kind.style != "keras":
                return []
            last = _points(kind, [field[-1:] for field in table], [self.steps.now])
            return [one if names.evaluation_in(one.name) else one._replace(name=f"eval {one.name}") for one in last]
        found: list[Points] = []
        for points in _points(kind, table, steps):
            found += self._without_repeats(points)
        rates = _rates(kind, table)
        if not all(rates):
            steps, rates = list(compress(steps, rates)), list(filter(None, rates))
        if rates:
            found.append(Points(names.STEP_RATE, steps, rates, True))
        return found

    def _without_repeats(self, points: Points) -> Iterator[Points]:
        """A training bar goes on showing the last evaluation."""
        if not _lingers(points.name):
            yield points
            return
        for step, value in zip(points.steps, points.values, strict=True):
            if self._on_bar.get(points.name) != value:
                self._on_bar[points.name] = value
                yield points._replace(steps=[step], values=[value])

    def _once_it_changes(self, points: Points) -> Iterator[Points]:
        """Until then it may be a setting."""
        held = self._doubtful.get(points.name, points._replace(steps=(), values=()))
        if not held:
            yield points
            return
        steps, values = [*held.steps, *points.steps], [*held.values, *points.values]
        points = Points(points.name, steps, values, regular=held.regular and points.regular)
        if len(set(values)) > 1:
            self._doubtful[points.name] = None
            yield points
        elif len(values) < _MAX_DOUBTFUL:
            if len(self._doubtful) >= _MAX_DOUBTFUL:
                self._doubtful = {name: None for name, own in self._doubtful.items() if not own}
            self._doubtful[points.name] = points


def bars_first(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Of two streams that were written together, stderr first: its bar has the step of the line on stdout."""
    held = None
    for chunk in chunks:
        if held and chunk.stream == STDERR and chunk[1:3] == held[1:3] and chunk.time - held.time < _TOGETHER:
            yield chunk
            continue
        if held:
            yield held
        held = chunk if chunk.stream == STDOUT else None
        if not held:
            yield chunk
    if held:
        yield held


def _stretches(runs: list[Rows]) -> Iterator[tuple[list[Rows], bool]]:
    """With whether a bar and a line take turns there. Their first turn is apart, since it may begin the bar."""
    done = at = 0
    while at + 3 < len(runs):
        bar, line, end = runs[at][0], runs[at + 1][0], at + 2
        if bar.style == "bar" and _take_turns(bar, line):
            while end + 1 < len(runs) and runs[end][0] is bar and runs[end + 1][0] is line:
                end += 2
        if end == at + 2:
            at += 1
            continue
        yield runs[done : at + 2], False
        yield runs[at + 2 : end], True
        done = at = end
    yield runs[done:], False


def _take_turns(bar: Kind, line: Kind) -> bool:
    """Whether the one has only steps and the other only numbers, as with Hugging Face's Trainer."""
    only_steps = not (bar.columns or bar.evaluates or "epoch" in bar.fields)
    return only_steps and line.style == "line" and not (line.fields or line.constant)


def _alike(kind: Kind, rows: list[Row]) -> list[Table]:
    """Cut where a field that must be constant changes."""
    table: Table = list(zip(*rows, strict=True))
    for at in kind.constant:
        if table[at].count(table[at][0]) < len(rows):
            return [list(zip(*run, strict=True)) for _, run in groupby(rows, itemgetter(*kind.constant))]
    return [table]


def _rising(table: Table, at: int) -> list[Table]:
    """Cut where a bar begins again."""
    counts = list(map(int, table[at]))
    if counts == sorted(counts):
        return [table]
    falls = [place for place, (one, following) in enumerate(pairwise(counts), 1) if following < one]
    return [[field[start:end] for field in table] for start, end in pairwise([0, *falls, len(counts)])]


def _points(kind: Kind, table: Table, steps: Sequence[bytes]) -> list[Points]:
    found = []
    for name, prefix, at, label in kind.columns:
        title = prefix + (name if label is None else table[label][0].decode("latin-1").lower())
        values = table[at] if kind.regular else [repr(float(one.replace(b",", b""))).encode() for one in table[at]]
        found.append(Points(title, steps, values, kind.redrawn, kind.regular))
    return found


def _count(kind: Kind, table: Table) -> Count:
    fields = kind.fields
    if not fields:
        return _NO_COUNT
    steps: Sequence[bytes] = table[fields["step"]] if "step" in fields else ()
    if b"," in b"".join(steps):
        steps = [step.replace(b",", b"") for step in steps]
    return Count(steps, *[int(table[fields[one]][0].replace(b",", b"")) if one in fields else None for one in _WHOLE])


@lru_cache(_CACHED)
def _lingers(name: str) -> bool:
    return bool(names.evaluation_in(name)) or name.endswith("_epoch")


def _rates(kind: Kind, table: Table) -> list[bytes]:
    """Steps a second, each empty if the bar has none yet."""
    if "rate" in kind.fields:
        return list(map(_rate, table[kind.fields["rate"]]))
    if "pace" in kind.fields:
        return list(map(_rate, table[kind.fields["pace"]], repeat(table[kind.fields["unit"]][0])))
    return []


@lru_cache(_CACHED)
def _rate(number: bytes, unit: bytes = b"") -> bytes:
    """With a unit, the number is the time that a step takes."""
    value = float(number) * (_SECONDS[unit.lower()] if unit else 1)
    return b"%.6g" % (1 / value if unit else value) if value else b""


def _seconds(eta: bytes) -> float:
    days, _, clock = eta.rpartition(b", ")
    hours, minutes, seconds = map(int, clock.split(b":"))
    return (int(days.split()[0] if days else 0) * 24 + hours) * 3600 + minutes * 60 + seconds
