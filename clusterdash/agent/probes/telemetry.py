"""Readings of this host, taken in threads: a stuck driver or file server must never delay a heartbeat."""

from __future__ import annotations

import os
import time

from clusterdash.agent.core.loop import Loop
from clusterdash.agent.probes.host import has_nvidia_driver
from clusterdash.agent.probes.sysfs import read_file
from clusterdash.errors import HostError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.protocol.facts import Readings

EVERY = 2.0
STUCK = 6.0  # seconds without an answer, after which that is said
_MAX_OTHERS = 4
_MAX_ANCESTORS = 16


class _Reader:
    """Calls a function again and again in a thread of its own, and keeps the last result.

    If `make` gives no function, there is no GPU, and the thread ends.
    """

    def __init__(self, loop: Loop, make: Callable[[], Callable[[], Readings] | None]) -> None:
        self.latest: Readings = {}
        self.answered_at = time.monotonic()
        loop.in_thread(lambda: self._run(make), lambda _: None)

    def _run(self, make: Callable[[], Callable[[], Readings] | None]) -> None:
        try:
            read = make()
            while read:
                self.latest = read()
                self.answered_at = time.monotonic()
                time.sleep(EVERY)
            self.latest, self.answered_at = {"gpu_note": "no GPU"}, float("inf")
        except Exception as error:
            self.latest, self.answered_at = {"gpu_note": f"no readings: {error!r}"}, float("inf")
            raise


class Sampler:
    def __init__(self, loop: Loop, rank_pids: Callable[[], dict[int, int]]) -> None:
        """`rank_pids` gives {pid: rank} of running ranks."""
        self._loop, self._rank_pids = loop, rank_pids
        self._driver = "NVML" if has_nvidia_driver() else "the GPU driver"
        self._ranks: dict[int, int] = {}  # a copy for the threads
        self._host: _Reader | None = None
        self._gpus: _Reader | None = None
        self._sent_at = 0.0

    def take(self) -> Readings | None:
        """A sample that has not been sent yet, to ride on a heartbeat. Never blocks."""
        self._ranks, now = self._rank_pids(), time.monotonic()
        if not self._host or not self._gpus:  # only now, so that a launch does not wait for it
            self._host = _Reader(self._loop, self._host_reader)
            self._gpus = _Reader(self._loop, self._gpu_reader)
            return None
        if now - self._sent_at < 0.75 * EVERY:
            return None
        self._sent_at = now
        load = self._host.latest if now - self._host.answered_at < STUCK else {}
        if (silence := now - self._gpus.answered_at) > STUCK:
            return {**load, "gpu_note": f"{self._driver} has not answered for {silence:.0f} s", "gpus_stuck": True}
        return {**load, **self._gpus.latest}

    def _host_reader(self) -> Callable[[], Readings]:
        from clusterdash.agent.probes.load import Load

        load = Load()
        # A rank's own directory is where checkpoints go.
        return lambda: load.read(next((f"/proc/{pid}/cwd" for pid in self._ranks if _parent(pid)), "."))

    def _gpu_reader(self) -> Callable[[], Readings] | None:
        from clusterdash.agent.probes import gpus

        read_gpus = gpus.reader()
        if not read_gpus:
            return None

        def read() -> Readings:
            reading = read_gpus()
            for gpu in reading.get("gpus", ()):
                gpu.pop("mig", None)
                if (processes := gpu.pop("processes", None)) is not None:
                    gpu.update(self._holders([one["pid"] for one in processes if not one["display"]]))
            return reading

        return read

    def _holders(self, pids: list[int]) -> Readings:
        ranks, others, known = set(), [], self._ranks
        for pid in pids:
            ancestor = pid
            for _ in range(_MAX_ANCESTORS):
                ancestor = ancestor if ancestor in known or ancestor <= 1 else _parent(ancestor)
            if ancestor in known:
                ranks.add(known[ancestor])
            elif _parent(pid) or "CLUSTERDASH_IMAGE" not in os.environ:  # there, NVML may name our ranks by other ids
                others.append([pid, read_file(f"/proc/{pid}/comm").strip()])
        return {"ranks": sorted(ranks), "others": others[:_MAX_OTHERS]}


def _parent(pid: int) -> int:
    fields = read_file(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return int(fields[1]) if fields else 0


def count_gpus() -> int:
    """Ask NVML, through the copy of pynvml that the engine sent."""
    from clusterdash.agent.probes.nvidia import load

    if not has_nvidia_driver():
        return 0
    nvml = load()
    try:
        nvml.nvmlInit()
        try:
            return int(nvml.nvmlDeviceGetCount())
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_DRIVER_NOT_LOADED:  # the library is installed, but there is no GPU
            return 0
        raise HostError(f"cannot count the GPUs: {error}", "Fix the driver, or give --nproc-per-node") from None
