"""Sending folders of this machine to a host, as a tar stream on a connection of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
from collections.abc import Mapping

from clusterdash.errors import HostError
from clusterdash.fleet.link import Link
from clusterdash.system.trees import OURS
from clusterdash.transports.base import last_lines

_PATIENCE = 120.0  # with a connection that takes nothing
_DONE = b"unpacked"
_UNPACK = f"""\
import sys, tarfile
with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
    archive.extraction_filter = lambda member, path: member
    archive.chown = lambda *_: None
    archive.extractall("/")
print({_DONE.decode()!r})
"""
_WITH_ANY_PYTHON = 'for python in "$1" python3 python; do command -v "$python" >&2 && exec "$python" -I -c "$2"; done'


async def send(link: Link, folders: Mapping[str, str]) -> int:
    """`folders` has each one's place on the host. Returns the bytes sent. Raises HostError."""
    files = {
        os.path.join(folder, name): os.path.join(home, os.path.relpath(os.path.join(folder, name), root))
        for root, home in folders.items()
        for folder, inner, names in os.walk(root)
        for name in (*names, *(one for one in inner if os.path.islink(os.path.join(folder, one))))
        if not name.startswith(OURS)
    }
    if not files:
        return 0
    argv = ["/bin/sh", "-c", _WITH_ANY_PYTHON, "clusterdash", link.transport.settings.python, _UNPACK]
    connection = await link.transport.open(link.host, argv)
    try:
        with contextlib.suppress(OSError):
            if await asyncio.to_thread(_write, connection.socket, files):
                return sum(os.lstat(path).st_size for path in files)
    finally:
        with contextlib.suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)
        await connection.close(patience=1)
        connection.socket.close()
    raise HostError(f"the files of the pod before it could not be sent: {last_lines(connection.complaint())}")


def _write(line: socket.socket, files: Mapping[str, str]) -> bool:
    import tarfile

    line.settimeout(_PATIENCE)
    with line.makefile("wb") as stream, tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 18) as archive:
        for path, there in files.items():
            archive.add(path, there)
    line.shutdown(socket.SHUT_WR)
    with line.makefile("rb") as said:
        return said.readline().strip() == _DONE
