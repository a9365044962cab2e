"""Commands on the nodes of a Ray cluster, through an actor on each. providers/ray.py puts the actors there."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.transports.base import Connection, Refusal, Refused, Transport
from clusterdash.transports.bridge import Bridge
from clusterdash.tuples import NamedTuple

FAILURES = (ray.exceptions.RayError, ConnectionError, ValueError)


class Runner:
    """The actor. It holds the node's resources, and passes bytes to and from the commands that it starts."""

    def __init__(self, gpus: int) -> None:
        self._gpus = gpus
        self._commands: list[subprocess.Popen[bytes]] = []

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def start(self, argv: Sequence[str]) -> int:
        # Ray does not end detached processes, so the agent watches for this actor's end itself.
        env = {**os.environ, "CLUSTERDASH_TIED_TO": str(os.getpid()), "CLUSTERDASH_GPUS": str(self._gpus)}
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._commands.append(subprocess.Popen(argv, env=env, start_new_session=True, **pipes))
        return len(self._commands) - 1

    def read(self, number: int, stream: str) -> bytes:
        return os.read(getattr(self._commands[number], stream).fileno(), 1 << 20)

    def write(self, number: int, data: bytes | None) -> None:
        """None hangs up."""
        stdin = self._commands[number].stdin
        assert stdin
        if data is None:
            with contextlib.suppress(OSError):
                stdin.close()
        else:
            stdin.write(data)
            stdin.flush()


class Reservation(NamedTuple):
    group: Any
    runner: Any  # a handle of the actor
    node_id: str
    machine: str


class RayActors(Transport):
    def __init__(self, settings: ConnectionSettings, reserved: Mapping[object, Reservation]) -> None:
        """`reserved` goes by Host.identity, and is the provider's to fill."""
        super().__init__(settings)
        self._reserved = reserved

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        runner = self._reserved[host.identity].runner
        try:
            number = await runner.start.remote(argv)
        except FAILURES as error:
            raise refused(error) from None
        return Bridge(
            lambda: ray.get(runner.read.remote(number, "stdout")),
            lambda data: ray.get(runner.write.remote(number, data)),
            lambda: runner.write.remote(number, None),
            lambda: ray.get(runner.read.remote(number, "stderr"), timeout=0.1).decode(errors="replace"),
            ray.exceptions.RayError,
        )


def refused(error: Exception) -> Refused:
    return Refused(
        Refusal(
            f"Ray: {str(error).strip().splitlines()[0]}",
            "Check `ray status` and RAY_ADDRESS, and launch from a node of the cluster",
        )
    )
