"""Sampling the ranks' stacks for a while, to learn where each spends its time."""

from __future__ import annotations

import contextlib
import os
import re
import time

from clusterdash.agent.ranks import stacks
from clusterdash.system.frames import Frames, locate, without_ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import facts

_PATIENCE = 3.0
_WAITS_FOR_GPU = r"\.(item|cpu|tolist)\(\)"  # where a rank meets the collectives that it has queued


def sample(prefixes: dict[int, str], seconds: float) -> dict[str, facts.Profile]:
    """Blocks for `seconds`. A rank that gives no samples has no places."""
    suffix = f".samples-{os.urandom(4).hex()}"
    order, end = f"{seconds} {suffix}\n", time.monotonic() + seconds
    asked = {rank: path for rank, prefix in prefixes.items() if (path := stacks.ask(prefix, order))}
    before = {rank: _processor_time(path) for rank, path in asked.items()}
    stacks.collect(asked, f"{suffix}.begun", min(seconds, _PATIENCE), order)
    time.sleep(max(0, end - time.monotonic()) if asked else 0)
    used = {rank: max(0.0, _processor_time(path) - before[rank]) for rank, path in asked.items()}
    texts = stacks.collect(asked, suffix, _PATIENCE)
    for rank in texts:
        with contextlib.suppress(OSError):
            os.unlink(asked[rank] + suffix)
            os.unlink(f"{asked[rank]}{suffix}.begun")
    return {
        str(rank): {"places": _places(texts[rank]) if rank in texts else [], "cpu": used.get(rank, 0) / seconds}
        for rank in prefixes
    }


def _places(text: str) -> list[facts.Place]:
    spent: dict[tuple[str, str], float] = {}
    for block in text.split("\n\n"):
        took, _, frames = block.partition("\n")
        place = _name(without_ours(stacks.read_frames(frames)))
        spent[place] = spent.get(place, 0) + float(took)
    total = sum(spent.values())
    return [{"waiting_in": call, "place": place, "share": took / total} for (call, place), took in spent.items()]


def _name(frames: Frames) -> tuple[str, str]:
    call, place = locate(frames)
    if call:
        return call, place
    if any(file.endswith("/utils/data/dataloader.py") for file, *_ in frames):
        return "", f"loading data {place}"
    waiting = re.search(_WAITS_FOR_GPU, frames[-1][3])
    return waiting[1] if waiting else "", place


def _processor_time(path: str) -> float:
    """Of the main thread, in seconds; known on Linux only. Not the kernel's part: page faults differ by chance."""
    pid = path.rpartition("-")[2]
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{pid}/stat", "rb") as stat:
        return int(stat.read().rpartition(b")")[2].split()[11]) / os.sysconf("SC_CLK_TCK")
    return 0.0
