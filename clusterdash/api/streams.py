"""Which of the ranks' streams reach the calling program's console."""

import codecs
import enum
import sys
from collections.abc import Mapping

from clusterdash.console.printer import HIDDEN, LABELLED, PLAIN, Showing, includes
from clusterdash.console.terminal import ERR, OUT, Terminal
from clusterdash.job import values


class Std(enum.IntFlag):
    NONE = 0
    OUT = 1
    ERR = 2
    ALL = 3


Streams = Std | int | str | Mapping[int, Std | int]


def showing(redirects: Streams, tee: Streams) -> Showing:
    hidden, labelled = (
        {**choice}
        if isinstance(choice, Mapping)
        else values.streams_by_rank(str(int(choice)) if isinstance(choice, int) else choice)
        for choice in (redirects, tee)
    )

    def show(attempt: int, rank: int, stream: int) -> int:
        return LABELLED if includes(labelled, rank, stream) else HIDDEN if includes(hidden, rank, stream) else PLAIN

    return show


class PythonStreams(Terminal):
    """Writes to sys.stdout and sys.stderr, which in a notebook are not descriptors 1 and 2."""

    def __init__(self) -> None:
        super().__init__(redraws=False)
        self._decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in (OUT, ERR)}

    def deliver(self, fd: int, data: bytes) -> None:
        stream = sys.stdout if fd == OUT else sys.stderr
        try:
            stream.write(self._decoders[fd].decode(data))
            stream.flush()
        except UnicodeError:
            stream.write(data.decode("ascii", "backslashreplace"))
        except OSError, ValueError, AttributeError:
            self.closed.add(fd)
