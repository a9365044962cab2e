"""What happened so far, as a tab; and for wide terminals a digest of all tabs beside the logs."""

import time
from collections.abc import Iterable

from textual.app import ComposeResult
from textual.containers import Vertical

from clusterdash.runs.views.narration import final_report
from clusterdash.tui.feed import Entry, Feed
from clusterdash.tui.paint import Row, Span, fit, level, meter, wrapped
from clusterdash.tui.readings import alarms
from clusterdash.tui.run import charts, gpus, plot
from clusterdash.tui.widgets import Sheet, boxed, set_titles

_CHART_HEIGHT = 8
_MAX_HOSTS = 8


def journal(entries: Iterable[Entry], width: int) -> list[Row]:
    """Newest first."""
    rows: list[Row] = []
    for entry in reversed(list(entries)):
        stamp = time.strftime("%H:%M:%S ", time.localtime(entry.time))
        mark = {"error": "✗ ", "warning": "▲ "}.get(entry.look, "")
        for number, row in enumerate(wrapped(mark + entry.text, width - len(stamp), entry.look)):
            rows.append([Span(" " * len(stamp) if number else stamp, "muted"), *row])
    return rows


def events_tab(feed: Feed) -> Sheet:
    def draw(width: int) -> list[Row]:
        report = [*wrapped(final_report(feed.run), width), []] if feed.state.finished else []
        return [*report, *journal(feed.journal, width)]

    return boxed(Sheet(draw, id="events", depends_on=lambda: feed.revision), "events, newest first")


class Sidebar(Vertical):
    def __init__(self, feed: Feed) -> None:
        super().__init__(id="sidebar")
        self._feed = feed
        self._load = Sheet(self._hosts, focusable=False, depends_on=lambda: (feed.revision, feed.telemetry.latest.time))

    def compose(self) -> ComposeResult:
        feed = self._feed
        yield boxed(Sheet(self._charts, focusable=False, depends_on=lambda: feed.metrics.revision), "charts")
        yield boxed(self._load, "load")
        recent = Sheet(
            lambda width: journal(list(feed.journal)[-30:], width),
            id="recent",
            focusable=False,
            depends_on=lambda: feed.revision,
        )
        yield boxed(recent, "events")

    def _charts(self, width: int) -> list[Row]:
        shown = self._feed.metrics.charted()[: 2 if self.screen.size.height >= 40 else 1]
        rows = [
            row
            for series, look in zip(shown, charts.LOOKS, strict=False)
            for row in plot.chart(series, self._feed.state, width, _CHART_HEIGHT, look)
        ]
        return rows or wrapped(charts.NO_NUMBERS, width, "muted")

    def _hosts(self, width: int) -> list[Row]:
        """A bar for each GPU; hosts with one that is idle or flagged come first."""
        samples = self._feed.telemetry.latest.samples
        hosts = [host for host in self._feed.state.hosts_in("ready") if host in samples]
        devices = {host: samples[host].get("gpus", ()) for host in hosts}
        set_titles(self._load, [Span("load", "bold"), *gpus.summary([gpu for own in devices.values() for gpu in own])])
        hosts.sort(key=lambda host: not any(alarms(gpu) or gpus.use_look(gpu) == "error" for gpu in devices[host]))
        rows: list[Row] = []
        for host in hosts[:_MAX_HOSTS]:
            cpu = samples[host].get("cpu")
            row = [Span(fit(host, 10) + " ", "bold"), Span("cpu ", "muted"), *meter((cpu or 0) / 100, 6, "accent")]
            row.append(Span("  gpu " if devices[host] else "  no GPU", "muted"))
            row += [
                Span(level(gpu.get("use")) + " " * (len(devices[host]) <= 4), gpus.use_look(gpu))
                for gpu in devices[host]
            ]
            rows.append([*row, Span(" "), *[span for gpu in devices[host] for span in alarms(gpu)][:1]])
        if len(hosts) > _MAX_HOSTS:
            rows.append([Span(f"and {len(hosts) - _MAX_HOSTS:,} more", "muted", "show_gpus")])
        return rows or [[Span("no reading yet", "muted")]]
