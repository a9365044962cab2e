"""A directory that holds one run's code, beside the project's. The last agent to leave it removes it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import threading

from clusterdash.agent.files import environments, records
from clusterdash.agent.files.links import Links
from clusterdash.system.directories import remove_directory
from clusterdash.system.trees import OURS, is_code, is_within, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from clusterdash.agent.files.copy import Listing

_NOTES = ".notes"
_SILENT_FOR = 600 * 10**9  # ns. Locks may not reach other hosts, so members also touch their files
_REMOVING = 1.0  # seconds, after which it goes on with nobody waiting
_MOST_SIBLINGS = 1000


class OwnDirectory:
    def __init__(self, home: str, base: str) -> None:
        """`base` is its path, unless that lies in `home`."""
        self.home, self.notes = home, base + _NOTES
        self._is_inside = os.path.dirname(base) == home
        self.path = f"{self.notes}/parent/{os.path.basename(home)}" if self._is_inside else base
        self.record = f"{self.notes}/code"
        self._links = Links(self.path, home, f"{self.notes}/links", self.record)
        self.made, self.linked_whole = self._links.made, self._links.linked_whole
        self.linked = self._links.linked
        self.removal: threading.Thread | None = None
        self._member, self._lock, self._passed_at = "", -1, 0

    def join(self, tag: str, links: bool = True) -> None:
        """Raises OSError if it cannot be made or, with `links`, if hard links do not reach the home from there."""
        _make_private(self.notes)
        self._member = f"{self.notes}/member {tag} {os.uname().nodename}"
        try:
            with records.locked(f"{self.notes}/clearing"):
                self._lock = records.lock(self._member)
                if links:
                    os.link(self._member, probe := f"{self.home}/{OURS}{tag}")
                    os.unlink(probe)
                with open(f"{self.notes}/.gitignore", "w") as ignored:  # from `git add .` and `git stash -u`
                    ignored.write("*\n")
                if self._is_inside:
                    self._link_siblings()
                if _make_private(self.path):
                    self._begin()
        except OSError:
            self._resign()
            if not os.path.exists(f"{self.notes}/run"):
                remove_directory(self.notes)
            raise

    def describe(self, run: str, listing: Listing, left_out: list[str] | None) -> None:
        """`left_out` is given if the home is the user's own directory."""
        records.save(f"{self.notes}/run", {"run": run, "listing": listing, "left_out": left_out})

    @property
    def environments(self) -> list[str]:
        """Those of which it has a copy, and not a link."""
        return list(records.load(f"{self.notes}/environments"))

    def copy_environments(self, directories: Sequence[str]) -> None:
        """Before the first pass. Their scripts may name any of `directories` in place of the home."""
        names = environments.find(self.home)
        records.save(f"{self.notes}/environments", dict.fromkeys(names))
        for name in names:
            if os.path.islink(ours := f"{self.path}/{name}"):
                os.unlink(ours)
            if not os.path.exists(ours):
                os.makedirs(os.path.dirname(ours), exist_ok=True)
                environments.duplicate(f"{self.home}/{name}", ours, dict.fromkeys([self.home, *directories], self.path))

    def note_environment(self, path: str) -> None:
        """One outside the home, in which an editable install may name us."""
        known = records.load(record := f"{self.notes}/outside")
        if path not in known and not path.startswith(self.path + "/"):
            records.save(record, {**known, path: None})

    def is_in_use(self) -> bool:
        now = records.touch(f"{self.notes}/clearing")
        return any(_is_alive(one, now) for one in os.scandir(self.notes) if one.name.startswith("member "))

    def update(self, last: bool = False, deletes: bool = True) -> None:
        with records.locked(turn := f"{self.notes}/turn"), contextlib.ExitStack() as stack:
            about, links = records.load(f"{self.notes}/run"), self._links
            links.listing, links.apart = about.get("listing", {}), self.environments
            links.links_environments = not os.path.exists(f"{self.notes}/environments")
            if about.get("left_out") is not None:
                left_out, folders = set(about["left_out"]), {"", *map(os.path.dirname, links.listing)}
                links.may_bring = lambda path: is_within(path, left_out) or not _is_new_code(path, folders)
                links.may_replace = lambda path, last: True
            elif about:
                stack.enter_context(records.locked(self.home + ".fill", fcntl.LOCK_SH))
                links.others_code = self._others_code()
                links.may_replace = self._may_replace_in_copy
            else:
                return
            links.update(last, deletes)
            self._passed_at = records.touch(turn)

    def settle(self) -> None:
        """Have both sides agree now, and `made` complete."""
        for _ in range(2):  # deleting takes two
            self.update()
        if launched := stamp(f"{self.notes}/run"):
            self._links.note_saved(launched[1])

    def keep_up(self) -> None:
        """A pass, unless another host has made one since we last looked."""
        records.touch(self._member)
        before, self._passed_at = self._passed_at, os.stat(f"{self.notes}/turn").st_mtime_ns
        if before == self._passed_at:
            self.update()

    def leave(self) -> None:
        try:
            self._repair_editable_installs()  # by each host, since that environment may be on its own disk
            self.settle()
        finally:
            self._resign()
        self.clear_if_unused(deletes=True)

    def clear_if_unused(self, deletes: bool = False) -> None:
        """Raises OSError, and removes nothing, if some file could not be put into the home."""
        with records.locked(f"{self.notes}/clearing"):
            if self.is_in_use():
                return
            if os.stat(self.notes).st_uid != os.getuid() or not os.path.isdir(self.home):
                return
            if os.path.isdir(self.path):
                self.update(last=True, deletes=deletes)
                self._links.rescue(".from-" + records.load(f"{self.notes}/run").get("run", "a-run"))
                self._repair_environments()
                self._repair_editable_installs()
                os.rename(
                    self.path, f"{self.notes}/removed"
                )  # in one step, or a pass might take it for the job's doing
            os.rename(self.notes, spent := f"{self.notes[: -len(_NOTES)]}{os.urandom(2).hex()}{_NOTES}")
        self.removal = threading.Thread(target=_remove, args=[spent])
        self.removal.start()
        self.removal.join(_REMOVING)

    def _begin(self) -> None:
        for name in ("links", "code", "ready"):  # of a directory that someone has removed
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self.notes}/{name}")
        with contextlib.suppress(OSError):  # new files get the group that they would get in the home
            os.chown(self.path, -1, (status := os.stat(self.home)).st_gid)
            os.chmod(self.path, 0o700 | status.st_mode & stat.S_ISGID)

    def _resign(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._lock)
        self._lock = -1
        with contextlib.suppress(OSError):
            os.unlink(self._member)

    def _others_code(self) -> set[str]:
        written = records.load(self.home + ".json")
        return {path for path, one in written.items() if is_code(path) or stamp(f"{self.home}/{path}") == one[2:]}

    def _may_replace_in_copy(self, path: str, last: bool) -> bool:
        if is_code(path, self._links.listing[path][2]):
            return False
        return path not in self._links.others_code or (last and not records.is_held(self.home + ".lock"))

    def _link_siblings(self) -> None:
        """So that ../data still leads somewhere."""
        os.makedirs(parent := os.path.dirname(self.path), exist_ok=True)
        with contextlib.suppress(OSError):
            for name in os.listdir(real := os.path.dirname(self.home))[:_MOST_SIBLINGS]:
                if name != os.path.basename(self.home):
                    os.symlink(os.path.join(real, name), f"{parent}/{name}")

    def _repair_environments(self) -> None:
        """`uv sync` or `pip install -e .` may have put our path into an environment that stays."""
        for name in environments.find(self.home):
            environments.replace_paths(f"{self.home}/{name}", {self.path: self.home})

    def _repair_editable_installs(self) -> None:
        if outside := records.load(f"{self.notes}/outside"):
            for path in (*outside, os.path.expanduser("~/.local")):  # the last for `pip install --user`
                environments.replace_paths(path, {self.path: self.home}, environments.EDITABLE_INSTALLS)


