"""Starting processes, and finding every process that a run left. Never by name."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import fcntl
import os
import signal
import sys

from clusterdash.system.environment import which

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator, Sequence

TAG_VARIABLE = "CLUSTERDASH_AGENT"  # inherited by every descendant, so that even strays can be told as ours
RESET_SIGNALS = [
    getattr(signal, "SIG" + name)
    for name in ("HUP", "INT", "QUIT", "TERM", "PIPE", "CHLD", "USR1", "USR2", "XFSZ", "TTIN")
]
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

libc = ctypes.CDLL(None, use_errno=True)
_prctl = getattr(libc, "prctl", None)


def adopt_orphans() -> bool:
    """Have orphaned descendants become our children, where the system can do that."""
    return _prctl is not None and bool(_prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def has_children() -> bool:
    """Reaps nothing. True where the system cannot tell."""
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def handles(pid: int, number: int) -> bool:
    """Whether the process catches that signal, or blocks it to wait for it. True where the system cannot tell."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        masks = [int(line.split()[1], 16) for line in status if line.startswith((b"SigCgt:", b"SigBlk:"))]
        return not masks or any(mask >> (number - 1) & 1 for mask in masks)
    return True


def reap() -> Iterator[tuple[int, int]]:
    """The children that have exited, each with its status."""
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            yield found[0], os.waitstatus_to_exitcode(found[1])


def fork() -> int:
    """The child has signals blocked until `become_rank`: one sent sooner would be swallowed by our handlers."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2))
    pid = os.fork()
    if pid:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pid


def become_rank(fds: Sequence[int], cwd: str) -> None:
    """In a new child: a session of its own, default signals, and `fds` as descriptors 0, 1, 2..."""
    os.setsid()
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    signal.set_wakeup_fd(-1)
    for number in RESET_SIGNALS:
        _signal.signal(number, _signal.SIG_DFL)  # each page that a new child touches has to be copied
    take_streams(fds)
    os.chdir(cwd)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


def take_streams(fds: Sequence[int]) -> None:
    """Move `fds` to descriptors 0, 1, 2..."""
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD, len(fds)) for fd in fds]  # clear of the numbers that they will take
    for fd in set(fds):
        os.close(fd)
    for target, fd in enumerate(copies):
        os.dup2(fd, target)
        os.close(fd)


def spawn(
    argv: Sequence[str], env: dict[str, str], cwd: str, fds: Sequence[int], prepare: Callable[[], None] | None = None
) -> int:
    """Start a program. If it cannot be run, it says why on its stderr and exits as under a shell."""
    program = which(argv[0], env.get("PATH", os.defpath), cwd) or argv[0]
    if pid := fork():
        return pid
    status = 126
    try:
        become_rank(fds, cwd)
        if prepare:
            prepare()
        os.execve(program, list(argv), env)
    except (OSError, ValueError) as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        os.write(2, os.fsencode(f"clusterdash: cannot run {argv[0]}: {getattr(error, 'strerror', error)}\n"))
    finally:
        os._exit(status)


def send(pid: int, number: int) -> None:
    """Signal a process, or with a negative id its group, if it is still there."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def allow_open_files(needed: int) -> None:
    """Raise the soft limit, which on a Mac is 256, but only if we must: ranks inherit it."""
    if 0 <= os.sysconf("SC_OPEN_MAX") < needed:
        import resource

        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def belonging_to(tag: str, roots: Collection[int], seen: dict[int, int] | None = None) -> dict[int, int]:
    """The live processes that carry `tag` or descend from one that does or from `roots`, with their groups.

    `seen` is an earlier answer, whose processes count for as long as they are in the same group.
    """
    marker = f"{TAG_VARIABLE}={tag}".encode()
    children: dict[int, list[int]] = {}
    groups = {}
    pending = list(roots)
    for pid, parent, group, environment in table():
        children.setdefault(parent, []).append(pid)
        groups[pid] = group
        if marker in environment or (seen and seen.get(pid) == group):
            pending.append(pid)
    found = {}
    while pending:
        pid = pending.pop()
        if pid in groups and pid not in found:
            found[pid] = groups[pid]
            pending += children.get(pid, ())
    found.pop(os.getpid(), None)
    return found


def arguments(pid: int) -> list[str]:
    if _prctl:
        return os.fsdecode(_read(f"/proc/{pid}/cmdline")).split("\0")[:-1]
    return os.fsdecode(next((row[3] for row in table() if row[0] == pid), b"")).split()


def table() -> Iterator[tuple[int, int, int, bytes]]:
    """Every live process: its pid, parent, group and environment."""
    return _table_from_proc() if _prctl else _table_from_ps()


def _table_from_proc() -> Iterator[tuple[int, int, int, bytes]]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        stat = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        # A process whose first thread has ended shows as a zombie while its other threads live.
        if stat and (stat[0] != b"Z" or int(stat[17]) > 1):
            yield int(pid), int(stat[1]), int(stat[2]), _read(f"/proc/{pid}/environ")


def _table_from_ps() -> Iterator[tuple[int, int, int, bytes]]:
    import subprocess

    with_environment = "-E" if sys.platform == "darwin" else "e"
    command = ["/bin/ps", "-A", "-ww", with_environment, "-o", "pid=,ppid=,pgid=,stat=,command="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        listing = ps.communicate()[0]
    for fields in (line.split(None, 4) for line in listing.splitlines()):
        if len(fields) == 5 and b"".join(fields[:3]).isdigit() and fields[3][:1] != b"Z" and int(fields[0]) != ps.pid:
            yield int(fields[0]), int(fields[1]), int(fields[2]), fields[4]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
