"""The engine's hold on its run: recording events, and waking whoever waits for a change."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from clusterdash.runs import events
from clusterdash.runs.store.recorder import Recorder


class Journal:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.run, self.state = recorder, recorder.run, recorder.state
        self._waiting: set[asyncio.Event] = set()

    def record(self, event: events.Event, when: float | None = None) -> None:
        self.recorder.emit(event, when)
        self.changed()

    def remark(self, text: str) -> None:
        """A notice, but only once in a run."""
        if text not in self.state.notices:
            self.record(events.Notice(text))

    def changed(self) -> None:
        for waiter in self._waiting:
            waiter.set()

    def subscribe(self) -> asyncio.Event:
        """An event that is set whenever anything changes."""
        self._waiting.add(waiter := asyncio.Event())
        return waiter

    async def next_change(self) -> None:
        waiter = self.subscribe()
        try:
            await waiter.wait()
        finally:
            self._waiting.discard(waiter)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next_change()
