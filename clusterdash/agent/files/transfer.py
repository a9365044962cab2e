"""Copying outputs and code from host to host, over TLS.

The receiver sends one line with the paths. For each, the sender answers with the size that was listed and that many
bytes, and then says whether the file was as listed throughout.
"""

from __future__ import annotations

import _thread
import contextlib
import json
import os
import socket
import threading
import zlib

from clusterdash.agent.files.outputs import Outputs
from clusterdash.errors import HostError
from clusterdash.system import tls
from clusterdash.system.directories import remove_directory
from clusterdash.system.sockets import bind_everywhere
from clusterdash.system.trees import OURS, PREVIOUS, RETIRED, folders_of, has_room, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from io import BufferedIOBase, BufferedReader

    from clusterdash.agent.files.copy import Copy
    from clusterdash.protocol import facts, orders

_BLOCK = 1 << 20
_HANDSHAKE, _PATIENCE = 5.0, 60.0
_PATIENCE_FOR_CODE = 3.0  # since the engine can send it instead
_MOST_STRANGERS = 128
_SPARE_ROOM = 1 << 30  # for the next checkpoint to begin


class Sender:
    """Serves only the files that `listed` has a size and time for, to those who show the run's certificate."""

    def __init__(
        self, full: Callable[[str], str], listed: Callable[[str], list[int] | None], certificate: str, key: str
    ) -> None:
        self._full, self._listed = full, listed
        self._context = tls.context(True, certificate, key, certificate)
        self._socket = bind_everywhere(0)
        self._socket.listen(socket.SOMAXCONN)
        self._socket.settimeout(0.2)
        self.port: int = self._socket.getsockname()[1]
        self._strangers = threading.Semaphore(_MOST_STRANGERS)
        self._open = True
        _thread.start_new_thread(self._accept, ())

    def close(self) -> None:
        self._open = False

    def _accept(self) -> None:
        with self._socket:
            while self._open:
                if self._strangers.acquire(timeout=0.2):
                    try:
                        _thread.start_new_thread(self._serve, self._socket.accept()[:1])
                    except (OSError, RuntimeError):
                        self._strangers.release()

    def _serve(self, plain: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), plain:
            try:
                plain.settimeout(_HANDSHAKE)
                connection = self._context.wrap_socket(plain, server_side=True)
            finally:
                self._strangers.release()
            connection.settimeout(_PATIENCE)
            with connection, connection.makefile("rb") as asked, connection.makefile("wb") as stream:
                for path in json.loads(asked.readline()):
                    self._send(stream, path)

    def _send(self, stream: BufferedIOBase, path: str) -> None:
        if not (listed := self._listed(path)) or stamp(full := self._full(path)) != listed:
            stream.write(b"-")
            return
        stream.write(b"+")
        with open(full, "rb", buffering=0) as file:
            left = listed[0]
            while left and self._open:
                block = file.read(min(left, _BLOCK)) or bytes(min(left, _BLOCK))
                stream.write(block)
                left -= len(block)
        if left:
            raise ConnectionAbortedError
        stream.write(b"+" if stamp(full) == listed else b"-")


@contextlib.contextmanager
def _ask(where: tuple[str, int], keys: Sequence[str], paths: list[str], patience: float) -> Iterator[BufferedReader]:
    """Gives a sender's answer."""
    certificate, key = keys
    plain = socket.create_connection(where, patience)
    with plain, tls.context(False, certificate, key, certificate).wrap_socket(plain) as connection:
        connection.sendall(json.dumps(paths).encode() + b"\n")
        with connection.makefile("rb") as stream:
            yield stream


def _read(stream: BufferedReader, size: int, cancelled: bool) -> bytes:
    if cancelled or len(data := stream.read(size)) < size:
        raise ConnectionError("the connection was closed")
    return data


def fetch_code(order: orders.SyncFetch, copy: Copy) -> list[str]:
    """Blocks. Returns the paths that the other host does not have as they were launched."""
    sizes: dict[str, int] = json.loads(zlib.decompress(order["data"]))
    missing = []
    with _ask((order["address"], order["port"]), order["certificate"], list(sizes), _PATIENCE_FOR_CODE) as stream:
        for path, size in sizes.items():
            if _read(stream, 1, copy.cancelled) == b"-":
                missing.append(path)
                continue
            blocks = (_read(stream, min(_BLOCK, size - at), copy.cancelled) for at in range(0, size, _BLOCK))
            if not copy.put_checked(path, blocks):
                missing.append(path)
            _read(stream, 1, copy.cancelled)  # whether it has changed meanwhile, which the digest tells better
    return missing


