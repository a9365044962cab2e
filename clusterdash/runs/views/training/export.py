"""Every point of a run, as CSV or JSON."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from clusterdash.runs.directory import Run
from clusterdash.runs.views.training.blocks import blocks_of
from clusterdash.runs.views.training.reader import Points, Reader

_IN_JSON = {b"nan": b"null", b"inf": b"null", b"-inf": b"null"}
_IN_CSV = {b"-inf": b"-1e999"}  # the same to any program, and no formula to a spreadsheet
_PADDED = re.compile(rb"([,\[]-?)0+(?=\d)")
_SIGNS_OF_PADDING = [re.compile(sign + rb"0\d") for sign in (b",", b",-", rb"\[")]  # a fixed start is quick to find


def as_csv(run: Run) -> Iterator[bytes]:
    """Of all ranks. A name begins with a letter and has no comma or quote, so none is a formula or needs quoting."""
    yield b"step,name,value,rank,attempt\n"
    for attempt, rank, found in _all_points(run):
        after = b",%d,%d\n" % (rank, attempt)
        for name, steps, values, _, regular in found:
            values = values if regular else [_IN_CSV.get(value, value) for value in values]
            yield _woven(steps, b",%s," % name.encode(), values, after)


def as_json(run: Run) -> Iterator[bytes]:
    """Each series is from the lowest rank that prints it in an attempt."""
    series: dict[str, dict[int, tuple[int, bytearray]]] = defaultdict(dict)
    for attempt, rank, found in _all_points(run):
        for name, steps, values, _, regular in found:
            attempts = series[name]
            if attempt not in attempts or rank < attempts[attempt][0]:
                attempts[attempt] = rank, bytearray()
            lowest, text = attempts[attempt]
            if rank == lowest:
                values = values if regular else [_IN_JSON.get(value, value) for value in values]
                text += _woven(steps if steps[0] else [step or b"null" for step in steps], b",", values, b"],[")
    yield b"{"
    for number, (name, attempts) in enumerate(series.items()):
        yield b"%s\n%s: [" % (b"," * bool(number), json.dumps(name).encode())
        yield _unpadded(b"".join([b"[", *(attempts[attempt][1] for attempt in sorted(attempts))])[:-2])
        yield b"]"
    yield b"\n}\n"


def _unpadded(text: bytes) -> bytes:
    """JSON allows no 0 in front of a number."""
    return _PADDED.sub(rb"\1", text) if any(sign.search(text) for sign in _SIGNS_OF_PADDING) else text


def _woven(steps: Sequence[bytes], between: bytes, values: Sequence[bytes], after: bytes) -> bytes:
    if len(steps) == 1:
        return b"".join((steps[0], between, values[0], after))
    parts = [b"", between, b"", after] * len(steps)
    parts[0::4], parts[2::4] = steps, values
    return b"".join(parts)


def _all_points(run: Run) -> Iterator[tuple[int, int, list[Points]]]:
    """With their attempt and rank."""
    readers: dict[int, tuple[int, Reader]] = {}
    held: dict[tuple[int, int, str], Points] = {}  # each bar's last point, which may yet be redrawn
    for attempt, rank, blocks in blocks_of(run):
        previous, reader = readers.get(rank) or (attempt, Reader())
        if previous != attempt:
            reader.start_over()
        readers[rank] = attempt, reader
        found = []
        for points in reader.read(*blocks):
            name, steps, values, redrawn, regular = points
            before = held.pop((attempt, rank, name), None)
            if before and (before.steps[0] != steps[0] or not redrawn):
                found.append(before)
            if not redrawn:
                found.append(points)
                continue
            last = dict(zip(steps, values, strict=True))
            step, value = last.popitem()
            held[attempt, rank, name] = Points(name, (step,), (value,), redrawn, regular)
            if last:
                found.append(Points(name, list(last), list(last.values()), redrawn, regular))
        yield attempt, rank, found
    for (attempt, rank, _), points in held.items():
        yield attempt, rank, [points]
