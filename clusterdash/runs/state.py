"""A run's state: its events, folded. No I/O, and no clock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from clusterdash.hosts.model import Host
from clusterdash.job.masked import MaskedJob
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs import events
from clusterdash.runs.verdict import Verdict, completed
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.control import StackGroup

_ENDS_THE_RUN = ("interrupted", "stopped", "abandoned")

RankStage = Literal["remote", "starting", "running", "stopped", "lost", "failed", "done"]
RunStage = Literal[
    "pending", "connecting", "waiting", "running", "restarting", "stopping", "succeeded", "failed", "stopped"
]


class RankState:
    """Or a wrapper's, whose `rank` is WRAPPER plus its host's node rank."""

    def __init__(self, attempt: int, rank: int, host: str, local_rank: int, ours: bool) -> None:
        self.attempt, self.rank, self.host, self.local_rank = attempt, rank, host, local_rank
        self.is_wrapper = rank >= WRAPPER
        self.ours = ours  # else another launcher runs it, and has its logs
        self.pid: int | None = None
        self.got_sigstop = False  # from the user, and no SIGCONT since
        self.exit: events.RankExited | None = None
        self.exited_at: float | None = None

    @property
    def name(self) -> str:
        return "the command" if self.is_wrapper else f"rank {self.rank}"

    @property
    def state(self) -> RankStage:
        if not self.ours:
            return "remote"
        if not self.exit:
            return "running" if self.pid else "starting"
        if self.exit.stopped:
            return "stopped"
        return "lost" if self.exit.status is None else "failed" if self.exit.status else "done"


class RoundState:
    """One attempt. A round has several if its command calls a launcher more than once."""

    def __init__(self, started_at: float, event: events.AttemptStarted, our_hosts: Container[str]) -> None:
        self.attempt, self.number, self.master, self.started_at = event.attempt, event.round, event.master, started_at
        self.first_attempt = event.attempt  # of its round: agents know the round by this, and wrappers log under it
        self.restarts, self._our_hosts = event.restarts, our_hosts
        self.ranks: list[RankState] = []
        self.wrappers: list[RankState] = []
        self.ranks_by_host: dict[str, list[RankState]] = {}  # with the host's wrapper last
        self.hosts: list[str] = []
        self.our_size = 0  # with wrappers
        self.stage: events.StageStarted | None = None
        self.calls: dict[str, events.LauncherCalled] = {}  # each host's latest
        self.prompts: set[int] = set()  # the ranks that wait in a debugger
        self.prompts_so_far: Counter[int] = Counter()
        self._place(event.hosts, self._new_wrappers(event.wrappers))
        self.started = 0
        self.exits: list[RankState] = []  # in the order in which the engine heard of them
        self.failed = False
        self.end: events.AttemptEnded | None = None
        self.ended_at: float | None = None
        self.stall: events.Stalled | None = None
        self.timed_out_at: float | None = None
        self.stacks_at_timeout: Sequence[StackGroup] | None = None
        self.taken_away: Mapping[str, str] | None = None  # None until the provider has been asked
        self.stopping_at: float | None = None
        self.cause: events.StopReason | events.Cause = ""  # why it was ended early, if it was

    @property
    def name(self) -> str:
        return f"round {self.number}" + (f", stage {self.stage.passed + 1}" if self.stage and self.stage.passed else "")

    @property
    def members(self) -> list[RankState]:
        return self.ranks + self.wrappers

    def member(self, number: int) -> RankState | None:
        among, at = (self.wrappers, number - WRAPPER) if number >= WRAPPER else (self.ranks, number)
        return among[at] if 0 <= at < len(among) else None

    def with_stage(self, time: float, event: events.StageStarted) -> RoundState:
        """This attempt with its ranks, or the one that follows it."""
        wrappers, current = self.wrappers or self._new_wrappers(self.hosts), self
        if event.attempt != self.attempt:
            for copy in (rank for rank in self.ranks if rank.ours and not rank.exit):  # each had called the launcher
                copy.exit = events.RankExited(self.attempt, copy.rank, 0, True)
            self.end, self.ended_at, self.wrappers = events.AttemptEnded(self.attempt, None), time, wrappers
            start = events.AttemptStarted(event.attempt, self.restarts, (), "", self.number)
            current = RoundState(time, start, self._our_hosts)
            current.first_attempt, current.calls = self.first_attempt, self.calls
            current.started = sum(bool(wrapper.pid) for wrapper in wrappers)
        current.stage, current.master = event, event.master
        current._place(event.hosts, wrappers)
        return current

    def _new_wrappers(self, hosts: Sequence[str]) -> list[RankState]:
        ours = self._our_hosts
        return [RankState(self.first_attempt, WRAPPER + at, host, 0, host in ours) for at, host in enumerate(hosts)]

    def _place(self, hosts: Sequence[str], wrappers: list[RankState]) -> None:
        self.ranks, self.wrappers, self.ranks_by_host = [], wrappers, {}
        for rank, host in enumerate(hosts):
            siblings = self.ranks_by_host.setdefault(host, [])
            siblings.append(RankState(self.attempt, rank, host, len(siblings), host in self._our_hosts))
            self.ranks.append(siblings[-1])
        for wrapper in wrappers:
            self.ranks_by_host.setdefault(wrapper.host, []).append(wrapper)
        self.hosts, self.our_size = list(self.ranks_by_host), sum(rank.ours for rank in self.members)

    def progress_of(self, host: str) -> Literal["running", "done", "failed"]:
        """Of one host's ranks together: running, done or failed."""
        if self.stall and self.stall.verdict:
            return "failed"
        states = {rank.state for rank in self.ranks_by_host[host]}
        return "done" if states == {"done"} else "running" if states <= {"starting", "running", "done"} else "failed"

    @property
    def all_started(self) -> bool:
        return self.started == self.our_size and bool(self.ranks)

    @property
    def all_exited(self) -> bool:
        return len(self.exits) == self.our_size


