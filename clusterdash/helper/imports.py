"""The imports of --preload, and what they rule out afterwards."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib.util
import os
import sys
import warnings

from clusterdash.helper import call, sitecustomize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def load(names: list[str], first_on_path: str) -> None:
    """Each is a module's name, or the path of a pickled function, whose loading imports what it needs."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)  # imports make much work for the collector, and little garbage
    for name in names:
        if name.startswith("/"):
            call.load(name)
        else:
            sys.path[0] = first_on_path
            importlib.import_module(name)
    gc.freeze()  # else each full collection walks through all of it, and a Trainer asks for some as it starts
    if not gc.get_threshold()[0]:  # else a module has chosen its own
        gc.set_threshold(*thresholds)


def record_variables_read() -> set[str]:
    """The names that are looked up from now on. To copy or search all variables is not to depend on each."""
    read: set[str] = set()
    listed: dict[int, str] = {}

    class Recording(os._Environ):  # type: ignore[type-arg]
        def __iter__(self) -> Iterator[str]:
            return (listed.setdefault(id(name), name) for name in super().__iter__())

        def __getitem__(self, name: str) -> Any:
            if id(name) not in listed:
                read.add(name)
            return super().__getitem__(name)

    os.environ.__class__ = Recording
    return read


def own_code(names: list[str], first_on_path: str) -> str | None:
    """Why one of these must not be imported ahead, if it is a part of the project."""
    roots = tuple(root + os.sep for root in (os.getcwd(), *os.environ.get(sitecustomize.CODE, "").splitlines()))
    for name in names:
        if name.startswith("/"):
            continue
        sys.path[0] = first_on_path
        spec = importlib.util.find_spec(name.partition(".")[0])
        file = (spec.origin or next(iter(spec.submodule_search_locations or ()), "")) if spec else ""
        if file.startswith(roots) and "-packages" not in file and not file.startswith(sys.base_prefix):
            return f"{name} is the project's own code, which must be read again in every round"
    return None


def why_not_keep() -> str | None:
    """What speaks against any process that waits with these imports done."""
    return "the import takes memory on a GPU" if _has_open("/dev/kfd") or _has_cuda_context() else None


def can_fork() -> bool:
    if sys.platform == "darwin":  # its system libraries do not survive a fork
        return False
    if not (child := fork_with_threads()):  # well-behaved thread pools, such as OpenBLAS's, shut down at a fork
        os._exit(0)
    os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task")) == 1 and not _has_open("/dev/nvidia-uvm")


def fork_with_threads() -> int:
    """Without Python's warning. With `-W error`, 3.15 raises it in the parent, and the child's pid is lost."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _has_open(device: str) -> bool:
    for fd in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{fd}").startswith(device):
                return True
    return False


def _has_cuda_context() -> bool:
    """Only a context takes memory. An import that just asks whether there is a GPU makes none."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    count, flags, active, current = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    cuda.cuDeviceGetCount(ctypes.byref(count))  # these fail, and change nothing, if CUDA is not initialised
    cuda.cuCtxGetCurrent(ctypes.byref(current))
    for device in range(count.value):
        cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if active.value:
            return True
    return bool(current.value)
