"""The typed events of events.jsonl. docs/runs.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from clusterdash.runs.verdict import Verdict
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.control import StackGroup

FORMAT = 1
TOOK_OVER = "has taken the run over, and the job may be running still. Follow or stop it there"  # after a machine

Phase = Literal["gathering", "preparing", "running", "ending", "closed"]
Role = Literal["participant", "waiting", "spare", "dead", ""]
Cause = Literal["failure", "shrink", "grow", "request", ""]  # why a round ends
StopReason = Literal["interrupted", "stopped", "abandoned"]  # why the run does
Outcome = Literal["succeeded", "failed", "stopped"]
CopyState = Literal["behind", "whole", "lost", "in the pod"]  # the last two tell of the newest files
# Unreachable: by us. Suspect: by its peers too. Busy: its GPUs are taken. Pending: its machine has not come.
Contact = Literal["pending", "connecting", "ready", "busy", "unreachable", "suspect", "lost", "failed", "removed"]


class Created(NamedTuple):
    format: int
    id: str
    machine: str
    job: Mapping[str, Any]
    hosts: Sequence[str]
    token: str  # names the agents' directories; not a secret
    digest: str  # of the job's private part, which agents keep for a resumed engine


class EngineStarted(NamedTuple):
    epoch: int
    pid: int
    socket: str
    protocol: int = 1
    machine: str = ""


class SlurmJob(NamedTuple):
    """The job that the run is in, or waits for."""

    id: str
    cluster: str = ""
    inside: bool = False  # the engine ends with the job. Under salloc it does not
    restarts: int = 0  # Slurm's count, when the job last started an engine
    node: str = ""  # that engine's, and its Python
    python: str = ""
    pending: bool = False
    reason: str = ""  # why it is pending, in Slurm's word
    start: float | None = None  # as Slurm expects it


class Allocated(NamedTuple):
    """Slurm has started the job, perhaps again. These replace the fields of `Created`, and all earlier hosts."""

    job: Mapping[str, Any]
    hosts: Sequence[str]
    token: str
    digest: str


class HostChanged(NamedTuple):
    host: str
    state: Contact
    detail: str = ""
    paused: bool = False  # nobody hears it, so if it lives it has paused its ranks by now
    until: float | None = None  # the time up to which it is waited for


class HostAdded(NamedTuple):
    host: str
    description: Mapping[str, Any]
    discovered: bool = False  # by the script, which may take it away again


class HostBlamed(NamedTuple):
    host: str
    round: int
    strikes: int  # so far, without a long round in between
    cooldown: float = 0.0  # seconds for which it takes no part
    reason: str = ""


class HostDismissed(NamedTuple):
    """A removed host's agent is known to have exited."""

    host: str


class RendezvousSaved(NamedTuple):
    """For a resumed engine: what changed in the rendezvous's own state. rendezvous/machine.py reads it."""

    changes: Mapping[str, Any]


class PeersChanged(NamedTuple):
    round: int
    hosts: Sequence[str]  # whose agents ping each other
    gone: Sequence[str] = ()  # those of them that have died since, and that the round does not need


class RendezvousChanged(NamedTuple):
    """For viewers."""

    round: int
    phase: Phase
    roles: Mapping[str, Role]  # only those that changed
    reasons: Mapping[str, str]  # why each newly dead host is
    min_nodes: int
    max_nodes: int
    restarts: int
    cause: Cause = ""  # why the round ends, or the last one did
    participants: Sequence[str] | None = None  # by node rank, when that changed
    last_call: float | None = None  # seconds left of a last call that is under way
    max_restarts: int | None = None


class WaitingForGpus(NamedTuple):
    text: str  # who has them; empty once the wait is over


class WaitingForFirstHost(NamedTuple):
    """The job needs one host: the one with rank 0's working directory, or another launcher's that has no spare."""

    host: str  # empty once the wait is over
    text: str = ""
    until: float = 0.0  # when the run fails


class GpusPicked(NamedTuple):
    """For --gpus. The other hosts leave the run."""

    gpus: Mapping[str, Sequence[str]]  # by host, as in CUDA_VISIBLE_DEVICES


class CodeRecorded(NamedTuple):
    commit: str  # empty outside a repository
    changed: bool | None  # whether tracked files differed from it. None: unknown
    project: str = ""  # with --sync: names the hosts' copies
    left_out: Sequence[str] = ()  # the first of the paths that --sync did not send


class FilesPlaced(NamedTuple):
    """With --sync: where a host keeps what the run writes."""

    host: str
    home: str
    shared: bool  # it is the user's own directory
    own: str = ""  # the run's own directory, where outputs stay if the home is read-only


class FilesCopied(NamedTuple):
    """How the run directory's copy of a pod's files stands."""

    host: str
    machine: str  # the pod that it is a copy of
    state: CopyState
    has_files: bool


class DirectoriesDiffer(NamedTuple):
    """At a restart: these hosts do not see what the `first` wrote, and we do not copy it."""

    hosts: Sequence[str]
    first: str
    files: Sequence[str] = ()  # with --sync: those in question, which may be the user's


class AttemptStarted(NamedTuple):
    """The ranks of a round are being started."""

    attempt: int  # counts the rounds that this launcher had ranks in, and names their log directories
    restarts: int
    hosts: Sequence[str]  # by rank
    master: str = ""
    round: int = 0
    wrappers: Sequence[str] = ()  # by node rank, if the command runs once per host and its ranks are still to come
    way: Literal["", "per host", "kept"] = ""  # the ranks are one a host; or wrappers go on from the last round


