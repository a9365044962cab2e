"""The user's set-up line (`module load`, `conda activate`): run once, its environment kept for all ranks."""

from __future__ import annotations

import json
import os
import re
import socket
import sys

from clusterdash.agent.core import commands
from clusterdash.agent.core.loop import READ, Loop
from clusterdash.agent.probes import login
from clusterdash.errors import HostError
from clusterdash.system import processes
from clusterdash.system.environment import which

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.protocol import orders

# `module` and `conda` are shell functions, which a login shell or conda's hook defines.
# /etc/profile may set PATH afresh, and so drop what an image or an active environment had put first.
_SCRIPT = """
PATH=$(IFS=:; set -f; for entry in $2; do case :$PATH: in *:"$entry":*) ;; *) printf %s: "$entry" ;; esac; done)$PATH
case $CLUSTERDASH_SETUP in *conda*) command -v conda >/dev/null && eval "$(conda shell.posix hook)" ;; esac
clusterdash_python=$1 clusterdash_line=$CLUSTERDASH_SETUP
unset CLUSTERDASH_SETUP
set --
{ eval "$clusterdash_line"; } 3>&- || exit
exec "$clusterdash_python" -I -S -X utf8 -c 'import json, os; json.dump(dict(os.environ), open(3, "w"))'
"""


def set_up(
    loop: Loop, order: orders.SetUp, tag: str, succeed: Callable[[], None], fail: Callable[[HostError], None]
) -> None:
    ours, theirs = socket.socketpair()  # not a file: the environment may hold secrets
    ours.setblocking(False)
    received = bytearray()

    def read() -> None:
        try:
            while data := ours.recv(1 << 16):
                received.extend(data)
            loop.forget(ours.fileno())
        except BlockingIOError:
            return

    def done(status: int, output: str) -> None:
        read()
        loop.close(ours.detach())
        if status or not received:
            output = re.sub(r"(?m)^setup: (eval: )?line \d+: ", "", output)  # a line of _SCRIPT, not of the user's
            last_lines = "; ".join([line for line in output.splitlines() if line.strip()][-3:])
            fail(HostError(f"the set-up line ended with status {status}: {last_lines}".rstrip(": "), "Fix --setup"))
            return
        if not order["is_trial"]:
            os.environ.clear()
            os.environ.update(json.loads(received))
        succeed()

    cwd = os.path.expanduser(order["cwd"])
    reads_profile_again = login.before and os.environ.get("SHELL", "").endswith("bash")
    env = {
        **(login.before if reads_profile_again else os.environ),
        "CLUSTERDASH_SETUP": order["line"],
        processes.TAG_VARIABLE: tag,
    }
    shell = which("bash", env.get("PATH", os.defpath), "/") or "/bin/sh"
    with theirs:
        argv = [shell, "-l", "-c", _SCRIPT, "setup", sys.executable, env.get("PATH", "")]
        commands.run(loop, argv, env, cwd if os.path.isdir(cwd) else "/", done, [theirs.fileno()])
    loop.watch(ours.fileno(), READ, read)
