"""Which GPUs a job would use, which --gpus may pick from, and the words for those that are taken. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.backends import wrappers
from clusterdash.backends.placement import PlacedHost, device_list
from clusterdash.diagnosis.gpus import GPUS_TAKEN, who_holds
from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine.membership.inspection import Inspection
from clusterdash.errors import ClusterdashError, HostError
from clusterdash.hosts.names import fold
from clusterdash.job.model import Job
from clusterdash.runs import events
from clusterdash.text import count

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Gpus, HostFacts

Wishes = Mapping[str, tuple["HostFacts", Sequence[str]]]  # by host: its facts, and the ids of the GPUs

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_HOSTS_NAMED = 3


class GpusTaken(HostError):
    def __init__(self, text: str, waits: bool) -> None:
        super().__init__(text, "" if waits else GPUS_TAKEN)


def hosts_with_gpus_taken(error: ClusterdashError) -> dict[str, ClusterdashError]:
    problems = error.by_host if isinstance(error, Obstacle) else {}
    return {name: problem for name, problem in problems.items() if isinstance(problem, GpusTaken)}


def is_checked(job: Job, facts: HostFacts) -> bool:
    """Whether the job keeps off that host's busy GPUs."""
    return not job.share_gpus and bool(job.gpus or job.wait or (job.backend != "none" and not facts["scheduled"]))


def is_refused_if_taken(job: Job, facts: HostFacts) -> bool:
    return is_checked(job, facts) and not (job.gpus or job.wait or job.elastic)


def wishes(job: Job, hosts: Mapping[str, Inspection], calls: Mapping[str, events.LauncherCalled]) -> Wishes:
    """Which GPUs a launcher inside the command uses is known only from its latest `calls`, unless they were picked."""
    found: dict[str, tuple[HostFacts, Sequence[str]]] = {}
    for name, one in hosts.items():
        host, call = one.placed, calls.get(name) or next(iter(calls.values()), None)
        host = host._replace(size=wrappers.stage_size(job, host, call.ranks)) if call else host
        if is_checked(job, one.facts) and (call or host.devices or wrappers.way_to_run(job, host.inside) != "wrapper"):
            found[name] = one.facts, of_ranks(job, host, one.facts, call.visible_devices if call else None)
    return found


def of_ranks(job: Job, host: PlacedHost, facts: HostFacts, launchers: str | None = None) -> list[str]:
    """The ids of those that the host's ranks get. `launchers` is CUDA_VISIBLE_DEVICES in a launcher that waits."""
    by_rank = [own[_VISIBLE] for own in job.rank_env.values() if _VISIBLE in own]
    amd = job.env.get("ROCR_VISIBLE_DEVICES", job.env.get("HIP_VISIBLE_DEVICES", facts["amd_visible_devices"]))
    choices = (
        device_list(",".join(by_rank)) if by_rank else None,
        host.devices,
        device_list(launchers),
        device_list(job.gpus_in_command),
        device_list(None if facts["nvidia"] else amd),
        host.visible_devices,
    )
    visible = next((ids for ids in choices if ids is not None), None)
    return list(map(str, range(host.size)) if visible is None else visible[: None if by_rank else host.size])


def offer(answer: Gpus, slots: int | None, only_free: bool) -> list[str]:
    """The ids that one host has for --gpus."""
    sound = [gpu for gpu in answer["gpus"] if not gpu["fault"]]
    return [gpu["id"] for gpu in sound if not (only_free and (gpu["holder"] or answer["behind"]))][:slots]


def need(job: Job) -> str:
    return count(job.gpus or 0, "GPU") + f", {job.ranks_a_host} a host" * bool(job.ranks_a_host)


def obstacle(answer: Gpus, under_way: bool = True) -> str:
    """Why the job cannot have those now; empty if it can. Once `under_way`, its own are no obstacle."""
    if answer["behind"]:
        return "an earlier run of yours is waiting for these GPUs"
    return who_holds(gpu for gpu in answer["gpus"] if not (under_way and gpu["ours"]))


def by_host(texts: Mapping[str, str]) -> str:
    """In one line, with the first few hosts only."""
    hosts: dict[str, list[str]] = {}
    for name, text in texts.items():
        hosts.setdefault(text, []).append(name)
    parts = [f"{fold(names)}: {text}" for text, names in hosts.items()]
    return ". ".join(parts[:_HOSTS_NAMED]) + ". For the rest: clusterdash top" * (len(parts) > _HOSTS_NAMED)
