"""One cell a rank, grouped by host."""

from collections import Counter

from clusterdash.hosts.names import fold
from clusterdash.runs.state import RankState
from clusterdash.text import fold_numbers
from clusterdash.tui.feed import Feed
from clusterdash.tui.logs.area import LogArea
from clusterdash.tui.paint import STATES, Row, Span, fit, width_of
from clusterdash.tui.widgets import Rows, set_titles

_MAX_NAME = 16
_ALARMING = ("failed", "lost", "paused", "suspect", "debugger")


class RankMap(Rows, can_focus=False):
    def __init__(self, feed: Feed, logs: LogArea) -> None:
        super().__init__(id="map", classes="box")
        self._feed, self._logs = feed, logs
        self._rows: list[Row] = []
        self._revealed: tuple[int, int | None] = 0, None  # the selected rank, and the first in trouble

    def fingerprint(self) -> object:
        return self._feed.revision, self._logs.round, self._logs.selected, self.screen.size

    def count(self) -> int:
        return len(self._rows)

    def row(self, number: int, width: int) -> Row:
        return self._rows[number]

    def lay_out(self, width: int) -> None:
        shown, most_rows = self._logs.round, max(2, (self.screen.size.height - 4) * 2 // 7)
        if shown:
            hosts = list(shown.ranks_by_host.items())
            # The roomiest way that fits: spaced cells, then close ones, then no names.
            for named, gap in ((True, " "), (True, ""), (False, "")):
                if self._rows_needed(hosts, named, gap, width) <= (1 if gap and len(shown.ranks) > 128 else most_rows):
                    break
            names = min(_MAX_NAME, max(len(host) for host, _ in hosts))
            groups = [self._group(fit(host, names) + " " if named else "", ranks, gap) for host, ranks in hosts]
            self._rows = _flow(groups, width, 2 if named else 1)
        else:
            hosts_by_state = {
                host.state: self._feed.state.hosts_in(host.state) for host in self._feed.state.hosts.values()
            }
            groups = [[_glyph(state, f" {state}: "), Span(fold(names))] for state, names in hosts_by_state.items()]
            none = "Slurm has not picked them yet" if self._feed.state.is_pending else "none"
            self._rows = _flow(groups or [[Span(none, "muted")]], width, 3)
        if (height := min(most_rows, max(1, len(self._rows))) + 2) != self.outer_size.height:
            self.styles.height = height
        self._summarise()
        states = map(self._state_of, shown.members if shown else ())
        notable = self._logs.selected, next((at for at, state in enumerate(states) if state in _ALARMING), None)
        for rank, before in zip(notable, self._revealed, strict=True):
            if rank not in (before, None):
                click = f"select({rank})"
                row = next((n for n, row in enumerate(self._rows) if any(span.action == click for span in row)), 0)
                self.call_after_refresh(self.reveal, row)
        self._revealed = notable

    def _rows_needed(self, hosts: list[tuple[str, list[RankState]]], named: bool, gap: str, width: int) -> int:
        name = min(_MAX_NAME, max(len(host) for host, _ in hosts)) + 3 if named else 1
        widest = name + max(len(ranks) for _, ranks in hosts) * (1 + len(gap))
        return -(-len(hosts) // max(1, (width + 2) // widest)) * -(-widest // (width + 2))

    def _state_of(self, rank: RankState) -> str:
        host = self._feed.state.hosts.get(rank.host)
        unheard = host and host.state in ("unreachable", "suspect") and rank.state in ("running", "starting")
        waits = self._logs.round and rank.rank in self._logs.round.prompts
        if self._feed.state.is_paused(rank):
            return "paused"
        return "suspect" if unheard else "debugger" if waits else rank.state

    def _group(self, name: str, ranks: list[RankState], gap: str) -> list[Span]:
        states = list(map(self._state_of, ranks))
        alarm = next((state for state in _ALARMING if state in states), None)
        places = [self._logs.place_of(rank.rank) for rank in ranks]
        spans = [Span(name, STATES[alarm][1] + " bold" if alarm else "muted", f"select({places[0]})")]
        for rank, place, state in zip(ranks, places, states, strict=True):
            glyph, look = STATES[state]
            look += " underline on-cursor" if place == self._logs.selected else " bold" * (state in _ALARMING)
            cell = Span("$" if rank.is_wrapper else glyph, look, f"select({place})")
            spans += [cell, *[Span(gap, "", cell.action)] * len(gap)]
        return spans

    def _summarise(self) -> None:
        shown = self._logs.round
        if not shown:
            set_titles(self, [Span("hosts", "bold")])
            return
        states = list(map(self._state_of, shown.ranks))
        title = [
            Span("ranks", "bold"),
            Span("  to come from the command's launcher" * (not states and not shown.end), "muted"),
        ]
        for state, number in sorted(Counter(states).items(), key=lambda pair: pair[0] not in _ALARMING):
            which = fold_numbers(rank for rank, own in enumerate(states) if own == state) if state in _ALARMING else ""
            text = f" {number:,} {state}" + (f" ({fit(which, 14).rstrip()})" if which else "")
            title += [Span("  "), _glyph(state, text)]
        set_titles(self, title)


def _glyph(state: str, text: str) -> Span:
    glyph, look = STATES.get(state, STATES["suspect"])
    return Span(glyph + text, look)


def _flow(groups: list[list[Span]], width: int, gap: int) -> list[Row]:
    """Groups side by side, each kept on one row unless it is wider than that."""
    rows: list[list[Span]] = [[]]
    used = 0
    for group in groups:
        size = width_of(group)
        for part in [group] if size <= width else [[span] for span in group]:
            size = width_of(part)
            if used and used + size > width:
                rows.append([])
                used = 0
            rows[-1] += part
            used += size
        rows[-1].append(Span(" " * gap))
        used += gap
    return list(rows)
