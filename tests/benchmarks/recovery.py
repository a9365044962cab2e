"""From a fault to the next all-reduce, in a 3-host gloo job with --nnodes 2:3."""

import contextlib
import math
import time
from functools import partial

from tests.benchmarks.rig import compare, rig
from tests.harness import wait_for

TRAINS = """
    import socket, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    dist.all_reduce(torch.ones(1))
    stamp(socket.gethostname())
    while True:
        dist.all_reduce(torch.ones(1))
        time.sleep(0.05)
"""
ELASTIC = ("--nnodes", "2:3", "--max-restarts", "3")
TUNED = ("--rdzv-conf", "last_call_timeout=1")
PATIENCE = 60


@contextlib.contextmanager
def running(bench, line):
    process, _ = bench.start(line.replace("; ", "; TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 "))
    try:
        yield
    finally:
        with process:
            process.terminate()
        bench.reset()


def recover(bench, fault, launcher, *options):
    line = bench.command(launcher, 3, 1, "trains.py", *ELASTIC, *options)
    with running(bench, line):
        wait_for(lambda: bench.stamps("node3") and len(bench.stamps()) >= 3, 120)
        time.sleep(2)
        pid = max((bench.cwd / "stamps").glob("node3*")).name.split("@")[2]
        bench.lab(
            *{"kill": ("on", "node3", "kill", "-9", pid), "crash": ("crash", "node3"), "cut": ("cut", "node3")}[fault]
        )
        struck = time.time()
        while not (later := [stamp for stamp in bench.stamps() if stamp > struck]) and time.time() < struck + PATIENCE:
            time.sleep(0.1)
        return later[0] - struck if later else math.inf


def main():
    with rig(3) as bench:
        bench.script("trains.py", TRAINS)
        for title, fault in (("a killed rank", "kill"), ("a crashed host", "crash"), ("a cut cable", "cut")):
            launchers = {
                "clusterdash": partial(recover, bench, fault, "clusterdash"),
                "clusterdash --preload torch": partial(recover, bench, fault, "clusterdash", "--preload", "torch"),
            }
            if fault != "cut":  # torchrun waits for gloo's timeout, which is 30 minutes
                launchers["torchrun, tuned"] = partial(recover, bench, fault, "torchrun", *TUNED)
            compare(
                f"From {title} to the next all-reduce",
                "s",
                launchers,
                7 if fault == "kill" else 3,
                slow=["torchrun, tuned"],
            )
