"""The picture as text and as JSON."""

from collections.abc import Sequence

from clusterdash.hosts.names import fold
from clusterdash.text import count, plain, size
from clusterdash.top.groups import shares
from clusterdash.top.picture import UNKNOWN_USER, Gpu, Machine, Process, age, gpus_of

_READINGS = ("name", "uuid", "use", "memory", "temperature", "power", "throttle", "ecc", "error", "claimed_by")
_OF_A_PROCESS = ("pid", "user", "command", "memory", "age", "display", "orphan", "launcher", "job", "rank")


def as_json(machine: Machine) -> dict[str, object]:
    return {
        "host": machine.label,
        "reachable": machine.state == "ready",
        "note": machine.note or None,
        "memory": machine.load.get("memory"),
        "gpus": [_gpu_as_json(card, card.number) for card in machine.cards],
    }


def _gpu_as_json(gpu: Gpu, index: int) -> dict[str, object]:
    processes = [process for one in gpu.instances or [gpu] for process in one.processes]
    return {
        "index": index,
        **{key: gpu.reading.get(key) for key in _READINGS},
        "free": gpu.state == "free",
        "state": gpu.state,
        "processes": [{key: getattr(process, key) for key in _OF_A_PROCESS} for process in processes],
        **({"mig": [_gpu_as_json(one, n) for n, one in enumerate(gpu.instances)]} if gpu.instances else {}),
    }


def as_text(machine: Machine) -> str:
    state = f"{machine.free} of {len(machine.gpus)} free" if machine.gpus else machine.note
    names = ", ".join(dict.fromkeys(filter(None, (card.reading.get("name") for card in machine.cards))))
    lines = [f"{machine.label}  {'unreachable: ' * (machine.state == 'unreachable')}{state}  {names}"]
    for gpu in machine.gpus:
        figures, holders = _figures(gpu), [_process_as_text(process) for process in gpu.processes]
        lines.append(figures + "  ".join([*_faults(gpu), *(holders[:1] or gpu.users)]))
        lines += [" " * len(figures) + holder for holder in holders[1:]]
    return "\n".join(" ".join(plain(line).splitlines()).rstrip() for line in lines)


def totals(machines: Sequence[Machine]) -> str:
    gpus = gpus_of(machines)
    with_free = fold(machine.label for machine in machines if machine.free)
    lines = [
        f"{sum(one.free for one in machines):,} of {count(len(gpus), 'GPU')} free{', on ' * bool(with_free)}{with_free}"
    ]
    if used := [f"{one.user} {one.gpus}" + f" ({one.idle} idle)" * bool(one.idle) for one in shares(gpus)]:
        lines.append(f"in use: {', '.join(used)}")
    if missing := fold(machine.label for machine in machines if machine.state != "ready"):
        lines.append(f"unreachable: {missing}")
    return plain("\n".join(lines))


def _figures(gpu: Gpu) -> str:
    def shown(value: object, unit: str) -> str:
        return "n/a" if value is None else f"{value}{unit}"

    reading = gpu.reading
    memory = " / ".join(map(size, reading.get("memory") or ())) or "n/a"
    heat, power = shown(reading.get("temperature"), " C"), shown((reading.get("power") or [None])[0], " W")
    return f"{gpu.label:>5}  {gpu.state:<7} {shown(reading.get('use'), '%'):>4} {memory:>17} {heat:>5} {power:>6}  "


def _faults(gpu: Gpu) -> list[str]:
    uncorrected, throttle = (gpu.reading.get("ecc") or (0, 0))[1], ", ".join(gpu.reading.get("throttle") or ())
    found = [
        gpu.reading.get("error"),
        uncorrected and count(uncorrected, "ECC error"),
        throttle and f"slowed: {throttle}",
    ]
    return [f"[{fault}]" for fault in found if fault]


def _process_as_text(process: Process) -> str:
    facts = [
        f"pid {process.pid}",
        process.age is not None and age(process.age),
        process.memory and size(process.memory),
    ]
    facts += ["orphan" * process.orphan, "display" * process.display]
    return f"{process.user or UNKNOWN_USER} ({', '.join(str(one) for one in facts if one)}) {process.command or ''}"
