"""The run screen: a header, the rank map, and one tab at a time."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Horizontal
from textual.screen import Screen
from textual.timer import Timer
from textual.widget import Widget

from clusterdash.errors import NOT_ELASTIC
from clusterdash.runs.client.control import Control
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.feed import FASTEST, SLOWEST, Feed, Replay
from clusterdash.tui.logs.area import LogArea
from clusterdash.tui.paint import Row, Span, as_many_as_fit, pad, spread, width_of
from clusterdash.tui.run import header
from clusterdash.tui.run.charts import Charts
from clusterdash.tui.run.gpus import GpuTable
from clusterdash.tui.run.rankmap import RankMap
from clusterdash.tui.run.rendezvous import RendezvousTab, RoleTable
from clusterdash.tui.run.report import Report
from clusterdash.tui.run.sidebar import Sidebar, events_tab
from clusterdash.tui.widgets import Bar, Rows

if TYPE_CHECKING:
    from clusterdash.protocol.control import Prompt
    from clusterdash.tui.run.steering import Steering

_TICK = 0.1
_SLOW_TICKS = 10  # ticks between two redraws of what changes all the time: charts, tables, numbers
_SLICE = 0.004  # seconds of reading before keys get their turn
# Made when first shown. A further tab needs a line here, and a key called show_NAME with its action.
_TABS: dict[str, Callable[[Feed], Widget]] = {
    "rendezvous": RendezvousTab,
    "gpus": GpuTable,
    "charts": Charts,
    "events": events_tab,
}
_HINTS = {
    "logs": ["next_match", "zoom", "merge", "fold", "search", "stop", "next_rank", "filter", "first_error", "type"],
    "charts": ["log_scale", "compare"],
    "rendezvous": ["add_host", "drain_host", "restart", "stop"],
}
_SAMPLE_FOR = 5
_FURTHER_HINTS = [
    "stop",
    "attempt",
    "stacks",
    "wrap",
    "timestamps",
    "pause",
    "signal",
    "restart",
    "palette",
    "browse",
    "cluster",
]
_ROOM_FOR_NOTICES = 40  # rows


class RunScreen(Screen[None]):
    AUTO_FOCUS = "#logs"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings("Run", "Job", "Replay")

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed
        self.logs = LogArea(feed)
        self.tab = "logs"
        self.when_finished: Callable[[], object] | None = None
        self.key_groups = ("Logs", "Run", "Charts", "Replay" if isinstance(feed, Replay) else "Job")
        self._replay = feed if isinstance(feed, Replay) else None
        self._report = Report(feed)
        self._tabs: dict[str, Widget] = {"logs": Horizontal(self.logs)}
        self._sidebar: Sidebar | None = None
        self._ticks = 0
        self._seen_revision = -1
        self._was_finished = False
        self._catching_up: Timer | None = None
        feed.poll()

    def compose(self) -> ComposeResult:
        yield Bar(lambda width: header.header(self.feed, width), id="header")
        yield RankMap(self.feed, self.logs)
        yield self._report
        yield Bar(self._tab_bar, id="tabs")
        yield Container(self._tabs["logs"], id="body")
        if replay := self._replay:
            yield Bar(lambda width: header.replay_bar(replay, width))
        yield Bar(self._key_bar, id="keys")

    def on_mount(self) -> None:
        self.set_interval(_TICK, self.tick)
        self.call_after_refresh(self.redraw)

    def on_unmount(self) -> None:
        self.feed.close()

    def on_resize(self) -> None:
        self.call_after_refresh(self._add_sidebar)

    def _add_sidebar(self) -> None:
        if self.has_class("wide") and not self._sidebar:
            self._sidebar = Sidebar(self.feed)
            self._tabs["logs"].mount(self._sidebar)

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self.redraw)

    def on_log_area_changed(self) -> None:
        self._read_logs()
        self._redraw_frame()

    def tick(self) -> None:
        app = dashboard(self)
        with app.complaining():
            self.feed.poll()
        if self.feed.notices and not self.feed.state.round and self.size.height < _ROOM_FOR_NOTICES:
            app.clear_notifications()  # a launch says so much that it would hide why it waits
            del self.feed.notices[:-1]
        while self.feed.notices:
            app.say(self.feed.notices.pop(0))
        if self.feed.rings:
            self.feed.rings = False
            app.bell()
        if line := self.feed.line:
            self._heed(line)
        if (self.feed.state.finished or self.feed.state.fetching) and self.when_finished:
            then, self.when_finished = self.when_finished, None
            then()
        if self.is_current:
            self._ticks += 1
            if self._seen_revision != self.feed.revision or self._ticks % _SLOW_TICKS == 0 or self._replay:
                self.redraw()
            else:
                self.read_on()

    def read_on(self) -> bool:
        """A slice of reading. True if there is more."""
        more = self._read_logs()
        return self.feed.metrics.advance(time.monotonic() + _SLICE * (4 if self.tab == "charts" else 0.75)) or more

    def redraw(self) -> None:
        self._seen_revision = self.feed.revision
        if self._was_finished != bool(self.feed.state.finished):
            self._was_finished = not self._was_finished
            self._show_outcome()
        self.read_on()
        self._redraw_frame()
        for rows in self._tabs[self.tab].walk_children(Rows, with_self=True):
            rows.redraw()

    def before_leaving(self, leave: Callable[[], None]) -> None:
        if self.feed.steerable:
            self._steering.before_leaving(leave, lambda: setattr(self, "when_finished", leave))
        else:
            leave()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        finished = bool(self.feed.state.finished)
        if action in ("run_again", "report"):
            return finished and not (self._replay and action == "run_again")
        if any(key.id == action for key in keys.GROUPS["Job"]):
            return self.feed.steerable
        return bool(self._replay) or all(key.id != action for key in keys.GROUPS["Replay"])

    def show_tab(self, name: str) -> None:
        if name not in self._tabs:
            self._tabs[name] = _TABS[name](self.feed)
            self.query_one("#body").mount(self._tabs[name])
        self.tab, tab = name, self._tabs[name]
        for other in self._tabs.values():
            other.display = other is tab
        self.set_focus(self.logs if name == "logs" else tab.table if isinstance(tab, RendezvousTab) else tab)
        self.call_after_refresh(self.redraw)

    def action_show_logs(self) -> None:
        self.show_tab("logs")

    def action_show_rendezvous(self) -> None:
        self.show_tab("rendezvous")

    def action_show_gpus(self) -> None:
        self.show_tab("gpus")

    def action_show_charts(self) -> None:
        self.show_tab("charts")

    def action_show_events(self) -> None:
        self.show_tab("events")

    def action_select(self, rank: int) -> None:
        if self.tab != "logs":
            self.show_tab("logs")
        self.logs.select(rank)

    def action_next_rank(self) -> None:
        self.action_select(self.logs.selected + 1)

    def action_previous_rank(self) -> None:
        self.action_select(self.logs.selected - 1)

    def action_go_to_rank(self) -> None:
        if self.logs.round:
            self._steering.go_to_rank(self.action_select, [rank.host for rank in self.logs.round.members])

    def action_first_error(self) -> None:
        """In the culprit's log, if there is a culprit: of the round that is shown, or of the last that failed."""
        rounds = [self.logs.round, *reversed(self.feed.state.rounds)]
        failed = next((one for one in rounds if one and one.end and one.end.verdict), None)
        rank = failed.end.verdict["rank"] if failed and failed.end and failed.end.verdict else None
        self._report.display = False
        self.show_tab("logs")
        if failed:
            self.logs.show_round(failed.attempt)
        self.logs.show_first_error(rank)

    def action_report(self) -> None:
        self._report.display = not self._report.display

    def action_back(self) -> None:
        if self.tab != "logs":
            self.show_tab("logs")
        elif self._report.display:
            self._report.display = False
        elif not self.logs.go_back() and len(self.app.screen_stack) > 1:
            if self.feed.steerable:
                dashboard(self).say("The job goes on. You can open it again from the list of runs.")
            self.dismiss()

    def action_stop(self) -> None:
        self._steering.stop()

    def action_kill(self) -> None:
        self._steering.kill()

    def action_restart(self) -> None:
        self._steering.restart()

    def action_signal(self) -> None:
        self._steering.signal(self.logs.selected)

    def action_stacks(self) -> None:
        self.feed.send({"type": "stacks"})
        dashboard(self).say("Asking the ranks…")

    def action_slow_rank(self) -> None:
        self.feed.send({"type": "sample", "seconds": _SAMPLE_FOR})
        dashboard(self).say(f"Sampling the ranks for {_SAMPLE_FOR} s…")

    def action_add_host(self) -> None:
        if self._can_scale():
            self._steering.add_hosts()

    def action_drain_host(self) -> None:
        rank = self.feed.state.ranks[self.logs.selected : self.logs.selected + 1]
        marked = self.focused.host if isinstance(self.focused, RoleTable) else rank[0].host if rank else None
        if self._can_scale():
            self._steering.drain_host(marked)

    def _can_scale(self) -> bool:
        if not self.feed.state.job.elastic:
            dashboard(self).say(NOT_ELASTIC[0].upper() + NOT_ELASTIC[1:])
        return self.feed.state.job.elastic

    def action_run_again(self) -> None:
        from clusterdash.tui.launch.again import run_again

        run_again(dashboard(self), self.feed.run)

    def action_play(self) -> None:
        if replay := self._replay:
            if replay.now >= replay.end:
                replay.seek(replay.start)
            replay.playing = not replay.playing

    def action_faster(self, factor: float = 2) -> None:
        if replay := self._replay:
            replay.speed = min(FASTEST, max(SLOWEST, replay.speed * factor))

    def action_slower(self) -> None:
        self.action_faster(0.5)

    def action_skip(self, share: float = 0.05) -> None:
        if replay := self._replay:
            replay.seek(replay.now + share * (replay.end - replay.start))

    def action_rewind(self) -> None:
        self.action_skip(-0.05)

    def action_seek(self, share: float) -> None:
        if replay := self._replay:
            replay.seek(replay.start + share * (replay.end - replay.start))

    @property
    def _steering(self) -> Steering:
        from clusterdash.tui.run.steering import Steering  # dialogs are slow to import, and few runs need them

        return Steering(dashboard(self), self.feed)

    def _heed(self, line: Control) -> None:
        """Show what the engine has said to this client alone."""
        if not line.answer and not line.prompts:
            return
        from clusterdash.tui import diagnosis

        async def relay(prompt: Prompt) -> None:
            answer = await diagnosis.ask_for_login(dashboard(self), prompt["kind"], prompt["text"])
            line.send({"type": "prompt_answer", "id": prompt["id"], "answer": answer})

        while line.prompts:
            self.run_worker(relay(line.prompts.pop(0)))
        if line.answer:
            self.app.clear_notifications()
            if refusal := line.answer.get("refusal"):
                dashboard(self).complain(refusal)
            elif "timing" in line.answer:
                self.app.push_screen(diagnosis.timing_page(line.answer["timing"]))
            elif "groups" in line.answer:
                self.app.push_screen(diagnosis.stacks_page(line.answer))
            line.answer = None

    def _read_logs(self) -> bool:
        more = self.tab == "logs" and self.logs.work(_SLICE)
        if more and not self._catching_up:
            self._catching_up = self.set_timer(0.001, self._catch_up)
        return more

    def _catch_up(self) -> None:
        self._catching_up = None
        self._read_logs()

    def _redraw_frame(self) -> None:
        for child in self.children:
            if isinstance(child, Bar | Rows):
                child.redraw()

    def _show_outcome(self) -> None:
        self._report.show_if_needed()
        if (verdict := self.feed.state.verdict) and verdict["rank"] is not None:
            self.logs.selected = self.logs.place_of(verdict["rank"])

    def _tab_bar(self, width: int) -> Row:
        app = dashboard(self)
        tabs = app.tab_bar([f"show_{name}" for name in ("logs", *_TABS)], f"show_{self.tab}")
        modes = [[Span(f" {mode} ", "secondary badge"), Span(" ")] for mode in self.logs.modes() if self.tab == "logs"]
        room, news = width - width_of(tabs) - 1, header.news(self.feed, app.keys_for("type")[0])
        return spread(tabs, as_many_as_fit([*modes, *news], room) or pad(news[0] if news else (), room), width)

    def _key_bar(self, width: int) -> Row:
        first = ["play", "rewind", "skip", "slower", "faster", "run_again"]
        hints = dict.fromkeys([*first, *_HINTS.get(self.tab, ()), *_FURTHER_HINTS])
        return dashboard(self).key_bar(self, list(hints), width)
