"""Turning one stream's chunks into whole, labelled lines. It works a chunk at a time, never a line at a time."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from clusterdash.console.terminal import Terminal
from clusterdash.runs.views import redraws
from clusterdash.text import PROMPTS, colours_only, last_redraw, without_escapes
from clusterdash.tuples import NamedTuple

BAR_INTERVAL = 10.0  # how often a pipe is shown a progress bar
_HELD = 1 << 20  # of a longer line only the start is held; the rest is read again from the log
_SHOWN = 16 << 10  # of such a line, on a terminal


class Style(NamedTuple):
    timestamps: bool = False
    pattern: re.Pattern[bytes] | None = None
    exact: bool = False  # where it goes into a pipe, no byte is changed


class LineWriter:
    def __init__(
        self, terminal: Terminal, fd: int, label: str, style: Style, read: Callable[[int, int], bytes]
    ) -> None:
        self._terminal, self.fd, self._label, self._style, self._read = terminal, fd, label, style, read
        self._partial = b""
        self._long_from: int | None = None  # where in the log a line longer than _HELD began
        self.end = 0  # in the log, of what it was fed
        self._time = 0.0
        self._bar_shown_at: float | None = None
        self._screen: redraws.Screen | None = None  # while a bar of several rows is drawn; it has the partial line
        self._exact = style.exact and not (terminal.is_tty[fd] or style.timestamps or style.pattern)

    @property
    def has_partial(self) -> bool:
        return bool(self._partial or self._screen)

    def feed(self, when: float, offset: int, data: bytes) -> None:
        self._time, self.end = when, offset + len(data)
        if self._screen or (b"\x1b" in data and self._may_redraw and redraws.UP.search(data)):
            self._redraw(data)
            return
        cut = data.rfind(b"\n") + 1
        if cut:
            whole = 0
            if self._long_from is not None:
                whole = data.find(b"\n") + 1
                self._write_long(offset + whole - 1)
            self._write(self._partial + memoryview(data)[whole:cut])
            self._partial, self._bar_shown_at = b"", None
        if cut < len(data) and self._long_from is None:
            self._hold(data[cut:])

    def live_rows(self) -> list[str]:
        rows = (last_redraw(row)[:_SHOWN].decode(errors="replace") for row in self._open_rows())
        return [self._prefix().decode() + colours_only(row) for row in rows]

    def forget_partial(self) -> None:
        self._partial, self._long_from, self._screen = b"", None, None

    def finish(self) -> None:
        """The stream has ended, perhaps without a newline."""
        if self._long_from is not None:
            self._write_long(self.end, b"" if self._exact else b"\n")
        elif self._exact:
            self._write(self._partial)
        else:
            self._write_open_rows()
        self.forget_partial()

    @property
    def _may_redraw(self) -> bool:
        return not self._exact and self._long_from is None

    def _open_rows(self) -> list[bytes]:
        rows = self._screen.rows if self._screen else [self._partial]
        return [row for row in rows if without_escapes(row).strip(b"\r ")]

    def _write_open_rows(self) -> None:
        self._write(b"".join(row + b"\n" for row in self._open_rows()))

    def _redraw(self, data: bytes) -> None:
        screen = self._screen = self._screen or redraws.Screen(last_redraw(self._partial))
        self._write(screen.feed(data))
        self._partial = b""
        if screen.is_plain:
            self._partial, self._screen = screen.rows[0], None
        elif not self._terminal.redraws(self.fd):
            self.finish() if data.endswith(PROMPTS) else self._show_bar_now_and_then()

    def _show_bar_now_and_then(self) -> None:
        if self._bar_shown_at is None:
            self._bar_shown_at = self._time
        elif self._time - self._bar_shown_at >= BAR_INTERVAL and self._open_rows():
            self._bar_shown_at = self._time
            self._write_open_rows()

    def _hold(self, data: bytes) -> None:
        partial = self._partial + data
        redrawn_at = -1 if self._exact else partial.rstrip(b"\r").rfind(b"\r")
        self._partial = partial[redrawn_at + 1 :]
        if len(self._partial) > _HELD:
            self._long_from = self.end - len(self._partial)
        elif self._terminal.redraws(self.fd):
            return
        elif self._partial.endswith(PROMPTS):  # whoever reads this pipe has to see it to answer
            self.finish()
        elif redrawn_at >= 0:
            self._show_bar_now_and_then()

    def _write(self, lines: bytes) -> None:
        if self._exact:
            self._terminal.write(self.fd, lines)
            return
        if b"\r" in lines:
            lines = b"\n".join(map(last_redraw, lines.split(b"\n")))
        if not self._terminal.is_tty[self.fd]:
            lines = without_escapes(lines)
        if self._style.pattern:
            lines = _matching(self._style.pattern, lines)
        if not lines:
            return
        if self._terminal.is_tty[self.fd]:
            lines = colours_only(lines.decode(errors="replace")).encode()
            if b"\x1b" in lines:  # one rank's colour must not run into another's line
                lines = lines.replace(b"\n", b"\x1b[0m\n")
        if prefix := self._prefix():
            self._terminal.write(self.fd, prefix, memoryview(lines.replace(b"\n", b"\n" + prefix))[: -len(prefix)])
        else:
            self._terminal.write(self.fd, lines)

    def _write_long(self, end: int, ending: bytes = b"\n") -> None:
        assert self._long_from is not None
        start, head = self._long_from, self._partial
        self.forget_partial()
        if self._terminal.is_tty[self.fd]:
            self._write(head[:_SHOWN] + f" ... [{end - start - _SHOWN:,} more bytes are in the log]\n".encode())
        elif not self._style.pattern or self._style.pattern.search(head):
            self._terminal.write(self.fd, self._prefix())
            for offset in range(start, end, _HELD):
                piece = self._read(offset, min(_HELD, end - offset))
                self._terminal.write(self.fd, piece if self._exact else without_escapes(piece))
            self._terminal.write(self.fd, ending)

    def _prefix(self) -> bytes:
        if not self._style.timestamps:
            return self._label.encode()
        stamp = time.strftime("%H:%M:%S", time.localtime(self._time)) + f".{int(self._time % 1 * 1000):03}"
        return f"{self._terminal.colour(self.fd, 2, stamp)} {self._label}".encode()


def _matching(pattern: re.Pattern[bytes], lines: bytes) -> bytes:
    """The lines that match, found by searching the whole chunk."""
    kept, at = [], 0
    while at < len(lines) and (found := pattern.search(lines, at)):
        start, end = lines.rfind(b"\n", 0, found.start()) + 1, lines.find(b"\n", found.start())
        if end < 0:
            break
        if found.end() <= end or pattern.search(lines, start, end):
            kept.append(lines[start : end + 1])
        at = end + 1
    return b"".join(kept)
