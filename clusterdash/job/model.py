"""The job description. Our options, job files, other launchers' flags and the Python API all end up here."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clusterdash.hosts.connection import Pods
from clusterdash.hosts.model import Host
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.orders import ForkServer


class Job(NamedTuple):
    command: Sequence[str]  # empty only where hosts are checked before the user has named one
    hosts: Sequence[Host]
    python: str
    cwd: str
    name: str = ""
    launched_in: str = ""  # where a discovery script or a transport's command runs, also under a resumed engine
    backend: str = "torch"
    backend_given: bool = False
    transport: str | None = None  # None: ssh, but this machine directly
    use_python: bool = False  # the command is a script or `-m module`, for the job's Python
    env: Mapping[str, str] = {}
    forwarded: Mapping[str, str] = {}  # from the user's shell; weaker than `env`
    env_templates: Sequence[tuple[str, str]] = ()  # expanded on each host
    private_names: Sequence[str] = ()  # given as `--env NAME`, so that the value would not be seen
    nproc_per_node: int | str | None = None
    counts_typed: bool = False  # the hosts' slots come from --hosts, and so win over an inner launcher's count
    gpus: int | None = None  # to pick among the free ones of all hosts, with a rank each
    wait: bool = False
    share_gpus: bool = False
    per_host: bool = False
    per_rank: bool = False  # and launchers inside the command are left alone
    first_shown: int | None = None  # the lowest of --ranks
    bars: bool = True  # have progress bars drawn as on a terminal
    stdin: Sequence[int] | None = None  # None: every rank
    max_restarts: int = 0
    restarts_given: bool = False
    restart_from: str | None = None  # for a wrapper: "top" or "ranks". None: as reading it suggests
    grace: float = 30.0
    connect_timeout: float = 30.0
    host_timeout: float = 600.0
    unattended_timeout: float | None = None
    hang_timeout: float | None = None
    no_stacks: bool = False
    notify: str | None = None  # a URL or a shell line
    master_addr: str | None = None
    master_port: int | None = None
    local_addr: str | None = None
    network_interfaces: Sequence[str] = ()
    ssh_config: str | None = None
    ssh_port: int | None = None
    ssh_identity: str | None = None
    ssh_options: Sequence[str] = ()
    salt: str = ""  # keeps the digest of the private fields from giving them away
    ssh_key: str | None = None  # a private key's text; it goes nowhere but into the engine's memory
    via: str | None = None  # the host that the engine runs on
    left_behind: Sequence[str] = ()  # under --via: the user's variables that hosts may lack, by name
    slurm_job: str | None = None
    submits: bool = False  # to Slurm. Until that starts it, the hosts only stand for its nodes
    slurm_args: Sequence[str] = ()  # for sbatch
    ray_resources: Mapping[str, float] = {}
    ray_timeout: float = 100.0
    image: str | None = None
    container_runtime: str | None = None
    mounts: Sequence[str] = ()  # as --mount gives them
    kube_context: str | None = None
    namespace: str | None = None
    pod_gpus: int | None = None
    pod_template: str | None = None
    pod_keep: int | None = None
    pods: Pods | None = None  # what those come to at the launch
    sync: bool = False
    sync_limit: int = 256  # MiB
    sync_include: Sequence[str] = ()
    no_copy_outputs: bool = False
    peer_certificate: Sequence[str] = ()  # and its key, for copying outputs from host to host
    ssh_keep: float = 60.0
    role: str = "default"
    rdzv_id: str | None = None
    virtual_local_rank: bool = False
    no_local_rank: bool = False
    local_rank_for_programs: bool = False  # and not only for scripts, as under `deepspeed --no_python`
    verbose: bool = False
    starting_port: int | None = None
    connections_per_ip: int = 1
    mpi_args: Sequence[str] = ()
    setup: str | None = None
    preload: Sequence[str] = ()

    # A static start: one launcher a host, each told its place.
    node_rank: int | None = None
    static_nodes: int = 1

    # Elasticity.
    nnodes: Sequence[int] | None = None  # the fewest and the most; None: exactly the hosts listed
    world_sizes: Sequence[int] = ()
    allow_rank0_move: bool = False
    host_discovery_script: str | None = None
    rdzv_endpoint: str | None = None
    rdzv_tls: Mapping[str, str] = {}
    join_timeout: float = 600.0
    last_call_timeout: float = 30.0
    close_timeout: float = 30.0
    heartbeat_timeout: float = 5.0
    most_patience: float = 60.0  # with a host that nobody hears; the heartbeat timeout, if the user gave that
    exit_barrier_timeout: float | None = None
    cooldown: float = 60.0

    # The Python API.
    start_method: str | None = None  # set if the job is a function
    fork_server: ForkServer | None = None  # for "fork": the copy of the caller that ranks are forked from
    rank_args: Sequence[Sequence[str]] = ()  # by rank. A function's are pickled apart, and empty here
    rank_env: Mapping[str, Mapping[str, str]] = {}  # by rank, which JSON makes text

    @property
    def ranks_a_host(self) -> int | None:
        """If that is given as a number."""
        return self.nproc_per_node if isinstance(self.nproc_per_node, int) else None

    @property
    def gpus_in_command(self) -> str | None:
        """What the command line itself sets CUDA_VISIBLE_DEVICES to, as with `env`."""
        found = re.search(r"\bCUDA_VISIBLE_DEVICES=([\w,/-]*)[\s;]", re.sub("[\"']", "", " ".join(self.command)))
        return found[1] if found else None

    @property
    def elastic(self) -> bool:
        """Whether its set of hosts may change from round to round."""
        return self.nnodes is not None

    def on(self, host: Host) -> Job:
        """With that host's own interpreter and directory."""
        return self._replace(python=host.python or self.python, cwd=host.cwd or self.cwd)

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "hosts": [host._asdict() for host in self.hosts]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Job:
        return cls(**{**data, "hosts": [Host.from_json(host) for host in data["hosts"]]})
