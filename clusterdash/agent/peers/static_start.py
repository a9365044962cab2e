"""A static start: launchers that were started one a host tell each other how many ranks they have.

They meet at the master address and port, which is free again before any rank starts. Like the store that
rank 0 then serves there, this exchange asks for no password; all that it passes on is numbers and names.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import time

from clusterdash.agent.peers import network
from clusterdash.errors import HostError
from clusterdash.system.sockets import bind_everywhere

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders

_MAX_LINE = 1 << 20
_LOOK_EVERY = 1.0
_RIVAL_PATIENCE = 10.0
_ONE_EACH = "Give each host its own --node-rank"


def meet(order: orders.StaticStart) -> facts.StaticGroup:
    """Blocks. Returns each host's name and size, and the address by which this host took part."""
    deadline = time.monotonic() + order["timeout"]
    hosts, address = (_visit if order["node_rank"] else _serve)(order, deadline)
    return {"hosts": hosts, "address": network.unmapped(address)}


def _serve(order: orders.StaticStart, deadline: float) -> tuple[list[facts.StaticHost], str]:
    guests: dict[int, tuple[socket.socket, facts.StaticHost]] = {}
    token = os.urandom(8).hex()
    with contextlib.ExitStack() as connections:
        with bind_everywhere(order["port"]) as server:
            server.listen(socket.SOMAXCONN)
            server.settimeout(_LOOK_EVERY)
            while len(guests) < order["nnodes"] - 1:
                try:
                    guest = connections.enter_context(server.accept()[0])
                except socket.timeout:
                    if time.monotonic() < deadline:
                        _look_for_rival(order, token, server)
                        continue
                    absent = sorted(set(range(1, order["nnodes"])) - set(guests))
                    raise HostError(
                        f"node ranks {absent} did not connect within {order['timeout']:g} s", "Start them"
                    ) from None
                guest.settimeout(2)
                with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                    hello = json.loads(guest.makefile("rb").readline(1024))
                    if hello.get("token") == token:  # our own, by way of the master address
                        continue
                    if hello["node_rank"] == 0 or (
                        hello["node_rank"] in guests and _is_there(guests[hello["node_rank"]][0])
                    ):
                        twice = f"two hosts have --node-rank {int(hello['node_rank'])}"
                        for other in (guest, *(one for one, _ in guests.values())):
                            other.sendall(json.dumps(twice).encode() + b"\n")
                        raise HostError(twice, _ONE_EACH)
                    if hello["nnodes"] == order["nnodes"] and hello["node_rank"] in range(1, order["nnodes"]):
                        guests[hello["node_rank"]] = guest, {"name": str(hello["name"]), "size": int(hello["size"])}
                    else:
                        guest.sendall(b"null\n")
        own: facts.StaticHost = {"name": order["name"], "size": order["size"]}
        hosts = [own, *(guests[node_rank][1] for node_rank in sorted(guests))]
        for guest, _ in guests.values():
            guest.sendall(json.dumps(hosts).encode() + b"\n")
        addresses = [network.unmapped(guest.getsockname()[0]) for guest, _ in guests.values()]
    return hosts, min(addresses, key=lambda address: address.startswith("127."))


def _look_for_rival(order: orders.StaticStart, token: str, server: socket.socket) -> None:
    """A second node rank 0 would wait at a port that nobody dials. The master address leads to the real one."""
    with contextlib.suppress(OSError), socket.create_connection((order["address"], order["port"]), 1) as first:
        first.sendall(json.dumps({"node_rank": 0, "nnodes": order["nnodes"], "token": token}).encode() + b"\n")
        ready = select.select([first, server], [], [], _RIVAL_PATIENCE)[0]  # the server, if we have dialled ourselves
        if first in ready and first.recv(1) == b'"':
            raise HostError("two hosts have --node-rank 0", _ONE_EACH)


def _is_there(guest: socket.socket) -> bool:
    """Else its launcher was ended, and may have been started again."""
    return not select.select([guest], [], [], 0)[0]


def _visit(order: orders.StaticStart, deadline: float) -> tuple[list[facts.StaticHost], str]:
    own = {"node_rank": order["node_rank"], "nnodes": order["nnodes"], "name": order["name"], "size": order["size"]}
    while time.monotonic() < deadline:
        with (
            contextlib.suppress(OSError, ValueError),
            socket.create_connection((order["address"], order["port"]), 5) as first,
        ):
            first.settimeout(max(0.01, deadline - time.monotonic()))
            first.sendall(json.dumps(own).encode() + b"\n")
            hosts = json.loads(first.makefile("rb").readline(_MAX_LINE))
            if hosts is None:
                break
            if isinstance(hosts, str):
                raise HostError(hosts[:80], _ONE_EACH)
            if isinstance(hosts, list):
                return hosts, first.getsockname()[0]
        time.sleep(0.1)
    else:
        raise HostError(f"node rank 0 did not answer at {order['address']}:{order['port']} in {order['timeout']:g} s")
    raise HostError("node rank 0 was given another --nnodes", "Give all hosts the same --nnodes")