def prefixes(project: str, home: str, shared: bool) -> list[str]:
    """How the paths of runs' own directories begin: beside our copy, and beside or inside the user's directory."""
    places = [os.path.dirname(home), home] if shared else []
    return [records.project_path(project) + ".", *(f"{place}/{OURS}{project}." for place in places)]


def clear_abandoned(project: str, home: str, shared: bool, spared: OwnDirectory | None = None) -> set[str]:
    """Put away what killed agents have left. Returns the files that the home got."""
    made: set[str] = set()
    for abandoned in _found(project, home, shared):
        with contextlib.suppress(OSError):
            if not spared or abandoned.path != spared.path:
                abandoned.clear_if_unused()
        made |= abandoned.made
    return made


def in_use(project: str, home: str, shared: bool) -> set[str]:
    """The paths of those in which a run is at work."""
    paths = set()
    for own in _found(project, home, shared):
        with contextlib.suppress(OSError):
            paths.update([own.path] * own.is_in_use())
    return paths


def _found(project: str, home: str, shared: bool) -> Iterator[OwnDirectory]:
    for folder, start in map(os.path.split, prefixes(project, home, shared)):
        for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
            about = name.startswith(start) and name.endswith(_NOTES) and records.load(f"{folder}/{name}/run")
            if about and (about["left_out"] is not None) == shared:  # else it is another home's, on a common disk
                yield OwnDirectory(home, f"{folder}/{name[: -len(_NOTES)]}")


def _is_new_code(path: str, code_folders: set[str]) -> bool:
    """A new folder may be a checkpoint with code in it. But as a package it would hide the module of that name."""
    folder, name = os.path.split(path)
    return is_code(path) and (folder in code_folders or name == "__init__.py")


def _remove(notes: str) -> None:
    import shutil

    shutil.rmtree(f"{notes}/removed", ignore_errors=True)  # first, so that a later run finds what a break leaves
    shutil.rmtree(notes, ignore_errors=True)


def _make_private(path: str) -> bool:
    """Whether it is new. Other users may be able to write to its parent."""
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not stat.S_ISDIR((status := os.lstat(path)).st_mode) or status.st_uid != os.getuid():
            raise
        return False
    return True


def _is_alive(member: os.DirEntry[str], now: int) -> bool:
    with contextlib.suppress(FileNotFoundError):
        is_recent = now - member.stat().st_mtime_ns < _SILENT_FOR
        return (is_recent and member.name.split(" ", 2)[2] != os.uname().nodename) or _is_locked(member.path)
    return False


def _is_locked(path: str) -> bool:
    with open(path, "r+") as file:  # unlike records.lock, this does not make a member that has just left
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False
