"""A second process, which holds the ranks to their lease and outlives the agent by a moment.

It pauses every descendant of the ranks while the lease is out, even if the agent stands still, and kills them all if
the agent dies. Until either is needed it is only a waiting shell, which costs a launch nothing.
"""

from __future__ import annotations

import contextlib
import fcntl
import marshal
import os
import select
import signal
import socket
import sys
import time
import zlib

from clusterdash.system import directories, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

MARK = "CLUSTERDASH_WATCHDOG"
_CONTROL, _HOLDER = 3, 5  # and 4 has the code
_RECORD = 64
_PAUSE_AGAIN = 0.25  # something else may have sent SIGCONT, as `scontrol resume` does
_LEAST_RENEWAL, _RENEW_AT_ONCE = 0.25, 2.0  # seconds that a lease gains, and that it has left
_NEVER = float("inf")
# In the background, so that it is not the agent's child. caffeinate keeps a Mac awake for as long as the agent lives.
_SCRIPT = """
trap '' HUP INT TERM USR1 USR2
command -v caffeinate && { caffeinate -ims -w "$3" 3<&- 4<&- 5<&- & }
{ read word <&3; [ "$word" = bye ] || exec "$0" -I -S -c "$1" "$2" "$3"; } &
"""
_LOAD = """\
import marshal, sys, zlib
modules = marshal.loads(zlib.decompress(open(4, "rb").read()))
code = modules["clusterdash.agent.core.loader"]
exec(code if isinstance(code, str) else marshal.loads(code))
sys.meta_path.insert(0, MemoryImporter(modules))
from clusterdash.agent.core.watchdog import main
main(sys.argv[1], int(sys.argv[2]))
"""
_NEEDED = ("", "agent", "agent.core", "agent.core.loader", "agent.core.watchdog", "errors", "system")
_NEEDED_SYSTEM = ("directories", "environment", "processes", "sockets")


class Watchdog:
    """The agent's end."""

    def __init__(self, tag: str) -> None:
        self.runs_until = _NEVER
        self._control, theirs = socket.socketpair()
        self._to_holder, self._holder = socket.socketpair()
        self._triggers: list[int] = []
        self._awake = False
        self._tag, self._theirs = tag, theirs
        self._shell = 0
        self.works = False

    def start(self) -> None:
        code, feed = os.pipe()
        os.write(feed, _code())
        os.close(feed)
        copies: list[int] = []
        argv = ["/bin/sh", "-c", _SCRIPT, sys.executable, _LOAD, self._tag, str(os.getpid())]
        with self._theirs, open(os.devnull, "r+b") as nothing, contextlib.suppress(OSError):
            ends = [*[nothing.fileno()] * 3, self._theirs.fileno(), code, self._holder.fileno()]
            copies += [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(ends)) for fd in ends]  # clear of their new numbers
            streams = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(copies)]
            env = {**os.environ, MARK: self._tag}
            self._shell, self.works = os.posix_spawn(argv[0], argv, env, file_actions=streams, setpgroup=0), True
        for fd in (code, *copies):
            os.close(fd)
        for sock in (self._control, self._to_holder):
            sock.setblocking(False)

    def await_start(self) -> None:
        """Before the agent adopts orphans, or it would adopt this one."""
        shell, self._shell = self._shell, 0
        with contextlib.suppress(ChildProcessError):
            shell and os.waitpid(shell, 0)

    def lease(self, runs_until: float, patience: float) -> None:
        """If the agent then says nothing for `patience` more seconds, all is killed."""
        has_long_to_go = self.runs_until > time.monotonic() + _RENEW_AT_ONCE
        if has_long_to_go and self.runs_until <= runs_until <= self.runs_until + _LEAST_RENEWAL:
            return  # each ping adds a little, and waking the watchdog costs more than the ping
        if self._tell("wake\n" * (not self._awake) + f"{runs_until} {patience}\n"):
            self._awake, self.runs_until = True, runs_until

    def tie(self, groups: Mapping[int, Sequence[int]]) -> None:
        """Have Linux kill these process groups the moment that the agent dies, and no earlier ones.

        Each gets a pipe that signals when its writer, the agent, is gone. The reading end stays open inside a socket
        that the watchdog holds. With it go the inodes of the group's output, by which strays are known.
        """
        with contextlib.suppress(AttributeError, OSError):
            while self._triggers:
                os.close(socket.recv_fds(self._holder, _RECORD, 1)[1][0])
                os.close(self._triggers.pop(0))
            for group, inodes in groups.items():
                reader, writer = os.pipe()
                try:
                    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
                    fcntl.fcntl(reader, fcntl.F_SETOWN, -group)
                    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
                    socket.send_fds(self._to_holder, [" ".join(map(str, inodes)).ljust(_RECORD).encode()], [reader])
                    self._triggers.append(os.dup(writer))
                finally:
                    os.close(reader)
                    os.close(writer)

    def dismiss(self) -> None:
        self._tell("bye\n")
        select.select([self._control], [], [], 1)

    def _tell(self, text: str) -> bool:
        """False if it is stopped, so that this has to be said again."""
        try:
            self._control.send(text.encode())
        except BlockingIOError:
            return False
        except OSError:
            self.works = False
        return True


