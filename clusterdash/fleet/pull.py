"""Fetching files from a host into a directory here."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from clusterdash.errors import HostError
from clusterdash.fleet.files import batches
from clusterdash.fleet.link import Link, Listener
from clusterdash.protocol import reports, requests
from clusterdash.protocol.wire import FILE_PIECE
from clusterdash.system.trees import OURS, digest_of, has_room, stamp

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Output

T = TypeVar("T")
_IN_FLIGHT = 8
_WRITE = 64 << 10  # for a larger write Linux takes large pages, which a virtual machine can be slow to get


class Pieces(Listener):
    """Holds what a host has read until its reply is here."""

    def __init__(self) -> None:
        self.data: dict[tuple[str, int], bytes] = {}

    def on_report(self, link: Link, report: reports.Report) -> None:
        if report["type"] == "piece":
            self.data[link.label, report["number"]] = report["data"]


async def answer(link: Link, request: Awaitable[T], patience: float) -> T:
    """A link tries to reconnect for ever, but a person is waiting."""
    future = asyncio.ensure_future(request)
    while not future.done():
        await asyncio.wait([future], timeout=1)
        if not future.done() and link.silence > patience:
            future.cancel()
            raise HostError("the connection was lost", "Pull again to go on")
    return future.result()


class Source:
    """One host's files. Each grows under a hidden name, from which a later pull goes on, until it is whole."""

    def __init__(self, link: Link, home: str, pieces: Pieces, target: str, patience: float) -> None:
        self._link, self._home, self._pieces, self._target, self._patience = link, home, pieces, target, patience
        self._number = 0

    async def is_same(self, one: Output, path: str, trust_time: bool = True) -> bool:
        """Whether the file at `path` has the content of the host's."""
        if one["link"] is not None:
            return os.path.islink(path) and os.readlink(path) == one["link"]
        if not (found := stamp(path)) or found[0] != one["size"] or not os.path.isfile(path):
            return False
        if trust_time and found[1] == one["time"]:
            return True
        theirs = self._link.request(requests.DIGEST_OUTPUT({"home": self._home, "path": one["path"]}))
        return await asyncio.to_thread(digest_of, path) == await answer(self._link, theirs, self._patience)

    def already_here(self, one: Output) -> int:
        return min((stamp(self._draft(one)) or [0])[0], one["size"])

    async def fetch(self, files: Sequence[Output], advance: Callable[[int], None]) -> set[str]:
        """Returns the paths that changed on the host meanwhile, and were not fetched."""
        by_path, changed = {one["path"]: one for one in files}, set[str]()
        starts = {one["path"]: self.already_here(one) for one in files}
        under_way = []

        async def store(number: int, batch: Sequence[tuple[str, int, int]], reply: Awaitable[list[bool]]) -> None:
            read = await answer(self._link, reply, self._patience)
            data, at = memoryview(self._pieces.data.pop((self._link.label, number), b"")), 0
            if len(read) != len(batch) or len(data) != sum(one[2] * ok for one, ok in zip(batch, read, strict=True)):
                raise HostError("it did not send what was asked for")
            for (path, offset, length), was_read in zip(batch, read, strict=True):
                piece, at = data[at : at + length], at + length * was_read
                advance(length)
                one = by_path[path]
                if path not in changed and not (was_read and await self._add(one, offset, piece, starts[path])):
                    changed.add(path)
                    self._drop_drafts(one)

        for batch in batches((one["path"], starts[one["path"]], one["size"]) for one in files if one["link"] is None):
            self._number += 1
            asked = json.dumps([(*at, [by_path[at[0]]["size"], by_path[at[0]]["time"]]) for at in batch]).encode()
            call = requests.READ_OUTPUTS({"home": self._home, "number": self._number, "data": asked})
            under_way.append((self._number, batch, self._link.request(call)))
            if len(under_way) == _IN_FLIGHT:
                await store(*under_way.pop(0))
        for last in under_way:
            await store(*last)
        return changed

    def make_link(self, one: Output) -> None:
        assert one["link"] is not None
        self._make_room(one)
        os.symlink(one["link"], self._draft(one))
        os.replace(self._draft(one), os.path.join(self._target, one["path"]))

    async def _add(self, one: Output, offset: int, data: memoryview, resumed_at: int) -> bool:
        """False if what an earlier pull left turns out to be wrong, as after a crash of this machine."""
        if not offset:
            self._make_room(one)
        with open(os.open(self._draft(one), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as draft:
            draft.seek(offset)
            draft.writelines(data[at : at + _WRITE] for at in range(0, len(data), _WRITE))
        if offset + len(data) == one["size"]:
            if resumed_at and not await self.is_same(one, self._draft(one)):
                return False
            self._install(one)
        return True

    def _make_room(self, one: Output) -> None:
        if not has_room(self._target, one["path"]):
            raise HostError(f"{one['path']} would not be inside {self._target}")
        os.makedirs(os.path.dirname(self._draft(one)), exist_ok=True)
        if one["size"] > FILE_PIECE or one["link"] is not None:
            self._drop_drafts(one)

    def _install(self, one: Output) -> None:
        os.chmod(draft := self._draft(one), one["mode"] & 0o777)
        os.utime(draft, ns=(one["time"], one["time"]))
        os.replace(draft, os.path.join(self._target, one["path"]))

    def _drop_drafts(self, one: Output) -> None:
        """Those of earlier versions too."""
        folder, name = os.path.split(self._draft(one))
        with contextlib.suppress(FileNotFoundError):
            for other in os.listdir(folder):
                if other.startswith(name.rpartition(".")[0]):
                    os.unlink(os.path.join(folder, other))

    def _draft(self, one: Output) -> str:
        folder, name = os.path.split(os.path.join(self._target, one["path"]))
        version = f"{self._link.label} {one['size']} {one['time']}"
        return os.path.join(folder, f"{OURS}part-{_short(name)}.{_short(version)}")


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
