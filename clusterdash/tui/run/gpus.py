"""The GPUs tab: every host's load, and under it each of its GPUs."""

from collections.abc import Sequence

from clusterdash.runs.telemetry import LATE
from clusterdash.text import duration, name_ranks
from clusterdash.tui.feed import Feed
from clusterdash.tui.paint import Row, Span, as_many_as_fit, fit, meter, pad, size, sparkline, spread, state_span
from clusterdash.tui.readings import (
    UNKNOWN,
    Reading,
    alarms,
    heat_and_power,
    memory,
    percent,
    port_traffic,
    pressure,
    rates,
    used_of,
)
from clusterdash.tui.widgets import Rows, set_titles

_IDLE, _BUSY = 10, 75  # per cent. In training, it is the idle GPU that alarms
_ROOMY = 130
_NOTE, _PORTS = -1, -2  # in place of a GPU's number: why a host has none, and its InfiniBand


def use_look(gpu: Reading) -> str:
    use = gpu.get("use")
    if use is None or not gpu.get("ranks"):
        return "primary" if use and gpu.get("shared") else "muted"
    return "error" if use < _IDLE else "warning" if use < _BUSY else "success"


class GpuTable(Rows):
    has_heading = True

    def __init__(self, feed: Feed) -> None:
        super().__init__(id="gpus", classes="box")
        self._feed = feed
        self._rows: list[tuple[str, int | None]] = []  # a host's own row, or one under it

    def fingerprint(self) -> object:
        return self._feed.revision, self._feed.telemetry.latest.time, int(self._feed.now / LATE)

    def lay_out(self, width: int) -> None:
        samples, self._rows = self._feed.telemetry.latest.samples, []
        for host in self._feed.state.hosts:
            sample = samples.get(host, {})
            self._rows += [(host, None), *[(host, _NOTE)] * bool(sample.get("gpu_note"))]
            self._rows += [(host, number) for number in range(len(sample.get("gpus", ())))]
            self._rows += [(host, _PORTS)] * bool(sample.get("infiniband"))
        gpus = [gpu for host in self._feed.state.hosts for gpu in samples.get(host, {}).get("gpus", ())]
        self.has_heading = bool(gpus)
        set_titles(self, [Span("hosts and GPUs", "bold"), *summary(gpus)])

    def count(self) -> int:
        return len(self._rows)

    def heading(self, width: int) -> Row:
        name, bar, history = _widths(width)
        ecc = f" {'ECC':<7}" * (width >= _ROOMY)
        power = f"{'POWER':>{9 if width >= _ROOMY else 5}}"
        return [
            Span(f"{'GPU':<{4 + name}}{'USE':<{6 + bar + history}}{'MEMORY':<{10 + bar}} TEMP {power} {ecc}HELD BY")
        ]

    def row(self, number: int, width: int) -> Row:
        host, gpu = self._rows[number]
        sample = self._feed.telemetry.latest.samples.get(host)
        if gpu is None or not sample:
            return self._host_row(host, sample, width)
        if gpu == _PORTS:
            return _ports_row(sample.get("infiniband", ()), width)
        if gpu == _NOTE:
            return [Span(f"    {sample.get('gpu_note')}", "error" if sample.get("gpus_stuck") else "muted")]
        return self._gpu_row(host, gpu, sample["gpus"][gpu], width) if gpu < len(sample.get("gpus", ())) else ()

    def _host_row(self, host: str, sample: Reading | None, width: int) -> Row:
        groups = [[Span(f" {fit(host, min(24, max(8, len(host))))} ", "primary bold")]]
        role = self._feed.state.role_of(host)
        if not sample:
            groups.append([Span("no reading yet", "muted")])
        else:
            age = self._feed.now - sample["time"]
            if age > 3 * LATE:
                groups.append([Span(f"? {duration(age)} old ", "warning bold")])
            cpu, roomy = sample.get("cpu"), width >= _ROOMY
            history = [*sparkline(self._history(host, None), 15, "accent"), Span(" ")] if roomy else []
            groups += [
                [Span(" cpu ", "muted"), Span(f"{percent(cpu):>4} "), *history],
                [Span(" mem ", "muted"), Span(used_of(sample.get("memory")) + " "), *pressure(sample)],
                [Span(" net ", "muted"), Span(rates(sample.get("network"), "↓", "↑") + " ")],
                [Span(" disk ", "muted"), Span(f"{size(sample['disk'][0])} free " if sample.get("disk") else UNKNOWN)],
                [Span(" io ", "muted"), Span(rates(sample.get("io"), "r ", "w "))],
            ]
        badge = [state_span(role, 8)] if role in ("dead", "busy", "spare") else []
        row = spread(as_many_as_fit(groups, width - 8 * len(badge)), badge, width)
        return [span._replace(look=span.look + " on-panel") for span in row]

    def _gpu_row(self, host: str, number: int, gpu: Reading, width: int) -> Row:
        name, bar, history = _widths(width)
        look, roomy = use_look(gpu), width >= _ROOMY
        ecc = "/".join(map(str, gpu["ecc"])) if gpu.get("ecc") else UNKNOWN
        others = [Span(f"{program or 'pid'} {pid} (foreign) ", "secondary") for pid, program in gpu.get("others") or ()]
        holders = [Span(name_ranks(gpu["ranks"]) + " ")] if gpu.get("ranks") else []
        unheld = "shared" if gpu.get("shared") else UNKNOWN if gpu.get("others") is None else "free"
        model = (gpu.get("name") or UNKNOWN).removeprefix("NVIDIA ").removeprefix("AMD ")
        row = [
            Span(f"{number:>3} ", "bold"),
            Span(fit(model, name - 1) + " " if name else "", "muted"),
            Span(f"{percent(gpu.get('use')):>4} ", look + " bold"),
            *meter((gpu.get("use") or 0) / 100, bar, look),
            Span(" "),
            *sparkline(self._history(host, number), history - 1, look),
            Span(" "),
            *memory(gpu, bar),
            *heat_and_power(gpu, roomy),
            Span(f" {ecc:<7}" * roomy, "muted"),
            *holders,
            *[Span(f"{unheld} ", "muted")] * (not holders and not others),
            *alarms(gpu),
            Span("◐ idle " * (look == "error"), "error"),
            *others,
        ]
        return pad(row, width)

    def _history(self, host: str, gpu: int | None) -> Sequence[float | None]:
        return self._feed.telemetry.history.get((host, gpu), ())