class Receiver:
    """No file gets its name until all are here, so a break leaves no checkpoint with parts missing."""

    def __init__(
        self,
        outputs_at: Callable[[str], Outputs],
        order: orders.FetchOutputs,
        tag: str,
        may_replace: Callable[[str], bool],
    ) -> None:
        self._may_replace = may_replace
        self._outputs_at, self._home, self._order = outputs_at, outputs_at(".").home, order
        self._plan: orders.Delivery = json.loads(zlib.decompress(order["data"]))
        self._drafts = f"{self._home}/{OURS}incoming-{tag}"
        self._arrived: list[tuple[str, facts.Output]] = []
        self.cancelled = False
        self.kept: list[str] = []  # where something else is in the way

    def run(self) -> None:
        """Blocks."""
        disk, needed = os.statvfs(self._home), sum(one["size"] for to in self._plan["sources"] for one in to["files"])
        if disk.f_blocks and needed + min(needed, _SPARE_ROOM) > disk.f_bavail * disk.f_frsize:
            raise HostError(f"{self._home} has no room for {needed >> 20:,} MiB")
        os.makedirs(self._drafts, exist_ok=True)
        try:
            for source in self._plan["sources"]:
                try:
                    self._fetch(source)
                except OSError as error:
                    raise HostError(f"from {source['host']}, port {source['port']}: {error}") from None
            self._install()
        finally:
            remove_directory(self._drafts)

    def _fetch(self, source: orders.Source) -> None:
        paths = [one["path"] for one in source["files"] if one["link"] is None]
        with _ask((source["address"], source["port"]), self._order["certificate"], paths, _PATIENCE) as stream:
            for one in source["files"]:
                draft = f"{self._drafts}/{os.urandom(8).hex()}"
                if one["link"] is not None:
                    os.symlink(one["link"], draft)
                elif not self._receive(stream, one, draft):
                    continue  # another run is writing it
                self._arrived.append((draft, one))

    def _receive(self, stream: BufferedReader, listed: facts.Output, draft: str) -> bool:
        if _read(stream, 1, self.cancelled) == b"-":
            return False
        with open(draft, "wb") as file:
            for offset in range(0, listed["size"], _BLOCK):
                file.write(_read(stream, min(_BLOCK, listed["size"] - offset), self.cancelled))
        os.chmod(draft, listed["mode"] & 0o777)
        os.utime(draft, ns=(listed["time"], listed["time"]))
        return _read(stream, 1, self.cancelled) == b"+"

    def _install(self) -> None:
        origins, removed = {}, []
        for path, listed in (*self._plan["remove"].items(), *self._plan["retire"].items()):
            if has_room(home := self._outputs_at(path).home, path) and stamp(full := f"{home}/{path}") == listed:
                if path in self._plan["retire"]:
                    os.makedirs(os.path.dirname(retired := f"{self._home}/{RETIRED}/{path}"), exist_ok=True)
                    os.replace(full, retired)
                else:
                    os.unlink(full)
                removed.append(path)
                with contextlib.suppress(OSError):
                    for folder in folders_of(path):
                        os.rmdir(f"{home}/{folder}")
        try:
            for draft, one in self._arrived:
                home = self._outputs_at(path := one["path"]).home
                if has_room(home, path) and self._make_way(home, path):
                    os.makedirs(os.path.dirname(f"{home}/{path}"), exist_ok=True)
                    os.replace(draft, f"{home}/{path}")
                    origins[path] = list(one["origin"] or ())
                else:
                    self.kept.append(path)
        finally:
            for outputs in set(map(self._outputs_at, (*origins, *removed))):
                outputs.note_copies(
                    {path: one for path, one in origins.items() if self._outputs_at(path) is outputs},
                    [path for path in removed if self._outputs_at(path) is outputs],
                )

    def _make_way(self, home: str, path: str) -> bool:
        found = stamp(full := f"{home}/{path}")
        if found and found == self._plan["set_aside"].get(path):
            os.replace(full, full + PREVIOUS)
            return True
        return found is None or found == self._plan["replace"].get(path) or self._may_replace(path)
