"""--sync: giving each host the code that the run was launched with."""

from __future__ import annotations

import asyncio
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.clock import clock
from clusterdash.engine.files.seeding import Arrived, Seeding
from clusterdash.engine.journal import Journal
from clusterdash.errors import InputError
from clusterdash.fleet.files import batches
from clusterdash.fleet.link import Link
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.runs import code, events
from clusterdash.system.scripts import installs_packages, is_launcher, is_python
from clusterdash.system.trees import PREVIOUS
from clusterdash.text import count, size, some

if TYPE_CHECKING:
    from clusterdash.protocol import orders

_PROGRESS_EVERY = 2.0
_PIECES_IN_FLIGHT = 4


class Sync:
    def __init__(self, job: Job, journal: Journal, manifest: code.Manifest) -> None:
        self._journal, self._say, self._manifest = journal, journal.remark, manifest
        self._store = code.Store(journal.run.path)
        self._order = _order(job, journal.state.created, manifest)
        self._in_place: set[str] = set()  # hosts that work in the user's own directory
        self._seeding = Seeding(job, self._send)
        self._due = self._sent = 0
        self._reported_at = clock.now()

    async def bring_up_to_date(self, link: Link) -> str:
        """Returns the directory that the host's ranks are to run in."""
        plan, files = await link.request(requests.SYNC_PLAN(self._order)), self._manifest.files
        sizes = {path: self._store.size(files[path][0]) for path in plan["wanted"]}
        if not plan["shared"] and link.label not in self._journal.state.places:
            amount = f"{len(sizes):,} of {count(len(files), 'file')} to send ({size(sum(sizes.values()))})"
            self._say(f"syncing to {plan['home']}: {amount}")
            if links := self._manifest.outward_links:
                self._say(f"these links lead out of the directory, and what they lead to is not sent: {some(links)}")
        if plan["kept"]:
            self._say(f"not overwritten on {link.label}, where something else wrote them: {some(plan['kept'])}")
        if moved := some(plan["moved"]):
            self._say(f"a job had changed these on {link.label}. Its versions now end in {PREVIOUS}: {moved}")
        if copied := some(plan["environments"]):
            self._say(f"this run has its own copy of {copied}, so that no run changes another's packages")
        if plan["directory"] == self._manifest.root and plan["shared"]:
            self._in_place.add(link.label)
            self._say(f"no hard links can be made in {plan['home']}, so ranks run there and see your edits")
            self._refuse_edits(link.label, plan["edited"])
        # A host that shares the user's directory is on our side of a slow link.
        await self._seeding.deliver(link, sizes, may_seed=not plan["shared"])
        await link.request(requests.SYNC_FINISH({}))
        own = plan["directory"] if plan.get("read_only") else ""
        placed = events.FilesPlaced(link.label, plan["home"], plan["shared"], own)
        if self._journal.state.places.get(link.label) != placed:
            self._journal.record(placed)
        return plan["directory"]

    async def check_for_edits(self, links: Mapping[str, Link]) -> None:
        """Before a restart."""
        for name in self._in_place & links.keys():
            await self.bring_up_to_date(links[name])

    def _refuse_edits(self, host: str, edited: Sequence[str]) -> None:
        if edited and self._journal.state.places.keys() - self._in_place:
            raise InputError(
                f"you have edited {some(edited)}, so {host} would run other code than the rest", "Launch again"
            )

    async def _send(self, link: Link, sizes: Mapping[str, int], arrived: Arrived) -> None:
        self._due += sum(sizes.values())
        under_way = []
        for order in self._pieces(sizes):
            under_way.append((link.request(requests.SYNC_PUT(order)), order))
            if len(under_way) == _PIECES_IN_FLIGHT:
                await self._count(*under_way.pop(0), arrived)
        for one in under_way:
            await self._count(*one, arrived)

    def _pieces(self, sizes: Mapping[str, int]) -> Iterator[orders.SyncPut]:
        content = b""
        for batch in batches((path, 0, length) for path, length in sizes.items()):
            parts = []
            for path, offset, length in batch:
                content = content if offset else self._store.read(self._manifest.files[path][0])
                parts.append(content[offset : offset + length])
            pieces = [(path, offset, length, offset + length == sizes[path]) for path, offset, length in batch]
            yield {"pieces": pieces, "data": b"".join(parts)}

    async def _count(self, answer: asyncio.Future[None], order: orders.SyncPut, arrived: Arrived) -> None:
        await answer
        arrived(path for path, _, _, is_last in order["pieces"] if is_last)
        self._sent += len(order["data"])
        if clock.now() - self._reported_at > _PROGRESS_EVERY:
            self._reported_at = clock.now()
            self._say(f"syncing: {size(self._sent)} of {size(self._due)}, for all hosts")


def _order(job: Job, created: events.Created, manifest: code.Manifest) -> orders.SyncPlan:
    key = created.token
    if job.rdzv_endpoint or job.node_rank is not None:  # the launchers of one job work in one directory
        meeting = job.rdzv_endpoint, job.rdzv_id, job.master_addr, job.master_port, manifest.files
        key = hashlib.sha256(json.dumps(meeting).encode()).hexdigest()[:16]
    return {
        "project": manifest.project,
        "run": created.id,
        "key": key,
        "root": manifest.root,
        "identity": manifest.identity,
        "parent_identity": manifest.parent_identity,
        "installs": any(installs_packages(one, manifest.root) for one in (job.command, ["sh", "-c", job.setup or ""])),
        "may_install": bool(job.setup) or not (job.use_python or is_python(job.command[0]) or is_launcher(job.command)),
        "data": zlib.compress(json.dumps({"files": manifest.files, "left_out": manifest.left_out}).encode(), 1),
    }
