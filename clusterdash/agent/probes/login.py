"""The login environment. sshd runs a command without reading ~/.profile, where people extend their PATH."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time

from clusterdash.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_PATIENCE = 10.0
_START, _END = b"clusterdash-login\n", b"clusterdash-end\n"
# On stdin, since csh takes no other option with -l. `exec` skips ~/.bash_logout, which may end an ssh agent.
# The empty lines are for a profile that reads some.
_SCRIPT = b"\n" * 8 + b"echo %s; /usr/bin/env -0; echo %s; exec /bin/sh -c :\n" % (_START[:-1], _END[:-1])
_THE_SHELLS_OWN = (b"_", b"SHLVL", b"PWD", b"OLDPWD")

before: dict[str, str] = {}  # our variables as they were, once we have logged in
_own_ssh_agent: list[int] = []


def log_in() -> str:
    """Add a login shell's variables to ours. Returns what went wrong, if the user should know."""
    shell, began = os.environ.get("SHELL") or "/bin/sh", time.time()
    try:
        output = _run(shell)
    except OSError:
        output = b""
    if _END not in output:
        return f"`{shell} -l` failed or took over {_PATIENCE:g} s, so ranks lack the variables that its profile sets"
    listing = output.partition(_START)[2].rpartition(b"\0")[0]
    found = dict(entry.split(b"=", 1) for entry in listing.split(b"\0") if b"=" in entry[1:])
    # /etc/profile may set PATH afresh, and so drop what ~/.bashrc had put first.
    path = found.get(b"PATH", b"").split(b":")
    dropped = [entry for entry in os.environb.get(b"PATH", b"").split(b":") if entry not in path]
    found[b"PATH"] = b":".join(filter(None, dropped + path))
    before.update(os.environ)
    with contextlib.suppress(OSError, ValueError):  # one that keychain shares among logins is older than this one
        if os.stat(found.get(b"SSH_AUTH_SOCK", b"")).st_mtime >= began - 0.02:
            _own_ssh_agent.append(int(found.get(b"SSH_AGENT_PID", b"")))
    os.environb.update({name: value for name, value in found.items() if name not in _THE_SHELLS_OWN})
    return ""


def redirect(moved: Callable[[str], str]) -> None:
    """Have an active Python environment's variables name its new place."""
    for variables in (os.environ, before):
        for name in variables.keys() & {"PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}:
            variables[name] = moved(variables[name])


def log_out() -> None:
    """`eval $(ssh-agent)` in a profile would leave one behind at every launch."""
    for pid in _own_ssh_agent:
        if os.path.basename("".join(processes.arguments(pid)[:1])) == "ssh-agent":
            processes.send(pid, signal.SIGTERM)


def _run(shell: str) -> bytes:
    (stdin, feed), (answer, stdout) = os.pipe(), os.pipe()
    os.write(feed, _SCRIPT)
    os.close(feed)
    streams = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate((stdin, stdout, stdout))]
    output, deadline = b"", time.monotonic() + _PATIENCE
    try:
        try:
            pid = os.posix_spawn(shell, [shell, "-l"], os.environ, file_actions=streams, setpgroup=0)
        finally:
            os.close(stdin)
            os.close(stdout)
        # Not until the pipe closes: a daemon that the profile starts may hold it.
        while _END not in output and select.select([answer], [], [], max(0, deadline - time.monotonic()))[0]:
            if not (more := os.read(answer, 1 << 16)) or time.monotonic() > deadline:
                break
            output = output[-(4 << 20) :] + more
    finally:
        os.close(answer)
    if _END not in output:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return output
