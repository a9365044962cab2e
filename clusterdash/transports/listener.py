"""Under --via: TLS to the listeners that the launching machine has started, so that the engine needs no login."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import socket
import ssl
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.listeners import Listeners
from clusterdash.hosts.model import Host
from clusterdash.system import tls
from clusterdash.system.relay import relay
from clusterdash.transports.base import Connection, Prompter, Refusal, Refused, Transport

if TYPE_CHECKING:
    from clusterdash.protocol.via import Address

T = TypeVar("T")
_DIAL_PATIENCE = 8.0
_NEEDS_LOGIN = "To start a new one, run `clusterdash attach` on your machine"


class Listener(Transport):
    skips_profile = True

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None = None) -> None:
        super().__init__(settings, prompter)
        assert settings.listeners
        self.listeners = Listeners(settings.listeners)
        keys, engine_key = self.listeners.keys()
        self._context = tls.context(False, keys["engine_certificate"], engine_key, keys["listener_certificate"])

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        return await self.call(await self._address_of(host), {"type": "run", "argv": argv})

    async def dismiss(self, host: Host, patience: float) -> bool:
        """End its listener. False if one may be left."""
        if "address" not in (found := self.listeners.find(host) or {}):
            return True
        with contextlib.suppress(Refused, asyncio.TimeoutError):
            connection = await asyncio.wait_for(self.call(found["address"], {"type": "quit"}), patience)
            with connection.socket:
                await connection.close(patience)
            return True
        return False

    async def call(self, address: Address, request: Mapping[str, object]) -> Connection:
        """By whichever of its addresses answers first. Raises Refused."""
        ips = (
            ["127.0.0.1"]
            if address["hostname"] == os.uname().nodename and not self._is_elsewhere(address)
            else address["ips"]
        )
        attempts = [asyncio.ensure_future(self._dial(ip, address)) for ip in ips]
        refused = False
        try:
            for next_done in asyncio.as_completed(attempts, timeout=_DIAL_PATIENCE):
                try:
                    secure = await next_done
                    await _when_ready(secure, functools.partial(secure.send, json.dumps(request).encode()))
                    return _Relayed(secure)
                except (OSError, ValueError, asyncio.TimeoutError) as error:
                    refused |= isinstance(error, ConnectionRefusedError)
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(lambda done: done.cancelled() or done.exception())
        where = f"its listener does not answer {os.uname().nodename} on port {address['port']}"
        gone = "If the host has restarted, run `clusterdash attach` on your machine. " * refused
        raise Refused(Refusal(where, f"{gone}A firewall between the two must be open"))

    async def _address_of(self, host: Host) -> Address:
        """At a launch, the login that starts its listener may still be under way."""
        deadline = asyncio.get_running_loop().time() + 2 * self.settings.connect_timeout
        while not (found := self.listeners.find(host)):
            if asyncio.get_running_loop().time() > deadline:
                raise Refused(Refusal("it has no listener", _NEEDS_LOGIN))
            await asyncio.sleep(0.03)
        if "address" not in found:
            raise Refused(Refusal(*found["refusal"]))
        return found["address"]

    @staticmethod
    def _is_elsewhere(address: Address) -> bool:
        """Machines made from one image may share a name."""
        try:
            for ip in address["ips"]:
                with socket.socket(_family(ip)) as probe:
                    probe.bind((ip, 0))
        except OSError:
            return True
        return False

    async def _dial(self, ip: str, address: Address) -> ssl.SSLSocket:
        with contextlib.ExitStack() as opened:
            sock = opened.enter_context(socket.socket(_family(ip)))
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(sock, (ip, address["port"]))
            secure = opened.enter_context(self._context.wrap_socket(sock, do_handshake_on_connect=False))
            await _when_ready(secure, secure.do_handshake)
            hello = json.loads(await _when_ready(secure, secure.recv))
            if hello["taker"]:
                self.listeners.note_taker(hello["taker"])
            if hello["taker"] or hello["tag"] != address["tag"]:
                raise ConnectionResetError
            opened.pop_all()
            return secure


class _Relayed:
    def __init__(self, secure: ssl.SSLSocket) -> None:
        self.socket, self._far = socket.socketpair()
        self._thread = threading.Thread(target=relay, args=[secure, self._far], daemon=True)
        self._thread.start()

    def complaint(self) -> str:
        return ""

    async def close(self, patience: float = 0) -> None:
        deadline = asyncio.get_running_loop().time() + patience
        try:
            while self._thread.is_alive() and asyncio.get_running_loop().time() < deadline:
                await asyncio.sleep(0.003)
        finally:
            with contextlib.suppress(OSError):
                self._far.shutdown(socket.SHUT_RDWR)


def _family(ip: str) -> int:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET


async def _when_ready(secure: ssl.SSLSocket, operation: Callable[[], T]) -> T:
    """The engine's asyncio is imported without ssl, which every other launch would pay for."""
    loop, fd = asyncio.get_running_loop(), secure.fileno()
    while True:
        try:
            return operation()
        except ssl.SSLWantReadError:
            readable = asyncio.Event()
            loop.add_reader(fd, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(fd)


TRANSPORT = Listener
