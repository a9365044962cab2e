"""The Logs tab: as many panes as fit, and the keys that act on them."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message
from textual.widget import Widget

from clusterdash.errors import InputError
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs.state import RankState, RoundState
from clusterdash.runs.views.folding import FoldedLog
from clusterdash.runs.views.lines import START, Choice, Line, Log, Match
from clusterdash.runs.views.narration import describe_slurm_job
from clusterdash.text import count, signal_name
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.feed import Feed, LiveFeed
from clusterdash.tui.logs.pager import Pager
from clusterdash.tui.logs.pane import ERRORS, LogPane, Looks
from clusterdash.tui.logs.patterns import parse_match, time_limit
from clusterdash.tui.paint import Row, Span, state_span
from clusterdash.tui.rounds import outcome_of
from clusterdash.tui.widgets import set_titles

TILED, ZOOMED, MERGED, FOLDED = "tiled", "zoomed", "merged", "folded"
_SMALLEST_TILE = 52, 8
_MAX_COLUMNS, _MAX_ROWS = 3, 4
_SHIFT = 16
_MAX_COUNTED = 100_000


class LogArea(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings("Logs", "Moving")

    class Changed(Message):
        """A key changed what is shown: do not wait for the next tick."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(id="logs")
        self.feed = feed
        self.view = TILED
        self.selected = 0  # a place among the round's members: a rank, or after them a wrapper
        self.looks = Looks()
        self.only: Match | None = None
        self.stderr_only = False
        self._chosen_round: int | None = None  # None: the latest
        self._panes: list[LogPane] = []
        self._grid = 1, 1
        self._sources: dict[LogPane, object] = {}
        self._counting: Iterator[Line | None] | None = None
        self._matches: int | None = None

    def compose(self) -> ComposeResult:
        self._panes = [LogPane(dashboard(self).palette)]
        yield self._panes[0]

    @property
    def round(self) -> RoundState | None:
        rounds, chosen = self.feed.state.rounds, self._chosen_round
        return rounds[chosen] if chosen is not None and chosen < len(rounds) else self.feed.state.round

    @property
    def shown(self) -> list[LogPane]:
        return [pane for pane in self._panes if pane.display]

    @property
    def pane(self) -> LogPane:
        return next((pane for pane in self.shown if pane.rank == self.selected), self._panes[0])

    @property
    def pager(self) -> Pager:
        self._place_panes()
        assert self.pane.pager
        return self.pane.pager

    def modes(self) -> list[str]:
        """What is switched on, in words."""
        only = self.only and f"filter {'!' * self.only.inverted}{self.only.pattern.pattern[:20]}"
        earlier = self.round and self.round is not self.feed.state.round and self.round.name
        modes = (earlier, only, self.stderr_only and "stderr", self.looks.wrap and "wrap")
        return [mode for mode in modes if isinstance(mode, str)]

    def work(self, budget: float) -> bool:
        """Bring the panes up to date, as far as `budget` seconds allow. True if there is more to do."""
        self._place_panes()
        panes, more = self.shown, False
        try:
            with time_limit() if self.only or self.looks.highlight else contextlib.nullcontext():
                for pane in panes:
                    more |= pane.work(time.monotonic() + budget / len(panes))
                more = more or self._count_matches(time.monotonic() + budget)
        except InputError as error:
            dashboard(self).complain(str(error))
            self.only, self.looks, self._sources = None, self.looks._replace(highlight=None), {}
            return self.work(budget)
        for pane in panes:
            set_titles(pane, self._title(pane), self._subtitle(pane))
        return more

    def select(self, rank: int) -> None:
        size = len(self.round.members) if self.round else 1
        self.selected = rank % size
        self.view = self.view if self.view in (TILED, ZOOMED) else ZOOMED
        self._changed()

    def place_of(self, rank: int) -> int:
        return rank if rank < WRAPPER or not self.round else len(self.round.ranks) + rank - WRAPPER

    def show_first_error(self, rank: int | None) -> None:
        """In one rank's log, or among all."""
        self.view, self.selected = (MERGED, self.selected) if rank is None else (ZOOMED, self.place_of(rank))
        self.only, self.stderr_only = None, False
        self.pager.find(Match(ERRORS), backwards=False, origin=START)
        self._changed()

    def show_round(self, number: int) -> None:
        self._chosen_round = None if number == len(self.feed.state.rounds) - 1 else number
        self._changed()

    def go_back(self) -> bool:
        """Undo one thing. False if there was none."""
        if self.looks.highlight:
            self._search("")
        elif self.only:
            self.only = None
        elif self.view != TILED:
            self.view = TILED
        elif self._chosen_round is not None:
            self._chosen_round = None
        else:
            return False
        self._changed()
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("next_match", "previous_match"):
            return self.looks.highlight is not None
        if action == "attempt":
            return len(self.feed.state.rounds) > 1
        return action != "type" or self.feed.steerable

    def on_resize(self) -> None:
        self._changed()

    on_log_pane_moved = on_resize

    def on_log_pane_picked(self, message: LogPane.Picked) -> None:
        if message.pane.rank is not None:
            self.select(message.pane.rank)
            if message.twice:
                self.action_zoom()

    def action_zoom(self) -> None:
        self._switch(ZOOMED)

    def action_merge(self) -> None:
        self._switch(MERGED)

    def action_fold(self) -> None:
        self._switch(FOLDED)

    def action_wrap(self) -> None:
        self._restyle(self.looks._replace(wrap=not self.looks.wrap))

    def action_timestamps(self) -> None:
        self._restyle(self.looks._replace(timestamps=not self.looks.timestamps))

    def action_left(self) -> None:
        self._restyle(self.looks._replace(shift=max(0, self.looks.shift - _SHIFT)))

    def action_right(self) -> None:
        self._restyle(self.looks._replace(shift=self.looks.shift + _SHIFT))

    def action_stderr_only(self) -> None:
        self.stderr_only = not self.stderr_only
        self._changed()

    def action_up(self) -> None:
        self._scroll(-1)

    def action_down(self) -> None:
        self._scroll(1)

    def action_previous_page(self) -> None:
        self._scroll(-self.pager.height)

    def action_next_page(self) -> None:
        self._scroll(self.pager.height)

    def action_top(self) -> None:
        self.pager.jump(START)
        self._changed()

    def action_bottom(self) -> None:
        self.pager.follow()
        self._changed()

    def action_pause(self) -> None:
        following = self.pager.following
        for pane in self.shown:
            if pane.pager:
                pane.pager.pause() if following else pane.pager.follow()
        self._changed()

    def action_search(self) -> None:
        dashboard(self).ask_below("search", self._search, hint="a regular expression; Enter finds it")

    def action_filter(self) -> None:
        def keep_only(text: str) -> None:
            self.only = parse_match(text, may_invert=True)
            self._changed()

        dashboard(self).ask_below("filter", keep_only, hint="a regular expression; start with ! to hide what matches")

    def action_next_match(self, backwards: bool = False) -> None:
        if self.looks.highlight:
            self.pager.find(self.looks.highlight, backwards)
            self._changed()

    def action_previous_match(self) -> None:
        self.action_next_match(backwards=True)

    def action_attempt(self) -> None:
        from clusterdash.tui.dialogs import Item, Picker

        def item(shown: RoundState) -> Item:
            return Item(shown.name, outcome_of(shown)[1], lambda: self.show_round(shown.attempt))

        self.app.push_screen(Picker("Show the logs of", [item(one) for one in reversed(self.feed.state.rounds)]))

    def action_copy(self) -> None:
        text = self.screen.get_selected_text() or self.pane.page_text()
        self.app.copy_to_clipboard(text)
        self.screen.clear_selection()
        dashboard(self).say(f"Copied {count(len(text.splitlines()), 'line')}.")

    def action_type(self) -> None:
        feed, listeners, live = self.feed, self.feed.state.job.stdin, self.feed.state.round
        if live and live.prompts:  # go to a rank that waits in a debugger
            places = sorted(map(self.place_of, live.prompts))
            self._chosen_round = None
            self.select(self.selected if self.selected in places else places[0])
        member = live.members[min(self.selected, len(live.members) - 1)] if live else None
        ranks = [member.rank] if member and self.view in (TILED, ZOOMED) else None
        if listeners is not None and not (self.selected in listeners if ranks else listeners):
            dashboard(self).complain("This rank has no stdin. Launch with --stdin all to type to it.")
            return

        def send(text: str) -> None:
            if isinstance(feed, LiveFeed) and feed.follower.line:
                feed.follower.line.send_stdin(text.encode() + b"\n", ranks, echo=True)

        whom = member.name if member and ranks else "all ranks"
        dashboard(self).ask_below(f"stdin of {whom}", send, hint="Enter sends a line; Esc closes", repeats=True)

    def _search(self, text: str) -> None:
        match = parse_match(text)
        self.looks = self.looks._replace(highlight=match)
        pager = self.pager
        pager.found, pager.missed = None, False
        self._counting, self._matches = None, None
        if match:
            pager.find(match, backwards=pager.following)
            self._counting, self._matches = pager.source.walk(START, pager.source.end, False, match), 0
        self._changed()

    def _count_matches(self, deadline: float) -> bool:
        for line in self._counting or ():
            self._matches = (self._matches or 0) + bool(line)
            if self._matches >= _MAX_COUNTED:
                break
            if time.monotonic() > deadline:
                return True
        self._counting = None
        return False

    def _switch(self, view: str) -> None:
        self.view = TILED if self.view == view else view
        self._changed()

    def _restyle(self, looks: Looks) -> None:
        self.looks = looks
        self._changed()

    def _scroll(self, rows: int) -> None:
        self.pager.scroll(rows)
        self._changed()

    def _changed(self) -> None:
        self.post_message(self.Changed())

    def _place_panes(self) -> None:
        """Point the panes that fit at the ranks around the selected one."""
        shown = self.round
        size = len(shown.members) if shown else 1
        self.selected = min(self.selected, size - 1)
        columns, rows = self._fit(size) if self.view == TILED else (1, 1)
        if (columns, rows) != self._grid:
            self._grid = self.styles.grid_size_columns, self.styles.grid_size_rows = columns, rows
        first = self.selected - self.selected % (columns * rows)
        ranks = range(first, min(size, first + columns * rows)) if self.view in (TILED, ZOOMED) else [None]
        if missing := [LogPane(dashboard(self).palette) for _ in range(len(ranks) - len(self._panes))]:
            self._panes += missing
            self.mount_all(missing)
        looks = self.looks._replace(
            labels={MERGED: "rank", FOLDED: "ranks"}.get(self.view, ""),
            world_size=len(shown.ranks) if shown else 1,
            wrappers=tuple(wrapper.host for wrapper in shown.wrappers) if shown else (),
        )
        for number, pane in enumerate(self._panes):
            if pane.display != (number < len(ranks)):
                pane.display = number < len(ranks)
            if number < len(ranks):
                self._point(pane, shown, ranks[number])
                pane.restyle(looks)
                pane.set_class(pane.rank in (None, self.selected), "selected")

    def _fit(self, size: int) -> tuple[int, int]:
        columns = max(1, min(_MAX_COLUMNS, self.size.width // _SMALLEST_TILE[0], math.ceil(math.sqrt(size))))
        rows = max(1, min(_MAX_ROWS, self.size.height // _SMALLEST_TILE[1], math.ceil(size / columns)))
        return columns, rows

    def _point(self, pane: LogPane, shown: RoundState | None, rank: int | None) -> None:
        choice = Choice(shown.attempt if shown else 0, None, self.stderr_only)
        if rank is not None:
            member = shown.members[rank] if shown else None
            choice = choice._replace(attempt=member.attempt, rank=member.rank) if member else choice._replace(rank=0)
        wanted = choice, self.only, self.view == FOLDED, shown is None
        if self._sources.get(pane) != wanted:
            self._sources[pane], pane.rank = wanted, rank
            self._counting, self._matches = None, None
            if self.view == FOLDED:
                hosts = [one.host for one in shown.ranks] if shown else []
                pane.show(FoldedLog(self.feed.index, choice, self.only, hosts))
            else:
                pane.show(Log(self.feed.index, choice, self.only))
        if not shown:
            waiting = self.feed.state.host_wait or "waiting for the hosts"
            waiting = f"waiting for GPUs. {why}" if (why := self.feed.state.waiting_for) else waiting
            waiting = f"Slurm {describe_slurm_job(self.feed.state)}" if self.feed.state.is_pending else waiting
            pane.placeholder = "no rank was started" if self.feed.state.finished else waiting
        elif rank is not None and not shown.members[rank].ours:
            pane.placeholder = "another launcher runs this rank, and has its log"
        else:
            pane.placeholder = (
                "no line matches" if self.only else "nothing on stderr" if self.stderr_only else "no output"
            )

    def _title(self, pane: LogPane) -> Row:
        if not self.round:
            return [Span("logs", "muted")]
        if pane.rank is None:
            source = pane.pager and pane.pager.source
            partial = isinstance(source, FoldedLog) and not source.is_whole
            return [Span(f"all ranks, {self.view}", "primary bold"), Span(" (recent output)" * partial, "muted")]
        rank, chosen = self.round.members[pane.rank], pane.rank == self.selected
        name = Span(f"▸ {rank.name}", "primary bold") if chosen else Span(rank.name, "bold")
        waits = "debugger" if rank.rank in self.round.prompts else "paused" * self.feed.state.is_paused(rank)
        state = state_span(waits or rank.state)
        return [name, Span(f" {rank.host} ", "muted"), state._replace(text=state.text + _exit(rank))]

    def _subtitle(self, pane: LogPane) -> Row:
        pager, row = pane.pager, []
        if not pager:
            return ()
        if pager.busy and (self.only or not pager.following or self.looks.highlight):
            row.append(Span("searching… ", "accent"))
        elif pager.missed:
            row.append(Span("no match " if self.looks.highlight else "no error line ", "warning"))
        elif self._matches and pane is self.pane:
            more = "+" if self._counting or self._matches >= _MAX_COUNTED else ""
            row.append(Span(f"{self._matches:,}{more} matching ", "accent"))
        if pager.paused_at is not None and not self.feed.state.finished:
            new = pager.source.count_since(pager.paused_at)
            row.append(Span(f" paused, {count(new, 'new line')} " if new > 0 else " paused ", "warning badge"))
        return row


def _exit(rank: RankState) -> str:
    if rank.state != "failed" or not rank.exit or not rank.exit.status:
        return ""
    return f" ({signal_name(-rank.exit.status)})" if rank.exit.status < 0 else f" (status {rank.exit.status})"
