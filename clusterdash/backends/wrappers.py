"""How often a command runs, and the plans for one that runs once per host. Pure.

A *wrapper* is a command with a launcher inside. Each call of that launcher is a *stage*, whose ranks are ours.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from clusterdash.backends import base, torch
from clusterdash.backends.base import Plan
from clusterdash.backends.placement import PlacedHost, Placement
from clusterdash.errors import InputError
from clusterdash.hosts.read import THIS_MACHINE
from clusterdash.job.model import Job
from clusterdash.protocol.wire import WRAPPER
from clusterdash.system import scripts

if TYPE_CHECKING:
    from clusterdash.protocol import orders
    from clusterdash.protocol.facts import Inside, KeptWrapper

Way = Literal["per rank", "per host", "wrapper"]


def words_to_read(job: Job) -> list[str]:
    if job.per_rank or job.start_method or job.backend == "none" or not job.command:
        return []
    if job.use_python:
        return ["python", *job.command]
    came_after_dashes = os.path.basename(job.command[0]) in scripts.TRANSLATED
    return [] if came_after_dashes else list(job.command)


def adopts(job: Job) -> bool:
    """Whether the ranks of a launcher inside the command become ours."""
    return job.backend in ("torch", "deepspeed") and not job.per_rank and not job.start_method


def way_to_run(job: Job, inside: Inside | None) -> Way:
    if inside and adopts(job):
        if inside["adopted"]:
            return "wrapper"
        if inside["reads_place"] or inside["launcher"]:
            return "per host"
    return "per host" if job.per_host else "per rank"


def check(job: Job, host: PlacedHost) -> None:
    """Refuses a command whose copies would each start a job of their own, or that a restart might harm."""
    inside, asks = host.inside, job.max_restarts and not job.restart_from
    if inside and "unsure" in inside["restarts"].values() and way_to_run(job, inside) == "wrapper" and asks:
        raise InputError(
            f"{inside['where'] or 'the command'}: this script looks for a checkpoint, but it also deletes files or "
            "makes a new folder name, so the wrong kind of restart could lose your work",
            "Add --restart-from top to run the script again, or --restart-from ranks to keep the same arguments",
        )
    if not inside or not inside["launcher"] or job.per_host or way_to_run(job, inside) == "wrapper":
        return
    if _has_other_hosts(job) or _wants_several(job, host) or (host.size > 1 and not adopts(job)):
        name, where = inside["launcher"], inside["where"] or "the command"
        remedy = "Leave out --backend" if inside["adopted"] else scripts.instead_of(name)
        raise InputError(
            f"{where} starts ranks with {name}, so each copy would be a job of its own",
            f"{remedy}. If that line is never reached, add --per-rank",
        )


def explain(job: Job, inside: Inside | None) -> str:
    """For `doctor` and a dry run."""
    way, launcher = way_to_run(job, inside), inside["launcher"] if inside else ""
    if way == "wrapper" and inside:
        where = f" ({inside['where']})" if inside["where"] else ""
        from_top = (job.restart_from or inside["restarts"][""]).startswith("top")
        restart = "runs the command from the top" if from_top else "starts only those ranks again"
        how = f"the command runs once per host, and the ranks of its {launcher}{where} form one job"
        return f"{how}. A restart {restart}"
    if way == "per host":
        return "the command runs once per host, with NNODES, NODE_RANK, NPROC_PER_NODE, MASTER_ADDR and MASTER_PORT"
    return "the command runs once per rank" + ("; no launcher was found in it" if inside and adopts(job) else "")


def plan_hosts(job: Job, placement: Placement, way: Way) -> Plan:
    """One process a host."""
    ranks = []
    job = job._replace(rank_env={}, rank_args=()) if way == "wrapper" else job
    for slot in (slot for slot in placement.slots if not slot.local_rank):
        inside, size = slot.host.inside, slot.host.size
        place: dict[str, object] = {"NNODES": len(placement.hosts), "NODE_RANK": slot.node_rank, "NPROC_PER_NODE": size}
        if placement.master.ports:
            place.update(MASTER_ADDR=job.master_addr or placement.master.address, MASTER_PORT=placement.master.ports[0])
        env = {**place, "GPUS_PER_NODE": size}
        if job.per_host or (inside and inside["reads_pet"]):
            env.update({f"PET_{name}": value for name, value in place.items()})
        if job.per_host or (inside and inside["counts_nodes"]):
            env.update(RANK=slot.node_rank, WORLD_SIZE=len(placement.hosts))
        # The user's own win: counts that a script is meant to read, and the place of a host that was started by hand.
        weak = {name: env.pop(name) for name in list(env) if _is_users(job, name)}
        plan = base.rank_plan(job, placement, slot._replace(rank=slot.node_rank), env, weak)
        keep = () if _hosts_named(job) else ("RANK", "WORLD_SIZE")
        plan = plan._replace(unset=[name for name in plan.unset if name not in keep])
        ranks.append(plan._replace(rank=slot.node_rank + WRAPPER * (way == "wrapper")))
    return Plan(ranks)


def plan_stage(job: Job, placement: Placement) -> Plan:
    """Only what tells each rank its place. The agent adds what the launcher would have given it."""
    bare = job._replace(command=[""], use_python=False, env={}, forwarded={}, env_templates=(), rank_args=())
    ranks = []
    for slot, plan in zip(placement.slots, torch.plan(bare, placement).ranks, strict=True):
        place = {"NNODES": str(len(placement.hosts)), "NODE_RANK": str(slot.node_rank)}
        ranks.append(plan._replace(prepend={}, env={**place, **plan.env}))
    return Plan(ranks)


def stage_size(job: Job, host: PlacedHost, launchers: int) -> int:
    """The launcher's number of ranks a host, unless the user gave one."""
    return host.size if _count_is_given(job, host) else launchers


