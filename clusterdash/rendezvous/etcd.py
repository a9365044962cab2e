"""etcd v3 as the store, through the JSON gateway that every etcd serves beside gRPC."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import http.client
import json
import math
import socket
import ssl
import threading
from collections.abc import Mapping
from typing import Any

from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job.values import Endpoint
from clusterdash.rendezvous.store import Entry, Store, Unreachable

_FAILURES = (OSError, http.client.HTTPException, ValueError)


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class EtcdStore(Store):
    def __init__(self, endpoint: Endpoint, prefix: str, ttl: float, tls: Mapping[str, str]) -> None:
        super().__init__(prefix, ttl)
        self._endpoint, self._context = endpoint, _tls_context(tls) if tls else None
        self._range = {"key": _encode(prefix), "range_end": _encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}
        self._lease = ""
        self._idle: list[http.client.HTTPConnection] = []
        self._watch: http.client.HTTPConnection | None = None

    async def connect(self) -> None:
        found = await self._call("kv/range", self._range)
        self.entries = {}
        for pair in found.get("kvs", ()):
            self._store(pair)
        self._watch = self._connection(timeout=None)
        request = {"create_request": {**self._range, "start_revision": int(found["header"]["revision"]) + 1}}
        arguments = self._watch, request, asyncio.get_running_loop()
        threading.Thread(target=self._follow, args=arguments, daemon=True).start()
        self.on_change()

    async def renew(self) -> None:
        if not self._watch:
            raise Unreachable("the watch has ended")
        if not self._lease or "TTL" not in (await self._call("lease/keepalive", {"ID": self._lease})).get("result", {}):
            self._lease = (await self._call("lease/grant", {"TTL": math.ceil(self.ttl)}))["ID"]

    async def revoke(self) -> None:
        await self._call("lease/revoke", {"ID": self._lease or "0"})

    async def compare_and_set(self, key: str, value: str, token: int, *, leased: bool = False) -> bool:
        name = _encode(self.prefix + key)
        put = {"key": name, "value": _encode(value), **({"lease": self._lease} if leased else {})}
        compare = {"key": name, "target": "MOD", "mod_revision": token}
        answer = await self._call("kv/txn", {"compare": [compare], "success": [{"request_put": put}]})
        if answer.get("succeeded"):
            self._store({**put, "mod_revision": answer["header"]["revision"]})
        return bool(answer.get("succeeded"))

    def hang_up(self) -> None:
        watch, self._watch = self._watch, None
        if watch and watch.sock:
            with contextlib.suppress(OSError):
                watch.sock.shutdown(socket.SHUT_RDWR)  # wakes its thread, which closes it
        while self._idle:
            self._idle.pop().close()

    def _connection(self, timeout: float | None) -> http.client.HTTPConnection:
        if self._context:
            return http.client.HTTPSConnection(*self._endpoint[1:], timeout=timeout, context=self._context)
        return http.client.HTTPConnection(*self._endpoint[1:], timeout=timeout)

    async def _call(self, method: str, request: Mapping[str, Any]) -> dict[str, Any]:
        connection = self._idle.pop() if self._idle else self._connection(self.ttl / 2)

        def exchange() -> tuple[int, bytes]:
            connection.request("POST", f"/v3/{method}", json.dumps(request).encode())
            response = connection.getresponse()
            return response.status, response.read()

        try:
            status, body = await asyncio.to_thread(exchange)
            if status in (401, 403) or (status != 200 and method == "kv/range" and status < 500):
                raise ClusterdashError(
                    f"{self._endpoint} refuses us ({status} {body[:200]!r}). Is it etcd 3.4 or later?"
                )
            answer: dict[str, Any] = json.loads(body)
        except ssl.SSLCertVerificationError as error:
            hint = "Name its certificate authority: --rdzv-conf ca_cert=FILE"
            raise ClusterdashError(f"cannot trust {self._endpoint}: {error.verify_message}. {hint}") from None
        except _FAILURES as error:
            connection.close()
            raise Unreachable(str(error)) from None
        self._idle.append(connection)
        if status != 200:
            raise Unreachable(str(answer.get("message")))
        return answer

    def _follow(self, watch: http.client.HTTPConnection, request: object, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(*_FAILURES, AttributeError, RuntimeError), contextlib.closing(watch):
            watch.request("POST", "/v3/watch", json.dumps(request).encode())
            for line in watch.getresponse():
                result = json.loads(line).get("result")
                if not result or result.get("canceled"):
                    break
                loop.call_soon_threadsafe(self._changed, watch, result.get("events", ()))
        with contextlib.suppress(RuntimeError):  # the loop may be closed by now
            loop.call_soon_threadsafe(lambda: self.hang_up() if watch is self._watch else None)

    def _changed(self, watch: http.client.HTTPConnection, changes: list[dict[str, Any]]) -> None:
        if watch is self._watch:
            for change in changes:
                self._store(change["kv"], deleted=change.get("type") == "DELETE")
            self.on_change()

    def _store(self, pair: Mapping[str, Any], deleted: bool = False) -> None:
        key, token = base64.b64decode(pair["key"]).decode()[len(self.prefix) :], int(pair["mod_revision"])
        if token <= self.token(key):  # our own write has told us already
            return
        if deleted:
            self.entries.pop(key, None)
        else:
            self.entries[key] = Entry(base64.b64decode(pair.get("value", "")).decode(), token)


def _tls_context(tls: Mapping[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.get("ca_cert"))
        if "ssl_cert" in tls:
            context.load_cert_chain(tls["ssl_cert"], tls.get("ssl_cert_key"), password="")
    except OSError as error:
        raise InputError(f"--rdzv-conf: cannot load the TLS files: {error}. Give unencrypted PEM files.") from None
    return context
