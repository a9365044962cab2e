"""This host's GPUs, through the copy of pynvml that the engine sends."""

from __future__ import annotations

import sys
import types

from clusterdash.agent import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Sampler:
    def __init__(self, pynvml_source: bytes, rank_pids: Callable[[], dict[int, int]]) -> None:
        """`pynvml_source` is empty on a host with no NVIDIA driver; `rank_pids` gives {pid: rank} of running ranks."""

    def take(self) -> wire.Message | None:
        """A sample that has not been sent yet, to ride on a heartbeat. Never blocks."""
        return None


def count_gpus(pynvml_source: bytes) -> int:
    """Ask NVML, through the copy of pynvml that the engine sent."""
    module = sys.modules["pynvml"] = types.ModuleType("pynvml")
    nvml = vars(module)
    exec(pynvml_source, nvml)
    try:
        nvml["nvmlInit"]()
        try:
            return int(nvml["nvmlDeviceGetCount"]())
        finally:
            nvml["nvmlShutdown"]()
    except nvml["NVMLError"] as error:
        if error.value == nvml["NVML_ERROR_DRIVER_NOT_LOADED"]:  # the library is installed, but there is no GPU
            return 0
        raise OSError(f"cannot count the GPUs: {error}. Mend the driver, or give --nproc-per-node") from None
