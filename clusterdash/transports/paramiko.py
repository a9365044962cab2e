"""SSH in-process: for passwords, keys given as text, and machines with no ssh program."""

from __future__ import annotations

import asyncio
import contextlib
import getpass
import logging
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

if shutil.which("ssh"):  # paramiko would take 50 ms to import this for `Match exec`, which we then leave to ssh
    sys.modules.setdefault("invoke", None)  # type: ignore[arg-type]

from typing import TYPE_CHECKING

import paramiko

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.transports import ssh, ssh_config
from clusterdash.transports.base import Connection, Prompter, Refusal, Refused, Transport
from clusterdash.transports.bridge import Bridge
from clusterdash.transports.paramiko_login import Logins, SshConfig

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind

logging.getLogger("paramiko").addHandler(logging.NullHandler())
_MAX_JUMPS = ssh.LOGINS_PER_SERVER - 3  # in a loop, each jump holds one more turn at the same server


class Paramiko(Transport):
    skips_profile = True

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None = None) -> None:
        super().__init__(settings, prompter)
        self._loop = asyncio.get_running_loop()
        self._config_text = ssh_config.flattened(settings)
        self._logins = Logins(self._ask, settings.ssh_key)
        self._threads = ThreadPoolExecutor(ssh.LOGINS_IN_ALL)
        self._jumps: dict[str, paramiko.Transport] = {}  # one connection to each, for all hosts behind it
        self._refusals: dict[str, Refused] = {}  # so that refused credentials are not tried once per host
        self._jump_lock = threading.RLock()
        self._per_server: dict[object, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(ssh.LOGINS_PER_SERVER)
        )

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        return await self._loop.run_in_executor(self._threads, self._open, host, shlex.join(argv))

    async def close(self) -> None:
        for session in self._jumps.values():
            session.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def ask_again(self) -> None:
        self._refusals = {}
        self._logins.ask_again()

    def _ask(self, kind: PromptKind, text: str) -> str | None:
        return (
            asyncio.run_coroutine_threadsafe(self.prompter(kind, text), self._loop).result() if self.prompter else None
        )

    def _open(self, host: Host, command: str) -> Connection:
        session = None
        try:
            session = self._connect(host._replace(port=host.port or self.settings.ssh_port), 0)
            channel = session.open_session(timeout=self.settings.connect_timeout)
            alarm = threading.Timer(self.settings.connect_timeout, channel.close)  # paramiko would wait for ever
            alarm.start()
            try:
                channel.exec_command(command)
            finally:
                alarm.cancel()
        except (paramiko.SSHException, OSError, EOFError) as error:
            if session:
                session.close()
            busy = "banner" in str(error) and "timed out" not in repr(error.__context__)
            raise Refused(
                Refusal(f"cannot connect: {str(error) or 'it hung up'}", "Check its name and port", busy)
            ) from None

        def complaint() -> str:
            return channel.recv_stderr(1 << 16).decode(errors="replace") if channel.recv_stderr_ready() else ""

        return Bridge(lambda: channel.recv(1 << 20), channel.sendall, session.close, complaint, paramiko.SSHException)

    def _connect(self, host: Host, depth: int, via: str | None = None) -> paramiko.Transport:
        config, timeout = self._config(host), self.settings.connect_timeout
        address = config["hostname"], int(config["port"])
        with self._per_server[address]:
            session = paramiko.Transport(self._socket(config, address, via or config.get("proxyjump"), depth))
            session.banner_timeout = session.handshake_timeout = timeout
            session.auth_timeout = None  # type: ignore[assignment]  # the user may be typing
            try:
                self._logins.shake_hands(session, config, timeout)
                self._logins.log_in(session, config)
            except BaseException:
                session.close()
                raise
        return session

    def _socket(self, config: SshConfig, address: tuple[str, int], jumps: str | None, depth: int) -> Any:
        if jumps and jumps != "none":
            jump = self._jump(jumps, depth)
            try:
                return jump.open_channel("direct-tcpip", address, ("", 0), timeout=self.settings.connect_timeout)
            except paramiko.ChannelException:
                raise
            except paramiko.SSHException:  # the jump host itself has gone quiet
                jump.close()
                raise
        if command := config.get("proxycommand"):
            # Not paramiko's ProxyCommand, which misses the command's exit.
            ours, theirs = socket.socketpair()
            with theirs:
                streams: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.DEVNULL}
                proxy = subprocess.Popen(["/bin/sh", "-c", f"exec {command}"], start_new_session=True, **streams)
            threading.Thread(target=proxy.wait, daemon=True).start()
            return ours
        sock = socket.create_connection(address, self.settings.connect_timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def _jump(self, chain: str, depth: int) -> paramiko.Transport:
        before, _, last = chain.rpartition(",")
        found = re.fullmatch(r"(?:ssh://)?(?:(.+)@)?\[?(.+?)\]?(?::(\d+))?", last.strip())
        if not found or depth > _MAX_JUMPS:
            raise Refused(Refusal(f"cannot follow ProxyJump {chain}", "Check ~/.ssh/config for a loop", final=True))
        with self._jump_lock:
            if earlier := self._refusals.get(chain):
                raise earlier
            if chain not in self._jumps or not self._jumps[chain].is_active():
                try:
                    self._jumps[chain] = self._connect(
                        Host(found[2], found[1], int(found[3] or 0)), depth + 1, before or None
                    )
                except Refused as error:
                    refused = Refused(error.refusal._replace(jump_host=error.refusal.jump_host or found[2]))
                    raise self._refusals.setdefault(chain, refused) from None
                except OSError as error:
                    raise OSError(f"at the jump host {found[2]}, {error}") from None
            return self._jumps[chain]

    def _config(self, host: Host) -> SshConfig:
        given = {
            "user": host.user,
            "port": host.port,
            "identityfile": self.settings.ssh_identity and f'"{self.settings.ssh_identity}"',
        }
        first = "".join(f"{key} {value}\n" for key, value in given.items() if value)
        # paramiko misjudges some Match criteria, so where there is an ssh, it resolves them.
        if re.search(r"(?im)^match\b", self._config_text) and shutil.which("ssh"):
            resolved = ssh.resolve(self.settings, host)
            lines = "\n".join(line for line in resolved.splitlines() if not line.startswith(("host ", "canonical")))
            text = f"Host *\n{lines}"
        else:
            text = f"Host *\n{first}{self._config_text}"
        with contextlib.suppress(paramiko.ConfigParseError):
            return {"user": getpass.getuser(), "port": 22, **paramiko.SSHConfig.from_text(text).lookup(host.name)}
        raise Refused(Refusal("the ssh configuration cannot be read", "Check it with `ssh -G HOST`", final=True))


TRANSPORT = Paramiko
