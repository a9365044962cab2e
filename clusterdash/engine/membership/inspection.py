"""Getting one host ready for the job, and learning what only it knows."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from clusterdash import backends
from clusterdash.backends import base, wrappers
from clusterdash.backends.placement import (
    PlacedHost,
    allotted,
    check_allotted,
    counts_gpus,
    device_list,
    ids_of,
    place,
    share_of,
)
from clusterdash.diagnosis.problems import missing_things
from clusterdash.engine.round.addresses import facts_wanted
from clusterdash.errors import InputError
from clusterdash.fleet import bundle, readings
from clusterdash.fleet.files import upload
from clusterdash.fleet.link import Link, RequestFailed
from clusterdash.job.model import Job
from clusterdash.job.secrets import mask_command, mask_line
from clusterdash.protocol import requests
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.engine.files.sync import Sync
    from clusterdash.protocol import orders
    from clusterdash.protocol.facts import Beacon, HostFacts, Paths

T = TypeVar("T")


class Inspection(NamedTuple):
    placed: PlacedHost
    facts: HostFacts
    paths: Paths
    beacon: Beacon | None  # None where no other host has to reach it
    remarks: list[str]


class Questions(NamedTuple):
    """Asked together, for one round trip."""

    facts: Awaitable[HostFacts]
    paths: Awaitable[Paths]
    beacon: Awaitable[Beacon] | None
    gpus: Awaitable[int] | None


def ask_with_login(link: Link, job: Job | None) -> Questions | None:
    """For `inspect`, unless something must happen on the host first. Connect right after this."""
    if not job or not link.is_new or job.sync or job.setup or job.gpus:
        return None
    has_secret = mask_command(job, job.command) != list(job.command)  # it would stay in the agent's environment
    return None if has_secret else _ask(link, job.on(link.host), early=True)


def _ask(link: Link, job: Job, early: bool = False) -> Questions:
    return Questions(
        link.request(requests.FACTS(facts_wanted(job)), early),
        link.request(requests.INSPECT(_wanted(job)), early),
        link.request(requests.BEACON({}), early) if needs_beacon(job) else None,
        link.request(requests.COUNT_GPUS({}), early) if counts_gpus(job, link.host) else None,
    )


async def inspect(
    link: Link,
    job: Job,
    private_part: str,
    files: Mapping[str, bytes],
    sync: Sync | None = None,
    picked_gpus: Sequence[str] = (),
    asked: Questions | None = None,
) -> Inspection:
    job = job.on(link.host)
    if sync and not link.host.cwd:
        job = job._replace(cwd=await _for_the_job(sync.bring_up_to_date(link)))
    if job.setup:
        await _for_the_job(link.request(requests.SET_UP({"line": job.setup, "cwd": job.cwd, "is_trial": False})))
    backend = backends.load(job.backend)
    link.request(requests.KEEP({"private_part": private_part}))
    asked = asked or _ask(link, job)
    facts, paths, beacon = await asked.facts, await asked.paths, await asked.beacon if asked.beacon else None
    if paths["missing"]:
        raise missing_things(job, paths["missing"])
    placed = _place(link, job, facts, paths, await asked.gpus if asked.gpus else 0, picked_gpus)._replace(
        inside=paths["inside"], nvidia=facts["nvidia"]
    )
    readings.start_sampling(link)
    wrappers.check(job, placed)
    if backend.probe:
        status, output = await link.request(requests.SHELL({"script": backend.probe, "path": paths["search_path"]}))
        if status:
            raise InputError(*output.strip().split("\n", 1))  # the problem, and on the next line its remedy
        placed = placed._replace(probed=output)
    if backend.probe or job.preload or job.start_method:
        await upload(link, {**files, "helper.py": bundle.helper_script()})
    return Inspection(placed, facts, paths, beacon, await _preload(link, job, placed))


async def look_ahead(link: Link, job: Job, private_part: str) -> None:
    """Before a wait: tell of a missing script or set-up program, and leave the agent what a resumed engine needs."""
    job = job.on(link.host)
    link.request(requests.KEEP({"private_part": private_part}))
    paths = await link.request(requests.INSPECT(_wanted(job)))
    if paths["missing"] and not (job.sync or job.setup):  # those may yet bring it
        raise missing_things(job, paths["missing"])
    # The line itself must not run yet: it may change the environment of the job that we wait for.
    if job.wait and (program := _needed_program(job.setup or "")):
        line = f"command -v {program} >/dev/null || '{program}'"
        await _for_the_job(link.request(requests.SET_UP({"line": line, "cwd": job.cwd, "is_trial": True})))


def _needed_program(line: str) -> str | None:
    """The first word of a shell line, if the line must fail without it."""
    found = re.fullmatch(r"\s*(\w[\w.+-]*)(\s[^;|&(\n]*)?(&&[^;|\n]*)?\s*", line)
    return found[1] if found else None


async def try_out(link: Link, job: Job) -> Inspection:
    """As a launch would inspect it, short of sending or importing anything."""
    if job.sync:  # the directory and the script are not there before a launch
        python = "python3" if job.setup else job.python  # nor is an interpreter that the set-up line makes
        job = job._replace(cwd="~", command=[], use_python=True, setup=None, python=python)
    return await inspect(link, job._replace(preload=()), "", {})


def needs_beacon(job: Job) -> bool:
    return backends.load(job.backend).needs_addresses(job) and (len(job.hosts) > 1 or job.elastic)


def _wanted(job: Job) -> orders.Inspect:
    word = job.command[0] if job.command else None
    return {
        "cwd": job.cwd,
        "python": job.python,
        "needs_python": job.use_python or os.path.basename(word or "") in ("python", "python3"),
        "script": word if job.use_python and word not in ("-m", "-c") and not job.start_method else None,
        "program": None if job.use_python else word,
        "path": job.env.get("PATH"),
        "command": wrappers.words_to_read(job),
    }


def _place(link: Link, job: Job, facts: HostFacts, paths: Paths, gpus: int, picked_gpus: Sequence[str]) -> PlacedHost:
    visible = device_list(job.env.get("CUDA_VISIBLE_DEVICES", facts["visible_devices"]))
    if job.transport == "slurm":
        check_allotted(visible or (), facts)
    gpus = gpus or facts["other_gpus"] or int(facts["apple_silicon"] and job.nproc_per_node in ("gpu", "auto"))
    counted = allotted(facts) if link.host.excluded_devices else visible
    if gpus and counted is not None:
        gpus = len(counted)
    size, devices = (len(picked_gpus), None) if picked_gpus else share_of(job, link.host, gpus, facts["cpus"])
    picked = ids_of(devices, facts) if devices else list(picked_gpus) or None
    ips = [found["ip"] for found in facts["addresses"] if not found["loopback"]]
    return PlacedHost(link.label, link.host, size, paths["python"], paths["cwd"], link.directory, picked, visible, ips)


async def _preload(link: Link, job: Job, placed: PlacedHost) -> list[str]:
    """Start the process that ranks are forked from. Its variables are those that all of this host's ranks share."""
    if not job.preload and job.start_method in (None, "spawn"):
        return []
    alone = place("", 0, 0, [placed._replace(ports=[0])])
    own = job._replace(rank_args=(), rank_env={})
    plan = base.rank_plan(own, alone, alone.slots[0], {}, backends.load(job.backend).host_defaults(placed))
    wanted = [*job.preload, *([f"{placed.directory}/function"] if job.start_method else [])]
    order: orders.Preload = {
        "plan": plan.as_order(),
        "argv": [placed.python or job.python, "-u", f"{placed.directory}/helper.py", "zygote", *wanted],
        "server": job.fork_server,
        "insist": job.start_method in ("fork", "forkserver"),
    }
    unsafe = await _for_the_job(link.request(requests.PRELOAD(order)))
    return [f"ranks start without --preload, since {unsafe}"] if unsafe else []


async def _for_the_job(answer: Awaitable[T]) -> T:
    """An agent's refusal here is the job's fault, not the host's. It may quote the set-up line."""
    try:
        return await answer
    except RequestFailed as error:
        raise (InputError(mask_line(error.text), error.remedy) if error.failure == "refused" else error) from None
