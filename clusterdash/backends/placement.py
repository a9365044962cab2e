"""Which rank runs where, and what is known of each host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.errors import InputError
from clusterdash.hosts.model import Entry, Host
from clusterdash.job.model import Job
from clusterdash.text import count
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.facts import HostFacts, Inside


class PlacedHost(NamedTuple):
    """A host in one round. In a dry run, what only the host knows is a placeholder."""

    label: str
    listed: Host  # as the user described it
    size: int
    python: str | None
    cwd: str
    directory: str  # the agent's own, for the round's files
    devices: Sequence[str] | None = None  # the GPUs picked, by the user or for --gpus
    visible_devices: Sequence[str] | None = None  # CUDA_VISIBLE_DEVICES as the ranks would inherit it
    ips: Sequence[str] = ()  # all of the host's addresses but loopback
    probed: str = ""
    inside: Inside | None = None  # what reading the command there has found
    nvidia: bool = False
    address: str = ""
    interface: str | None = None
    network_env: Mapping[str, str] = {}
    ports: Sequence[int | str] = ()

    def device(self, local_rank: int) -> str:
        """The GPU of one rank. Ranks share only if there are more of them than GPUs named."""
        devices = self.devices or self.visible_devices
        return devices[local_rank % len(devices)] if devices else str(local_rank)


class Slot(NamedTuple):
    rank: int
    local_rank: int
    node_rank: int
    host: PlacedHost
    entry: Entry | None


class Placement(NamedTuple):
    run_id: str
    attempt: int
    restarts: int
    hosts: Sequence[PlacedHost]
    slots: Sequence[Slot]

    @property
    def world_size(self) -> int:
        return len(self.slots)

    @property
    def master(self) -> PlacedHost:
        return self.hosts[0]

    def path(self, host: PlacedHost, name: str) -> str:
        """Where one of the round's files lies on a host."""
        return f"{host.directory}/{self.attempt}-{name}"


def place(run_id: str, attempt: int, restarts: int, hosts: Sequence[PlacedHost]) -> Placement:
    """Hostfile order is rank order. Only an MLX hostfile can interleave its hosts."""
    spots = [(node_rank, local_rank) for node_rank, host in enumerate(hosts) for local_rank in range(host.size)]
    if all(len(host.listed.entries) == host.size for host in hosts):
        spots.sort(key=lambda spot: hosts[spot[0]].listed.entries[spot[1]].position)
    slots = []
    for rank, (node_rank, local_rank) in enumerate(spots):
        entries = hosts[node_rank].listed.entries
        entry = entries[local_rank % len(entries)] if entries else None
        slots.append(Slot(rank, local_rank, node_rank, hosts[node_rank], entry))
    return Placement(run_id, attempt, restarts, hosts, slots)


def device_list(setting: str | None) -> list[str] | None:
    """A value of CUDA_VISIBLE_DEVICES, taken apart."""
    return None if setting is None else [name for name in setting.replace(" ", "").split(",") if name not in ("", "-1")]


def allotted(facts: HostFacts) -> list[str] | None:
    """The GPUs that a scheduler has given the job there. The others are other jobs'."""
    return device_list(facts["visible_devices"]) if facts["scheduled"] else None


def ids_of(devices: Sequence[int], facts: HostFacts) -> list[str]:
    """Of --include and --exclude. Under a scheduler, those count the job's own GPUs."""
    if (own := allotted(facts)) is not None and devices and max(devices) >= len(own):
        has = count(len(own), "GPU")
        raise InputError(f"the job has {has} there, so no GPU {max(devices)}", "Ids count the job's own GPUs, from 0")
    return [own[device] if own else str(device) for device in devices]


def check_allotted(ids: Sequence[str], facts: HostFacts) -> None:
    """Of the user's own CUDA_VISIBLE_DEVICES, which would replace the scheduler's."""
    own = allotted(facts)
    if own is not None and all(map(str.isdigit, [*own, *ids])) and not set(ids) <= set(own):
        raise InputError(
            f"CUDA_VISIBLE_DEVICES={','.join(ids)} names GPUs that are not the job's. It has {','.join(own) or 'none'}",
            "Leave it out, and choose among the job's GPUs with --include",
        )


def counts_gpus(job: Job, host: Host) -> bool:
    """Whether the number of ranks on `host` depends on its GPUs, or has to be checked against them."""
    by_option = job.nproc_per_node in ("gpu", "auto")
    return by_option or host.maybe_port or bool(host.excluded_devices) or not (job.nproc_per_node or host.slots)


def share_of(job: Job, host: Host, gpus: int, cpus: int) -> tuple[int, Sequence[int] | None]:
    """How many ranks a host gets, and the GPU ids picked for them, if any."""
    devices = host.devices
    if host.excluded_devices:
        if max(host.excluded_devices) >= gpus or len(host.excluded_devices) >= gpus:
            raise InputError(f"it has {count(gpus, 'GPU')}, which does not fit --exclude", "Check the GPU ids")
        devices = [device for device in range(gpus) if device not in host.excluded_devices]
    wanted = job.nproc_per_node
    if devices:
        if isinstance(wanted, int) and wanted > len(devices):
            raise InputError(f"--nproc-per-node {wanted}, but only {count(len(devices), 'GPU')} picked", "Pick more")
        gpus = len(devices)
    if isinstance(wanted, int):
        return wanted, devices
    if wanted == "gpu" and not gpus:
        raise InputError("--nproc-per-node gpu, but it has no GPU that we can count", "Give a number")
    if wanted:
        return cpus if wanted == "cpu" else gpus or cpus, devices
    if host.maybe_port and (gpus or cpus) < 22:
        raise InputError("':22' means 22 ranks, which is more than it has GPUs", "Write port=22, or slots=22 to insist")
    return host.slots or gpus or 1, devices


def pick(number: int, free: Mapping[str, Sequence[str]], each: int | None = None) -> dict[str, list[str]] | None:
    """On as few hosts as will do, evenly where that can be, and else early in the list. `each` is an exact count."""
    room = {name: each or len(ids) for name, ids in free.items() if len(ids) >= (each or 1)}
    if sum(room.values()) < number:
        return None
    roomiest = sorted(room, key=lambda name: -room[name])
    needed = next(count for count in range(1, len(room) + 1) if sum(map(room.__getitem__, roomiest[:count])) >= number)
    even = [name for name in room if room[name] * needed >= number]
    chosen = set((even if len(even) >= needed else roomiest)[:needed])
    turns = sorted((turn, at, name) for at, name in enumerate(room) if name in chosen for turn in range(room[name]))
    shares = [name for _, _, name in turns[:number]]
    return {name: list(free[name][: shares.count(name)]) for name in room if name in chosen}
