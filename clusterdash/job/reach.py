"""Which transport a job gets, and whether that can work from here."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from clusterdash.errors import InputError
from clusterdash.hosts.names import ANY_RAY_NODE
from clusterdash.hosts.read import default_hosts
from clusterdash.job import slurm
from clusterdash.job.environment import KEY_VARIABLE, missed
from clusterdash.job.model import Job
from clusterdash.job.options import Settings
from clusterdash.job.secrets import mask_line

OUTSIDE_ALLOCATION = "under Slurm, this works only inside an allocation. Start one with salloc or sbatch."
_ONLY_FOR_PODS = ("kube_context", "namespace", "pod_gpus", "pod_template", "pod_keep")


def with_transport(settings: Settings, environ: Mapping[str, str], to_check: bool = False) -> Settings:
    """Add what follows from the surroundings, before the hosts are read."""
    if settings.get("transport") == "kubernetes":
        from clusterdash.job.pods import with_hosts

        return with_hosts(settings)
    if stray := next((key for key in _ONLY_FOR_PODS if key in settings), None):
        raise InputError(f"--{stray.replace('_', '-')} goes with --transport kubernetes.")
    unlisted = not settings.keys() & {"hosts", "hostfile", "host_discovery_script"}
    if settings.get("slurm_arg") and settings.get("transport", "slurm") != "slurm":
        raise InputError("--slurm-arg goes with --transport slurm. Leave one of them out.")
    if settings.get("slurm_arg") or settings.get("transport") == "slurm":
        settings = {**settings, "transport": "slurm"}
        if "via" in settings or not slurm.allocation(environ):
            if to_check and "via" not in settings:
                raise InputError(OUTSIDE_ALLOCATION)
            return slurm.to_submit({"ssh_key": environ.get(KEY_VARIABLE), **settings})
    if unlisted and "via" in settings:
        settings, unlisted = {**settings, "hosts": settings["via"]}, False
    if key := settings.get("ssh_key") or environ.get(KEY_VARIABLE):
        settings = {**({} if unlisted else {"transport": "paramiko"}), **settings, "ssh_key": key}
    if settings.get("transport") == "ray" and unlisted:  # Ray picks the machines
        return {**settings, "hosts": f"{ANY_RAY_NODE}[1-{settings.get('nnodes', [1])[-1]}]"}
    if unlisted and slurm.is_one_of_many_tasks(environ):
        raise InputError(
            "under srun, every task would start the whole job. Leave srun out: clusterdash calls it itself."
        )
    return settings


def refuse_pods(settings: Settings, command: str, instead: str) -> None:
    """For a command that needs hosts which are there already."""
    if settings.get("transport") == "kubernetes":
        problem = f"{command} does not work with --transport kubernetes, since pods exist only while their job runs"
        raise InputError(problem, instead)


def checked(job: Job, environ: Mapping[str, str]) -> Job:
    allocation = slurm.allocation(environ)
    if job.via:
        _check_via(job)
        job = job._replace(left_behind=sorted(missed(dict.fromkeys(environ, 0), {}, has_ranks_here=False)))
    elif not job.transport and allocation and _on_path("srun", environ):
        nodes = {host.name for host in default_hosts(environ).hosts}
        if job.hosts and all(host.name in nodes and not host.user and not host.port for host in job.hosts):
            job = job._replace(transport="slurm")
    if job.transport == "kubernetes":
        from clusterdash.job.pods import with_pods

        job = with_pods(job, environ)
    # Unlike the job's variables, these must be known to a resumed engine before it can ask an agent.
    ssh_values = [("--ssh-option", re.sub(r"^\w+[\s=]+", "", option)) for option in job.ssh_options]
    for flag, value in [("--transport", job.transport or ""), *ssh_values]:
        if mask_line(value) != value:
            raise InputError(
                f"{flag} is recorded with the run, and seems to hold a secret. Put that in a file or variable."
            )
    if job.transport == "slurm" and not allocation and not job.submits:
        raise InputError(OUTSIDE_ALLOCATION)
    if job.transport == "ray":
        from importlib.util import find_spec

        if not find_spec("ray"):
            raise InputError(
                "--transport ray needs Ray beside clusterdash, in the cluster's version. "
                "Install the extra `ray`, with a Python that Ray has a build for."
            )
    if job.image and job.transport != "kubernetes":
        job = _for_containers(job)
    elif not job.image and (job.mounts or job.container_runtime):
        raise InputError(f"{'--mount' if job.mounts else '--container-runtime'} goes with --image.")
    if job.sync:
        job = _for_sync(job)
    elif job.sync_include:
        raise InputError("--sync-include goes with --sync.")
    return job if job.submits or job.via else slurm.in_allocation(job, environ)


def _check_via(job: Job) -> None:
    rivals = {
        "--rdzv-endpoint": job.rdzv_endpoint,
        "--node-rank": job.node_rank is not None,
        f"--transport {job.transport}": job.transport == "ray",
        "start_method fork": job.start_method == "fork",
    }
    if rival := next((name for name, given in rivals.items() if given), None):
        raise InputError(f"--via cannot go with {rival}. Launch from that host instead.")


def _for_containers(job: Job) -> Job:
    if job.transport in ("slurm", "ray"):
        raise InputError(
            f"--image does not work under {job.transport.title()}, which could not limit or end the containers. "
            "Put your site's container program, such as `apptainer exec`, at the start of the command."
        )
    mounts = [mount if mount.startswith(("/", "~/")) else f"{job.launched_in}/{mount}" for mount in job.mounts]
    for directory in {job.cwd, *(host.cwd or "" for host in job.hosts), *[job.launched_in] * (mounts != [*job.mounts])}:
        if ":" in directory:
            raise InputError(f"a container cannot mount {directory}, since it has a colon. Use another directory.")
    return job._replace(mounts=mounts)


def _for_sync(job: Job) -> Job:
    import glob

    from clusterdash.job.private_part import with_certificate
    from clusterdash.job.tree import scan
    from clusterdash.system.trees import is_within

    found = scan(root := os.path.expanduser(job.cwd), job.sync_limit << 20, job.sync_include)
    relative = [word.replace(root + "/", "./", word.startswith(root)) for word in job.command[:1]]
    for script in map(os.path.normpath, relative):  # it is sent even if git ignores it
        if script.endswith((".py", ".sh")) and is_within(script, found.left_out) and os.path.isfile(f"{root}/{script}"):
            job = job._replace(sync_include=[*job.sync_include, glob.escape(script)])
    return with_certificate(job._replace(command=[*relative, *job.command[1:]]))


def _on_path(program: str, environ: Mapping[str, str]) -> bool:
    return any(os.access(os.path.join(directory, program), os.X_OK) for directory in os.get_exec_path(environ))
