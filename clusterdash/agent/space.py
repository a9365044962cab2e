"""How much of a disk our logs and spools may take."""

from __future__ import annotations

import os

_RESERVE = 10 << 30
_CHECK_EVERY = 256 << 10


class DiskBudget:
    """Once a disk is down to its last tenth or its last 10 GiB, we never hold more than we leave free.

    So a flood of output stops well short of the room that checkpoints need, while a modest log
    goes on even on a disk that is nearly full.
    """

    def __init__(self, directory: str, used: int = 0) -> None:
        self._directory = directory
        self.used = used
        self._cleared = 0  # bytes that may be written before looking at the disk again

    def take(self, size: int) -> bool:
        if size > self._cleared:
            try:
                disk = os.statvfs(self._directory)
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
