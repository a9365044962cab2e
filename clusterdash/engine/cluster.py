"""All of a run's links, and the recording of what their agents report."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from clusterdash import transports
from clusterdash.diagnosis.verdict import last_traceback
from clusterdash.engine.link import TICK, Link
from clusterdash.job.model import Job
from clusterdash.runs import events
from clusterdash.runs.directory import STREAM_FILES
from clusterdash.runs.recorder import Recorder
from clusterdash.runs.telemetry import TelemetryRecorder

if TYPE_CHECKING:
    from clusterdash.agent.wire import Message


class Cluster:
    def __init__(self, job: Job, recorder: Recorder, epoch: int) -> None:
        self._job, self._recorder, self._state = job, recorder, recorder.state
        created = self._state.created
        self.links = {
            label: Link(label, host, transport, f"{created.token}-{index:04}", epoch, self)
            for index, (label, host, transport) in enumerate(
                zip(created.hosts, job.hosts, transports.for_hosts(job), strict=True)
            )
        }
        self.survivors: dict[str, list[int]] = {}  # for each host that has ended the attempt: what it could not kill
        self._unreachable_for: dict[str, float] = {}
        self._changed = asyncio.Event()
        self._telemetry = TelemetryRecorder(recorder.run)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def emit(self, event: events.Event) -> None:
        self._recorder.emit(event)
        self._changed.set()

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            for link in self.links.values():
                link.tick()
            self._telemetry.tick({label: link.silence for label, link in self.links.items()})
            # If no host answers, it is our own link that is down, and nobody is dead.
            if any(link.state == "ready" for link in self.links.values()):
                for label in list(self._unreachable_for):
                    self._unreachable_for[label] += TICK
                    if self._unreachable_for[label] > self._job.host_timeout:
                        self.links[label].give_up(f"it was out of reach for {self._job.host_timeout:g} s")
            self._changed.set()

    def on_state(self, link: Link, detail: str) -> None:
        if link.state == "unreachable":
            self._unreachable_for.setdefault(link.label, 0.0)
        else:
            self._unreachable_for.pop(link.label, None)
        change = events.HostChanged(link.label, link.state, detail)
        if self._state.hosts[link.label] != change:
            self.emit(change)
        if link.state == "lost":
            self.lose_ranks(link.label)

    def lose_ranks(self, host: str) -> None:
        if self._state.attempt:
            for rank in self._state.ranks:
                if rank.host == host and not rank.exit:
                    self.emit(
                        events.RankExited(self._state.attempt.number, rank.rank, None, self._state.stop_requested)
                    )

    def on_output(self, link: Link, when: float, key: tuple[int, int, int], sequence: int, data: bytes) -> None:
        rank = self._state.rank(key[0], key[1])
        if rank and rank.host == link.label and key[2] < len(STREAM_FILES):
            self._recorder.store(when, key, sequence, data)

    def on_message(self, link: Link, message: Message) -> None:
        kind, attempt = message["type"], self._state.attempt
        if kind == "heartbeat":
            if message["sample"]:
                self._telemetry.record(link.label, message["sample"])
        elif kind == "ended":
            if attempt and message["attempt"] == attempt.number:
                self.survivors[link.label] = message["survivors"]
                self._changed.set()
        elif (rank := self._state.rank(message["attempt"], message["rank"])) and rank.host == link.label:
            where = message["attempt"], rank.rank
            if kind == "started" and not rank.pid:
                self.emit(events.RankStarted(*where, message["pid"]))
            elif kind == "lost":
                self.emit(events.OutputLost(*where, message["stream"], message["size"]))
            elif kind == "exited" and not rank.exit:
                traceback = last_traceback(message["recorded"] or message["stderr"]) if message["status"] else ""
                self.emit(events.RankExited(*where, message["status"], message["stopped"], traceback))
