"""Asking the hosts what only they know, and turning the answers into a placement."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Sequence
from importlib.util import find_spec
from typing import Any, TypeVar

from clusterdash.backends.base import Backend
from clusterdash.backends.placement import Node, Placement, counts_gpus, place, share_of
from clusterdash.diagnosis import problems
from clusterdash.engine import addresses
from clusterdash.engine.link import HostError, Link
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.names import fold
from clusterdash.job.model import Job

T = TypeVar("T")
_PROBE_TIMEOUT = 5.0


class Unfit(InputError):
    """A host lacks some things that the job needs."""


async def on_all(links: Sequence[Link], work: Callable[[Link], Awaitable[T]]) -> list[T]:
    """Do `work` on every host at once. If any fail, raise one error that names them all."""
    results = await asyncio.gather(*map(work, links), return_exceptions=True)
    failures = {
        link.label: result for link, result in zip(links, results, strict=True) if isinstance(result, Exception)
    }
    for failure in failures.values():
        if not isinstance(failure, ClusterdashError):
            raise failure
    if failures:
        kind = InputError if all(isinstance(failure, InputError) for failure in failures.values()) else ClusterdashError
        raise kind(problems.summarise({label: failure.args for label, failure in failures.items()}))
    return [result for result in results if not isinstance(result, BaseException)]


class Survey:
    def __init__(self, job: Job, backend: Backend, keepsake: str) -> None:
        self._job, self._backend, self._keepsake = job, backend, keepsake
        self._facts: dict[str, dict[str, Any]] = {}

    async def inspect(self, link: Link) -> Node:
        job, word = self._job, self._job.command[0]
        beacon = os.urandom(8).hex() if self._backend.networked and len(job.hosts) > 1 else None
        facts = await link.request(
            "inspect",
            cwd=job.cwd,
            python=job.python,
            needs_python=job.use_python or os.path.basename(word) in ("python", "python3"),
            script=word if job.use_python and word != "-m" else None,
            program=None if job.use_python else word,
            path=job.env.get("PATH"),
            beacon=beacon,
            keepsake=self._keepsake,
        )
        self._facts[link.label] = {**facts, "beacon": beacon}
        if facts["missing"]:
            raise Unfit(*problems.missing_things(job, facts["missing"]))
        setting = job.env.get("CUDA_VISIBLE_DEVICES", facts["visible_devices"])
        visible = None if setting is None else [name for name in setting.replace(" ", "").split(",") if name]
        nvml = pynvml_source() if facts["nvidia"] else b""
        gpus = await link.request("count_gpus", data=nvml) if nvml and counts_gpus(job, link.host) else 0
        link.request("sample", data=nvml)
        if gpus and visible is not None and not link.host.excluded_devices:
            gpus = 0 if visible == ["-1"] else len(visible)
        size, devices = share_of(job, link.host, gpus, facts["cpus"])
        picked = [str(device) for device in devices] if devices else None
        directory = link.welcome["directory"]
        return Node(link.label, link.host, size, facts["python"], facts["cwd"], directory, picked, visible)

    async def place(
        self, links: Sequence[Link], nodes: Sequence[Node], run_id: str, attempt: int, restarts: int
    ) -> Placement:
        """Add tested addresses and free ports to inspected nodes."""
        if self._backend.networked:
            routes = await self._routes(links)
            nodes = [
                node._replace(
                    address=route.address,
                    interface=route.interface,
                    network_env=addresses.network_env(self._job, self._facts[node.label], route),
                )
                for node, route in zip(nodes, routes, strict=True)
            ]
        draft = place(run_id, attempt, restarts, nodes)
        wanted = {node.label: self._backend.ports(self._job, draft, node) for node in nodes}

        async def reserve(link: Link) -> list[int]:
            return await link.request("reserve_ports", wanted=wanted[link.label]) if wanted[link.label] else []

        ports = await on_all(links, reserve)
        nodes = [node._replace(ports=found) for node, found in zip(nodes, ports, strict=True)]
        return place(run_id, attempt, restarts, nodes)

    async def _routes(self, links: Sequence[Link]) -> list[addresses.Route]:
        facts = [self._facts[link.label] for link in links]
        if len(set(map(addresses.machine_of, facts))) == 1:
            return [addresses.loopback(found) for found in facts]
        shared = addresses.shared_addresses(facts)
        position = {link.label: index for index, link in enumerate(links)}

        async def offer(link: Link) -> list[str]:
            listed = [ip for entry in link.host.entries for ip in entry.ips]
            return addresses.candidates(self._job, self._facts[link.label], listed, shared, self._backend.ipv4_only)

        async def dial(link: Link) -> dict[int, dict[str, str]]:
            chosen = addresses.targets_of(position[link.label], len(links))
            targets = [
                {"name": facts[index]["beacon"], "port": facts[index]["beacon_port"], "addresses": offered[index]}
                for index in chosen
            ]
            answers = await link.request("probe", targets=targets, timeout=_PROBE_TIMEOUT)
            return {index: answers[facts[index]["beacon"]] for index in chosen}

        offered = await on_all(links, offer)
        reached = await on_all(links, dial)
        blocked: dict[str, list[str]] = {}
        for index, target in addresses.blocked_pairs(reached):
            tried = ", ".join(offered[target]) or "it has no address of its own"
            blocked.setdefault(links[index].label, []).append(
                f"cannot reach {links[target].label} (tried: {tried}; port {facts[target]['beacon_port']}). "
                "Ranks connect on arbitrary ports: open the firewall between the hosts"
            )
        if blocked:
            raise HostError(problems.summarise(blocked))
        routes = addresses.choose(offered, reached, facts)
        if routes is None:
            others = fold(link.label for link in links[1:])
            raise HostError(f"no address of {links[0].label} is reached by all of {others}. List another host first.")
        return routes


@functools.cache
def pynvml_source() -> bytes:
    spec = find_spec("pynvml")
    if not spec or not spec.origin:
        raise HostError("its GPUs cannot be read without nvidia-ml-py. Install that beside clusterdash")
    with open(spec.origin, "rb") as source:
        return source.read()
