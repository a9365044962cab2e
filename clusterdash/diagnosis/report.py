"""A run as Markdown, for a bug tracker."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shlex
import time
from collections.abc import Mapping

from clusterdash import __version__
from clusterdash.hosts.names import fold
from clusterdash.job import secrets
from clusterdash.protocol.wire import STDERR, STDOUT
from clusterdash.runs import events
from clusterdash.runs.directory import STREAM_FILES, Run
from clusterdash.runs.output import OutputReader
from clusterdash.runs.views import files
from clusterdash.runs.views.lines import Index
from clusterdash.runs.views.narration import final_report, narrate
from clusterdash.runs.views.training.restarts import Restarts
from clusterdash.text import count, duration, last_redraw, plain

_TAIL_LINES, _TAIL_BYTES, _TIMELINE = 30, 16 << 10, 200
_PLAN = ("backend", "transport", "python", "cwd", "nnodes", "nproc_per_node", "max_restarts", "grace", "preload")


def write(path: str, environ: Mapping[str, str]) -> str:
    run, timeline = Run(path), []
    state, printed = run.state, []
    for when, event in run.read_events():
        state.apply(when, event)
        if isinstance(event, events.SecretPrinted):
            printed.append(event)
        elif text := narrate(state, event):
            timeline.append(f"{duration(when - state.started_at):>8}  {text}")
    job = state.job.record
    plan = [f"command: {shlex.join(job['command'])}", f"hosts: {fold(state.hosts)}", f"ranks: {len(state.ranks)}"]
    plan += [f"{key}: {job[key]}" for key in _PLAN if job.get(key)]
    plan += [f"commit: {commit}"] if (commit := files.commit(state)) else []
    plan.append(f"variables, by name: {' '.join([*job['env'], *job['forwarded']]) or 'none'}")
    if len(timeline) > _TIMELINE:
        timeline[_TIMELINE // 2 : -_TIMELINE // 2] = ["     ..."]
    sections = [
        f"# Run {state.id}: {run.condition()}\n\nReported by clusterdash {__version__}.",
        "## Plan",
        _block(plan),
    ]
    if state.finished:
        sections += ["## Verdict", _block([final_report(run)])]
    sections += ["## Timeline", _block(timeline), *_restarts(run), *_log_tails(run)]
    with contextlib.closing(OutputReader(run)) as logs:
        values = {plain(logs.read(*place).decode(errors="replace")) for place in printed} - {""}
    values |= secrets.named_secrets(environ.items())
    return secrets.mask_text(plain("\n\n".join(sections)), values)


def _restarts(run: Run) -> list[str]:
    """Time is lost from a round's first trouble until the next one makes steps, and on the steps that it redoes."""
    state, rows, lost = run.state, [], 0.0
    with contextlib.closing(Index(run)) as index:
        setbacks = {one.attempt: one for one in Restarts(index).news(state, index.written())}
    for before, after in itertools.pairwise(state.rounds):
        if after.first_attempt != after.attempt:  # only the next stage
            continue
        ends = [
            rank.exited_at - rank.exit.silence
            for rank in before.exits
            if rank.exit and rank.exited_at and rank.state != "done"
        ]
        trouble = min([*ends, before.stopping_at or after.started_at])
        why = before.end.verdict["summary"] if before.end and before.end.verdict else before.cause
        rows.append(f"round {before.number} to {after.number}: {after.started_at - trouble:.1f} s lost ({why})")
        lost += after.started_at - trouble
        if setback := setbacks.get(after.attempt):
            starting, redoing = (
                setback.starting_time(after.started_at),
                setback.redoing_time(before.started_at, trouble),
            )
            rows += [f"    {setback}", f"    {starting:.1f} s more to start, and {redoing:.1f} s of steps to do again"]
            lost += starting + redoing
    if state.round and state.round.stall and state.round.stall.summary:  # how much of its time was useful is not known
        return ["## Time lost to restarts", _block(rows)] if rows else []
    whole = max((state.ended_at if state.finished else time.time()) - state.started_at, 1e-6)
    lost = min(lost, whole)
    total = (
        f"useful time: {duration(whole - lost)} of {duration(whole)} ({1 - lost / whole:.0%}); lost: {duration(lost)}"
    )
    if steps := sum(setback.lost for setback in setbacks.values()):
        total += f", with {count(steps, 'step')}"
    return ["## Time lost to restarts", _block([*rows, total])] if rows else ["## Time", _block([total])]


def _log_tails(run: Run) -> list[str]:
    state, sections = run.state, []
    members = {rank.rank: rank for rank in (state.round.members if state.round else ()) if rank.ours}
    blamed = [state.verdict["rank"], *state.verdict["victims"][:1]] if state.verdict else []
    for rank in filter(None, map(members.get, dict.fromkeys([*blamed, *list(members)[:1]]))):
        for stream in (STDERR, STDOUT):
            path = run.log_path(rank.attempt, rank.rank, stream)
            if os.path.exists(path):
                with open(path, "rb") as log:
                    cut = log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                    lines = log.read().rstrip(b"\n").split(b"\n")[bool(cut) :][-_TAIL_LINES:]
                tail = [last_redraw(line).decode(errors="replace") for line in lines]
                sections += [f"## End of {rank.name}'s {STREAM_FILES[stream]}", _block(tail)]
    return sections


def _block(lines: list[str]) -> str:
    text = plain("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
