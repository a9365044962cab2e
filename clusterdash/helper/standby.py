"""An interpreter that does the imports of --preload ahead of time, and then becomes one rank itself."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
import time
from _thread import get_ident

from clusterdash.helper import imports, sitecustomize, zygote
from clusterdash.system import processes, sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_WORK = 0.01  # seconds between two rests
_REST = 5  # on a busy host, times as long as the work before it
_OOM_SCORE = "/proc/self/oom_score_adj"


def main(argv: list[str]) -> None:
    """Arguments: what to import, `--`, and the rank's arguments to Python."""
    names, arguments = argv[: argv.index("--")], argv[argv.index("--") + 1 :]
    helper_directory, is_module = sys.path[0], arguments[0] == "-m"
    sys.argv = ["-m", *arguments[2:]] if is_module else list(arguments)
    standby = _Standby(helper_directory)
    sys.meta_path.insert(0, standby)
    try:
        first_on_path = os.getcwd() if is_module else os.path.dirname(os.path.realpath(arguments[0]))
        imports.load(names, first_on_path)
        unfit = None if standby.order else imports.own_code(names, first_on_path) or imports.why_not_keep()
    except (Exception, SystemExit) as error:  # a cold start shows it, if the program makes that import at all
        unfit = f"the import failed with {type(error).__name__}"
    sys.meta_path.remove(standby)
    order = standby.wait(unfit)
    if order["site"]:
        sitecustomize.install(order["site"])
    zygote.run(arguments, helper_directory)


class _Standby:
    """Among the import system's finders, where it finds nothing, but gets a turn before each module."""

    def __init__(self, directory: str) -> None:
        self.order: dict[str, Any] = {}
        self._agent = socket.socket(fileno=zygote.AGENT_FD)
        self._agent.set_inheritable(False)
        self._owner = os.getpid(), get_ident()
        self._variables, self._environ_class = dict(os.environ), type(os.environ)
        self._read = imports.record_variables_read()
        self._printed = {fd: _divert(fd, directory) for fd in (1, 2)}
        self._rest(0)

    def find_spec(self, *_: object) -> None:
        """Give way to the ranks. `nice` will not do: an ordinary user cannot undo it, so the rank would keep it."""
        if self.order or self._owner != (os.getpid(), get_ident()):
            return
        passed, worked = time.monotonic() - self._clocks[0], time.process_time() - self._clocks[1]
        if passed >= _WORK:
            self._rest(_REST * min(worked, 2 * max(0, passed - worked)))  # none while we have a core to ourselves

    def _rest(self, seconds: float) -> None:
        if select.select([self._agent], [], [], seconds)[0]:
            self._become_rank(None)
        self._clocks = time.monotonic(), time.process_time()

    def wait(self, unfit: str | None) -> dict[str, Any]:
        """Returns once this is a rank, with its order."""
        if not self.order:
            self._report(unfit)
            with _first_to_go():
                select.select([self._agent], [], [])
            self._become_rank(unfit)
        elif unfit:
            self._start_cold()
        return self.order

    def _report(self, unfit: str | None) -> None:
        if unfit:
            with contextlib.suppress(OSError):
                sockets.send(self._agent, {"type": "unfit", "reason": unfit}, [])

    def _become_rank(self, unfit: str | None) -> None:
        try:
            self.order, fds = sockets.receive(self._agent)
        except (EOFError, OSError):
            os.killpg(0, signal.SIGKILL)
        os.environ.__class__ = self._environ_class
        if stale := sorted(self._read & self.order["changed"].keys()):
            unfit = f"the import reads {stale[0]}, which is not known ahead of time"
            self._report(unfit)
        self._agent.close()
        processes.take_streams(fds)
        if unfit:
            self._start_cold()
        for fd, kept in self._printed.items():
            with open(kept, "rb") as file, open(fd, "wb", closefd=False) as stream:
                file.seek(0)
                stream.write(file.read())
        for name, value in self.order["changed"].items():
            if os.environ.get(name) == self._variables.get(name):  # else the import has set it
                os.environ.pop(name) if value is None else os.environ.update({name: value})

    def _start_cold(self) -> None:
        os.chdir(self.order["cwd"])
        os.execve(sys.executable, self.order["argv"], self.order["env"])


def _divert(fd: int, directory: str) -> int:
    """Into a file with no name, whose descriptor is returned."""
    path = f"{directory}/printed-{os.getpid()}"
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    os.dup2(file, fd)
    return file


@contextlib.contextmanager
def _first_to_go() -> Iterator[None]:
    """If memory runs out meanwhile, Linux kills this process rather than a rank."""
    score = None
    with contextlib.suppress(OSError), open(_OOM_SCORE, "r+b", 0) as file:
        before = file.read()
        file.write(b"1000")
        score = before
    yield
    if score:
        with open(_OOM_SCORE, "wb", 0) as file:
            file.write(score)
