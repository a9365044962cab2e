"""--gpus N: watching all listed hosts until that many are free, and claiming them. No host is set up before that."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from clusterdash.backends.placement import device_list, ids_of, pick
from clusterdash.clock import clock
from clusterdash.engine.gpus import taking, wanted
from clusterdash.engine.gpus.taking import Taker
from clusterdash.engine.journal import Journal
from clusterdash.engine.membership.host import OurHost
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.fleet import readings
from clusterdash.fleet.link import Link
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.runs import events

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Gpus, HostFacts

_SLOW_HOSTS = 3.0  # after this, hosts that have not answered hold up no job that the others can run
_CLAIM_PATIENCE = 10.0


class Picker:
    def __init__(self, journal: Journal, taker: Taker, hosts: Mapping[str, OurHost]) -> None:
        self._journal, self._state, self._taker, self._hosts = journal, journal.state, taker, hosts
        self._seen: dict[str, tuple[HostFacts, Gpus]] = {}
        self._asked_at: dict[str, float] = {}  # of hosts whose answer is still to come

    async def watch(self, link: Link, job: Job) -> None:
        """Returns once this host's GPUs have been picked, and never if they are not."""
        try:
            facts = await link.request(requests.FACTS({}))
            while self._state.picked_gpus is None:
                self._asked_at[link.label] = clock.now()
                answer = await candidates(link, job, facts, self._taker.ticket)
                del self._asked_at[link.label]
                self._seen[link.label] = facts, answer
                self._journal.changed()
                with contextlib.suppress(asyncio.TimeoutError):
                    picked = self._journal.until(lambda: self._state.picked_gpus)
                    await asyncio.wait_for(picked, taking.LOOK_EVERY)
        finally:
            self._seen.pop(link.label, None)
        await self._journal.until(lambda: link.label in (self._state.picked_gpus or ()))

    async def pick(self, job: Job) -> None:
        """Raises ClusterdashError."""
        assert job.gpus
        began = clock.now()
        while True:
            await self._journal.next_change()
            hosts = self._state.hosts
            all_tried = all(name in self._seen or self._has_failed(name) for name in hosts)
            picked = pick(job.gpus, self._offers(only_free=True), job.ranks_a_host)
            if picked and (all_tried or clock.now() - began > _SLOW_HOSTS):
                if await self._claim(picked):
                    self._taker.leave_queue()
                    self._journal.record(events.GpusPicked(picked))
                    return
                await taking.pause(long=False)
            elif all_tried and self._seen:
                self._explain(job, job.gpus, settled=clock.now() - began > taking.SETTLING)

    def _has_failed(self, name: str) -> bool:
        return name in self._hosts and self._hosts[name].problem is not None

    def _silent(self) -> set[str]:
        """What these said last may be long out of date."""
        return {name for name, at in self._asked_at.items() if clock.now() - at > _SLOW_HOSTS}

    def _offers(self, only_free: bool) -> dict[str, list[str]]:
        heard = self._seen.keys() - (self._silent() if only_free else set())
        return {
            name: wanted.offer(self._seen[name][1], self._state.listed(name).slots, only_free)
            for name in self._state.hosts
            if name in heard
        }

    async def _claim(self, picked: Mapping[str, list[str]]) -> bool:
        wishes = {name: (self._seen[name][0], ids) for name, ids in picked.items()}
        try:
            answers = await asyncio.wait_for(self._taker.claim(wishes), _CLAIM_PATIENCE)
        except (ClusterdashError, asyncio.TimeoutError):  # that host's own watch meets the same
            self._taker.give_back(picked)
            return False
        return all(answer["claimed"] for answer in answers.values())

    def _explain(self, job: Job, number: int, settled: bool) -> None:
        answers = {name: self._seen[name][1] for name in self._state.hosts if name in self._seen}
        reasons = {name: text for name, answer in answers.items() if (text := wanted.obstacle(answer))}
        failed = dict.fromkeys(sorted(self._silent()), "it does not answer")
        failed |= {name: host.problem.text for name, host in self._hosts.items() if host.problem}
        need = wanted.need(job)
        if not pick(number, usable := self._offers(only_free=False), job.ranks_a_host) and not self._state.waiting_for:
            have = f"the hosts have {sum(map(len, usable.values()))} that work. {wanted.by_host(failed)}"
            raise InputError(f"the job needs {need}, but {have}".strip(), "Lower --gpus, or list more hosts")
        free = sum(map(len, self._offers(only_free=True).values()))
        text = f"{free} free for this run, which needs {need}. {wanted.by_host({**reasons, **failed})}"
        if job.wait:
            self._taker.show_waiting(text)
        elif settled or taking.is_busy(answers):
            raise ClusterdashError(f"no rank was started: {text}", "Add --wait to start once they are free")


async def candidates(link: Link, job: Job, facts: HostFacts, ticket: str | None = None) -> Gpus:
    """All that the user has not hidden or left out."""
    host, visible = link.host, device_list(job.env.get("CUDA_VISIBLE_DEVICES", facts["visible_devices"]))
    ids = ids_of(host.devices, facts) if host.devices else visible
    answer = await readings.ask_for_gpus(link, facts, ids, ticket=ticket)
    left_out = set(ids_of(host.excluded_devices, facts))
    return {**answer, "gpus": [gpu for gpu in answer["gpus"] if gpu["id"] not in left_out]}
