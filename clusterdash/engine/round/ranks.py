"""Talking to the ranks of the live round: starting them, feeding them input, and asking for their stacks."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from clusterdash.backends.base import Plan
from clusterdash.diagnosis import signatures, stacks, stragglers
from clusterdash.engine.journal import Journal
from clusterdash.engine.membership.hosts import Hosts
from clusterdash.engine.round.preparation import Prepared
from clusterdash.errors import InputError
from clusterdash.fleet.link import Link, RequestFailed
from clusterdash.protocol import requests
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs import events

if TYPE_CHECKING:
    from clusterdash.protocol import facts, orders
    from clusterdash.protocol.control import Stacks, Timing

_STACKS_PATIENCE = 5.0
_STDIN_PATIENCE = 10.0


class Ranks:
    def __init__(self, journal: Journal, hosts: Hosts) -> None:
        self._journal, self._state, self._hosts = journal, journal.state, hosts
        self._stdin_closed = False

    def start(self, number: int, prepared: Prepared) -> None:
        """Nothing here waits, so all hosts start together and a stop cannot come in between."""
        attempt, plan = len(self._state.rounds) - 1, prepared.plan
        shares = _by_host(plan)
        for link in self._links():
            for name, text in plan.files.items():
                link.request(requests.WRITE_FILE({"name": f"{attempt}-{name}", "offset": 0, "data": text.encode()}))
            order: orders.Start = {
                "attempt": attempt,
                "round": number,
                "grace": self._state.job.grace,
                "ranks": shares[link.label],
                "service": plan.services.get(link.label, {}),
                "symptoms": signatures.symptoms(),
                "timeouts": signatures.symptoms("silent"),
                "has_hooks": True,
                "signalled_together": link.transport.signals_every_process,
                **prepared.hooks,
            }
            self._hosts.start_ranks(link.label, order).add_done_callback(partial(self._fail_if_refused, order))
            if self._stdin_closed:
                link.request(requests.STDIN({"data": b"", "ranks": None, "echo": False}))

    def start_stage(self, plan: Plan) -> None:
        live, shares = self._state.rounds[-1], _by_host(plan)
        for link in self._links():
            order: orders.StartStage = {
                "first_attempt": live.first_attempt,
                "attempt": live.attempt,
                "wrapper": live.ranks_by_host[link.label][-1].rank,
                "ranks": shares[link.label],
            }
            self._hosts.start_stage(link.label, order).add_done_callback(partial(self._fail_if_refused, order))

    async def end_wrappers(self, outcome: events.Finished) -> None:
        """Those that wait in a launcher for a round that will not come get to clean up."""
        state, links = self._state, self._hosts.fleet.links
        called = {name for one in state.rounds for name in one.calls if name in links and links[name].state == "ready"}
        call = requests.END_WRAPPER({"failed": outcome.state == "failed", "grace": state.job.grace})
        waiting = {name: links[name].request(call) for name in called}

        def is_over() -> bool:
            hurried = state.stop_requested and state.stopping and not state.stopping.grace
            return bool(hurried) or all(one.done() or links[name].state != "ready" for name, one in waiting.items())

        for answer in waiting.values():
            answer.add_done_callback(lambda _: self._journal.changed())
        await self._journal.until(is_over)

    async def feed_stdin(self, data: bytes, ranks: Sequence[int] | None, echo: bool) -> None:
        """Returns once every rank has room for more."""
        await self._journal.until(self._links)
        if data and self._stdin_closed:
            remedy = ". To keep it open in a batch script, launch with --stdin all" * bool(self._state.slurm)
            self._journal.remark(f"input is dropped, since the ranks' standard input has ended{remedy}")
        self._stdin_closed |= not data
        call = requests.STDIN({"data": data, "ranks": ranks, "echo": echo})
        answered = asyncio.gather(*(link.request(call) for link in self._links()), return_exceptions=True)
        answered.add_done_callback(lambda _: self._journal.changed())
        if not (await asyncio.wait([answered], timeout=_STDIN_PATIENCE))[0] and data and not self._state.stopping:
            self._journal.remark("input is blocked, since some ranks do not read it. Choose who gets it with --stdin")
        await self._journal.until(lambda: answered.done() or not self._state.live_round)

    async def stacks(self) -> Stacks:
        """Where every running rank of ours is, and any evidence on hosts that are slow."""
        links = self._links()
        found = {
            rank: stack for answer in await asyncio.gather(*map(self._ask, links)) for rank, stack in answer.items()
        }
        groups = stacks.group(found)
        suspects = self._stragglers({rank: stack.get("swapped", 0) for rank, stack in found.items()})
        return {"summary": stacks.summarise(groups), "groups": groups, "stragglers": suspects}

    async def sample(self, seconds: float) -> Timing:
        """Where the ranks spend the next `seconds`, and which of them hold the others up."""
        live = self._state.live_round
        answers = [link.request(requests.PROFILE({"seconds": seconds})) for link in self._links()]
        if not live or not answers:
            raise InputError("no rank is running.")
        await asyncio.wait(answers, timeout=seconds + _STACKS_PATIENCE)
        found = {
            int(rank): profile
            for answer in answers
            if answer.done() and not answer.exception()
            for rank, profile in answer.result().items()
        }
        running = [rank.rank for ranks in live.ranks_by_host.values() for rank in ranks if not rank.exit]
        silent = [rank for rank in running if rank < WRAPPER and not (rank in found and found[rank]["places"])]
        from clusterdash.diagnosis import slow_ranks  # only now, since every launch would wait for `statistics`

        return {**slow_ranks.compare(found, silent), "stragglers": self._stragglers({})}

    def _stragglers(self, swapped: dict[int, int]) -> list[str]:
        readings = {link.label: self._hosts.readings.get(link.label, {}) for link in self._links()}
        return stragglers.evidence(readings, swapped)

    def _links(self) -> list[Link]:
        live, links = self._state.live_round, self._hosts.fleet.links
        return [links[name] for name in live.hosts if name in links] if live else []

    async def _ask(self, link: Link) -> dict[int, facts.Stack]:
        ranks = self._state.rounds[-1].ranks_by_host.get(link.label, ())
        answer = link.request(requests.STACKS({}))
        await asyncio.wait([answer], timeout=_STACKS_PATIENCE)
        if answer.done() and not answer.exception():
            return {int(rank): stack for rank, stack in answer.result().items()}
        note = str(answer.exception()) if answer.done() else "the host does not answer"
        return {rank.rank: {"note": note} for rank in ranks if not rank.exit}

    def _fail_if_refused(self, order: orders.Start | orders.StartStage, started: asyncio.Future[None]) -> None:
        if isinstance(error := started.exception(), RequestFailed):
            for rank in order["ranks"]:
                words = f"clusterdash: cannot start it: {error}"
                self._journal.record(events.RankExited(order["attempt"], rank["rank"], 1, False, words))


def _by_host(plan: Plan) -> dict[str, list[orders.Rank]]:
    shares: dict[str, list[orders.Rank]] = {}
    for rank in plan.ranks:
        shares.setdefault(rank.host, []).append(rank.as_order())
    return shares
