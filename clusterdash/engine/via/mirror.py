"""The process that stands in for the engine on the launching machine, for as long as the run is live."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from clusterdash import providers
from clusterdash.engine.clients import Client, Clients
from clusterdash.engine.via import line as lines
from clusterdash.engine.via import listeners
from clusterdash.engine.via.batches import Copy
from clusterdash.engine.via.line import Line
from clusterdash.engine.via.proxy import Proxy
from clusterdash.engine.via.takeover import Finding, Takeover, claim_of
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.listeners import Found
from clusterdash.hosts.model import Host
from clusterdash.job.environment import KEY_VARIABLE
from clusterdash.job.model import Job
from clusterdash.runs import code, events, mirror
from clusterdash.runs.directory import MIRROR, Run
from clusterdash.runs.store.created import created
from clusterdash.tasks import cancel
from clusterdash.transports.base import Refusal, Refused

if TYPE_CHECKING:
    from clusterdash.protocol.via import Batch

_LONGEST_PAUSE = 15.0  # between logins
_SECOND_LOOK = 8.0  # after an outage, the engine needs a moment to reach its listeners again
_SKIP_EVERY = 10.0
_RANKS_GO_ON = ("engine lives", "engine lost")
_WHY_NO_TAKEOVER: dict[Finding, str] = {
    "alone": " If it will not come back: clusterdash attach --take-over",
    "offline": "",
    "engine lives": " The job's hosts heard from its engine a few seconds ago.",
    "unsure": " It may be going on with the job, or have ended it. If it is gone: clusterdash attach --take-over",
    "engine lost": " If it stays away, this machine takes the run over.",
}


class Mirror:
    def __init__(self, run: Run, clients: Clients, job: Job | None, files: Mapping[str, bytes]) -> None:
        """With a `job`, it launches the run, unless that has been done."""
        source = mirror.source_of(run.path)
        assert source
        self._run, self._state, self._clients, self._files = run, run.state, clients, files
        self._to_launch = None if run.state.id else job
        self._host, self._copy, self._proxy = source.host, Copy(run, source), Proxy(clients)
        key = job.ssh_key if job else os.environ.get(KEY_VARIABLE)
        self._provider = providers.load(source.connection._replace(ssh_key=key), clients.prompt)
        self._starter = listeners.Starter(self._provider, os.path.basename(run.path), self._pass_on_listener)
        self._takeover = Takeover(self._provider, self._state, self._host, claim_of(run.path))
        self._engine_key, self._may_be_launched = "", False
        self._out_of_reach = self._why_no_takeover = ""

    async def run(self, socket_path: str) -> list[events.Event] | None:
        """None once there is no more to do. Else this process is to be the engine, and to record those events."""
        with contextlib.suppress(OSError):  # on a full disk, we still serve the client that started us
            self._copy.note(self._copy.source._replace(socket=socket_path))
        self._clients.serve(self._proxy)
        following, standing_by = asyncio.ensure_future(self._follow()), asyncio.ensure_future(self._stand_by())
        done, _ = await asyncio.wait([following, standing_by], return_when=asyncio.FIRST_COMPLETED)
        await cancel(following, standing_by)
        if self._is_unlaunched and self._proxy.stop:
            self._finish(events.Finished("stopped", 130 if self._proxy.stop["reason"] == "interrupted" else 1))
        if self._is_unlaunched or (self._state.finished and not self._out_of_reach):
            await self._starter.end_unused(all_of_them=not self._state.rounds)
        await cancel(*self._starter.tasks.values())
        await self._provider.release()
        self._copy.close()
        return done.pop().result()

    @property
    def _is_unlaunched(self) -> bool:
        return bool(self._to_launch) and not self._may_be_launched and not self._state.id

    @property
    def _may_take_over(self) -> bool:
        """An engine in a Slurm job does not depend on the host that we log in to."""
        return bool(self._state.id) and not self._state.slurm

    async def _follow(self) -> None:
        pause, fresh = 0.5, False
        try:
            await self._prepare_launch()
            while self._run.whereabouts() == "in place":
                try:
                    async with lines.connect(self._provider, self._host, fresh) as line:
                        await self._open(line)
                        pause, self._out_of_reach, self._why_no_takeover = 0.5, "", ""
                        await self._copy_news(line)
                    return
                except Refused as error:
                    if self._state.finished or self._is_unlaunched:
                        raise
                    self._out_of_reach = f"the engine's host {self._host.full_name} is out of reach: {error.text}."
                    self._proxy.disconnected(self._out_of_reach + self._why_no_takeover)
                    self._proxy.user_is_back.clear()
                    with contextlib.suppress(asyncio.TimeoutError):
                        # Trying refused credentials again could lock the account.
                        await asyncio.wait_for(self._proxy.user_is_back.wait(), None if error.refusal.final else pause)
                        self._allow_logins()
                    pause, fresh = min(2 * pause, _LONGEST_PAUSE), True
        except (ClusterdashError, OSError) as error:
            self._give_up(error)

    def _allow_logins(self) -> None:
        """The user is back, and may have renewed the credentials that were refused."""
        self._provider.transport(self._host).ask_again()
        self._starter.retry()
        self._takeover.refusing.clear()

    async def _prepare_launch(self) -> None:
        if (job := self._to_launch) and job.submits:  # Slurm's nodes need no listeners
            await asyncio.to_thread(code.capture, job, self._run.path)
        elif job:
            from clusterdash.job import certificates

            (engine_certificate, self._engine_key), (certificate, key) = certificates.make(), certificates.make()
            self._starter.keys = {
                "engine_certificate": engine_certificate,
                "listener_certificate": certificate,
                "listener_key": key,
            }
            for host in job.hosts:
                self._starter.start(host)
            await asyncio.to_thread(code.capture, job, self._run.path)

    async def _open(self, line: Line) -> None:
        job, path = None if self._state.id else self._to_launch, self._run.path  # never launch it twice
        digests = code.digests(path) if job else []
        opened = await line.ask({"type": "open", "id": os.path.basename(path), "digests": digests})
        if opened["exists"]:
            self._starter.keys, self._may_be_launched = opened["keys"], True
        elif job:
            store = code.Store(path)
            for digest in opened["wanted"]:
                line.send_file(digest, store.read(digest), is_content=True)
            with contextlib.suppress(FileNotFoundError), open(self._run.open(code.MANIFEST), "rb") as manifest:
                line.send_file(code.MANIFEST, manifest.read())
            for name, data in self._files.items():
                line.send_file(name, data)
            if opened["wanted"] or self._files:  # so that a stop need not wait behind them
                await line.ask({"type": "ping"})
            keys = {"keys": self._starter.keys, "engine_key": self._engine_key}
            line.send({"type": "launch", "job": job._replace(ssh_key=None).to_json(), **keys})
            self._may_be_launched = True
        elif self._may_take_over and not self._state.finished and await self._takeover.look(True) in _RANKS_GO_ON:
            raise Refused(Refusal("it no longer has this run"))  # whose ranks go on
        else:
            text = f"{self._host.full_name} no longer has this run, so the rest of it is not known"
            self._finish(events.Finished("stopped", 1, text))
            return
        self._proxy.connected(line)
        for host, found in self._starter.found.values():
            self._pass_on_listener(host, found)

    def _pass_on_listener(self, host: Host, found: Found) -> None:
        if self._proxy.line:
            self._proxy.line.send({"type": "listener", "host": host._asdict(), "found": found})

    async def _copy_news(self, line: Line) -> None:
        copy, proxy, skip_at = self._copy, self._proxy, 0.0
        while not copy.source.complete and self._run.whereabouts() == "in place":
            waiting = dict(proxy.catching_up)
            in_a_hurry = not all(waiting.values()) or bool(proxy.stop)
            may_skip = proxy.may_skip and (in_a_hurry or time.monotonic() > skip_at)
            line.send(copy.fetch(may_skip, waits=not waiting or not self._state.id))
            while (message := await line.receive())["type"] != "batch":
                proxy.hear(message)
            batch, gaps = cast("Batch", message), len(copy.source.missing)
            copy.write(batch)
            if len(copy.source.missing) > gaps:
                skip_at = time.monotonic() + _SKIP_EVERY if self._clients.connected else float("inf")
            if self._run.refresh() or batch["data"]:
                self._clients.announce()
            if proxy.user_is_back.is_set():
                proxy.user_is_back.clear()
                self._allow_logins()
            self._starter.keep_up(self._state)
            self._tell_progress(batch, waiting, may_skip)
            if not copy.has_room:
                if self._state.finished:
                    return
                await asyncio.sleep(0.5)

    def _tell_progress(self, batch: Batch, waiting: Mapping[Client, bool], skipped: bool) -> None:
        copy, proxy = self._copy, self._proxy
        if not copy.has_room:
            proxy.show(f"this disk is nearly full, so the rest of the output stays on {self._host.full_name}.")
        else:
            proxy.show("earlier output is still being fetched." * bool(copy.source.missing))
        present = self._state.id and not batch["more_events"] and not (skipped and batch["more_output"])
        whole = present and not (copy.has_room and (batch["more_output"] or copy.source.missing))
        if whole and self._state.finished and copy.has_room:
            copy.note(copy.source._replace(complete=True))
        proxy.caught_up([client for client, wants_all in waiting.items() if (whole if wants_all else present)])

    def _give_up(self, error: Exception) -> None:
        text = f"--via {self._host.full_name}: {error}"
        if self._to_launch and not self._state.id:
            self._finish(events.Finished("failed", getattr(error, "exit_status", 1), text))
        self._proxy.disconnected(text)
        self._proxy.caught_up(list(self._proxy.catching_up), text)
        self._proxy.refuse(text)

    def _finish(self, ending: events.Finished) -> None:
        """End a run that no engine will."""
        first: list[events.Event] = []
        if self._to_launch and not self._state.id:
            first.append(created(self._run, self._to_launch))
        if (first or self._state.id) and not self._state.finished:
            self._copy.add_events(b"".join(events.encode(time.time(), one) for one in [*first, ending]))
        self._copy.note(self._copy.source._replace(complete=True))
        self._run.refresh()
        self._clients.announce()

    async def _stand_by(self) -> list[events.Event] | None:
        """Returns once the run is ours; or None, if it is another machine's, or is stopped before its launch."""
        proxy, takeover, pause, lost_before = self._proxy, self._takeover, _SECOND_LOOK, False
        while True:
            due = time.monotonic() + pause
            while not (self._out_of_reach and self._may_take_over and (time.monotonic() > due or proxy.is_urgent)):
                if proxy.stop and self._is_unlaunched:
                    return None
                if self._out_of_reach and self._state.slurm:
                    proxy.refuse(proxy.trouble + " The stop is sent once it answers." * bool(proxy.stop))
                if not self._out_of_reach:
                    due, pause, lost_before = 0.0, _SECOND_LOOK, False
                await asyncio.sleep(0.2)
            proxy.is_urgent = False
            finding = await takeover.look()
            insist = bool(proxy.stop) or proxy.wants_takeover
            if not self._out_of_reach:
                continue
            if finding == "taken":
                self._finish(events.Finished("stopped", 1, said := f"{takeover.taker} {events.TOOK_OVER}"))
                proxy.refuse(f"{said}.")
                return None
            self._why_no_takeover = _WHY_NO_TAKEOVER[finding]
            may = {"engine lost": lost_before or insist, "unsure": insist, "alone": proxy.wants_takeover}
            if may.get(finding):
                try:
                    return self._take_over(await takeover.shut_out(insist))
                except ClusterdashError as error:
                    self._why_no_takeover = f" {error}"
            proxy.show(self._out_of_reach + self._why_no_takeover)
            proxy.refuse(proxy.trouble + " The stop is sent once it answers." * bool(proxy.stop))
            lost_before, pause = finding == "engine lost", min(2 * pause, 60) if finding == "offline" else _SECOND_LOOK

    def _take_over(self, log: bytes) -> list[events.Event]:
        self._copy.add_events(log[os.stat(self._run.events_path).st_size :])
        self._run.refresh()
        os.unlink(os.path.join(self._run.path, MIRROR))
        stop, proxy = self._proxy.stop, self._proxy
        proxy.show("")
        proxy.refuse(None)
        self._clients.broadcast({"type": "more_stdin"})
        proxy.caught_up(list(proxy.catching_up))
        said = (
            f"{self._host.full_name} is lost, so the engine now runs on this machine. "
            "The job cannot restart while this machine is off"
        )
        grace = stop and (self._state.job.grace if stop["grace"] is None else stop["grace"])
        return [events.Notice(said), *([events.Stopping(stop["reason"], grace or 0)] if stop else [])]
