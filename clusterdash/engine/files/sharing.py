"""Before a round: having the hosts fetch from each other the outputs that they lack."""

from __future__ import annotations

import asyncio
import json
import zlib
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING, TypeVar

from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine.each_host import on_each
from clusterdash.engine.files import deliveries
from clusterdash.engine.journal import Journal
from clusterdash.errors import HostError
from clusterdash.fleet.link import Link
from clusterdash.fleet.outputs import list_outputs
from clusterdash.hosts.names import fold
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.protocol.wire import MAX_FRAME
from clusterdash.runs import events
from clusterdash.runs.views.files import outputs_order
from clusterdash.system.trees import looks_like_checkpoint
from clusterdash.text import count, size, some

if TYPE_CHECKING:
    from clusterdash.protocol import orders

T = TypeVar("T")
_MOST_AT_A_LAUNCH = 5000  # files a folder. A larger one is a data set, and listing it would slow every launch
_MOST_COMPARED = 200  # files
_REMEDY = "Save checkpoints on a disk that all hosts share, and add --no-copy-outputs"


async def share_outputs(journal: Journal, job: Job, links: Mapping[str, Link], addresses: Mapping[str, str]) -> None:
    """`links` has one host for each directory, in the order of ranks."""
    is_restart = bool(journal.state.rounds)
    try:
        await _share(journal, job, links, addresses, is_restart)
    except Obstacle as obstacle:
        if is_restart:
            raise
        for host, error in obstacle.by_host.items():  # most launches resume from nothing
            journal.remark(f"{host}: {error.text}")


async def _share(
    journal: Journal, job: Job, links: Mapping[str, Link], addresses: Mapping[str, str], is_restart: bool
) -> None:
    most = None if is_restart else _MOST_AT_A_LAUNCH
    listed = await _on_each(
        {name: list_outputs(link, outputs_order(journal.state, name, most=most)) for name, link in links.items()}
    )
    homes = {outputs["identity"]: name for name, outputs in reversed(listed.items())}
    listed = {name: outputs for name, outputs in listed.items() if name in homes.values()}
    first, *others = listed
    if (withheld := listed[first].get("withheld")) and not journal.state.apart.issuperset(others):
        apart = [name for name in addresses if not journal.state.places[name].shared]
        journal.record(events.DirectoriesDiffer(apart, first, withheld))
    planned, rivals = await asyncio.to_thread(deliveries.plan, listed, job.command)
    senders = {source for delivery in planned.values() for source in delivery.files}
    if files := {path: length for delivery in planned.values() for path, length in delivery.sizes.items()}:
        what = f"{count(len(files), 'file')} ({size(sum(files.values()))})"
        receivers = fold(name for name, delivery in planned.items() if delivery.files)
        journal.record(events.Notice(f"copying outputs to {receivers}, because the hosts share no disk: {what}"))
    offer: orders.OfferOutputs = {"certificate": job.peer_certificate}
    try:
        ports = await _on_each({name: links[name].request(requests.OFFER_OUTPUTS(offer)) for name in senders})
        where = {name: (addresses[name], port) for name, port in ports.items()}
        kept = await _on_each({name: _deliver(job, links[name], one, where) for name, one in planned.items()})
    finally:
        for name in senders:
            links[name].request(requests.OFFER_OUTPUTS({"certificate": ()}))
    for name, paths in kept.items():
        sources = {one["path"]: source for source, files in planned[name].files.items() for one in files}
        for path in paths:
            rivals.setdefault(path, [sources[path]]).append(name)
    doubtful = sorted(filter(looks_like_checkpoint, rivals), reverse=True)
    doubtful += [path for path in rivals if is_restart and not looks_like_checkpoint(path)]
    if differing := await _differing(links, {path: rivals[path] for path in doubtful[:_MOST_COMPARED]}):
        remedy = ". If all ranks are to resume from one, delete the others" * looks_like_checkpoint(differing[0])
        journal.remark(f"these differ between the hosts, and each keeps its own: {some(differing)}{remedy}")


async def _differing(links: Mapping[str, Link], rivals: deliveries.Rivals) -> list[str]:
    """Sizes do not tell, since all checkpoints of a model have the same."""
    asked = {name: paths for name in links if (paths := [path for path in rivals if name in rivals[path]])}
    samples = await _on_each(
        {name: links[name].request(requests.SAMPLE_OUTPUTS({"paths": asked[name]})) for name in asked}
    )
    return [path for path, names in rivals.items() if len({samples[name][path] for name in names}) > 1]


async def _deliver(
    job: Job, link: Link, delivery: deliveries.Delivery, where: Mapping[str, tuple[str, int]]
) -> list[str]:
    """Returns the paths at which the host has kept a file of its own."""
    order: orders.Delivery = {
        "sources": [
            {"host": name, "address": where[name][0], "port": where[name][1], "files": files}
            for name, files in delivery.files.items()
        ],
        "replace": delivery.replace,
        "remove": delivery.remove,
        "retire": delivery.retire,
        "set_aside": delivery.set_aside,
    }
    if len(data := zlib.compress(json.dumps(order).encode(), 1)) > MAX_FRAME // 2:
        raise HostError("there are too many")
    return await link.request(requests.FETCH_OUTPUTS({"certificate": job.peer_certificate, "data": data}))


async def _on_each(work: Mapping[str, Awaitable[T]]) -> dict[str, T]:
    try:
        return await on_each(work)
    except Obstacle as obstacle:
        texts = {name: f"the hosts' outputs cannot be copied: {error.text}" for name, error in obstacle.by_host.items()}
        raise Obstacle({name: HostError(text, _REMEDY) for name, text in texts.items()}) from None
