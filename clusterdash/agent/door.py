"""The agent's private directory, and the Unix socket in it by which later connections find the agent."""

from __future__ import annotations

import contextlib
import json
import os
import socket

from clusterdash.agent import wire
from clusterdash.agent.loop import READ, Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SOCKET_NAME = "socket"


# Not $TMPDIR: a later login must find the same place, its path must fit a socket's, and mpirun splits at spaces.
PARENTS = ("/tmp", "/var/tmp", "/dev/shm")


def agent_tag(token: str, order: int) -> str:
    """Names a host's agent within a run: its directory, and the mark on its processes."""
    return f"{token}-{order:04}"


def make_directory(tag: str) -> str:
    """A new directory that only this user can enter."""
    for parent in PARENTS:
        path = os.path.join(parent, f"clusterdash-{tag}")
        with contextlib.suppress(OSError):
            os.mkdir(path, 0o700)
            return path
    raise OSError("cannot create a directory in /tmp. Free some room there")


def find_directory(tag: str) -> str | None:
    for parent in PARENTS:
        path = os.path.join(parent, f"clusterdash-{tag}")
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if status.st_uid == os.getuid() and status.st_mode & 0o170077 == 0o040000:
                return path
    return None


def remove_directory(path: str) -> None:
    """Like shutil.rmtree, which costs more to import than the rest of an agent's exit."""
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                remove_directory(entry.path)
            else:
                os.unlink(entry.path)
        os.rmdir(path)


def listen(directory: str) -> socket.socket:
    server = socket.socket(socket.AF_UNIX)
    path = os.path.join(directory, SOCKET_NAME)
    server.bind(path)
    os.chmod(path, 0o600)
    server.listen(socket.SOMAXCONN)
    return server


def send(sock: socket.socket, message: wire.Message, fds: list[int]) -> None:
    data = json.dumps(message).encode()
    socket.send_fds(sock, [len(data).to_bytes(4, "big")], fds)
    sock.sendall(data)


def receive(sock: socket.socket) -> tuple[wire.Message, list[int]]:
    """One message and the descriptors that came with it. Raises EOFError once the peer has gone."""
    prefix, fds, _, _ = socket.recv_fds(sock, 4, 8)
    data, length = b"", int.from_bytes(prefix, "big")
    while len(data) < length and (more := sock.recv(length - len(data))):
        data += more
    if len(prefix) < 4 or len(data) < length:
        raise EOFError
    return json.loads(data), fds


def knock(directory: str, message: wire.Message, fds: list[int]) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(os.path.join(directory, SOCKET_NAME))
    send(sock, message, fds)
    return sock


def serve(loop: Loop, directory: str, on_visit: Callable[[socket.socket, wire.Message, list[int]], None]) -> None:
    server = listen(directory)

    def accept() -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):
            visitor = server.accept()[0]
            visitor.settimeout(2)  # visitors are our own processes, and speak at once
            on_visit(visitor, *receive(visitor))

    loop.watch(server.fileno(), READ, accept)
