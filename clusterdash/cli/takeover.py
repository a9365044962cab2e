"""With one launcher a host, the same command again takes over the ranks that a killed launcher left running."""

from clusterdash.errors import InputError
from clusterdash.job.model import Job
from clusterdash.job.secrets import public_part
from clusterdash.runs import directory
from clusterdash.runs.directory import Run
from clusterdash.system import directories


def orphaned_run(job: Job, log_dir: str | None) -> Run | None:
    """A new launcher would know nothing of its ranks, and could start a second job beside them."""
    ours = public_part(job)
    for path in directory.paths(log_dir):
        if directory.has_finished(path):
            continue
        run = directory.load(path)
        theirs = run.state.job.record
        same_place = all(theirs.get(key) == ours[key] for key in ("rdzv_endpoint", "rdzv_id"))
        if (
            same_place
            and run.condition() == "unattended"
            and directories.has_agent(directories.agent_tag(run.state.created.token, 0))
        ):
            if (theirs["command"], theirs["cwd"]) != (ours["command"], ours["cwd"]):
                raise InputError(
                    f"run {run.state.id} still runs another command under this --rdzv-id. "
                    f"End it with `clusterdash stop {run.state.id}`, or choose another id."
                )
            return Run(path)
    return None
