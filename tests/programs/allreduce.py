"""An all-reduce of rank + 1 in the framework named by the first argument."""

import socket
import sys

framework = sys.argv[1]
if framework == "mpi4py":
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    total = MPI.COMM_WORLD.allreduce(rank + 1)
elif framework == "horovod":
    import horovod.torch as hvd
    import torch

    hvd.init()
    rank = hvd.rank()
    total = hvd.allreduce(torch.tensor([rank + 1]), op=hvd.Sum).item()
    hvd.shutdown()
    hvd.init()  # a second meeting must not find the first one's keys
    assert hvd.allreduce(torch.tensor([1]), op=hvd.Sum).item() == hvd.size()
else:
    import mlx.core as mx

    rank = mx.distributed.init(backend=framework).rank()
    total = mx.distributed.all_sum(mx.array([rank + 1])).item()
print(f"{socket.gethostname()} rank={rank} sum={total}")