def summary(gpus: Sequence[Reading]) -> list[Span]:
    uses = [gpu["use"] for gpu in gpus if gpu.get("use") is not None]
    if not gpus:
        return []
    spans = [Span(f"  {len(gpus):,} GPU{'s' * (len(gpus) > 1)}", "muted")]
    if uses:
        spans.append(Span(f", {sum(uses) / len(uses):.0f}% used", "muted"))
    if idle := sum(use_look(gpu) == "error" for gpu in gpus):
        spans.append(Span(f", {idle} idle", "error"))
    if troubled := sum(bool(alarms(gpu)) for gpu in gpus):
        spans.append(Span(f", {troubled} flagged", "warning"))
    return spans


def _ports_row(ports: Sequence[Reading], width: int) -> Row:
    """All ports together, those that are down, and on a wide screen each of the others."""
    active = [port for port in ports if port["active"]]
    speeds = "/".join(f"{gbit:g}" for gbit in sorted({port["gbit"] for port in active}, reverse=True))
    total = port_traffic(ports)
    groups = [[Span(" ib ", "bold"), Span(f"{len(active)} of {len(ports)} up", "" if active else "warning")]]
    if active:
        groups.append([Span(f" at {speeds} Gb/s  ", "muted"), Span(rates(total, "↓", "↑"))])
    groups += [[Span(f"  {port['port']} down", "warning")] for port in ports if not port["active"]]
    groups += [
        [Span(f"  {port['port']} ", "muted"), Span(rates(port["traffic"], "↓", "↑").replace("/s", ""))]
        for port in active * (len(active) > 1 and width >= _ROOMY)
    ]
    return as_many_as_fit(groups, width)


def _widths(width: int) -> tuple[int, int, int]:
    """Of the name, of each bar, and of the history."""
    return (22, 14, min(31, width - 122)) if width >= _ROOMY else (0, (width - 72) // 4 * (width >= 88), 11)
