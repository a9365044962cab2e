"""What an agent finds out about its host."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Readings = dict[str, Any]  # of a host's load and its GPUs, as telemetry.jsonl stores them. Any may be absent or None
Missing = Literal["python", "cwd", "script", "program", "mode"]
# A card, or built on cards; a container's way out; a tunnel or a bridge; a veth with both of its ends here.
InterfaceKind = Literal["hardware", "lent", "virtual", "internal"]
Reached = dict[str, tuple[str, float]]  # by the address that answered: our own address, and the seconds taken


class Address(TypedDict):
    interface: str
    ip: str
    loopback: bool
    speed: int  # Mbit/s; 0 if unknown
    kind: InterfaceKind


class NetworkFacts(TypedDict):
    hostname: str
    addresses: list[Address]
    network_settings: dict[str, str]  # interfaces that the host's owner has chosen, by variable


class HostFacts(NetworkFacts):
    """What holds whatever the job is."""

    cpus: int
    nvidia: bool  # the driver's library is there
    other_gpus: int  # given by a scheduler, or AMD's
    apple_silicon: bool
    visible_devices: str | None
    amd_visible_devices: str | None
    scheduled: bool  # the agent runs inside a scheduler's allocation


class Gpu(TypedDict):
    """A card or a MIG instance."""

    id: str  # for CUDA_VISIBLE_DEVICES
    name: str
    fault: str
    busy: bool
    ours: bool  # this agent had claimed it already
    holder: str  # who works on it, or has claimed it; empty if it is free


class Gpus(TypedDict):
    gpus: list[Gpu]  # of those asked for, the ones that exist
    behind: bool  # an earlier run of this user waits here
    claimed: bool
    note: str  # why there are none
    driver_failed: bool


# What a restart of a wrapper runs again. Unsure: it seeks a checkpoint, but it may also delete or rename its outputs.
Restart = Literal["ranks", "top", "top in the first stage", "unsure"]


class Inside(TypedDict):
    """What reading the job's command tells."""

    launcher: str  # empty if none was found
    where: str  # its file and line; empty on the command line itself
    adopted: list[str]  # the launchers in it whose ranks we can start
    reads_place: bool  # it reads NNODES, NODE_RANK or the like, and so is written to run once per host
    counts_nodes: bool  # by RANK and WORLD_SIZE, as under Kubeflow
    reads_pet: bool
    restarts: dict[str, Restart]  # by the program that its launcher runs; "" for any other
    mlx: bool
    mpi: bool  # it is one of mpi4py's own modules
    programs: list[str]  # the paths of the Python scripts in it


class Paths(TypedDict):
    """Where a job's things are on the host."""

    cwd: str
    python: str | None
    search_path: str
    missing: list[Missing]
    home: str  # equal on hosts that share the directory
    inside: Inside | None
    variables: dict[str, int]  # those that ranks inherit, each with its value's checksum


class KeptWrapper(TypedDict):
    """One that waits in its launcher, from an earlier round."""

    passed: int  # launcher calls before that one
    nnodes: str | None  # as it was told when it began
    node_rank: str | None
    program: str  # that its launcher runs
    seeks_checkpoint: bool  # by a script that reading the command did not reach


class Beacon(TypedDict):
    """How other hosts can test that they reach this one."""

    name: str
    port: int
    ping_port: int


class Checkup(TypedDict):
    """For `doctor`. A disk's space is [free, total], and a negative limit is none."""

    shm: list[int] | None
    disk: list[int] | None
    memlock: int
    open_files: int
    infiniband: bool
    kills_at_logout: bool
    script: str | None  # its digest
    orphans: list[str]
    other_runs: int
    driver: str | None


class Membership(TypedDict):
    """Which job a process belongs to, by its variables."""

    launcher: str
    id: str  # equal in all its ranks
    rank: int | None


class Occupant(TypedDict):
    """A process on a GPU. A survey is readings in which processes have these too, and GPUs "free" and "busy"."""

    user: str
    own: bool
    argv: list[str]  # not masked yet
    started: int  # in ticks since the boot; with the pid, it names one process
    age: int
    orphan: bool
    job: Membership | None


class Stack(TypedDict, total=False):
    frames: list[tuple[str, int, str, str]]  # file, line, function and source; outermost first
    note: str
    swapped: int


class Place(TypedDict):
    waiting_in: str  # the collective, if any
    place: str
    share: float  # of the time


class Profile(TypedDict):
    """Where a rank's main thread spent its time."""

    places: list[Place]
    cpu: float  # the share of the time in which it ran its own code on a processor


class SyncPlan(TypedDict):
    home: str  # where outputs belong
    directory: str  # where ranks run
    shared: bool  # the home is the user's own directory
    read_only: bool  # so outputs stay in `directory`
    wanted: list[str]
    kept: list[str]  # a job's files, which stay in place of the user's
    moved: list[str]  # a job's files, which made way for the user's
    environments: list[str]  # of which the run has its own copy
    edited: list[str]  # since the launch, if ranks have to run in the user's directory


class Output(TypedDict):
    path: str
    size: int
    time: int
    mode: int
    link: str | None
    age: int  # 0: this run wrote it. 1: the last run that wrote any. 2: an earlier one
    origin: list[str | int] | None  # if it came from another host: the name of that home, and size and time there
    is_copy: bool  # and has not changed since


class Outputs(TypedDict):
    home: str
    name: str  # of the home, made up when it was created
    identity: str
    files: list[Output]
    skipped: list[str]  # folders
    withheld: list[str]  # some of the new files that may be the user's, and not a job's
    deleted: dict[str, list[str | int]]  # the origins of copies that were deleted during a run
    more: bool


class StaticHost(TypedDict):
    name: str
    size: int


class StaticGroup(TypedDict):
    hosts: list[StaticHost]  # by node rank
    address: str  # by which this host took part
