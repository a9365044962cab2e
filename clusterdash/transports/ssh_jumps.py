"""One login at a jump host for all the hosts behind it. By itself, ssh logs in there once for each."""

from __future__ import annotations

import asyncio
import math
import os
import re
import shlex
from collections.abc import Callable, Sequence

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.transports.base import ProcessConnection, Refusal, Refused

_TRUSTED_FOR = 5  # seconds. An older connection may have died without a sign, so later hosts get a new one
# As `ssh -G` prints a ProxyJump. One with a token such as %h differs from host to host, and does not match.
_HOPS = re.compile(
    r"(?:(?P<J>[\w.@:,\[\]-]+),)?(?:(?P<l>[\w.@-]+)@)?(?:\[(?P<ip>[\w.:]+)\]|(?P<name>[\w.-]+))(?::(?P<p>\d+))?"
)


class JumpLogins:
    def __init__(
        self,
        settings: ConnectionSettings,
        directory: str,
        start: Callable[[Sequence[str]], ProcessConnection],
        explain: Callable[[str], Refusal],
    ) -> None:
        self._settings, self._directory, self._start, self._explain = settings, directory, start, explain
        self._logins: dict[str, asyncio.Future[str | Refusal]] = {}

    async def proxy_command(self, proxy_jump: str) -> str:
        """What to use instead of `proxy_jump`. Empty if each host must log in there by itself. Raises Refused."""
        if not (hops := _HOPS.fullmatch(proxy_jump)):
            return ""
        if proxy_jump not in self._logins:
            self._logins[proxy_jump] = login = asyncio.ensure_future(self._log_in(hops))
            login.add_done_callback(lambda _: login.get_loop().call_later(_TRUSTED_FOR, self._logins.pop, proxy_jump))
        if isinstance(result := await asyncio.shield(self._logins[proxy_jump]), Refusal):
            raise Refused(result._replace(jump_host=hops["ip"] or hops["name"]))
        return result

    async def _log_in(self, hops: re.Match[str]) -> str | Refusal:
        # Of our options, ssh too passes only -F on to a jump host.
        given = {"-F": self._settings.ssh_config, **{f"-{flag}": hops[flag] for flag in "Jlp"}}
        path, timeout = f"{self._directory}/cd-jump-{os.urandom(8).hex()}", self._settings.connect_timeout
        ssh = ["ssh", "-S", path, *(word for flag, value in given.items() if value for word in (flag, value))]
        options = "ClearAllForwardings=yes", "ServerAliveInterval=20", f"ControlPersist={_TRUSTED_FOR}"
        jump_host = ["--", hops["ip"] or hops["name"]]
        login = self._start([*ssh, "-MNf", *(f"-o{option}" for option in options), *jump_host])
        try:
            with login.socket:
                await asyncio.wait_for(login.close(patience=math.inf), timeout)
        except asyncio.TimeoutError:
            return Refusal(f"no answer within {timeout:g} s", "Check that it is up, or raise --connect-timeout")
        if os.path.exists(path):
            return shlex.join([*(word.replace("%", "%%") for word in ssh), "-W", "[%h]:%p", *jump_host])
        refusal = self._explain(login.complaint())
        return refusal if refusal.final else ""
