"""What the user's commands come to. Pure: each gives actions, or raises InputError with nothing changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from clusterdash.engine.actions import Action, Actions, AskRendezvous, Record, Tell
from clusterdash.engine.membership.status import is_removed
from clusterdash.engine.snapshot import Snapshot
from clusterdash.errors import NOT_ELASTIC, InputError, did_you_mean
from clusterdash.hosts.model import MAX_HOSTS, Host
from clusterdash.hosts.read import parse_list
from clusterdash.protocol import requests
from clusterdash.rendezvous import machine
from clusterdash.rendezvous.selection import Rules, choose
from clusterdash.runs import events

ANSWERS_TO_REMOVE = 3  # in a row that lack a host, since one may be a slip


def stop(snapshot: Snapshot, reason: events.StopReason, grace: float | None) -> list[Action]:
    """A second stop counts only if it is in more of a hurry."""
    run = snapshot.run
    grace = run.job.grace if grace is None else grace
    if run.stop_requested and run.stopping and run.stopping.grace <= grace:
        return []
    return [Record(events.Stopping(reason, grace))]


def restart(snapshot: Snapshot) -> list[Action]:
    """At the user's wish, and so not from the budget."""
    if snapshot.run.job.node_rank is not None:
        raise InputError("a job that was launched with --node-rank cannot be restarted. Stop it, and launch again.")
    if snapshot.rendezvous.phase != "running":
        raise InputError("the ranks are not running just now, so there is nothing to restart.")
    return [AskRendezvous(machine.Progress(snapshot.rendezvous.round, "request"))]


def signal(snapshot: Snapshot, name: str, ranks: Sequence[int] | None) -> list[Action]:
    if not (live := snapshot.run.live_round):
        return []
    call = requests.SIGNAL({"name": name, "ranks": ranks})
    orders = [Tell(host, call) for host in live.hosts if host in snapshot.hosts]
    return [*orders, Record(events.Signalled(live.attempt, name, ranks))]


def scale(snapshot: Snapshot, add: str | None, remove: Sequence[str], nnodes: Sequence[int] | None) -> list[Action]:
    """Refuses what the job would not survive."""
    run, rules = snapshot.run, snapshot.rendezvous.rules
    if not run.job.elastic:
        raise InputError(NOT_ELASTIC)
    if run.job.rdzv_endpoint and (add or remove):
        raise InputError("each host of this run has its own launcher. Start one to add a host; stop it to remove it.")
    if not snapshot.joined:
        raise InputError("this launcher has not joined the rendezvous yet. Try again once it has.")
    hosts, labels = parse_list(add, "--add").hosts if add else (), _labels(snapshot)
    if run.job.pods:
        from clusterdash.job.pods import is_pod

        if not all(map(is_pod, hosts)):
            raise InputError("this run makes its own pods. To add one, give it the next number: --add pod-5")
    for host in hosts:
        known = labels.get(host.identity)
        if known and not is_removed(run, known) and host.slots not in (None, run.listed(known).slots):
            raise InputError(f"{known} is one of the hosts already. To change its count, remove it first.")
    for name in remove:
        if name not in run.hosts or is_removed(run, name):
            raise InputError(f"{name} is not one of this run's hosts.{did_you_mean(name, run.hosts)}")
    rules = rules._replace(min_nodes=nnodes[0], max_nodes=nnodes[-1]) if nnodes else rules
    _check_survival(snapshot, rules, remove)
    actions: list[Action] = [AskRendezvous(machine.Resized(rules.min_nodes, rules.max_nodes))] if nnodes else []
    return [*actions, *_remove(remove), *_add(snapshot, hosts, discovered=False)]


def discovered(snapshot: Snapshot, answers: Sequence[Sequence[Host]]) -> list[Action]:
    """The discovery script's latest answers. It can take away only the hosts that it brought."""
    run, hosts, present = snapshot.run, answers[-1], {host.identity for answer in answers for host in answer}
    brought = [name for name in run.hosts if name in run.discovered_hosts and len(answers) >= ANSWERS_TO_REMOVE]
    gone = [name for name in brought if run.listed(name).identity not in present]
    return [*_remove(name for name in gone if not is_removed(run, name)), *_add(snapshot, hosts, discovered=True)]


def _check_survival(snapshot: Snapshot, rules: Rules, remove: Sequence[str]) -> None:
    state = snapshot.rendezvous
    shrinks = len(state.participants) > rules.max_nodes or not set(remove).isdisjoint(state.participants)
    if not state.participants or (not shrinks and len(state.participants) >= rules.min_nodes):
        return
    if shrinks and state.restarts >= rules.max_restarts:
        raise InputError("that needs a restart, and this run has used all of --max-restarts.")
    staying = {name: candidate for name, candidate in state.candidates.items() if name not in remove}
    if choose(staying, rules, (), state.home, snapshot.fits):
        return
    if choose(staying, rules, fits=snapshot.fits):
        raise InputError(
            "rank 0 would move to a host with another working directory, which may lack the checkpoints. "
            "That needs a run that was launched with --allow-rank0-move."
        )
    raise InputError(f"too few hosts would be ready for a job of {rules.min_nodes} or more. Add some first.")


def _remove(names: Iterable[str]) -> Actions:
    return (Record(events.HostChanged(name, "removed")) for name in names)


def _add(snapshot: Snapshot, hosts: Sequence[Host], discovered: bool) -> Actions:
    run, labels = snapshot.run, _labels(snapshot)
    taken = set(run.hosts)
    for host in hosts:
        known = labels.get(host.identity)
        if not known:
            if len(taken) >= MAX_HOSTS:
                raise InputError(f"that is more than the limit of {MAX_HOSTS:,} hosts.")
            label = host.name if host.name not in taken else host.full_name
            taken.add(label)
            yield Record(events.HostAdded(label, host._asdict(), discovered))
        elif is_removed(run, known):
            yield Record(events.HostAdded(known, host._asdict(), discovered))
        elif known in run.discovered_hosts and not discovered:  # now the user's, so the script cannot take it away
            yield Record(events.HostAdded(known, run.listed(known)._asdict()))


def _labels(snapshot: Snapshot) -> dict[object, str]:
    """By Host.identity."""
    return {snapshot.run.listed(name).identity: name for name in snapshot.run.hosts}
