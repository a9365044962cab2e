"""All that the policy may look at."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.diagnosis.rhythm import Rhythm
from clusterdash.engine.membership.host import OurHost
from clusterdash.engine.round.preparation import Prepared, PreparedStage, Watching
from clusterdash.errors import ClusterdashError
from clusterdash.fleet.link import LinkState
from clusterdash.rendezvous import machine
from clusterdash.rendezvous.observer import Observation, Status
from clusterdash.rendezvous.selection import Fits
from clusterdash.runs import events
from clusterdash.runs.directory import Whereabouts
from clusterdash.runs.state import RunState
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.control import Stacks


class Now(NamedTuple):
    awake: float  # stands still while the engine sleeps or is stopped; others are judged by this
    wall: float  # only for comparing with the times in our own event log


class Contact(NamedTuple):
    """How our link to a host is."""

    state: LinkState
    silence: float
    heard_at: float  # the time of day. Unlike `silence`, it counts the time that we slept
    trouble: str
    refused: bool
    other_version: bool
    under_scheduler: bool  # which signals agent and ranks alike when it ends the job
    sets_up_slowly: bool  # this and the rest are its provider's: see providers/base.py
    may_be_taken_away: bool
    waits: str


class StoreView(NamedTuple):
    """The store that several launchers share."""

    statuses: Mapping[str, Status] | None  # as all of them have posted; None while it is out of reach
    outage: float = 0.0  # seconds since it was last in reach
    replaced: bool = False  # it was lost, and another job has begun under our id


class Task(NamedTuple):
    """What is to be prepared: the start of a round or of a stage, or only its hosts' watching each other."""

    round: int
    group: Sequence[str]  # the participants by node rank, then any spares that are to watch them
    starts_ranks: bool
    stage: int | None = None  # the ranks are those of a launcher inside the command


class Preparation(NamedTuple):
    task: Task
    result: Prepared | PreparedStage | Watching | ClusterdashError | None = None  # None while it is under way


class StackCheck(NamedTuple):
    asked_at: float
    stacks: Stacks | None = None  # None while the ranks are being asked


class Memory(NamedTuple):
    """The policy's notes between turns. Only timers and what spares repeats: a resumed engine starts afresh."""

    observation: Observation = Observation()
    shown: tuple[machine.State, float | None] | None = None  # the last that viewers were told of, with its last call
    peers_told: tuple[events.PeersChanged, bool] | None = None  # with whether they are to fence
    answered: Mapping[str, events.LauncherCalled] = {}  # each host's last call that has had its answer
    resumed: Mapping[str, float] = {}  # each paused host's last heartbeat that has had its answer
    deaf_at: float = -math.inf  # when we last heard no host at all
    held_up_at: float = -math.inf  # when output may last have been stuck on its way to us
    provider_asked: int | None = None  # about which attempt


class Snapshot(NamedTuple):
    run: RunState  # the event log, folded
    hosts: Mapping[str, OurHost]
    contacts: Mapping[str, Contact]
    rendezvous: machine.State
    joined: bool  # we have our place at the rendezvous
    store: StoreView | None  # None with a single launcher
    fits: Fits
    requests: Sequence[machine.Event]  # the user's, that the rendezvous has not taken yet
    knows_job: bool  # with its private part
    preparation: Preparation | None
    rhythm: Rhythm
    stack_check: StackCheck | None
    directory: Whereabouts
    error: ClusterdashError | None  # what keeps the run from going on at all
    memory: Memory