class LauncherCalled(NamedTuple):
    """A host's command waits in a launcher. protocol/reports.py explains the fields."""

    attempt: int
    host: str
    call: int
    stage: int
    passed: int
    launcher: str
    program: str
    ranks: int
    nodes: int
    max_restarts: int
    ignored: Sequence[str]
    may_run_alone: bool
    visible_devices: str | None = None


class StageStarted(NamedTuple):
    """The ranks of a launcher are being started: as a new attempt of the same round, if the last has had ranks."""

    attempt: int
    stage: int  # counted within the round
    passed: int  # calls that the command has been through since it began
    hosts: Sequence[str]  # by rank
    master: str
    launcher: str
    overridden: Sequence[str]  # those of its settings that do not apply
    max_restarts: int  # for the run, from now on


class Prompted(NamedTuple):
    """A rank has stopped at a debugger's prompt, or has gone on."""

    attempt: int
    rank: int
    waiting: bool


class Signalled(NamedTuple):
    """The user has sent ranks a signal."""

    attempt: int
    name: str
    ranks: Sequence[int] | None  # None for all


class RankStarted(NamedTuple):
    attempt: int
    rank: int
    pid: int


class RankExited(NamedTuple):
    attempt: int
    rank: int
    status: int | None  # negative: a signal. None: unknown, since the host was lost
    stopped: bool  # we had told it to stop
    traceback: str = ""
    evidence: Sequence[str] = ()  # what the host could tell: see signatures.yaml; also went_on, uncaught, none_uncaught
    at: float | None = None  # when it exited, on our clock
    silence: float = 0.0  # how long its host had not been heard, if it was lost
    written: Sequence[int] = ()  # bytes, by stream. Some may still be on their way


class Stalled(NamedTuple):
    attempt: int
    summary: str  # empty once output is arriving again
    verdict: Verdict | None = None  # if the stall is a failure, by --hang-timeout


class TimedOut(NamedTuple):
    """A rank has given up waiting for another."""

    attempt: int
    rank: int | None  # None if it is another launcher's


class HostsTakenAway(NamedTuple):
    """The provider's answer at a round's first trouble. With any such host, the ranks are not to blame."""

    attempt: int
    reasons: Mapping[str, str]  # by host


class StacksTaken(NamedTuple):
    """Of the ranks that still ran after a timeout."""

    attempt: int
    groups: Sequence[StackGroup]


class OutputLost(NamedTuple):
    attempt: int
    rank: int
    stream: int
    size: int
    on_host: bool = False  # it never got here; else a disk had no room for it


class OutputBehind(NamedTuple):
    """Output waits on the hosts, since the link is slower."""

    seconds: float  # 0 once it has caught up
    size: int
    is_news: bool  # it has just fallen behind, doubled or caught up


class FetchingOutput(NamedTuple):
    """The ranks are gone. The run finishes once the rest of their output is here."""

    state: Outcome
    unconfirmed: Sequence[str] = ()  # hosts where processes may be left


class SecretPrinted(NamedTuple):
    """Where a secret's value first shows in a log, so that a report can mask it without our keeping it."""

    attempt: int
    rank: int
    stream: int
    offset: int
    size: int


class Stopping(NamedTuple):
    reason: StopReason | Cause
    grace: float


class AttemptEnded(NamedTuple):
    attempt: int
    verdict: Verdict | None


WAITING_FOR = "waiting for "  # starts a Notice of why hosts have not come


class Notice(NamedTuple):
    text: str


class Notified(NamedTuple):
    """--notify has taken on the alerts of one kind up to a time, so a resumed engine leaves them out."""

    kind: str
    until: float


class InternalError(NamedTuple):
    """A bug of ours."""

    where: str  # the engine, or a host's agent
    summary: str
    log: str  # the file with the traceback


class Finished(NamedTuple):
    state: Outcome
    exit_status: int
    error: str = ""  # why the job could not be started
    unconfirmed: Sequence[str] = ()  # hosts where processes may be left


Event = (
    Created
    | EngineStarted
    | SlurmJob
    | Allocated
    | HostChanged
    | HostAdded
    | HostBlamed
    | HostDismissed
    | HostsTakenAway
    | RendezvousSaved
    | PeersChanged
    | RendezvousChanged
    | WaitingForGpus
    | WaitingForFirstHost
    | GpusPicked
    | CodeRecorded
    | FilesPlaced
    | FilesCopied
    | DirectoriesDiffer
    | AttemptStarted
    | LauncherCalled
    | StageStarted
    | Prompted
    | Signalled
    | RankStarted
    | RankExited
    | Stalled
    | TimedOut
    | StacksTaken
    | OutputLost
    | OutputBehind
    | FetchingOutput
    | SecretPrinted
    | Stopping
    | AttemptEnded
    | Notice
    | Notified
    | InternalError
    | Finished
)
_TYPES = {kind.__name__: kind for kind in get_args(Event)}


def encode(time: float, event: Event) -> bytes:
    return json.dumps({"type": type(event).__name__, "time": round(time, 6), **event._asdict()}).encode() + b"\n"


def decode(line: bytes) -> tuple[float, Event] | None:
    """None for a damaged line. Types and fields that a later version added are passed over."""
    try:
        fields = json.loads(line)
        kind = _TYPES[fields["type"]]
        return float(fields["time"]), kind(**{name: fields[name] for name in kind._fields if name in fields})
    except (ValueError, LookupError, TypeError):
        return None
