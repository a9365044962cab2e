"""faulty.py FRAMEWORK FAULT RANK STEP: all-reduces in a loop, until that rank meets a real fault at that step."""

import ctypes
import mmap
import os
import signal
import socket
import sys
import time

framework, fault, culprit, when = *sys.argv[1:3], *map(int, sys.argv[3:5])
if framework == "gloo":
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank, all_reduce = dist.get_rank(), lambda: dist.all_reduce(torch.ones(1000))
elif framework == "horovod":
    import horovod.torch as hvd
    import torch

    hvd.init()
    rank, all_reduce = hvd.rank(), lambda: hvd.allreduce(torch.ones(1000))
else:
    import mlx.core as mx

    rank, all_reduce = (
        mx.distributed.init(backend="ring").rank(),
        lambda: mx.eval(mx.distributed.all_sum(mx.ones(1000))),
    )


def overrun_shared_memory():
    """The harness has mounted a small /dev/shm."""
    with open(f"/dev/shm/batch-{os.getpid()}", "w+b") as file:
        file.truncate(64 << 20)
        mmap.mmap(file.fileno(), 0).write(bytes(64 << 20))


def outgrow_memory():
    """The harness has made this control group, with a small limit."""
    with open(os.environ["SMALL_CGROUP"] + "/cgroup.procs", "w") as members:
        members.write(str(os.getpid()))
    return [b"x" * (50 << 20) for _ in range(20)]


def fill_disk():
    with open("/dev/full", "wb", buffering=0) as file:
        file.write(b"checkpoint")


def take_a_port_twice():
    with socket.create_server(("127.0.0.1", 0)) as first:
        socket.create_server(first.getsockname())


def crash_host():
    open("crash-me", "w").close()
    time.sleep(600)


FAULTS = {
    "exception": lambda: {}["label"],
    "segfault": lambda: ctypes.string_at(0),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "out of memory": outgrow_memory,
    "shared memory": overrun_shared_memory,
    "full disk": fill_disk,
    "missing module": lambda: __import__("not_installed"),
    "port in use": take_a_port_twice,
    "leaves early": sys.exit,
    "hang": lambda: time.sleep(600),
    "lost host": crash_host,
}
for step in range(100):
    if (rank, step) == (culprit, when):
        FAULTS[fault]()
    all_reduce()
    print("step", step, flush=True)
