"""The system's ssh, since nothing else honours a user's whole setup."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.transports import ssh_ciphers, ssh_config
from clusterdash.transports.base import Connection, ProcessConnection, Prompter, Refusal, Transport, last_lines
from clusterdash.transports.ssh_jumps import JumpLogins
from clusterdash.transports.ssh_sharing import KeptConnections

LOGINS_PER_SERVER = 8  # a stock sshd starts dropping connections at 10 (MaxStartups)
LOGINS_IN_ALL = 64

_REFUSALS = (
    (
        r"REMOTE HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        Refusal("its host key has changed", "If you expected that, remove the old key: ssh-keygen -R HOST", final=True),
    ),
    (
        r"Host key verification failed",
        Refusal("its host key is not known", "Log in once with ssh, check the fingerprint and accept it", final=True),
    ),
    (
        r"Permission denied \(.*(?:password|keyboard-interactive).*\)",
        Refusal("the login was refused: {}", "To type a password, use --transport paramiko", final=True),
    ),
    (
        r"Permission denied \(.*\)|Too many authentication failures",
        Refusal(
            "the login was refused: {}",
            "Set up a key (ssh-copy-id), or unlock yours (ssh-add, or --transport paramiko)",
            final=True,
        ),
    ),
    (r"Could not resolve hostname.*", Refusal("its name is not known", "Check the spelling, or ~/.ssh/config")),
    (r"Connection refused", Refusal("the connection was refused", "Check the port, and that sshd runs there")),
    (r"(?:Connection|Operation) timed out|No route to host|Network is unreachable", Refusal("{}", "Is the host up?")),
    (r"open failed: .*", Refusal("the jump host cannot reach it: {}", "Check the name as the jump host knows it")),
    (
        r"(?:kex|ssh)_exchange_identification.*|Connection (?:reset|closed) by .*",
        Refusal("sshd dropped the connection: {}", "Check its MaxStartups and its log", busy=True),
    ),
)


class Ssh(Transport):
    skips_profile = True

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None = None) -> None:
        super().__init__(settings, prompter)
        self._per_server: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LOGINS_PER_SERVER))
        self._in_all = asyncio.Semaphore(LOGINS_IN_ALL)
        self._resolved: dict[object, dict[str, str]] = {}  # by host, as `ssh -G` gives it
        self._tried: set[object] = set()  # the hosts for which a new login was begun
        self._routes: dict[object, list[str]] = {}  # by host: options for its next login
        config = ssh_config.flattened(settings)
        self._kept = KeptConnections.if_possible(settings, config)
        # A local port is free for only one login, which should be the user's own. Ranks may use a remote one.
        remote = "remoteforward" in " ".join([config, *settings.ssh_options]).lower()
        self._forwarding = "ExitOnForwardFailure=no" if remote else "ClearAllForwardings=yes"
        self._ciphers = ssh_ciphers.options(config)
        self._reroutes = bool(re.search(r"(?im)^\s*(proxy|hostname)", config))
        self._jumps = None
        if self._kept and settings.most_hosts != 1 and re.search(r"(?im)^\s*proxyjump", config):
            self._jumps = JumpLogins(settings, self._kept.directory, _start, _explain)

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        route = self._routes.pop(host.identity, [])
        # While it makes a connection to keep, ssh hides a jump host's errors. So a second try is not kept.
        reuses = self.reuses(host)
        keeps = not fresh and (reuses or host.identity not in self._tried)
        if not reuses:
            self._tried.add(host.identity)
        options = ["-o", self._forwarding, *self._ciphers, *route, *(self._sharing(host) if keeps else [])]
        return _start([*command(self.settings, host, *options), shlex.join(argv)])

    def reuses(self, host: Host) -> bool:
        return bool(self._kept and self._kept.sockets(command(self.settings, host)))

    def discard(self, host: Host) -> None:
        if self._kept:
            self._kept.discard(command(self.settings, host))

    async def gate(self, host: Host) -> contextlib.AbstractAsyncContextManager[object]:
        most = self.settings.most_hosts
        if (most is not None and most <= LOGINS_PER_SERVER and not self._jumps) or self.reuses(host):
            return contextlib.nullcontext()
        if not self._reroutes:
            return self._turn_at(f"{host.name}:{host.port}")
        # Only a host's first login shares the jump host's, so one that allows no sharing still works.
        if is_first := host.identity not in self._resolved:
            text = await asyncio.to_thread(resolve, self.settings, host, *self._sharing(host))
            self._resolved[host.identity] = dict(line.partition(" ")[::2] for line in text.splitlines())
        config = self._resolved[host.identity]
        server, jump = f"{config.get('hostname')}:{config.get('port')}", config.get("proxyjump", "")
        if is_first and self._jumps and (proxy := await self._jumps.proxy_command(jump)):
            # The name of the kept connection's socket depends on ProxyJump, and the next launch must find it.
            self._routes[host.identity] = [f"-oProxyCommand={proxy}", f"-oControlPath={config['controlpath']}"]
            return self._turn_at(server)
        return self._turn_at(jump.split(",")[0] or config.get("proxycommand") or server)

    def explain(self, host: Host, complaint: str) -> Refusal:
        return _explain(complaint)

    @contextlib.asynccontextmanager
    async def _turn_at(self, server: str) -> AsyncIterator[None]:
        async with self._per_server[server], self._in_all:
            yield

    def _sharing(self, host: Host) -> list[str]:
        return self._kept.options(command(self.settings, host)) if self._kept else []


def _start(argv: Sequence[str]) -> ProcessConnection:
    """With the variables of this moment, since `attach` may have brought a new ssh agent."""
    # BatchMode does not reach the ssh that runs a ProxyJump; this does.
    return ProcessConnection(argv, {**os.environ, "SSH_ASKPASS_REQUIRE": "never"})


def _explain(complaint: str) -> Refusal:
    complaint = re.sub(r"(?m)^ControlSocket .* already exists.*", "", complaint)  # two first logins at once
    for pattern, refusal in _REFUSALS:
        if found := re.search(pattern, complaint):
            named = re.search(r"Host key for (\S+) has changed", complaint)  # as known_hosts has it
            remedy = refusal.remedy.replace("HOST", shlex.quote(named[1])) if named else refusal.remedy
            return refusal._replace(reason=refusal.reason.format(found[0].strip()), remedy=remedy)
    return Refusal(
        last_lines(complaint) or "the connection closed",
        "Check that plain `ssh HOST true` works, and that --python runs there",
    )


def command(settings: ConnectionSettings, host: Host, *more: str) -> list[str]:
    words = ["ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", *more]
    given = {
        "-F": settings.ssh_config,
        "-i": settings.ssh_identity,
        "-p": host.port or settings.ssh_port,
        "-l": host.user,
    }
    for flag, value in [*given.items(), *(("-o", option) for option in settings.ssh_options)]:
        if value:
            words += [flag, str(value)]
    return [*words, "--", host.name]


def resolve(settings: ConnectionSettings, host: Host, *more: str) -> str:
    """Every setting that applies to `host`, a line each."""
    try:
        return subprocess.run(command(settings, host, "-G", *more), capture_output=True, timeout=10).stdout.decode(
            errors="replace"
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""


TRANSPORT = Ssh
