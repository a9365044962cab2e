"""Horovod with its gloo controller. The first host's agent serves the store that the ranks meet at."""

from __future__ import annotations

import re
from collections import Counter

from clusterdash.backends.base import Backend, Plan, rank_plan
from clusterdash.backends.placement import Placement
from clusterdash.job.model import Job


def plan(job: Job, placement: Placement) -> Plan:
    master = placement.master
    cross_sizes = Counter(slot.local_rank for slot in placement.slots)
    cross_ranks: Counter[int] = Counter()
    scopes = {"global": placement.world_size, **{f"cross_{local}": size for local, size in cross_sizes.items()}}
    ranks = []
    for slot in placement.slots:
        node = slot.node
        # It goes into URLs unescaped, and must differ between hosts.
        hostname = node.label if re.fullmatch(r"[A-Za-z0-9_.-]+", node.label) else f"node-rank-{slot.node_rank}"
        scopes[f"local_{hostname}"] = node.size
        env = {
            "HOROVOD_RANK": slot.rank,
            "HOROVOD_SIZE": placement.world_size,
            "HOROVOD_LOCAL_RANK": slot.local_rank,
            "HOROVOD_LOCAL_SIZE": node.size,
            "HOROVOD_CROSS_RANK": cross_ranks[slot.local_rank],
            "HOROVOD_CROSS_SIZE": cross_sizes[slot.local_rank],
            "HOROVOD_HOSTNAME": hostname,
            "HOROVOD_GLOO_RENDEZVOUS_ADDR": job.master_addr or master.address,
            "HOROVOD_GLOO_RENDEZVOUS_PORT": master.ports[0],
            "HOROVOD_CONTROLLER": "gloo",
            "HOROVOD_CPU_OPERATIONS": "gloo",
        }
        cross_ranks[slot.local_rank] += 1
        ranks.append(rank_plan(job, placement, slot, env, {"HOROVOD_GLOO_IFACE": node.interface}))
    clients = sorted({ip for node in placement.nodes for ip in (node.address, *node.ips)})
    services: dict[str, dict[str, object]] = {
        node.label: {"name": "horovod", "address": node.address} for node in placement.nodes
    }
    services[master.label].update(port=master.ports[0], scopes=scopes, clients=clients)
    return Plan(ranks, services=services)


BACKEND = Backend("Horovod over gloo, as under horovodrun", plan, ipv4_only=True)
