"""One log pane: it draws a pager's page, and a scrollbar."""

from __future__ import annotations

import random
import re
import textwrap
import time

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from clusterdash.protocol.wire import STDERR, WRAPPER
from clusterdash.runs.views.lines import Line, Match, Source
from clusterdash.text import fold_numbers, plain
from clusterdash.tui.base import dashboard
from clusterdash.tui.logs.pager import Pager, Piece
from clusterdash.tui.paint import Palette, Span, fit, width_of
from clusterdash.tuples import NamedTuple

ERRORS = re.compile(
    r"Traceback \(most recent call last\)|\b\w*(?:Error|Exception)(?::|$)|\b(?:ERROR|FATAL|CRITICAL)\b"
    r"|Segmentation fault|NCCL WARN|[Oo]ut of memory|\b(?:error|fatal|panic):",
    re.MULTILINE,
)
_NOT_FINITE = re.compile(r"(?i)(?<=[=: ])-?(?:nan|inf)\b")
_RANK_LOOKS = ("primary", "secondary", "accent", "success")
_FOLD_LABEL = 18
_CLUES = ("error", "exception", "traceback", "fatal", "critical", "fault", "nccl warn", "memory", "panic", "nan", "inf")
_WHEEL = 3
_FLOOD = 3  # whole pages in a row that were new
_REST = 0.6  # seconds between two pages of a flood


class Looks(NamedTuple):
    wrap: bool = False
    timestamps: bool = False
    labels: str = ""  # "rank" when merged, "ranks" when folded
    world_size: int = 1
    wrappers: tuple[str, ...] = ()  # their hosts
    highlight: Match | None = None
    shift: int = 0  # columns scrolled to the right


