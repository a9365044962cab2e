"""Asking Slurm about jobs and partitions, through its own programs."""

from __future__ import annotations

import os
import re
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence

from clusterdash.errors import HostError
from clusterdash.hosts import names
from clusterdash.tuples import NamedTuple

_PATIENCE = 5.0
_FIELDS = ("JobID", "JobArrayID", "State", "RestartCnt", "StartTime", "PreemptTime", "Reason")
_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_ENDED = ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE")
FORGOTTEN = "FORGOTTEN"  # in place of a state: Slurm drops a job some minutes after its end


class SlurmError(HostError):
    pass


class Listing(NamedTuple):
    """One job, as squeue has it."""

    name: str  # for scancel. The plain id of one task of an array may stand for all of them
    state: str
    restarts: int = 0
    start: float | None = None  # for a job that waits, as Slurm expects it
    preempted: bool = False
    reason: str = ""

    @property
    def waits(self) -> bool:
        return self.state in _WAITING

    @property
    def has_ended(self) -> bool:
        return self.state in (*_ENDED, "OUT_OF_MEMORY", "REVOKED", FORGOTTEN)


def call(argv: Sequence[str], env: Mapping[str, str] | None = None, patience: float | None = _PATIENCE) -> str:
    """What the program prints. Raises SlurmError."""
    if env is None:  # the user's own filters and formats would hide jobs
        env = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
        env["SLURM_TIME_FORMAT"] = "%s"
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=patience, errors="replace"
        )
    except FileNotFoundError:
        remedy = "Run this on the cluster's login node, or add --via LOGIN"
        raise SlurmError(f"{os.uname().nodename} has no program {argv[0]}", remedy) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{argv[0]}: {getattr(error, 'strerror', 'Slurm does not answer')}") from None
    if done.returncode:
        raise SlurmError("; ".join(done.stderr.strip().splitlines()[-3:]) or f"{argv[0]} failed")
    return done.stdout


def look_up(jobs: Sequence[str]) -> dict[str, Listing]:
    """All of them in one request. Raises SlurmError."""
    columns = ",".join(f"{field}:|" for field in _FIELDS)
    try:
        text = call(["squeue", "--noheader", "--all", "--states=all", f"--jobs={','.join(jobs)}", "-O", columns])
    except SlurmError as error:
        if "Invalid job id" not in str(error):
            raise
        text = ""
    found = {job: Listing(job, FORGOTTEN) for job in jobs}
    for line in filter(str.strip, text.splitlines()):
        try:
            job, name, state, restarts, start, preempted, reason = (word.strip() for word in line.split("|")[:7])
            starts, reason = float(start) if start.isdigit() else None, "" if reason == "None" else reason
            found[job] = Listing(name, state, int(restarts), starts, preempted.isdigit(), reason)
        except ValueError:
            raise SlurmError(f"cannot read squeue's answer: {line[:80]!r}") from None
    return found


def has_steps(job: str) -> bool:
    """Whether anything that srun started still runs in it. True if Slurm does not say."""
    try:
        steps = call(["squeue", "--noheader", "--all", "--steps", f"--jobs={job}", "--format=%i"])
    except SlurmError:
        return True
    return bool(re.search(r"(?m)\.\d+ *$", steps))


def own_jobs() -> set[str]:
    """The ids of the user's jobs that have not ended. Raises SlurmError."""
    return set(call(["squeue", "--noheader", "--all", "--me", "--format=%A"]).split())


def batch_script(job: str) -> str:
    """Empty if it has none, or Slurm does not say."""
    try:
        return call(["scontrol", "write", "batch_script", job, "-"])
    except SlurmError:
        return ""


def last_state(job: str) -> str:
    """Of a job that squeue has forgotten, if the site keeps accounts."""
    try:
        return call(["sacct", "--noheader", "--allocations", "-P", "--format=State", f"--jobs={job}"]).split()[0]
    except (SlurmError, IndexError):
        return FORGOTTEN


def cluster() -> str:
    """The name of the one that this machine belongs to. Raises SlurmError."""
    found = re.search(r"(?m)^ClusterName *= *(\S+)", call(["scontrol", "show", "config"]))
    return found[1] if found else ""


def gpus_a_node(partitions: str | None) -> int:
    """Of the smallest GPU node in those partitions, or in the default one. Raises SlurmError."""
    counts = []
    for line in call(["sinfo", "--noheader", "--all", "--format=%P %G"], patience=None).splitlines():
        name, _, gres = line.partition(" ")
        if name.rstrip("*") in partitions.split(",") if partitions else name.endswith("*"):
            counts.append(_counts(gres)["gpu"])
    return min(filter(None, counts), default=0)


def step_options(job: str, patience: float) -> dict[str, list[str]]:
    """By node: what a step must ask for, to get all the GPUs that the job has there. Raises SlurmError."""
    return read_step_options(call(["scontrol", "--details", "show", "job", job], patience=patience), job)


def nodes_with_gpus(patience: float) -> set[str]:
    """That Slurm hands out. Empty if the site keeps that private."""
    try:
        lines = call(["sinfo", "--noheader", "--all", "--Node", "--format=%N %G"], patience=patience).splitlines()
    except SlurmError:
        return set()
    return {node for node, _, gres in (line.partition(" ") for line in lines) if _counts(gres)["gpu"]}


def read_step_options(text: str, job: str) -> dict[str, list[str]]:
    """Empty if the job has no GPUs."""
    description = f"\n{text}".partition(f"\nJobId={job} ")[2].partition("\nJobId=")[0]  # an array's tasks come together
    shares = {
        node: _counts(gres)
        for nodes, gres in re.findall(r"(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)", description)
        for part in names.split_outside_brackets(nodes, ",")
        for node in names.expand(part)
    }
    sizes, options = {share["gpu"] for share in shares.values()}, {}
    for node, share in shares.items() if any(sizes) else ():
        # Slurm refuses --gres above the job's mean for a node, and not every select plugin knows --gpus.
        total = [f"--gpus={share.pop('gpu')}"] if len(sizes) > 1 and share["gpu"] else []
        gres = ",".join(f"{name}:{number}" for name, number in share.items() if number)
        options[node] = total if total and not gres else [*total, f"--gres={gres or 'none'}"]
    return options


def _counts(gres: str) -> Counter[str]:
    """Of `gpu:a100:2(IDX:0,3),nic:1`. Types are left out, since a step may name only those that its job did."""
    counts: Counter[str] = Counter()
    for name, number in re.findall(r"([^,:]+):(?:[^,:]+:)?(\d+)(?:,|$)", re.sub(r"\(.*?\)", "", gres).strip()):
        counts[name] += int(number)
    return counts
