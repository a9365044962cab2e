"""A dry run: each rank's plan, with placeholders for what only the hosts know. It touches no network."""

from __future__ import annotations

import functools
import os
import shlex
from typing import Any

from clusterdash import backends
from clusterdash.backends import wrappers
from clusterdash.backends.base import RankPlan
from clusterdash.backends.placement import PlacedHost, counts_gpus, pick, place, share_of
from clusterdash.errors import InputError
from clusterdash.hosts.model import Host, labels
from clusterdash.job import secrets
from clusterdash.job.model import Job
from clusterdash.protocol.wire import WRAPPER
from clusterdash.system import scripts
from clusterdash.text import plain


def describe(job: Job) -> dict[str, Any]:
    backend = backends.load(job.backend)
    job = job._replace(hosts=job.hosts or [Host("<discovered host>")])
    hosts = [_placed(job, host, label) for host, label in zip(job.hosts, labels(job.hosts), strict=True)]
    hosts = _as_if_all_were_free(job, job.gpus, hosts) if job.gpus else hosts
    words = wrappers.words_to_read(job)
    inside = scripts.read(words, os.path.expanduser(job.cwd), os.environ.get("PATH", "")) if words else None
    hosts = [host._replace(inside=inside) for host in hosts]
    wrappers.check(job, hosts[0])
    if job.node_rank is not None:  # the other hosts are expected to be like this one
        hosts = [
            hosts[0] if n == job.node_rank else hosts[0]._replace(label=f"<host {n}>") for n in range(job.static_nodes)
        ]
    elif job.nnodes and not job.rdzv_endpoint:
        hosts = hosts[: job.nnodes[1]]
    if len(hosts) > 1 and backend.needs_addresses(job):
        names = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
        hosts = [host._replace(network_env=dict.fromkeys(names, str(host.interface))) for host in hosts]
    draft = place("<run id>", 0, 0, hosts)
    with_ports = []
    for host in hosts:
        wanted = backend.ports(job, draft, host)
        with_ports.append(host._replace(ports=[port or f"<free port on {host.label}>" for port in wanted]))
    placement = place(draft.run_id, 0, 0, with_ports)
    way = wrappers.way_to_run(job, inside)
    plan = backend.plan(job, placement) if way == "per rank" else wrappers.plan_hosts(job, placement, way)
    return {
        "backend": job.backend,
        "runs": way,
        "explanation": wrappers.explain(job, inside),
        "world_size": None if way == "wrapper" else len(plan.ranks),
        "hosts_with_unknown_size": [host.label for host in hosts if _size_is_unknown(job, host.listed)],
        "gpus_to_pick": job.gpus,
        "via": job.via,
        "image": job.image,
        "mounts": list(job.mounts),
        "mpirun": plan.services.get(placement.master.label, {}).get("argv"),
        "ranks": [_rank(job, rank) for rank in plan.ranks],
        "files": {placement.path(placement.master, name): text for name, text in plan.files.items()},
    }


def as_script(description: dict[str, Any]) -> str:
    lines = [
        "#!/bin/sh",
        f"# Backend {description['backend']}, world size {description['world_size'] or 'as the launcher says'}.",
        f"# T{' '.join(plain(description['explanation']).splitlines())[1:]}.",
        "# Run one rank with `sh THIS-FILE RANK` on its host, after filling in each <placeholder>.",
    ]
    what = "rank" if description["runs"] == "per rank" else "node rank"
    if (unknown := description["hosts_with_unknown_size"]) and what == "rank":
        lines.append(f"# Shown with one rank, until their GPUs are counted at launch: {', '.join(unknown)}")
    if description["gpus_to_pick"]:
        lines.append("# Shown as if the first hosts had enough free GPUs. They are picked at launch.")
    if description["via"]:
        lines.append(f"# The engine runs on {' '.join(plain(description['via']).splitlines())}.")
    if description["image"]:
        container = description["image"] + "".join(f", with the mount {mount}" for mount in description["mounts"])
        lines.append(f"# These lines run in a container of {' '.join(plain(container).splitlines())}.")
    if description["mpirun"]:
        lines.append(f"# The ranks start under: {' '.join(plain(shlex.join(description['mpirun'])).splitlines())}")
    for path, text in description["files"].items():
        lines.append(f"printf %s {_quote(text)} > {_quote(path)}")
    lines.append('case "$1" in')
    for rank in description["ranks"]:
        lines += [
            f"{rank['rank']})  # {what} {rank['rank']} on {rank['host']}",
            f"  cd {_quote_path(rank['cwd'])} || exit",
        ]
        for name, value in rank["env"].items():
            secret = value == secrets.MASK
            lines.append(f"  export {name}  # its value is not shown" if secret else f"  export {name}={_quote(value)}")
        for name, directory in rank["prepend"].items():
            lines.append(f'  export {name}={_quote_path(directory)}"${{{name}:+:${name}}}"')
        program, *arguments = rank["argv"]
        lines += [f"  exec {' '.join([_quote_path(program), *map(_quote, arguments)])}", "  ;;"]
    return "\n".join([*lines, "esac"])


def _as_if_all_were_free(job: Job, number: int, hosts: list[PlacedHost]) -> list[PlacedHost]:
    most = {host.label: host.listed.slots or len(host.listed.devices or ()) or number for host in hosts}
    free = {name: [f"<free GPU {at}>" for at in range(min(room, number))] for name, room in most.items()}
    if not (picked := pick(number, free, job.ranks_a_host)):
        raise InputError(f"these hosts have too few slots for --gpus {number}. Lower it, or list more hosts.")
    return [host._replace(size=len(ids), devices=ids) for host in hosts if (ids := picked.get(host.label))]


def _size_is_unknown(job: Job, host: Host) -> bool:
    by_hardware = job.nproc_per_node == "cpu" or (counts_gpus(job, host) and not host.maybe_port)
    return by_hardware and not (host.devices or job.gpus or job.ranks_a_host)


def _placed(job: Job, listed: Host, label: str) -> PlacedHost:
    try:
        size, devices = share_of(job, listed._replace(maybe_port=False, excluded_devices=()), gpus=1, cpus=1)
    except InputError as error:
        raise InputError(f"{label}: {error}.") from None
    return PlacedHost(
        label,
        listed,
        size,
        job.on(listed).python,
        "<synced directory>" if job.sync and not listed.cwd else job.on(listed).cwd,
        "<temporary directory>",
        devices=[str(device) for device in devices] if devices else None,
        address=f"<address of {label}>",
        interface=f"<interface of {label}>",
    )


def _rank(job: Job, plan: RankPlan) -> dict[str, Any]:
    env = {**plan.defaults, **plan.forwarded, **dict(plan.templates), **plan.env}
    return {
        "rank": plan.rank % WRAPPER,
        "host": plan.host,
        "cwd": plan.cwd,
        "prepend": plan.prepend,
        "argv": secrets.mask_command(job, plan.argv),
        "env": {name: secrets.MASK if secrets.is_secret(job, name, value) else value for name, value in env.items()},
    }


@functools.lru_cache(maxsize=1024)  # most words are the same for every rank
def _quote(word: str) -> str:
    """Quoted for a shell, and harmless on a terminal: control characters are spelled out for printf."""
    if plain(word) == word:
        return shlex.quote(word)
    octal = "".join(f"\\{byte:03o}" for byte in word.encode(errors="surrogateescape"))
    return f"\"$(printf '{octal}')\""


def _quote_path(path: str) -> str:
    return "~/" + _quote(path[2:]) if path.startswith("~/") else _quote(path)
