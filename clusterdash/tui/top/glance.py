"""The top of the screen: the totals, the free GPUs by host, and use by user."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from clusterdash.hosts.names import fold
from clusterdash.text import count
from clusterdash.top.groups import Share, shares
from clusterdash.top.picture import Machine, gpus_of
from clusterdash.tui.paint import Row, Span, as_many_as_fit, fact, fit, meter, spread, width_of, wrapped
from clusterdash.tui.top import marks


def header(machines: Sequence[Machine], width: int) -> Row:
    gpus, hosts = gpus_of(machines), Counter(machine.state for machine in machines)
    states = Counter(gpu.state for gpu in gpus)
    orphans = len({(one.host, one.pid) for gpu in gpus for one in gpu.processes if one.orphan})
    if hosts["ready"]:
        badge = Span(f" ○ {states['free']:,} FREE ", "success badge" if states["free"] else "warning badge")
    else:
        badge = Span(" ○ CONNECTING ", "accent badge") if hosts["connecting"] else Span(" ? NO HOSTS ", "error badge")
    left = [badge, Span(f" of {count(len(gpus), 'GPU')} on {count(hosts['ready'], 'host')} ", "bold")]
    numbers = [
        ("connecting", hosts["connecting"], "accent"),
        ("unreachable", hosts["unreachable"], "error"),
        ("idle", states["idle"], "warning"),
        ("orphans", orphans, "error"),
        ("faulty", states["faulty"], "error"),
        ("busy", states["busy"], ""),
        ("claimed", states["claimed"], ""),
    ]
    facts = [fact(label, f"{number:,}", look) for label, number, look in numbers if number]
    row = [*left, *as_many_as_fit(facts, width - width_of(left))]
    names = [Span(f" {fold(machine.label for machine in machines)} ", "muted")]
    return spread(row, as_many_as_fit([names], width - width_of(row)), width)


def free_gpus(machines: Sequence[Machine], picks: marks.Picks, width: int, height: int) -> list[Row]:
    """A cell for each GPU if all fit, else the hosts by how many they have free."""
    shown = [machine for machine in machines if machine.gpus or machine.state != "ready" or machine.is_troubled]
    if not shown:
        return wrapped("These hosts have no GPUs. For others: clusterdash top --hosts LIST", width, "muted")
    name, most = min(24, max(len(one.label) for one in shown)), max(1, *(len(one.gpus) for one in shown))
    for gap in (" ", ""):
        size = name + 1 + most * (1 + len(gap)) + 2
        if (across := (width + 2) // size) * height >= len(shown):
            groups = [_cells(machine, picks, name, gap, size) for machine in shown]
            return [_joined(groups[start : start + across]) for start in range(0, len(groups), across)]
    return _by_number_free(shown, width, height)


def _cells(machine: Machine, picks: marks.Picks, name: int, gap: str, size: int) -> list[Span]:
    cells = [marks.cell(gpu, picks, gap) for gpu in machine.gpus]
    cells = cells or [Span("?", "error bold") if machine.is_troubled else Span("…", "muted")]
    row = [Span(fit(machine.label, name) + " ", "bold" if machine.free else "muted"), *cells]
    return [*row, Span(" " * (size - sum(len(span.text) for span in row)))]


def _by_number_free(machines: Sequence[Machine], width: int, height: int) -> list[Row]:
    ranked = sorted((machine for machine in machines if machine.free), key=lambda machine: -machine.free)
    groups = [(free, [one.label for one in hosts]) for free, hosts in itertools.groupby(ranked, lambda one: one.free)]
    rows: list[Row] = []
    for number, (free, names) in enumerate(groups[:height]):
        lead = f"{free} free"
        if number == height - 1 < len(groups) - 1:
            lead, names = f"{groups[-1][0]}-{free} free", [name for _, rest in groups[number:] for name in rest]
        row = [Span(f"○ {lead:<9}", "success bold"), Span(f"{count(len(names), 'host'):>9}  ", "muted")]
        rows.append([*row, Span(marks.whole_words(fold(names), width - width_of(row), ","))])
    return rows or [[Span("No GPU is free.", "muted")]]


def users(machines: Sequence[Machine], width: int, height: int) -> list[Row]:
    found = shares(gpus_of(machines))
    shown = found if len(found) <= height else found[: height - 1]
    name = min(14, max((len(share.user) for share in shown), default=0))
    rows: list[Row] = [
        [
            Span(fit(share.user, name), "secondary"),
            Span(f" {share.gpus:>4} ", "bold"),
            *meter(share.gpus / found[0].gpus, width - name - 15, "primary"),
            Span(f" {share.idle} idle" * bool(share.idle), "warning"),
        ]
        for share in shown
    ]
    if rest := found[len(shown) :]:
        rows.append(users_in_a_line(rest, width))
    return rows or [[Span("Nobody is using a GPU.", "muted")]]


def users_in_a_line(found: Iterable[Share], width: int) -> Row:
    groups = [
        [
            Span(one.user, "secondary"),
            Span(f" {one.gpus}", "bold"),
            Span(f" ({one.idle} idle)" * bool(one.idle) + "  ", "warning"),
        ]
        for one in found
    ]
    if sum(map(width_of, groups)) <= width:
        return _joined(groups)
    fitting = sum(total <= width - 9 for total in itertools.accumulate(map(width_of, groups)))
    return [*_joined(groups[:fitting]), Span(f"+{len(groups) - fitting} more", "muted")]


def _joined(groups: Iterable[Row]) -> list[Span]:
    return [span for group in groups for span in group]
