"""The contract of a transport, and connections that are a local process."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from clusterdash.errors import HostError
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind

_MAX_COMPLAINT = 8192
_SEND_BUFFER = 512 << 10

# Asks the user a question. None: there is nobody to ask, or they declined.
Prompter = Callable[["PromptKind", str], Coroutine[Any, Any, str | None]]


class Refusal(NamedTuple):
    """Why a connection failed."""

    reason: str
    remedy: str = ""
    busy: bool = False  # the server turned us away unasked; trying again at once may work
    final: bool = False  # credentials or a host key were refused; trying again could lock the account
    gone: bool = False  # the scheduler has ended whatever ran there
    jump_host: str = ""  # if it was one that refused


class Refused(HostError):
    def __init__(self, refusal: Refusal) -> None:
        where = f"at the jump host {refusal.jump_host}, " * bool(refusal.jump_host)
        super().__init__(where + refusal.reason.rstrip("."), refusal.remedy)
        self.refusal = refusal


class Connection(Protocol):
    socket: socket.socket  # the command's stdin and stdout

    def complaint(self) -> str:
        """The end of what the transport and the command wrote to stderr."""

    async def close(self, patience: float = 0) -> None:
        """End the connection, after giving the command `patience` seconds to end by itself."""


class Transport:
    signals_every_process = False  # whoever ends the job there sends SIGTERM to agent and ranks alike
    is_local = False  # its agent inherits the user's whole environment
    skips_profile = False  # it logs in, but not with a login shell

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None = None) -> None:
        self.settings, self.prompter = settings, prompter
        self.is_near = False  # some host has answered quickly
        self.lingering: list[ProcessConnection] = []

    async def close(self) -> None:
        """The run is over."""
        for connection in self.lingering:
            connection.kills = True
        await asyncio.gather(*(connection.close(patience=1) for connection in self.lingering))

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        """With `fresh`, no connection that was kept from earlier may be used."""
        raise NotImplementedError

    def reuses(self, host: Host) -> bool:
        """Whether `open` would use a kept connection, which may have died without a sign."""
        return False

    def discard(self, host: Host) -> None:
        """The kept connection did not answer."""

    def ask_again(self) -> None:
        """The user is back, to answer the questions that a login failed for."""

    async def gate(self, host: Host) -> contextlib.AbstractAsyncContextManager[object]:
        """Held from `open` until the login is through, to bound the logins that one server sees at once."""
        return contextlib.nullcontext()

    def explain(self, host: Host, complaint: str) -> Refusal:
        return Refusal(
            last_lines(complaint) or "the connection closed", "" if complaint else "Check that --python runs"
        )


def last_lines(text: str) -> str:
    return "; ".join([line.strip() for line in text.splitlines() if line.strip()][-3:])


class ProcessConnection:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            with contextlib.suppress(OSError):  # what does not fit waits in ssh, at a much higher cost
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
            fd = theirs.fileno()
            # With no controlling terminal, nothing it starts can wait at a prompt that nobody sees.
            self._process = subprocess.Popen(
                argv, stdin=fd, stdout=fd, stderr=subprocess.PIPE, env=env, start_new_session=True
            )
        assert self._process.stderr
        self._stderr = self._process.stderr
        self._complaint = b""
        self.kills = True  # else `close` leaves the process running
        os.set_blocking(self._stderr.fileno(), False)
        asyncio.get_running_loop().add_reader(self._stderr, self._read_stderr)

    def complaint(self) -> str:
        return self._complaint.decode(errors="replace")

    async def close(self, patience: float = 0) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        try:
            while self._process.poll() is None and loop.time() < deadline:
                await asyncio.sleep(0.003)
        finally:
            if self._process.poll() is None and self.kills:
                with contextlib.suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # its group: a jump host is a second ssh
                self._process.wait()
            if not self._stderr.closed:
                self._read_stderr()
            if not self._stderr.closed and self.kills:
                self._close_stderr()

    def _read_stderr(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._stderr.fileno(), 1 << 16)
            self._complaint = (self._complaint + data)[-_MAX_COMPLAINT:]
            if not data:
                self._close_stderr()

    def _close_stderr(self) -> None:
        asyncio.get_running_loop().remove_reader(self._stderr)
        self._stderr.close()
