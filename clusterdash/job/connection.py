"""A job's connection settings."""

from __future__ import annotations

import os

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.hosts.read import parse_list
from clusterdash.job.environment import KEY_VARIABLE
from clusterdash.job.masked import MaskedJob
from clusterdash.job.model import Job
from clusterdash.protocol.peers import PING_SHARE


def connection_settings(job: Job | MaskedJob) -> ConnectionSettings:
    """A run directory never holds a key's text, so for a masked job that comes from the environment."""
    return ConnectionSettings(
        transport=job.transport,
        python=job.python,
        most_hosts=None if job.elastic else len(job.hosts),
        connect_timeout=job.connect_timeout,
        heartbeat_every=min(1.0, job.heartbeat_timeout * (PING_SHARE if job.elastic else 0.2)),
        heartbeat_timeout=job.heartbeat_timeout,
        unattended_timeout=job.unattended_timeout,
        ssh_config=job.ssh_config,
        ssh_port=job.ssh_port,
        ssh_identity=job.ssh_identity,
        ssh_options=job.ssh_options,
        ssh_key=job.ssh_key if isinstance(job, Job) else os.environ.get(KEY_VARIABLE),
        ssh_keep=job.ssh_keep,
        slurm_job=job.slurm_job,
        pods=job.pods,
        ray_resources=job.ray_resources,
        ray_timeout=job.ray_timeout,
        image=job.image,
        mounts=job.mounts,
        container_runtime=job.container_runtime,
        cwd=job.cwd,
        slots=job.nproc_per_node if isinstance(job.nproc_per_node, int) else None,
    )


def via_settings(job: Job) -> ConnectionSettings:
    """By which the launching machine logs in under --via. Slurm's nodes are left to the engine."""
    settings = connection_settings(job)
    return settings._replace(transport="paramiko" if job.ssh_key else None, submits=True) if job.submits else settings


def via_host(job: Job | MaskedJob) -> Host:
    """As it is listed among the job's hosts, if it is, with that login and Python."""
    assert job.via
    named = parse_list(job.via, "--via").hosts[0]
    is_bare = not named.user and not named.port
    same = (
        host
        for host in job.hosts
        if host.identity == named.identity or (is_bare and host.identity[0] == named.identity[0])
    )
    return next(same, named)