class RendezvousState:
    """As viewers see it."""

    def __init__(self) -> None:
        self.round = 0
        self.phase: events.Phase = "gathering"
        self.cause: events.Cause = ""
        self.min_nodes = self.max_nodes = 0
        self.max_restarts: int | None = None
        self.participants: Sequence[str] = ()  # by node rank
        self.last_call_ends: float | None = None
        self.roles: dict[str, events.Role] = {}
        self.reasons: dict[str, str] = {}
        self.notice = ""  # the newest in this phase

    def named(self, role: events.Role) -> list[str]:
        """The hosts that are waiting, spare or dead."""
        return [name for name, own in self.roles.items() if own == role]

    def apply(self, time: float, event: events.RendezvousChanged) -> None:
        self.notice = self.notice if event.phase == self.phase else ""
        self.round, self.phase, self.cause = event.round, event.phase, event.cause
        self.min_nodes, self.max_nodes, self.max_restarts = event.min_nodes, event.max_nodes, event.max_restarts
        self.participants = self.participants if event.participants is None else event.participants
        self.last_call_ends = None if event.last_call is None else time + event.last_call
        self.roles.update(event.roles)
        self.reasons.update(event.reasons)


class Carried(NamedTuple):
    """Where the rendezvous begins in a Slurm job that was requeued."""

    round: int
    restarts: int
    max_restarts: int


