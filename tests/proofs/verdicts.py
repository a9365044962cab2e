"""python -m tests.proofs.verdicts [FRAMEWORK...]: how often the verdict names the right rank, beside torchrun."""

import contextlib
import itertools
import random
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

from tests.benchmarks.rig import rig
from tests.harness import wait_for

BACKENDS = {"gloo": "torch", "mlx": "ring", "horovod": "horovod"}
CAUSES = {
    "exception": "Python exception",
    "segfault": "segmentation fault",
    "killed": "killed from outside",
    "out of memory": "host memory",
    "shared memory": "shared memory",
    "full disk": "full disk",
    "missing module": "missing module",
    "port in use": "port in use",
    "leaves early": "left early",
    "hang": "hang",
    "lost host": "lost host",
}
HOSTS = ("node1", "node2", "node3")


@contextlib.contextmanager
def staged(lab, user, fault, seed):
    """Yields the script's arguments for a seeded rank and step, and the variables that its fault needs."""
    chance = random.Random(f"{fault} {seed}")
    rank, step = chance.randrange(len(HOSTS)), chance.randrange(1, 60)
    (user.cwd / "crash-me").unlink(missing_ok=True)
    host, cgroup = HOSTS[rank], "/run/clusterdash-test-cgroup"
    if fault == "shared memory":
        lab("on", host, "mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", "/dev/shm")
    if fault == "out of memory":
        limit = "echo +memory >cgroup.subtree_control; mkdir -p small; echo 200M >small/memory.max"
        limit += "; echo 0 >small/memory.swap.max"
        old_style = "mkdir -p small; echo 200M >small/memory.limit_in_bytes"
        mount = (
            "mount -t cgroup -o memory none ." if Path("/sys/fs/cgroup/memory").exists() else "mount -t cgroup2 none ."
        )
        lab(
            "on",
            host,
            "sh",
            "-c",
            f"mkdir -p {cgroup}; cd {cgroup}; {mount}; cd {cgroup}; {old_style if 'memory' in mount else limit}; true",
        )
    try:
        yield rank, [fault, str(rank), str(step)], f"SMALL_CGROUP={cgroup}/small"
    finally:
        if fault == "shared memory":
            lab("on", host, "umount", "-l", "/dev/shm")
        if fault == "out of memory":
            lab("on", host, "sh", "-c", f"rmdir {cgroup}/small; umount {cgroup}; rmdir {cgroup}", check=False)
        if fault == "lost host":
            lab("boot", host)


def strike(lab, user, fault, rank):
    if fault == "lost host":
        wait_for((user.cwd / "crash-me").exists, 90)
        lab("crash", HOSTS[rank])


def judge_ours(lab, user, framework, fault, seed):
    """Whether the verdict has the right rank, and the right cause."""
    with staged(lab, user, fault, f"{framework} {seed}") as (rank, arguments, variable):
        options = ("--hosts", ",".join(HOSTS), "--backend", BACKENDS[framework], "--env", variable, "--grace", "3")
        hang = ("--hang-timeout", "3" if framework == "mlx" else "14")  # above the time that importing torch takes
        client = user.start(*options, *hang, user.program("faulty.py"), framework, *arguments)
        strike(lab, user, fault, rank)
        client.wait(120)
    verdict = user.status()["verdict"] or {}
    return verdict.get("rank") == rank, verdict.get("cause") == CAUSES[fault]


def judge_torchrun(bench, fault, seed):
    """Each node prints a root cause of its own. Returns whether the first printed is right, and whether all are."""
    with staged(bench.lab, bench.user, fault, f"gloo {seed}") as (rank, arguments, variable):
        script = " ".join(["faulty.py gloo", shlex.join(arguments).replace("'", '"')])
        line = bench.command("torchrun", len(HOSTS), 1, script).replace("; ", f"; {variable} ", 1)
        with open(bench.cwd / "console", "w+") as console:
            process, _ = bench.start(f"timeout -s KILL 25 {line}", stdout=console, stderr=console)
            strike(bench.lab, bench.user, fault, rank)
            with process:
                process.wait()
            named = re.findall(r"(node\d): Root Cause", (bench.cwd / "console").read_text())
    bench.reset()
    return named[:1] == [HOSTS[rank]], set(named) == {HOSTS[rank]}


def main(seeds, frameworks):
    tally = Counter()
    with rig(len(HOSTS)) as bench:
        bench.user.program("faulty.py")
        for seed, fault, framework in itertools.product(seeds, CAUSES, frameworks):
            right_rank, right_cause = judge_ours(bench.lab, bench.user, framework, fault, seed)
            tally.update({"runs": 1, "right rank": right_rank, "right cause": right_cause})
            tally.update({f"{framework} runs": 1, f"{framework} right rank": right_rank})
            if not (right_rank and right_cause):
                print(framework, fault, seed, (bench.user.status()["verdict"] or {}).get("summary"), flush=True)
            if framework == "gloo" and seed == 0:
                first, only = judge_torchrun(bench, fault, seed)
                tally.update({"torchrun runs": 1, "torchrun right first": first, "torchrun right alone": only})
    print(dict(tally))


if __name__ == "__main__":
    main(range(4), sys.argv[1:] or BACKENDS)
