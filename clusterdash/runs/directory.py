"""Where runs live, what is in a run's directory, and how a run is found."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Literal

from clusterdash.errors import InputError, did_you_mean
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs import events
from clusterdash.runs.state import RunStage, RunState
from clusterdash.text import table

STREAM_FILES = ("stdout.log", "stderr.log", "result.bin")
EVENTS, INDEX, ENGINE_LOG, MIRROR = "events.jsonl", "output.index", "engine.log", "via.json"

Whereabouts = Literal["in place", "moved", "removed"]


class NoSuchRun(InputError):
    pass


def log_name(attempt: int, rank: int, stream: int) -> str:
    whose = f"host-{rank - WRAPPER}" if rank >= WRAPPER else f"rank-{rank}"
    return f"attempt-{attempt}/{whose}/{STREAM_FILES[stream]}"


class Run:
    """One run's directory, with its state as of the last `refresh`."""

    def __init__(self, path: str, *, ranks: bool = True) -> None:
        """Without `ranks`, their starts and exits, which are most of a run's events, are passed over."""
        self.path, self._ranks = path, ranks
        self.events_path = os.path.join(path, EVENTS)
        self.index_path = os.path.join(path, INDEX)
        self.lock_path = os.path.join(path, "engine.lock")
        self.engine_log_path = os.path.join(path, ENGINE_LOG)
        self.state = RunState()
        self.unwritten_events: list[bytes] = []  # told by an engine whose disk is full
        self.descriptor: int | None = None  # of the directory, once it is pinned
        self._kept: dict[str, int] = {}
        self._read_to = 0

    def __del__(self) -> None:
        for fd in self._kept.values():
            os.close(fd)

    def pin(self) -> None:
        """Keep to this directory if it is renamed, and to its events and index even if it is removed."""
        if self.descriptor is None:
            with contextlib.suppress(OSError):  # reading will say what is wrong
                self.descriptor = self._kept["."] = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        """A new descriptor of one of the run's files."""
        if self.descriptor is None:
            return os.open(os.path.join(self.path, name), flags, 0o600)
        try:
            fd = os.open(name, flags, 0o600, dir_fd=self.descriptor)  # afresh, which is what makes NFS look again
        except FileNotFoundError:
            if name not in self._kept:
                raise
            return os.dup(self._kept[name])
        if name in (EVENTS, INDEX) and name not in self._kept:
            self._kept[name] = os.dup(fd)
        return fd

    def replace(self, name: str, target: str) -> None:
        paths = [one if self.descriptor else os.path.join(self.path, one) for one in (name, target)]
        os.replace(*paths, src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)

    def whereabouts(self) -> Whereabouts:
        """What has become of a pinned directory."""
        ours = os.fstat(self._kept[EVENTS]) if EVENTS in self._kept else None
        with contextlib.suppress(OSError):
            found = os.stat(self.events_path)
            if os.path.samestat(found, ours or found):
                return "in place"
        return "moved" if ours and ours.st_nlink else "removed"

    def log_path(self, attempt: int, rank: int, stream: int) -> str:
        return os.path.join(self.path, log_name(attempt, rank, stream))

    def refresh(self) -> list[tuple[float, events.Event]]:
        """Fold in the events written since the last call, and return them."""
        fresh = self.read_events()
        for when, event in fresh:
            self.state.apply(when, event)
        return fresh

    def read_events(self) -> list[tuple[float, events.Event]]:
        """The events written since the last call, for the caller to fold. A half-written line waits."""
        try:
            with open(self.open(EVENTS), "rb") as file:
                file.seek(self._read_to)
                *lines, unfinished = file.read().split(b"\n")
                self._read_to = file.tell() - len(unfinished)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"cannot read the run at {self.path}: {error.strerror}.") from None
        if not self._ranks:
            lines = [line for line in lines if not line.startswith(b'{"type": "Rank')]
        fresh = list(filter(None, map(events.decode, lines + self.unwritten_events)))
        self.unwritten_events = []
        if fresh and isinstance(first := fresh[0][1], events.Created) and first.format > events.FORMAT:
            raise InputError(f"the run at {self.path} was made by a newer clusterdash. Upgrade to open it.")
        return fresh

    @property
    def is_mirror(self) -> bool:
        """Of a run whose engine is on the host of --via."""
        return os.path.exists(os.path.join(self.path, MIRROR))

    @property
    def is_local(self) -> bool:
        """Its engine is on this machine, or its mirror is. From any other, a run is read-only."""
        engine, job = self.state.engine, self.state.slurm
        if job and job.inside and not self.is_mirror:  # a login to its node is outside the job, and may outlast it
            ours = [os.environ.get(name, "0") for name in ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_RESTART_COUNT")]
            return ours == [job.id, job.node, str(job.restarts)]
        if self.is_mirror or ((engine and engine.machine) or self.state.created.machine) == os.uname().nodename:
            return True
        # A laptop's name changes with its network, but the engine's directory is on its own disk.
        return self.state.engine is not None and os.path.exists(self.state.engine.socket)

    @property
    def is_behind_slurm(self) -> bool:
        """Its engine is in a Slurm job that we are outside of, or is still to start there."""
        job = self.state.slurm
        return bool(job and job.inside and not self.is_mirror and not self.is_local)

    def engine_is_alive(self) -> bool:
        from clusterdash.runs import lock  # sockets are slow to import, and most runs have ended

        return lock.is_held(self.lock_path)

    def condition(self) -> RunStage | Literal["unattended"]:
        """The state, or "unattended" for a run whose engine has died."""
        has_engine = not (self.state.finished or self.state.is_pending or self.is_mirror)
        if has_engine and self.is_local and not self.engine_is_alive():
            self.refresh()  # it may have finished just now
            return self.state.state if self.state.finished else "unattended"
        return self.state.state


def default_root() -> str:
    state_home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.environ.get("CLUSTERDASH_LOG_DIR") or os.path.join(state_home, "clusterdash", "runs")


def create(root: str | None, run_id: str | None = None) -> Run:
    """A new, private directory. One made elsewhere is linked from the default place, so that it is found."""
    run_id = run_id or time.strftime("%Y%m%d-%H%M%S-") + os.urandom(2).hex()
    parent = os.path.abspath(os.path.expanduser(root or default_root()))
    path = os.path.join(parent, run_id)
    try:
        os.makedirs(parent, mode=0o700, exist_ok=True)
        os.mkdir(path, 0o700)
    except OSError as error:
        raise InputError(f"cannot create a run in {parent}: {error.strerror}. Name a place with --log-dir.") from None
    if root:
        with contextlib.suppress(OSError):
            os.makedirs(default_root(), mode=0o700, exist_ok=True)
            os.symlink(path, os.path.join(default_root(), run_id))
    return Run(path)


def paths(root: str | None) -> list[str]:
    """The runs' directories, newest first."""
    started = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for entry in os.scandir(os.path.expanduser(root or default_root())):
            with contextlib.suppress(OSError):
                path = os.readlink(entry.path) if entry.is_symlink() else os.path.abspath(entry.path)
                started[path] = os.stat(os.path.join(path, "engine.lock")).st_mtime_ns  # made once, never written
    return sorted(started, key=started.__getitem__, reverse=True)


def has_finished(path: str) -> bool:
    """Told from the end of its events, without reading them all."""
    with contextlib.suppress(OSError), open(Run(path).events_path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return b'\n{"type": "Finished"' in file.read()
    return False


def is_in_slurm(path: str) -> bool:
    """Told from its second event. A mirror leaves asking Slurm to the host of --via."""
    with contextlib.suppress(OSError), open((run := Run(path)).events_path, "rb") as file:
        return bool(file.readline()) and file.readline().startswith(b'{"type": "SlurmJob"') and not run.is_mirror
    return False


def load(path: str, *, ranks: bool = True) -> Run:
    run = Run(path, ranks=ranks)
    run.refresh()
    return run


def find(reference: str | None, root: str | None, among: list[str] | None = None) -> Run:
    """A run by its id, name, directory, or one end of its id; else the latest."""
    candidates = paths(root) if among is None else among
    exact = [path for path in candidates if os.path.basename(path) == reference]
    if reference and not exact and "/" in reference and os.path.exists(os.path.join(reference, "events.jsonl")):
        exact = [os.path.abspath(reference)]
    seen = []
    for run in map(load, exact or candidates):
        if run.state.id and (exact or reference in (None, run.state.name)):
            return run
        seen.append(run)
    if reference is None:
        raise InputError(f"there are no runs in {root or default_root()}. Start one: clusterdash demo")
    partial = [run for run in seen if run.state.id.startswith(reference) or run.state.id.endswith("-" + reference)]
    if len(partial) == 1:
        return partial[0]
    hint = did_you_mean(reference, {run.state.name for run in seen}) or " See clusterdash ls."
    if partial:
        raise InputError(f"several runs match {reference!r}.{hint}")
    raise NoSuchRun(f"there is no run {reference!r}.{hint}")


def find_live(reference: str | None, root: str | None, among: list[str]) -> Run:
    """Like `find`, for commands that change a run: they never choose between several live ones."""
    live = [
        run
        for run in (load(path) for path in among if not has_finished(path))
        if run.state.id and not run.state.finished and reference in (None, run.state.name)
    ]
    if len(live) > 1:
        rows = [(run.state.id, run.state.name, " ".join(run.state.job.shown_command)[:100]) for run in live]
        listing = "".join(f"\n    {line}" for line in table(rows).splitlines())
        raise InputError(f"{len(live)} runs are live. Name the one you mean:{listing}")
    return live[0] if live else find(reference, root, among)
