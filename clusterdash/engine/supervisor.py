"""The life of a run: connect, start an attempt, watch it, end it, and perhaps start another."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from clusterdash import backends
from clusterdash.backends.placement import Node
from clusterdash.diagnosis.verdict import judge
from clusterdash.engine import keepsake
from clusterdash.engine.cluster import Cluster
from clusterdash.engine.link import HostError, Link
from clusterdash.engine.survey import Survey, on_all
from clusterdash.errors import ClusterdashError
from clusterdash.job.model import Job
from clusterdash.runs import events
from clusterdash.runs.recorder import Recorder
from clusterdash.runs.state import AttemptState

_UNREACHABLE_PATIENCE = 5.0  # how long a stop waits for a host that does not answer


class Supervisor:
    def __init__(self, job: Job, private_part: str | None, recorder: Recorder, epoch: int) -> None:
        self._job, self._private_part = job, private_part
        self._state = recorder.state
        self._backend = backends.load(job.backend)
        self.cluster = Cluster(job, recorder, epoch)
        self._stdin_closed = False

    async def run(self) -> events.Finished:
        clock = asyncio.create_task(self.cluster.keep_time())
        try:
            outcome = await self._run_attempts()
        except ClusterdashError as error:
            verdict = self._state.verdict
            outcome = events.Finished("failed", verdict["exit_status"] if verdict else error.exit_status, str(error))
        await asyncio.gather(*(link.close() for link in self.cluster.links.values()))
        clock.cancel()
        return outcome

    def stop(self, reason: str, grace: float | None = None) -> None:
        grace = self._job.grace if grace is None else grace
        self.cluster.emit(events.Stopping(reason, grace))
        self._stop_ranks(grace)

    def signal(self, name: str) -> None:
        for link in self._participants():
            link.request("signal", name=name)

    async def feed_stdin(self, data: bytes, ranks: list[int] | None) -> None:
        """Returns once every rank has room for more."""
        await self.cluster.until(self._participants)
        self._stdin_closed |= not data
        requests = [link.request("stdin", data=data, ranks=ranks) for link in self._participants()]
        if (await asyncio.wait(requests, timeout=10))[1] and not self._state.stopping:
            self.cluster.emit(events.Notice("input waits for ranks that do not read it. Name the readers with --stdin"))
        await asyncio.wait(requests)

    def _participants(self) -> list[Link]:
        attempt = self._state.attempt
        return [self.cluster.links[host] for host in attempt.hosts] if attempt and not attempt.end else []

    def _stop_ranks(self, grace: float) -> None:
        for link in self._participants():
            link.request("stop", attempt=len(self._state.attempts) - 1, grace=grace)

    async def _run_attempts(self) -> events.Finished:
        state = self._state
        if self._private_part is None:
            for link in self.cluster.links.values():
                link.rejoin()
            await self._unless_stopped(self._check_rejoined())
        else:
            await self._unless_stopped(self._start_attempt())
        while state.attempt:
            if not state.attempt.end:
                await self._see_through(state.attempt)
            if state.stop_requested or not state.attempt.failed or state.restarts >= self._job.max_restarts:
                break
            await self._unless_stopped(self._start_attempt())
        return self._outcome()

    def _outcome(self) -> events.Finished:
        state = self._state
        if state.stopping and state.stop_requested and not state.verdict:
            return events.Finished("stopped", 130 if state.stopping.reason == "interrupted" else 1)
        if state.verdict:
            return events.Finished("failed", state.verdict["exit_status"])
        if not state.attempt:
            return events.Finished("failed", 1, "the engine died before any rank was started")
        if state.attempt.failed:
            return events.Finished("failed", 1, "the ranks were stopped on their hosts, by a signal or a timeout")
        return events.Finished("succeeded", 0)

    async def _unless_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        stop = asyncio.create_task(self.cluster.until(lambda: self._state.stop_requested))
        await asyncio.wait([task, stop], return_when=asyncio.FIRST_COMPLETED)
        stop.cancel()
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def _check_rejoined(self) -> None:
        links = self.cluster.links.values()
        await self.cluster.until(lambda: all(link.state != "connecting" for link in links))
        attempt = self._state.attempt
        for link in self._participants():
            if attempt and link.state == "ready" and link.welcome["attempt"] != attempt.number:
                link.give_up("the engine died while it started the ranks")

    async def _start_attempt(self) -> None:
        links = list(self.cluster.links.values())
        if self._private_part is None:
            self._job, self._private_part = keepsake.recover(self._state.created, links)
        survey = Survey(self._job, self._backend, self._private_part)

        async def prepare(link: Link) -> Node:
            try:
                if link.state == "connecting":
                    await link.connect()
            except HostError as error:
                self.cluster.emit(events.HostChanged(link.label, "failed", str(error)))
                raise
            return await survey.inspect(link)

        number = len(self._state.attempts)
        nodes = await on_all(links, prepare)
        placement = await survey.place(links, nodes, self._state.id, number, restarts=number)
        plan = self._backend.plan(self._job, placement)

        # Nothing below waits, so all hosts start together and a stop cannot come in between.
        master = placement.master
        where = f"{self._job.master_addr or master.address}:{master.ports[0]}" if master.ports else ""
        self.cluster.survivors.clear()
        self.cluster.emit(events.AttemptStarted(number, placement.restarts, [rank.host for rank in plan.ranks], where))
        shares: dict[str, list[dict[str, Any]]] = {}
        for rank in plan.ranks:
            shares.setdefault(rank.host, []).append(rank._asdict())
        for link in links:
            for name, text in plan.files.items():
                link.request("write_file", name=f"{number}-{name}", offset=0, data=text.encode())
            started = link.request("start", attempt=number, grace=self._job.grace, ranks=shares[link.label])
            started.add_done_callback(lambda done, link=link: _give_up_if_failed(link, done))  # type: ignore[misc]
            if self._stdin_closed:
                link.request("stdin", data=b"", ranks=None)

    async def _see_through(self, attempt: AttemptState) -> None:
        state, cluster, links = self._state, self.cluster, self._participants()
        await cluster.until(lambda: attempt.failed or attempt.all_exited or state.stopping)
        if not attempt.all_exited and not state.stopping:
            cluster.emit(events.Stopping("failure", self._job.grace))
        self._stop_ranks(state.stopping.grace if state.stopping else self._job.grace)
        clock = asyncio.get_running_loop().time
        patience_ends = clock() + _UNREACHABLE_PATIENCE

        def settled(link: Link) -> bool:
            if link.label in cluster.survivors or link.state == "lost":
                return True
            return link.state == "unreachable" and clock() > patience_ends and state.stopping is not None

        await cluster.until(lambda: all(map(settled, links)))
        unconfirmed = [link.label for link in links if cluster.survivors.get(link.label) != [] and not link.swept]
        for link in links:
            if link.label not in cluster.survivors:
                link.give_up("it did not answer while the job was stopped")
            cluster.lose_ranks(link.label)
        cluster.emit(events.AttemptEnded(attempt.number, judge(state, attempt), unconfirmed))


def _give_up_if_failed(link: Link, started: asyncio.Future[Any]) -> None:
    if not started.cancelled() and started.exception():
        link.request("quit")
        link.give_up(f"its ranks could not be started: {started.exception()}")
