"""Putting text, names and numbers in front of users."""

from __future__ import annotations

import itertools
import re
import signal
from collections.abc import Iterable, Sequence

from clusterdash.protocol.wire import WRAPPER

_SEQUENCES = (
    r"\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # titles, hyperlinks, clipboard, device strings
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[ -/]*[0-~]?"
)
_ESCAPES = _SEQUENCES + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"


PROMPTS = (b"(Pdb) ", b"ipdb> ", b"(Pdb++) ")


def plain(text: str) -> str:
    """The text without escape sequences and control characters, tab and newline aside."""
    return re.sub("[\ud800-\udfff]", "\ufffd", re.sub(_ESCAPES, "", text))


def colours_only(text: str) -> str:
    """Like `plain`, but colour codes stay."""
    return re.sub(r"(\x1b\[[0-9;:]*m)|" + _ESCAPES, r"\1", text)


def without_escapes(data: bytes) -> bytes:
    """Only the escape sequences go, so that other bytes stay as they are."""
    return re.sub(_SEQUENCES.encode(), b"", data) if b"\x1b" in data else data


def last_redraw(line: bytes) -> bytes:
    """What stays visible of a line that a progress bar redrew with carriage returns."""
    return line.rstrip(b"\r").rpartition(b"\r")[2]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1024:
            return f"{number:.0f} {unit}" if number >= 10 or unit == "B" else f"{number:.1f} {unit}"
        number /= 1024
    return f"{number:.1f} TiB"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def describe_exit(status: int) -> str:
    """A wait status, negative for a signal, as the end of a sentence about a rank."""
    return f"was killed by {signal_name(-status)}" if status < 0 else f"exited with status {status}"


def fold_numbers(numbers: Iterable[int], width: int = 0) -> str:
    """0, 1, 2, 5 as `0-2,5`."""
    parts = []
    for _, group in itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]):
        run = [f"{number:0{width}}" for _, number in group]
        parts.append(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}")
    return ",".join(parts)


def name_gpus(ids: Sequence[str]) -> str:
    listed = fold_numbers(list(map(int, ids))) if all(map(str.isdigit, ids)) else ",".join(ids)
    return f"GPU{'s' * (len(ids) != 1)} {listed}"


def name_ranks(ranks: Iterable[int]) -> str:
    numbers = set(ranks)
    real = {rank for rank in numbers if rank < WRAPPER}
    named = [f"rank{'' if len(real) == 1 else 's'} {fold_numbers(real)}"] if real or not numbers else []
    return " and ".join(named + [f"the command on {count(len(numbers - real), 'host')}"] * (real != numbers))


def table(rows: Iterable[Iterable[object]]) -> str:
    """Left-aligned columns, safe to print."""
    cells = [[" ".join(plain(str(cell)).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def quote_path(path: str) -> str:
    """For a host's shell, where a leading ~ is to mean the home there."""
    import shlex

    return '"$HOME"' + shlex.quote(path[1:]) if path.startswith("~/") else shlex.quote(path)
