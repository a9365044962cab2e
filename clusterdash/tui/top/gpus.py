"""The GPUs tab: each host, and under it its GPUs with whoever holds them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from clusterdash.top.groups import shares
from clusterdash.top.picture import Gpu, Machine, Process, age, mean_use
from clusterdash.tui import readings
from clusterdash.tui.paint import Row, Span, as_many_as_fit, fit, meter, pad, sparkline, width_of
from clusterdash.tui.top import glance, marks
from clusterdash.tui.top.table import ROOMY, Table, View

_FOLDED_FROM = 17  # hosts
_MOST_CELLS = 16


def _most(name: str) -> Callable[[Gpu], float]:
    def key(gpu: Gpu) -> float:
        value = gpu.reading.get(name) or 0
        return -float(value[0] if isinstance(value, list) else value)

    return key


class GpuTable(Table[Machine | Gpu]):
    title = "hosts and GPUs"
    orders: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "host": lambda gpu: 0,
        "free": lambda gpu: -(gpu.state == "free"),
        **{name: _most(name) for name in ("use", "memory", "temperature")},
    }

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._most_cells = 0
        self._folded = {machine.label for machine in view.machines if len(view.machines) >= _FOLDED_FROM}

    def fold(self) -> None:
        if (entry := self.current) is not None:
            label = entry.host if isinstance(entry, Gpu) else entry.label
            self._folded ^= {label}
            self.move_to([self.identity(one) for one in self.entries].index(label))

    def fold_all(self) -> None:
        if isinstance(entry := self.current, Gpu):
            self.move_to([self.identity(one) for one in self.entries].index(entry.host))
        self._folded = set() if self._folded else {machine.label for machine in self.view.machines}

    def gather(self) -> Sequence[Machine | Gpu]:
        key, view = self.orders[self.order], self.view
        self._most_cells = min(_MOST_CELLS, max(len(machine.gpus) for machine in view.machines))
        entries: list[Machine | Gpu] = []
        total = sum if self.order != "temperature" else lambda values: min(values, default=0)
        for machine in sorted(view.machines, key=lambda machine: total(map(key, machine.gpus))):
            if self._is_folded(machine):
                entries.append(machine)
                continue
            rows: list[Gpu] = []
            for card in sorted(machine.cards, key=key):
                if shown := [gpu for gpu in card.instances or [card] if view.passes(gpu, gpu.processes)]:
                    rows += [card] * bool(card.instances) + shown
            if rows or (not machine.cards and view.matches(f"{machine.label} {machine.state}")):
                entries += [machine, *rows]
        return entries

    def identity(self, entry: Machine | Gpu) -> object:
        return (entry.host, entry.label) if isinstance(entry, Gpu) else entry.label

    def processes_of(self, entry: Machine | Gpu) -> Sequence[Process]:
        return entry.processes if isinstance(entry, Gpu) else ()

    def heading(self, width: int) -> Row:
        name, bar, history = _widths(width)
        if all(map(self._is_folded, self.view.machines)):
            cells = f"{'GPUS':<{self._most_cells + 9}}"
            return [Span(f"{'  HOST':<{self.host_width + 4}}{cells}{' USE':<{7 + bar}}HELD BY")]
        power = f"{'POWER':>{9 if name else 5}}"
        use, memory = f"{' USE':<{6 + bar + history}}", f"{'MEMORY':>9}{'':<{1 + bar * bool(name)}}"
        return [Span(f"{'  GPU':<{7 + name}}{use}{memory} TEMP {power}  HELD BY")]

    def draw(self, entry: Machine | Gpu, width: int) -> Row:
        if isinstance(entry, Gpu):
            return self._gpu_row(entry, width)
        row = pad(self._host_row(entry, width), width)
        stands_out = not self._is_folded(entry) and entry is not self.current
        return [span._replace(look=span.look + " on-panel") for span in row] if stands_out else row

    def _is_folded(self, machine: Machine) -> bool:
        return machine.label in self._folded and not self.view.filter

    def _host_row(self, machine: Machine, width: int) -> Row:
        arrow = " " if not machine.cards else "▸" if self._is_folded(machine) else "▾"
        row = [Span(f"{arrow} ", "muted"), Span(fit(machine.label, self.host_width) + "  ", "primary bold")]
        if machine.state == "connecting":
            return [*row, Span("… connecting", "accent")]
        if machine.is_troubled:
            return [*row, Span(marks.whole_words(f"? {machine.note}", width - width_of(row)), "error")]
        load, alarms = readings.host_load(machine.load), readings.host_alarms(machine.load)
        free = Span(f"{machine.free} free ", "success bold" if machine.free else "muted")
        if not machine.gpus:
            row.append(Span(marks.whole_words(machine.note, width - width_of(row) - 1) + " ", "muted"))
        elif self._is_folded(machine):
            cells = [marks.cell(gpu, self.view.picks) for gpu in machine.gpus]
            row += [*pad(cells, self._most_cells), *pad([Span(" "), free], 9)]
            row += _summary(machine, _widths(width)[1], (96 if width >= ROOMY else width) - width_of(row))
            alarms = []
        else:
            row.append(free)
            load[:0] = [[Span(f" {_name(machine.cards[0])} ", "muted")]] * (width < ROOMY)
        return [*row, *as_many_as_fit([*alarms, *load], width - width_of(row))]

    def _gpu_row(self, gpu: Gpu, width: int) -> Row:
        name, bar, history = _widths(width)
        reading = gpu.reading
        look = {"busy": "primary", "idle": "warning"}.get(gpu.state, "muted")
        row = [
            Span("  "),
            marks.cell(gpu, self.view.picks, " ") if not gpu.instances else Span("  "),
            Span(f"{gpu.label:<3}", "bold"),
            Span(" " + fit(marks.whole_words(_name(gpu), name - 2), name - 1) if name else "", "muted"),
            Span(f"{readings.percent(reading.get('use')):>4} ", look + " bold"),
            *meter((reading.get("use") or 0) / 100, bar, look),
            Span(" "),
            *([*sparkline(gpu.history, history - 1, look), Span(" ")] if history else []),
            *readings.memory(reading, bar * bool(name)),
            *readings.heat_and_power(reading, bool(name)),
            Span(" "),
            *readings.alarms(reading),
        ]
        return [*row, *_holders(gpu, width - width_of(row))]


def _summary(machine: Machine, bar: int, width: int) -> Row:
    """Of a folded host."""
    use, flagged = mean_use(machine.cards), sum(bool(readings.alarms(card.reading)) for card in machine.cards)
    row = [Span(f"{readings.percent(use):>4} ", "bold"), *meter((use or 0) / 100, bar, "primary"), Span("  ")]
    orphans = marks.warnings([process for gpu in machine.gpus for process in gpu.processes], ())
    alarms = [orphans, [Span(f"▲ {flagged} flagged " * bool(flagged), "warning")], *readings.host_alarms(machine.load)]
    row += as_many_as_fit(alarms, width - width_of(row) - 8)
    return pad([*row, *glance.users_in_a_line(shares(machine.gpus), width - width_of(row))], max(0, width))


def _holders(gpu: Gpu, width: int) -> Row:
    if gpu.instances:
        return as_many_as_fit([[Span(f"split into {len(gpu.instances)}", "muted")]], width)
    working = sorted((one for one in gpu.processes if not one.display), key=lambda one: -(one.memory or 0))
    groups: list[Row] = [[Span("free ", "success")] if gpu.state == "free" else marks.warnings(working, [gpu])]
    if not working:
        claimer = gpu.reading.get("claimed_by")
        groups.append([Span("an unseen process" * (claimer is None and gpu.state in ("busy", "idle")), "muted")])
        groups.append([Span(f"claimed{' by ' * bool(claimer)}{claimer}", "accent")] if claimer is not None else [])
        return as_many_as_fit(groups, width)
    first, more = working[0], [Span(f"+{len(working) - 1} " * (len(working) > 1), "bold")]
    groups += [[marks.user(first)], more]
    if width < 50 or not first.command:
        return as_many_as_fit(
            [*groups, [Span(first.program + " ")], [Span(age(first.age) * bool(first.user), "muted")]], width
        )
    row = as_many_as_fit([*groups, [Span(age(first.age) + " ", "muted")]], width)
    return [*row, Span(marks.command(first, width - width_of(row)))]


def _name(gpu: Gpu) -> str:
    return str(gpu.reading.get("name") or readings.UNKNOWN).removeprefix("NVIDIA ")


def _widths(width: int) -> tuple[int, int, int]:
    """Of the name, of each bar, and of the history."""
    return (21, 10, min(21, max(6, (width - 130) // 3))) if width >= ROOMY else (0, max(0, (width - 54) // 4), 0)
