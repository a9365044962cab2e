"""The application: the ways between screens, and into and out of the dashboard."""

from __future__ import annotations

import asyncio
import gc
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.screen import Screen

from clusterdash.errors import ClusterdashError
from clusterdash.files import read_text
from clusterdash.hosts.read import parse_list
from clusterdash.job.options import Settings
from clusterdash.runs.client import control
from clusterdash.runs.client.follow import Follower
from clusterdash.runs.directory import Run
from clusterdash.tui.base import Dashboard

if TYPE_CHECKING:
    from clusterdash.job.model import Job
    from clusterdash.top.watcher import Watcher
    from clusterdash.tui.feed import Clock, Feed
    from clusterdash.tui.run.screen import RunScreen

WIDE = 140  # columns from which side panels are shown


class DashboardApp(Dashboard):
    TITLE = "clusterdash"
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE, "wide")]  # noqa: RUF012
    # Replaces the inherited binding. With priority and no id, it works in any widget and whatever keys.yaml says.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+q", "leave", show=False, priority=True)]

    def __init__(
        self, first: Callable[[], Screen[None]], *, log_dir: str | None = None, clock: Clock = time.time
    ) -> None:
        super().__init__(log_dir, clock)
        self.followers: list[Follower] = []  # of every run that was opened, in order
        self._first = first

    def get_default_screen(self) -> Screen[None]:
        screen = self._first()
        screen.add_class("wide" if self.size.width >= WIDE else "narrow")  # later, all would be styled twice
        return screen

    def on_mount(self) -> None:
        """Textual calls the base class's as well."""
        if not self.is_headless:
            for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
                asyncio.get_running_loop().add_signal_handler(number, self._handle_signal, number)

    def _fatal_error(self) -> None:
        """As Textual's, but without the values of variables, among which are the job's secrets."""
        # This overrides a private method, for want of a public one: see Textual's bound in pyproject.toml.
        self.panic(Text(traceback.format_exc()))

    def ask_below(self, label: str, accept: Callable[[str], None], *, hint: str, repeats: bool = False) -> None:
        from clusterdash.tui.dialogs import PromptLine

        self.push_screen(PromptLine(label, accept, hint=hint, repeats=repeats))

    def launch(self, job: Job, log_dir: str | None = None) -> None:
        line = control.launch(job, log_dir or self.log_dir, owner=False)
        self.launched[line.run.path] = job
        self._watch(Follower(line.run, line, resumes=True))

    def open_run(self, path: str) -> None:
        run = Run(path)
        self._watch(Follower(run, control.connect_or_resume(run), resumes=True))

    def show_feed(self, feed: Feed) -> None:
        self.push_screen(_run_screen(feed))

    def edit_job(self, settings: Settings, hosts_text: str = "") -> None:
        from clusterdash.tui.launch.screen import LaunchScreen

        self.push_screen(LaunchScreen(settings, hosts_text))

    def _watch(self, follower: Follower) -> None:
        self.followers.append(follower)
        self.show_feed(_live_feed(follower, self.clock))

    def _run_screens(self) -> list[RunScreen]:
        from clusterdash.tui.run.screen import RunScreen

        return [screen for screen in self.screen_stack if isinstance(screen, RunScreen)]

    def _handle_signal(self, number: int) -> None:
        ours = [one for one in self._run_screens() if one.feed.run.path in self.launched and one.feed.steerable]
        ours = [one for one in ours if not one.feed.state.job.submits]  # such a job must outlast a logout
        for screen in ours:
            if number == signal.SIGTERM:
                screen.feed.send({"type": "stop", "reason": "stopped", "grace": None})
                screen.when_finished = self.exit
            else:
                screen.feed.send({"type": "signal", "name": signal.Signals(number).name, "ranks": None})
        if number == signal.SIGTERM and not ours:
            self.exit()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.screen.has_class({"browse": "browser", "cluster": "top"}.get(action, "any"))

    def action_leave(self) -> None:
        """Screens with something to lose ask first, from the top down."""
        if self.screen.is_modal:
            self.screen.dismiss()
            return
        pending = list(self.screen_stack)

        def go_on() -> None:
            while pending:
                if ask := getattr(pending.pop(), "before_leaving", None):
                    ask(go_on)
                    return
            self.exit()

        go_on()

    def action_help(self) -> None:
        from clusterdash.tui.menus import show_help

        show_help(self)

    def action_palette(self) -> None:
        from clusterdash.tui.menus import show_palette

        show_palette(self)

    def action_choose_theme(self) -> None:
        from clusterdash.tui.menus import choose_theme

        choose_theme(self)

    def action_browse(self) -> None:
        from clusterdash.tui.browser import BrowserScreen

        self.push_screen(BrowserScreen())

    def action_cluster(self) -> None:
        """On the hosts of the run or the job in view, if it has any of its own."""
        from clusterdash.top import choice
        from clusterdash.top.watcher import Watcher
        from clusterdash.tui.launch.screen import LaunchScreen
        from clusterdash.tui.run.screen import RunScreen

        screen = self.screen
        with self.complaining():
            if isinstance(screen, RunScreen) and screen.feed.state.id and screen.feed.state.job.hosts:
                cluster = choice.of_job(screen.feed.state.job)
            elif isinstance(screen, LaunchScreen) and screen.draft and screen.editor.text.strip():
                cluster = choice.of_job(screen.draft.job)
            else:
                cluster = choice.choose({}, lambda note: None)
            self.push_screen(_top_screen(Watcher(cluster)))


