"""The arguments of each request to an agent. A field called `data` travels as raw bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from clusterdash.protocol.facts import Output


class Settings(TypedDict):
    """Sent with the agent's code, on every connection."""

    tag: str
    epoch: int  # of the engine
    returning: bool  # only look for a running agent, and start none
    heartbeat: float
    unattended_timeout: float | None
    log_in: bool  # the transport gives no login environment, so the agent is to get one


class Nothing(TypedDict):
    pass


class Facts(TypedDict, total=False):
    nccl_conf_file: str  # the job's NCCL_CONF_FILE, in place of the host's
    cwd: str


class Profile(TypedDict):
    seconds: float


class Gpus(TypedDict):
    ids: Sequence[str] | None  # as in CUDA_VISIBLE_DEVICES; None for all
    claim: bool  # else only look
    ticket: str | None  # our place in this user's queue, in which the lowest goes first
    scheduled: bool  # a scheduler has given us these, so none counts as busy


class ReleaseGpus(TypedDict):
    what: Literal["claims", "ticket"]


class EndProcess(TypedDict):
    pid: int
    started: int  # as the survey gave it
    name: str  # of the signal


class SetUp(TypedDict):
    line: str
    cwd: str
    is_trial: bool  # its variables are not kept


class Inspect(TypedDict):
    cwd: str
    python: str
    needs_python: bool
    script: str | None
    program: str | None
    path: str | None
    command: Sequence[str]  # to read; empty for none


class Keep(TypedDict):
    private_part: str  # of the job, to keep in memory for a resumed engine


class Checkup(TypedDict):
    cwd: str
    script: str | None


class Shell(TypedDict):
    script: str
    path: str | None  # None: the agent's own


class WriteFile(TypedDict):
    name: str
    offset: int
    data: bytes


class Target(TypedDict):
    name: str
    port: int
    addresses: Sequence[str]


class Probe(TypedDict):
    targets: Sequence[Target]
    timeout: float


class ReservePorts(TypedDict):
    wanted: Sequence[int | None]  # None: any free one


class StaticStart(TypedDict):
    address: str
    port: int
    timeout: float
    node_rank: int
    nnodes: int
    name: str
    size: int


class Watch(TypedDict):
    name: str
    round: int
    key: str
    neighbours: Mapping[str, tuple[str, int]]  # none: watch nobody
    fenced: bool
    dead_after: float
    settling: float
    host_timeout: float
    alone: bool  # the round's only participant


class Resume(TypedDict):
    round: int
    heard: float  # the agent's clock in the heartbeat that this answers


class Arm(TypedDict):
    fenced: bool


class Forget(TypedDict):
    name: str


class Rank(TypedDict):
    """A backend's RankPlan."""

    rank: int
    host: str
    argv: Sequence[str]
    cwd: str
    prepend: Mapping[str, str]
    env: Mapping[str, str]
    defaults: Mapping[str, str]
    forwarded: Mapping[str, str]
    templates: Sequence[tuple[str, str]]
    unset: Sequence[str]
    stdin: bool
    streams: int


class ForkServer(TypedDict):
    socket: str
    pid: int


class Preload(TypedDict):
    plan: Rank
    argv: Sequence[str]
    server: ForkServer | None  # one that is running already, in place of `argv`
    insist: bool  # fork even where that is not safe


class Launchers(TypedDict):
    """How to treat a launcher inside the command."""

    keep: bool  # a wrapper that waits from the last round goes on; else it is killed, and begins again
    hosts_named: bool
    several: bool  # copies of the command run, on all hosts together
    guarded: bool  # a launcher that we cannot take over is to be stopped
    expected: Sequence[str]  # those that reading found
    required: bool  # a command that calls none has not run the job
    reads_place: bool


class Hooks(TypedDict):
    """What helper/sitecustomize.py is to do in the ranks."""

    stacks: bool
    bars: bool
    guard_mpi: bool  # nobody chose torch's variables, so a program that needs MPI instead is to be stopped
    launchers: Launchers | None  # None: leave them alone


class Start(Hooks):
    attempt: int
    round: int
    grace: float
    ranks: Sequence[Rank]
    service: Mapping[str, Any]  # what to run beside the ranks, as agent/services/NAME.py reads it; or empty
    symptoms: str  # a pattern for what a victim says
    timeouts: str  # and for what one says that has waited in vain
    signalled_together: bool
    has_hooks: bool  # whether its Pythons get helper/sitecustomize.py


class StartStage(TypedDict):
    first_attempt: int
    attempt: int
    wrapper: int  # its number
    ranks: Sequence[Rank]  # less what the launcher gives them


class AnswerLauncher(TypedDict):
    attempt: int
    call: int
    answer: Literal["done", "alone", "refused", "gpus_taken", "failed"]
    text: str  # why, for the last two


class EndWrapper(TypedDict):
    failed: bool  # else the run was stopped
    grace: float


class Stop(TypedDict):
    attempt: int
    grace: float
    all_exited: bool  # on every host


class Signal(TypedDict):
    name: str
    ranks: Sequence[int] | None


class Stdin(TypedDict):
    data: bytes  # empty: the end
    echo: bool  # into the ranks' output, as a terminal would
    ranks: Sequence[int] | None


class Relay(TypedDict):
    attempt: int
    message: Mapping[str, Any]


class SyncPlan(TypedDict):
    project: str
    run: str
    key: str  # agents with the same one work in the same directory
    root: str  # the user's directory
    identity: str
    parent_identity: str
    installs: bool  # packages, as far as reading its commands shows
    may_install: bool  # it runs more than a Python program
    data: bytes  # the manifest's `files` and `left_out`, as compressed JSON


class ListOutputs(TypedDict):
    project: str
    run: str
    home: str  # empty for the project's copy
    own: str  # the run's own directory, if it has outputs that the home cannot take
    shared: bool
    paths: Sequence[str]  # none: all that runs wrote
    most: int | None  # files in one folder, above which it is skipped
    duration: float | None  # of the run, once it has ended. For a host whose agent did not live to note the end
    search: bool  # the user's folders that the run did not watch, for files that were written while it ran
    offset: int  # goes on with the last listing


class ReadOutputs(TypedDict):
    home: str
    number: int  # for the report that has the content
    data: bytes  # as JSON, for each piece: path, offset, length, and the file's size and time


class SampleOutputs(TypedDict):
    paths: Sequence[str]


class DigestOutput(TypedDict):
    home: str
    path: str


class OfferOutputs(TypedDict):
    certificate: Sequence[str]  # and its key. Empty to end the offer


class Source(TypedDict):
    host: str
    address: str
    port: int
    files: Sequence[Output]


class Delivery(TypedDict):
    """engine/files/deliveries.py explains the fields."""

    sources: Sequence[Source]
    replace: Mapping[str, list[int]]
    remove: Mapping[str, list[int]]
    retire: Mapping[str, list[int]]
    set_aside: Mapping[str, list[int]]


class FetchOutputs(TypedDict):
    certificate: Sequence[str]
    data: bytes  # a Delivery, as compressed JSON


class SyncFetch(TypedDict):
    certificate: Sequence[str]
    address: str
    port: int
    data: bytes  # the files' sizes by path, as compressed JSON


class SyncPut(TypedDict):
    pieces: Sequence[tuple[str, int, int, bool]]  # path, offset, length, and whether it is the file's last
    data: bytes
