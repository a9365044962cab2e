"""The files that runs have written in a project's home, and our notes on them."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator

from clusterdash.agent.files import records
from clusterdash.agent.files.copy import untouched
from clusterdash.system.disk import directory_identity
from clusterdash.system.trees import ENVIRONMENT_MARKS, is_clutter, is_code, looks_like_checkpoint, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from clusterdash.agent.files.own_directory import OwnDirectory
    from clusterdash.protocol import facts

_RUNS_KEPT = 1000


class Outputs:
    """The notes have the times between which each run worked, the copies that came from other hosts, and in a
    user's own directory the files that jobs made."""

    def __init__(self, project: str, home: str, shared: bool, run: str, record: str = "") -> None:
        self.home, self._shared, self._run = home, shared, run
        self._project = records.project_path(project)
        self._record = record or self._project + (".shared-outputs" if shared else ".outputs")

    def begin(self, now: int) -> None:
        with self._notes() as notes:
            runs, copies = notes.get("runs", {}), notes.get("copies", {})
            if self._run not in runs:  # what is gone now, the user has cleared away
                for path in self._deleted(copies):
                    del copies[path]
            runs[self._run] = [runs.get(self._run, [now])[0], None]
            notes["runs"] = dict(list(runs.items())[-_RUNS_KEPT:])
            if notes.get("inode") != (inode := os.stat(self.home).st_ino):
                notes.update(inode=inode, name=os.urandom(8).hex(), copies={}, deleted={})

    def end(self, now: int) -> None:
        with self._notes() as notes:
            notes.get("runs", {}).get(self._run, [0, 0])[1] = now
            notes["deleted"] = {**notes.get("deleted", {}), **self._deleted(notes.get("copies", {}))}

    def end_after(self, seconds: float) -> None:
        """Unless its end is known. Our clock may differ from the launcher's, so that gives only a length."""
        start, end = records.load(self._record).get("runs", {}).get(self._run, (0, 0))
        if end is None:
            self.end(start + int(seconds * 1e9))

    def note_made(self, paths: set[str]) -> None:
        """Empties `paths`."""
        if paths and self._shared:
            with self._notes() as notes:
                notes["made"] = [one for one in {*notes.get("made", ()), *paths} if stamp(f"{self.home}/{one}")]
        paths.clear()

    def note_linked(self, linked: dict[str, list[int]]) -> None:
        """A hard link changes a file's ctime, so we keep the one from before the first. Empties `linked`."""
        if linked:
            with self._notes() as notes:
                known, outputs = notes.get("linked", {}), {*notes.get("made", ()), *notes.get("copies", ())}
                for path, one in linked.items():
                    if known.get(path, [])[:2] != one[:2] and (path in outputs or not self._shared):
                        known[path] = one
                notes["linked"] = {path: one for path, one in known.items() if stamp(f"{self.home}/{path}")}
        linked.clear()

    def note_unwatched(self, folders: Sequence[str]) -> None:
        if folders:
            with self._notes() as notes:
                notes["unwatched"] = list({*notes.get("unwatched", ()), *folders})

    def note_saved(self, folders: Sequence[str]) -> list[str]:
        """For folders in which a job's files cannot be told from the user's. New checkpoints count as the job's.

        Returns the other files that were written there during the run.
        """
        notes = records.load(self._record)
        start, known = notes.get("runs", {}).get(self._run, [None])[0], {*notes.get("made", ()), *self.copies}
        if start is None:
            return []
        found = (one for folder in folders for one in _walk(self.home, folder))
        new = {path for path, status in found if status.st_mtime_ns >= start and path not in known}
        self.note_made(set(filter(_is_saved, new)))
        return sorted(path for path in new if not _is_saved(path) and not is_code(path))

    def note_copies(self, origins: dict[str, list[Any]], removed: Sequence[str]) -> None:
        """By path: the name of the home that it came from, and its size and time there."""
        with self._notes() as notes:
            copies = notes.setdefault("copies", {})
            for path in (*origins, *removed):
                copies.pop(path, None)
                notes.get("deleted", {}).pop(path, None)
            copies.update({path: [one, stamp(f"{self.home}/{path}")] for path, one in origins.items()})

    def adopt_copies(self, copies: dict[str, Any]) -> None:
        """Those of another directory's `copies` that have been passed on to this one."""
        if here := {path: origin for path, (origin, was) in copies.items() if stamp(f"{self.home}/{path}") == was}:
            self.note_copies(here, [])

    @property
    def copies(self) -> dict[str, Any]:
        return dict(records.load(self._record).get("copies", {}))

    def listed(self, paths: Sequence[str], most: int | None) -> facts.Outputs:
        """All that is under `paths`; with none, all that runs wrote, less any folder of over `most` files."""
        notes = records.load(self._record)
        outward = [path for path in paths if self._is_folder_elsewhere(path)]
        if not paths and self._shared:  # all else there is the user's, who may have left it out on purpose
            paths = [*notes.get("made", ()), *notes.get("copies", ())]
        elif not paths:
            return self._described(notes, *self._all_but_code(most))
        found = dict(one for path in paths for one in _walk(self.home, path, follow=path in outward))
        return self._described(notes, found, [])

    def searched(self) -> facts.Outputs:
        """What was written since the run began in the user's folders that it could not watch, less code."""
        notes = records.load(self._record)
        start = notes.get("runs", {}).get(self._run, [float("inf")])[0]
        found = (one for folder in notes.get("unwatched", ()) for one in _walk(self.home, folder, follow=True))
        new = {path: status for path, status in found if status.st_ctime_ns >= start}
        return self._described(notes, {path: new[path] for path in new if _is_saved(path) or not is_code(path)}, [])

    def listed_with(self, own: OwnDirectory, paths: Sequence[str]) -> facts.Outputs:
        """As seen from a run's own directory, if that has files under `paths` which the home could not take."""
        listed, code = self.listed(paths, None), untouched(own.path, own.record)
        left = {
            path: status
            for start in paths or ["."]
            for path, status in _walk(own.path, start)
            if path not in code and not _is_same(f"{own.path}/{path}", f"{self.home}/{path}")
        }
        if not left:
            return listed
        there = Outputs(os.path.basename(self._project), own.path, self._shared, self._run)
        passed_on = dict(found for one in listed["files"] for found in _walk(own.path, one["path"]))
        return there._described({**records.load(self._record), "copies": {}}, {**passed_on, **left}, [])

    def _described(self, notes: dict[str, Any], found: dict[str, os.stat_result], skipped: list[str]) -> facts.Outputs:
        start, end = notes.get("runs", {}).get(self._run, (0, None))
        newest = max((one.st_mtime_ns for one in found.values() if one.st_mtime_ns < start), default=0)
        last_start = max((began for began, _ in notes.get("runs", {}).values() if began <= newest), default=0)
        files: list[facts.Output] = []
        for path, status in found.items():
            time = status.st_mtime_ns
            # A file that was copied or unpacked has an older time than that of its making.
            linked = notes.get("linked", {}).get(path, [])
            made = linked[2] if linked[:2] == [status.st_ino, time] else status.st_ctime_ns
            is_ours = start <= (time if time >= start else made) <= (end or float("inf"))
            origin, as_copied = notes.get("copies", {}).get(path, (None, None))
            with contextlib.suppress(OSError):
                files.append(
                    {
                        "path": path,
                        "size": status.st_size,
                        "time": time,
                        "mode": status.st_mode & 0o777,
                        "link": self._target(path) if stat.S_ISLNK(status.st_mode) else None,
                        "age": 0 if is_ours else 1 if time >= last_start else 2,
                        "origin": origin,
                        "is_copy": as_copied == [status.st_size, time],
                    }
                )
        identity = directory_identity(self.home)
        name = notes.get("name", identity)
        copies = notes.get("copies", {})
        return {
            "home": self.home,
            "name": name,
            "identity": identity,
            "files": files,
            "skipped": skipped,
            "withheld": [],
            "deleted": {**notes.get("deleted", {}), **self._deleted(copies)},
            "more": False,
        }

    def _is_folder_elsewhere(self, path: str) -> bool:
        real = os.path.realpath(f"{self.home}/{path}")
        return os.path.isdir(real) and not f"{real}/".startswith(os.path.realpath(self.home).rstrip("/") + "/")

    def _deleted(self, copies: dict[str, Any]) -> dict[str, list[Any]]:
        return {path: origin for path, (origin, _) in copies.items() if not stamp(f"{self.home}/{path}")}

    def _all_but_code(self, most: int | None) -> tuple[dict[str, os.stat_result], list[str]]:
        code, found, skipped = untouched(self.home, self._project + ".json"), {}, []
        for name in os.listdir(self.home):
            below = {}
            for path, status in _walk(self.home, name):
                if path not in code:
                    below[path] = status
                if most and len(below) > most:
                    skipped.append(name)
                    break
            else:
                found.update(below)
        return found, skipped

    def _target(self, path: str) -> str:
        target = os.readlink(full := f"{self.home}/{path}")
        is_inside = target.startswith(self.home.rstrip("/") + "/")
        return os.path.relpath(target, os.path.dirname(full)) if is_inside else target

    @contextlib.contextmanager
    def _notes(self) -> Iterator[dict[str, Any]]:
        """A job can do without them, as where the user's home is read-only."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._record), exist_ok=True)
                stack.enter_context(records.locked(self._record + ".lock"))
            yield (notes := records.load(self._record))
            with contextlib.suppress(OSError):
                records.save(self._record, notes)


def _is_saved(path: str) -> bool:
    """A script is the user's, even if it is called checkpoint.py."""
    return looks_like_checkpoint(os.path.dirname(path) if is_code(path) else path)


def _is_same(one: str, other: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samefile(one, other) or os.readlink(one) == os.readlink(other)
    return False


def _walk(home: str, path: str, follow: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    if is_clutter(name := os.path.basename(path)) or name == ".git":
        return
    try:
        status = os.stat(full := f"{home}/{path}", follow_symlinks=follow)
        names = os.listdir(full) if stat.S_ISDIR(status.st_mode) else []
    except OSError:
        return
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        yield path, status
    if not any(mark in names for mark in ENVIRONMENT_MARKS):
        for name in names:
            yield from _walk(home, f"{path}/{name}" if path != "." else name)
