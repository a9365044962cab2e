"""A process that imports modules once, and forks ranks that have them already."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import importlib.machinery
import os
import select
import signal
import socket
import sys
import time
import types

from clusterdash.helper import call, imports, sitecustomize
from clusterdash.system import processes, sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AGENT_FD = 3
# Forked ranks would all keep what an import has made of these. Lightning's import reads them.
_OF_A_RANK = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT")
_HEAD_START = 0.025  # for rank 0: a torch rank that finds its store not yet listening waits 0.5 s to try again


def main(argv: list[str]) -> None:
    """Arguments: what to import."""
    agent = socket.socket(fileno=os.dup(AGENT_FD))
    os.close(AGENT_FD)
    helper_directory, before = sys.path[0], dict(os.environ)
    environ_class, read = type(os.environ), imports.record_variables_read()
    if not (unfit := imports.own_code(argv, os.getcwd())):
        imports.load(argv, os.getcwd())
    os.environ.__class__ = environ_class
    can_fork = read.isdisjoint(_OF_A_RANK) and imports.can_fork()
    sockets.send(agent, {"type": "ready", "unfit": unfit or imports.why_not_keep(), "can_fork": can_fork}, [])
    order = serve(agent, {name: value for name, value in os.environ.items() if before.get(name) != value})
    run(order["argv"][2:], helper_directory)  # after the interpreter and -u


def run(arguments: list[str], helper_directory: str) -> None:
    """Run the rank's program, given its arguments to Python."""
    importlib.invalidate_caches()
    if "MASTER_PORT" in os.environ and os.environ.get("RANK", "0") != "0":
        time.sleep(_HEAD_START)
    if arguments[1:2] == ["call"] and os.path.dirname(arguments[0]) == helper_directory:
        sys.path[0] = helper_directory
        call.main(arguments[2:])
    _run_as_main(arguments)


def serve(agent: socket.socket, set_by_imports: dict[str, str]) -> dict[str, Any]:
    """Fork a rank for each order until the agent goes. Returns only in a rank, with its order."""
    wakeup, wakeup_end = os.pipe()
    os.set_blocking(wakeup_end, False)
    handlers = {number: signal.getsignal(number) for number in processes.RESET_SIGNALS}
    signal.set_wakeup_fd(wakeup_end, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    ranks: set[int] = set()
    with contextlib.suppress(EOFError, OSError):
        while True:
            if wakeup in select.select([agent.fileno(), wakeup], [], [])[0]:
                os.read(wakeup, 4096)
                for pid, status in processes.reap():
                    ranks.discard(pid)
                    sockets.send(agent, {"type": "exited", "pid": pid, "status": status}, [])
                continue
            order, fds = sockets.receive(agent)
            pid = processes.fork()
            if not pid:
                for fd in (agent.detach(), wakeup, wakeup_end):
                    os.close(fd)
                _become(order, fds, {**order["env"], **set_by_imports}, handlers)
                return dict(order)
            ranks.add(pid)
            for fd in fds:
                os.close(fd)
            sockets.send(agent, {"type": "forked", "pid": pid}, [])
    for pid in ranks:
        processes.send(-pid, signal.SIGKILL)
    os._exit(0)


def _become(order: dict[str, Any], fds: list[int], env: dict[str, str], handlers: dict[int, Any]) -> None:
    processes.become_rank(fds, order["cwd"])
    for number, handler in handlers.items():
        if handler is not None:
            signal.signal(number, handler)
    os.environ.clear()
    os.environ.update(env)
    if folder := os.environ.pop(sitecustomize.FOLDER, None):
        sitecustomize.install(folder)
    importlib.invalidate_caches()
    # Python's own `random` is seeded afresh by every fork; these are not.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()


def _run_as_main(arguments: list[str]) -> None:
    """What `python SCRIPT` or `python -m MODULE` does."""
    ours = vars(sys.modules["__main__"])
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    if "__mp_main__" in sys.modules:  # where multiprocessing looks for the classes in its workers' results
        sys.modules["__mp_main__"] = module
    vars(module)["__builtins__"] = builtins
    if "__annotations__" in ours:  # before Python 3.14
        vars(module)["__annotations__"] = {}
    sys.orig_argv = [sys.executable, "-u", *arguments]
    try:
        if arguments[0] == "-m":
            import runpy

            sys.argv, sys.path[0] = ["-m", *arguments[2:]], os.getcwd()
            runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
        else:
            path = os.path.join(os.getcwd(), arguments[0])
            sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.realpath(path))
            loader = importlib.machinery.SourceFileLoader("__main__", path)
            vars(module).update(__file__=path, __loader__=loader)
            if "__cached__" in ours:  # before Python 3.15
                vars(module)["__cached__"] = None
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        vars(sys).update(last_exc=error, last_value=error)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1 if isinstance(error, Exception) else 130)
