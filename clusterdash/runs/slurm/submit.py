"""Handing a run to sbatch."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil

from clusterdash import spawn
from clusterdash.errors import InputError
from clusterdash.hosts import slurm
from clusterdash.job.environment import KEY_VARIABLE
from clusterdash.job.model import Job
from clusterdash.job.slurm import sbatch_options
from clusterdash.runs import events
from clusterdash.runs.directory import Run, default_root
from clusterdash.runs.slurm import record
from clusterdash.runs.store.created import created

# The job travels in its variables, which Slurm shows to no other user. It shows scripts and command lines.
VARIABLE = "CLUSTERDASH_SUBMITTED_"
_PIECE = 100_000  # Linux limits each variable to 128 KiB
_REMEDY = "Check --slurm-arg, --nnodes and --nproc-per-node"
_NOT_PASSED_ON = (KEY_VARIABLE, VARIABLE, "SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_CLUSTERS", "SLURM_CLUSTERS")


def submit(run: Run, job: Job) -> None:
    """If Slurm refuses the job, or Ctrl-C comes first, neither a run nor a job is left."""
    job = job._replace(ssh_key=None, slurm_job=None)
    mark = os.urandom(16).hex()
    earlier: set[str] | None = None  # the user's jobs, once sbatch may have run
    try:
        _check_script(job)
        if "\\" in run.path:
            raise InputError(f"Slurm cannot write to {run.path}, which has a backslash", "Name another with --log-dir")
        open(run.lock_path, "ab").close()  # by which runs are listed
        if job.sync:  # the files as they are now, not as they will be when the job starts
            from clusterdash.runs import code

            code.capture(job, run.path)
        earlier = _own_jobs()
        number, cluster = _sbatch(run, job, mark), ""
        with contextlib.suppress(slurm.SlurmError):
            cluster = slurm.cluster()
        with record.turn(run):
            if not run.read_events():  # else the job was quicker
                first = created(run, job)._replace(hosts=[])
                record.append(run, [first, events.SlurmJob(number, cluster, inside=True, pending=True)])
    except BaseException:
        _remove(run)  # first: without it, a job that we miss ends as soon as it starts
        if earlier is not None:
            _withdraw(mark, earlier)
        raise


def _own_jobs() -> set[str]:
    try:
        return slurm.own_jobs()
    except slurm.SlurmError:
        return set()


def _remove(run: Run) -> None:
    shutil.rmtree(run.path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(default_root(), os.path.basename(run.path)))


def _withdraw(mark: str, earlier: set[str]) -> None:
    """Slurm may have taken the job although sbatch never said so. Only its script is beyond --slurm-arg's reach."""
    newest_first = sorted(_own_jobs() - earlier, key=lambda job: (len(job), job), reverse=True)
    if ours := next((job for job in newest_first if mark in slurm.batch_script(job)), None):
        with contextlib.suppress(slurm.SlurmError):
            slurm.call(["scancel", ours])


def _check_script(job: Job) -> None:
    """The nodes would tell of a mistyped name only after the wait in the queue."""
    script = job.command[0]
    may_come_later = job.image or job.via or job.sync or job.setup
    is_ours = job.cwd == job.launched_in and not os.path.isabs(script) and not may_come_later
    if is_ours and script.endswith(".py") and not os.path.exists(os.path.join(job.cwd, script)):
        raise InputError(f"there is no script {script} in {job.cwd}", "Check its name, or give its whole path")


def _sbatch(run: Run, job: Job, mark: str) -> str:
    text = json.dumps({"run": run.path, "job": job.to_json()})
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_PASSED_ON)}
    env.update({f"{VARIABLE}{at // _PIECE}": text[at : at + _PIECE] for at in range(0, len(text), _PIECE)})
    output = os.path.join(run.path, record.OUTPUT).replace("%", "%%")
    script = "exec " + shlex.join(spawn.python_argv("clusterdash-batch", "clusterdash.runs.slurm.batch"))
    # Ours come first: sbatch would take a stray word for a script, and all after it for that script's arguments.
    ours = ["--parsable", "--export=ALL", f"--wrap={script} # {mark}", f"--output={output}", "--open-mode=append"]
    options = sbatch_options(job, env)
    try:
        answer = slurm.call(["sbatch", *ours, *options], env, patience=None)
    except slurm.SlurmError as error:
        if not shutil.which("sbatch"):
            raise
        raise InputError(f"Slurm refused `{shlex.join(['sbatch', *options])}`: {error}", _REMEDY) from None
    if not (numbers := re.findall(r"(?m)^(\d+)(?:;.*)?$", answer)):
        raise InputError(f"sbatch gave no job id, but: {answer[:200]!r}", "Check --slurm-arg, and look at squeue")
    return str(numbers[-1])
