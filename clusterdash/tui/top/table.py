"""What the three tables share: sorting, filtering, and a cursor that stays on its row while others come and go."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from clusterdash.top.picture import Gpu, Machine, Process
from clusterdash.tui.paint import Row, Span, pad
from clusterdash.tui.widgets import Rows, set_titles

ROOMY = 130


class View:
    """What the screen shows. It changes only between repaints, so a key acts on what the user sees."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        self.machines = machines
        self.filter = ""
        self.picks: set[tuple[str, str]] = set()
        self.revision = 0

    def passes(self, gpu: Gpu, processes: Sequence[Process]) -> bool:
        if not self.filter:
            return True
        words = [gpu.host, gpu.state, gpu.reading.get("name"), gpu.reading.get("claimed_by")]
        for one in processes:
            words += [one.user, one.command, one.launcher, one.job, one.pid, "orphan" * one.orphan]
        return self.matches(" ".join(str(word) for word in words if word))

    def matches(self, text: str) -> bool:
        text = text.lower()
        return all((word.removeprefix("!") in text) != word.startswith("!") for word in self.filter.lower().split())


class Table[Entry](Rows):
    has_cursor = has_heading = True
    title: ClassVar[str]
    orders: ClassVar[dict[str, Callable[[Any], Any]]]  # sort keys by name; the first is the default

    def __init__(self, view: View) -> None:
        super().__init__(classes="box table")
        self.view = view
        self.entries: Sequence[Entry] = ()
        self.order = next(iter(self.orders))
        self.host_width = 4

    def gather(self) -> Sequence[Entry]:
        raise NotImplementedError

    def identity(self, entry: Entry) -> object:
        raise NotImplementedError

    def draw(self, entry: Entry, width: int) -> Row:
        raise NotImplementedError

    def processes_of(self, entry: Entry) -> Sequence[Process]:
        raise NotImplementedError

    @property
    def current(self) -> Entry | None:
        return self.entries[self.cursor] if self.cursor < len(self.entries) else None

    @property
    def processes(self) -> Sequence[Process]:
        """Those of the row under the cursor, each once."""
        found = () if self.current is None else self.processes_of(self.current)
        return list({(one.host, one.pid): one for one in found}.values())

    def next_order(self) -> None:
        names = list(self.orders)
        self.order = names[(names.index(self.order) + 1) % len(names)]

    def fingerprint(self) -> object:
        return self.view.revision

    def lay_out(self, width: int) -> None:
        at = self.identity(self.current) if self.cursor and self.current is not None else None
        self.host_width = min(24, max(4, *(len(machine.label) for machine in self.view.machines)))
        self.entries = self.gather()
        if at is not None:
            self.cursor = next((n for n, entry in enumerate(self.entries) if self.identity(entry) == at), self.cursor)
        nothing = "nothing matches" if self.view.filter else "none"
        notes = f"  by {self.order}" if self.entries else f"  {nothing}"
        set_titles(self, [Span(self.title, "bold"), Span(notes, "muted")])

    def count(self) -> int:
        return len(self.entries)

    def row(self, number: int, width: int) -> Row:
        return pad(self.draw(self.entries[number], width), width)
