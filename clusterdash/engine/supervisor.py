"""The engine's loop: take a snapshot, ask the policy, and carry out its actions. It decides nothing itself."""

from __future__ import annotations

import asyncio
import functools
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clusterdash import backends
from clusterdash.clock import TICK, clock
from clusterdash.diagnosis import signatures
from clusterdash.engine import actions, commands, policy
from clusterdash.engine.actions import Action
from clusterdash.engine.bugs import Bugs
from clusterdash.engine.journal import Journal
from clusterdash.engine.membership import discovery
from clusterdash.engine.membership.hosts import Hosts
from clusterdash.engine.rendezvous import view
from clusterdash.engine.rendezvous.single import Rendezvous
from clusterdash.engine.round import stages
from clusterdash.engine.round.preparation import Prepared, PreparedStage, Preparer, Watching
from clusterdash.engine.round.ranks import Ranks
from clusterdash.engine.secrets import JobSecrets
from clusterdash.engine.snapshot import Memory, Now, Preparation, Snapshot, StackCheck, Task
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.listeners import Listeners
from clusterdash.hosts.model import Host
from clusterdash.job.connection import connection_settings
from clusterdash.job.model import Job
from clusterdash.protocol.peers import SUSPECT_SHARE
from clusterdash.rendezvous import machine
from clusterdash.rendezvous.selection import Fits
from clusterdash.runs import events
from clusterdash.tasks import cancel, spawn
from clusterdash.transports.base import Prompter

if TYPE_CHECKING:
    from clusterdash.engine.notify.notifier import Notifier

_TURNS_IN_A_ROW = 16  # before the links get theirs
_PAUSE_A_HOST = 2e-5  # a turn costs time for each host, so news is left to pile up