def show_run(follower: Follower) -> tuple[Follower, bool]:
    """Watch a run. Returns the run to report on, and whether the user stopped it in order to quit.

    That is `follower`, unless they launched another meanwhile. The caller closes both.
    """
    app = DashboardApp(lambda: _run_screen(_live_feed(follower, time.time)))
    if follower.launched and follower.line:
        app.launched[follower.run.path] = follower.line.job
    last = _run(app) or follower
    last.skip_to_present()
    return last, app.interrupted


def show_launcher(settings: Settings, translate: Callable[[Settings], Settings]) -> tuple[Follower | None, bool]:
    """The last run that the user launched, if any, and whether they stopped it in order to quit."""
    from clusterdash.tui.launch.screen import LaunchScreen

    if "hostfile" in settings:  # a bad path is refused before the terminal is taken over
        read_text(settings["hostfile"], "hostfile")
    if "hosts" in settings:
        parse_list(settings["hosts"])
    app = DashboardApp(lambda: LaunchScreen(settings), log_dir=settings.get("log_dir"))
    app.translate = translate
    return _run(app), app.interrupted


def show_top(
    watcher: Watcher, log_dir: str | None, translate: Callable[[Settings], Settings]
) -> tuple[Follower | None, bool]:
    """Returns what `show_launcher` does."""
    app = DashboardApp(lambda: _top_screen(watcher), log_dir=log_dir)
    app.translate = translate
    return _run(app), app.interrupted


def show_replay(path: str, speed: float, log_dir: str | None) -> None:
    from clusterdash.tui.feed import Replay

    if launched := _run(DashboardApp(lambda: _run_screen(Replay(path, speed)), log_dir=log_dir)):
        launched.close()


def _run_screen(feed: Feed) -> RunScreen:
    from clusterdash.tui.run.screen import RunScreen  # each screen's imports would delay the other's first paint

    return RunScreen(feed)


def _top_screen(watcher: Watcher) -> Screen[None]:
    from clusterdash.tui.top.screen import TopScreen

    return TopScreen(watcher)


def _live_feed(follower: Follower, clock: Clock) -> Feed:
    from clusterdash.tui.feed import LiveFeed

    return LiveFeed(follower, clock)


def _run(app: DashboardApp) -> Follower | None:
    sys.setswitchinterval(0.001)  # keys are read, and the screen is written, by threads that wait for this one
    gc.freeze()  # what was imported is no garbage, and looking through it again and again delays the first paint
    gc.set_threshold(20_000)
    app.run()
    last = next((one for one in reversed(app.followers) if one.run.path in app.launched), None)
    for follower in app.followers:
        follower.skip_to_present()
        if follower is not last:
            follower.close()
    if app.return_code:
        raise ClusterdashError("the dashboard crashed; any job goes on. Watch it with: clusterdash attach --no-tui")
    return last
