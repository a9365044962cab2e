"""How much output may be on its way. Pure: the time is passed in.

Whatever we hand to a connection waits in buffers that we cannot overtake. So the window shrinks whenever an
acknowledgement takes much longer than the quickest did, which keeps those buffers nearly empty.
"""

from __future__ import annotations

import zlib
from collections import deque

from clusterdash.agent.core.outbox import WINDOW, Lane
from clusterdash.protocol import wire

_QUEUE_DELAY = 0.1  # the most that we let a message wait behind output
_SMALLEST, _FIRST = 4 * wire.ACK_EVERY, 16 << 10
_BATCH, _PACKED_BATCH = 256 << 10, 64 << 10
# More than a nearby link can hold would only pile up in ssh, which copies its whole buffer each time that it grows.
_NEAR_WINDOW, _FASTEST = 384 << 10, 400e6  # bytes, and bytes a second
# A link is slow if it is far away, or was crowded by even a small window.
_FAR, _FAR_WINDOW = 0.01, 1 << 20
_CROWDED_WINDOW, _CROWDED_FOR = 64 << 10, 10.0


class Pacer:
    """For one connection."""

    def __init__(self) -> None:
        self._window = float(_FIRST)
        self._sent = self._arrived = 0
        self._sent_at: deque[tuple[int, float]] = deque()  # with the total that was sent by then
        self._quickest = float("inf")
        self._shrunk_at: float | None = None
        self._crowded_until = 0.0
        self._was_full = False
        self._packer: zlib._Compress | None = None
        self._packed = b""

    def take(self, lane: Lane, now: float) -> bytes:
        room = int(self._window) - (self._sent - self._arrived)
        if room < wire.ACK_EVERY or not (self._packed or lane.has_unsent):
            self._was_full |= room < wire.ACK_EVERY
            return b""
        slow = (self._quickest > _FAR and self._window < _FAR_WINDOW) or now < self._crowded_until
        data = b"" if self._packed else lane.take(_PACKED_BATCH if slow else min(room, _BATCH))
        if slow and len(data) > wire.ACK_EVERY // 4:
            self._packer = self._packer or zlib.compressobj(1)
            self._packed = self._packer.compress(data) + self._packer.flush(zlib.Z_SYNC_FLUSH)
        if self._packed:
            data, self._packed = wire.frame(wire.PACKED, 0, self._packed[:room]), self._packed[room:]
        self._sent += len(data)
        self._sent_at.append((self._sent, now))
        return data

    def acknowledge(self, total: int, at_once: bool, now: float) -> None:
        """`total` bytes have arrived. Only an answer that was sent `at_once` shows how long they took."""
        fresh, self._arrived, sent_at = total - self._arrived, total, None
        while self._sent_at and self._sent_at[0][0] <= total:
            sent_at = self._sent_at.popleft()[1]
        if sent_at is None or not at_once:
            return
        self._quickest = min(self._quickest, now - sent_at)
        queued = now - sent_at - self._quickest
        if queued <= _QUEUE_DELAY and self._was_full:
            gain = 1 if self._shrunk_at is None else 0.2 * (1 - queued / _QUEUE_DELAY)
            self._window = min(WINDOW, max(_NEAR_WINDOW, _FASTEST * self._quickest), self._window + gain * fresh)
        elif queued > _QUEUE_DELAY and sent_at > (self._shrunk_at or 0):  # once a round trip
            self._window, self._shrunk_at = max(_SMALLEST, self._window * 0.6), now
            self._crowded_until = now + _CROWDED_FOR * (self._window < _CROWDED_WINDOW)
        self._was_full &= bool(self._sent_at)

    def echoed(self, round_trip: float) -> None:
        """A heartbeat's. It shows the link's own delay before any output has crowded it."""
        self._quickest = min(self._quickest, round_trip)
