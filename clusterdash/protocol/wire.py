"""The frames that engine and agent exchange. Bytes in, frames out; no I/O."""

from __future__ import annotations

import functools
import json
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    Message = dict[str, Any]

MESSAGE, OUTPUT, PACKED = 1, 2, 3  # packed: the next piece of a connection's zlib stream of output frames
STDOUT, STDERR, RESULT = 0, 1, 2
WRAPPER = 1 << 20  # plus its host's node rank: the number that a wrapper has in place of a rank
ACK_EVERY = 1 << 10  # bytes of output. Fewer are acknowledged only with the next heartbeat
EPOCH_SHIFT = 40  # a request's id holds its engine's epoch above this bit
MAX_FRAME = 16 << 20
FILE_PIECE = 1 << 20

HEADER = struct.Struct("!BQI")  # kind, sequence number (0: not resent), length of the body
OUTPUT_HEADER = struct.Struct("!IIBd")  # attempt, rank, stream, the agent's monotonic clock
HELLO = "clusterdash-hello "  # starts each of our lines before the first frame
EARLY_REQUESTS = "CLUSTERDASH_REQUESTS"  # the variable that brings a new agent its first requests, as JSON
END = b"\n"  # srun holds output back until a newline; it also shows that the stream is still in step


class ProtocolError(Exception):
    """The peer sent something that is not a frame."""


def frame(kind: int, sequence: int, *parts: bytes) -> bytes:
    return b"".join((HEADER.pack(kind, sequence, sum(map(len, parts))), *parts, END))


def message_frame(message: Mapping[str, Any], sequence: int = 0) -> bytes:
    """JSON, then the message's "data", if it has any, as raw bytes."""
    fields = {key: value for key, value in message.items() if key != "data"}
    data = (b"\n", message["data"]) if "data" in message else ()
    return frame(MESSAGE, sequence, json.dumps(fields).encode(), *data)


def read_message(body: bytes) -> Message:
    text, has_data, data = body.partition(b"\n")
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        raise ProtocolError("a message is not JSON") from None
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise ProtocolError("a message has no type")
    if has_data:
        message["data"] = data
    return message


@functools.cache
def keep_buffers_warm() -> None:
    """Freeing one large block teaches glibc to keep such blocks, instead of having the kernel map each chunk anew."""
    bytes(8 << 20)


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()
        keep_buffers_warm()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The frames that `data` completes, as (kind, sequence number, body)."""
        self._buffer += data
        frames, at = [], 0
        with memoryview(self._buffer) as view:
            while len(view) - at >= HEADER.size:
                kind, sequence, length = HEADER.unpack_from(view, at)
                if kind not in (MESSAGE, OUTPUT, PACKED) or length > MAX_FRAME:
                    raise ProtocolError(f"unexpected bytes {bytes(view[at : at + 60])!r}")
                end = at + HEADER.size + length
                if end >= len(view):
                    break
                if view[end] != END[0]:
                    raise ProtocolError("a frame does not end where it should")
                frames.append((kind, sequence, bytes(view[end - length : end])))
                at = end + 1
        del self._buffer[:at]
        return frames
