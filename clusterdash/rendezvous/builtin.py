"""A client of the built-in store."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
from typing import Any

from clusterdash.errors import ClusterdashError
from clusterdash.job.environment import SECRET_VARIABLE
from clusterdash.job.values import Endpoint
from clusterdash.rendezvous.channel import Channel, WrongSecret, secret_path
from clusterdash.rendezvous.store import Entry, Store, Unreachable
from clusterdash.tasks import spawn


class BuiltinStore(Store):
    def __init__(self, endpoint: Endpoint, prefix: str, ttl: float, secret: bytes) -> None:
        super().__init__(prefix, ttl)
        self._endpoint, self.secret = endpoint, secret
        self._lease = os.urandom(8).hex()
        self._ids = itertools.count()
        self._answers: dict[int, asyncio.Future[bool]] = {}
        self._channel: Channel | None = None
        self._listening: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        try:
            streams = await asyncio.wait_for(
                asyncio.open_connection(self._endpoint.host, self._endpoint.port), self.ttl
            )
            channel = Channel(*streams, is_server=False)
            await asyncio.wait_for(channel.shake_hands(self.secret), self.ttl)
        except (OSError, EOFError, asyncio.TimeoutError) as error:
            raise Unreachable(str(error) or "it does not answer") from None
        except WrongSecret:
            raise ClusterdashError(
                f"the launcher at {self._endpoint} has another secret. Copy its file to "
                f"{secret_path(os.environ)} on this host, or set {SECRET_VARIABLE} to the same value on all hosts."
            ) from None
        self._channel = channel
        self._listening = spawn(self._listen(channel))
        await self._ask("watch", prefix=self.prefix)

    async def renew(self) -> None:
        await self._ask("renew", ttl=self.ttl)

    async def revoke(self) -> None:
        await self._ask("revoke")

    async def compare_and_set(self, key: str, value: str, token: int, *, leased: bool = False) -> bool:
        return await self._ask("set", key=self.prefix + key, value=value, token=token, leased=leased)

    def hang_up(self) -> None:
        if self._channel:
            self._channel.writer.transport.abort()
        self._channel = None
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(Unreachable("the connection was lost"))

    async def _ask(self, kind: str, **fields: Any) -> bool:
        if not self._channel:
            raise Unreachable("the connection was lost")
        number = next(self._ids)
        self._answers[number] = asyncio.get_running_loop().create_future()
        self._channel.send({"type": kind, "id": number, "lease": self._lease, **fields})
        try:
            return await asyncio.wait_for(self._answers[number], self.ttl / 2)
        except asyncio.TimeoutError:
            raise Unreachable("it does not answer") from None
        finally:
            del self._answers[number]

    async def _listen(self, channel: Channel) -> None:
        skip = len(self.prefix)
        with contextlib.suppress(OSError, EOFError):
            while True:
                message = await channel.receive()
                if "id" in message:
                    if (answer := self._answers.get(message["id"])) and not answer.done():
                        answer.set_result(message["result"])
                    continue
                if "all" in message:
                    self.entries = {key[skip:]: Entry(*entry) for key, entry in message["all"].items()}
                elif message["entry"]:
                    self.entries[message["key"][skip:]] = Entry(*message["entry"])
                else:
                    self.entries.pop(message["key"][skip:], None)
                self.on_change()
        if channel is self._channel:
            self.hang_up()
