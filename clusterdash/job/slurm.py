"""A job under Slurm: what to ask sbatch for, and what the job becomes once it has its nodes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from clusterdash.errors import InputError
from clusterdash.hosts.read import default_hosts
from clusterdash.job.model import Job

_ANY_NODE = "slurm-"  # with a number: stands for whichever node Slurm picks
_ONE_JOB = "A run is one job, which clusterdash submits and follows itself"
_SPARES = "Leave one of them out. For spares, write --nnodes 2:2 --slurm-arg=--nodes=3"
_REFUSED_ARGS = {
    "--export": "The job gets your variables. Set more with --env",
    **dict.fromkeys(("--wrap", "--array", "-a", "--wait", "-W", "--test-only"), _ONE_JOB),
    **dict.fromkeys(("--clusters", "--cluster", "-M"), "Launch from a login node of that cluster"),
}
_REFUSED_OPTIONS = {
    **dict.fromkeys(("host_discovery_script", "rdzv_endpoint", "node_rank"), "Leave it out"),
    **dict.fromkeys(("hosts", "hostfile", "include"), "To name nodes, use --slurm-arg=--nodelist=LIST"),
    "exclude": "To leave nodes out, use --slurm-arg=--exclude=LIST",
}
_GPU_FLAGS = ("--gres", "--gpus", "-G", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket", "--tres-per-task")
_TASK_FLAGS = ("--ntasks", "-n", "--ntasks-per-node", "--ntasks-per-gpu")
# Our own steps would hide or change these.
_JOB_VARIABLE = r"SLURM_(JOB_NAME|JOB_NUM_NODES|(CPUS|GPUS|TRES)_PER_TASK|GPUS|GPUS_PER_NODE|(CPUS|MEM)_PER_GPU)"


def arguments(value: str) -> list[str]:
    """One --slurm-arg. It may hold several, as in `-p gpu`, but the value in `--comment=a b` stays whole."""
    from clusterdash.job import values
    from clusterdash.job.secrets import mask_line

    is_one = re.fullmatch(r"[^-].*|--[\w-]+=((?!\s-).)*", values.text(value), re.DOTALL)
    words = [value] if is_one else values.words(value)
    for flag, remedy in _REFUSED_ARGS.items():
        if _value(words, flag) is not None:
            raise InputError(f"{flag} cannot be passed on. {remedy}.")
    if mask_line(value) != value:
        raise InputError("it is recorded with the run and shown by Slurm, and seems to hold a secret. Use --env NAME.")
    return words


def allocation(environ: Mapping[str, str]) -> str | None:
    """The id of the job that we are in."""
    return environ.get("SLURM_JOB_ID") if environ.get("SLURM_JOB_NODELIST") else None


def restart_count(environ: Mapping[str, str]) -> int:
    count = environ.get("SLURM_RESTART_COUNT", "")
    return int(count) if count.isdecimal() else 0


def is_one_of_many_tasks(environ: Mapping[str, str]) -> bool:
    """Under `srun --pty`, only the first task has the user's shell."""
    has_the_terminal = "SLURM_PTY_PORT" in environ and environ.get("SLURM_PROCID") == "0"
    return environ.get("SLURM_STEP_NUM_TASKS", "1") != "1" and "SLURM_PROCID" in environ and not has_the_terminal


def stands_for_srun(environ: Mapping[str, str], nodes: int) -> bool:
    """Whether we are the only launcher in an allocation that has that many nodes, and more than one."""
    in_step = "SLURM_STEP_ID" in environ and ("SLURM_PTY_PORT" not in environ or is_one_of_many_tasks(environ))
    return bool(allocation(environ)) and not in_step and len(default_hosts(environ).hosts) >= max(2, nodes)


def is_batch_job_without_input(job: Job, environ: Mapping[str, str]) -> bool:
    in_batch_step = job.slurm_job and "SLURMD_NODENAME" in environ and "SLURM_STEP_ID" not in environ
    return bool(in_batch_step) and os.path.samestat(os.fstat(0), os.stat(os.devnull))