class LogPane(Widget):
    class Picked(Message):
        def __init__(self, pane: LogPane, twice: bool) -> None:
            super().__init__()
            self.pane, self.twice = pane, twice

    class Moved(Message):
        """Its pager has work to do."""

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.pager: Pager | None = None
        self.rank: int | None = None
        self.placeholder = ""
        self._looks = Looks()
        self._page: list[Piece] = []
        self._thumb = range(0)
        self._drawn: object = None
        self._strips: dict[Piece, Strip] = {}
        self._cut: set[Piece] = set()  # those that go on past the right edge
        self._dragging = False
        self._palette, self._base, self._width = palette, Style(), 0
        self._turnovers, self._rests_until = 0, 0.0

    def show(self, source: Source) -> None:
        self.pager = Pager(source, self._split, max(1, self.size.height))
        self._turnovers, self._rests_until = 0, 0.0

    def restyle(self, looks: Looks) -> None:
        before, self._looks = self._looks, looks
        if looks != before:
            self._strips.clear()
            if self.pager and (looks.wrap or before.wrap):
                self.pager.reload()

    def work(self, deadline: float) -> bool:
        if not self.pager or not self.size.height:
            return False
        resting = self.pager.following and not self.pager.busy and time.monotonic() < self._rests_until
        more = not resting and self.pager.work(deadline)
        page = self.pager.page()
        thumb = self._thumb if resting else self._thumb_rows(self.pager, page)
        drawn = page, thumb, self._looks, self.pager.found, self.placeholder
        if drawn != self._drawn and (page or not self.pager.busy):
            self._pace(bool(page and self._page and page[0].line.place > self._page[-1].line.place))
            self._drawn, self._page, self._thumb = drawn, page, thumb
            self._strips = {piece: self._strips[piece] for piece in page if piece in self._strips}
            self._cut.intersection_update(page)
            for piece in page if self._looks.highlight else ():  # here, where a pattern that never ends is caught
                self._strip(piece)
            self.refresh()
        return more

    def page_text(self) -> str:
        return "\n".join(plain(piece.line.text) for piece in self._page if piece is self._page[0] or not piece.start)

    def on_resize(self) -> None:
        self._check_colours()
        self._rests_until = 0.0
        if self.pager:
            self.pager.resize(max(1, self.size.height))
            if self._looks.wrap:
                self.pager.reload()
        self.post_message(self.Moved())

    def render_lines(self, crop: Region) -> list[Strip]:
        self._check_colours()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, width = self._palette, self._width
        if y < len(self._page):
            strip = self._strip(self._page[y])
            if self.pager and self._page[y].line.place == self.pager.found:
                strip = Strip(Segment.apply_style(strip, post_style=palette["underline"]), width)
            strip = self._with_selection(strip, y).apply_offsets(0, y)
        else:
            lines = [] if self._page else textwrap.wrap(self.placeholder, max(1, width - 4))
            at = y - (self.size.height - len(lines) + 1) // 2
            text = lines[at] if 0 <= at < len(lines) else ""
            strip = palette.strip([Span(text.center(width), "muted")], width, self._base)
        edge = Segment("▐" if y in self._thumb else " ", self._base + palette["muted" if self._dragging else "faint"])
        if y < len(self._page) and self._page[y] in self._cut:
            mark = Segment("…", self._base + palette["muted"])
            if y not in self._thumb:
                return Strip([*strip, mark], width + 1)
            strip = Strip([*strip.crop(0, width - 1), mark], width)
        return Strip([*strip, edge], width + 1)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        return selection.extract("\n".join(self._strip(piece).text.rstrip() for piece in self._page)), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # Textual would select the whole pane on a double click
        self.post_message(self.Picked(self, event.chain == 2))

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_WHEEL)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_WHEEL)

    def scroll_rows(self, rows: int) -> None:
        if self.pager:
            self.pager.scroll(rows)
            self.post_message(self.Moved())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self._thumb and event.x >= self.gutter.left + self.size.width - 1:
            self._dragging = True
            self.capture_mouse()
            self._drag_to(event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging:
            self._drag_to(event.y)

    def on_mouse_up(self) -> None:
        self._dragging = False
        self.release_mouse()

    def _drag_to(self, y: int) -> None:
        assert self.pager
        self.screen.clear_selection()
        share = (y - self.gutter.top) / max(1, self.size.height - 1)
        low, high = self.pager.source.span()
        if share >= 1:
            self.pager.follow()
        else:
            self.pager.jump(self.pager.source.place_at(low + max(0.0, share) * (high - low)))
        self.post_message(self.Moved())

    def _thumb_rows(self, pager: Pager, page: list[Piece]) -> range:
        if not page or (pager.shows_start and pager.shows_end):
            return range(0)
        (low, high), height = pager.source.span(), self.size.height
        first, last = ((piece.line.progress - low) / max(1, high - low) * height for piece in (page[0], page[-1]))
        length = max(1, min(height - 1, round(last - first)))
        top = height - length if pager.shows_end else 0 if pager.shows_start else min(height - length, round(first))
        return range(top, top + length)

    def _with_selection(self, strip: Strip, y: int) -> Strip:
        if not self.text_selection or not (span := self.text_selection.get_span(y)):
            return strip
        start, stop = span[0], strip.cell_length if span[1] < 0 else span[1]
        marked = Segment.apply_style(strip.crop(start, stop), post_style=self._palette["on-cursor"])
        return Strip([*strip.crop(0, start), *marked, *strip.crop(stop)], strip.cell_length)

    def _split(self, line: Line) -> list[Piece]:
        if not self._looks.wrap:
            return [Piece(line)]
        pieces, start = [], 0
        for part in chop_cells(_styled(line).plain, max(8, self.size.width - 1 - width_of(self._gutter(line)))):
            pieces.append(Piece(line, start, start + len(part)))
            start += len(part)
        return pieces or [Piece(line)]

    def _gutter(self, line: Line) -> list[Span]:
        looks, spans = self._looks, []
        if looks.timestamps:
            stamp = time.strftime("%H:%M:%S", time.localtime(line.time))
            spans.append(Span(f"{stamp}.{int(line.time % 1 * 1000):03} ", "muted"))
        if looks.labels == "rank" and line.rank >= WRAPPER:
            spans.append(Span("".join(looks.wrappers[line.rank - WRAPPER :][:1]) + " ", "muted"))
        elif looks.labels == "rank":
            look = _RANK_LOOKS[line.rank % len(_RANK_LOOKS)]
            spans.append(Span(f"{line.rank:>{len(str(looks.world_size - 1))}} ", look))
        elif looks.labels == "ranks":
            spans.append(_fold_label(line, looks.world_size, max(_FOLD_LABEL, self.size.width // 7)))
        return [*spans, Span("┃", "warning") if line.stream == STDERR else Span("│" if spans else " ", "faint")]

    def _strip(self, piece: Piece) -> Strip:
        if piece not in self._strips:
            gutter = self._gutter(piece.line)
            if piece.start:
                gutter = [Span(" " * (width_of(gutter) - 1)), gutter[-1]]
            indent, whole = min(self._width, width_of(gutter)), self._body(piece)
            room = self._width - indent
            shift = 0 if self._looks.wrap else self._looks.shift or self._shift_to_match(whole, room)
            if shift and not self._looks.shift:
                gutter = [*gutter[:-1], Span("…", "muted")]
            (self._cut.add if whole.cell_length > shift + room else self._cut.discard)(piece)
            body = whole.crop_extend(shift, shift + room, self._base)
            self._strips[piece] = Strip([*self._palette.strip(gutter, indent, self._base), *body], self._width)
        return self._strips[piece]

    def _shift_to_match(self, body: Strip, room: int) -> int:
        """A line whose match lies out of sight is moved to show it."""
        found = self._looks.highlight and self._looks.highlight.pattern.search(body.text)
        if not found or cell_len(body.text[: found.end()]) <= room:
            return 0
        return max(0, cell_len(body.text[: found.start()]) - room // 2)

    def _body(self, piece: Piece) -> Strip:
        raw, highlight = piece.line.text, self._looks.highlight
        if raw.isprintable() and not highlight and not any(clue in raw.lower() for clue in _CLUES):
            return Strip([Segment(raw[piece.start : piece.stop], self._base)])
        text = _styled(piece.line)
        if not text.spans:
            text.highlight_regex(ERRORS, self._palette["error bold"])
            text.highlight_regex(_NOT_FINITE, self._palette["error bold"])
        for found in highlight.pattern.finditer(text.plain) if highlight else ():
            text.stylize(self._palette["warning badge"], *found.span())
        text = text[piece.start : piece.stop] if piece.stop else text
        return Strip(text.render(self.app.console)).apply_style(self._base)

    def _check_colours(self) -> None:
        """Textual works these out anew at each use, which would take longer than the drawing."""
        now = dashboard(self).palette, self.rich_style, max(0, self.size.width - 1)
        if now != (self._palette, self._base, self._width):
            self._palette, self._base, self._width = now
            self._strips.clear()

    def _pace(self, turned_over: bool) -> None:
        """Pages that fly by cannot be read. Showing fewer of them leaves the time to the user's keys."""
        self._turnovers = self._turnovers + 1 if turned_over else 0
        if self._turnovers >= _FLOOD:
            self._rests_until = time.monotonic() + _REST * random.uniform(0.7, 1.3)  # so that panes take turns


def _styled(line: Line) -> Text:
    text = Text.from_ansi(line.text, end="") if "\x1b" in line.text else Text(line.text, end="")
    text.expand_tabs(8)
    return text


def _fold_label(line: Line, world_size: int, width: int) -> Span:
    number = len(line.ranks)
    if number == world_size:
        return Span(fit(f"  all {world_size:,} ranks" if number > 1 else "  rank 0", width), "muted")
    label = f"rank{'s' * (number > 1)} {fold_numbers(line.ranks)}"
    if len(label) > width - 3 and number > world_size / 2:
        label = "all but " + fold_numbers(set(range(world_size)).difference(line.ranks))
    odd = number <= world_size / 4
    return Span(fit(("▸ " if odd else "  ") + label, width - 1) + " ", "warning bold" if odd else "primary")
