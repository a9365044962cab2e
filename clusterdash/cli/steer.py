"""clusterdash stop"""

from __future__ import annotations

import contextlib

from clusterdash.cli.output import say
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.names import fold
from clusterdash.job.options import Settings
from clusterdash.runs import control, directory
from clusterdash.runs.follow import Follower


def stop(settings: Settings, words: list[str]) -> int:
    run = directory.find_live(words[0] if words else None, settings.get("log_dir"))
    state = run.state
    if state.finished:
        say(f"run {state.id} had already ended ({state.finished.state})")
        return 0
    if not run.is_local:
        raise ClusterdashError(f"run {state.id} is controlled from {state.created.machine}. Stop it from there.")
    with contextlib.closing(Follower(run, control.connect_or_resume(run), resumes=True)) as follower:
        told = None
        while not state.finished:
            if follower.line is not told:  # also an engine that has taken over meanwhile
                told = follower.line
                follower.send("stop", reason="stopped", grace=settings.get("grace"))
            follower.wait(1)
            follower.skip_to_present()
    if state.unconfirmed:
        raise ClusterdashError(
            f"run {state.id} is stopped, but could not be confirmed gone on {fold(state.unconfirmed)}"
        )
    say(f"run {state.id} is stopped")
    return 0
