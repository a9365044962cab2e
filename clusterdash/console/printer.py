"""The headless view of a run: chosen ranks' lines on stdout and stderr, our own words on stderr."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from clusterdash.console.lines import LineWriter, Style
from clusterdash.console.terminal import ERR, OUT, Terminal
from clusterdash.protocol.wire import RESULT, STDOUT, WRAPPER
from clusterdash.runs import events
from clusterdash.runs.client.follow import Follower
from clusterdash.runs.output import Chunk, OutputReader
from clusterdash.runs.views.narration import narrate
from clusterdash.text import plain

if TYPE_CHECKING:
    from clusterdash.runs.views.training.restarts import Restarts

HIDDEN, PLAIN, LABELLED = range(3)
Showing = Callable[[int, int, int], int]  # by attempt, rank and stream: one of the three above
_RANK_COLOURS = (36, 32, 35, 33, 34, 96, 92, 95, 93, 94)


def includes(choice: Mapping[Any, int], rank: int, stream: int) -> bool:
    """Whether a choice made by `values.streams_by_rank` has this stream."""
    return bool(choice.get(rank, choice.get(None, 0)) & (1 << stream))


class Printer:
    def __init__(
        self,
        follower: Follower,
        showing: Showing,
        style: Style,
        *,
        narrates: bool = True,
        terminal: Terminal | None = None,
    ) -> None:
        self.terminal = terminal or Terminal()
        self.muted = False
        self.marks_rounds = False  # without narration, nothing else would tell one round's lines from the next's
        self._follower, self._state = follower, follower.run.state
        self._showing, self._style, self.narrates = showing, style, narrates
        self._writers: dict[tuple[int, int, int], LineWriter | None] = {}
        self._unfinished: dict[tuple[int, int, int], LineWriter] = {}
        self._skip: Counter[tuple[int, int, int]] = Counter()
        self._restarts: Restarts | None = None

    def keep_only_last(self, lines: int) -> None:
        """Of what is already in each log."""
        reader = OutputReader(self._follower.run)
        while chunks := reader.chunks():
            for chunk in chunks:
                self._skip[chunk.attempt, chunk.rank, chunk.stream] += chunk.newlines
        self._skip = Counter({key: total - lines for key, total in self._skip.items() if total > lines})

    def on_chunk(self, chunk: Chunk) -> None:
        self._print(chunk)
        if chunk.attempt and self.narrates:
            self._tell_lost_steps(chunk)

    def _tell_lost_steps(self, chunk: Chunk) -> None:
        if not self._restarts:
            from clusterdash.runs.views.lines import Index  # few runs restart, and these are slow to import
            from clusterdash.runs.views.training.restarts import Restarts

            self._restarts = Restarts(Index(self._follower.run))
        for setback in self._restarts.news_until(self._state, chunk):
            self.terminal.say(str(setback), alarm=setback.from_zero)

    def _print(self, chunk: Chunk) -> None:
        key = chunk.attempt, chunk.rank, chunk.stream
        if key not in self._writers:
            self._writers[key] = self._writer(*key)
            if chunk.offset and self._follower.reader.read(*key, chunk.offset - 1, 1) != b"\n":
                self._skip[key] = 1  # we came in in the middle of a line
        writer = self._writers[key]
        if not writer or self.muted or writer.fd in self.terminal.closed:
            return
        skip = self._skip.get(key, 0)
        if skip:
            self._skip[key] = max(0, skip - chunk.newlines)
            if skip > chunk.newlines:
                return
        data = self._follower.reader.read(*key, chunk.offset, chunk.size)
        rest = data.split(b"\n", skip)[-1] if skip else data
        writer.feed(chunk.time, chunk.offset + len(data) - len(rest), rest)
        if writer.has_partial and self._is_whole(key):
            writer.finish()
        if writer.has_partial:
            self._unfinished[key] = writer
        else:
            self._unfinished.pop(key, None)

    def on_event(self, when: float, event: events.Event) -> None:
        if isinstance(event, events.Finished):
            self.finish_lines()
        elif isinstance(event, events.AttemptEnded | events.StageStarted):
            for key in filter(self._is_whole, sorted(self._unfinished)):
                self._unfinished.pop(key).finish()
        if self.narrates and (text := narrate(self._state, event)):
            self.terminal.say(text)
        elif (
            self.marks_rounds
            and isinstance(event, events.AttemptStarted | events.StageStarted)
            and self._is_next(event)
        ):
            one = self._state.rounds[event.attempt]
            self.terminal.say(one.name + f" (attempt {one.attempt})" * (one.number != one.attempt))

    def finish_lines(self) -> None:
        for key in sorted(self._unfinished):
            self._unfinished.pop(key).finish()

    def flush(self) -> None:
        live = [self._unfinished[key] for key in sorted(self._unfinished)] if not self._style.pattern else []
        self.terminal.flush([row for one in live if self.terminal.redraws(one.fd) for row in one.live_rows()])

    def user_typed(self) -> None:
        """A prompt that has been answered stays on the screen as it is."""
        self.terminal.leave_live_rows()
        for key, writer in list(self._unfinished.items()):
            if self.terminal.redraws(writer.fd):
                self._unfinished.pop(key).forget_partial()

    def _is_whole(self, key: tuple[int, int, int]) -> bool:
        """Whether that stream is over and all here. Word of an exit may overtake the rank's last lines."""
        rank, writer = self._state.rank(*key[:2]), self._writers[key]
        if not (rank and rank.exit and writer and self._state.rounds[key[0]].end):
            return False
        return writer.end >= sum(rank.exit.written[key[2] : key[2] + 1]) - self._state.lost[key]

    def _is_next(self, event: events.AttemptStarted | events.StageStarted) -> bool:
        """Whether it begins an attempt after the first."""
        return event.attempt > (self._state.rounds[-1].first_attempt if isinstance(event, events.StageStarted) else 0)

    def _writer(self, attempt: int, rank: int, stream: int) -> LineWriter | None:
        showing = HIDDEN if stream == RESULT else self._showing(attempt, rank, stream)
        if showing == HIDDEN:
            return None
        fd = OUT if stream == STDOUT else ERR
        label = ""
        if showing == LABELLED:
            member = self._state.rank(attempt, rank)
            name = plain(member.host) if member and member.is_wrapper else str(rank)
            padding = " " * (1 + len(str(len(self._state.ranks) - 1)) - len(name)) if self._state.ranks else ""
            colour = 2 if rank >= WRAPPER else _RANK_COLOURS[rank % len(_RANK_COLOURS)]
            label = self.terminal.colour(fd, colour, f"[{name}]") + (padding or " ")
        return LineWriter(
            self.terminal, fd, label, self._style, partial(self._follower.reader.read, attempt, rank, stream)
        )
