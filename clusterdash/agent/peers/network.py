"""Testing which addresses really reach which host, and finding free ports."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import time

from clusterdash.agent.core.loop import READ, Loop
from clusterdash.errors import HostError
from clusterdash.system.sockets import bind_everywhere

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from clusterdash.protocol import facts, orders

_SETTLE = 0.2  # how long a host's other addresses get, once one has answered
# Below every system's ephemeral range, so that no outgoing connection takes the port before a rank binds it.
_PORTS = range(20000, 32000)


def unmapped(address: str) -> str:
    """An IPv4 address as a socket of both families reports it, without the IPv6 dress."""
    return address[7:] if address.startswith("::ffff:") else address


class TcpServer:
    """Hands each accepted connection, with its peer's address, to a callback."""

    def __init__(self, loop: Loop, port: int, accepted: Callable[[socket.socket, str], None]) -> None:
        self._loop, self._accepted = loop, accepted
        self._socket = bind_everywhere(port)
        self._socket.listen(socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        loop.watch(self._socket.fileno(), READ, self._accept)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.close(self._socket.detach())

    def _accept(self) -> None:
        try:
            connection, peer = self._socket.accept()
        except OSError:
            return
        connection.setblocking(False)
        self._accepted(connection, unmapped(peer[0]))


def beacon(loop: Loop, name: str) -> TcpServer:
    """Tells whoever connects which host this is, by a name made up for the purpose. It reads nothing."""

    def answer(connection: socket.socket, peer: str) -> None:
        with connection, contextlib.suppress(OSError):
            connection.send(name.encode())

    return TcpServer(loop, 0, answer)


class Probe:
    """Dials all addresses of some beacons at once.

    Reports, for each beacon, the addresses that led to it, each with the source address and the time taken.
    """

    def __init__(
        self,
        loop: Loop,
        targets: Sequence[orders.Target],
        timeout: float,
        done: Callable[[dict[str, facts.Reached]], None],
    ) -> None:
        self._loop = loop
        self._done: Callable[[dict[str, facts.Reached]], None] | None = done
        self._reached: dict[str, facts.Reached] = {target["name"]: {} for target in targets}
        self._dialling: set[socket.socket] = set()
        for target in targets:
            for address in target["addresses"]:
                self._dial(target["name"], address, target["port"])
        loop.later(timeout if self._dialling else 0, self._finish)

    def _dial(self, name: str, address: str, port: int) -> None:
        with contextlib.suppress(OSError):
            sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            sock.setblocking(False)
            began = time.monotonic()
            if sock.connect_ex((address, port)) in (0, errno.EINPROGRESS):
                self._dialling.add(sock)
                self._loop.watch(sock.fileno(), READ, lambda: self._answered(sock, name, address, began))

    def _answered(self, sock: socket.socket, name: str, address: str, began: float) -> None:
        with contextlib.suppress(OSError):
            if sock.recv(256) == name.encode():
                self._reached[name][address] = sock.getsockname()[0], time.monotonic() - began
        self._dialling.remove(sock)
        self._loop.close(sock.detach())
        if not self._dialling:
            self._finish()
        elif all(self._reached.values()):
            self._loop.later(_SETTLE, self._finish)

    def _finish(self) -> None:
        while self._dialling:
            self._loop.close(self._dialling.pop().detach())
        done, self._done = self._done, None
        if done:
            done(self._reached)


class PortKeeper:
    """Finds free TCP ports, and keeps other runs from picking them before our ranks have bound them.

    The claim is a UDP socket on the same number: it works across users, leaves no file, and does not
    stand in the rank's way.
    """

    def __init__(self) -> None:
        self._claims: list[socket.socket] = []

    def reserve(self, wanted: Sequence[int | None]) -> list[int]:
        """A port for each wish, None being any. Frees those of the last call."""
        while self._claims:
            self._claims.pop().close()
        return [self._any_port() if port is None else self._claim(port) for port in wanted]

    def _any_port(self) -> int:
        for _ in range(200):
            with contextlib.suppress(HostError):
                return self._claim(_PORTS[int.from_bytes(os.urandom(4), "big") % len(_PORTS)])
        raise HostError(f"no free port from {_PORTS[0]} to {_PORTS[-1]}")

    def _claim(self, port: int) -> int:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            bind_everywhere(port).close()
        except OSError as error:
            claim.close()
            raise HostError(
                f"cannot use port {port}: {error.strerror}",
                "Choose another port, or leave the option out to get a free one",
            ) from None
        self._claims.append(claim)
        return port
