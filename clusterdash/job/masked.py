"""A job as its run directory records it, with *** for all that may be secret."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clusterdash.hosts.connection import Pods
from clusterdash.hosts.model import Host


class MaskedJob:
    """Not a Job, so no rank can be planned from it. job/private_part.py has the ways back to one.

    The attributes are those fields of a Job that are recorded as they are. The defaults are for a run with no events.
    """

    name: str = ""
    backend: str = ""
    cwd: str
    python: str
    launched_in: str
    start_method: str | None = None
    stdin: Sequence[int] | None = None
    nproc_per_node: int | str | None
    master_addr: str | None
    master_port: int | None
    node_rank: int | None = None
    gpus: int | None = None
    wait: bool = False

    backend_given: bool = False
    max_restarts: int = 0
    restarts_given: bool = True
    nnodes: Sequence[int] | None = None
    world_sizes: Sequence[int]
    allow_rank0_move: bool
    rdzv_endpoint: str | None = None
    rdzv_id: str | None = None
    rdzv_tls: Mapping[str, str]

    grace: float = 30.0
    cooldown: float
    connect_timeout: float
    heartbeat_timeout: float
    most_patience: float = 0.0  # none was recorded by 0.1.0
    host_timeout: float
    join_timeout: float
    last_call_timeout: float
    close_timeout: float
    exit_barrier_timeout: float | None
    hang_timeout: float | None
    unattended_timeout: float | None

    pods: Pods | None = None
    via: str | None = None
    transport: str | None
    ssh_config: str | None
    ssh_port: int | None
    ssh_identity: str | None
    ssh_options: Sequence[str]
    ssh_keep: float
    slurm_job: str | None
    submits: bool = False
    ray_resources: Mapping[str, float]
    ray_timeout: float
    image: str | None = None
    container_runtime: str | None = None
    mounts: Sequence[str] = ()

    def __init__(self, record: Mapping[str, Any]) -> None:
        vars(self).update({name: record[name] for name in MaskedJob.__annotations__ if name in record})
        self.record = record
        self.shown_command: Sequence[str] = record.get("command", ())
        self.elastic = self.nnodes is not None
        self.discovers_hosts = bool(record.get("host_discovery_script"))
        self.notifies = bool(record.get("notify"))

    @property
    def hosts(self) -> list[Host]:
        return [Host.from_json(host) for host in self.record["hosts"]]
