"""python -m tests.gpu.record FILE: what each rank of nccl_faults.py prints and how it ends, with no launcher.

Nobody stops the other ranks, so they print all that they have to say. The format is that of tests/data/failures.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.harness import PROGRAMS

FAULTS = ["memory", "assert", "illegal-access", "exception", "SIGKILL", "SIGSEGV", "early-exit", "hang"]
FAULTS += ["ordinal", "no-gpu", "interface", "duplicate"]
RANKS, NCCL_SECONDS, LIMIT = 3, 25, 130


def run_rank(fault, rank):
    place = {"RANK": rank, "WORLD_SIZE": RANKS, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29600 + FAULTS.index(fault)}
    place |= {"NCCL_SECONDS": NCCL_SECONDS, "NCCL_SOCKET_IFNAME": "lo", "PYTHONFAULTHANDLER": 1, "OMP_NUM_THREADS": 1}
    env = os.environ | {name: str(value) for name, value in place.items()}
    with tempfile.TemporaryFile("w+") as stderr:
        argv = [sys.executable, "nccl_faults.py", fault]
        try:
            done = subprocess.run(argv, cwd=PROGRAMS, env=env, stdout=subprocess.DEVNULL, stderr=stderr, timeout=LIMIT)
            end = done.returncode if done.returncode >= 0 else signal.Signals(-done.returncode).name
        except subprocess.TimeoutExpired:
            end = "hang"
        stderr.seek(0)
        text = stderr.read().replace(str(PROGRAMS), "/project").replace(sys.prefix, "/venv")
    return {"stderr": text, "after": time.monotonic(), "end": end}


def record(fault):
    with ThreadPoolExecutor(RANKS) as pool:
        ranks = list(pool.map(run_rank, [fault] * RANKS, range(RANKS)))
    first = min(rank["after"] for rank in ranks)
    return {"name": fault, "ranks": [{**rank, "after": round(rank["after"] - first, 2)} for rank in ranks]}


if __name__ == "__main__":
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        Path(sys.argv[1]).write_text(yaml.safe_dump(list(pool.map(record, FAULTS)), sort_keys=False))
