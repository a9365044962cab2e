"""clusterdash ls, status and metrics"""

import gc
import os
import shlex
import sys
import time
from collections.abc import Sequence
from typing import Any

from clusterdash.cli import finding
from clusterdash.cli.output import print_json, say
from clusterdash.errors import InputError
from clusterdash.hosts.names import fold
from clusterdash.job.options import Settings
from clusterdash.runs import directory
from clusterdash.runs.directory import Run
from clusterdash.runs.events import WaitingForFirstHost
from clusterdash.runs.state import RankState
from clusterdash.runs.views import files
from clusterdash.runs.views.narration import describe_slurm_job, engine_died, final_report, how_far_behind
from clusterdash.text import describe_exit, duration, name_ranks, plain, table

_LISTED = 20


def list_runs(settings: Settings, words: list[str]) -> int:
    summaries = []
    everything = settings.get("all") or settings.get("json")
    for position, path in enumerate(finding.listed(settings)):
        try:
            if everything or position < _LISTED or not directory.has_finished(path):
                summaries.append(summarise(directory.load(path, ranks=False)))
        except InputError as error:
            say(str(error))
    summaries = [summary for summary in summaries if summary["id"]]
    if settings.get("json"):
        print_json(summaries)
    elif not summaries:
        say("there are no runs yet. Start one: clusterdash demo")
    else:
        rows = [
            (
                *(run["id"], run["name"], run["state"], run["world_size"], duration(run["elapsed"])),
                *(_in_brief(run), fold(run["hosts"])[:40]),
            )
            for run in summaries
        ]
        print(_fitted([("ID", "NAME", "STATE", "RANKS", "TIME", "PROGRESS", "HOSTS"), *rows]))
    return 0


def _fitted(rows: Sequence[Sequence[object]]) -> str:
    """A table, without its last column if that would wrap on this terminal."""
    whole, width = table(rows), os.get_terminal_size(1).columns if os.isatty(1) else 0
    return table([row[:-1] for row in rows]) if 0 < width < max(map(len, whole.splitlines())) else whole


def status(settings: Settings, words: list[str]) -> int:
    run = finding.find(settings, words)
    summary, state = summarise(run, thorough=True), run.state
    if settings.get("json"):
        ranks = [
            {
                "rank": r.rank,
                "host": r.host,
                "pid": r.pid,
                "state": _state_of(run, r),
                "status": r.exit and r.exit.status,
            }
            for r in state.ranks
        ]
        print_json({**summary, "ranks": ranks, "in_debugger": sorted(state.round.prompts) if state.round else []})
        return 0
    remark = f" ({engine_died(state)}; attach or stop resumes it)" * (summary["state"] == "unattended")
    facts = [
        ("run", f"{state.id}  {state.name}"),
        ("state", f"{summary['state']}{remark}, {duration(summary['elapsed'])}"),
        *([("slurm", describe_slurm_job(state))] if state.slurm else []),
        *([("waits for", f"GPUs. {state.waiting_for}")] if state.waiting_for else []),
        *([("waits for", _describe_wait(state.first_host_wait))] if state.first_host_wait else []),
        *([("progress", summary["progress"]["text"])] if summary["progress"] else []),
        *([("not finite", _describe_nan(summary["nan"]))] if summary["nan"] else []),
        *([("stalled", state.stall)] if state.stall else []),
        *([("debugger", name_ranks(state.round.prompts))] if state.round and state.round.prompts else []),
        *([("output", how_far_behind(state.behind))] if state.behind else []),
        *([("engine", f"on {state.job.via}")] if run.is_mirror else []),
        ("command", shlex.join(summary["command"])),
        ("round", f"{summary['round']}; restarts: {state.restarts} of {state.max_restarts}"),
        *([("commit", commit)] if (commit := files.commit(state)) else []),
        ("logs", run.path),
        *([("files", where)] if (where := files.where(state, run.path)) else []),
    ]
    print(table(facts))
    if hosts := _host_rows(run):
        print("\n" + table([("HOST", "ROLE", "LINK", "RANKS"), *hosts]))
    if state.finished and (state.finished.state == "failed" or state.finished.error):
        print("\n" + final_report(run))
    return 0


def metrics(settings: Settings, words: list[str]) -> int:
    from clusterdash.runs.views.training import export

    run = finding.find(settings, words, whole=True)
    gc.set_threshold(100_000)  # rows by the million, none of them in a cycle
    with open(sys.stdout.fileno(), "wb", 1 << 16, closefd=False) as out:  # buffered despite PYTHONUNBUFFERED
        out.writelines(export.as_json(run) if settings.get("json") else export.as_csv(run))
    return 0


