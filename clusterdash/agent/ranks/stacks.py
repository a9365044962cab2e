"""Asking ranks for their stacks. The ranks' end is helper/stacks.py."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time

from clusterdash.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import facts

_PATIENCE = 1.0


def gather(prefixes: dict[int, str], pids: dict[int, int]) -> dict[str, facts.Stack]:
    """Blocks for up to two seconds. Both arguments go by rank."""
    asked = {rank: ask(prefixes[rank]) for rank in pids}
    stacks: dict[int, facts.Stack] = {}
    for rank, path in asked.items():
        if _is_stopped(int(path.rpartition("-")[2]) if path else pids[rank]):
            stacks[rank] = {"note": "stopped by a signal"}
        elif not path:
            stacks[rank] = {"note": "no stack: not Python, or started with -I, -E or -S"}
    waiting = {rank: path for rank, path in asked.items() if path and rank not in stacks}
    for rank, text in collect(waiting, ".stack", order="").items():
        stacks[rank] = {"frames": read_frames(text)}
    held = {rank: path for rank, path in waiting.items() if rank not in stacks and _signal(path)}
    for rank, text in collect(held, ".dump").items():
        main_thread = re.findall(r'  File "(.*)", line (\d+) in (.*)', text.rpartition("hread 0x")[2])
        calls = [(file, int(line), function, "") for file, line, function in reversed(main_thread)]
        stacks[rank] = {"frames": calls, "note": "native code holds the GIL"}
    unanswered: facts.Stack = {"note": "it does not answer; native code may hold the GIL"}
    return {str(rank): {**stacks.get(rank, unanswered), "swapped": _swapped(pid)} for rank, pid in pids.items()}


def read_frames(text: str) -> list[tuple[str, int, str, str]]:
    frames = [line.split("\0") for line in reversed(text.split("\n")) if line]
    return [(file, int(line), function, source) for file, line, function, source in frames]


def _swapped(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError, ValueError), open(f"/proc/{pid}/status", "rb") as status:
        return int(status.read().partition(b"VmSwap:")[2].split()[0]) << 10
    return 0


def ask(prefix: str, order: str = "") -> str | None:
    """Wake the rank's latest Python that is still alive: behind a shell script there may have been several."""
    directory, start = os.path.split(prefix)
    armed = [entry for entry in os.scandir(directory) if entry.name.startswith(start) and entry.name.endswith(".armed")]
    for entry in sorted(armed, key=lambda entry: entry.stat().st_mtime_ns, reverse=True):
        path = entry.path[: -len(".armed")]
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path + ".stack")
        if _wake(path, order) or _thread_of(path):  # the latter: alive, but busy with the last question
            return path
    return None


def _wake(path: str, order: str) -> bool:
    with contextlib.suppress(OSError), open(os.open(path + ".ask", os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
        fifo.write(order)
        return True
    return False


def _thread_of(path: str) -> int | None:
    """The shim's thread, if its process lives and has not put faulthandler's descriptor to another use."""
    with contextlib.suppress(OSError, ValueError), open(path + ".armed") as armed:
        thread, fd = map(int, armed.read().split())
        if os.path.samefile(f"/proc/{path.rpartition('-')[2]}/task/{thread}/fd/{fd}", path + ".dump"):
            return thread
    return None


def _signal(path: str) -> bool:
    thread = _thread_of(path)
    if thread:
        os.truncate(path + ".dump", 0)
        processes.send(thread, signal.SIGURG)  # Linux prefers the thread that is named
    return bool(thread)


def collect(
    paths: dict[int, str], suffix: str, patience: float = _PATIENCE, order: str | None = None
) -> dict[int, str]:
    """Each file once it has stopped growing. `order` is sent again to each rank whose file is missing."""
    deadline = time.monotonic() + patience
    texts: dict[int, str] = {}
    while paths and time.monotonic() < deadline:
        time.sleep(0.02)
        earlier, texts = texts, {}
        for rank, path in paths.items():
            with contextlib.suppress(OSError), open(path + suffix, encoding="utf-8", errors="replace") as file:
                texts[rank] = file.read()
            if rank not in texts and order is not None:  # a rank misses an order while it answers another
                _wake(path, order)
        if texts == earlier and len(texts) == len(paths) and all(texts.values()):
            break
    return {rank: text for rank, text in texts.items() if text}


def _is_stopped(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0] in (b"T", b"t")
    return False
