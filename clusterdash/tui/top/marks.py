"""How GPUs, users and processes are written on this screen."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len, set_cell_size

from clusterdash.top.picture import UNKNOWN_USER, Gpu, Process
from clusterdash.tui.paint import Row, Span, fit, one_line

# Every state has a glyph of its own, so that none depends on colour.
GPU_STATES = {
    "free": ("○", "success"),
    "busy": ("●", "primary"),
    "idle": ("◐", "warning"),
    "claimed": ("◔", "accent"),
    "faulty": ("✗", "error"),
    "selected": ("◆", "accent"),
}
Picks = Collection[tuple[str, str]]  # hosts' labels, with those of their GPUs


def cell(gpu: Gpu, picks: Picks, gap: str = "") -> Span:
    glyph, look = GPU_STATES["selected" if (gpu.host, gpu.label) in picks else gpu.state]
    return Span(glyph + gap, look)


def legend() -> list[Row]:
    return [[Span(f"{glyph} {state}  ", look)] for state, (glyph, look) in GPU_STATES.items()]


def user(process: Process, width: int = 0) -> Span:
    name = process.user or UNKNOWN_USER
    look = "muted" if not process.user else "accent bold" if process.own else "secondary"
    return Span((fit(name, width) if width else name) + " ", look)


def warnings(processes: Sequence[Process], gpus: Sequence[Gpu]) -> list[Span]:
    idle = sum(gpu.state == "idle" for gpu in gpus)
    found = [Span("† orphan ", "error bold")] if any(process.orphan for process in processes) else []
    return found + [Span("idle " if idle == len(gpus) else f"{idle} idle ", "warning bold")] * bool(idle)


def command(process: Process, width: int) -> str:
    """With no folder before the program, and cut between words."""
    if not process.command:
        return "(hidden from us, or in a container)" if width > 35 else ""
    first, gap, rest = process.command.partition(" ")
    return whole_words(first.rpartition("/")[2] + gap + rest, width)


def whole_words(text: str, width: int, gap: str = " ") -> str:
    text = one_line(text)
    if cell_len(text) <= width:
        return text
    kept = set_cell_size(text, max(0, width - 1)).rpartition(gap)[0]
    return f"{kept}{gap}…" if kept else fit(text, width) if width > 0 else ""