def may_keep(job: Job, placement: Placement, kept: Mapping[str, KeptWrapper | None]) -> bool:
    """Whether wrappers that wait in their launcher go on in this round. If not, all begin again.

    A new host's wrapper can catch up only with their first call: the script may decide afresh which others it makes.
    """
    inside, waiting = _inside(placement), {name: one for name, one in kept.items() if one}
    if not waiting or any(_begins_again(job, inside, one) for one in waiting.values()):
        return False
    if job.per_host or (inside and inside["reads_place"]):
        places = {host.label: (str(len(placement.hosts)), str(at)) for at, host in enumerate(placement.hosts)}
        if any((one["nnodes"], one["node_rank"]) != places[name] for name, one in waiting.items()):
            return False
    return len({one["passed"] if one else 0 for one in kept.values()}) == 1


def launcher_order(job: Job, placement: Placement, way: Way, keep: bool) -> orders.Launchers | None:
    if not adopts(job):
        return None
    inside = _inside(placement)
    several = len(placement.hosts) > 1 or (way == "per rank" and placement.world_size > 1)
    reads_place = job.per_host or bool(inside and inside["reads_place"])
    expected = inside["adopted"] if inside else []
    return {
        "keep": keep,
        "hosts_named": _hosts_named(job),
        "several": several,
        "guarded": several and not job.per_host,
        "expected": expected,
        "required": bool(expected) and (several or _wants_several(job, placement.master)) and not reads_place,
        "reads_place": reads_place,
    }


def _begins_again(job: Job, inside: Inside | None, kept: KeptWrapper) -> bool:
    restarts = inside["restarts"] if inside else {"": "ranks"}
    restart = job.restart_from or ("top" if kept["seeks_checkpoint"] else restarts.get(kept["program"], restarts[""]))
    return restart == "top" or (restart == "top in the first stage" and not kept["passed"])


def _inside(placement: Placement) -> Inside | None:
    return next((host.inside for host in placement.hosts if host.inside), None)


def _count_is_given(job: Job, host: PlacedHost) -> bool:
    return bool(job.nproc_per_node or host.devices or (job.counts_typed and host.listed.slots))


def _wants_several(job: Job, host: PlacedHost) -> bool:
    return host.size > 1 and _count_is_given(job, host)


def _is_users(job: Job, name: str) -> bool:
    return name.endswith("_PER_NODE") if _hosts_named(job) else True


def _has_other_hosts(job: Job) -> bool:
    return len(job.hosts) > 1 or job.elastic or job.static_nodes > 1


def _hosts_named(job: Job) -> bool:
    return _has_other_hosts(job) or job.hosts[0].name != THIS_MACHINE
