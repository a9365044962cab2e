"""The job description. Our options, job files, other launchers' flags and the Python API all end up here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clusterdash.hosts.model import Host


class Job(NamedTuple):
    command: Sequence[str]
    hosts: Sequence[Host]
    python: str
    cwd: str
    name: str = ""
    backend: str = "torch"
    transport: str | None = None  # None: ssh, but this machine directly
    use_python: bool = False  # the command is a script or `-m module`, for the job's Python
    env: Mapping[str, str] = {}
    forwarded: Mapping[str, str] = {}  # from the user's shell; weaker than `env`
    env_templates: Sequence[tuple[str, str]] = ()  # expanded on each host
    private_names: Sequence[str] = ()  # given as `--env NAME`, so that the value would not be seen
    nproc_per_node: int | str | None = None
    stdin: Sequence[int] | None = None  # None: every rank
    max_restarts: int = 0
    grace: float = 30.0
    connect_timeout: float = 30.0
    host_timeout: float = 600.0
    unattended_timeout: float | None = None
    master_addr: str | None = None
    master_port: int | None = None
    network_interfaces: Sequence[str] = ()
    ssh_config: str | None = None
    ssh_port: int | None = None
    ssh_identity: str | None = None
    ssh_options: Sequence[str] = ()
    role: str = "default"
    rdzv_id: str | None = None
    virtual_local_rank: bool = False

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "hosts": [host._asdict() for host in self.hosts]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Job:
        return cls(**{**data, "hosts": [Host.from_json(host) for host in data["hosts"]]})
