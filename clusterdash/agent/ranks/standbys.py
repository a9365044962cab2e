"""The agent's end of helper/standby.py: one waiting interpreter for each rank, where ranks cannot be forked."""

from __future__ import annotations

import contextlib
import os
import signal
import socket

from clusterdash.agent.core.loop import READ, Loop
from clusterdash.system import processes, sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from clusterdash.agent.ranks.rank import Rank
    from clusterdash.agent.ranks.round import Round

_REPLACE_AFTER = 2.0  # the new ranks have the host to themselves for their first steps
_KEEP_IDLE = 600.0  # once no rank runs here
_ORDER_SIZE = 1 << 20
# A standby gets these in advance. It never gets RANK or MASTER_PORT, with which an import could join the running job.
_OF_THE_SLOT = ("LOCAL_RANK", "LOCAL_WORLD_SIZE", "CUDA_VISIBLE_DEVICES")
# Native code reads these as it is loaded, where a standby cannot see that.
_READ_NATIVELY = ("PYTHON", "LD_", "DYLD_", "CUDA_", "HIP_", "ROCR_", "OMP_", "MKL_", "OPENBLAS_", "OMPI_", "PMI")


class _Standby:
    def __init__(self, pid: int, line: socket.socket, slot: object) -> None:
        self.pid, self.line, self.slot = pid, line, slot


class Standbys:
    def __init__(self, loop: Loop, zygote_argv: Sequence[str], env: dict[str, str]) -> None:
        self._loop, self._env = loop, env
        self._argv = [*zygote_argv[:3], "standby", *zygote_argv[4:], "--"]
        self._waiting: list[_Standby] = []
        self._round: Round | None = None
        self._given_up = False

    @property
    def groups(self) -> set[int]:
        """The process groups of those that wait."""
        return {standby.pid for standby in self._waiting}

    def start(self, current: Round, rank: Rank, env: dict[str, str], cold_env: dict[str, str]) -> int | None:
        """The new rank's pid, or None if it has to start cold."""
        if current is not self._round:
            self._round = current
            self._loop.later(_KEEP_IDLE, lambda: self._dismiss_if_idle(current, was_idle=False))
        early = {**self._env, **{name: env[name] for name in _OF_THE_SLOT if name in env}}
        changed = {name: env.get(name) for name in {*env, *early} if env.get(name) != early.get(name)}
        if native := sorted(name for name in changed if name.startswith(_READ_NATIVELY)):
            self._give_up(f"{native[-1]} is not known ahead of time")
        if self._given_up:
            return None
        plan = rank.plan
        order = {"argv": plan["argv"], "cwd": plan["cwd"], "env": cold_env, "changed": changed, "site": current.site}
        self._loop.later(_REPLACE_AFTER, lambda: self._replace(current, rank, early))
        slot = _slot(rank, early)
        standby = next((one for one in self._waiting if one.slot == slot), None)
        try:
            if standby:
                sockets.send(standby.line, order, rank.child_fds)
            else:  # a new one finds its order as it starts
                ours, theirs = _line()
                sockets.send(ours, order, rank.child_fds)
                standby = self._add(rank, early, ours, theirs)
        except OSError:
            if standby:
                self._dismiss(standby)
            return None
        self._waiting.remove(standby)
        return standby.pid

    def _add(self, rank: Rank, env: dict[str, str], ours: socket.socket, theirs: socket.socket) -> _Standby:
        reader, writer = os.pipe()  # Python notes at its start what kind of file each stream is
        with theirs, open(reader, "rb"), open(writer, "wb"):
            argv = [*self._argv, *rank.plan["argv"][2:]]
            pid = processes.spawn(argv, env, rank.plan["cwd"], [reader, writer, writer, theirs.fileno()])
        standby = _Standby(pid, ours, _slot(rank, env))
        self._waiting.append(standby)
        self._loop.watch(ours.fileno(), READ, lambda: self._read(standby))
        self._loop.on_exit(pid, lambda _: self._dismiss(standby))  # until a round watches it
        return standby

    def _replace(self, current: Round, rank: Rank, env: dict[str, str]) -> None:
        if not rank.running or current.stopping or self._given_up:
            return
        with contextlib.suppress(OSError):  # then that rank's next start is a cold one
            self._add(rank, env, *_line())
        for standby in self._waiting[: -len(current.ranks)]:  # left from a round with other ranks
            self._dismiss(standby)

    def _read(self, standby: _Standby) -> None:
        self._loop.forget(standby.line.fileno())
        with standby.line, contextlib.suppress(EOFError, OSError):
            standby.line.settimeout(1)
            self._give_up(sockets.receive(standby.line)[0]["reason"])
        self._dismiss(standby)

    def _give_up(self, reason: str) -> None:
        if self._round and not self._given_up:
            self._round.outbox.message({"type": "notice", "text": f"ranks start without --preload, since {reason}"})
        self._given_up = True
        self._dismiss_all()

    def _dismiss_if_idle(self, current: Round, was_idle: bool) -> None:
        idle = not current.running
        if current is self._round and idle and was_idle:
            self._dismiss_all()
        elif current is self._round:
            self._loop.later(_KEEP_IDLE, lambda: self._dismiss_if_idle(current, idle))

    def _dismiss_all(self) -> None:
        for standby in list(self._waiting):
            self._dismiss(standby)

    def _dismiss(self, standby: _Standby) -> None:
        if standby in self._waiting:
            self._waiting.remove(standby)
            processes.send(-standby.pid, signal.SIGKILL)
            if standby.line.fileno() >= 0:  # one too young to have a group ends when it finds this closed
                self._loop.close(standby.line.detach())


def _line() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    with contextlib.suppress(OSError):  # an order must fit, since the standby may be too busy to read it
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _ORDER_SIZE)
    ours.setblocking(False)
    return ours, theirs


def _slot(rank: Rank, env: dict[str, str]) -> object:
    """What a standby and its rank must have in common. A directory may have been replaced by another of its name."""
    inode = None
    with contextlib.suppress(OSError):
        inode = os.stat(rank.plan["cwd"]).st_ino
    return rank.plan["argv"], rank.plan["cwd"], inode, env
