"""Keeping ssh connections for a short while, so that the next launch needs no new logins."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import socket
import zlib
from collections.abc import Sequence

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.transports import ssh_config

# A socket's path may have 104 bytes on macOS. Ours has a prefix, ssh's hash, and while it is made a suffix.
_MAX_DIRECTORY = 103 - 11 - 40 - 17


class KeptConnections:
    def __init__(self, directory: str, setup: str, seconds: int) -> None:
        self.directory, self._setup, self._seconds = directory, setup, seconds

    @classmethod
    def if_possible(cls, settings: ConnectionSettings, config: str) -> KeptConnections | None:
        """None if the user's own `config` share connections, or no private place takes a socket."""
        dot_ssh = f"{ssh_config.home()}/.ssh"
        directory = next(filter(_takes_sockets, (os.environ.get("XDG_RUNTIME_DIR", ""), dot_ssh)), None)
        if settings.ssh_keep < 1 or not directory or re.search(r"(?im)^\s*control(master|path)", config):
            return None
        # A change to the settings or the keys must take effect at once, so it leads to other sockets.
        keys = [path for path in glob.glob(f"{glob.escape(dot_ssh)}/*") if os.path.isfile(path)]
        keys += re.findall(r"(?im)^\s*(?:\w*KnownHostsFile|IdentityFile)[\s=]+(\S+)", config)
        changed = [_changed_at(path) for path in sorted([*keys, settings.ssh_identity or ""])]
        return cls(directory, repr((config, changed, os.environ.get("SSH_AUTH_SOCK"))), int(settings.ssh_keep))

    def options(self, command: Sequence[str]) -> list[str]:
        # ServerAliveInterval ends a connection whose host has gone, which would otherwise never be idle.
        wanted = ("ControlMaster=auto", f"ControlPath={self._prefix(command)}%C", f"ControlPersist={self._seconds}")
        return [word for option in (*wanted, "ServerAliveInterval=20") for word in ("-o", option)]

    def sockets(self, command: Sequence[str]) -> list[str]:
        return glob.glob(self._prefix(command) + "*")

    def discard(self, command: Sequence[str]) -> None:
        """Its process is left to end by itself, since another run may still be using it."""
        for path in self.sockets(command):
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _prefix(self, command: Sequence[str]) -> str:
        return f"{self.directory}/cd{zlib.crc32(os.fsencode(self._setup + repr(command))):08x}"


def _changed_at(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(ssh_config.expand_home(path)).st_ctime_ns
    return None


def _takes_sockets(directory: str) -> bool:
    if not re.fullmatch(rf"/[A-Za-z0-9_./@-]{{1,{_MAX_DIRECTORY - 1}}}", directory):
        return False
    trial = f"{directory}/cd-{os.urandom(4).hex()}"
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as sock:
        status = os.stat(directory)
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            sock.bind(trial)
            os.unlink(trial)
            return True
    return False
