"""All that the policy may ask the supervisor to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from clusterdash.backends.base import Plan
from clusterdash.engine.round.preparation import Prepared
from clusterdash.engine.snapshot import Memory, Snapshot, Task
from clusterdash.errors import ClusterdashError
from clusterdash.protocol.requests import Call
from clusterdash.rendezvous import machine
from clusterdash.rendezvous.observer import Status
from clusterdash.runs import events
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol import orders


class Record(NamedTuple):
    event: events.Event


class Remember(NamedTuple):
    memory: Memory  # the fields that differ from the snapshot's are kept


class WakeAt(NamedTuple):
    """Decide again then, even if nothing happens. Once a second that is done anyway."""

    awake: float


class Connect(NamedTuple):
    """Get an agent of our version there, and inspect the host."""

    host: str


class Dismiss(NamedTuple):
    host: str


class SetAside(NamedTuple):
    """The host takes no part until it has been inspected again."""

    host: str
    problem: ClusterdashError


class Tell(NamedTuple):
    """Send a request whose answer does not matter."""

    host: str
    call: Call[None]


class AskProvider(NamedTuple):
    """Which of the live round's hosts are being taken away. The answer is recorded."""


class AskRendezvous(NamedTuple):
    """Put a wish of the user's before the rendezvous."""

    event: machine.Event


class UpdateRendezvous(NamedTuple):
    """Post our hosts' statuses, and move to `state`. If another launcher writes first, nothing changes."""

    statuses: Mapping[str, Status]
    state: machine.State
    requests: int  # how many of the snapshot's have been taken


class Prepare(NamedTuple):
    task: Task


class DropPreparation(NamedTuple):
    """Whether it is under way, has failed, or has been used."""


class StartRanks(NamedTuple):
    round: int
    prepared: Prepared


class StartStage(NamedTuple):
    plan: Plan


class StopRanks(NamedTuple):
    host: str
    order: orders.Stop


class TakeStacks(NamedTuple):
    """Of all running ranks."""


class Finish(NamedTuple):
    outcome: events.Finished


Action = (
    Record
    | Remember
    | WakeAt
    | Connect
    | Dismiss
    | SetAside
    | Tell
    | AskProvider
    | AskRendezvous
    | UpdateRendezvous
    | Prepare
    | DropPreparation
    | StartRanks
    | StartStage
    | StopRanks
    | TakeStacks
    | Finish
)
Actions = Iterator[Action]


def remark(snapshot: Snapshot, text: str) -> Actions:
    """A notice, but only once in a run."""
    if text not in snapshot.run.notices:
        yield Record(events.Notice(text))
