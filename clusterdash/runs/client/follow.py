"""Following a run, live or long over: its events and its output, in the order in which they happened."""

from __future__ import annotations

import select
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from clusterdash.errors import ClusterdashError
from clusterdash.runs import events
from clusterdash.runs.client import control
from clusterdash.runs.directory import Run
from clusterdash.runs.output import Chunk, OutputReader

if TYPE_CHECKING:
    from clusterdash.protocol.control import Command

_BATCH = 256
_POLL = 0.25  # without an engine on this machine to say when there is news
_MAX_RESUMES_A_MINUTE = 3


class Viewer(Protocol):
    def on_event(self, when: float, event: events.Event) -> None: ...
    def on_chunk(self, chunk: Chunk) -> None: ...


class Follower:
    def __init__(self, run: Run, line: control.Control | None = None, *, resumes: bool = False) -> None:
        """With `resumes`, an engine that dies is started again."""
        self.run, self.line = run, line
        run.pin()
        self.reader = OutputReader(run)
        self.owner = False
        self.job = line.job if line else None
        self.launched = self.job is not None
        self._resumes = resumes
        self._resumed_at: deque[float] = deque(maxlen=_MAX_RESUMES_A_MINUTE)
        self._events: deque[tuple[float, events.Event]] = deque()

    def step(self, viewer: Viewer) -> bool:
        """Pass on a bounded part of what is new. True if there is more already."""
        self._events += self.run.read_events()
        settled = len(self._events)  # all output that came before these events is in the index by now
        chunks = self.reader.chunks(_BATCH)
        if chunks:
            self._events += self.run.read_events()
        for chunk in chunks:
            while self._events and self._comes_first(*self._events[0], chunk):
                self._pass_event(viewer)
                settled -= 1
            if self.run.state.rank(chunk.attempt, chunk.rank):  # else the events were cut off
                viewer.on_chunk(chunk)
        if len(chunks) < _BATCH:
            for _ in range(settled):
                self._pass_event(viewer)
        return len(chunks) == _BATCH or bool(self._events)

    def skip_to_present(self) -> None:
        """Bring the state up to date, for a caller that shows no output."""
        while self._events:
            self.run.state.apply(*self._events.popleft())
        self.run.refresh()

    def wait(self, timeout: float | None, also: Sequence[int] = ()) -> list[Any]:
        """Sleep until the engine has news. Returns those of `also` that can be read."""
        if self.line and not self.line.connected:
            self._replace_engine()
            return []
        if not self.line:
            timeout = _POLL if timeout is None else min(timeout, _POLL)
        ready = _readable([*also, *([self.line.fileno()] if self.line else [])], timeout)
        if self.line and self.line.fileno() in ready:
            self.line.receive()
        return [fd for fd in ready if fd in also]

    def send(self, command: Command) -> None:
        if self.line:
            self.line.send(command)

    def detach(self) -> None:
        self.owner = False
        self.send({"type": "own", "owner": False})

    def close(self) -> None:
        """After the end of a run, this waits for the engine's exit, so that nothing of ours outlives the caller."""
        line = self.line if self.run.state.finished else None
        while line and line.connected and not line.trouble and _readable([line.fileno()], 2):
            line.receive()
        if self.line:
            self.line.close()
        self.reader.close()

    def _comes_first(self, when: float, event: events.Event, chunk: Chunk) -> bool:
        if chunk.attempt >= len(self.run.state.rounds):
            return True
        return when < chunk.time and not isinstance(event, events.Finished)

    def _pass_event(self, viewer: Viewer) -> None:
        when, event = self._events.popleft()
        self.run.state.apply(when, event)
        viewer.on_event(when, event)

    def _replace_engine(self) -> None:
        assert self.line
        self.line.close()
        stdin_ended, self.line = self.line.stdin_ended, None
        self._events += self.run.read_events()
        if not self._resumes or any(isinstance(event, events.Finished) for _, event in self._events):
            return
        now = time.monotonic()
        if not self.run.state.id and not self._events:
            if self.run.is_mirror:
                raise ClusterdashError("the launch was interrupted. If `ls --via HOST` does not list it, launch again")
            raise ClusterdashError(f"the engine did not start. Is the disk full? See {self.run.engine_log_path}")
        if (whereabouts := self.run.whereabouts()) != "in place":
            remedy = (
                "Resume it: clusterdash attach NEW-PATH" if whereabouts == "moved" else "Look for them on the hosts"
            )
            raise ClusterdashError(
                f"the engine has died, and {self.run.path} was {whereabouts}. Ranks may go on", remedy
            )
        if len(self._resumed_at) == _MAX_RESUMES_A_MINUTE and now - self._resumed_at[0] < 60:
            raise ClusterdashError(f"the engine keeps dying; any ranks go on. See {self.run.engine_log_path}")
        self._resumed_at.append(now)
        self.line = control.connect_or_resume(self.run, self.job)
        if self.owner:
            self.send({"type": "own", "owner": True})
        if self.line and stdin_ended:
            self.line.send_stdin(b"")


def _readable(fds: Sequence[int], timeout: float | None) -> list[int]:
    if max(fds, default=0) < 1024:  # on macOS, poll() does not work on terminals
        return select.select(fds, (), (), timeout)[0]
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    return [fd for fd, _ in poller.poll(None if timeout is None else timeout * 1000)]
