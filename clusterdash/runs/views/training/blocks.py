"""All of a run's output in order, in as few blocks and reads as it allows."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from clusterdash.protocol.wire import RESULT, WRAPPER
from clusterdash.runs.directory import Run
from clusterdash.runs.output import Chunk, OutputReader
from clusterdash.runs.views.lines import Index
from clusterdash.runs.views.training.reader import bars_first

_BLOCK = 1 << 17  # bytes; a larger one falls out of the processor's cache
_AHEAD = 1 << 14  # bytes, for each log: a bar and its lines take turns, which makes small blocks


class _Log:
    """One log, read forwards."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._data, self._offset = b"", 0
        self._line = 0  # in the data, where the last block's last line or redraw began

    def text(self, first: Chunk, end: int) -> bytes:
        if end > self._offset + len(self._data):
            if end - first.offset >= _AHEAD:
                return self._index.text(first._replace(size=end - first.offset))
            before = self._index.text(first._replace(size=0))
            self._data = before + self._index.read(first, first.offset, _AHEAD)
            self._offset, self._line = first.offset - len(before), 0
        text = self._data[self._line : end - self._offset]
        self._line += max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        return text


def blocks_of(run: Run) -> Iterator[tuple[int, int, list[bytes]]]:
    """The attempt, the rank, and some of its blocks in order: small ones are much quicker to read together."""
    gathered: dict[tuple[int, int], list[bytes]] = defaultdict(list)
    size = latest = 0
    for attempt, rank, text in _blocks(run):
        size += len(text)
        if size > _BLOCK or attempt != latest:
            yield from ((*key, texts) for key, texts in gathered.items())
            gathered.clear()
            size, latest = len(text), attempt
        gathered[attempt, rank].append(text)
    yield from ((*key, texts) for key, texts in gathered.items())


def _blocks(run: Run) -> Iterator[tuple[int, int, bytes]]:
    """The attempt, the rank, and text that begins where a line or a redraw does."""
    logs: dict[tuple[int, ...], _Log] = {}
    with contextlib.closing(Index(run)) as index:
        for first, end in _joined(bars_first(chain.from_iterable(_chunks(run)))):
            key = first[1:4]
            if key not in logs:
                if logs and next(reversed(logs))[0] != first.attempt:  # or memory would grow with each restart
                    logs.clear()
                logs[key] = _Log(index)
            yield first.attempt, first.rank, logs[key].text(first, end)


def _chunks(run: Run) -> Iterator[list[Chunk]]:
    with contextlib.closing(OutputReader(run)) as reader:
        while chunks := reader.chunks():
            yield [chunk for chunk in chunks if chunk.stream != RESULT and chunk.rank < WRAPPER]


def _joined(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, int]]:
    """Each rank's chunks in their order, joined for as long as they are of one log: the first, and where they end."""
    begun: dict[int, Chunk] = {}
    ends: dict[int, int] = {}
    for chunk in chunks:
        _, attempt, rank, stream, offset, size, _, _, _ = chunk
        first = begun.get(rank)
        if first is None:
            begun[rank] = chunk
        elif first.stream != stream or first.attempt != attempt or offset - first.offset >= _BLOCK:
            yield first, ends[rank]
            begun[rank] = chunk
        ends[rank] = offset + size
    yield from ((first, ends[rank]) for rank, first in begun.items())
