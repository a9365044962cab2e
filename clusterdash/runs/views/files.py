"""What the event log says of a run's code and files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clusterdash.hosts.names import fold
from clusterdash.runs import events
from clusterdash.runs.state import RunState
from clusterdash.text import some

if TYPE_CHECKING:
    from clusterdash.protocol import orders

WORK, ELSEWHERE = "work", "elsewhere"  # in the copy of a pod's files: its working directory, and the rest
_CHANGED = {True: ", with uncommitted changes", False: "", None: " (git was too slow to report changes)"}


def commit(state: RunState) -> str:
    """Empty if the run was not launched from a repository."""
    return f"{state.code.commit[:12]}{_CHANGED[state.code.changed]}" if state.code and state.code.commit else ""


def places(state: RunState) -> list[events.FilesPlaced]:
    """Of the hosts that have had ranks, beginning with the last round's rank 0."""
    hosts = dict.fromkeys(host for one in reversed(state.rounds) for host in one.hosts)
    return [state.places[host] for host in hosts if host in state.places]


def copy_of(run_path: str, host: str = "") -> str:
    return os.path.join(run_path, "files", host).rstrip("/")


def still_in_pods(state: RunState) -> list[str]:
    return [host for host, copy in state.copies.items() if copy.state == "in the pod"]


def _where_of_pods(state: RunState, run_path: str) -> str:
    fetch = f"clusterdash pull {state.id}"
    if hosts := still_in_pods(state):
        return (
            f"still in {fold(hosts)}. Fetch them: {fetch} --to DIR. Then delete the pods: clusterdash stop {state.id}"
        )
    if not any(copy.has_files for copy in state.copies.values()):
        return ""
    how = f". To have them in your directory: {fetch}" * bool(places(state))
    return f"in {copy_of(run_path) if state.finished else 'its pods'}{how}"


def where(state: RunState, run_path: str) -> str:
    """Where the run's files are, and how to get them. Empty without --sync or pods."""
    if state.job.pods:
        return _where_of_pods(state, run_path)
    if not (found := places(state)):
        return ""
    first = found[0]
    if kept := next((one for one in found if one.own), None):
        others = [one.host for one in found if one is not kept]
        rest = f", and on {fold(others)}" if others else ""
        return f"in {kept.own} on {kept.host}{rest}. To fetch them: clusterdash pull {state.id} --to DIR"
    if all(one.shared for one in found):
        return f"in {first.home}"
    alike = [one.host for one in found if one.home == first.home]
    others = [one.host for one in found if one.home != first.home]
    rest = f", and on {fold(others)}" if others else ""
    return f"in {first.home} on {fold(alike)}{rest}. To fetch them: clusterdash pull {state.id}"


def withheld(event: events.DirectoriesDiffer) -> str:
    return (
        f"not copied from {event.first} to {fold(event.hosts)}, since they may be yours and not the job's: "
        f"{some(event.files)}. To resume from them, save them under a path with 'checkpoint' in it"
    )


def outputs_order(state: RunState, host: str, paths: Sequence[str] = (), most: int | None = None) -> orders.ListOutputs:
    assert state.code
    place = state.places[host]
    return {
        "project": state.code.project,
        "run": state.id,
        "home": place.home,
        "own": place.own,
        "shared": place.shared,
        "paths": paths,
        "most": most,
        "duration": state.ended_at - state.started_at if state.finished else None,
        "search": False,
        "offset": 0,
    }


def order_for(state: RunState, home: str) -> orders.ListOutputs:
    """For all that is no code in a directory of ours. In a pod, / stands for what was written on its own disk."""
    project = state.code.project if state.code else ELSEWHERE
    return {
        "project": project,
        "run": state.id,
        "home": home,
        "own": "",
        "shared": home == "/",
        "paths": (),
        "most": None,
        "duration": None,
        "search": False,
        "offset": 0,
    }
