"""All that it takes to reach hosts and run an agent there. No job is needed for that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from clusterdash.tuples import NamedTuple


class Pods(TypedDict):
    """Under Kubernetes. It is fixed at the launch, so that a later change of kubectl's context misleads nothing."""

    kubeconfig: str
    context: str
    namespace: str
    manifest: dict[str, Any]  # of each pod, less its name


class ConnectionSettings(NamedTuple):
    transport: str | None = None  # None: ssh, but this machine directly
    python: str = "python3"  # tried first, unless a host names its own
    most_hosts: int | None = None  # None: any number may come
    connect_timeout: float = 30.0
    heartbeat_every: float = 1.0
    heartbeat_timeout: float = 5.0
    unattended_timeout: float | None = None  # after which an agent that hears no engine stops its ranks
    ssh_config: str | None = None
    ssh_port: int | None = None
    ssh_identity: str | None = None
    ssh_options: Sequence[str] = ()
    ssh_key: str | None = None  # a private key's text
    ssh_keep: float = 60.0
    slurm_job: str | None = None
    submits: bool = False  # under --via: that host hands the job to Slurm
    pods: Pods | None = None
    run_token: str = ""  # marks what a provider has made for one run
    ray_resources: Mapping[str, float] = {}
    ray_timeout: float = 100.0
    image: str | None = None
    mounts: Sequence[str] = ()
    container_runtime: str | None = None  # None: Docker if the user may use it, else Podman
    cwd: str = "/"  # which a container has to mount, unless a host names its own
    listeners: str | None = None  # for an engine under --via: the directory that says where they are
    slots: int | None = None  # the CPUs and GPUs that a provider is to reserve on each host; None: all its GPUs
