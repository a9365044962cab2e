"""The Charts tab: the numbers that ranks print."""

import contextlib
import functools
import math
import os
import time
from typing import ClassVar

from textual.binding import BindingType

from clusterdash.errors import InputError
from clusterdash.runs import directory
from clusterdash.runs.views.training.series import Series
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.feed import Feed
from clusterdash.tui.paint import Row, Span, pad, wrapped
from clusterdash.tui.run.plot import chart
from clusterdash.tui.widgets import Rows, set_titles

LOOKS = ("primary", "success", "secondary", "accent", "warning")
NO_NUMBERS = "Nothing to chart yet. Lines such as loss=0.31 or {'loss': 0.31}, and tqdm's bars, appear here."
_OFFERED = 30  # runs to compare with
_SLICE = 0.02  # seconds


class Charts(Rows):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings("Charts")

    def __init__(self, feed: Feed) -> None:
        super().__init__(id="charts", classes="box")
        self._feed = feed
        self._series: list[Series] = []
        self._bands: dict[int, list[Row]] = {}
        self._columns, self._height = 1, 1
        self._log_scale = False
        self._earlier: Feed | None = None

    def on_unmount(self) -> None:
        self._compare_with(None)

    def action_log_scale(self) -> None:
        self._log_scale = not self._log_scale
        self.redraw()

    def action_compare(self) -> None:
        from clusterdash.tui.dialogs import Item, Picker  # slow to import

        if self._earlier:
            self._compare_with(None)
            self.redraw()
            return
        items = [
            Item(run.state.name, run.state.id, functools.partial(self._compare_with, run.path), "")
            for run in _other_runs(self._feed.run.path)
        ]
        if items:
            self.app.push_screen(Picker("Compare with", items))
        else:
            dashboard(self).say("There is no other run to compare with.")

    def _compare_with(self, path: str | None) -> None:
        if self._earlier:
            self._earlier.close()
        self._earlier = Feed(path) if path else None
        if self._earlier:
            self._earlier.poll()
            self._read_earlier()

    def _read_earlier(self) -> None:
        if self._earlier and self._earlier.metrics.advance(time.monotonic() + _SLICE):
            self.set_timer(0.001, self._read_earlier)
        elif self._earlier:
            if not any(map(self._counterpart, self._series)):
                dashboard(self).say("That run has no loss to compare with.")
                self._compare_with(None)
            self.redraw()

    def _counterpart(self, series: Series) -> Series | None:
        if not self._earlier or "loss" not in series.name:
            return None
        theirs = self._earlier.metrics
        return theirs.series.get(series.name) or (theirs.loss if series is self._feed.metrics.loss else None)

    def _chart(self, at: int, width: int) -> list[Row]:
        series, look = self._series[at], LOOKS[at % len(LOOKS)]
        log = self._log_scale and "loss" in series.name
        return chart(series, self._feed.state, width, self._height, look, log=log, earlier=self._counterpart(series))

    def fingerprint(self) -> object:
        return self._feed.metrics.revision, self._log_scale, self._earlier and self._earlier.metrics.revision

    def lay_out(self, width: int) -> None:
        self._series, self._bands = self._feed.metrics.charted(), {}
        self._columns = max(1, min(width // 36, 3, math.ceil(math.sqrt(len(self._series)))))
        bands = max(1, math.ceil(len(self._series) / self._columns))
        self._height = max(7, self.size.height // bands)
        other = self._earlier and self._earlier.state
        legend = [Span(f" · dotted: {other.name} {other.id}", "muted")] if other else []
        set_titles(self, [Span("charts", "bold"), *legend])

    def count(self) -> int:
        return math.ceil(len(self._series) / self._columns) * self._height or 3

    def row(self, number: int, width: int) -> Row:
        if not self._series:
            return [*wrapped(NO_NUMBERS, width, "muted"), (), ()][number]
        band, line = divmod(number, self._height)
        if band not in self._bands:
            numbers = range(band * self._columns, min(len(self._series), (band + 1) * self._columns))
            each = (width + 2) // len(numbers)
            charts = [self._chart(at, each - 2) for at in numbers]
            self._bands[band] = [
                [span for row in rows for span in pad(row, each)] for rows in zip(*charts, strict=True)
            ]
        return self._bands[band][line]


def _other_runs(path: str) -> list[directory.Run]:
    """Newest first: those beside this one, and those in the usual place."""
    paths = dict.fromkeys([*directory.paths(os.path.dirname(path)), *directory.paths(None)])
    runs = []
    for other in [one for one in paths if os.path.basename(one) != os.path.basename(path)][:_OFFERED]:
        with contextlib.suppress(InputError):
            runs.append(directory.load(other, ranks=False))
    return [run for run in runs if run.state.id]
