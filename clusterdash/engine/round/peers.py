"""Which agents watch which in a round, and whether they are to fence themselves. Part of the policy.

Their side of it is agent/peers/fencing.py.
"""

from __future__ import annotations

from clusterdash.engine.actions import Actions, Record, Remember, Tell, remark
from clusterdash.engine.round.preparation import Watching
from clusterdash.engine.snapshot import Snapshot, Task
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.names import fold
from clusterdash.protocol import requests
from clusterdash.rendezvous import liveness
from clusterdash.runs import events
from clusterdash.runs.state import RoundState

_WITNESSES = 2


def group(snapshot: Snapshot) -> list[str]:
    """The participants. A lone one has no peers to vouch for it, so some spares must."""
    state = snapshot.rendezvous
    names = list(state.participants)
    if len(names) == 1 and state.fenced and not snapshot.store:
        names += [name for name in state.candidates if name not in names][:_WITNESSES]
    return names


def wanted(snapshot: Snapshot) -> Task | None:
    """In mid-round: a lone participant runs unwatched, though there are spares now."""
    state, peers = snapshot.rendezvous, snapshot.run.peers
    if state.phase != "running" or len(state.participants) > 1 or (peers and len(peers.hosts) - len(peers.gone) > 1):
        return None
    names = group(snapshot)
    ready = all(snapshot.hosts[name].inspection and snapshot.contacts[name].state == "ready" for name in names[1:])
    return Task(state.round, names, False) if len(names) > 1 and ready and snapshot.hosts[names[0]].inspection else None


def adopt(snapshot: Snapshot, task: Task, watching: Watching | ClusterdashError) -> Actions:
    """Take note of who has been told to watch whom."""
    if isinstance(watching, ClusterdashError):
        yield from remark(snapshot, f"no spare can ping {task.group[0]}, so it cannot be replaced: {watching}")
        return
    peers = events.PeersChanged(task.round, watching.hosts)
    yield Record(peers)
    yield Remember(snapshot.memory._replace(peers_told=(peers, watching.fenced)))
    if not watching.heard:
        text = (
            "some hosts cannot ping each other, by UDP or TCP, so a failed host is replaced only after --host-timeout"
        )
        yield from remark(snapshot, text)
    elif witnesses := watching.hosts[len(snapshot.rendezvous.participants) :]:
        yield from remark(snapshot, f"{fold(witnesses)} will notice if {task.group[0]} fails")


def resume(snapshot: Snapshot, live: RoundState) -> Actions:
    """Tell a host that has paused its ranks that their round stands."""
    state, memory, store = snapshot.rendezvous, snapshot.memory, snapshot.store
    if state.round != live.number or state.phase == "closed":
        return
    due = {
        name: host.paused
        for name, host in snapshot.hosts.items()
        if host.paused is not None and host.paused != memory.resumed.get(name)
        if host.attempt == live.first_attempt and name not in state.settled
        if not store or name in (store.statuses or ())  # only then do the other launchers know that it is back
    }
    if due:
        yield Remember(memory._replace(resumed={**memory.resumed, **due}))
        yield from (Tell(name, requests.RESUME({"round": live.number, "heard": at})) for name, at in due.items())


def keep_informed(snapshot: Snapshot) -> Actions:
    """Spares come and go, and with them the reason to fence. Nor may a dead spare's silence make others fence."""
    state, peers, told = snapshot.rendezvous, snapshot.run.peers, snapshot.memory.peers_told
    if not peers or peers.round != state.round:
        return
    unneeded = (name for name in state.dead if name not in state.participants or name in state.done)
    if died := [name for name in unneeded if name in peers.hosts and name not in peers.gone]:
        yield Record(peers._replace(gone=[*peers.gone, *died]))
        return
    fenced = state.fenced if state.phase == "running" or not told else told[1]
    if told == (peers, fenced):
        return
    yield Remember(snapshot.memory._replace(peers_told=(peers, fenced)))
    if not told or told[1] != fenced:
        ours = [name for name in state.participants if name in snapshot.hosts]
        yield from (Tell(name, requests.ARM({"fenced": fenced})) for name in ours)
    neighbours = liveness.neighbours(peers.hosts) if peers.gone else {}
    for gone in peers.gone:
        ours = [name for name in neighbours[gone] if name in snapshot.hosts]
        yield from (Tell(name, requests.FORGET({"name": gone})) for name in ours)
