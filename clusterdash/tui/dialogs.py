"""Dialogs: a question, a line of text, a choice from a list, and a page to read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widgets import Input

from clusterdash.errors import ClusterdashError
from clusterdash.tui.base import dashboard
from clusterdash.tui.paint import Row, Span, fit, spread, wrapped
from clusterdash.tui.widgets import Bar, Rows, Sheet, set_titles
from clusterdash.tuples import NamedTuple


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "dismiss", priority=True)]

    def __init__(self, heading: str, footnote: str = "esc closes") -> None:
        super().__init__()
        self._heading, self._footnote = heading, footnote

    def compose(self) -> ComposeResult:
        self.app.clear_notifications()  # they would cover the buttons
        with Vertical(classes="dialog") as box:
            yield from self.compose_body()
        set_titles(box, [Span(self._heading, "primary bold")], [Span(self._footnote, "muted")])

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and self.is_active:
            self.dismiss()

    def finish(self, then: Callable[[], object]) -> None:
        """Close, and only then act: the action may open another dialog."""
        app = dashboard(self)
        if self.is_active:
            self.dismiss()
            with app.complaining():
                then()


class Answer(NamedTuple):
    key: str
    label: str
    act: Callable[[], object]
    destroys: bool = False


class Question(Dialog):
    """Enter takes the marked answer, which at first is never one that destroys."""

    def __init__(self, heading: str, text: str, answers: Sequence[Answer]) -> None:
        super().__init__(heading, "")
        self._text = text
        self._answers = [*answers, Answer("esc", "Cancel", lambda: None)]
        self._marked = next(number for number, answer in enumerate(self._answers) if not answer.destroys)

    def compose_body(self) -> ComposeResult:
        yield Sheet(lambda width: wrapped(self._text, width), focusable=False)
        yield Bar(self._buttons, classes="buttons")

    def on_key(self, event: events.Key) -> None:
        if step := {"left": -1, "shift+tab": -1, "right": 1, "tab": 1}.get(event.key):
            self._marked = (self._marked + step) % len(self._answers)
            self.query_one(Bar).redraw()
        elif event.key == "enter":
            self.action_answer(self._marked)
        elif event.character in (letters := [answer.key for answer in self._answers]):
            self.action_answer(letters.index(event.character))
        else:
            return
        event.stop()

    def action_answer(self, number: int) -> None:
        self.finish(self._answers[number].act)

    def _buttons(self, width: int) -> Row:
        row = []
        for number, answer in enumerate(self._answers):
            colour, click = "error" if answer.destroys else "primary", f"answer({number})"
            if number == self._marked:
                row += [Span(" "), Span(f"▸{answer.key} {answer.label} ", f"{colour} badge", click)]
            else:
                row += [Span(" "), Span(f" {answer.key}", f"{colour} bold on-panel", click)]
                row.append(Span(f" {answer.label} ", "on-panel", click))
        return spread([], row, width)


class Prompt(Dialog):
    """`accept` may raise an error meant for users: it is shown, and the text stays to be fixed.

    It may also return a function, which is called once the prompt has closed.
    """

    AUTO_FOCUS = "Input"

    def __init__(
        self,
        heading: str,
        accept: Callable[[str], object],
        *,
        hint: str = "",
        value: str = "",
        repeats: bool = False,
        password: bool = False,
        suggester: Suggester | None = None,
    ) -> None:
        super().__init__(heading, "")
        self._accept, self._hint, self._repeats, self._error = accept, hint, repeats, ""
        self._input = Input(value, password=password, compact=True, suggester=suggester)
        self._input.cursor_blink = False
        self._note = Sheet(self._note_rows, focusable=False)

    def compose_body(self) -> ComposeResult:
        yield self._input
        yield self._note
        buttons = [
            Span("▸enter OK ", "primary badge", "accept"),
            Span(" "),
            Span(" esc Cancel ", "on-panel", "dismiss"),
        ]
        yield Bar(lambda width: spread([], buttons, width), classes="buttons")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.action_accept()

    def action_accept(self) -> None:
        try:
            then, self._error = self._accept(self._input.value), ""
        except ClusterdashError as error:
            self._error = str(error)
        else:
            if not self._repeats:
                self.finish(then if callable(then) else lambda: None)
                return
            self._input.clear()
        self._note.redraw()

    def _note_rows(self, width: int) -> list[Row]:
        return wrapped(f"✗ {self._error}", width, "error") if self._error else wrapped(self._hint, width, "muted")


class PromptLine(Prompt):
    """At the foot of the screen, so that the logs stay in sight."""

    def compose(self) -> ComposeResult:
        label = Bar(lambda width: [Span(f" {self._heading} ", "primary badge")])
        label.styles.width = len(self._heading) + 3
        with Vertical(classes="foot"):
            yield Horizontal(label, self._input)
            yield self._note


class Item(NamedTuple):
    label: str
    detail: str
    act: Callable[[], object]
    note: str = ""  # at the right edge


class _Items(Rows, can_focus=False):
    has_cursor = True

    def __init__(self, items: Sequence[Item], moved: Callable[[Item], None]) -> None:
        super().__init__()
        self.items, self._moved = items, moved
        self._label_width = max((len(item.label) for item in items), default=0) + 2

    @property
    def shows_cursor(self) -> bool:
        return True

    def count(self) -> int:
        return len(self.items)

    def heading(self, width: int) -> Row:
        return [Span("nothing matches")]

    def lay_out(self, width: int) -> None:
        self.has_heading = not self.items

    def row(self, number: int, width: int) -> Row:
        item = self.items[number]
        left = [Span(fit(item.label, min(self._label_width, width * 2 // 3))), Span(item.detail, "muted")]
        return spread(left, [Span(f" {item.note} ", "accent bold")], width)

    def cursor_moved(self) -> None:
        super().cursor_moved()
        if self.items:
            self._moved(self.items[self.cursor])

    def clicked(self, twice: bool) -> None:
        self.post_message(self.Chosen())


class Picker(Dialog):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"move({rows})", priority=True)
        for key, rows in (("up", -1), ("down", 1), ("pageup", -10), ("pagedown", 10))
    ]

    def __init__(
        self, heading: str, items: Sequence[Item], *, start: int = 0, moved: Callable[[Item], None] = lambda item: None
    ) -> None:
        super().__init__(heading, "enter chooses · esc cancels")
        self._all = items
        self._list = _Items(items, moved)
        self._list.cursor = start
        self._list.styles.height = max(1, min(len(items), 14))

    def compose_body(self) -> ComposeResult:
        field = Input(placeholder="type to narrow the list", compact=True)
        field.cursor_blink = False
        yield field
        yield self._list

    def on_input_changed(self, event: Input.Changed) -> None:
        typed = event.value.lower().strip()
        if not typed and self._list.items is self._all:
            return
        found = [one for one in self._all if all(w in f"{one.label} {one.detail}".lower() for w in typed.split())]
        self._list.items = sorted(found, key=lambda one: _distance(typed, one.label.lower()))
        self._list.redraw()
        self._list.move_to(0)

    def action_move(self, rows: int) -> None:
        self._list.move_by(rows)

    def on_input_submitted(self) -> None:
        self.on_rows_chosen()

    def on_rows_chosen(self) -> None:
        if self._list.items:
            self.finish(self._list.items[self._list.cursor].act)


def _distance(typed: str, label: str) -> tuple[bool, ...]:
    return label != typed, not label.startswith(typed), typed not in label


class Page(Dialog):
    """Something to read. With `copies`, c puts that text on the clipboard."""

    AUTO_FOCUS = "Sheet"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter,question_mark", "dismiss"), Binding("c", "copy")]

    def __init__(self, heading: str, draw: Callable[[int], Sequence[Row]], copies: tuple[str, str] | None = None):
        super().__init__(heading, (f"c copies {copies[0]} · " if copies else "") + "esc closes")
        self._draw, self._copies = draw, copies

    def compose_body(self) -> ComposeResult:
        yield Sheet(self._draw)

    def action_copy(self) -> None:
        if self._copies:
            self.app.copy_to_clipboard(self._copies[1])
            dashboard(self).say(f"Copied {self._copies[0]}.")
