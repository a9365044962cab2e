"""Hooks for frameworks that would not join the job by torchrun's variables. sitecustomize.py calls them."""

from __future__ import annotations

import functools
import linecache
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_COLLECTIVES = ("allreduce", "reduce", "bcast", "gather", "allgather", "scatter", "alltoall", "scan", "barrier")
_OTHER_WAYS = (
    *('"RANK"', "'RANK'", "init_process_group", "torch.distributed", "import distributed", "jax.distributed"),
    *("horovod", "deepspeed", "accelerate", "lightning", "Trainer"),
)


def jax(module: Any) -> None:
    """JAX reads a process's place only from Slurm's, Open MPI's and the clouds' variables."""
    original, env = module.initialize, os.environ

    @functools.wraps(original)
    def initialize(*args: Any, **options: Any) -> Any:
        if args or options.get("coordinator_address") or not env.keys() >= {"MASTER_PORT", "LOCAL_WORLD_SIZE"}:
            return original(*args, **options)
        host = f"[{env['MASTER_ADDR']}]" if ":" in env["MASTER_ADDR"] else env["MASTER_ADDR"]
        ours = {
            "coordinator_address": env.get("JAX_COORDINATOR_ADDRESS") or f"{host}:{env['MASTER_PORT']}",
            "num_processes": int(env["WORLD_SIZE"]),
            "process_id": int(env["RANK"]),
        }
        if int(env["LOCAL_WORLD_SIZE"]) > 1 and "JAX_LOCAL_DEVICE_IDS" not in env:  # else each would take every GPU
            ours["local_device_ids"] = [int(env["LOCAL_RANK"])]
        _bind_gloo()
        return original(**{**ours, **{name: value for name, value in options.items() if value is not None}})

    module.initialize = initialize


def _bind_gloo() -> None:
    """On CPUs, JAX would listen where the host's name resolves to, which on Debian is a loopback address."""
    native = getattr(sys.modules.get("jax._src.xla_bridge"), "_jax", None)
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    if native and interface and hasattr(native, "make_gloo_tcp_collectives"):
        native.make_gloo_tcp_collectives = functools.partial(native.make_gloo_tcp_collectives, interface=interface)


def mlx(module: Any) -> None:
    _refuse_group_of_one(module.distributed, lambda group, *_: group.size(), "an MLX", "ring")


def horovod(module: Any) -> None:
    _refuse_group_of_one(module.HorovodBasics, lambda _, basics, *__: basics.size(), "a Horovod", "horovod")


def mpi4py(module: Any) -> None:
    """Lightning and others import it only to look. A collective call shows that the program needs it.

    So does a question for the rank from a file that has such calls, since it may skip them when it is alone.
    """
    plain, alone = module.Intracomm, module.COMM_WORLD

    def guarded(name: str, is_question: bool = False) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **options: Any) -> Any:
            needs_mpi = not is_question or _sends_only_by_mpi(sys._getframe(1).f_code.co_filename)
            if needs_mpi and alone.size == 1 and not _has_other_group():
                _refuse("an mpi4py", "mpi")
            return getattr(plain, name)(self, *args, **options)

        return method

    if _is_one_of_several():
        on_buffers = (form.format(name).capitalize() for name in _COLLECTIVES for form in ("{}", "{}v", "I{}", "I{}v"))
        names = (name for name in (*_COLLECTIVES, *on_buffers, "Split") if hasattr(plain, name))
        members: dict[str, object] = {name: guarded(name) for name in names}
        for name in ("rank", "size"):
            members.update({f"Get_{name}": (ask := guarded(f"Get_{name}", is_question=True)), name: property(ask)})
        members["__reduce__"] = lambda self: "COMM_WORLD" if self is module.COMM_WORLD else plain.__reduce__(self)
        # Its class is compiled, and cannot be changed.
        module.COMM_WORLD = type("Intracomm", (plain,), {**members, "__module__": module.__name__})(alone)


def has_other_way(source: str) -> bool:
    """Whether this Python code finds the other ranks by torch's variables."""
    found = [word for word in _OTHER_WAYS if word in source]
    return any(word in line.partition("#")[0] for word in found for line in source.splitlines())


def sends_by_mpi(source: str) -> bool:
    return any(f".{name}(" in source.lower() for name in (*_COLLECTIVES, "send"))


@functools.cache
def _sends_only_by_mpi(path: str) -> bool:
    source = "".join(linecache.getlines(path))
    return sends_by_mpi(source) and not has_other_way(source)


def _has_other_group() -> bool:
    torch: Any = sys.modules.get("torch.distributed")
    jax: Any = sys.modules.get("jax._src.distributed")
    has_torchs = hasattr(torch, "is_initialized") and torch.is_initialized() and torch.get_world_size() > 1
    return bool(has_torchs or (jax and jax.global_state.client))


def _is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and "TORCHELASTIC_RUN_ID" in os.environ


def _refuse(kind: str, backend: str) -> None:
    sys.exit(f"clusterdash: this is {kind} program, and each rank would train alone. Add --backend {backend}")


def _refuse_group_of_one(owner: Any, size: Callable[..., int], kind: str, backend: str) -> None:
    """With only torch's variables, `owner.init` gives each rank a group of its own, and says nothing.

    `size` is called with its result and its arguments.
    """
    if not _is_one_of_several():
        return
    original = owner.init

    def init(*args: Any, **options: Any) -> Any:
        result = original(*args, **options)
        if size(result, *args) == 1:
            _refuse(kind, backend)
        return result

    owner.init = init