def to_submit(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of a job whose nodes Slurm is still to pick."""
    for key, remedy in _REFUSED_OPTIONS.items():
        if key in settings:
            raise InputError(f"Slurm picks the nodes, so --{key.replace('_', '-')} cannot be used. {remedy}.")
    if settings.get("start_method"):
        raise InputError("a function runs on Slurm only inside an allocation. Start one with salloc or sbatch.")
    given = [word for words in settings.get("slurm_arg", ()) for word in words]
    bounds, gpus = settings.get("nnodes", ()), settings.get("gpus")
    least = (_value(given, "--nodes", "-N") or "").partition("-")[0]
    if bounds and least.isdecimal() and (int(least) < bounds[0] or (len(bounds) == 1 and int(least) > bounds[0])):
        raise InputError(f"--slurm-arg asks for --nodes={least}, which does not fit --nnodes. {_SPARES}.")
    if len(bounds) == 2:  # the user may ask for more nodes, as spares
        given = [f"--nodes={bounds[0]}-{bounds[1]}", "--no-kill", *given]
    elif bounds:
        given = [*given, f"--nodes={bounds[0]}"]
    if gpus:
        each = settings.get("nproc_per_node")
        if isinstance(each, int) and (gpus % each or any(gpus != each * nodes for nodes in bounds)):
            raise InputError(f"--gpus {gpus} does not fit --nproc-per-node and --nnodes. Leave one of them out.")
        given = [
            *given,
            *([f"--nodes={gpus // each}", f"--gres=gpu:{each}"] if isinstance(each, int) else [f"-G{gpus}"]),
        ]
    kept = {key: value for key, value in settings.items() if key != "gpus"}
    return {**kept, "submits": True, "slurm_args": given, "hosts": f"{_ANY_NODE}[1-{bounds[-1] if bounds else 1}]"}


def sbatch_options(job: Job, environ: Mapping[str, str]) -> list[str]:
    """A task and a GPU for each rank, unless the user has asked otherwise. Raises SlurmError."""
    from clusterdash.hosts import slurm

    given, each = job.slurm_args, job.ranks_a_host or job.hosts[0].slots
    ours = [f"--job-name={job.name or 'clusterdash'}", "--requeue"]
    if each and _value(given, *_TASK_FLAGS) is None:
        ours.append(f"--ntasks-per-node={each}")
    if _value(given, *_GPU_FLAGS) is None and not any(
        key.startswith(("SBATCH_GRES", "SBATCH_GPUS")) for key in environ
    ):
        gpus = slurm.gpus_a_node(_value(given, "--partition", "-p") or environ.get("SBATCH_PARTITION"))
        tasks = _value(given, "--ntasks-per-node") or ""
        ranks = each or (tasks if tasks not in ("", "1") else gpus)
        ours += [f"--gres=gpu:{ranks}", f"--mincpus={ranks}"] * bool(gpus)  # else all ranks might share one task's CPU
    return [*ours, *given]


def own_output(given: Sequence[str]) -> str | None:
    """Where the user's options send the job's errors, if they say."""
    return _value(given, "--error", "-e") or _value(given, "--output", "-o")


def describe(job: Job) -> str:
    """For a dry run, which asks Slurm nothing."""
    return f"this would be submitted to Slurm, which picks the nodes: {shlex.join(['sbatch', *job.slurm_args, '...'])}"


def in_allocation(job: Job, environ: Mapping[str, str]) -> Job:
    if job.submits:
        asked = [host.slots for host in job.hosts]
        hosts = default_hosts(environ).hosts
        if any(asked):  # as by mpirun's -np
            hosts = [host._replace(slots=slots) for host, slots in zip(hosts, asked, strict=False)]
        job = job._replace(hosts=hosts)
    if job.transport == "slurm":
        own = {name: value for name, value in environ.items() if re.fullmatch(_JOB_VARIABLE, name)}
        job = job._replace(forwarded={**job.forwarded, **own})
    return job._replace(slurm_job=allocation(environ))


def _value(words: Sequence[str], *flags: str) -> str | None:
    """The last that sbatch's options give one of these flags."""
    found = None
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, _, value = word.partition("=") if word[:2] == "--" else (word[:2], "", word[2:])
        found = (value or following) if name in flags else found
    return found
