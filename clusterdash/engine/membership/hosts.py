"""Our hosts as the supervisor has them: it connects and inspects, and turns what agents report into news and events."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from clusterdash.clock import clock
from clusterdash.diagnosis import gpus
from clusterdash.diagnosis.rhythm import Rhythm
from clusterdash.diagnosis.tracebacks import last_words
from clusterdash.engine.bugs import Bugs
from clusterdash.engine.files.run_files import RunFiles
from clusterdash.engine.gpus.picking import Picker
from clusterdash.engine.gpus.taking import Taker
from clusterdash.engine.journal import Journal
from clusterdash.engine.membership import host
from clusterdash.engine.membership.host import OurHost
from clusterdash.engine.membership.inspection import ask_with_login, inspect, look_ahead
from clusterdash.engine.membership.owner import RunAsOwner
from clusterdash.engine.secrets import JobSecrets
from clusterdash.engine.snapshot import Contact
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.link import AgentGone, Link, Listener, StreamKey
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.protocol import reports, requests
from clusterdash.runs import events
from clusterdash.runs.directory import STREAM_FILES
from clusterdash.runs.store.telemetry import TelemetryRecorder
from clusterdash.system.directories import agent_tag
from clusterdash.tasks import cancel, spawn
from clusterdash.text import PROMPTS
from clusterdash.transports.base import Prompter, Refused

if TYPE_CHECKING:
    from clusterdash.engine.files.copies import Copies
    from clusterdash.protocol import orders
    from clusterdash.protocol.facts import Readings

_SAY_FETCHING_AFTER = 0.5
_PROVIDER_PATIENCE = 5.0  # the end of a round waits for its answer
_ASK_PROVIDER_EVERY = 0.25
_BEHIND = 2.5  # seconds. A line that is alone waits up to a heartbeat for its acknowledgement


class Hosts(Listener):
    def __init__(
        self,
        journal: Journal,
        secrets: JobSecrets,
        bugs: Bugs,
        settings: ConnectionSettings,
        prompter: Prompter,
        files: Mapping[str, bytes],
    ) -> None:
        """`files` are the Python API's, which only the first engine has."""
        self._journal, self._state, self._secrets, self._bugs, self._files = (
            journal,
            journal.state,
            secrets,
            bugs,
            files,
        )
        epoch = self._state.engine.epoch if self._state.engine else 0
        self.fleet = Fleet(settings, prompter, self, epoch)
        self.fleet.on_tick = self._tick
        self.fleet.provider.owner = RunAsOwner(self._state, is_resumed=bool(epoch))
        self.ours: dict[str, OurHost] = {}
        self.gpus = Taker(journal, self.fleet.links)
        self.picker = Picker(journal, self.gpus, self.ours)
        self.readings: dict[str, Readings] = {}
        self.rhythm = Rhythm(clock.now())
        self.gives_up_output = False  # that is still on the hosts when the run ends
        self._behind_for = 0  # ticks
        self.run_files = RunFiles(journal, self.fleet.links)
        self._copies: Copies | None = None
        if settings.pods:
            from clusterdash.engine.files import copies

            self._copies = copies.Copies(journal, settings)
        self.store_lag: Callable[[], float] = lambda: 0.0
        self._inherited = set(self._state.hosts) if epoch else set()  # where an earlier engine may have left an agent
        self._has_files: set[str] = set()  # hosts whose agent an earlier engine had inspected
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._explaining: dict[str, asyncio.Task[None]] = {}
        self._telemetry = TelemetryRecorder(journal.run)

    def contacts(self) -> dict[str, Contact]:
        return {
            name: Contact(
                link.state,
                link.silence,
                link.heard_at_wall,
                link.trouble,
                link.refused,
                link.other_version,
                link.transport.signals_every_process,
                self.fleet.provider.sets_up_slowly,
                self.fleet.provider.takes_hosts_away,
                self.fleet.provider.waits.get(name, ""),
            )
            for name, link in self.fleet.links.items()
        }

    def connect(self, name: str) -> None:
        state, earlier = self._state, self._tasks.get(name)
        if name in self.ours and self.ours[name].state != "dismissed":
            if earlier:
                earlier.cancel()
            link = self.fleet.links[name]
            closing = spawn(link.close()) if link.other_version else None
            link.other_version = False
        else:
            closing, order = earlier, state.order_of(name)
            link = self.fleet.add(name, state.listed(name), agent_tag(state.created.token, order))
            link.store_lag = self.store_lag
            self.ours[name] = OurHost(link.host, order)
            if state.live_round and name in state.live_round.ranks_by_host and name in self._inherited:
                self._tell(name, host.RanksStarted(state.live_round.first_attempt))
        self._tell(name, host.Dialled())
        link.may_have_agent |= name in self._inherited
        if name in self._inherited and state.rounds:  # before that, the last engine may not have got to start one
            link.rejoin()
        self._inherited.discard(name)
        self._tasks[name] = spawn(self._get_ready(link, closing))

    def dismiss(self, name: str) -> None:
        async def send_away(link: Link, getting_ready: asyncio.Task[None]) -> None:
            await cancel(getting_ready)
            await self._journal.until(lambda: not link.owes_output(self._state.job.heartbeat_timeout))
            await link.close()
            if not self._copies or await self._copies.rescue(name):
                await self.fleet.provider.give_back(link.host)
            if not link.may_have_agent and self._state.hosts[name].state == "removed":
                self._journal.record(events.HostDismissed(name))

        self._tell(name, host.Dismissed())
        self._tasks[name] = spawn(send_away(self.fleet.links[name], self._tasks[name]))

    def set_aside(self, name: str, problem: ClusterdashError) -> None:
        self._tell(name, host.Failed(problem, clock.now()))

    async def record_taken_away(self) -> None:
        """A provider learns of a crash late, so it is asked until it has named each host that does not answer."""
        live = self._state.rounds[-1]
        names = [name for name in live.hosts if name in self.ours and live.progress_of(name) != "done"]
        answers = {name: self.fleet.links[name].request(requests.TIME({})) for name in names}
        reasons: dict[str, str] = {}

        async def ask() -> None:
            while True:
                with contextlib.suppress(Refused):
                    reasons.update(await self.fleet.provider.taken_away(names))
                if not (silent := [one for name, one in answers.items() if name not in reasons and not one.done()]):
                    return
                await asyncio.wait(silent, timeout=_ASK_PROVIDER_EVERY)

        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(ask(), _PROVIDER_PATIENCE)
        for name in names:
            if isinstance(problem := self.ours[name].problem, AgentGone):  # the provider may see its successor by now
                reasons[name] = str(problem)
            elif self.ours[name].state == "leaving":
                reasons.setdefault(name, "its agent was told to end")
        self._journal.record(events.HostsTakenAway(live.attempt, reasons))

    def start_ranks(self, name: str, order: orders.Start) -> asyncio.Future[None]:
        self._tell(name, host.RanksStarted(order["attempt"]))
        self.rhythm = Rhythm(clock.now())
        return self.fleet.links[name].request(requests.START(order))

    def start_stage(self, name: str, order: orders.StartStage) -> asyncio.Future[None]:
        self._tell(name, host.RanksStarted(order["first_attempt"]))
        self.rhythm = Rhythm(clock.now())
        return self.fleet.links[name].request(requests.START_STAGE(order))

    def stop_ranks(self, name: str, order: orders.Stop) -> None:
        self._tell(name, host.ToldToStop(order))
        self.fleet.links[name].request(requests.STOP(order))

    async def close(self, outcome: events.Finished) -> list[str]:
        """Returns the hosts where something of the run may be left."""
        await cancel(*self._tasks.values())
        links = self.fleet.links
        # A resumed engine first has to hear from each host, or give up on it.
        await self._journal.until(lambda: not any(link.owes_output(patience=0) for link in links.values()))

        def say_fetching() -> None:
            unsure = [name for name, ours in self.ours.items() if ours.survivors or self._may_have_ranks(name)]
            self._journal.record(events.FetchingOutput(outcome.state, unsure))

        late = asyncio.get_running_loop().call_later(_SAY_FETCHING_AFTER, say_fetching)
        await self._journal.until(lambda: self.gives_up_output or not any(map(self._owes_output, links)))
        late.cancel()
        await self.run_files.close()
        if self._copies:
            self.fleet.provider.unreleased = await self._copies.finish(lambda: self.gives_up_output, outcome)
        await asyncio.gather(*self._explaining.values())
        unconfirmed = set(await self.fleet.close())
        if self._state.job.gpus:  # on a host that was not picked, an idle agent leaves by itself
            unconfirmed &= set(self._state.picked_gpus or ())
        return [name for name, ours in self.ours.items() if ours.survivors or name in unconfirmed]

    def _may_have_ranks(self, name: str) -> bool:
        link = self.fleet.links.get(name)
        return bool(link and link.may_have_agent and link.state != "ready")

    def _owes_output(self, name: str) -> bool:
        job, given_up = self._state.job, self._state.hosts[name].state == "lost"
        return self.fleet.links[name].owes_output(job.heartbeat_timeout if given_up else job.host_timeout)

    def on_news(self, text: str) -> None:
        self._journal.remark(text)

    def on_caught_up(self, link: Link) -> None:
        self._journal.changed()

    def on_agent(self, link: Link, welcome: reports.Welcome) -> None:
        self._secrets.recover(welcome["private_part"])
        (self._has_files.add if welcome["private_part"] else self._has_files.discard)(link.label)
        self._tell(link.label, host.AgentFound(welcome["attempt"], welcome["unstarted_stage"]))

    def on_state(self, link: Link) -> None:
        if link.state == "lost" and self.ours[link.label].state != "dismissed":
            self._tasks[link.label].cancel()
            self._tell(link.label, host.AgentLost(AgentGone(link.trouble), clock.now()))
        self._journal.changed()

    def on_output(self, link: Link, when: float, key: StreamKey, sequence: int, data: bytes) -> None:
        rank = self._state.rank(key[0], key[1])
        if rank and rank.host == link.label and key[2] < len(STREAM_FILES):
            if (offset := self._journal.recorder.store(when, key, sequence, data)) is not None:
                for sighting in self._secrets.scanner.scan(key, offset, data):
                    self._journal.record(sighting)
            self.rhythm.output(clock.now())
            if (last := self._state.rounds[-1]).stall and not last.stall.verdict:
                self._journal.record(events.Stalled(last.attempt, ""))
            if (waiting := data.endswith(PROMPTS)) != (rank.rank in last.prompts) and last.member(rank.rank) is rank:
                self._journal.record(events.Prompted(rank.attempt, rank.rank, waiting))

    def on_report(self, link: Link, report: reports.Report) -> None:
        name = link.label
        if report["type"] == "heartbeat":
            if report["sample"]:
                self.readings[name] = report["sample"]
                self._telemetry.record(name, report["sample"])
                if text := gpus.not_picked(report["sample"], (self._state.picked_gpus or {}).get(name, ())):
                    self._journal.remark(f"{name}: {text}")
            paused, known = report["clock"] if report["paused"] else None, self.ours[name]
            if ((report["round"], report["report"]), paused) != (known.opinions, known.paused):
                self._tell(name, host.Reported(report["round"], report["report"], paused))
        elif report["type"] == "started" or report["type"] == "exited" or report["type"] == "lost":
            self._on_rank(link, report)
        elif report["type"] == "timed_out":
            self._journal.record(events.TimedOut(report["attempt"], report["rank"]))
        elif report["type"] == "launcher":
            fields: dict[str, Any] = {**report, "host": name, "program": self._secrets.hide(report["program"])}
            self._journal.record(events.LauncherCalled(*(fields[key] for key in events.LauncherCalled._fields)))
        elif report["type"] == "ended":
            self._tell(name, host.RanksEnded(report["attempt"], report["survivors"]))
        elif report["type"] == "leaving":
            self._tell(name, host.AgentLeaving())
            self._explaining[name] = spawn(self.fleet.provider.explain_leaving(link.host))
        elif report["type"] == "notice":
            self._journal.record(events.Notice(f"{name}: {report['text']}"), _when(link, report))
        elif report["type"] == "bug":
            self._bugs.in_agent(name, report["traceback"])
        elif report["type"] == "relay" and (to := self.fleet.links.get(report["to"] or "")):
            to.request(requests.RELAY({"attempt": report["attempt"], "message": report["message"]}))

    def _on_rank(self, link: Link, report: reports.Started | reports.Exited | reports.Lost) -> None:
        rank, where = self._state.rank(report["attempt"], report["rank"]), (report["attempt"], report["rank"])
        if not rank or rank.host != link.label:
            return
        if report["type"] == "started" and not rank.pid:
            self._journal.record(events.RankStarted(*where, report["pid"]), _when(link, report))
        elif report["type"] == "lost":
            self._journal.record(events.OutputLost(*where, report["stream"], report["size"]))
        elif report["type"] == "exited" and not rank.exit:
            self._journal.recorder.count_losses()
            status, at = report["status"], link.to_our_time(report["clock"])
            words, evidence = "", report["evidence"]
            if status or report["stderr"] or report["stdout"]:
                hide, found = self._secrets.hide, self.ours[link.label].inspection
                stderr, stdout, recorded = map(hide, (report["stderr"], report["stdout"], report["recorded"]))
                # Hidden again, since a secret that Rich had wrapped is whole only now.
                words = hide(last_words(stderr, status, stdout, recorded, "stdout_last" in evidence))
                readings, devices = self.readings.get(link.label, {}), found.placed.devices if found else ()
                evidence = [*evidence, *gpus.evidence(readings, devices or (), rank.rank, rank.local_rank)]
            written = report["written"][: len(STREAM_FILES)]
            ending = events.RankExited(*where, status, report["stopped"], words, evidence, at, 0.0, written)
            self._journal.record(ending, at)

    def _tell(self, name: str, news: host.News) -> None:
        self.ours[name] = host.after(self.ours[name], news)
        self._journal.changed()

    def _tick(self) -> None:
        self._telemetry.tick({name: link.silence for name, link in self.fleet.links.items()})
        self._tell_backlog()
        self._journal.changed()

    def _tell_backlog(self) -> None:
        backlogs = [link.backlog for link in self.fleet.links.values() if link.state == "ready"]
        seconds, size = max((one[1] for one in backlogs), default=0.0), sum(one[0] for one in backlogs)
        shown = self._state.behind.seconds if self._state.behind else 0.0
        self._behind_for = self._behind_for + 1 if seconds > _BEHIND else 0  # not the moment after a reconnection
        if shown and seconds < _BEHIND / 2:
            self._journal.record(events.OutputBehind(0.0, 0, True))
        elif self._behind_for > 1 and abs(seconds - shown) > max(_BEHIND, shown / 10):
            is_news = int(seconds / _BEHIND).bit_length() > int(shown / _BEHIND).bit_length()
            self._journal.record(events.OutputBehind(round(seconds, 1), size, is_news))

    async def _get_ready(self, link: Link, closing: asyncio.Task[None] | None) -> None:
        """`closing` sends the host's last agent away."""
        try:
            if closing:
                await asyncio.wait([closing])
            if self._copies and link.state == "lost":
                await self._copies.rescue(link.label)
            asked = ask_with_login(link, self._secrets.job)
            await link.connect()
            # The policy replaces an agent of another version, once its ranks have ended.
            while not (job := self._secrets.job) or not link.directory or link.other_version:
                await self._journal.next_change()
            if job.start_method not in (None, "fork") and not self._files and link.label not in self._has_files:
                raise InputError("the engine was restarted, and the function to run was not stored. Launch again")
            sync = await self.run_files.sync(job)
            if job.gpus:
                await look_ahead(link, job, self._secrets.private_part)
                await self.picker.watch(link, job)
            picked = (self._state.picked_gpus or {}).get(link.label, ())
            found = await inspect(link, job, self._secrets.private_part, self._files, sync, picked, asked)
            if self._copies:
                await self._copies.restore(link)
            if job.elastic and self.ours[link.label].attempt is None:  # it must not end a round, only to be refused
                await self.gpus.check(job, link.label, found)
        except ClusterdashError as error:
            self._tell(link.label, host.Failed(error, clock.now()))
            return
        for remark in [*found.remarks, *([f"{link.label} is {link.machine}"] if link.machine else [])]:
            self._journal.remark(remark)
        self._tell(link.label, host.Inspected(found))


def _when(link: Link, report: reports.Report) -> float | None:
    """It may have waited for us all night."""
    made_at = report.get("clock")
    return link.to_our_time(made_at) if isinstance(made_at, float) else None
