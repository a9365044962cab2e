"""--sync over a slow link: one host is sent the code, and the others fetch it from that host as it arrives.

Whatever goes wrong here only means that a host is sent its files directly.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from clusterdash.engine.round import addresses
from clusterdash.errors import ClusterdashError
from clusterdash.fleet.link import Link
from clusterdash.job.model import Job
from clusterdash.protocol import requests

if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders

    Offer = asyncio.Future[tuple[facts.HostFacts, facts.Beacon, int]]

Arrived = Callable[[Iterable[str]], None]
Send = Callable[[Link, Mapping[str, int], Arrived], Awaitable[None]]

_WORTH_IT = 512 << 10  # bytes. Fewer would not make up for the extra round trips
_TEST_SIZE, _TEST_TIME = 128 << 10, 0.04  # a link that carries this much in this time is fast
_PROBE_TIMEOUT = 1.5
_SILENCE = 3.0  # after which a seed is given up, long before its host is
_MOST_SEEDS_TRIED = 3
_LOOK_EVERY = 0.2  # at the state of a seed's link


class _Seed:
    """A host that has the code, or is being sent it. It waits for no other host."""

    def __init__(self, link: Link, awaited: Iterable[str]) -> None:
        self.link, self.awaited = link, set(awaited)
        self.offer: Offer | None = None
        self.failed = False
        self._news: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_usable(self) -> bool:
        return not self.failed and self.link.state == "ready" and self.link.silence < _SILENCE

    def arrived(self, paths: Iterable[str]) -> None:
        self.awaited.difference_update(paths)
        self._news.set_result(None)
        self._news = asyncio.get_running_loop().create_future()

    async def wait(self, future: asyncio.Future[Any] | None = None) -> bool:
        """For `future`, or else for more files. False if the seed is lost first."""
        future = future or self._news
        while self.is_usable and not future.done():
            await asyncio.wait([future], timeout=_LOOK_EVERY)
        return self.is_usable


class Seeding:
    def __init__(self, job: Job, send: Send) -> None:
        """`send` gives a host files over its own link, and tells which have arrived."""
        self._job, self._send = job, send
        self._seeds: dict[str, _Seed] = {}
        self._offering: list[_Seed] = []
        self._speed_test: asyncio.Future[bool] | None = None
        self._under_way = 0

    async def deliver(self, link: Link, sizes: Mapping[str, int], may_seed: bool) -> None:
        """Give a host the files that it lacks."""
        self._seeds.pop(link.label, None)
        lacking = dict(sizes)
        with self._keeping_offers():
            is_slow = self._is_worth_it(lacking) and await self._is_slow(link)
            if is_slow:
                await self._fetch_from_seeds(link, lacking)
            seed = _Seed(link, lacking)
            if may_seed:
                self._seeds[link.label] = seed
                if is_slow and self._is_worth_it(lacking):
                    self._offer(seed)  # now, or the request would wait behind the files
            try:
                await self._send(link, lacking, seed.arrived)
            finally:
                seed.failed = bool(seed.awaited)

    def _is_worth_it(self, sizes: Mapping[str, int]) -> bool:
        return bool(self._job.peer_certificate) and sum(sizes.values()) >= _WORTH_IT

    async def _is_slow(self, link: Link) -> bool:
        """The first host's link stands for all."""
        if not self._speed_test:
            self._speed_test = asyncio.ensure_future(_fails_speed_test(link))
        return await asyncio.shield(self._speed_test)

    @contextlib.contextmanager
    def _keeping_offers(self) -> Iterator[None]:
        """Ports are open only while some host lacks files."""
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            while self._offering and not self._under_way:
                seed = self._offering.pop()
                seed.offer = None
                seed.link.request(requests.SYNC_OFFER({"certificate": ()}))

    def _offer(self, seed: _Seed) -> Offer:
        if not seed.offer:
            seed.offer = asyncio.gather(
                seed.link.request(requests.FACTS(addresses.facts_wanted(self._job))),
                seed.link.request(requests.BEACON({})),
                seed.link.request(requests.SYNC_OFFER({"certificate": self._job.peer_certificate})),
            )
            seed.offer.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may need it
            self._offering.append(seed)
        return seed.offer

    async def _fetch_from_seeds(self, link: Link, lacking: dict[str, int]) -> None:
        """Takes what has arrived out of `lacking`."""
        tried: list[_Seed] = []
        while len(tried) < _MOST_SEEDS_TRIED and self._is_worth_it(lacking):
            if not (seeds := [seed for seed in self._seeds.values() if seed.is_usable and seed not in tried]):
                return
            tried.append(seed := min(seeds, key=lambda one: len(one.awaited)))
            with contextlib.suppress(ClusterdashError):
                if where := await self._find(link, seed):
                    await self._follow(link, seed, where, lacking)
                elif seed.is_usable:
                    return  # the hosts cannot reach each other, and trying more of them would only take time

    async def _find(self, link: Link, seed: _Seed) -> tuple[str, int] | None:
        """The address and port at which a host reaches the seed."""
        if not await seed.wait(offer := self._offer(seed)):
            return None
        seed.failed = bool(offer.exception())
        described, beacon, port = offer.result()
        candidates = addresses.candidates(self._job, described, (), set(), False)
        target: orders.Target = {"name": beacon["name"], "port": beacon["port"], "addresses": candidates}
        reached = await link.request(requests.PROBE({"targets": [target], "timeout": _PROBE_TIMEOUT}))
        return next(((address, port) for address in candidates if address in reached[beacon["name"]]), None)

    async def _follow(self, link: Link, seed: _Seed, where: tuple[str, int], lacking: dict[str, int]) -> None:
        unasked = dict(lacking)
        while unasked:
            if ready := {path: unasked.pop(path) for path in list(unasked) if path not in seed.awaited}:
                order: orders.SyncFetch = {
                    "certificate": self._job.peer_certificate,
                    "address": where[0],
                    "port": where[1],
                    "data": zlib.compress(json.dumps(ready).encode()),
                }
                for path in ready.keys() - await link.request(requests.SYNC_FETCH(order)):
                    del lacking[path]
            elif not await seed.wait():
                return


async def _fails_speed_test(link: Link) -> bool:
    """By sending bytes that belong to no file, so that the host's disk plays no part."""
    answer = link.request(requests.SYNC_PUT({"pieces": [], "data": os.urandom(_TEST_SIZE)}))
    await asyncio.wait([answer], timeout=_TEST_TIME)
    return not answer.done()