class Supervisor:
    def __init__(self, journal: Journal, job: Job | None, files: Mapping[str, bytes], prompter: Prompter) -> None:
        """A resumed engine may have no `job`. All else that it needs is in the event log."""
        self._journal, self._state = journal, journal.state
        self._secrets = JobSecrets(self._state, job)
        self.bugs = Bugs(journal, self._secrets)
        listeners = Listeners.of_run(journal.run.path)
        settings = connection_settings(job or self._state.job)._replace(run_token=self._state.created.token)
        settings = (
            settings._replace(listeners=listeners.path) if self._state.job.via and listeners.exist() else settings
        )
        self.hosts = Hosts(journal, self._secrets, self.bugs, settings, prompter, files)
        self.ranks = Ranks(journal, self.hosts)
        self._rendezvous = _rendezvous(journal)
        self.hosts.store_lag = self._isolation if settings.listeners else self._rendezvous.lag
        self._fits = self._hosts_fit()
        # To hosts that are running ranks, a resumed engine has just been away.
        self._memory = Memory(deaf_at=clock.now() if self._state.rounds else -math.inf)
        self._requests: list[machine.Event] = []
        self._preparation: Preparation | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._stack_check: StackCheck | None = None
        self._error: ClusterdashError | None = None
        self._outcome: events.Finished | None = None
        self._wake_at = math.inf
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> events.Finished:
        changed, loop = self._journal.subscribe(), asyncio.get_running_loop()
        notifier = self._notifier()
        self._aside(self._join())
        if self._secrets.job:
            self.hosts.run_files.capture(self._secrets.job)
        loop.call_later(0.03, signatures.load)  # while we wait for the logins anyway
        while not self._outcome:
            alarm = loop.call_later(min(TICK, self._wake_at - clock.now()) + 0.001, changed.set)
            await changed.wait()
            alarm.cancel()
            await asyncio.sleep(len(self.hosts.ours) * _PAUSE_A_HOST)
            for _ in range(_TURNS_IN_A_ROW):
                if changed.is_set() and not self._outcome:
                    changed.clear()
                    await self._turn()
        outcome = await self._finish(self._outcome)
        if self._state.slurm:
            from clusterdash.engine import slurm

            outcome = await slurm.end(self._journal, outcome)
        if notifier:
            await notifier.finish(outcome)
        return outcome

    def obey(self, command: Callable[[Snapshot], Iterable[Action]]) -> None:
        """One of commands.py."""
        snapshot = self._snapshot()
        for action in command(snapshot):
            self._carry_out(action, snapshot)

    def fail(self, error: ClusterdashError) -> None:
        self._error = self._error or error
        self._journal.changed()

    def _isolation(self) -> float:
        """For how long we have heard too few hosts for a job.

        Under --via, another machine may then take over and replace those that we do hear. So they must pause their
        ranks as if they had lost us.
        """
        job, needed = self._state.job, self._rendezvous.state.rules.min_nodes
        silences = sorted(link.silence for link in self.hosts.fleet.links.values()) if job.elastic else []
        seconds = silences[needed - 1] if len(silences) >= needed else 0.0
        return seconds if seconds > job.heartbeat_timeout * SUSPECT_SHARE else 0.0

    def _notifier(self) -> Notifier | None:
        if not self._state.job.notifies:
            return None
        from clusterdash.engine.notify.notifier import Notifier

        return Notifier(self._journal, self._secrets)

    def _snapshot(self) -> Snapshot:
        store = self._rendezvous.look()
        return Snapshot(
            run=self._state,
            hosts=dict(self.hosts.ours),
            contacts=self.hosts.contacts(),
            rendezvous=self._rendezvous.state,
            joined=self._rendezvous.joined,
            store=store,
            fits=self._fits,
            requests=tuple(self._requests),
            knows_job=self._secrets.job is not None,
            preparation=self._preparation,
            rhythm=self.hosts.rhythm,
            stack_check=self._stack_check,
            directory=self._journal.run.whereabouts(),
            error=self._error,
            memory=self._memory,
        )

    async def _turn(self) -> None:
        snapshot, self._wake_at = self._snapshot(), math.inf
        for action in policy.decide(snapshot, _now()):
            if not isinstance(action, actions.UpdateRendezvous):
                self._carry_out(action, snapshot)
            elif await self._rendezvous.update(action.statuses, action.state):
                del self._requests[: action.requests]

    def _carry_out(self, action: Action, snapshot: Snapshot) -> None:
        match action:
            case actions.Record():
                self._journal.record(action.event)
            case actions.WakeAt():
                self._wake_at = min(self._wake_at, action.awake)
            case actions.Remember():
                fields = zip(Memory._fields, action.memory, snapshot.memory, strict=True)
                changes: dict[str, Any] = {name: new for name, new, old in fields if new is not old}
                self._memory = self._memory._replace(**changes)
                self._journal.changed()
            case actions.Connect():
                self.hosts.connect(action.host)
            case actions.Dismiss():
                self.hosts.dismiss(action.host)
            case actions.SetAside():
                self.hosts.set_aside(action.host, action.problem)
            case actions.Tell():
                self.hosts.fleet.links[action.host].request(action.call)
            case actions.AskProvider():
                self._aside(self.hosts.record_taken_away())
            case actions.AskRendezvous():
                self._requests.append(action.event)
                self._journal.changed()
            case actions.Prepare():
                self._preparation = Preparation(action.task)
                self._preparing = self._aside(self._prepare(action.task, self._preparer(action.task)))
            case actions.DropPreparation():
                if self._preparing:
                    self._preparing.cancel()
                self._preparation = self._preparing = None
                self._journal.changed()
            case actions.StartRanks():
                self.ranks.start(action.round, action.prepared)
            case actions.StartStage():
                self.ranks.start_stage(action.plan)
            case actions.StopRanks():
                self.hosts.stop_ranks(action.host, action.order)
            case actions.TakeStacks():
                self._stack_check = StackCheck(clock.now())
                self._aside(self._take_stacks(self._stack_check))
            case actions.Finish():
                self._outcome = action.outcome

    async def _finish(self, outcome: events.Finished) -> events.Finished:
        await cancel(*self._tasks)
        await self.ranks.end_wrappers(outcome)
        _, unconfirmed = await asyncio.gather(self._rendezvous.leave(outcome), self.hosts.close(outcome))
        self.obey(lambda snapshot: view.show(snapshot, _now()))
        return outcome._replace(unconfirmed=unconfirmed)

    def _aside(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that waits for others. A later snapshot has its result."""
        task = spawn(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._journal.changed())
        return task

    async def _join(self) -> None:
        try:
            await self._rendezvous.join()
        except ClusterdashError as error:
            self.fail(error)
        else:
            if self._state.job.discovers_hosts:
                self._aside(self._discover())
            if self._state.job.gpus and self._state.picked_gpus is None:
                self._aside(self._pick_gpus())

    async def _pick_gpus(self) -> None:
        try:
            await self.hosts.run_files.sync(job := await self._job())  # once we say that we wait, the user may edit
            await self.hosts.picker.pick(job)
        except ClusterdashError as error:
            self.fail(error)

    async def _job(self) -> Job:
        """Once it is known."""
        while not (job := self._secrets.job):
            await self._journal.next_change()
        return job

    def _preparer(self, task: Task) -> Preparer:
        job, links = self._secrets.job, self.hosts.fleet.links
        assert job, "a host is inspected only once the job is known"
        inspections = {name: self.hosts.ours[name].inspection for name in task.group if name in links}
        ours = {name: (links[name], found) for name, found in inspections.items() if found}
        return Preparer(
            job,
            self._rendezvous.state,
            task.group,
            ours,
            self._rendezvous,
            functools.partial(self.hosts.gpus.take, job),
            functools.partial(self.hosts.run_files.before_round, job),
        )

    async def _prepare(self, task: Task, preparer: Preparer) -> None:
        result: Prepared | PreparedStage | Watching | ClusterdashError
        state = self._state
        run_id = self._rendezvous.state.generation or state.id
        try:
            if task.stage is not None:
                live = state.rounds[-1]
                result = await preparer.prepare_stage(run_id, stages.next_attempt(live), dict(live.calls))
            elif task.starts_ranks:
                result = await preparer.prepare(run_id, len(state.rounds), state.has_stages)
            else:
                result = await preparer.prepare_watching()
        except ClusterdashError as error:
            result = error
        self._preparation = Preparation(task, result)

    async def _take_stacks(self, check: StackCheck) -> None:
        self._stack_check = check._replace(stacks=await self.ranks.stacks())

    async def _discover(self) -> None:
        """As in Horovod, a script that fails is fatal the first time, and only a warning later."""
        first = not self._state.rounds
        answers: deque[Sequence[Host]] = deque(maxlen=commands.ANSWERS_TO_REMOVE)
        job = await self._job()
        while True:
            try:
                found = await discovery.run_script(str(job.host_discovery_script), job.connect_timeout)
                answers.append(found)
                self.obey(functools.partial(commands.discovered, answers=tuple(answers)))
            except ClusterdashError as error:
                self.fail(error) if first else self._journal.remark(f"{error} The hosts stay as they were")
            first = False
            await asyncio.sleep(discovery.PAUSE)

    def _hosts_fit(self) -> Fits:
        job = self._state.job
        fits = backends.load(job.backend).fits if job.elastic and not job.rdzv_endpoint else None
        listed = functools.cache(self._state.listed)
        return fits and (lambda names: fits([listed(name) for name in names]))


def _now() -> Now:
    return Now(clock.now(), time.time())


def _rendezvous(journal: Journal) -> Rendezvous:
    if not journal.state.job.rdzv_endpoint:
        return Rendezvous(journal)
    from clusterdash.engine.rendezvous.shared import SharedRendezvous

    return SharedRendezvous(journal)