def is_there(tag: str) -> bool:
    """Then its agent lives, or has died only just now."""
    return any(f"{MARK}={tag}".encode() in row[3] for row in processes.table())


def kill_all(tag: str, roots: Sequence[int] = ()) -> None:
    for _ in range(200):
        if not (left := processes.belonging_to(tag, roots)):
            return
        for pid in left:
            processes.send(pid, signal.SIGKILL)
        time.sleep(0.01)


def main(tag: str, agent: int) -> None:
    runs_until, patience, kill_at = _NEVER, _NEVER, _NEVER
    paused: set[int] | None = None
    unread, paused_at = b"", 0.0
    while True:
        wait = min(3600, max(0, runs_until - time.monotonic())) if paused is None else _PAUSE_AGAIN
        if select.select([_CONTROL], [], [], wait)[0]:
            if not (data := _read()):
                break
            *lines, unread = (unread + data).split(b"\n")
            if b"bye" in lines:
                return
            if lines:
                runs_until, patience = map(float, lines[-1].split())
            kill_at = time.monotonic() + patience
        now = time.monotonic()
        if paused is None and now >= runs_until:
            paused, paused_at, kill_at = _pause(tag, agent), now, now + patience
        elif paused is not None and now < runs_until:
            for pid in paused & processes.belonging_to(tag, [agent]).keys():
                processes.send(pid, signal.SIGCONT)
            paused = None
        elif paused is not None and now >= kill_at:
            kill_all(tag, [agent])
        elif paused is not None and now >= paused_at + _PAUSE_AGAIN:
            paused, paused_at = paused | _pause(tag, agent), now
    kill_all(tag, _writers())
    if directory := directories.find_directory(tag):
        directories.remove_directory(directory)


def _writers() -> list[int]:
    """Processes that print into a rank's pipes. One that has wiped its variables may have no other mark left."""
    os.set_blocking(_HOLDER, False)
    pipes, found = set[str](), []
    with contextlib.suppress(OSError):
        while records := os.read(_HOLDER, 1 << 16):
            pipes.update(f"pipe:[{inode}]" for inode in records.decode().split())
    for pid, *_ in processes.table() if pipes else ():
        with contextlib.suppress(OSError):
            found += [pid] * any(os.readlink(f"/proc/{pid}/fd/{fd}") in pipes for fd in (1, 2))
    return found


def _read() -> bytes:
    try:
        return os.read(_CONTROL, 1 << 16)
    except ConnectionError:
        return b""


def _pause(tag: str, agent: int) -> set[int]:
    """Again and again, since one may have forked meanwhile."""
    paused = {agent}
    while fresh := processes.belonging_to(tag, [agent]).keys() - paused:
        for pid in fresh:
            processes.send(pid, signal.SIGSTOP)
        paused |= fresh
    return paused - {agent}


def _code() -> bytes:
    modules = sys.meta_path[0].modules  # type: ignore[attr-defined]  # loader.py
    names = [f"clusterdash.{name}".rstrip(".") for name in (*_NEEDED, *(f"system.{one}" for one in _NEEDED_SYSTEM))]
    return zlib.compress(marshal.dumps({name: modules[name] for name in names}), 1)
