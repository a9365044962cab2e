"""A transport starts an argv on a host and hands back its streams. Nothing else."""

from __future__ import annotations

import importlib
import socket

from clusterdash.hosts.model import Host
from clusterdash.job.model import Job
from clusterdash.transports.base import Transport


def is_this_machine(host: Host) -> bool:
    names = ("localhost", "127.0.0.1", "::1", socket.gethostname().lower())
    return host.name.lower() in names and not host.user and not host.port


def for_hosts(job: Job) -> list[Transport]:
    """Each host's transport. Hosts of one kind share the object."""
    names = [job.transport or ("local" if is_this_machine(host) else "ssh") for host in job.hosts]
    made = {name: importlib.import_module(f"{__name__}.{name}").TRANSPORT(job) for name in set(names)}
    return [made[name] for name in names]
