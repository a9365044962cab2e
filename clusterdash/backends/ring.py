"""MLX's ring: each rank listens on its own addresses and dials the next rank's."""

from __future__ import annotations

import json
from collections.abc import Sequence

from clusterdash.backends.base import Backend, Plan, rank_plan
from clusterdash.backends.placement import PlacedHost, Placement, Slot
from clusterdash.errors import InputError
from clusterdash.hosts.names import is_ip_address
from clusterdash.job.model import Job

_HOSTFILE = "ring.json"


def _addresses(slot: Slot) -> Sequence[str]:
    return slot.entry.ips if slot.entry and slot.entry.ips else [slot.host.address]


def check(job: Job) -> None:
    lists = [(host.name, ips) for host in job.hosts for ips in [entry.ips for entry in host.entries] or [()]]
    for name, ips in lists:
        if any(":" in ip for ip in ips):
            raise InputError(f'{name}: MLX\'s ring speaks only IPv4. Put IPv4 addresses, with no port, in "ips".')
        if max(1, len(ips)) != max(1, len(lists[0][1])):
            raise InputError(
                f"{lists[0][0]} has {max(1, len(lists[0][1]))} addresses and {name} has {max(1, len(ips))}. "
                'In a ring, give every host the same number of "ips".'
            )


def needs_addresses(job: Job) -> bool:
    """A ring that is spelled out is left alone: over Thunderbolt, a Mac may reach only its neighbours."""
    return job.elastic or not all(host.entries and all(entry.ips for entry in host.entries) for host in job.hosts)


def ports(job: Job, placement: Placement, host: PlacedHost) -> list[int | None]:
    each = len(_addresses(placement.slots[0])) * job.connections_per_ip if placement.world_size > 1 else 0
    offsets = [slot.rank * each + n for slot in placement.slots if slot.host is host for n in range(each)]
    if job.starting_port and job.starting_port + placement.world_size * each > 65536:
        raise InputError(f"--starting-port {job.starting_port} leaves too few ports for all ranks. Lower it.")
    return [job.starting_port and job.starting_port + offset for offset in offsets]


def plan(job: Job, placement: Placement) -> Plan:
    verbose = {"MLX_RING_VERBOSE": 1} if job.verbose else {}
    if placement.world_size == 1:  # MLX cannot read a hostfile of one
        return Plan([rank_plan(job, placement, placement.slots[0], {"MLX_RANK": 0})])
    unused = {host.label: iter(host.ports) for host in placement.hosts}
    ring, ranks = [], []
    for slot in placement.slots:
        host = slot.host
        for ip in _addresses(slot):
            if host.ips and is_ip_address(ip) and not ip.startswith("127.") and ip not in host.ips:
                raise InputError(f'{host.label} has no address {ip}, but {", ".join(host.ips)}. Fix its "ips".')
        ring.append(
            [f"{ip}:{next(unused[host.label])}" for ip in _addresses(slot) for _ in range(job.connections_per_ip)]
        )
        env = {"MLX_RANK": slot.rank, "MLX_HOSTFILE": placement.path(host, _HOSTFILE), **verbose}
        ranks.append(rank_plan(job, placement, slot, env))
    return Plan(ranks, {_HOSTFILE: json.dumps(ring)})


BACKEND = Backend("MLX over Ethernet or Thunderbolt sockets", plan, ports, check, needs_addresses, ipv4_only=True)
