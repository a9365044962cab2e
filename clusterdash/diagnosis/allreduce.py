"""The ranks of `doctor --all-reduce`. Its source is passed to `python -c`, with the backend's name."""

import importlib
import os
import sys


def total(backend: str) -> tuple[int, int, str]:
    """The sum of every rank's 1, the world size, and what carried it."""
    load = importlib.import_module
    if backend == "horovod":
        hvd = load("horovod.torch")
        hvd.init()
        return int(hvd.allreduce(load("torch").ones(1), op=hvd.Sum)), hvd.size(), "Horovod"
    if backend in ("torch", "deepspeed", "none"):
        torch, dist = load("torch"), load("torch.distributed")
        carrier = "nccl" if torch.cuda.is_available() else "gloo"
        one = torch.ones(1, device=f"cuda:{os.environ['LOCAL_RANK']}" if carrier == "nccl" else "cpu")
        dist.init_process_group(carrier)
        dist.all_reduce(one)
        result = int(one), dist.get_world_size(), carrier
        dist.destroy_process_group()
        return result
    if backend == "mpi" and load("importlib.util").find_spec("mpi4py"):
        world = load("mpi4py.MPI").COMM_WORLD
        return world.allreduce(1), world.size, "MPI"
    mx = load("mlx.core")
    group = mx.distributed.init(backend=backend.removesuffix("-ring"))
    return mx.distributed.all_sum(mx.array([1])).item(), group.size(), f"MLX {backend}"


if __name__ == "__main__":
    summed, size, carrier = total(sys.argv[1])
    if summed != size or size <= int(os.environ["CLUSTERDASH_RANK"]):
        sys.exit(f"the sum over {size} ranks came out as {summed}")
    print(f"correct over {size} ranks, by {carrier}")
