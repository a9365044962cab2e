"""Writing to stdout and stderr, whatever they are: a terminal, a pipe that closes, a disk that fills."""

import os
import re
import select
import unicodedata
from collections.abc import Sequence

from clusterdash.text import plain

OUT, ERR = 1, 2


def in_foreground(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) == os.getpgrp()
    except OSError:  # a terminal, but not our controlling one: job control does not apply
        return True


class Terminal:
    """Buffers writes in their order. On a terminal it keeps a few live rows below them, for progress bars."""

    def __init__(self, redraws: bool = True) -> None:
        self.is_tty = {fd: os.isatty(fd) for fd in (OUT, ERR)}
        self.closed: set[int] = set()
        self._dumb = not redraws or os.environ.get("TERM") == "dumb"
        self._live_fd = None if self._dumb else next((fd for fd in (ERR, OUT) if self.is_tty[fd]), None)
        self._queue: list[tuple[int, list[bytes | memoryview]]] = []
        self._queued = 0
        self._live_rows: Sequence[str] = ()

    def redraws(self, fd: int) -> bool:
        return self.is_tty[fd] and not self._dumb

    def colour(self, fd: int, code: int | str, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.redraws(fd) and not os.environ.get("NO_COLOR") else text

    def write(self, fd: int, *parts: bytes | memoryview) -> None:
        if not self._queue or self._queue[-1][0] != fd:
            self._queue.append((fd, []))
        self._queue[-1][1].extend(parts)
        self._queued += sum(map(len, parts))
        if self._queued > 1 << 17:
            self.flush()

    def say(self, text: str, *, alarm: bool = False) -> None:
        text = self.colour(ERR, 91, plain(text)) if alarm else plain(text)
        self.write(ERR, f"{self.colour(ERR, 1, 'clusterdash:')} {text}\n".encode())

    def flush(self, live_rows: Sequence[str] = ()) -> None:
        if self._live_fd is None or not in_foreground(self._live_fd):
            self._write_queue()
            return
        if live_rows:
            columns, lines = _size(self._live_fd)
            room = max(2, lines // 2)
            if len(live_rows) > room:
                live_rows = [*live_rows[: room - 1], f"... and {len(live_rows) - room + 1} more"]
            live_rows = [_fit(row, columns - 1) for row in live_rows]
        if not self._queue and live_rows == self._live_rows:
            return
        if self._live_rows:
            up = f"\x1b[{len(self._live_rows) - 1}A" if len(self._live_rows) > 1 else ""
            self._queue.insert(0, (self._live_fd, [f"\r{up}\x1b[J".encode()]))
        if live_rows:
            self._queue.append((self._live_fd, ["\n".join(live_rows).encode()]))
        self._live_rows = live_rows
        self._write_queue()

    def leave_live_rows(self) -> None:
        """The user typed a line after them, so they are history now."""
        self._live_rows = ()

    def _write_queue(self) -> None:
        queue, self._queue, self._queued = self._queue, [], 0
        for fd, parts in queue:
            self.deliver(fd, b"".join(parts))

    def deliver(self, fd: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest and fd not in self.closed:
            try:
                rest = rest[os.write(fd, rest) :]
            except BlockingIOError:
                select.select((), (fd,), ())
            except OSError:
                self.closed.add(fd)


def _size(fd: int) -> tuple[int, int]:
    try:
        columns, lines = os.get_terminal_size(fd)
    except OSError:
        columns = lines = 0
    return columns or 80, lines or 24


def _fit(row: str, columns: int) -> str:
    """Cut to one row of the screen: one that wrapped could not be erased."""
    kept = []
    for token in re.findall(r"\x1b\[[0-9;:]*m|.", row[: 20 * columns].expandtabs()):
        if len(token) == 1:
            columns -= 2 if unicodedata.east_asian_width(token) in "WF" else 1
        if columns < 0:
            break
        kept.append(token)
    return "".join(kept) + ("\x1b[0m" if "\x1b" in row else "")
