"""Putting a run's code into a directory.

A record outside it has each file as we wrote it. Anything else there is a job's, and is never deleted.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat

from clusterdash.agent.files import records
from clusterdash.errors import HostError
from clusterdash.system.trees import PREVIOUS, digest_of, folders_of, has_room, is_code, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    Listing = Mapping[str, tuple[str, int, bool]]  # by path: digest, mode, and whether git tracks it


def untouched(directory: str, record: str) -> dict[str, list[Any]]:
    """The files that are still as we wrote them, each with digest, mode, size and time."""
    return {
        path: written
        for path, written in records.load(record).items()
        if stamp(full := os.path.join(directory, path)) == written[2:] or digest_of(full) == written[0]
    }


class Copy:
    def __init__(self, directory: str, record: str, listing: Listing) -> None:
        self._directory, self._record, self._draft, self._listing = directory, record, record + ".draft", listing
        self.written: dict[str, list[Any]] = {}
        self.cancelled = False  # ends a fetch from another host
        self._folders: set[str] = set()  # known to be real ones
        self.kept: list[str] = []  # a job wrote them, and they stay in place of the user's
        self.moved: list[str] = []  # a job wrote them, and they made way for the user's

    def plan(self, source: str | None) -> list[str]:
        """Returns the files to send. Those that `source` has are taken from there."""
        ours = untouched(self._directory, self._record)
        self.written = {path: written for path, written in ours.items() if self._has_room(path)}
        for path in self.written.keys() - self._listing.keys():
            self._remove(path)
        wanted = [path for path in self._listing if self._is_wanted(path) and not (source and self._take(source, path))]
        self.save()
        return wanted

    def put(self, pieces: Sequence[tuple[str, int, int, bool]], data: bytes) -> None:
        at = 0
        for path, offset, length, last in pieces:
            with open(self._draft, "ab" if offset else "wb") as file:
                file.write(data[at : at + length])
            at += length
            if last:
                self._install(path)

    def put_checked(self, path: str, blocks: Iterable[bytes]) -> bool:
        """Whether they were the launch's content. If not, nothing is installed."""
        if is_right := self._write_draft(path, blocks):
            self._install(path)
        return is_right

    def save(self) -> None:
        records.save(self._record, self.written)

    def _is_wanted(self, path: str) -> bool:
        (digest, mode, tracked), full = self._listing[path], self._full(path)
        if path in self.written:
            return self.written[path][:2] != [digest, mode]
        if self._has_room(path) and not os.path.lexists(full):
            return True
        if digest_of(full) == digest:
            return False
        if not is_code(path, tracked):
            self.kept.append(path)
            return False
        in_the_way = next(one for one in (*reversed(list(folders_of(path))), path) if self._blocks(one, path))
        if os.path.isdir(self._full(in_the_way + PREVIOUS)):
            raise HostError(f"{self._full(in_the_way)} is in the way of {path}", "Move it")
        os.replace(self._full(in_the_way), self._full(in_the_way + PREVIOUS))
        self.moved.append(in_the_way)
        return True

    def _blocks(self, step: str, path: str) -> bool:
        return step == path or not stat.S_ISDIR(os.lstat(self._full(step)).st_mode)

    def _take(self, source: str, path: str) -> bool:
        try:
            status = os.lstat(origin := os.path.join(source, path))
            if not stat.S_ISREG(status.st_mode) or not stat.S_ISREG(self._listing[path][1]):
                return False
            with open(origin, "rb", buffering=0) as file:
                is_right = self._write_draft(path, iter(lambda: file.read(1 << 18), b""))
        except OSError:
            return False
        if is_right:
            os.utime(self._draft, ns=(status.st_atime_ns, status.st_mtime_ns))  # build tools go by it
            self._install(path)
        return is_right

    def _write_draft(self, path: str, blocks: Iterable[bytes]) -> bool:
        """Whether it has the launch's digest."""
        seen = hashlib.sha256()
        with open(self._draft, "wb") as draft:
            for block in blocks:
                seen.update(block)
                draft.write(block)
        return seen.hexdigest() == self._listing[path][0]

    def _install(self, path: str) -> None:
        digest, mode, _ = self._listing[path]
        if stat.S_ISLNK(mode):
            with open(self._draft, "rb") as file:
                target = file.read()
            os.unlink(self._draft)
            os.symlink(target, self._draft)
        else:
            os.chmod(self._draft, mode & 0o777)
        try:
            os.replace(self._draft, self._full(path))
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self._full(path)), exist_ok=True)
            os.replace(self._draft, self._full(path))
        self.written[path] = [digest, mode, *(stamp(self._full(path)) or ())]

    def _remove(self, path: str) -> None:
        os.unlink(self._full(path))
        del self.written[path]
        with contextlib.suppress(OSError):
            for folder in folders_of(path):
                os.rmdir(self._full(folder))

    def _has_room(self, path: str) -> bool:
        if (folder := os.path.dirname(path)) not in self._folders and has_room(self._directory, path):
            self._folders.add(folder)
        return folder in self._folders

    def _full(self, path: str) -> str:
        return f"{self._directory}/{path}"
