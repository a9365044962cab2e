"""A connection to the built-in store, on which both ends prove that they hold the shared secret."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from clusterdash.errors import InputError
from clusterdash.job.environment import SECRET_VARIABLE

MAX_MESSAGE = 16 << 20
_GREETING = b"clusterdash-store-1 "
_NONCE = _DIGEST = 32


class WrongSecret(Exception):
    pass


def secret_path(environ: Mapping[str, str]) -> str:
    config = environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(config, "clusterdash", "rendezvous-secret")


def load_secret(environ: Mapping[str, str]) -> bytes:
    """From the environment, else from a file in the home directory, which the first launcher makes."""
    if environ.get(SECRET_VARIABLE):
        return os.fsencode(environ[SECRET_VARIABLE])
    path = secret_path(environ)
    try:
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=os.path.dirname(path)) as draft, contextlib.suppress(FileExistsError):
                draft.write(os.urandom(32).hex().encode())
                draft.flush()
                os.link(draft.name, path)  # atomic even on NFS, where all hosts try at once
        with open(path, "rb") as file:
            secret = file.read(4096).strip()
    except OSError as error:
        raise InputError(
            f"cannot use {path}: {error.strerror}. Set {SECRET_VARIABLE} to the same value on all hosts."
        ) from None
    if not secret:
        raise InputError(f"{path} is empty. Delete it to get a new secret.")
    return secret


class Channel:
    """JSON messages, each signed along with its direction and its place in the conversation."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_server: bool) -> None:
        self._reader, self.writer = reader, writer
        self._ours, self._theirs = (b"server", b"client") if is_server else (b"client", b"server")
        self._key = b""
        self._sent = self._received = 0

    async def shake_hands(self, secret: bytes) -> None:
        """The client proves itself first, so a stranger gets nothing from the server to guess the secret by."""
        nonce = os.urandom(_NONCE)
        self.writer.write(_GREETING + nonce)
        greeting = await self._reader.readexactly(len(_GREETING) + _NONCE)
        if not greeting.startswith(_GREETING):
            raise ConnectionError("another program is listening there")
        self._key = hmac.digest(secret, b"".join(sorted((nonce, greeting[-_NONCE:]))), "sha256")
        ours, theirs = self._sign(self._ours, -1, b""), self._sign(self._theirs, -1, b"")
        if self._ours == b"client":
            self.writer.write(ours)
        accepted = hmac.compare_digest(await self._reader.readexactly(_DIGEST), theirs)
        if self._ours == b"server":
            self.writer.write(ours if accepted else bytes(_DIGEST))
        if not accepted:
            raise WrongSecret

    def send(self, message: Mapping[str, Any]) -> None:
        body = json.dumps(message).encode()
        if not self.writer.is_closing():
            self.writer.write(len(body).to_bytes(4, "big") + self._sign(self._ours, self._sent, body) + body)
        self._sent += 1

    async def receive(self) -> dict[str, Any]:
        head = await self._reader.readexactly(4 + _DIGEST)
        length = int.from_bytes(head[:4], "big")
        if length > MAX_MESSAGE:
            raise ConnectionError("a message is too large")
        body = await self._reader.readexactly(length)
        if not hmac.compare_digest(head[4:], self._sign(self._theirs, self._received, body)):
            raise ConnectionError("a message was tampered with")
        self._received += 1
        message: dict[str, Any] = json.loads(body)
        return message

    def _sign(self, side: bytes, number: int, body: bytes) -> bytes:
        return hmac.digest(self._key, b"%s %d %s" % (side, number, body), "sha256")
