"""Disks: how much of one our logs may take, and whether two hosts share a directory."""

from __future__ import annotations

import contextlib
import os

_RESERVE = 10 << 30
_PUNCH_HOLE = 3  # with FALLOC_FL_KEEP_SIZE
_CHECK_EVERY = 256 << 10
# Network file systems, by whether all clients see the same inode numbers.
_NUMBERED_ALIKE = ("nfs", "lustre", "gpfs", "ceph", "beegfs", "wekafs", "panfs", "fuse.glusterfs", "fuse.juicefs")
_ALSO_SHARED = ("cifs", "smb", "fuse.sshfs", "fuse.gcsfuse", "fuse.s3fs", "fuse.mfs", "fuse.ceph")


class DiskBudget:
    """Once a disk is down to its last tenth or its last 10 GiB, we never hold more than we leave free.

    So a flood of output stops well short of the room that checkpoints need, while a modest log
    goes on even on a disk that is nearly full.
    """

    def __init__(self, place: str | int, used: int = 0) -> None:
        """`place` is a path or a descriptor on the disk."""
        self._place = place
        self.used = used
        self._cleared = 0  # bytes that may be written before looking at the disk again

    def take(self, size: int) -> bool:
        if size > self._cleared:
            try:
                disk = os.statvfs(self._place)
            except OSError:
                return False
            free, reserve = disk.f_bavail * disk.f_frsize, max(disk.f_blocks * disk.f_frsize // 10, _RESERVE)
            known = 0 < disk.f_blocks >= disk.f_bavail  # some report no size, and on a Mac a huge one wraps round
            room = max(free - reserve, (free - self.used) // 2) if known else size
            if size > room:
                return False
            self._cleared = min(room, max(size, _CHECK_EVERY))
        self._cleared -= size
        self.used += size
        return True


def free_start(fd: int, size: int) -> bool:
    """Give back the space of a file's first bytes, where the system can."""
    import ctypes

    fallocate = getattr(ctypes.CDLL(None), "fallocate", None)
    return bool(fallocate and not fallocate(fd, _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(size)))


def directory_identity(path: str) -> str:
    """Equal on hosts that see the same directory there. In doubt it differs, which only makes the user say so."""
    status, real = os.stat(path), os.path.realpath(path)
    machine, kind, inside = os.uname().nodename, "", ""
    with (
        contextlib.suppress(OSError),
        open("/proc/sys/kernel/random/boot_id") as boot,
        open("/proc/self/mountinfo") as mounts,
    ):
        machine = boot.read().strip()
        longest = -1
        for fields in map(str.split, mounts):
            # A bind mount, as in a container, has a root inside the file system.
            root, point = (field.replace("\\040", " ").rstrip("/") for field in fields[3:5])
            if (real + "/").startswith(point + "/") and len(point) >= longest:
                kind, inside, longest = fields[fields.index("-") + 1], root + real[len(point) :], len(point)
    if kind.startswith(_NUMBERED_ALIKE):
        return f"{kind.rstrip('4')} {inside} {status.st_ino}"
    return f"{kind} {real}" if kind.startswith(_ALSO_SHARED) else f"{machine} {status.st_dev} {status.st_ino}"
