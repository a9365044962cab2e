"""What a job has written on a pod's own disk, outside its working directory and its volumes."""

from __future__ import annotations

import contextlib
import os

from clusterdash.system import pod

# Where programs install things and keep caches. So are hidden folders.
_PLACES = {"/etc", "/run", "/var/cache", "/var/lib", "/var/log", "/usr/bin", "/usr/lib", "/usr/share", pod.DIRECTORY}
_NAMES = (".", "__pycache__", "site-packages", "dist-packages", "clusterdash-", "torchinductor_")


def written() -> list[str]:
    """Paths from the root."""
    began = os.stat(pod.BEGAN).st_mtime_ns
    with open("/proc/self/mounts", errors="surrogateescape") as mounts:
        passed_over = _PLACES | {line.split()[1].replace("\\040", " ") for line in mounts}
    folders, found = ["/"], []
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.path in passed_over or entry.name.startswith(_NAMES):
                    continue
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.stat(follow_symlinks=False).st_ctime_ns > began:
                        found.append(entry.path[1:])
    return found
