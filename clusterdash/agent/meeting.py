"""A static start: launchers that were started one a node tell each other how many ranks they have.

They meet at the master address and port, which is free again before any rank starts. Like the store that
rank 0 then serves there, the meeting asks for no password; all that it passes on is numbers and names.
"""

from __future__ import annotations

import contextlib
import json
import socket
import time

from clusterdash.agent import network, wire

_MAX_LINE = 1 << 20


def meet(order: wire.Message) -> wire.Message:
    """Blocks. Returns each node's name and size, and the address by which this host took part."""
    deadline = time.monotonic() + order["timeout"]
    own = {"node_rank": order["node_rank"], "nnodes": order["nnodes"], "name": order["name"], "size": order["size"]}
    nodes, address = (_visit if order["node_rank"] else _host)(order, own, deadline)
    return {"nodes": nodes, "address": network.unmapped(address)}


def _host(order: wire.Message, own: wire.Message, deadline: float) -> tuple[list[wire.Message], str]:
    guests: dict[int, tuple[socket.socket, wire.Message]] = {}
    with contextlib.ExitStack() as connections:
        with network.bind_everywhere(order["port"]) as server:
            server.listen(socket.SOMAXCONN)
            while len(guests) < own["nnodes"] - 1:
                server.settimeout(max(0.01, deadline - time.monotonic()))
                try:
                    guest = connections.enter_context(server.accept()[0])
                except socket.timeout:
                    absent = sorted(set(range(1, own["nnodes"])) - set(guests))
                    raise OSError(f"node ranks {absent} did not come in {order['timeout']:g} s. Start them") from None
                guest.settimeout(2)
                with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                    hello = json.loads(guest.makefile("rb").readline(1024))
                    if hello["nnodes"] == own["nnodes"] and hello["node_rank"] in range(1, own["nnodes"]):
                        guests[hello["node_rank"]] = guest, {"name": str(hello["name"]), "size": int(hello["size"])}
                    else:
                        guest.sendall(b"null\n")
        nodes = [own, *(guests[node_rank][1] for node_rank in sorted(guests))]
        for guest, _ in guests.values():
            guest.sendall(json.dumps(nodes).encode() + b"\n")
        addresses = [network.unmapped(guest.getsockname()[0]) for guest, _ in guests.values()]
    return nodes, min(addresses, key=lambda address: address.startswith("127."))


def _visit(order: wire.Message, own: wire.Message, deadline: float) -> tuple[list[wire.Message], str]:
    while time.monotonic() < deadline:
        with (
            contextlib.suppress(OSError, ValueError),
            socket.create_connection((order["address"], order["port"]), 5) as host,
        ):
            host.settimeout(max(0.01, deadline - time.monotonic()))
            host.sendall(json.dumps(own).encode() + b"\n")
            nodes = json.loads(host.makefile("rb").readline(_MAX_LINE))
            if nodes is None:
                break
            if isinstance(nodes, list):
                return nodes, host.getsockname()[0]
        time.sleep(0.1)
    else:
        raise OSError(f"node rank 0 did not answer at {order['address']}:{order['port']} in {order['timeout']:g} s")
    raise OSError("node rank 0 was given another --nnodes. Give all nodes the same")
