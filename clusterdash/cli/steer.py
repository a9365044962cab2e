"""clusterdash stop and scale"""

import contextlib
import os
import signal
import time
from collections.abc import Iterable

from clusterdash.cli import finding
from clusterdash.cli.output import say
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.names import fold
from clusterdash.hosts.read import parse_list
from clusterdash.job.options import Settings
from clusterdash.runs import mirror
from clusterdash.runs.client import control
from clusterdash.runs.client.follow import Follower
from clusterdash.runs.directory import Run
from clusterdash.runs.events import TOOK_OVER
from clusterdash.runs.views.narration import how_to_get_the_rest, killed_after_grace

_ENGINE_PATIENCE = 10.0


def stop(settings: Settings, words: list[str]) -> int:
    run = finding.find(settings, words, live=True)
    state = run.state
    if state.finished and (state.finished.error or "").endswith(TOOK_OVER):
        raise ClusterdashError(f"run {state.id} is not stopped: {state.finished.error}.")
    if state.finished:
        say(f"run {state.id} had already ended ({state.finished.state})")
        return _sweep(run) if state.unconfirmed else 0
    with contextlib.closing(Follower(run, control.command(run), resumes=True)) as follower:
        told, told_at = None, 0.0
        drops_output = bool(state.fetching) and settings.get("grace") == 0
        while not state.finished and (drops_output or not state.fetching):
            line, due = follower.line, time.monotonic() > told_at + _ENGINE_PATIENCE
            if line and line.answer and line.answer.get("refusal") and (run.is_mirror or run.is_behind_slurm):
                raise ClusterdashError(f"run {state.id} is not stopped yet: {line.answer['refusal']}")
            is_ours = run.is_local and not run.is_mirror  # else its pid is of another machine
            if line and line is told and due and not line.answer and state.engine and is_ours and run.engine_is_alive():
                say(f"the engine has not answered for {_ENGINE_PATIENCE:g} s, so a new one takes over")
                with contextlib.suppress(OSError):
                    os.kill(state.engine.pid, signal.SIGKILL)
                told_at = time.monotonic()
            elif line and (line is not told or due):  # also an engine that has taken over meanwhile
                told, told_at, line.answer = line, time.monotonic(), None
                line.send(
                    {"type": "stop", "reason": "stopped", "grace": settings.get("grace"), "drop_output": drops_output},
                    wants_answer=True,
                )
            follower.wait(1)
            follower.skip_to_present()
    if state.unconfirmed:
        raise ClusterdashError(f"run {state.id} is stopped, but {_may_be_left(state.id, state.unconfirmed)}")
    say(f"run {state.id} is stopped" if state.finished else how_to_get_the_rest(state))
    if late := killed_after_grace(state):
        say(late)
    return 0


def _may_be_left(run_id: str, hosts: Iterable[str]) -> str:
    return f"its processes may still be running on {fold(hosts)}. When you can log in there: clusterdash stop {run_id}"


def _sweep(run: Run) -> int:
    import asyncio

    from clusterdash.console.prompts import terminal_prompter
    from clusterdash.fleet.sweep import sweep
    from clusterdash.system.directories import agent_tag

    state = run.state
    agents = {
        label: (state.listed(label), agent_tag(state.created.token, state.order_of(label)))
        for label in state.unconfirmed
        if label in state.hosts
    }
    settings = mirror.connection_for(run)
    still = asyncio.run(sweep(settings, agents, state.next_epoch, terminal_prompter))
    if state.job.via:
        from clusterdash.engine.via import takeover

        still += asyncio.run(takeover.sweep(state, settings, terminal_prompter, taken_over=not run.is_mirror))
    if still:
        raise ClusterdashError(_may_be_left(state.id, dict.fromkeys(still)))
    say(f"nothing of it is left on {fold(run.state.unconfirmed)}")
    return 0


def scale(settings: Settings, words: list[str]) -> int:
    if not settings.keys() & {"add", "remove", "nnodes"}:
        raise InputError("say what to change: --add HOSTS, --remove HOSTS or --nnodes MIN:MAX")
    run = finding.find(settings, words, live=True)
    remove = settings.get("remove")
    if remove and remove not in run.state.hosts:
        labels = {label.lower(): label for label in run.state.hosts}
        remove = ",".join(labels.get(host.name.lower(), host.name) for host in parse_list(remove, "--remove").hosts)
    line = control.command(run)
    if not line:
        raise InputError(f"run {run.state.id} has ended, so it cannot be scaled.")
    with contextlib.closing(line):
        line.ask(
            {
                "type": "scale",
                "add": settings.get("add"),
                "remove": remove and remove.split(","),
                "nnodes": settings.get("nnodes"),
            }
        )
    say(f"run {run.state.id} has accepted the change. Follow it with `clusterdash status`")
    return 0
