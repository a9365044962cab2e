"""Preparing a round: tested addresses, free ports and each rank's plan. Its hosts may belong to several launchers."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from clusterdash import backends
from clusterdash.backends import wrappers
from clusterdash.backends.base import Plan
from clusterdash.backends.placement import PlacedHost, Placement, place
from clusterdash.diagnosis.problems import Obstacle, Several
from clusterdash.engine.each_host import on_each
from clusterdash.engine.membership.inspection import Inspection
from clusterdash.engine.round import addresses, variables
from clusterdash.engine.round.addresses import Route
from clusterdash.errors import ClusterdashError, HostError, InputError
from clusterdash.fleet.link import Link
from clusterdash.hosts.model import MAX_SLOTS, Host
from clusterdash.hosts.names import fold
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.rendezvous import liveness, machine
from clusterdash.runs import events
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders

    class Introduction(facts.NetworkFacts):
        """What all hosts learn of each. Launchers of several versions may read it, so it only ever gains fields."""

        size: int
        ips: Sequence[str]
        nonce: str
        beacon: str
        beacon_port: int
        gossip_port: int  # for pings; 0.1.0 reads it under this name
        wraps: bool  # its command has a launcher inside; 0.1.0 does not say


T = TypeVar("T")
_PROBE_TIMEOUT = 5.0
_HOSTS_PER_TIMEOUT = 64  # a new round gets one heartbeat timeout more to settle, for each so many hosts


class Exchange(Protocol):
    secret: bytes

    async def exchange(self, step: str, ours: dict[str, T]) -> Mapping[str, T]:
        """Given the values of our own hosts, returns those of all."""


class Watching(NamedTuple):
    hosts: Sequence[str]  # whose agents have been told to ping each other
    fenced: bool
    heard: bool  # false if some pings are known not to get through


class Prepared(NamedTuple):
    plan: Plan
    master: str
    watching: Watching
    way: wrappers.Way
    keeps_wrappers: bool
    hooks: orders.Hooks
    remarks: Sequence[str]


class PreparedStage(NamedTuple):
    plan: Plan
    master: str


class Preparer:
    def __init__(
        self,
        job: Job,
        state: machine.State,
        group: Sequence[str],
        ours: Mapping[str, tuple[Link, Inspection]],
        others: Exchange,
        take_gpus: Callable[[Mapping[str, Inspection]], Awaitable[None]],
        bring_files: Callable[[Sequence[PlacedHost], Mapping[str, str]], Awaitable[None]],
    ) -> None:
        """`group` holds the participants by node rank, and after them any spares that are to watch them."""
        self._job, self._state, self._group, self._others = job, state, group, others
        self._take_gpus, self._bring_files = take_gpus, bring_files
        self._backend = backends.load(job.backend)
        self._links = {name: link for name, (link, _) in ours.items()}
        self._inspections = {name: inspection for name, (_, inspection) in ours.items()}
        self._step = ""  # tells the exchanges of one round's stages apart
        self._wraps = False

    async def prepare(self, run_id: str, attempt: int, has_stages: bool) -> Prepared:
        """`has_stages`: a launcher has shown itself in an earlier round, whatever reading the command says."""
        job, restarts = self._job._replace(max_restarts=self._state.rules.max_restarts), self._state.restarts
        ways = {wrappers.way_to_run(job, one.placed.inside) for one in self._inspections.values()}
        self._wraps = has_stages or "wrapper" in ways
        await self._take_gpus(
            {name: one for name, one in self._inspections.items() if name in self._state.participants}
        )
        if job.node_rank is not None:
            hosts, watching = await self._start_statically(), Watching((), False, True)
        else:
            hosts, introductions = await self._introduce()
            size = len(self._state.participants)
            reserving = self._reserve_ports(place(run_id, attempt, restarts, hosts[:size]))
            hosts = await self._with_routes(hosts, introductions)
            homes = {name: one.paths["home"] for name, one in self._inspections.items()}
            await self._bring_files(hosts[:size], homes)
            pinging = self._watch(hosts, introductions)
            hosts = await self._with_ports(hosts[:size], reserving)
            watching = await pinging()
        placement = place(run_id, attempt, restarts, hosts)
        way = "wrapper" if self._wraps else min(ways)
        plan = self._backend.plan(job, placement) if way == "per rank" else wrappers.plan_hosts(job, placement, way)
        if way == "wrapper" and job.rank_args:
            raise InputError("args cannot differ by rank, since the command has a launcher inside. Use rank_env.")
        if way != "wrapper":
            _check_ranks_own_settings(job, len(plan.ranks))
        keep = way == "wrapper" and bool(self._state.round) and await self._may_keep_wrappers(placement)
        await self._exchange("ready", dict.fromkeys(self._links, True))
        hooks: orders.Hooks = {
            "stacks": not job.no_stacks,
            "bars": job.bars,
            "guard_mpi": job.backend == "torch" and not job.backend_given and way == "per rank",
            "launchers": wrappers.launcher_order(job, placement, way, keep),
        }
        remarks = variables.differences(job, os.environ, self._links, self._inspections) if not attempt else []
        return Prepared(plan, _meeting_point(job, placement), watching, way, keep, hooks, remarks)

    async def prepare_stage(
        self, run_id: str, attempt: int, calls: Mapping[str, events.LauncherCalled]
    ) -> PreparedStage:
        """For a round whose wrappers all wait in their launcher."""
        job, restarts, first = self._job, self._state.restarts, next(iter(calls.values()))
        self._step = f"stage {first.stage} "
        for name, found in self._inspections.items():
            size = wrappers.stage_size(job, found.placed, calls[name].ranks)
            if not 0 < size <= MAX_SLOTS:
                raise InputError(f"its {first.launcher} asks for {size} ranks per host. The limit is {MAX_SLOTS:,}")
            self._inspections[name] = found._replace(placed=found.placed._replace(size=size))
        await self._take_gpus(self._inspections)
        if job.node_rank is not None:
            hosts = await self._start_statically()
        else:
            hosts, introductions = await self._introduce()
            reserving = self._reserve_ports(place(run_id, attempt, restarts, hosts))
            hosts = await self._with_ports(await self._with_routes(hosts, introductions), reserving)
        placement = place(run_id, attempt, restarts, hosts)
        if not job.restarts_given:
            job = job._replace(max_restarts=max(self._state.rules.max_restarts, first.max_restarts))
        if not first.passed:
            _check_ranks_own_settings(job, placement.world_size)
        return PreparedStage(wrappers.plan_stage(job, placement), _meeting_point(job, placement))

    async def _may_keep_wrappers(self, placement: Placement) -> bool:
        async def ask(name: str) -> facts.KeptWrapper | None:
            return await self._links[name].request(requests.KEPT_WRAPPER({}))

        return wrappers.may_keep(self._job, placement, await self._exchange("kept", await self._on_ours(ask)))

    async def _exchange(self, step: str, ours: dict[str, T]) -> Mapping[str, T]:
        return await self._others.exchange(self._step + step, ours)

    async def prepare_watching(self) -> Watching:
        """For a round whose ranks are running already."""
        hosts, introductions = await self._introduce()
        return await self._watch(await self._with_routes(hosts, introductions), introductions)()

    async def _introduce(self) -> tuple[list[PlacedHost], list[Introduction]]:
        told = await self._exchange(
            "facts", {name: _introduction(one, self._wraps) for name, one in self._inspections.items()}
        )
        introductions = [told[name] for name in self._group]
        self._wraps = any(one.get("wraps") for one in introductions)
        return [self._placed(name, told[name]["size"], told[name]["ips"]) for name in self._group], introductions

    async def _with_routes(self, hosts: list[PlacedHost], introductions: Sequence[Introduction]) -> list[PlacedHost]:
        """Find the addresses by which the hosts reach each other."""
        if not self._backend.needs_addresses(self._job):
            return hosts
        routes = await self._routes(introductions)
        return [self._routed(*one) for one in zip(hosts, introductions, routes, strict=True)]

    def _watch(
        self, hosts: Sequence[PlacedHost], introductions: Sequence[Introduction]
    ) -> Callable[[], Awaitable[Watching]]:
        """Tell the agents to ping each other. Where they will fence, the result waits until they know each other."""
        job, state = self._job, self._state
        pairs = zip(hosts, introductions, strict=True)
        where = {host.label: (host.address, one["gossip_port"]) for host, one in pairs if one["gossip_port"]}
        key = hashlib.blake2b(self._others.secret + introductions[0]["nonce"].encode(), digest_size=32).hexdigest()
        answers = []
        for name, neighbours in liveness.neighbours(list(where)).items():
            if name in self._links:
                order: orders.Watch = {
                    "name": name,
                    "round": state.round,
                    "key": key,
                    "neighbours": {other: where[other] for other in neighbours},
                    "fenced": state.fenced,
                    "dead_after": job.heartbeat_timeout,
                    "settling": job.heartbeat_timeout * (len(state.participants) // _HOSTS_PER_TIMEOUT),
                    "host_timeout": job.host_timeout,
                    "alone": len(state.participants) == 1,
                }
                answers.append(self._links[name].request(requests.WATCH(order)))

        async def result() -> Watching:
            return Watching(list(where), state.fenced, not state.fenced or all(await asyncio.gather(*answers)))

        return result

    def _reserve_ports(self, draft: Placement) -> dict[str, Awaitable[list[int]]]:
        """The requests go out at once, so that they share a round trip with the test of addresses."""
        wanted = {host.label: self._backend.ports(self._job, draft, host) for host in draft.hosts}
        return {
            name: link.request(requests.RESERVE_PORTS({"wanted": wanted[name]}))
            for name, link in self._links.items()
            if wanted.get(name)
        }

    async def _with_ports(
        self, hosts: Sequence[PlacedHost], reserving: Mapping[str, Awaitable[list[int]]]
    ) -> list[PlacedHost]:
        reserved = await on_each(reserving)
        ports = await self._exchange("ports", {name: reserved.get(name, []) for name in self._links})
        return [host._replace(ports=ports[host.label]) for host in hosts]

    def _placed(self, name: str, size: int, ips: Sequence[str] = ()) -> PlacedHost:
        if name in self._inspections:
            return self._inspections[name].placed
        return PlacedHost(name, Host(name), size, None, "", "", ips=ips)

    def _routed(self, host: PlacedHost, network: facts.NetworkFacts, route: Route) -> PlacedHost:
        env = addresses.network_env(self._job, network, route)
        return host._replace(address=route.address, interface=route.interface, network_env=env)

    async def _on_ours(self, work: Callable[[str], Awaitable[T]]) -> dict[str, T]:
        return await on_each({name: work(name) for name in self._links})

    async def _routes(self, all_hosts: Sequence[Introduction]) -> list[Route]:
        job, group = self._job, self._group
        if len(set(map(addresses.machine_of, all_hosts))) == 1:
            return [addresses.loopback(one) for one in all_hosts]
        if job.master_addr in ("localhost", "127.0.0.1", "::1"):
            raise InputError(f"the master address {job.master_addr} cannot be reached from other hosts. Leave it out.")
        addresses.check_master(job, dict(zip(group, all_hosts, strict=True)))
        shared, position = addresses.shared_addresses(all_hosts), {name: index for index, name in enumerate(group)}

        async def offer(name: str) -> list[str]:
            host = self._links[name].host
            listed = [host.name, *(ip for entry in host.entries for ip in entry.ips)]
            return addresses.candidates(job, all_hosts[position[name]], listed, shared, self._backend.ipv4_only)

        async def dial(name: str) -> list[tuple[int, facts.Reached]]:
            chosen = {index: all_hosts[index] for index in addresses.targets_of(position[name], len(group))}
            targets: list[orders.Target] = [
                {"name": one["beacon"], "port": one["beacon_port"], "addresses": offered[index]}
                for index, one in chosen.items()
            ]
            answers = await self._links[name].request(requests.PROBE({"targets": targets, "timeout": _PROBE_TIMEOUT}))
            return [(index, answers[one["beacon"]]) for index, one in chosen.items()]

        offers = await self._exchange("offered", await self._on_ours(offer))
        offered = [offers[name] for name in group]
        answers = await self._exchange("reached", await self._on_ours(dial))
        reached = [dict(answers[name]) for name in group]
        blocked: dict[str, list[ClusterdashError]] = {}
        pairs = addresses.blocked_pairs(reached)
        for index, target in pairs:
            tried = ", ".join(offered[target]) or "it has no address of its own"
            text = f"cannot reach {group[target]} (tried: {tried}; port {all_hosts[target]['beacon_port']})"
            remedy = "Ranks connect on arbitrary ports: open the firewall between the hosts"
            blocked.setdefault(group[index], []).append(HostError(text, remedy))
        if blocked:
            raise Obstacle({name: Several(parts) for name, parts in blocked.items()}, [group[to] for _, to in pairs])
        routes = addresses.choose(offered, reached, all_hosts)
        if routes is None:
            text = f"none of its addresses is reached by all of {fold(group[1:])}"
            raise Obstacle({group[0]: HostError(text, "List another first")})
        return routes

    async def _start_statically(self) -> list[PlacedHost]:
        """The other hosts have launchers of their own, which are met at the master address."""
        job, (name,) = self._job, self._group
        link, own, network = self._links[name], self._inspections[name].placed, self._inspections[name].facts
        assert job.node_rank is not None and job.master_addr and job.master_port
        order: orders.StaticStart = {
            "address": job.master_addr,
            "port": job.master_port,
            "timeout": job.join_timeout,
            "node_rank": job.node_rank,
            "nnodes": job.static_nodes,
            "name": network["hostname"],
            "size": own.size,
        }

        async def meet(name: str) -> facts.StaticGroup:
            if job.node_rank == 0:
                await link.request(requests.RESERVE_PORTS({"wanted": [job.master_port]}))
            return await link.request(requests.STATIC_START(order))

        met = (await self._on_ours(meet))[name]
        interface = next((found["interface"] for found in network["addresses"] if found["ip"] == met["address"]), None)
        route = addresses.loopback(network) if met["address"].startswith("127.") else Route(met["address"], interface)
        hosts = [self._placed(f"{other['name']}#{index}", other["size"]) for index, other in enumerate(met["hosts"])]
        hosts[job.node_rank] = self._routed(own, network, route)
        return [hosts[0]._replace(ports=[job.master_port]), *hosts[1:]]


def _introduction(inspection: Inspection, wraps: bool) -> Introduction:
    network, beacon = inspection.facts, inspection.beacon or {"name": "", "port": 0, "ping_port": 0}
    return {
        "hostname": network["hostname"],
        "addresses": network["addresses"],
        "network_settings": network["network_settings"],
        "size": inspection.placed.size,
        "ips": inspection.placed.ips,
        "nonce": os.urandom(16).hex(),
        "beacon": beacon["name"],
        "beacon_port": beacon["port"],
        "gossip_port": beacon["ping_port"],
        "wraps": wraps,
    }


def _meeting_point(job: Job, placement: Placement) -> str:
    address, ports = job.master_addr or placement.master.address, placement.master.ports
    return f"{address}:{ports[0]}" if ports and address else ""


def _check_ranks_own_settings(job: Job, size: int) -> None:
    if not job.elastic and (job.first_shown or 0) >= size:
        raise InputError(f"--ranks {job.first_shown} would show nothing: the ranks are 0 to {size - 1}.")
    if not job.elastic and min(job.stdin or [0]) >= size:
        raise InputError(f"--stdin names no rank of this job. The ranks are 0 to {size - 1}.")
    if job.rank_args and len(job.rank_args) != size:
        raise InputError(f"args has {len(job.rank_args)} ranks, but the job has {size}. Make them agree.")
    if unknown := [rank for rank in job.rank_env if not (rank.isdigit() and int(rank) < size)]:
        raise InputError(f"rank_env names rank {unknown[0]}, but the ranks are 0 to {size - 1}.")
