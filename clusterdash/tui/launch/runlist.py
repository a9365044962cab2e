"""The list of runs that the launch screen and the browser both show."""

import contextlib
import os
import shlex
import threading
import time
from typing import ClassVar

from textual.binding import BindingType

from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.names import fold
from clusterdash.runs import directory, slurm
from clusterdash.runs.directory import Run
from clusterdash.text import duration
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.feed import Replay
from clusterdash.tui.launch.again import edit_again, run_again
from clusterdash.tui.paint import Row, Span, fit, pad, state_span
from clusterdash.tui.widgets import Rows, Sheet

_ASK_SLURM_EVERY = 60.0
_REFRESH = 2.0


class RunList(Rows):
    """A run's events are read only when its row comes into sight."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings("Runs")
    has_cursor = has_heading = True

    def __init__(self) -> None:
        super().__init__(id="runs")
        self._paths: list[str] = []
        self._runs: dict[str, Run] = {}

    @property
    def run(self) -> Run | None:
        return self._load(self.cursor) if self._paths else None

    def on_mount(self) -> None:
        self.set_interval(_REFRESH, lambda: self.redraw() if self.screen.is_current else None)
        self.set_interval(_ASK_SLURM_EVERY, lambda: self._ask_slurm() if self.screen.is_current else None)
        self._ask_slurm()

    def _ask_slurm(self) -> None:
        """A job that it has ended has no engine to say so."""

        def ask(log_dir: str | None) -> None:
            with contextlib.suppress(ClusterdashError):
                slurm.bring_up_to_date(directory.paths(log_dir))

        threading.Thread(target=ask, args=[dashboard(self).log_dir], daemon=True).start()

    def lay_out(self, width: int) -> None:
        marked = self._paths[self.cursor] if self._paths else None
        self._paths = directory.paths(dashboard(self).log_dir)
        if self.has_focus and marked in self._paths:
            self.cursor = self._paths.index(marked)

    def count(self) -> int:
        return len(self._paths)

    def heading(self, width: int) -> Row:
        columns = f"{'STATE':<14}{'NAME':<17}{'STARTED':<13}{'TIME':>8} {'RANKS':>6}  HOSTS"
        return [Span(columns if self._paths else "No runs yet.")]

    def row(self, number: int, width: int) -> Row:
        run = self._load(number)
        state = run.state
        if not state.id:
            return [Span(f"{os.path.basename(run.path)} cannot be read", "muted")]
        condition = run.condition()
        ended = state.ended_at if state.finished else dashboard(self).clock()
        row = [
            state_span(condition, 14),
            Span(fit(state.name, 16) + " ", "bold"),
            Span(time.strftime("%b %d %H:%M ", time.localtime(state.started_at)), "muted"),
            Span(f"{duration(ended - state.started_at):>8} {len(state.ranks):>6,}  "),
            Span(fold(state.hosts), "muted"),
        ]
        return pad(row, width)

    def cursor_moved(self) -> None:
        super().cursor_moved()
        for sheet in self.screen.query("#about").results(Sheet):
            sheet.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not action.endswith("_run") or bool(self.run and self.run.state.id)

    def on_rows_chosen(self) -> None:
        self.action_open_run()

    def action_open_run(self) -> None:
        with dashboard(self).complaining():
            dashboard(self).open_run(self._paths[self.cursor])

    def action_replay_run(self) -> None:
        dashboard(self).show_feed(Replay(self._paths[self.cursor]))

    def action_repeat_run(self) -> None:
        from clusterdash.tui.dialogs import Answer, Question

        app, run = dashboard(self), self._load(self.cursor)
        text = f"{command_of(run)}\non {fold(run.state.hosts)}" + "\nThe first is still running." * (
            not run.state.finished
        )
        app.show(Question(f"Run {run.state.name} again?", text, [Answer("y", "Run", lambda: run_again(app, run))]))

    def action_edit_run(self) -> None:
        with dashboard(self).complaining():
            edit_again(dashboard(self), self._load(self.cursor))

    def _load(self, number: int) -> Run:
        run = self._runs.setdefault(self._paths[number], Run(self._paths[number]))
        if not run.state.finished:
            with contextlib.suppress(InputError):
                run.refresh()
        return run


def command_of(run: Run) -> str:
    return shlex.join(run.state.job.shown_command)
