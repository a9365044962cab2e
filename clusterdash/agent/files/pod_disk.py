"""What a job has written on a pod's own disk, outside its working directory and its volumes."""

from __future__ import annotations

import contextlib
import os
import re

from clusterdash.system import pod
from clusterdash.system.trees import ENVIRONMENT_MARKS

# Where programs install things and keep caches.
_PLACES = {"/etc", "/run", "/var/cache", "/var/lib", "/var/log", pod.BEGAN, pod.AGENT}
_PLACES |= {f"{top}/{name}" for top in ("/usr", "/usr/local") for name in ("bin", "sbin", "lib", "include", "share")}
_FOLDERS = (".", "__pycache__", "site-packages", "dist-packages", "torchinductor_")
_OURS = re.compile(r"/clusterdash(-|/agent-)[0-9a-f]{16}")  # an agent's directory, and its cache


def written(code: str) -> list[str]:
    """Paths from the root. `code` is the project's copy, beside which lie our records, and a job's ../out."""
    began = os.stat(pod.BEGAN).st_mtime_ns
    with open("/proc/self/mounts", errors="surrogateescape") as mounts:
        passed_over = _PLACES | {line.split()[1].replace("\\040", " ") for line in mounts} - {pod.DIRECTORY}
    # A hidden file there is a setting or a login, such as .netrc. Elsewhere it may be a checkpoint's .metadata.
    homes = {"/", "/root", os.path.expanduser("~")}
    folders, found = ["/"], []
    for folder in folders:
        if folder != "/" and any(os.path.exists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS):
            continue
        is_home = folder in homes or os.path.dirname(folder) == "/home"
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.path in passed_over or _OURS.search(entry.path) or (is_home and entry.name[0] == "."):
                    continue
                if f"{entry.path}.".startswith(f"{code}."):
                    continue
                with contextlib.suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * (not entry.name.startswith(_FOLDERS))
                    elif entry.stat(follow_symlinks=False).st_ctime_ns > began:
                        found.append(entry.path[1:])
    return found
