"""The rendezvous's state, rebuilt from the event log."""

from __future__ import annotations

import contextlib
import os
from typing import get_args

from clusterdash.rendezvous import saving
from clusterdash.rendezvous.machine import State
from clusterdash.rendezvous.selection import Candidate, Rules
from clusterdash.runs.directory import Run
from clusterdash.runs.events import Phase
from clusterdash.runs.state import RunState

_PHASES = get_args(Phase)


def from_log(run: RunState) -> State:
    job = run.job
    fewest, most = job.nnodes or [len(job.record["hosts"])] * 2
    shared = bool(job.rdzv_endpoint)
    rules = Rules(
        fewest,
        most,
        job.max_restarts,
        job.world_sizes,
        job.allow_rank0_move,
        shared,
        shared or job.discovers_hosts or bool(job.pods),
    )
    fresh = State(rules, exact_budget=job.restarts_given)
    if carried := run.carried:
        rules = rules._replace(max_restarts=carried.max_restarts)
        fresh = fresh._replace(rules=rules, round=carried.round, restarts=carried.restarts)
    return saving.restore(fresh, run.saved_rendezvous)


def from_first_release(run: Run, fresh: State) -> State:
    """Version 0.1.0 logged only what viewers see. It kept the rest in a file, which may be absent or behind."""
    state, shown, last = fresh, run.state.rendezvous, run.state.round
    with contextlib.suppress(OSError, ValueError), open(os.path.join(run.path, "rendezvous.json")) as file:
        state = State.from_json(file.read())
    if (state.round, _PHASES.index(state.phase)) >= (shown.round, _PHASES.index(shown.phase)):
        return state
    if not last or last.number != shown.round or shown.phase in ("gathering", "preparing"):  # no ranks: form it anew
        return state._replace(round=shown.round, restarts=run.state.restarts, phase="gathering", participants=())
    sizes = {name: len(last.ranks_by_host[name]) for name in shown.participants}
    return state._replace(
        round=shown.round,
        phase=shown.phase,
        cause=shown.cause,
        restarts=run.state.restarts,
        participants=shown.participants,
        candidates={name: Candidate(order, size, "") for order, (name, size) in enumerate(sizes.items())}
        | {**state.candidates},
        done=(),
        settled=(),
    )
