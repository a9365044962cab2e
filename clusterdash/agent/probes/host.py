"""What the engine needs to know about a host before it starts ranks there."""

from __future__ import annotations

import ctypes
import os
import re

from clusterdash.agent.probes import interfaces
from clusterdash.agent.probes.sysfs import read_file
from clusterdash.system import scripts
from clusterdash.system.disk import directory_identity
from clusterdash.system.environment import checksums, which

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders

_SCHEDULER_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "KUBERNETES_SERVICE_HOST", "CLUSTERDASH_GPUS")
_NETWORK_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def locate(wanted: orders.Inspect) -> facts.Paths:
    """Look for the job's directory, interpreter and programs."""
    cwd = os.path.abspath(os.path.expanduser(wanted["cwd"]))
    search_path = wanted["path"] or os.environ.get("PATH", os.defpath)
    python = which(os.path.expanduser(wanted["python"]), search_path, cwd)
    if python:
        search_path = os.path.dirname(python) + os.pathsep + search_path
    script, program = wanted["script"], wanted["program"]
    missing: list[facts.Missing] = [] if python or not wanted["needs_python"] else ["python"]
    if not os.path.isdir(cwd):
        missing.append("cwd")
    elif script and not os.path.exists(os.path.join(cwd, script)):
        missing.append("script")
    elif program and not which(program, search_path, cwd):
        missing.append("mode" if os.path.isfile(os.path.join(cwd, program)) else "program")
    return {
        "cwd": cwd,
        "python": python,
        "search_path": search_path,
        "missing": missing,
        "home": directory_identity(cwd) if "cwd" not in missing else "",
        "inside": scripts.read(wanted["command"], cwd, search_path) if wanted["command"] else None,
        "variables": checksums(os.environ),
    }


def describe(order: orders.Facts) -> facts.HostFacts:
    return {
        "hostname": os.uname().nodename,
        "addresses": interfaces.addresses(),
        "cpus": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        "nvidia": has_nvidia_driver(),
        "other_gpus": _gpus_without_nvml(),
        "apple_silicon": os.uname().sysname == "Darwin" and os.uname().machine == "arm64",
        "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "amd_visible_devices": os.environ.get("ROCR_VISIBLE_DEVICES", os.environ.get("HIP_VISIBLE_DEVICES")),
        "scheduled": any(name in os.environ for name in _SCHEDULER_VARIABLES),
        "network_settings": _network_settings(order),
    }


def _gpus_without_nvml() -> int:
    """As many as Ray or Slurm gave us, else AMD's."""
    given = os.environ.get("CLUSTERDASH_GPUS") or os.environ.get("SLURM_GPUS_ON_NODE", "")
    if given.isdigit():
        return int(given)
    if not os.path.isdir("/sys/class/kfd"):
        return 0
    from clusterdash.agent.probes.amd import Amd

    return len(Amd().nodes)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def _network_settings(order: orders.Facts) -> dict[str, str]:
    """Interfaces that the user or the host's owner already chose, in NCCL's files or in the environment."""
    named = os.path.expandvars(order.get("nccl_conf_file", os.environ.get("NCCL_CONF_FILE", "")))
    own = os.path.join(os.path.expanduser(order.get("cwd", "")), os.path.expanduser(named or "~/.nccl.conf"))
    # As in NCCL, the first line that sets it wins.
    lines = re.findall(r"(?m)^(NCCL_SOCKET_IFNAME)=(\S+)", read_file(own) + "\n" + read_file("/etc/nccl.conf"))
    settings = dict(lines[:1])
    return {**settings, **{name: os.environ[name] for name in _NETWORK_VARIABLES if os.environ.get(name)}}
