"""The small files in which we keep notes and take locks. Several hosts may share them."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def project_path(project: str) -> str:
    """Of the project's copy. Its records lie beside it, under the same name with an ending."""
    data_home = os.environ.get("CLUSTERDASH_DATA_HOME") or os.environ.get("XDG_DATA_HOME")  # the first in a container
    return os.path.join(data_home or os.path.expanduser("~/.local/share"), "clusterdash", "sync", project)


def load(path: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError), open(path) as file:
        return dict(json.load(file))
    return {}


def save(path: str, notes: object) -> None:
    with open(f"{path}.{os.urandom(4).hex()}", "w") as draft:
        draft.write(json.dumps(notes))
    os.replace(draft.name, path)


def touch(path: str) -> int:
    """Returns the time by the disk's own clock, which is the one that files' times come from."""
    os.utime(path)
    return os.stat(path).st_mtime_ns


def lock(path: str, how: int = fcntl.LOCK_EX) -> int:
    """A descriptor, which holds the lock until it is closed. Raises BlockingIOError for LOCK_NB."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, how)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:
        pass  # some file systems have no locks
    return descriptor


@contextlib.contextmanager
def locked(path: str, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = lock(path, how)
    try:
        yield
    finally:
        os.close(descriptor)


def is_held(path: str) -> bool:
    with contextlib.suppress(BlockingIOError), locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True
