"""How the run ended, above the logs."""

from clusterdash.runs.views.narration import final_report
from clusterdash.tui.base import dashboard
from clusterdash.tui.feed import Feed, Replay
from clusterdash.tui.paint import Row, Span, state_span, wrapped
from clusterdash.tui.widgets import Sheet, set_titles


class Report(Sheet):
    def __init__(self, feed: Feed) -> None:
        super().__init__(self._rows_for, id="report", classes="box", focusable=False)
        self._feed = feed

    def show_if_needed(self) -> None:
        finished = self._feed.state.finished
        self.display = bool(finished and (finished.state == "failed" or self._feed.state.unconfirmed))
        if finished:
            self.set_class(finished.state == "failed", "failed")
            set_titles(self, [state_span(finished.state)])

    def _rows_for(self, width: int) -> list[Row]:
        if not self._feed.state.finished:
            return []
        headline, *lines = final_report(self._feed.run).splitlines() or [""]
        head, body = wrapped(headline, width, "bold"), [wrapped(line, width) for line in lines]
        room = max(3, self.screen.size.height // 2 - 3 - len(head))
        # A traceback's outer frames go first: its end is what explains it.
        frames = [number for number, line in enumerate(lines) if line.startswith("    ")][:-1]
        while frames and sum(map(len, body)) > room:
            body[frames.pop(0)] = []
        rows = [row for part in body for row in part][:room]
        offers = {"first_error": "the culprit's log"} if self._feed.state.verdict else {}
        offers.update({} if isinstance(self._feed, Replay) else {"run_again": "run again"})
        offers.update({"show_events": "all of it"} if not all(body) or len(rows) < sum(map(len, body)) else {})
        buttons = []
        for action, label in {**offers, "report": "hide"}.items():
            key = Span(f" {dashboard(self).keys_for(action)[0]}", "accent bold on-panel", action)
            buttons += [key, Span(f" {label} ", "on-panel", action), Span(" ")]
        return [*head, *rows, buttons]
