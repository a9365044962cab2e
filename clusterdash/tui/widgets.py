"""The two widgets that most of the dashboard is made of: a clickable line, and rows drawn on demand."""

from collections.abc import Callable, Sequence
from typing import ClassVar
from weakref import WeakKeyDictionary

from rich.style import Style as RichStyle
from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.paint import Palette, Row, Span, one_line, span_at

# What each widget was last given, since setting a title repaints it.
_titles: WeakKeyDictionary[Widget, tuple[Row, Row, Palette]] = WeakKeyDictionary()


def set_titles(widget: Widget, title: Row, subtitle: Row = ()) -> None:
    """Border titles, which Textual would parse as markup if they were strings."""
    palette = dashboard(widget).palette
    if _titles.get(widget) != (title, subtitle, palette):
        _titles[widget] = title, subtitle, palette
        widget.border_title, widget.border_subtitle = (
            Content.assemble(
                *((one_line(span.text), Style.from_rich_style(palette[span.look + " foreground"])) for span in row)
            )
            for row in (title, subtitle)
        )


class Bar(Widget):
    """One line, drawn by a function of the width."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], Row], id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._row: Row = ()
        self._fresh_for = 0  # the width for which the row was just made

    def redraw(self) -> None:
        if self.size.width and (row := self._draw(self.size.width)) != self._row:
            self._row, self._fresh_for = row, self.size.width
            self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._fresh_for != self.size.width:
            self._row = self._draw(self.size.width)
        self._fresh_for = 0
        return dashboard(self).palette.strip(self._row, self.size.width, self.rich_style)

    async def on_click(self, event: events.Click) -> None:
        if (span := span_at(self._row, event.x - self.gutter.left)) and span.action:
            await dashboard(self).perform(span.action)


class Rows(ScrollView, can_focus=True):
    """A scrolling list that draws only what is in sight. Subclasses give `count` and `row`."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings("Moving")
    ALLOW_SELECT = False
    has_cursor = False
    has_heading = False

    class Chosen(Message):
        """The row under the cursor was clicked."""

    def __init__(self, id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.cursor = 0
        self._drawn: object = None
        self._base = RichStyle()

    def count(self) -> int:
        raise NotImplementedError

    def row(self, number: int, width: int) -> Row:
        raise NotImplementedError

    def heading(self, width: int) -> Row:
        return ()

    def lay_out(self, width: int) -> None:
        """Prepare the rows."""

    def fingerprint(self) -> object:
        """What the rows depend on: they are drawn again only when it changes."""
        return object()

    def cursor_moved(self) -> None:
        self.refresh()

    @property
    def row_width(self) -> int:
        return max(1, self.scrollable_content_region.width - self.has_cursor)

    def redraw(self) -> None:
        drawn = self.fingerprint(), self.row_width, self.size.height, dashboard(self).palette
        if self.size.width and drawn != self._drawn:
            self._drawn = drawn
            self.lay_out(self.row_width)
            self.cursor = max(0, min(self.cursor, self.count() - 1))
            height = self.count() + self.has_heading
            if height != self.virtual_size.height:
                self.virtual_size = Size(1, height)
                self.call_after_refresh(self.redraw)  # a scrollbar may have come or gone
            self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style  # slow to work out for each line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, base, number = dashboard(self).palette, self._base, self._number_at(y)
        if self.has_heading and not y:
            row, base = self.heading(self.row_width), base + palette["muted bold"]
        else:
            row = self.row(number, self.row_width) if number < self.count() else ()
        if self.has_cursor:
            current = number == self.cursor < self.count() and (y or not self.has_heading) and self.shows_cursor
            row = [Span("▌" if current else " ", "primary"), *row]
            base += palette["on-cursor" if current else ""]
        return palette.strip(row, self.size.width, base)

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus

    def move_to(self, number: int) -> None:
        if not self.has_cursor:
            self.scroll_to(y=number, animate=False, immediate=True)
            return
        self.cursor = max(0, min(number, self.count() - 1))
        self.reveal(self.cursor)
        self.cursor_moved()

    def reveal(self, number: int) -> None:
        self.scroll_to_region(Region(0, number, 1, 1 + self.has_heading), animate=False, immediate=True, force=True)

    def move_by(self, rows: int) -> None:
        self.move_to((self.cursor if self.has_cursor else self.scroll_offset.y) + rows)

    def action_up(self) -> None:
        self.move_by(-1)

    def action_down(self) -> None:
        self.move_by(1)

    def action_previous_page(self) -> None:
        self.move_by(1 - self.size.height)

    def action_next_page(self) -> None:
        self.move_by(self.size.height - 1)

    def action_top(self) -> None:
        self.move_to(0)

    def action_bottom(self) -> None:
        self.move_to(self.count())

    async def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or at.y < self.has_heading or (number := self._number_at(at.y)) >= self.count():
            return
        if self.has_cursor:
            self.move_to(number)
        span = span_at(self.row(number, self.row_width), at.x - self.has_cursor)
        if span and span.action:
            await dashboard(self).perform(span.action)
        else:
            self.clicked(twice=event.chain > 1)

    def clicked(self, twice: bool) -> None:
        if twice:
            self.post_message(self.Chosen())

    def _number_at(self, y: int) -> int:
        return self.scroll_offset.y + y - self.has_heading


class Sheet(Rows):
    """Rows that are few enough to be made all at once, by a function of the width."""

    def __init__(
        self,
        draw: Callable[[int], Sequence[Row]],
        id: str | None = None,
        classes: str = "",
        *,
        focusable: bool = True,
        depends_on: Callable[[], object] = object,
    ) -> None:
        """`draw` is called again only when `depends_on` gives something new."""
        super().__init__(id, classes)
        self.can_focus = focusable
        self._draw, self._depends_on = draw, depends_on
        self._rows: Sequence[Row] = ()
        self._made_for: object = None

    def fingerprint(self) -> object:
        return self._rows_at(self.row_width) if self.size.width else ()

    def lay_out(self, width: int) -> None:
        if self.styles.is_auto_height and len(self._rows) != self.virtual_size.height:
            self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._draw(width))

    def count(self) -> int:
        return len(self._rows)

    def row(self, number: int, width: int) -> Row:
        return self._rows[number]

    def _rows_at(self, width: int) -> Sequence[Row]:
        if (wanted := (width, self._depends_on())) != self._made_for:
            self._made_for, self._rows = wanted, self._draw(width)
        return self._rows


def boxed[W: Widget](widget: W, title: str) -> W:
    widget.add_class("box")
    widget.border_title = Content.styled(title, "bold $foreground")
    return widget
