"""What a backend is, and what all of them give a rank."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from clusterdash.backends.placement import PlacedHost, Placement, Slot
from clusterdash.hosts.model import Host
from clusterdash.job.environment import KEY_VARIABLE, NOTIFY_VARIABLE, RANK_VARIABLES, SECRET_VARIABLE
from clusterdash.job.model import Job
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol import orders

_UNSET = sorted(
    {*RANK_VARIABLES, KEY_VARIABLE, NOTIFY_VARIABLE, SECRET_VARIABLE, "CLUSTERDASH_TIED_TO", "CLUSTERDASH_GPUS"}
)


class RankPlan(NamedTuple):
    rank: int
    host: str
    argv: Sequence[str]
    cwd: str
    prepend: Mapping[str, str]  # directories to put first in PATH and the like
    env: Mapping[str, str]
    defaults: Mapping[str, str]  # for variables that neither the user nor the host has set
    forwarded: Mapping[str, str]
    templates: Sequence[tuple[str, str]]
    unset: Sequence[str]
    stdin: bool
    streams: int

    def as_order(self) -> orders.Rank:
        return cast("orders.Rank", self._asdict())


class Plan(NamedTuple):
    ranks: Sequence[RankPlan]
    files: Mapping[str, str] = {}  # text by name, for `Placement.path` on every host
    services: Mapping[str, Mapping[str, Any]] = {}  # by host: what its agent runs beside the ranks

    def __repr__(self) -> str:
        return f"<plan of {len(self.ranks)} ranks>"  # it holds secrets


def master_port(job: Job, placement: Placement, host: PlacedHost) -> list[int | None]:
    return [job.master_port] if host is placement.master else []


class Backend(NamedTuple):
    summary: str
    plan: Callable[[Job, Placement], Plan]
    ports: Callable[[Job, Placement, PlacedHost], list[int | None]] = master_port  # None asks for any free one
    check: Callable[[Job], None] = lambda job: None  # raises InputError, before any host is contacted
    needs_addresses: Callable[[Job], bool] = lambda job: True
    fits: Callable[[Sequence[Host]], bool] | None = None  # whether these hosts can form a job, if not all sets can
    probe: str | None = None  # a shell script for each host, whose output becomes PlacedHost.probed
    host_defaults: Callable[[PlacedHost], Mapping[str, object]] = lambda host: {}  # those that imports read
    ipv4_only: bool = False


def command(job: Job, slot: Slot, before_arguments: Sequence[str] = ()) -> list[str]:
    """The rank's argv, with `before_arguments` between the script and the user's own."""
    interpreter = [slot.host.python or job.python, "-u"] if job.use_python else []
    if job.start_method:
        files = ("helper.py", "function", f"arguments-{slot.rank}" if job.rank_args else "arguments")
        helper, *pickles = (f"{slot.host.directory}/{name}" for name in files)
        return [*interpreter, helper, "call", *pickles]
    cut = 2 if job.use_python and job.command[0] == "-m" else 1
    own = job.rank_args[slot.rank] if job.rank_args else ()
    return [*interpreter, *job.command[:cut], *before_arguments, *job.command[cut:], *own]


def rank_plan(
    job: Job,
    placement: Placement,
    slot: Slot,
    env: Mapping[str, object],
    defaults: Mapping[str, object] | None = None,
    argv: Sequence[str] | None = None,
) -> RankPlan:
    """A backend's own variables, joined with all that does not depend on the backend."""
    host = slot.host
    identity = {"CLUSTERDASH_RUN_ID": placement.run_id, "CLUSTERDASH_HOST": host.label, "CLUSTERDASH_RANK": slot.rank}
    if job.transport == "slurm":  # else frameworks that read these would see our step: one task on one host
        identity.update(SLURM_PROCID=slot.rank, SLURM_LOCALID=slot.local_rank, SLURM_NODEID=slot.node_rank)
        identity.update(
            SLURM_NPROCS=placement.world_size,
            SLURM_NTASKS=placement.world_size,
            SLURM_NTASKS_PER_NODE=host.size,
            SLURM_NNODES=len(placement.hosts),
        )
    # CUDA would count the fastest card first. We show, check and pick them in NVML's order.
    order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if host.nvidia else {}
    devices = {"CUDA_VISIBLE_DEVICES": ",".join(host.devices), **order} if host.devices else {}
    usual = {"PYTHONUNBUFFERED": 1, "PYTHONFAULTHANDLER": 1, **order}
    return RankPlan(
        rank=slot.rank,
        host=host.label,
        argv=argv or command(job, slot),
        cwd=host.cwd,
        prepend={"PATH": os.path.dirname(host.python)} if host.python and "/" in host.python else {},
        env=_as_text({**job.env, **devices, **identity, **env, **job.rank_env.get(str(slot.rank), {})}),
        defaults=_as_text({**usual, **host.network_env, **(defaults or {})}),
        forwarded=job.forwarded,
        templates=job.env_templates,
        unset=_UNSET,
        stdin=job.stdin is None or slot.rank in job.stdin,
        streams=3 if job.start_method else 2,
    )


def _as_text(env: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in env.items()}
