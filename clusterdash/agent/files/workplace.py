"""Where a run's ranks work on this host.

Outputs belong in the project's *home*: the user's directory if this host shares it, and else our lasting copy. A run
works in the copy itself if no other run does. Otherwise it gets a directory of its own, which is linked to the home.
"""

from __future__ import annotations

import _thread
import contextlib
import fcntl
import json
import os
import stat
import time
import zlib

from clusterdash.agent.files import environments, records
from clusterdash.agent.files.copy import Copy, untouched
from clusterdash.agent.files.outputs import Outputs
from clusterdash.agent.files.own_directory import OwnDirectory, clear_abandoned, in_use, prefixes
from clusterdash.errors import HostError
from clusterdash.system.disk import directory_identity
from clusterdash.system.trees import digest_of, folders_of, is_code, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from clusterdash.agent.files.copy import Listing
    from clusterdash.protocol import facts, orders

_LEAST_PAUSE, _MOST_PAUSE = 0.5, 60.0
_PAUSE_A_SECOND_OF_WORK = 50
_MOST_NAMED = 100


class Workplace:
    """Its methods block."""

    def __init__(self, order: orders.SyncPlan, tag: str) -> None:
        self._order, self._tag, self._project = order, tag, records.project_path(order["project"])
        sent = json.loads(zlib.decompress(order["data"]))
        self._listing: Listing = sent["files"]
        self._left_out: list[str] = sent["left_out"]
        self._own: OwnDirectory | None = None
        self._locks: list[int] = []
        self._filling: int | None = None
        self._busy, self._keeping_up = _thread.allocate_lock(), _thread.allocate_lock()
        self._left = self._chosen = False
        self.copy: Copy | None = None
        self._inputs: set[str] = set()  # what was sent to our own directory beside the copy, and is not code

    @property
    def variables(self) -> dict[str, str]:
        """For helper/sitecustomize.py."""
        if not self._chosen:
            return {}
        others = [self.home, self._order["root"]] if self._shared else [self.home]
        return {"CLUSTERDASH_CODE": "\n".join([self._directory, *others, *self._prefixes])}

    def redirect(self, text: str) -> str:
        """Paths into one of the home's environments lead into the run's copy of it, if there is one."""
        for name in self._own.environments if self._own else ():
            old = f"{self.home}/{name}", f"{self._order['root']}/{name}", os.path.realpath(f"{self.home}/{name}")
            moved = dict.fromkeys(old, f"{self._directory}/{name}")
            text = environments.with_paths(text, environments.as_in_a_shell(moved))
        return text

    def note_python(self, path: str) -> None:
        """The ranks run with it, so the run may have installed the project into its environment."""
        if self._own and self._order["may_install"]:
            with contextlib.suppress(OSError):
                self._own.note_environment(os.path.dirname(os.path.dirname(path)))

    def plan(self) -> facts.SyncPlan:
        self._cancel_fetch()
        with self._busy:
            if not self._chosen:
                self._choose()
                self._chosen = True
            if self.copy:  # an earlier engine was sending
                self.copy.save()
            self._stop_filling()
            wanted = self._fill() if self._own or not self._shared else []
            in_place = self._shared and not self._own
            return {
                "home": self.home,
                "directory": self._directory,
                "shared": self._shared,
                "read_only": bool(self._shared and self._own and not os.access(self.home, os.W_OK)),
                "wanted": wanted,
                "kept": self.copy.kept if self.copy and not self._shared else [],
                "moved": self.copy.moved if self.copy else [],
                "environments": self._own.environments if self._own else [],
                "edited": self._edited() if in_place else [],
            }

    @contextlib.contextmanager
    def filling(self) -> Iterator[Copy]:
        """For a thread that writes the code."""
        with self._busy:
            if not self.copy or self.copy.cancelled:
                raise HostError("it no longer waits for the code")
            yield self.copy

    def code(self) -> tuple[str, Callable[[str], list[int] | None]]:
        """The directory, and what tells the size and time with which we wrote a file of the launch, if we have yet."""
        written = copy.written if (copy := self.copy) else records.load(self._record)

        def stamp_of(path: str) -> list[int] | None:
            one, listed = written.get(path), self._listing.get(path)
            return one[2:] if one and listed and one[0] == listed[0] and stat.S_ISREG(one[1]) else None

        return self._directory, stamp_of

    def finish(self) -> None:
        with self._busy:
            if self.copy:
                self.copy.save()
                records.save(self._ready_record, {"key": self._order["key"]})
                self.copy = None
            self._stop_filling()
            self.outputs.begin(self._clock())
            self._note_unwatched()
            if (own := self._own) and not self._shared:
                self._own_outputs = Outputs(self._order["project"], own.path, False, "", f"{own.notes}/outputs")
                sent = records.load(own.record)
                self._inputs = {
                    path for path, one in self._listing.items() if path in sent and not is_code(path, one[2])
                }

    def keep_up(self) -> None:
        """Until we leave: pass new outputs on to the home, and the home's on to the run."""
        own, pause = self._own, _LEAST_PAUSE
        if not own or not self._keeping_up.acquire(False):
            return
        while not self._left:
            time.sleep(pause)
            began = time.monotonic()
            with self._busy, contextlib.suppress(OSError):
                if not self._left:
                    own.keep_up()
                    self._note(own)
            pause = min(max(_LEAST_PAUSE, (time.monotonic() - began) * _PAUSE_A_SECOND_OF_WORK), _MOST_PAUSE)

    def is_stale_input(self, path: str) -> bool:
        """Whether it is a file that we sent, that is not code, and that no job has changed here."""
        if self._shared or path not in (self._inputs if self._own else self._listing):
            return False
        digest, _, tracked = self._listing[path]
        return not is_code(path, tracked) and digest_of(f"{self.outputs_at(path).home}/{path}") == digest

    def outputs_at(self, path: str) -> Outputs:
        """Where this run's version of a file is. The copy's version of an input may be another run's."""
        return self._own_outputs if path in self._inputs else self.outputs

    def listed(self, most: int | None) -> facts.Outputs:
        """The outputs as this run sees them. With no limit, large folders of the user's are searched too."""
        withheld = []
        if self._shared and most is None:
            with self._busy:
                folders = self._unwatched()
            withheld = self.outputs.note_saved(folders)
        listed = self.outputs.listed([], most)
        listed["withheld"] = withheld[:_MOST_NAMED]
        if self._own and self._inputs:
            listed["files"] = [one for one in listed["files"] if one["path"] not in self._inputs]
            if changed := self._inputs - untouched(self._own.path, self._own.record).keys():
                listed["files"] += self._own_outputs.listed(sorted(changed), None)["files"]
        return listed

    def update(self) -> None:
        """Have the home and the run's directory agree now."""
        with self._busy:
            if self._own and not self._left:
                self._own.settle()
                self._note(self._own)

    def leave(self) -> None:
        self._cancel_fetch()
        with self._busy:
            if self._left or not self._chosen:
                return
            self._left = True
            if self.copy:
                self.copy.save()
            self._stop_filling()
            self.outputs.end(self._clock())
            self._note_unwatched()
            for descriptor in self._locks:
                os.close(descriptor)
            if self._own:
                copies = self._own_outputs.copies if self._inputs else {}
                try:
                    self._own.leave()
                except FileNotFoundError:
                    pass  # another host has removed it
                except OSError as error:
                    raise HostError(f"{self._own.path}, since {self.home} cannot take them: {error.strerror}") from None
                finally:
                    self._note(self._own)
                    self.outputs.adopt_copies(copies)

    def await_removal(self) -> None:
        if self._own and self._own.removal:
            self._own.removal.join()

    def _choose(self) -> None:
        root = self._order["root"]
        self._shared = os.path.isdir(root) and directory_identity(root) == self._order["identity"]
        self.home = os.path.realpath(root) if self._shared else self._project
        self._prefixes = prefixes(self._order["project"], self.home, self._shared)
        self._own = self._beside_users_directory() if self._shared else self._beside_copy_if_taken()
        self._directory = self._own.path if self._own else root if self._shared else self.home
        self._record = self._own.record if self._own else self.home + ".json"
        self._ready_record = f"{self._own.notes}/ready" if self._own else self._project + ".ready"
        self.outputs = Outputs(self._order["project"], self.home, self._shared, self._order["run"])
        self.outputs.note_made(clear_abandoned(self._order["project"], self.home, self._shared, self._own))

    def _beside_users_directory(self) -> OwnDirectory | None:
        """On the same disk, which hard links need, and so shared by the same hosts."""
        apart, beside, inside = self._prefixes
        shares_parent = directory_identity(os.path.dirname(self.home)) == self._order["parent_identity"]
        is_read_only = not os.access(self.home, os.W_OK)
        for prefix in [apart] if is_read_only else [beside] * shares_parent + [inside]:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(prefix), exist_ok=True)
                own = OwnDirectory(self.home, prefix + self._order["key"])
                own.join(self._tag, links=not is_read_only)
                return own
        return None

    def _beside_copy_if_taken(self) -> OwnDirectory | None:
        os.makedirs(self.home, mode=0o700, exist_ok=True)
        key, own = self._order["key"], OwnDirectory(self.home, self._prefixes[0] + self._order["key"])
        with records.locked(self.home + ".turn"):
            owner = records.load(self.home + ".owner").get("key")
            if os.path.isdir(own.notes) or (owner != key and self._is_copy_taken()):
                own.join(self._tag, links=False)
                return own
            if owner != key:
                records.save(self.home + ".owner", {"key": key, "installs": self._order["installs"]})
                records.save(self.home + ".ready", {})
            self._locks.append(records.lock(self.home + ".lock", fcntl.LOCK_SH))
        return None

    def _is_copy_taken(self) -> bool:
        if records.is_held(self.home + ".lock"):
            return True
        return self._order["may_install"] and bool(self._other_runs()) and bool(environments.find(self.home))

    def _needs_own_environments(self) -> bool:
        owner_installs = not self._shared and records.load(self.home + ".owner").get("installs")
        installs = self._order["installs"] or owner_installs or (self._order["may_install"] and self._other_runs())
        return bool(installs) and os.access(self.home, os.W_OK)

    def _other_runs(self) -> set[str]:
        """Their directories."""
        in_copy = not self._shared and records.is_held(self.home + ".lock")
        others = in_use(self._order["project"], self.home, self._shared) - {self._own.path if self._own else ""}
        return others | {self.home} if in_copy else others

    def _fill(self) -> list[str]:
        own = self._own
        self.copy, self._filling = None, records.lock(f"{own.notes}/fill" if own else self.home + ".fill")
        if records.load(self._ready_record).get("key") == self._order["key"] and os.listdir(self._directory):
            return []  # by another host of this run, or in an earlier round
        listing = self._listing
        if own:
            own.describe(self._order["run"], self._own_files(), self._left_out if self._shared else None)
            if self._needs_own_environments():
                own.copy_environments([self._order["root"], *self._other_runs()])
            own.update()
            self._note(own)
            folders = {folder for one in set(map(os.path.dirname, listing)) for folder in (one, *folders_of(one))}
            if links := {folder for folder in folders if os.path.islink(f"{own.path}/{folder}")}:
                listing = {path: one for path, one in listing.items() if not is_within(path, links)}
        self.copy = Copy(self._directory, self._record, listing)
        return self.copy.plan(self.home if own else None)

    def _own_files(self) -> Listing:
        """As in the copy itself, an output that a job has left there wins over the user's file of that name."""
        if self._shared:
            return self._listing
        with records.locked(self.home + ".fill", fcntl.LOCK_SH):
            sent = untouched(self.home, self.home + ".json")
        return {
            path: one
            for path, one in self._listing.items()
            if is_code(path, one[2]) or path in sent or not os.path.lexists(f"{self.home}/{path}")
        }

    def _note(self, own: OwnDirectory) -> None:
        self.outputs.note_made(own.made)
        self.outputs.note_linked(own.linked)

    def _unwatched(self) -> list[str]:
        """The folders of the user's in which we do not see what the job writes."""
        return self._own.linked_whole() if self._own else ["."]

    def _note_unwatched(self) -> None:
        if self._shared:
            with contextlib.suppress(OSError), os.scandir(self.home) as entries:  # such as out -> /scratch/out
                links = [one.name for one in entries if one.is_symlink() and os.path.isdir(one)]
                self.outputs.note_unwatched([*self._unwatched(), *links])

    def _edited(self) -> list[str]:
        code = {path: digest for path, (digest, _, tracked) in self._listing.items() if is_code(path, tracked)}
        return [path for path, digest in code.items() if digest_of(f"{self.home}/{path}") != digest]

    def _cancel_fetch(self) -> None:
        if copy := self.copy:
            copy.cancelled = True

    def _stop_filling(self) -> None:
        if self._filling is not None:
            os.close(self._filling)
        self._filling = None

    def _clock(self) -> int:
        with contextlib.suppress(OSError):
            return records.touch(self._own.notes if self._own else self._project + ".lock")
        return time.time_ns()
