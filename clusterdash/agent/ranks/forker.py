"""The agent's end of a zygote."""

from __future__ import annotations

import contextlib
import socket

from clusterdash.agent.core import commands
from clusterdash.agent.core.loop import READ, Loop
from clusterdash.agent.ranks.standbys import Standbys
from clusterdash.errors import HostError
from clusterdash.system import sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.agent.core.replies import Reply
    from clusterdash.protocol import orders


class Forker:
    def __init__(self, loop: Loop, order: orders.Preload, env: dict[str, str], ready: Reply[str | None]) -> None:
        """Start a zygote, or join the one that the Python API forked. `ready` is told why ranks must start cold."""
        self._loop, self._ready = loop, ready
        self._ranks: set[int] = set()
        self._order, self._env = order, env
        self.standbys: Standbys | None = None  # in place of a zygote that cannot fork
        self.usable = False
        if server := order["server"]:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.connect(server["socket"])
            self.pid: int = server["pid"]
        else:
            self._socket, theirs = socket.socketpair()
            with theirs:
                self.pid = commands.run(loop, order["argv"], env, order["plan"]["cwd"], self._exited, [theirs.fileno()])
        self._socket.settimeout(30)
        loop.watch(self._socket.fileno(), READ, self._read)

    def fork(self, plan: orders.Rank, env: dict[str, str], fds: list[int]) -> int | None:
        """The new rank's pid, or None if the zygote has died."""
        with contextlib.suppress(OSError):
            sockets.send(self._socket, {**plan, "env": env}, fds)
            while self.usable:
                if pid := self._read():
                    return pid
        return None

    def close(self) -> None:
        self.usable = False
        if self._socket.fileno() >= 0:
            self._loop.close(self._socket.detach())
        for pid in self._ranks:  # they die with their parent
            self._loop.later(0, lambda pid=pid: self._loop.exited(pid, -9))  # type: ignore[misc]

    def _read(self) -> int | None:
        try:
            message = sockets.receive(self._socket)[0]
        except (EOFError, OSError):
            self.close()
            return None
        if message["type"] == "forked":
            self._ranks.add(message["pid"])
            return int(message["pid"])
        if message["type"] == "exited":
            self._ranks.discard(message["pid"])
            self._loop.later(0, lambda: self._loop.exited(message["pid"], message["status"]))
        else:
            self.usable = self._order["insist"] or (message["can_fork"] and not message["unfit"])
            if not self.usable and not message["unfit"]:
                self.standbys = Standbys(self._loop, self._order["argv"], self._env)
            self._ready(None if self.usable else message["unfit"])
            if not self.usable:
                self.close()
        return None

    def _exited(self, status: int, output: str) -> None:
        last_line = output.strip().rpartition("\n")[2]
        self._ready.fail(HostError(f"the import for --preload failed: {last_line or status}"))
