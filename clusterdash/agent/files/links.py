"""Keeping all but the code the same in a run's own directory and in the project's.

Files are hard links, so nothing is copied, a write shows on both sides at once, and the job sees ordinary files and
folders. Only names need work: each pass compares both sides with what the last pass saw.
"""

from __future__ import annotations

import contextlib
import os

from clusterdash.agent.files import environments, records
from clusterdash.system.trees import (
    ENVIRONMENT_MARKS,
    OURS,
    digest_of,
    folders_of,
    is_clutter,
    is_code,
    looks_like_checkpoint,
    stamp,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Union

    from clusterdash.agent.files.copy import Listing

    Entry = Union[int, str, None]  # a file's inode, a link's target, _FOLDER, or nothing

_FOLDER = -1
_MOST_LINKED = 2000  # files. A larger folder gets one symbolic link


class Links:
    """`own` is the run's directory, and `home` the project's."""

    def __init__(self, own: str, home: str, record: str, copy_record: str) -> None:
        self._own, self._home, self._record, self._copy_record = own, home, record, copy_record
        self.made: set[str] = set()  # the files that we have passed on to `home`
        self.linked: dict[str, list[int]] = {}  # by path: inode, mtime, and the ctime before our link changed it
        self.listing: Listing = {}  # the run's code
        self.others_code: Collection[str] = ()  # in `home`
        self.apart: Collection[str] = ()  # folders of which each side has its own
        self.links_environments = True  # those that appear at the top of `home`
        self.may_bring: Callable[[str], bool] = lambda path: True
        self.may_replace: Callable[[str, bool], bool] = lambda path, last: False  # the home's version of synced code
        self._seen: dict[str, dict[str, list[Entry]]] = {}  # by folder and name: our entry, and the home's
        self._written: dict[str, list[object]] = {}
        self._written_folders: set[str] = set()
        self._code_folders: set[str] = set()
        self._source_folders: set[str] = set()  # not those with only a README, as data/ often is
        self._missing: set[str] = set()
        self._missing_before: set[str] = set()
        self._last = self._deletes = False

    def update(self, last: bool = False, deletes: bool = True) -> None:
        """One pass. Without `deletes`, nothing is removed from the home."""
        if not (os.path.isdir(self._own) and os.path.isdir(self._home)):
            return
        self._seen, self._written = records.load(self._record), records.load(self._copy_record)
        before = {folder: dict(names) for folder, names in self._seen.items()}
        code = *self.listing, *self.others_code
        self._code_folders, self._written_folders = _folders(code), _folders(self._written)
        self._source_folders = _folders(path for path in code if not _is_placeholder(path))
        # If the code has gone too, someone has cleared our directory away, and did not mean the project's files.
        self._deletes = deletes and any(os.path.lexists(f"{self._own}/{path}") for path in self._written)
        self._last, self._missing_before, self._missing = last, self._missing, set()
        self._compare("")
        if self._seen != before:
            records.save(self._record, self._seen)

    def note_saved(self, since: int) -> None:
        """No pass of ours sees a file that is rewritten in place, or that another host has passed on.

        The user may have written it too, so only checkpoints count.
        """
        for path in (folder + name for folder, names in self._seen.items() for name in names):
            found = looks_like_checkpoint(path) and stamp(f"{self._own}/{path}")
            if found and found[1] >= since and os.path.isfile(f"{self._own}/{path}"):
                self.made.add(path)

    def linked_whole(self) -> list[str]:
        """The folders that no pass looks into."""
        seen = records.load(self._record)  # the last pass may have been another host's
        found = ((folder + name, one) for folder, names in seen.items() for name, one in names.items())
        return [path for path, one in found if one == [self._both(path)[1], _FOLDER]]

    def rescue(self, ending: str, folder: str = "") -> None:
        """Before our directory goes: what the home still lacks is put there, with `ending` if its name is taken."""
        ours = _entries(f"{self._own}/{folder}")
        for name, entry in () if folder and _is_environment(ours) else ours.items():
            path = folder + name
            own, home = self._both(path)
            if is_clutter(name) or path in self.apart or entry == home or self._is_untouched_code(path):
                continue
            if entry == _FOLDER:
                self.rescue(ending, path + "/")
            elif entry != (theirs := _entry(home)) and self._seen.get(folder, {}).get(name) != [entry, theirs]:
                os.makedirs(os.path.dirname(home), exist_ok=True)
                os.replace(own, home + ending if theirs is not None or path in self.listing else home)

    def _compare(self, folder: str, in_own: bool = True, in_home: bool = True) -> None:
        ours = _entries(f"{self._own}/{folder}") if in_own else {}
        theirs = _entries(f"{self._home}/{folder}") if in_home else {}
        if folder and _is_environment(ours):  # it has our directory's path in it, so it is of no use elsewhere
            return
        seen = self._seen.setdefault(folder, {})
        for name in ours.keys() | theirs.keys() | seen.keys():
            path, mine, other = folder + name, ours.get(name), theirs.get(name)
            with contextlib.suppress(OSError):  # the job is at work there too. The next pass tries again
                if name in seen and seen[name] == [mine, other] and mine != _FOLDER:
                    continue
                if path in self.listing and name not in seen:
                    now = self._pass_code_on(path, mine, other)
                elif is_clutter(name) or path in self.others_code or path in self.apart:
                    continue
                else:
                    now = self._settle(path, mine, other, seen.get(name))
                if now and (now != [None, None] or path in self.listing):
                    seen[name] = now
                else:
                    seen.pop(name, None)
        if not seen:
            del self._seen[folder]

    def _settle(self, path: str, mine: Entry, other: Entry, was: list[Entry] | None) -> list[Entry] | None:
        """Returns what the next pass is to compare with."""
        own, home = self._both(path)
        was_mine, was_other = was or (None, None)
        if mine == home:  # our symbolic link
            if other is None:
                os.unlink(own)
            return None if other is None else [mine, other]
        if _FOLDER in (mine, other):
            return self._settle_folder(path, mine, other, was)
        if mine == other:
            return [mine, other]
        if mine is None and other == was_other:
            return None if self._delete(path) else was
        if other is None and mine == was_mine:
            if _entry(own) == mine:
                os.unlink(own)
            return None
        if mine is not None and (other in (None, was_other) or (mine != was_mine and _is_newer(own, home))):
            return self._pass_on(path, mine)
        return [self._link(home, own, other), other] if self.may_bring(path) else None

    def _settle_folder(self, path: str, mine: Entry, other: Entry, was: list[Entry] | None) -> list[Entry] | None:
        own, home = self._both(path)
        if mine is not None and other is not None and mine != other:  # a file on one side
            if not was or other != was[1]:
                return was
            if other == _FOLDER and was[0] == _FOLDER:
                return was if self._settle_folder(path, None, other, was) else self._pass_on(path, mine)
            if other == _FOLDER or not self._delete(path):
                return was
            other, was = None, None
        if mine is None and was and was[0] == home:
            return was  # the job has removed only a link
        if mine is None and not (was or self.links_environments or "/" in path) and environments.is_at(home):
            return None
        if mine is None and not was and self._is_linked_whole(path):
            os.symlink(home, own)
            return [home, other]
        if mine == _FOLDER and other is None and _is_environment(_entries(own)):
            return None
        if mine != other and not was and path not in self._code_folders:
            new, model = (own, home) if mine is None else (home, own)
            os.makedirs(new, os.stat(model).st_mode & 0o777 | 0o700, exist_ok=True)
        self._compare(path + "/", mine == _FOLDER, other == _FOLDER)
        is_known = was or path in self._written_folders
        if mine != other and is_known and (path not in self._code_folders if other is None else self._deletes):
            os.rmdir(own if other is None else home)
            return None
        return [_FOLDER, _FOLDER] if was or (os.path.isdir(own) and os.path.isdir(home)) else None

    def _is_linked_whole(self, path: str) -> bool:
        if path in self._source_folders:
            return False
        home = self._both(path)[1]
        if os.path.basename(path) == ".git" or os.path.ismount(home) or not os.access(home, os.R_OK | os.X_OK):
            return True
        if environments.is_at(home):
            return True
        folders, found = [home], 0
        while folders and found <= _MOST_LINKED:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry, _ in zip(entries, range(_MOST_LINKED + 1)):
                    found += 1
                    folders += [entry.path] * entry.is_dir(follow_symlinks=False)
        return found > _MOST_LINKED

    def _pass_code_on(self, path: str, mine: Entry, other: Entry) -> list[Entry] | None:
        """A synced file that the job has changed is an output from then on."""
        if path not in self._written or mine == _FOLDER or self._is_untouched_code(path):
            return None
        digest, _, tracked = self.listing[path]
        if (is_code(path, tracked) and not self._last) or not self.may_replace(path, self._last):
            return None
        if other is not None and digest_of(self._both(path)[1]) != digest:
            return None
        if mine is None:
            return [None, None] if other is None or self._delete(path) else None
        return self._pass_on(path, mine)

    def _is_untouched_code(self, path: str) -> bool:
        own, written = f"{self._own}/{path}", self._written.get(path)
        if written and stamp(own) == written[2:]:
            return True
        return path in self.listing and digest_of(own) == self.listing[path][0]

    def _pass_on(self, path: str, mine: Entry) -> list[Entry]:
        own, home = self._both(path)
        theirs = self._link(own, home, mine)
        self.made.add(path)
        return [mine, theirs]

    def _link(self, source: str, target: str, entry: Entry) -> Entry:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        draft = f"{os.path.dirname(target)}/{OURS}{os.urandom(4).hex()}"
        if isinstance(entry, str):
            inside = (entry + "/").startswith(self._own + "/")
            os.symlink(self._home + entry[len(self._own) :] if inside else entry, draft)
        else:
            status, side = os.lstat(source), self._own if source.startswith(self._own + "/") else self._home
            self.linked[source[len(side) + 1 :]] = [status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
            try:
                os.link(source, draft)
            except OSError:
                if not source.startswith(self._home + "/") or source.startswith(self._own + "/"):
                    raise
                os.symlink(source, draft)  # another user's file, or on another disk
        try:
            made = _entry(draft)
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        return made

    def _delete(self, path: str) -> bool:
        """From the home. It takes two passes, so that we see if our whole directory is being removed."""
        self._missing.add(path)
        if due := self._deletes and (self._last or path in self._missing_before):
            os.unlink(self._both(path)[1])
        return due

    def _both(self, path: str) -> tuple[str, str]:
        return f"{self._own}/{path}", f"{self._home}/{path}"


def _entries(folder: str) -> dict[str, Entry]:
    try:
        found = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {
        one.name: _entry(one.path) if one.is_symlink() else _FOLDER if one.is_dir() else one.inode() for one in found
    }


def _entry(path: str) -> Entry:
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(path) if os.path.islink(path) else _FOLDER if os.path.isdir(path) else os.stat(path).st_ino
    return None


def _folders(paths: Iterable[str]) -> set[str]:
    return {folder for one in {path.rpartition("/")[0] for path in paths} for folder in (one, *folders_of(one))}


def _is_environment(names: Collection[str]) -> bool:
    return any(mark in names for mark in ENVIRONMENT_MARKS)


def _is_placeholder(path: str) -> bool:
    return path.rpartition("/")[2].startswith((".git", ".keep", "README"))


def _is_newer(one: str, other: str) -> bool:
    return os.lstat(one).st_mtime_ns >= os.lstat(other).st_mtime_ns
