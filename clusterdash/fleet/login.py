"""Logging in to a host and starting one of our programs there, with words for all that can go wrong."""

from __future__ import annotations

import asyncio
import contextlib
import os
import zlib
from collections.abc import Mapping, Sequence

from clusterdash.fleet import bootstrap
from clusterdash.hosts.model import Host
from clusterdash.protocol import wire
from clusterdash.providers.base import Provider
from clusterdash.transports.base import Connection, Refusal, Refused

_BUFFER = 1 << 20
_KEPT_PATIENCE = 2.0
_BUSY_RETRIES = (0.2, 0.5, 1.0, 2.0)

Frame = tuple[int, int, bytes]


class Session:
    """The frames of one connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self.writer = reader, writer
        self._decoder = wire.Decoder()
        self._frames: list[Frame] = []
        self._unpacker, self._unpacked = zlib.decompressobj(), wire.Decoder()
        self.greeting: wire.Message = {}  # the program's first message

    def unpack(self, frame: Frame) -> list[Frame]:
        if frame[0] != wire.PACKED:
            return [frame]
        try:
            return self._unpacked.feed(self._unpacker.decompress(frame[2]))
        except zlib.error as error:
            raise wire.ProtocolError(str(error)) from None

    async def frames(self) -> list[Frame]:
        """What has arrived. Empty if that is only part of a frame, which is a sign of life all the same."""
        frames, self._frames = self._frames, []
        if frames:
            return frames
        data = await self._reader.read(_BUFFER)
        if not data:
            raise EOFError
        return self._decoder.feed(data)

    async def message(self, patience: float | None = None) -> wire.Message:
        """The next one. `patience` limits each silence, not the whole wait."""
        while not (frames := await asyncio.wait_for(self.frames(), patience)):
            pass
        self._frames = frames[1:]
        return wire.read_message(frames[0][2])


class Login:
    """One connection to a host at a time."""

    def __init__(self, provider: Provider, host: Host, program: bootstrap.Program = "core") -> None:
        self._provider, self._host, self._program = provider, host, program
        self.transport = provider.transport(host)
        self.machine: str | None = None  # its real name, if the provider chose it
        self.may_have_started = False  # the program was sent, on a connection that then failed
        self._python = host.python or provider.settings.python
        self._connection: Connection | None = None
        self._session: Session | None = None

    async def open(self, settings: Mapping[str, object], requests: Sequence[wire.Message] = ()) -> Session:
        """Over a kept connection if that answers, and trying again while the server is busy. Raises Refused."""
        if self.transport.reuses(self._host):
            try:
                return await self.open_once(settings, requests, patience=_KEPT_PATIENCE)
            except Refused:
                self.transport.discard(self._host)
        for delay in _BUSY_RETRIES:
            try:
                return await self.open_once(settings, requests)
            except Refused as error:
                if not error.refusal.busy:
                    raise
                await asyncio.sleep(delay)
        return await self.open_once(settings, requests)

    async def open_once(
        self,
        settings: Mapping[str, object],
        requests: Sequence[wire.Message] = (),
        fresh: bool = False,
        patience: float | None = None,
    ) -> Session:
        host, timeout, sent = self._host, self._provider.settings.connect_timeout, False
        # Not the keys of --via; nor when returning, since a script that arrives late would displace a good connection.
        early = self._program == "core" and not settings["returning"]
        try:
            self.machine = await (self._provider.find_again if fresh else self._provider.acquire)(host)
            async with await self.transport.gate(host):
                connection = self._connection = await self.transport.open(host, bootstrap.ARGV, fresh=fresh)
                reader, writer = await asyncio.open_unix_connection(sock=connection.socket, limit=_BUFFER)
                session = self._session = Session(reader, writer)
                writer.write(os.fsencode(self._script(settings, requests, early)))
                line = await asyncio.wait_for(bootstrap.read_line(reader), patience or timeout)
            while not line.startswith(bootstrap.PYTHON_IS_UP):
                self._provider.hear(host, line)
                line = await asyncio.wait_for(bootstrap.read_line(reader), timeout)
            sent = True
            await asyncio.wait_for(bootstrap.send(reader, writer, line, settings, early, self.transport), timeout)
            session.greeting = await asyncio.wait_for(session.message(), timeout)
        except BaseException as error:
            refusal = await self.explain(error)
            self.may_have_started |= sent and refusal is not None  # if it is we who hang up, it leaves by itself
            raise Refused(refusal) if refusal else error from None
        return session

    def _script(self, settings: Mapping[str, object], requests: Sequence[wire.Message], early: bool) -> str:
        requests = () if self._provider.shows_script else requests
        script = bootstrap.script(self._python, self._program, settings if early else None, requests)
        if self._program == "via":
            return script
        return self._provider.around(script, self._host, str(settings["tag"]), bool(settings["returning"]))

    async def hang_up(self, patience: float = 0) -> None:
        session, connection, self._session, self._connection = self._session, self._connection, None, None
        if connection:
            with contextlib.suppress(OSError):
                connection.socket.shutdown(2)
            await connection.close(patience)
        if session:
            session.writer.transport.abort()

    async def explain(self, error: BaseException) -> Refusal | None:
        """Close a connection that has failed. None if `error` is not the host's doing."""
        connection, ended = self._connection, isinstance(error, EOFError | ConnectionError)
        await self.hang_up(patience=2 if ended else 0)
        if isinstance(error, FileNotFoundError):
            remedy = "Use --transport paramiko, which needs none" if error.filename == "ssh" else "Check --transport"
            return Refusal(f"this machine has no program {error.filename}", remedy, final=True)
        if isinstance(error, bootstrap.NoPython) and self._program == "core" and self._provider.settings.image:
            where = "on its PATH" if self._python == "python3" else f"at {self._python} or on its PATH"
            reason = f"the image {self._provider.settings.image} has no Python 3.9 or later {where}"
            return Refusal(reason, "Use another image, or name its Python with --python")
        if isinstance(error, bootstrap.NoPython):
            return Refusal(f"there is no Python 3.9 or later at {self._python} or on PATH", "Use --python")
        if isinstance(error, asyncio.TimeoutError):
            reason = f"no answer within {self._provider.settings.connect_timeout:g} s"
            return Refusal(reason, "Check that it is up and that its login asks nothing, or raise --connect-timeout")
        if isinstance(error, wire.ProtocolError | asyncio.LimitOverrunError):
            remedy = "Keep its shell start-up files quiet, and ask for no terminal (-t)"
            return Refusal("its login keeps printing", remedy)
        if ended and connection:
            return self.transport.explain(self._host, connection.complaint())
        return Refusal(str(error)) if isinstance(error, OSError) else None
