"""Claiming a job's GPUs on all of its hosts or on none, and waiting until they are free."""

from __future__ import annotations

import asyncio
import functools
import random
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from clusterdash.clock import clock
from clusterdash.diagnosis.gpus import who_holds
from clusterdash.diagnosis.problems import Obstacle
from clusterdash.engine.each_host import on_each
from clusterdash.engine.gpus import wanted
from clusterdash.engine.gpus.wanted import GpusTaken, Wishes
from clusterdash.engine.journal import Journal
from clusterdash.engine.membership.inspection import Inspection
from clusterdash.fleet import readings
from clusterdash.fleet.link import Link
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.runs import events

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Gpus

LOOK_EVERY = 1.0
SETTLING = 2.0  # a launch of the same instant may yet give its claims back
_MEMORY_PATIENCE = 60.0
_MEMORY_LOOK_EVERY = 0.2


class Taker:
    def __init__(self, journal: Journal, links: Mapping[str, Link]) -> None:
        self._journal, self._state, self._links = journal, journal.state, links
        state = journal.state
        self._in_queue = state.job.wait and state.picked_gpus is None and not any(one.ranks for one in state.rounds)

    @property
    def ticket(self) -> str | None:
        return f"{self._state.started_at:020.6f}-{self._state.id}" if self._in_queue else None

    async def take(self, job: Job, hosts: Mapping[str, Inspection]) -> None:
        """Raises Obstacle. A job that is under way waits a while even without --wait, unless others can step in."""
        wishes, began = self._wishes(job, hosts), clock.now()
        under_way = any(one.ranks for one in self._state.rounds)
        stands_in = job.elastic and not self._state.live_round
        patience = 0 if stands_in else float("inf") if job.wait else job.host_timeout * under_way

        def in_the_way() -> dict[str, str]:
            return {name: text for name, answer in answers.items() if (text := wanted.obstacle(answer, under_way))}

        answers = await self.claim(wishes)
        while (obstacles := in_the_way()) or not all(answer["claimed"] for answer in answers.values()):
            certain = clock.now() - began > SETTLING or is_busy(answers) or any(a["behind"] for a in answers.values())
            if obstacles and certain:
                if clock.now() - began >= patience:
                    raise Obstacle({name: GpusTaken(text, job.wait) for name, text in obstacles.items()})
                self.show_waiting(wanted.by_host(obstacles))
            await pause(certain)
            answers = await self.look(wishes)
            if not in_the_way():
                answers = await self.claim(wishes)
        for name, gpu in ((name, gpu) for name, answer in answers.items() for gpu in answer["gpus"] if gpu["fault"]):
            self._journal.remark(f"WARNING: GPU {gpu['id']} of {name}: {gpu['fault']}. Leave it out with --exclude")
        if wishes:  # else a launcher inside the command will ask
            self.leave_queue()
        await self._await_memory(wishes, answers)
        self.show_waiting("")

    async def check(self, job: Job, name: str, host: Inspection) -> None:
        """With no claim. Raises GpusTaken."""
        if wish := self._wishes(job, {name: host}).get(name):
            answer = await readings.ask_for_gpus(self._links[name], *wish, ticket=self.ticket)
            if text := wanted.obstacle(answer):
                raise GpusTaken(text, job.wait)

    async def look(self, wishes: Wishes) -> dict[str, Gpus]:
        return await self._ask(wishes, claim=False)

    async def claim(self, wishes: Wishes) -> dict[str, Gpus]:
        """If some hosts refuse, the others give back what they have just claimed."""
        answers = await self._ask(wishes, claim=True)
        if not all(answer["claimed"] for answer in answers.values()):
            self.give_back(
                name for name, one in answers.items() if one["claimed"] and not any(gpu["ours"] for gpu in one["gpus"])
            )
        return answers

    def give_back(self, hosts: Iterable[str]) -> None:
        for name in hosts:
            self._links[name].request(requests.RELEASE_GPUS({"what": "claims"}))

    def leave_queue(self) -> None:
        for link in self._links.values() if self._in_queue else ():
            link.request(requests.RELEASE_GPUS({"what": "ticket"}))
        self._in_queue = False

    def show_waiting(self, text: str) -> None:
        if text != self._state.waiting_for:
            self._journal.record(events.WaitingForGpus(text))

    def _wishes(self, job: Job, hosts: Mapping[str, Inspection]) -> Wishes:
        return wanted.wishes(job, hosts, next((one.calls for one in reversed(self._state.rounds) if one.calls), {}))

    async def _await_memory(self, wishes: Wishes, answers: Mapping[str, Gpus]) -> None:
        """A driver frees a dead rank's memory seconds later, and a rank that starts before that runs out of it."""
        began = clock.now()
        while held := {name: text for name, answer in answers.items() if (text := who_holds(answer["gpus"]))}:
            if clock.now() - began > _MEMORY_PATIENCE:
                self._journal.remark(f"starting although the GPUs are not free yet. {wanted.by_host(held)}")
                return
            if clock.now() - began > SETTLING:
                self._journal.remark(f"waiting up to {_MEMORY_PATIENCE:g} s for the last ranks' GPU memory to be freed")
            await asyncio.sleep(_MEMORY_LOOK_EVERY)
            answers = await self.look({name: wishes[name] for name in held})

    async def _ask(self, wishes: Wishes, claim: bool) -> dict[str, Gpus]:
        ask = functools.partial(readings.ask_for_gpus, claim=claim, ticket=self.ticket)
        return await on_each({name: ask(self._links[name], *wish) for name, wish in wishes.items()})


def is_busy(answers: Mapping[str, Gpus]) -> bool:
    return any(gpu["busy"] and not gpu["ours"] for answer in answers.values() for gpu in answer["gpus"])


async def pause(long: bool) -> None:
    """Of random length, so that two launches do not meet again."""
    await asyncio.sleep(random.uniform(0.5, 1.5) * LOOK_EVERY if long else random.uniform(0.02, 0.3))
