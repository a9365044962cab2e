"""A login to the engine's host, with the gateway at its far end."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping

from clusterdash.errors import HostError
from clusterdash.fleet import bundle
from clusterdash.fleet.login import Login, Session
from clusterdash.hosts.model import Host
from clusterdash.protocol import wire
from clusterdash.providers.base import Provider
from clusterdash.transports.base import Refused

_SILENCE = 8.0
_NOT_SENT = ("__pycache__", "api", "cli", "console", "demo", "themes", "top", "tui")


class GatewayRefusal(HostError):
    """Trying again would not help."""


class Line:
    def __init__(self, session: Session) -> None:
        self._session = session

    def send(self, message: Mapping[str, object]) -> None:
        if not self._session.writer.is_closing():
            self._session.writer.write(wire.message_frame(message))

    def send_file(self, name: str, data: bytes, is_content: bool = False) -> None:
        for at in range(0, len(data) or 1, wire.FILE_PIECE):
            piece, is_last = zlib.compress(data[at : at + wire.FILE_PIECE], 3), at + wire.FILE_PIECE >= len(data)
            self.send({"type": "file", "name": name, "is_content": is_content, "is_last": is_last, "data": piece})

    async def receive(self) -> wire.Message:
        while (message := await self._session.message(_SILENCE))["type"] == "alive":
            pass
        if message["type"] == "refusal":
            raise GatewayRefusal(message["text"])
        return message

    async def ask(self, message: Mapping[str, object]) -> wire.Message:
        self.send(message)
        return await self.receive()


@contextlib.asynccontextmanager
async def connect(provider: Provider, host: Host, fresh: bool = False) -> AsyncIterator[Line]:
    """Raises Refused, also if the connection breaks later."""
    login, order = (
        Login(provider, host, "via"),
        {"type": "gateway", "digest": _digest(), "submits": provider.settings.submits},
    )
    session = await (login.open_once(order, fresh=True) if fresh else login.open(order))
    try:
        if session.greeting["type"] == "send_program":
            session.writer.write(b"%d\n%s" % (len(archive := _archive()), archive))
            await session.message(4 * provider.settings.connect_timeout)
        yield Line(session)
    except (EOFError, ConnectionError, asyncio.TimeoutError, wire.ProtocolError) as error:
        refusal = await login.explain(error)
        assert refusal
        raise Refused(
            refusal._replace(reason="it stopped answering", remedy="")
            if isinstance(error, asyncio.TimeoutError)
            else refusal
        ) from None
    finally:
        await login.hang_up(patience=0.5)


@functools.cache
def _program() -> dict[str, bytes]:
    """All that the engine imports. PyYAML does without its compiled part."""
    yaml = importlib.util.find_spec("yaml")
    assert yaml and yaml.origin
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return dict(
        sorted([*_files(ours), *_files(os.path.dirname(yaml.origin)), ("pynvml.py", bundle.sources()["pynvml"][1])])
    )


def _files(package: str) -> Iterator[tuple[str, bytes]]:
    for folder, folders, names in os.walk(package):
        folders[:] = set(folders) - set(_NOT_SENT)
        for path in (os.path.join(folder, name) for name in names if name.endswith((".py", ".yaml"))):
            with open(path, "rb") as file:
                yield os.path.relpath(path, os.path.dirname(package)), file.read()


@functools.cache
def _digest() -> str:
    return hashlib.sha256(b"\0".join(name.encode() + data for name, data in _program().items())).hexdigest()[:16]


def _archive() -> bytes:
    import tarfile

    with io.BytesIO() as archive:
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=6) as files:
            for name, data in _program().items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                files.addfile(entry, io.BytesIO(data))
        return archive.getvalue()
