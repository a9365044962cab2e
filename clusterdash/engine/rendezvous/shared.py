"""The rendezvous of several launchers, one a host, through a store that all of them reach."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import socket
import urllib.parse
from collections.abc import Mapping
from typing import Any, TypedDict

from clusterdash import transports
from clusterdash.clock import clock
from clusterdash.engine.journal import Journal
from clusterdash.engine.rendezvous.single import Rendezvous, T
from clusterdash.engine.snapshot import StoreView
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.model import labels
from clusterdash.job.values import split_endpoint
from clusterdash.rendezvous import channel, machine, server
from clusterdash.rendezvous.builtin import BuiltinStore
from clusterdash.rendezvous.machine import State
from clusterdash.rendezvous.observer import Status
from clusterdash.rendezvous.selection import Candidate
from clusterdash.rendezvous.store import Entry, Store, Unreachable
from clusterdash.runs import events

_STATE = "state"
_HOST = "node/"  # then a name: a leased key for each host, with a Post
_LAST_TRIES = 3


class Post(TypedDict):
    owner: str  # its launcher
    generation: str
    status: list[Any] | None
    notes: dict[str, Any]  # by "ROUND STEP": for preparing the round


class SharedRendezvous(Rendezvous):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._job, self._owner = journal.state.job, journal.state.created.token
        self._endpoint = split_endpoint(str(self._job.rdzv_endpoint))
        self._store: Store | None = None
        self._server: server.Server | None = None
        self._notes: dict[str, dict[str, Any]] = {}  # of our hosts
        self._parsed: dict[str, tuple[Entry, Post]] = {}
        self._ours: Mapping[str, Status] = {}
        self._token: int | None = None  # of the state that we last saw; None while that is not ours to write
        self._in_touch_at = clock.now()

    @property
    def store(self) -> Store:
        assert self._store
        return self._store

    async def join(self) -> None:
        await self._connect()
        where, limit = f"the rendezvous at {self._endpoint}", self._job.join_timeout
        while not await self._try_to_join():
            waited = clock.now() - self._in_touch_at
            if self.store.refusal:
                raise self.store.refusal
            if waited > limit:
                raise ClusterdashError(f"could not join {where} in {limit:g} s: {self.store.problem}")
            if waited > 3 and self.store.problem:
                self.journal.remark(f"waiting for {where}: {self.store.problem}")
            await self.journal.next_change()
        self.joined = True

    def lag(self) -> float:
        return min(self.store.lag, 1e6)

    def look(self) -> StoreView | None:
        shared, self._token = self._shared_state() if self.joined else None, None
        if not shared or shared.generation != self.state.generation:
            return StoreView(None, clock.now() - self._in_touch_at, replaced=shared is not None)
        self._in_touch_at, self._token = clock.now(), self.store.token(_STATE)
        self.adopt(shared)
        return StoreView({name: _status(post["status"]) for name, post in self._posts().items() if post["status"]})

    async def update(self, statuses: Mapping[str, Status], state: State) -> bool:
        self._ours, token = statuses, self._token
        if token is not None:
            try:
                posted = await asyncio.gather(*(self._post(name, status) for name, status in statuses.items()))
                text = state.to_json()
                if state != self.state and not (all(posted) and await self.store.compare_and_set(_STATE, text, token)):
                    return False
            except Unreachable:
                return False
            state = State.from_json(text)  # as `look` will read it
        self.adopt(state)
        return True

    async def exchange(self, step: str, ours: dict[str, T]) -> Mapping[str, T]:
        number, participants = self.state.round, self.state.participants
        key = f"{number} {step}"
        for name, value in ours.items():
            kept = {old: note for old, note in self._notes.get(name, {}).items() if old.startswith(f"{number} ")}
            self._notes[name] = {**kept, key: value}
        self.journal.changed()

        def gathered() -> dict[str, T]:
            return {name: post["notes"][key] for name, post in self._posts().items() if key in post["notes"]}

        await self.journal.until(lambda: gathered().keys() >= set(participants))
        return gathered()

    async def leave(self, outcome: events.Finished) -> None:
        why = "its launcher was stopped" if outcome.state == "stopped" else outcome.error or "its launcher has exited"
        last = {name: status._replace(candidate=None, absence=why, ranks="gone") for name, status in self._ours.items()}
        farewell: list[machine.Event] = [machine.Left(dict.fromkeys(last, why))]
        if self._server:
            farewell.insert(0, machine.Closed("failed", "the launcher that hosted the rendezvous store has exited"))
        for _ in range(_LAST_TRIES if self.joined else 0):
            self.look()
            settled = machine.Progress(
                self.state.round, "settled", [name for name in last if name in self.state.participants]
            )
            if self.state.phase == "closed" or await self.update(last, machine.step(self.state, [*farewell, settled])):
                break
        if self._store:
            await self._store.close()
        if self._server:
            await self._server.close(self._job.close_timeout)

    async def _connect(self) -> None:
        job, endpoint = self._job, self._endpoint
        prefix = f"/clusterdash/1/{urllib.parse.quote(job.rdzv_id or 'none', safe='')}/"
        if endpoint.scheme == "etcd":
            from clusterdash.rendezvous.etcd import EtcdStore

            self._store = EtcdStore(endpoint, prefix, job.heartbeat_timeout, job.rdzv_tls)
        else:
            self.secret = channel.load_secret(os.environ)
            if listener := await asyncio.to_thread(server.listen_if_ours, endpoint.host, endpoint.port):
                known = {prefix + _STATE: self.state.to_json()} if self.state.generation else {}
                self._server = server.Server(self.secret, known)
                await self._server.start(listener)
            self._store = BuiltinStore(endpoint, prefix, job.heartbeat_timeout, self.secret)
        self.store.on_change = self.journal.changed
        await self.store.open()

    async def _try_to_join(self) -> bool:
        if self.state.generation and self.journal.state.hosts:  # a resumed engine
            return True
        if self.store.lag > self.store.ttl / 2:
            return False
        with contextlib.suppress(Unreachable):
            if await self._find_generation():
                hosts = self._job.hosts
                for label, host in zip(labels(hosts), hosts, strict=True):
                    name = socket.gethostname() if transports.is_this_machine(host) else label
                    self.journal.record(events.HostAdded(await self._claim(name), host._asdict()))
                return True
        return False

    async def _find_generation(self) -> bool:
        """Join the job that is under way, or begin one. A rendezvous id is free again once its launchers are gone."""
        shared = self._shared_state()
        attended = shared and any(post["generation"] == shared.generation for post in self._all_posts().values())
        if shared and shared.phase != "closed" and (attended or not shared.candidates):
            if shared.rules[:2] == self.state.rules[:2]:
                self.adopt(shared)
                return True
            if attended:
                raise InputError(
                    f"this job has --nnodes {shared.rules[0]}:{shared.rules[1]}. Give every host the same."
                )
        # After an outage of the store itself, a running job's launchers need a moment to show up again.
        waited = clock.now() - self._in_touch_at
        if not shared or (not attended and (shared.phase == "closed" or waited > self.store.ttl)):
            fresh = self.state._replace(generation=os.urandom(8).hex())
            if await self.store.compare_and_set(_STATE, fresh.to_json(), self.store.token(_STATE)):
                self.adopt(fresh)
                return True
        return False

    async def _claim(self, wanted: str) -> str:
        """A name that no other host has, nor one whose ranks may still be running."""
        name, number = wanted, 1
        while True:
            with contextlib.suppress(Unreachable):
                if name not in self.state.participants and await self._post(name, None):
                    return name
            if name in self.state.participants or _HOST + name in self.store.entries:
                number += 1
                name = f"{wanted}+{number}"
            else:
                await self.journal.next_change()

    async def _post(self, name: str, status: Status | None) -> bool:
        key, earlier = _HOST + name, self._all_posts().get(name)
        post: Post = {
            "owner": self._owner,
            "generation": self.state.generation,
            "status": list(status) if status else None,
            "notes": self._notes.get(name, {}),
        }
        text = json.dumps(post)
        if earlier and (earlier["owner"] != self._owner or self.store.entries[key].value == text):
            return earlier["owner"] == self._owner
        return await self.store.compare_and_set(key, text, self.store.token(key), leased=True)

    def _shared_state(self) -> State | None:
        entry = self.store.entries.get(_STATE)
        return State.from_json(entry.value) if entry and self.store.lag < self.store.ttl else None

    def _all_posts(self) -> dict[str, Post]:
        known = self._parsed
        self._parsed = {
            key: known[key] if key in known and known[key][0] is entry else (entry, json.loads(entry.value))
            for key, entry in self.store.entries.items()
            if key.startswith(_HOST)
        }
        return {key[len(_HOST) :]: post for key, (_, post) in self._parsed.items()}

    def _posts(self) -> dict[str, Post]:
        return {name: post for name, post in self._all_posts().items() if post["generation"] == self.state.generation}


def _status(fields: list[Any]) -> Status:
    status = Status(*fields[: len(Status._fields)])
    return status._replace(candidate=status.candidate and Candidate(*status.candidate))
