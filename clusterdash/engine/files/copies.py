"""A pod's disk goes with it. So the run directory has a copy of what each pod has written, which its successor gets."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from clusterdash import providers
from clusterdash.engine.files import restoring
from clusterdash.engine.journal import Journal
from clusterdash.errors import HostError
from clusterdash.fleet.link import Link
from clusterdash.fleet.outputs import list_outputs
from clusterdash.fleet.pull import Pieces, Source, answer
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.protocol import requests
from clusterdash.runs import events
from clusterdash.runs.views.files import ELSEWHERE, WORK, copy_of, order_for
from clusterdash.system.disk import DiskBudget
from clusterdash.system.pod import SAY_COPIED
from clusterdash.system.trees import folders_of, leads_out
from clusterdash.tasks import cancel, spawn
from clusterdash.text import size
from clusterdash.transports.base import Refusal, Refused

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Output

_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0
_TRIES = 3
_WORTH_A_WORD = 100 << 20


class Copies:
    def __init__(self, journal: Journal, settings: ConnectionSettings) -> None:
        self._journal, self._state = journal, journal.state
        # An agent of our own on each visit: the run's may be gone, and its heartbeats must not wait behind files.
        self._provider = providers.load(settings, None)
        self._visits: dict[str, asyncio.Task[HostError | None]] = {}
        self._copied_at: dict[str, float] = {}
        self._regular = spawn(self._keep_up())

    async def rescue(self, host: str) -> bool:
        """Once its agent is gone. A pod that is being evicted waits for this. False if it has files that we lack."""
        if host in self._unfinished():
            error = await self._visit(host, is_last=True)
            if error and not _is_gone(error):
                self._journal.remark(f"{host}: its newest files could not be copied: {error}")
        return host not in self._unfinished()

    async def restore(self, link: Link) -> None:
        """Before the host gets ranks. Raises HostError."""
        host = link.label
        is_new = host in self._state.copies and self._state.copies[host].machine != link.machine
        if is_new and (sent := await restoring.send(link, self._folders(host))):
            self._journal.record(
                events.Notice(f"{host}: restored the files of the pod that it replaces ({size(sent)})")
            )
        self._record(host, "behind", link.machine)

    async def finish(self, given_up: Callable[[], bool], outcome: events.Finished) -> set[str]:
        """The last copy. Returns the hosts whose pods must stay, since they have files that we lack."""
        await cancel(self._regular)
        last = {host: spawn(self._copy_for_good(host)) for host in self._unfinished()}
        slow = asyncio.get_running_loop().call_later(
            _FIRST_PAUSE, self._journal.record, events.FetchingOutput(outcome.state)
        )
        await self._journal.until(lambda: given_up() or all(task.done() for task in last.values()))
        slow.cancel()
        for host in (host for host, task in last.items() if not task.done()):
            self._note_loss(host)
        await cancel(*last.values(), *self._visits.values())
        await self._provider.release()
        return {host for host, copy in self._state.copies.items() if copy.state == "in the pod"}

    def _unfinished(self) -> list[str]:
        """Hosts that have had ranks, and whose pods may have files that we lack."""
        had_ranks = {host for one in self._state.rounds for host in one.hosts}
        copies = self._state.copies.values()
        return [copy.host for copy in copies if copy.host in had_ranks and copy.state in ("behind", "in the pod")]

    def _directory(self, host: str) -> str:
        return copy_of(self._journal.run.path, host)

    def _folders(self, host: str) -> dict[str, str]:
        """The parts of our copy, each with its place in the pod. A working directory on a volume needs none."""
        place = self._state.places.get(host)
        homes = {**({WORK: place.home} if place and not place.shared else {}), ELSEWHERE: "/"}
        return {os.path.join(self._directory(host), part): home for part, home in homes.items()}

    async def _keep_up(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            await asyncio.sleep(pause)
            if live := self._state.live_round:
                pause = min(2 * pause, _LONGEST_PAUSE)
                ready = [host for host in live.hosts if self._state.hosts[host].state == "ready"]
                for host, error in zip(ready, await asyncio.gather(*map(self._visit, ready)), strict=True):
                    if isinstance(error, _NoRoom):
                        self._journal.remark(f"{host}: its files are not being copied: {error}")

    async def _copy_for_good(self, host: str) -> None:
        for _ in range(_TRIES if self._state.hosts[host].state == "ready" else 1):
            if not (error := await self._visit(host, is_last=True)) or _is_gone(error):
                break
        else:
            self._journal.remark(f"{host}: its files could not be copied, so its pod stays: {error}")
            self._record(host, "in the pod")
        self._journal.changed()

    async def _visit(self, host: str, is_last: bool = False) -> HostError | None:
        """One at a time for each host."""
        if is_last and host in self._visits:
            await cancel(self._visits[host])
        if host not in self._visits or self._visits[host].done():
            self._visits[host] = spawn(self._update(host, is_last))
        await asyncio.wait([visit := self._visits[host]])
        return None if visit.cancelled() else visit.result()

    async def _update(self, host: str, is_last: bool) -> HostError | None:
        pieces, began = Pieces(), time.time()
        link = Link(host, self._state.listed(host), self._provider, os.urandom(10).hex(), 0, pieces)
        try:
            try:
                await link.connect()
            finally:
                if link.machine not in (None, self._state.copies[host].machine):  # it has not got the files yet
                    raise Refused(Refusal("its pod has been replaced", gone=True))
            if await self._copy_all(link, pieces) and is_last:
                raise HostError("something still writes to them")
            self._copied_at[host] = began
            self._record(host, "whole" if is_last else "behind")
            if is_last:
                await asyncio.wait(
                    [link.request(requests.SHELL({"script": SAY_COPIED, "path": os.defpath}))], timeout=2
                )
        except HostError as error:
            if is_last and _is_gone(error):
                self._note_loss(host)
            return error
        except OSError as error:
            return _NoRoom(f"cannot write {error.filename or self._directory(host)}: {error.strerror}")
        finally:
            await link.close()
        return None

    def _note_loss(self, host: str) -> None:
        at = self._copied_at.get(host)
        since = time.strftime("after %H:%M:%S on %d %b", time.localtime(at)) if at else "since our last copy"
        self._journal.record(events.Notice(f"{host}: any files that it wrote {since} are lost, unless on a volume"))
        self._record(host, "lost")

    def _record(self, host: str, state: events.CopyState, machine: str | None = None) -> None:
        has_files = any(names for _, _, names in os.walk(self._directory(host)))
        copy = events.FilesCopied(host, machine or self._state.copies[host].machine, state, has_files)
        if copy != self._state.copies.get(host):
            self._journal.record(copy)

    async def _copy_all(self, link: Link, pieces: Pieces) -> bool:
        """Whether any file changed meanwhile."""
        patience, changed = self._state.job.connect_timeout, False
        for folder, home in self._folders(link.label).items():
            listed = await answer(link, list_outputs(link, order_for(self._state, home)), patience)
            changed |= await self._mirror(Source(link, home, pieces, folder, patience), listed["files"], folder)
        return changed

    async def _mirror(self, source: Source, files: Sequence[Output], target: str) -> bool:
        """What a pod has from another pod is in that one's copy."""
        own = [one for one in files if not one["is_copy"] and not (one["link"] and leads_out(one["path"], one["link"]))]
        wanted = []
        for one in own:
            if not await source.is_same(one, path := os.path.join(target, one["path"])):
                wanted.append(one)
                _make_way(target, one["path"])
            elif one["link"] is None and os.stat(path).st_mtime_ns != one["time"]:
                os.utime(path, ns=(one["time"], one["time"]))  # or it would be read again at each visit
        total = sum(one["size"] - source.already_here(one) for one in wanted)
        if total and not DiskBudget(self._journal.run.path).take(total):
            raise _NoRoom("the disk of the run directory has no room for them", "Free some space")
        if total > _WORTH_A_WORD:
            self._journal.remark("the pods' files are being copied to this machine. Large ones belong on a --mount")
        changed = await source.fetch(wanted, lambda length: None)
        for one in wanted:
            if one["link"] is not None:
                source.make_link(one)
        # An old checkpoint goes only once the new one is here.
        if all(os.path.lexists(os.path.join(target, path)) for path in changed):
            await asyncio.to_thread(_remove_all_but, {os.path.join(target, one["path"]) for one in files}, target)
        return bool(changed)


class _NoRoom(HostError):
    pass


def _is_gone(error: HostError) -> bool:
    return isinstance(error, Refused) and error.refusal.gone


def _make_way(target: str, path: str) -> None:
    """For a file that has become a folder, or the reverse."""
    for folder in reversed([os.path.join(target, one) for one in folders_of(path)]):
        if os.path.islink(folder) or os.path.isfile(folder):
            os.unlink(folder)
    if os.path.isdir(full := os.path.join(target, path)) and not os.path.islink(full):
        shutil.rmtree(full)


def _remove_all_but(kept: set[str], target: str) -> None:
    for folder, folders, names in os.walk(target, topdown=False):
        for path in {os.path.join(folder, name) for name in (*names, *folders)} - kept:
            with contextlib.suppress(OSError):  # a folder that is not empty
                os.rmdir(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
