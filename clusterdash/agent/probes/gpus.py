"""This host's GPUs, of whatever make, and whether somebody is working on them.

A reading has "gpus", or else a "gpu_note" that says why not. Each GPU may have these, and any of them may be None:

    name, uuid, error   text
    use, temperature    percent, and degrees Celsius
    memory, power, ecc  [used, total] in bytes, [draw, limit] in watts, and [corrected, uncorrected]
    throttle            why its clock is lowered
    processes           each with its "pid", its "memory", and whether it only draws a "display"
    mig                 the instances that it is split into, each with name, uuid, memory and processes
    shared              true if it is made to be used by all at once, as a Mac's is
"""

from __future__ import annotations

import os
import sys

from clusterdash.agent.probes.host import has_nvidia_driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.protocol.facts import Readings

_SMALL = 2 << 30  # an idle notebook's context, with what the driver keeps for itself
_SMALL_SHARE = 0.25
_WORKING = 10  # percent


def reader() -> Callable[[], Readings] | None:
    """None if there is nothing to read. Both calls may block."""
    if sys.platform == "darwin":
        from clusterdash.agent.probes.apple import Apple

        return Apple().read
    # NVIDIA's library may be installed with no driver behind it.
    if os.path.isdir("/sys/class/kfd") and not (has_nvidia_driver() and os.path.exists("/dev/nvidiactl")):
        from clusterdash.agent.probes.amd import Amd

        if (amd := Amd()).nodes:
            return amd.read
    if has_nvidia_driver():
        from clusterdash.agent.probes.nvidia import Nvidia

        return Nvidia().read
    return None


def is_busy(gpu: Readings) -> bool:
    """Of a GPU or a MIG instance. Memory counts even if no process is listed: those in containers often are not."""
    processes, (used, total) = gpu.get("processes") or (), gpu.get("memory") or (0, 0)
    held = used - sum(process["memory"] or 0 for process in processes if process["display"])
    computes = any(not process["display"] for process in processes) and (gpu.get("use") or 0) >= _WORKING
    return not gpu.get("shared") and (computes or held > min(_SMALL, total * _SMALL_SHARE))


def fault_of(gpu: Readings) -> str:
    """Why no job should be given it; empty if it is sound."""
    return str(gpu.get("error") or "uncorrected ECC errors" * bool((gpu.get("ecc") or (0, 0))[1]))


def key_of(gpu: Readings, index: int) -> str:
    """The same for every user, whichever GPUs each can see."""
    return str(gpu.get("uuid") or index)
