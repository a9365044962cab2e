"""The "fork" start method: a copy of the calling process, from which the agent has the ranks forked."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from clusterdash.helper import call, imports, zygote
from clusterdash.system import directories, processes, sockets

if TYPE_CHECKING:
    from clusterdash.protocol import orders

_WAIT_FOR_AGENT = 120


class ForkServer:
    def __init__(self, work: Callable[[int], object]) -> None:
        """`work` is given the rank's number."""
        self._directory = directories.make_directory(os.urandom(8).hex())
        with sockets.listen(self._directory) as listener:
            sys.stdout.flush()
            sys.stderr.flush()
            self.pid = imports.fork_with_threads()
            if not self.pid:
                status = 1
                try:
                    os.setsid()
                    signal.signal(signal.SIGTERM, signal.SIG_DFL)
                    processes.adopt_orphans()
                    listener.settimeout(_WAIT_FOR_AGENT)
                    try:
                        agent = listener.accept()[0]
                    finally:
                        directories.remove_directory(self._directory)
                    sockets.send(agent, {"type": "ready", "unfit": None, "can_fork": True}, [])
                    rank = zygote.serve(agent, {})["rank"]
                    status = _call(lambda: work(rank))
                finally:
                    os._exit(status)  # never back into the caller's code
        self.address: orders.ForkServer = {
            "socket": os.path.join(self._directory, sockets.SOCKET_NAME),
            "pid": self.pid,
        }

    def close(self) -> None:
        try:
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
        except ChildProcessError:
            pass
        directories.remove_directory(self._directory)


def _call(work: Callable[[], object]) -> int:
    # The caller's own streams may lead to a notebook or a test runner.
    sys.stdout, sys.stderr = (open(fd, "w", buffering=1, closefd=False) for fd in (1, 2))  # noqa: SIM115
    try:
        return call.call(work)
    except SystemExit as leaving:
        if not isinstance(leaving.code, int | None):
            print(leaving.code, file=sys.stderr)
        return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
