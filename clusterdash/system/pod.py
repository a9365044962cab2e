"""The first process of a Kubernetes pod, and how the agent in that pod talks to it."""

from __future__ import annotations

import contextlib
import os
import signal
import time

VARIABLE, DIRECTORY = "CLUSTERDASH_POD", "/clusterdash"  # the variable names the directory, which is a volume
BEGAN = f"{DIRECTORY}/began"  # an empty file, as old as the container
AGENT = f"{DIRECTORY}/agent"  # holds its pid
UNUSED = "unused"  # the last message of a pod that has ended itself
EXPIRED = "its pod has ended itself, since no engine came for too long (--pod-keep)"
SAY_COPIED = "kill -HUP 1"
_KEEP_WITHOUT_RANKS = 600
_SIGNAL_EVERY = 2.0
# A shell reaps orphans while it waits. SIGUSR1 says that the pod is in use, and SIGUSR2 that it has had ranks too.
# An eviction signals only this process. It tells the agent, and stays until the pod's files are copied.
# Kubernetes leaves $((...)) alone, since it names no variable.
_SCRIPT = f"""\
trap 'idle=0' USR1
trap 'idle=0 limit=$2' USR2
trap 'read agent <{AGENT} && kill $agent || exit 0; evicted=1' TERM
trap '[ $evicted = 0 ] || {{ sleep 0.3; exit 0; }}' HUP
idle=0 limit=$1 evicted=0
: >{BEGAN}
while [ $idle -le $limit ]; do sleep 3 & wait $! && idle=$((idle + 3)); done
echo {UNUSED} >/dev/termination-log
"""


def command(keep: float) -> list[str]:
    """It ends, and so frees the pod's GPUs, after `keep` seconds with neither ranks nor an engine."""
    return ["/bin/sh", "-c", _SCRIPT, "pod", str(min(int(keep), _KEEP_WITHOUT_RANKS)), str(int(keep))]


class FirstProcess:
    """Outside our pods, its methods do nothing."""

    def __init__(self) -> None:
        self._directory = os.environ.get(VARIABLE)
        self._signalled_at, self._has_had_ranks = 0.0, False

    def pass_on_eviction(self) -> None:
        """To this process, as SIGTERM."""
        if self._directory:
            with contextlib.suppress(OSError), open(f"{self._directory}/agent", "w") as file:
                file.write(f"{os.getpid()}\n")

    def keep_pod(self, has_had_ranks: bool) -> None:
        is_due = has_had_ranks > self._has_had_ranks or time.monotonic() > self._signalled_at + _SIGNAL_EVERY
        if self._directory and is_due:
            self._signalled_at, self._has_had_ranks = time.monotonic(), has_had_ranks
            with contextlib.suppress(OSError):
                os.kill(1, signal.SIGUSR2 if has_had_ranks else signal.SIGUSR1)