class RunState:
    def __init__(self) -> None:
        self.created = events.Created(events.FORMAT, "", "", {}, (), "", "")
        self.started_at = self.updated_at = 0.0
        self.engine: events.EngineStarted | None = None
        self.hosts: dict[str, events.HostChanged] = {}
        self.job = MaskedJob({})
        self._listed: dict[str, tuple[int, Mapping[str, Any]]] = {}
        self.dismissed_hosts: set[str] = set()
        self.blames: dict[str, tuple[float, events.HostBlamed]] = {}  # each host's last, with its time
        self.saved_rendezvous: list[Mapping[str, Any]] = []
        self.peers: events.PeersChanged | None = None
        self.notices: set[str] = set()
        self.host_wait = ""  # the newest notice of why hosts have not come
        self.internal_error: events.InternalError | None = None
        self.discovered_hosts: set[str] = set()
        self.rendezvous = RendezvousState()
        self.rounds: list[RoundState] = []
        self.restarts = self.max_restarts = 0
        self.has_stages = False
        self.waiting_for = ""  # GPUs that others have
        self.has_waited = False
        self.first_host_wait: events.WaitingForFirstHost | None = None
        self.picked_gpus: Mapping[str, Sequence[str]] | None = None
        self.code: events.CodeRecorded | None = None
        self.places: dict[str, events.FilesPlaced] = {}
        self.copies: dict[str, events.FilesCopied] = {}
        self.apart: set[str] = set()  # hosts that do not see rank 0's files
        self.stopping: events.Stopping | None = None
        self.kill_at = 0.0
        self.lost: Counter[tuple[int, int, int]] = Counter()  # bytes of output, by attempt, rank and stream
        self.lost_bytes = 0
        self.disk_was_full = False
        self.behind: events.OutputBehind | None = None
        self.fetching: events.FetchingOutput | None = None
        self.slurm: events.SlurmJob | None = None
        self.carried: Carried | None = None
        self.finished: events.Finished | None = None

    @property
    def id(self) -> str:
        return self.created.id

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def round(self) -> RoundState | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def round_started_at(self) -> float:
        return self.rounds[self.rounds[-1].first_attempt].started_at

    @property
    def ended_at(self) -> float:
        """Of a finished run: when its job did, which we may have heard of hours later."""
        by_itself = self.round and self.round.all_exited and not self.stop_requested
        times = [rank.exited_at or 0 for rank in self.round.exits] if self.round and by_itself else []
        return max(times, default=self.updated_at)

    @property
    def next_epoch(self) -> int:
        return self.engine.epoch + 1 if self.engine else 0

    @property
    def live_round(self) -> RoundState | None:
        return self.rounds[-1] if self.rounds and not self.rounds[-1].end else None

    @property
    def ranks(self) -> Sequence[RankState]:
        return self.rounds[-1].ranks if self.rounds else ()

    @property
    def is_pending(self) -> bool:
        """In Slurm's queue."""
        return bool(self.slurm and self.slurm.pending and not self.finished)

    @property
    def is_requeued(self) -> bool:
        return self.is_pending and self.engine is not None

    @property
    def is_under_way(self) -> bool:
        """All ranks have started, or it has begun to wait. Under --via, the spares need no login any more."""
        needs_login = self.job.via and self.hosts_in("connecting")
        return bool(self.waiting_for or self.is_pending or (self.round and self.round.all_started)) and not needs_login

    @property
    def stop_requested(self) -> bool:
        return self.stopping is not None and self.stopping.reason in _ENDS_THE_RUN

    @property
    def verdict(self) -> Verdict | None:
        return self.round.end.verdict if self.round and self.round.end else None

    @property
    def stall(self) -> str | None:
        """Why the running job seems stuck, if it does."""
        return self.round.stall.summary if self.round and self.round.stall and not self.round.end else None

    @property
    def unconfirmed(self) -> Sequence[str]:
        ending = self.finished or self.fetching
        return ending.unconfirmed if ending else ()

    @property
    def state(self) -> RunStage:
        if self.finished:
            return self.finished.state
        if self.is_pending:
            return "pending"
        if self.fetching and self.fetching.state == "stopped":
            return "stopped"
        if self.stopping:
            return "stopping"
        if self.waiting_for:
            return "waiting"
        if not self.round:
            return "connecting" if not self.hosts or self.hosts_in("connecting") else "waiting"
        return "restarting" if self.round.end and self.rendezvous.phase != "closed" else "running"

    def listed(self, label: str) -> Host:
        """As the user described it."""
        return Host.from_json(dict(self._listed[label][1]))

    def order_of(self, label: str) -> int:
        """In which the hosts came."""
        return self._listed[label][0]

    def hosts_in(self, *states: events.Contact) -> list[str]:
        return [name for name, host in self.hosts.items() if host.state in states]

    def role_of(self, host: str) -> str:
        """The rendezvous knows no busy or pending hosts: to it they are dead, or not there."""
        role, shown = self.rendezvous.roles.get(host, ""), self.hosts.get(host)
        return shown.state if role in ("dead", "") and shown and shown.state in ("busy", "pending") else role

    def is_paused(self, rank: RankState) -> bool:
        host = self.hosts.get(rank.host)
        return bool(rank.got_sigstop or (host and host.paused)) and rank.state == "running"

    def apply(self, time: float, event: events.Event) -> None:
        self.updated_at = max(self.updated_at, time)  # one that came late has an earlier time
        match event:
            case events.RankStarted() if rank := self.rank(event.attempt, event.rank):
                self._round_of(rank).started += rank.pid is None
                rank.pid = event.pid
            case events.RankExited() if (rank := self.rank(event.attempt, event.rank)) and not rank.exit:
                rank.exit, rank.exited_at = event, event.at or time
                owner = self._round_of(rank)
                owner.exits.append(rank)
                owner.prompts.discard(rank.rank)
                owner.failed |= rank.state != "done"
            case events.Created():
                self.started_at = time
                self._take_job(event)
            case events.SlurmJob():
                self.slurm = event
                if event.pending:
                    self._leave_hosts()
            case events.Allocated():
                self._leave_hosts()
                self.engine, self.places = None, {}
                self._take_job(self.created._replace(**event._asdict()))
                if self.round:
                    self.carried = Carried(self.round.number + 1, self.restarts, self.max_restarts)
            case events.EngineStarted():
                self.engine = event
            case events.HostChanged():
                self.hosts[event.host] = event
            case events.HostAdded():
                order = self.order_of(event.host) if event.host in self._listed else len(self._listed)
                self._listed[event.host] = order, event.description
                (self.discovered_hosts.add if event.discovered else self.discovered_hosts.discard)(event.host)
                self.dismissed_hosts.discard(event.host)
                self.hosts[event.host] = events.HostChanged(event.host, "connecting")
            case events.HostBlamed():
                self.blames[event.host] = time, event
            case events.HostDismissed():
                self.dismissed_hosts.add(event.host)
            case events.RendezvousSaved():
                self.saved_rendezvous.append(event.changes)
            case events.PeersChanged():
                self.peers = event
            case events.Notice():
                self.notices.add(event.text)
                self.rendezvous.notice = event.text
                if event.text.startswith(events.WAITING_FOR):
                    self.host_wait = event.text
            case events.InternalError():
                self.internal_error = event
            case events.RendezvousChanged():
                self.rendezvous.apply(time, event)
                self.max_restarts = max(self.max_restarts, event.max_restarts or 0)
                self.restarts = event.restarts
            case events.WaitingForGpus():
                self.waiting_for, self.has_waited = event.text, True
            case events.WaitingForFirstHost():
                self.first_host_wait = event if event.host else None
            case events.GpusPicked():
                self.picked_gpus, self.waiting_for = event.gpus, ""
                self.hosts.update(
                    {name: events.HostChanged(name, "removed") for name in self.hosts.keys() - event.gpus}
                )
            case events.CodeRecorded():
                self.code = event
            case events.FilesCopied():
                self.copies[event.host] = event
            case events.FilesPlaced():
                self.places[event.host] = event
            case events.DirectoriesDiffer():
                self.apart.update(event.hosts)
            case events.AttemptStarted():
                self.rounds.append(RoundState(time, event, self.hosts))
                self.restarts = event.restarts
            case events.LauncherCalled() if self.round and self.round.first_attempt == event.attempt:
                self.round.calls[event.host] = event
            case events.StageStarted() if self.round:
                self.rounds[event.attempt :] = [self.round.with_stage(time, event)]
                self.max_restarts, self.has_stages = event.max_restarts, True
            case events.Prompted() if rank := self.rank(event.attempt, event.rank):
                prompts = self._round_of(rank).prompts
                (prompts.add if event.waiting else prompts.discard)(event.rank)
                self.rounds[event.attempt].prompts_so_far[event.rank] += event.waiting
            case events.Signalled(name="SIGSTOP" | "SIGCONT") if self.round and self.round.attempt == event.attempt:
                for rank in self.round.ranks:
                    if event.ranks is None or rank.rank in event.ranks:
                        rank.got_sigstop = event.name == "SIGSTOP"
            case events.Stalled() if self.round and self.round.attempt == event.attempt:
                self.round.stall = event if event.summary else None
                self.round.failed |= event.verdict is not None
            case events.TimedOut() if self.round and self.round.attempt == event.attempt:
                self.round.timed_out_at = self.round.timed_out_at or time
            case events.HostsTakenAway() if self.round and self.round.attempt == event.attempt:
                self.round.taken_away = event.reasons
                self.round.failed |= bool(event.reasons)
            case events.StacksTaken() if self.round and self.round.attempt == event.attempt:
                self.round.stacks_at_timeout = event.groups
            case events.OutputLost():
                self.lost_bytes += event.size
                self.disk_was_full |= not event.on_host
                self.lost[event.attempt, event.rank, event.stream] += event.size
            case events.OutputBehind():
                self.behind = event if event.seconds else None
            case events.FetchingOutput():
                self.fetching = event
            case events.Stopping():
                self.kill_at = min(self.kill_at, time + event.grace) if self.stopping else time + event.grace
                self.stopping = event
                if self.round and not self.round.end:
                    self.round.cause = self.round.cause or event.reason
                    self.round.stopping_at = self.round.stopping_at or time
            case events.AttemptEnded() if self.round:
                self.round.end = event._replace(verdict=event.verdict and completed(event.verdict))
                self.round.ended_at = time
                self.stopping = self.stopping if self.stop_requested else None
            case events.Finished():
                self.finished, self.behind, self.first_host_wait, self.waiting_for = event, None, None, ""
                if event.state == "stopped" and self.round:  # the round that was to follow never came
                    self.restarts, self.rendezvous.round = self.round.restarts, self.round.number

    def _take_job(self, event: events.Created) -> None:
        self.created, self.job = event, MaskedJob(event.job)
        self.hosts = {host: events.HostChanged(host, "connecting") for host in event.hosts}
        self.max_restarts = max(self.max_restarts, self.job.max_restarts)
        self._listed = dict(zip(event.hosts, enumerate(event.job.get("hosts", ())), strict=False))

    def _leave_hosts(self) -> None:
        """Slurm has taken them back. Ranks that failed for that have spent no restart."""
        self.hosts, self.blames, self.saved_rendezvous, self.waiting_for = {}, {}, [], ""
        self.dismissed_hosts, self.discovered_hosts, self.apart = set(), set(), set()
        self.peers = self.picked_gpus = self.stopping = self.fetching = self.behind = self.first_host_wait = None
        self.rendezvous = RendezvousState()
        if self.round:
            self.restarts, self.rendezvous.round = self.round.restarts, self.round.number

    def rank(self, attempt: int, rank: int) -> RankState | None:
        return self.rounds[attempt].member(rank) if 0 <= attempt < len(self.rounds) else None

    def _round_of(self, rank: RankState) -> RoundState:
        """A wrapper belongs to the latest stage of its round."""
        if not rank.is_wrapper:
            return self.rounds[rank.attempt]
        return next(one for one in reversed(self.rounds) if one.first_attempt == rank.attempt)