def summarise(run: Run, thorough: bool = False) -> dict[str, Any]:
    condition, state = run.condition(), run.state
    known = dict.fromkeys([*state.rendezvous.roles, *state.hosts])
    waits = *state.hosts.values(), state.first_host_wait
    return {
        "id": state.id,
        "name": state.name,
        "state": condition,
        "exit_status": state.finished and state.finished.exit_status,
        "started": state.started_at,
        "elapsed": (state.ended_at if state.finished else time.time()) - state.started_at,
        "command": state.job.shown_command,
        "backend": state.job.backend,
        "directory": run.path,
        "via": state.job.via if run.is_mirror else None,
        "slurm": state.slurm
        and {
            "job": state.slurm.id,
            "reason": (state.is_pending and state.slurm.reason) or None,
            "expected_start": state.slurm.start if state.is_pending else None,
            "requeues": state.slurm.restarts,
        },
        "git": {"commit": code.commit, "changed": code.changed} if (code := state.code) and code.commit else None,
        "files": {place.host: place.own or place.home for place in files.places(state)},
        "hosts": list(state.picked_gpus or state.hosts),
        "world_size": len(state.ranks),
        "round": state.rendezvous.round,
        "phase": state.rendezvous.phase,
        "participants": list(state.rendezvous.participants),
        "waiting": state.rendezvous.named("waiting"),
        "spares": state.rendezvous.named("spare"),
        "suspect": state.hosts_in("suspect"),
        "paused": [name for name, host in state.hosts.items() if host.paused],
        "waiting_for_gpus": state.waiting_for or None,
        "gpus": state.picked_gpus,
        "waiting_until": {one.host: one.until for one in waits if one and one.until and not state.finished},
        "output_behind": state.behind and state.behind._asdict(),
        **{role: [name for name in known if state.role_of(name) == role] for role in ("dead", "busy", "pending")},
        "restarts": state.restarts,
        "verdict": state.verdict,
        "stall": state.stall,
        "error": (state.finished and state.finished.error) or None,
        "lost_bytes": state.lost_bytes,
        **_training(run, thorough or not state.finished),
    }


def _training(run: Run, thorough: bool) -> dict[str, Any]:
    """The keys `progress` and `nan`."""
    if not os.path.exists(run.index_path) or not os.path.getsize(run.index_path):
        return {"progress": None, "nan": None}
    from clusterdash.runs.views.training.ends import latest

    found = latest(run, thorough=thorough)
    progress, blowup = found.progress(run.state, time.time()), found.blowup
    return {
        "progress": progress and {**progress._asdict(), "text": str(progress)},
        "nan": blowup and {"name": blowup.name, "rank": blowup.rank, "value": blowup.shown_value},
    }


def _describe_wait(wait: WaitingForFirstHost) -> str:
    return f"{wait.host}, for {max(0, wait.until - time.time()):.0f} s more. {wait.text}"


def _describe_nan(nan: dict[str, Any]) -> str:
    return f"{nan['name']} is {nan['value']} on rank {nan['rank']}"


def _in_brief(summary: dict[str, Any]) -> str:
    progress, nan = summary["progress"], summary["nan"]
    parts = [progress and progress["text"], summary["stall"] and "STALLED", nan and f"{nan['name']} {nan['value']}"]
    parts.append(summary["waiting_for_gpus"] and "waits for GPUs")
    parts.append(summary["waiting_until"] and f"waits for {fold(summary['waiting_until'])}")
    if (job := summary["slurm"]) and summary["exit_status"] is None:
        parts.append(f"Slurm job {job['job']}" + f" ({job['reason']})" * bool(job["reason"]))
    return ", ".join(filter(None, parts)) or "-"


def _state_of(run: Run, rank: RankState) -> str:
    return "paused" if run.state.is_paused(rank) else rank.state


def _host_rows(run: Run) -> list[tuple[str, ...]]:
    ranks: dict[str, dict[str, list[int]]] = {}
    for rank in run.state.ranks:
        how = (
            describe_exit(rank.exit.status)
            if rank.state == "failed" and rank.exit and rank.exit.status
            else _state_of(run, rank)
        )
        ranks.setdefault(rank.host, {}).setdefault(how, []).append(rank.rank)
    rows: list[tuple[str, ...]] = []
    rendezvous = run.state.rendezvous
    names = [*(run.state.picked_gpus or run.state.hosts), *rendezvous.roles, *ranks]
    if run.state.slurm and run.state.state == "stopped":  # Slurm ends the agents of spares, which then look dead
        names = list(ranks)
    for name in dict.fromkeys(names):
        link, role = run.state.hosts[name].state if name in run.state.hosts else "-", run.state.role_of(name) or "-"
        listed = "; ".join(f"{name_ranks(numbers)} {how}" for how, numbers in ranks.get(name, {}).items())
        remark = f"({rendezvous.reasons[name]})" if role == "dead" else ""
        if role in ("busy", "pending"):
            remark = f"({plain(run.state.hosts[name].detail)})"
        if name in run.state.hosts and (until := run.state.hosts[name].until) and not run.state.finished:
            remark = f"(the job waits {max(0, until - time.time()):.0f} s more)"
        rows.append(
            (
                name,
                role,
                "closed" if run.state.finished and link == "ready" else link,
                f"{listed} {remark}".strip() or "-",
            )
        )
    return rows
