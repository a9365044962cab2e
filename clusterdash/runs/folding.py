"""All ranks' output with each line shown once, beside the ranks that printed it."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence

from clusterdash.runs.lines import START, Choice, Index, Line, Log, Match, Place

MAX_LINES = 20_000  # folded lines that are kept
MAX_BACKLOG = 4 << 20  # bytes; further behind than this, folding skips to the recent output
_MAX_RECORDS = 1 << 15
_PERSONAL = re.compile(
    r"(?i)(?P<label>\b(?:(?:local_|global_)?rank|pid|worker|process|cuda)[ =:#_]{0,2})\d+"
    r"|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b0x[0-9a-f]{6,}"
)


def mask(text: str, host: str) -> str:
    """The line without what is bound to differ between ranks: rank, pid, host, time of day, addresses."""
    masked = _PERSONAL.sub(lambda found: (found["label"] or "") + "*", text)
    return re.sub(rf"\b{re.escape(host)}\b", "*", masked) if len(host) > 2 and host in masked else masked


class _Group:
    __slots__ = ("first", "key", "ranks", "text")

    def __init__(self, first: Line, key: str) -> None:
        self.first, self.key, self.text = first, key, first.text
        self.ranks = 0  # a bit for each: thousands of sets of thousands would take gigabytes


class RankSet:
    """The ranks whose bits are set."""

    def __init__(self, bits: int) -> None:
        self._bits = bits

    def __len__(self) -> int:
        return self._bits.bit_count()

    def __iter__(self) -> Iterator[int]:
        return (rank for rank, bit in enumerate(reversed(f"{self._bits:b}")) if bit == "1")

    def __contains__(self, rank: object) -> bool:
        return isinstance(rank, int) and bool(self._bits >> rank & 1)


class FoldedLog:
    def __init__(self, index: Index, choice: Choice, only: Match | None, hosts: Sequence[str]) -> None:
        """`hosts` names each rank's host."""
        self._index, self._choice, self._hosts = index, choice, hosts
        self._log = Log(index, choice, only)
        self.revision = 0
        self._start_over()

    def _start_over(self) -> None:
        self._groups: list[_Group] = []
        self._by_key: dict[str, list[_Group]] = {}
        self._pending: Iterator[Line | None] | None = None
        self._read_to, self._dropped, self._skipped = START, 0, False
        self._rewinds = self._index.rewinds
        self.revision += 1

    @property
    def end(self) -> Place:
        return self._dropped + len(self._groups), 0

    @property
    def is_whole(self) -> bool:
        """False once earlier output was left out."""
        return not self._dropped and not self._skipped

    def advance(self, deadline: float) -> bool:
        if self._rewinds != self._index.rewinds:
            self._start_over()
        if not self._pending and self._read_to < self._log.end:
            self._pending = self._log.walk(self._recent_start(), self._log.end, backwards=False)
            self._read_to = self._log.end
        for line in self._pending or ():
            if line:
                self._add(line)
            if time.monotonic() > deadline:
                return True
        self._pending = None
        return False

    def walk(self, low: Place, high: Place, backwards: bool, match: Match | None = None) -> Iterator[Line | None]:
        numbers = range(max(low[0] + bool(low[1]), self._dropped), min(high[0] + bool(high[1]), self.end[0]))
        for number in reversed(numbers) if backwards else numbers:
            group = self._groups[number - self._dropped] if self._dropped <= number < self.end[0] else None
            if group and (not match or match.accepts(group.text)):
                ranks = RankSet(group.ranks)
                yield group.first._replace(place=(number, 0), progress=number, text=group.text, ranks=ranks)
            else:
                yield None

    def open_lines(self) -> list[Line]:
        return [line._replace(place=self.end, ranks=[line.rank]) for line in self._log.open_lines()]

    def count_since(self, place: Place) -> int:
        return self.end[0] - place[0]

    def span(self) -> tuple[int, int]:
        return self._dropped, self.end[0]

    def place_at(self, progress: float) -> Place:
        return int(progress), 0

    def _recent_start(self) -> Place:
        size = 0
        records = self._index.records(self._choice, self._read_to[0], self._index.total, backwards=True)
        for seen, (record, chunk) in enumerate(filter(None, records)):
            size += chunk.size
            if seen and (size > MAX_BACKLOG or seen > _MAX_RECORDS):
                self._skipped = True
                return record + 1, 0
        return self._read_to

    def _add(self, line: Line) -> None:
        key, bit = mask(line.text, self._hosts[line.rank] if line.rank < len(self._hosts) else ""), 1 << line.rank
        alike = self._by_key.setdefault(key, [])
        # A line that is printed again and again: each rank's nth printing joins the nth group.
        at = len(alike)
        while at and not alike[at - 1].ranks & bit and len(alike) - at < 256:
            at -= 1
        if at == len(alike):
            alike.append(_Group(line, key))
            self._groups.append(alike[at])
        alike[at].ranks |= bit
        if alike[at].text != line.text:
            alike[at].text = key
        self.revision += 1
        if len(self._groups) > MAX_LINES:
            self._drop(MAX_LINES // 10)

    def _drop(self, number: int) -> None:
        for group in self._groups[:number]:
            del self._by_key[group.key][0]
            if not self._by_key[group.key]:
                del self._by_key[group.key]
        del self._groups[:number]
        self._dropped += number
