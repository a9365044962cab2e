"""Choosing the address and interface by which each host's ranks are reached. Pure: the agents do the dialling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clusterdash.errors import InputError
from clusterdash.job.model import Job
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol import orders
    from clusterdash.protocol.facts import Address, NetworkFacts

Reached = Mapping[int, Mapping[str, Sequence[Any]]]  # by target, then by its address: our source address, the time

_KINDS = ("internal", "virtual", "lent", "hardware")  # from the worst to the best
# Among interfaces of one kind, as all of a Mac's are, these are slow or local to the machine.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "lxc", "lxd", "cni", "flannel", "cali", "tailscale", "tun", "utun", "wg")


class Route(NamedTuple):
    address: str
    interface: str | None


def machine_of(facts: NetworkFacts) -> object:
    """Equal for two names of one machine."""
    return facts["hostname"], tuple(sorted(address["ip"] for address in facts["addresses"]))


def loopback(facts: NetworkFacts) -> Route:
    return Route("127.0.0.1", next((found["interface"] for found in facts["addresses"] if found["loopback"]), None))


def users_settings(job: Job, facts: NetworkFacts) -> dict[str, str]:
    return {**facts["network_settings"], **_variables(job)}


def facts_wanted(job: Job) -> orders.Facts:
    """What a host must know of the job to find the user's network settings."""
    named = _variables(job).get("NCCL_CONF_FILE")
    return {"cwd": job.cwd} if named is None else {"cwd": job.cwd, "nccl_conf_file": named}


def _variables(job: Job) -> dict[str, str]:
    return {**job.forwarded, **dict(job.env_templates), **job.env}


def check_master(job: Job, hosts: Mapping[str, NetworkFacts]) -> None:
    """`hosts` begin with rank 0's. The ranks would wait for ever at another of them."""

    def has_it(name: str) -> bool:
        return job.master_addr in (name, hosts[name]["hostname"], *(one["ip"] for one in hosts[name]["addresses"]))

    first, owners = next(iter(hosts)), list(filter(has_it, hosts))
    if owners and first not in owners:
        raise InputError(
            f"the master address {job.master_addr} belongs to {owners[0]}, but rank 0 runs on {first}",
            f"Leave the address out, or list {owners[0]} first",
        )


def unknown_interfaces(job: Job, facts: NetworkFacts) -> list[str]:
    """The user's settings that match none of this host's interfaces."""
    settings, names = users_settings(job, facts), {found["interface"] for found in facts["addresses"]}
    chosen = {key: settings[key] for key in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if settings.get(key)}
    return [f"{key}={value}" for key, value in chosen.items() if not any(_matches(name, value) for name in names)]


def shared_addresses(all_facts: Sequence[NetworkFacts]) -> set[str]:
    """Addresses that several machines have, such as Docker's bridge. They lead nowhere."""
    machines = {machine_of(facts): facts for facts in all_facts}
    uses = Counter(ip for facts in machines.values() for ip in {found["ip"] for found in facts["addresses"]})
    return {ip for ip, number in uses.items() if number > 1}


def candidates(job: Job, facts: NetworkFacts, listed: Sequence[str], shared: set[str], ipv4_only: bool) -> list[str]:
    """The host's addresses that are worth testing, best first. `listed` are those in the hostfile."""
    usable = [found for found in facts["addresses"] if not found["loopback"] and found["ip"] not in shared]
    usable = [found for found in usable if not (ipv4_only and ":" in found["ip"])]
    if job.network_interfaces:
        present = sorted({found["interface"] for found in usable})
        usable = [found for found in usable if found["interface"] in job.network_interfaces]
        if not usable:
            raise InputError(f"it has no interface {' or '.join(job.network_interfaces)}, but: {', '.join(present)}")
    settings = users_settings(job, facts)
    chosen = settings.get("GLOO_SOCKET_IFNAME") or settings.get("NCCL_SOCKET_IFNAME", "")

    def order(found: Address) -> tuple[object, ...]:
        ip, name = found["ip"], found["interface"]
        wanted = ip in (job.master_addr, job.local_addr), _matches(name, chosen), ip in listed
        real = _KINDS.index(found.get("kind", "virtual")), not name.startswith(_VIRTUAL)
        return *wanted, *real, not ip.startswith("169.254."), ":" not in ip, found["speed"]

    return list(dict.fromkeys(found["ip"] for found in sorted(usable, key=order, reverse=True)))


def targets_of(index: int, size: int) -> set[int]:
    """Whom a host dials: the first, which all ranks meet at, and the next, which proves each host reachable."""
    return {0, (index + 1) % size} - {index}


def blocked_pairs(reached: Sequence[Reached]) -> list[tuple[int, int]]:
    return [(index, target) for index, found in enumerate(reached) for target, routes in found.items() if not routes]


def choose(
    offered: Sequence[Sequence[str]], reached: Sequence[Reached], all_facts: Sequence[NetworkFacts]
) -> list[Route] | None:
    """The first host's best address that all reached, and each other host's address on the same network."""
    master = next((ip for ip in offered[0] if all(ip in found[0] for found in reached[1:])), None)
    if master is None:
        return None
    addresses = [master]
    for index in range(1, len(offered)):
        proven = [ip for ip in offered[index] if ip in reached[index - 1][index]]
        towards_master = reached[index][0][master][0]
        addresses.append(towards_master if towards_master in proven else proven[0])
    return [
        Route(ip, next(found["interface"] for found in facts["addresses"] if found["ip"] == ip))
        for ip, facts in zip(addresses, all_facts, strict=True)
    ]


def network_env(job: Job, facts: NetworkFacts, route: Route) -> dict[str, str]:
    """Left alone, gloo offers whatever the host's name resolves to, which is often 127.0.1.1."""
    if not route.interface:
        return {}
    env = {"GLOO_SOCKET_IFNAME": route.interface}
    if route != loopback(facts):
        names = {found["interface"] for found in facts["addresses"]} - {route.interface}
        ambiguous = any(name.startswith(route.interface) for name in names)  # NCCL takes eth1 to mean eth10 too
        env["NCCL_SOCKET_IFNAME"] = ",".join(job.network_interfaces) or "=" * ambiguous + route.interface
    return {name: value for name, value in env.items() if name not in facts["network_settings"]}


def _matches(interface: str, setting: str) -> bool:
    """By NCCL's rules: a list of prefixes, `=` for exact names, `^` for all but these."""
    names = tuple(filter(None, setting.lstrip("^=").split(",")))
    listed = interface in names if "=" in setting[:2] else interface.startswith(names)
    return listed != setting.startswith("^")
