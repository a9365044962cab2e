"""Writing a run directory. Only the engine does, and a full disk never stops it."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable

from clusterdash.runs import events
from clusterdash.runs.directory import EVENTS, INDEX, Run
from clusterdash.runs.output import RECORD, OpenFiles, OutputReader
from clusterdash.system.disk import DiskBudget

_BALLAST = 256 << 10  # given up when the disk fills, so that the run's last events still fit
_WRITE = os.O_RDWR | os.O_CREAT

StreamKey = tuple[int, int, int]


class Recorder:
    def __init__(self, run: Run) -> None:
        self.run, self.state = run, run.state
        self.on_change: Callable[[], None] = lambda: None
        self.unwritten = b""  # events that the disk had no room for
        run.pin()
        self._events = run.open(EVENTS, _WRITE | os.O_APPEND)
        self._index = run.open(INDEX, _WRITE)
        self._logs = OpenFiles(lambda name: open_log(run, name))
        self._stored: dict[StreamKey, tuple[int, int]] = {}  # size, and sequence number of the last chunk
        self._index_size = 0
        self._lost: Counter[StreamKey] = Counter()
        if os.fstat(self._events).st_size:
            self._take_over()
        self._budget = DiskBudget(self._events, sum(size for size, _ in self._stored.values()))
        self._ballast = -1
        with contextlib.suppress(OSError):
            self._ballast = run.open("ballast", _WRITE)
            os.write(self._ballast, bytes(_BALLAST))

    def emit(self, event: events.Event, when: float | None = None) -> None:
        now = when or time.time()
        self.state.apply(now, event)
        self.unwritten += events.encode(now, event)
        if not self._write_events():
            with contextlib.suppress(OSError):  # only as much as is needed: whatever fills the disk would take the rest
                os.ftruncate(self._ballast, max(0, os.fstat(self._ballast).st_size - len(self.unwritten) - 4096))
            self._write_events()
        self.on_change()

    def store(self, when: float, key: StreamKey, sequence: int, data: bytes) -> int | None:
        """Its offset in the log, unless it was there already or could not be kept."""
        offset, last_sequence = self._stored.get(key, (0, 0))
        if 0 < sequence <= last_sequence:
            return None
        newlines = len(data) - len(data.replace(b"\n", b""))  # twice as fast as count(), which looks at every byte
        record = RECORD.pack(when, *key, offset, len(data), newlines, len(data) - 1 - data.rfind(b"\n"), sequence)
        try:
            kept = (
                self._budget.take(len(data) + len(record))
                and os.pwrite(self._logs.get(*key), data, offset) == len(data)
                and os.pwrite(self._index, record, self._index_size) == len(record)
            )
        except OSError:
            kept = False
        if kept:
            self._stored[key] = offset + len(data), sequence
            self._index_size += len(record)
            self.on_change()
        elif self.run.whereabouts() != "removed":  # which is said apart
            with contextlib.suppress(OSError):  # a part may have fitted
                os.ftruncate(self._logs.get(*key), offset)
            first_loss = not self._lost and not self.state.lost_bytes
            self._lost[key] += len(data)
            if first_loss:
                self.count_losses()
        return offset if kept else None

    def count_losses(self) -> None:
        while self._lost:
            key, size = self._lost.popitem()
            self.emit(events.OutputLost(*key, size))

    def finish(self, event: events.Finished) -> None:
        self.count_losses()
        self._account_for_the_rest()
        self.emit(event)
        with contextlib.suppress(OSError):
            os.unlink("ballast", dir_fd=self.run.descriptor)

    def close(self) -> None:
        self._logs.close()
        for fd in {self._events, self._index, self._ballast} - {-1}:
            os.close(fd)

    def _account_for_the_rest(self) -> None:
        """What ranks wrote and we do not have: an earlier engine had only counted it, or it never left the host."""
        exits = {rank.exit[:2]: rank.exit for one in self.state.rounds for rank in one.exits if rank.exit}
        for ending in exits.values() if self.run.whereabouts() != "removed" else ():
            for stream, written in enumerate(ending.written):
                key = ending.attempt, ending.rank, stream
                if (missing := written - self._stored.get(key, (0, 0))[0] - self.state.lost[key]) > 0:
                    self.emit(events.OutputLost(*key, missing, on_host=not self.state.disk_was_full))

    def _write_events(self) -> bool:
        with contextlib.suppress(OSError):
            self.unwritten = self.unwritten[os.write(self._events, self.unwritten) :]
        return not self.unwritten

    def _take_over(self) -> None:
        """Carry on where a dead engine stopped, which may be in the middle of a line or a record."""
        if os.pread(self._events, 1, os.fstat(self._events).st_size - 1) != b"\n":
            self.unwritten = b"\n"
        reader = OutputReader(self.run)
        while chunks := reader.chunks():
            self._index_size += len(chunks) * RECORD.size
            for chunk in (chunk for chunk in chunks if chunk.size):  # a mirror may have gaps
                self._stored[chunk.attempt, chunk.rank, chunk.stream] = chunk.offset + chunk.size, chunk.sequence


def open_log(run: Run, name: str) -> int:
    """For writing, in a pinned directory."""
    for folder in (name.partition("/")[0], os.path.dirname(name)):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, dir_fd=run.descriptor)
    return run.open(name, _WRITE)
