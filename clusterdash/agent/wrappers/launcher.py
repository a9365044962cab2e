"""One call of a launcher, which waits in helper/launchers.py until we answer."""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import socket

from clusterdash.agent.core.loop import READ, Loop
from clusterdash.agent.ranks.rank import Rank
from clusterdash.agent.wrappers import fallbacks
from clusterdash.agent.wrappers.redirection import Redirection
from clusterdash.system import processes, scripts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.protocol import launchers, orders

_DEEPSPEED = {"LOCAL_SIZE": "LOCAL_WORLD_SIZE", "CROSS_RANK": "GROUP_RANK", "CROSS_SIZE": "GROUP_WORLD_SIZE"}
_numbers = itertools.count()


class Launcher:
    def __init__(
        self,
        loop: Loop,
        caller: Rank,
        visitor: socket.socket,
        call: launchers.Call,
        fds: list[int],
        on_gone: Callable[[Launcher], object],
    ) -> None:
        self._loop, self._socket = loop, visitor
        self.caller, self.call, self.name, self.number = caller, call, call["launcher"], next(_numbers)
        self.stdin: int | None = None  # if the script has redirected it
        self._our_stdin: int | None = None
        self._copies: dict[int, Redirection] = {}  # by stream
        self._answered = False
        inodes = [os.fstat(fd).st_ino for fd in fds]
        for at, fd in enumerate(fds):
            os.set_inheritable(fd, False)
            if at == 2 and inodes[1] == inodes[2] and self._copies:
                self._copies[1] = self._copies[0]
            elif at and inodes[at] not in caller.inodes:
                self._copies[at - 1] = Redirection(loop, os.dup(fd))
            elif inodes[at] not in caller.inodes:
                self.stdin = os.dup(fd)
            elif not at:
                self._our_stdin = os.dup(fd)
            os.close(fd)
        if self._copies:
            caller.tap = self._without_echo
        loop.watch(visitor.fileno(), READ, lambda: on_gone(self))

    def complete(self, plan: orders.Rank, site: str) -> tuple[orders.Rank, dict[str, str]]:
        """A rank's plan with the launcher's arguments and directory, and the environment that it inherits."""
        call, env, inherited = self.call, dict(plan["env"]), fallbacks.remove(site, self.call["env"])
        local_rank = int(env["LOCAL_RANK"])
        if env["ROLE_NAME"] == "default":
            env["ROLE_NAME"] = call["role"]
        if self.name == "deepspeed":
            env.update({name: env[same] for name, same in _DEEPSPEED.items()})
        if call["virtual_local_rank"]:
            visible = env.get("CUDA_VISIBLE_DEVICES", inherited.get("CUDA_VISIBLE_DEVICES"))
            devices = visible.split(",") if visible else [str(local_rank)]
            env.update(LOCAL_RANK="0", CUDA_VISIBLE_DEVICES=devices[local_rank % len(devices)])
        argv = [word.replace("${local_rank}", str(local_rank)) for word in call["argv"]]
        return {**plan, "argv": argv, "cwd": call["cwd"], "env": env}, inherited

    def is_in_resuming_script(self) -> bool:
        """Whether a script between the command and this call seeks a checkpoint, as one that `make` runs may."""
        parents, pid = {pid: parent for pid, parent, _, _ in processes.table()}, self.call["pid"]
        while (pid := parents.pop(pid, 0)) not in (0, os.getpid()):
            if scripts.read(processes.arguments(pid), self.call["cwd"], "")["restarts"][""] == "top":
                return True
        return False

    def unread_input(self) -> bytes:
        """What the command was sent and has not read. Under the launcher itself, its ranks would."""
        fd = self._our_stdin
        return os.read(fd, 1 << 20) if fd is not None and select.select([fd], [], [], 0)[0] else b""

    def copy(self, stream: int, data: bytes) -> bytes:
        if stream in self._copies:
            self._copies[stream].write(data)
        return data

    def answer(self, word: bytes) -> None:
        """Once the ranks' output is where the script sent it."""
        if self._answered:
            return
        self._answered = True
        self._loop.forget(self._socket.fileno())
        for fd in (self.stdin, self._our_stdin):
            if fd is not None:
                os.close(fd)
        open_copies = list(set(self._copies.values()))

        def go_on() -> None:
            if open_copies:
                open_copies.pop().close(go_on)
                return
            with self._socket, contextlib.suppress(OSError):
                self._socket.send(word)

        go_on()

    def _without_echo(self, stream: int, data: bytes) -> bytes:
        for copy in self._copies.values():
            data = copy.without_echo(data)
        return data
