"""How readings of hosts and GPUs are written, in a run's GPU tab and in `top`."""

from collections.abc import Mapping, Sequence
from typing import Any

from clusterdash.tui.paint import Row, Span, meter, size

Reading = Mapping[str, Any]
UNKNOWN = "n/a"
_HOT = 83
_PRESSURES = {"warning": "warning bold", "critical": "error bold"}


def alarms(gpu: Reading) -> list[Span]:
    corrected, uncorrected = gpu.get("ecc") or (0, 0)
    found = [Span(f"✗ {gpu['error']} ", "error bold")] if gpu.get("error") else []
    if uncorrected:
        found.append(Span(f"✗ {uncorrected} ECC ", "error bold"))
    if gpu.get("throttle"):
        found.append(Span(f"▼ {','.join(gpu['throttle'])} ", "warning bold"))
    if corrected and not uncorrected:
        found.append(Span(f"{corrected} ECC fixed ", "warning"))
    return found


def memory(gpu: Reading, bar: int) -> list[Span]:
    pair = gpu.get("memory")
    full = pair[0] / pair[1] if pair and pair[1] else None
    return [Span(f"{used_of(pair):>9} "), *meter(full, bar, "warning" if full and full > 0.95 else "primary")]


def heat_and_power(gpu: Reading, roomy: bool) -> list[Span]:
    heat, (watts, limit) = gpu.get("temperature"), gpu.get("power") or (None, None)
    power = UNKNOWN if watts is None else f"{watts}/{limit}W" if roomy and limit else f"{watts}W"
    return [
        Span(f"{UNKNOWN if heat is None else f'{heat}°C':>5} ", "error bold" if heat and heat >= _HOT else ""),
        Span(f"{power:>{9 if roomy else 5}} "),
    ]


def pressure(sample: Reading) -> list[Span]:
    level = sample.get("pressure", "")
    return [Span(f"▲ pressure {level} ", _PRESSURES[level])] if level in _PRESSURES else []


def host_load(sample: Reading) -> list[Row]:
    """In groups, the most telling first."""
    groups: list[Row] = [
        [Span(" cpu ", "muted"), Span(f"{percent(sample.get('cpu')):>4} ")],
        [Span(" mem ", "muted"), Span(used_of(sample.get("memory")) + " ")],
    ]
    if ports := sample.get("infiniband"):
        up = f"{sum(port['active'] for port in ports)} of {len(ports)} up "
        groups.append([Span(" ib ", "muted"), Span(up), Span(rates(port_traffic(ports), "↓", "↑") + " ")])
    return [*groups, [Span(" net ", "muted"), Span(rates(sample.get("network"), "↓", "↑") + " ")]]


def host_alarms(sample: Reading) -> list[Row]:
    down = sum(not port["active"] for port in sample.get("infiniband") or ())
    return [pressure(sample), [Span(f"{down} ib down " * bool(down), "warning")]]


def port_traffic(ports: Sequence[Reading]) -> list[float]:
    pairs = [port["traffic"] for port in ports if port["active"] and port["traffic"]]
    return [sum(column) for column in zip(*pairs, strict=True)]


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.0f}%"


def used_of(pair: Sequence[float] | None) -> str:
    return f"{size(pair[0])}/{size(pair[1])}" if pair else UNKNOWN


def rates(pair: Sequence[float] | None, first: str, second: str) -> str:
    return f"{first}{size(pair[0])}/s {second}{size(pair[1])}/s" if pair else UNKNOWN
