"""Printing what hosts answer to one command. Output is held for a moment, so that equal answers fold."""

import time
from collections.abc import Callable, Sequence

from clusterdash.console.lines import LineWriter, Style
from clusterdash.console.terminal import ERR, OUT, Terminal
from clusterdash.hosts.names import fold

_HOLD_RUNNING = 1.0  # a command that goes on for longer after its first line is shown as it comes
_HOLD_FINISHED = 1.5  # for the next host to finish
_HOLD_MOST = 5.0
_NAME_LATE_AFTER = 3.0
_MOST_HELD = 16 << 20
_PIECE = 64 << 10  # labels can make short lines many times as long
_LONGEST_LINE = 1 << 20  # a longer one may be cut in two
_WIDEST_LABEL = 24  # that others are aligned with


class _Answer:
    """What one host has said, and is not printed yet."""

    def __init__(self) -> None:
        self.streams = {OUT: bytearray(), ERR: bytearray()}
        self.remarks: list[str] = []
        self.since: float | None = None  # when the oldest of that came
        self.live = self.finished = False


class Answers:
    def __init__(
        self,
        hosts: Sequence[str],
        terminal: Terminal,
        *,
        labelled: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._answers = {host: _Answer() for host in hosts}
        self._terminal, self._labelled, self._clock = terminal, labelled, clock
        self._last_finish: float | None = None
        self._named_late = False
        self._held = 0

    def output(self, host: str, stream: int, data: bytes) -> None:
        answer = self._answers[host]
        held = answer.streams[(OUT, ERR)[stream]]
        held += data
        self._held += len(data)
        if b"\n" in data or len(held) > _LONGEST_LINE:
            self._begin(answer)
        if self._held > _MOST_HELD:
            self.flush()

    def remark(self, host: str, text: str) -> None:
        self._answers[host].remarks.append(text)
        self._begin(self._answers[host])

    def finished(self, host: str) -> None:
        self._answers[host].finished, self._last_finish = True, self._clock()
        self._begin(self._answers[host])

    def tick(self) -> None:
        """Print what has waited long enough."""
        now = self._clock()
        if any(
            answer.since is not None and now >= self._due(answer, answer.since) for answer in self._answers.values()
        ):
            self.flush()
        if self._last_finish is not None and now - self._last_finish > _NAME_LATE_AFTER and not self._named_late:
            self._named_late = True
            self._terminal.say(f"waiting for {fold(self.unfinished)}")
            self._terminal.flush()

    @property
    def unfinished(self) -> list[str]:
        return [host for host, answer in self._answers.items() if not answer.finished]

    def flush(self, everything: bool = False) -> None:
        """A line that is not whole waits for its end, unless `everything` is asked for."""
        blocks: dict[tuple[int, bytes], list[str]] = {}
        remarks: dict[str, list[str]] = {}
        for host, answer in self._answers.items():
            for fd, held in answer.streams.items():
                cut = held.rfind(b"\n") + 1
                if everything or answer.finished or len(held) - cut > _LONGEST_LINE:
                    cut = len(held)
                if cut:
                    blocks.setdefault((fd, bytes(held[:cut])), []).append(host)
                    answer.live = True
                    del held[:cut]
            for text in answer.remarks:
                remarks.setdefault(text, []).append(host)
            answer.remarks, answer.since = [], None
        self._held = 0
        width = min(_WIDEST_LABEL, max((len(fold(hosts)) for hosts in blocks.values()), default=0))
        for (fd, data), hosts in blocks.items():
            self._print(fd, data, hosts, width)
        for text, hosts in remarks.items():
            self._terminal.say(f"{fold(hosts)}: {text}")
        self._terminal.flush()

    def _begin(self, answer: _Answer) -> None:
        if answer.since is None:
            answer.since = self._clock()

    def _due(self, answer: _Answer, since: float) -> float:
        if answer.live and any(answer.streams.values()):
            return since
        if answer.finished and self._last_finish is not None:
            return min(since + _HOLD_MOST, self._last_finish + _HOLD_FINISHED)
        return since + _HOLD_RUNNING

    def _print(self, fd: int, data: bytes, hosts: Sequence[str], width: int) -> None:
        terminal, name = self._terminal, fold(hosts) + ":"
        if not self._labelled and not terminal.is_tty[fd]:
            terminal.write(fd, *[data] * len(hosts))
            return
        label = terminal.colour(fd, 36, name.ljust(width + 1) if terminal.is_tty[fd] else name) + " "
        lines = data if data.endswith(b"\n") else data + b"\n"
        for prefix in [label] if self._labelled else [""] * len(hosts):
            writer = LineWriter(terminal, fd, prefix, Style(), lambda offset, length: lines[offset : offset + length])
            start = 0
            while start < len(lines) and fd not in terminal.closed:
                end = lines.find(b"\n", start + _PIECE) + 1 or len(lines)
                writer.feed(0, start, lines[start:end])
                start = end
            writer.finish()
