"""Unpacking our program on the engine's host, once for each version, and running its gateway."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from clusterdash.errors import HostError
from clusterdash.protocol import wire
from clusterdash.system.environment import which

_UNUSED_FOR = 7 * 24 * 3600
_CODE = "import sys; sys.path.append(sys.argv[1]); from clusterdash.engine.via.gateway import main; main(sys.argv[2])"


def start_gateway(digest: str, submits: bool) -> None:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    root, python = os.path.join(state, "clusterdash", "via"), _python()
    program = os.path.join(root, "programs", digest)
    if not os.path.isdir(program):
        try:
            os.makedirs(root, mode=0o700, exist_ok=True)
            os.makedirs(os.path.dirname(program), exist_ok=True)
        except OSError as error:
            raise HostError(f"cannot keep runs in {root}: {error.strerror}", "Set XDG_STATE_HOME there") from None
        os.write(1, wire.message_frame({"type": "send_program"}))
        _unpack(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())), program)
        _remove_unused(root)
    with contextlib.suppress(OSError):
        os.utime(program)
    if submits:
        os.makedirs(os.path.join(root, "slurm"), exist_ok=True)
    if os.path.isdir(os.path.join(root, "slurm")):  # its programs, and all that a job inherits, come with a login
        from clusterdash.agent.probes.login import log_in, log_out

        log_in()
        log_out()
    os.execv(python, [python, "-I", "-S", "-X", "utf8", "-X", "clusterdash-gateway", "-c", _CODE, program, root])


def _remove_unused(root: str) -> None:
    """Other versions, unless a live run may need one."""
    import shutil

    live = os.path.join(root, "runs", ".live")
    with contextlib.suppress(OSError):
        for entry in () if os.path.isdir(live) and os.listdir(live) else os.scandir(os.path.join(root, "programs")):
            if entry.stat().st_mtime < time.time() - _UNUSED_FOR:
                shutil.rmtree(entry.path)


def _python() -> str:
    if sys.version_info[:2] > (3, 9):
        return sys.executable
    path = os.environ.get("PATH", os.defpath) + ":/opt/homebrew/bin:/usr/local/bin"
    if found := next(filter(None, (which(f"python3.{minor}", path, "/") for minor in range(20, 9, -1))), None):
        return found
    raise HostError("the engine needs Python 3.10 or later, and there is none", "Use --python, or another host")


def _unpack(archive: bytes, program: str) -> None:
    import io
    import shutil
    import tarfile

    unfinished = f"{program}.{os.getpid()}"
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(unfinished)
        os.rename(unfinished, program)
    except OSError:
        if not os.path.isdir(program):  # else another launch was quicker
            raise
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
