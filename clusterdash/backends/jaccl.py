"""MLX over Thunderbolt RDMA, with a cable between every two Macs."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial

from clusterdash.backends.base import Backend, Plan, rank_plan
from clusterdash.backends.nccl import first_address
from clusterdash.backends.placement import PlacedHost, Placement
from clusterdash.errors import InputError
from clusterdash.hosts.model import Entry, Host
from clusterdash.job.model import Job

MAX_RANKS = 8
_DEVICES = "rdma.json"

Row = tuple[str, Entry]  # a rank's host, and its entry
Wiring = Callable[[Sequence[Row]], None]  # raises InputError if a cable is missing


def devices(row: Row, other: Row) -> list[str]:
    """The devices of one rank that face another. There must be some."""
    cell = row[1].rdma[other[1].position]
    found = [cell] if isinstance(cell, str) else cell or []
    if not found or not all(found):
        raise InputError(f'{cell_name(row, other)} is empty. Name the device cabled to {other[0]}, such as "rdma_en2".')
    return found


def cell_name(row: Row, other: Row) -> str:
    return f"rdma[{row[1].position}][{other[1].position}] (from {row[0]} to {other[0]})"


def full_mesh(rows: Sequence[Row]) -> None:
    if len(rows) > MAX_RANKS:
        raise InputError(f"jaccl takes at most {MAX_RANKS} ranks, not {len(rows)}. Use fewer, or jaccl-ring.")
    for row in rows:
        for other in rows:
            if other is not row:
                devices(row, other)


def _rows(hosts: Sequence[Host]) -> list[Row]:
    return sorted(((host.name, entry) for host in hosts for entry in host.entries), key=lambda row: row[1].position)


def _check(wiring: Wiring, job: Job) -> None:
    rows = _rows(job.hosts)
    if not all(host.entries for host in job.hosts) or job.nproc_per_node:
        raise InputError(f'{job.backend} needs an MLX JSON hostfile with an "rdma" row for each rank, and no counts.')
    if len(rows) < 2:
        raise InputError(f"{job.backend} needs at least 2 ranks. For one, use --backend ring.")
    for row in rows:
        name, entry = row
        if len(entry.rdma) != entry.of:
            raise InputError(
                f"rdma[{entry.position}] ({name}) has {len(entry.rdma)} cells. Give it one per rank: {entry.of}."
            )
        if entry.rdma[entry.position] is not None:
            raise InputError(f"{cell_name(row, row)} must be null: a rank needs no device to reach itself.")
    if not job.elastic:
        wiring(rows)


def _fits(wiring: Wiring, hosts: Sequence[Host]) -> bool:
    try:
        wiring(_rows(hosts))
    except InputError:
        return False
    return len(_rows(hosts)) >= 2


def _ports(job: Job, placement: Placement, host: PlacedHost) -> list[int | None]:
    return [job.starting_port or job.master_port] if host is placement.master else []


def _plan(more: dict[str, object], job: Job, placement: Placement) -> Plan:
    entries = [slot.entry for slot in placement.slots if slot.entry]
    matrix = [[entry.rdma[other.position] for other in entries] for entry in entries]
    shared = {"MLX_JACCL_COORDINATOR": f"{first_address(job, placement)}:{placement.master.ports[0]}", **more}
    ranks = []
    for slot in placement.slots:
        own = {"MLX_RANK": slot.rank, "MLX_IBV_DEVICES": placement.path(slot.host, _DEVICES)}
        ranks.append(rank_plan(job, placement, slot, {**shared, **own}))
    return Plan(ranks, {_DEVICES: json.dumps(matrix)})


def backend(summary: str, wiring: Wiring, env: dict[str, object]) -> Backend:
    return Backend(
        summary, partial(_plan, env), _ports, partial(_check, wiring), fits=partial(_fits, wiring), ipv4_only=True
    )


BACKEND = backend("MLX over Thunderbolt RDMA, every Mac cabled to every other", full_mesh, {})
