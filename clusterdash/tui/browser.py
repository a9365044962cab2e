"""Earlier and live runs: to open, replay or run again."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from clusterdash.text import count
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.launch.runlist import RunList, command_of
from clusterdash.tui.paint import Row, Span, wrapped
from clusterdash.tui.widgets import Bar, Sheet, boxed


class BrowserScreen(Screen[None]):
    AUTO_FOCUS = "#runs"
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss"), *keys.bindings("Browser")]
    key_groups = ("Runs", "Browser")

    def __init__(self) -> None:
        super().__init__(classes="browser")
        self._list = RunList()

    def compose(self) -> ComposeResult:
        yield Bar(self._header, id="header")
        yield boxed(self._list, "runs, newest first")
        yield boxed(Sheet(self._about, id="about", focusable=False), "this run")
        hints = ["open_run", "replay_run", "repeat_run", "edit_run", "new_job", "palette", "cluster"]
        yield Bar(lambda width: dashboard(self).key_bar(self, hints, width), id="keys")

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self._redraw)

    def action_new_job(self) -> None:
        dashboard(self).edit_job({})

    def _redraw(self) -> None:
        for widget in (self._list, self.query_one(Sheet), *self.query(Bar)):
            widget.redraw()

    def _header(self, width: int) -> Row:
        total = Span(f" {count(self._list.count(), 'run')} ", "bold")
        return [Span(" clusterdash ", "primary badge"), total, Span(" esc goes back", "muted", "dismiss")]

    def _about(self, width: int) -> list[Row]:
        if not (run := self._list.run):
            return wrapped("Try `clusterdash demo`, or start a new job.", width, "muted")
        state = run.state
        trouble = (state.finished and state.finished.error) or (state.verdict and state.verdict["summary"]) or ""
        rows = [[Span(f"{state.id}  ", "muted"), Span(command_of(run))], *wrapped(trouble, width, "error")]
        return rows[:3]
