"""Finding the run that a command is about. One whose engine is on another host is brought up to date first."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clusterdash.cli.output import say
from clusterdash.errors import ClusterdashError
from clusterdash.job.options import Settings
from clusterdash.runs import directory, slurm
from clusterdash.runs.directory import Run

if TYPE_CHECKING:
    from clusterdash.runs.mirror import Source

_SAY_AFTER = 2.0
_PATIENCE, _LIST_PATIENCE = 15.0, 5.0


def find(settings: Settings, words: list[str], *, whole: bool = False, live: bool = False) -> Run:
    """With `whole`, all of its output is needed. With `live`, it is to be steered, so there must be no doubt which."""
    reference = words[0] if words else None
    among = paths(settings, reference)
    if live:
        catch_up([path for path in among if not directory.has_finished(path)], patience=_LIST_PATIENCE, quiet=True)
        return directory.find_live(reference, settings.get("log_dir"), among)
    run = directory.find(reference, settings.get("log_dir"), among)
    if run.is_mirror or (run.state.slurm and not run.state.finished):
        catch_up([run.path], whole, float("inf") if whole else _PATIENCE)
        run.refresh()
    return run


def paths(settings: Settings, reference: str | None = None) -> list[str]:
    """The runs' directories, newest first. With --via, of those on that host."""
    if "via" not in settings:
        return directory.paths(settings.get("log_dir"))
    import asyncio

    from clusterdash.console.prompts import terminal_prompter
    from clusterdash.engine.via.runs import discover

    ids = asyncio.run(discover(source(settings), settings.get("log_dir"), reference, terminal_prompter))
    return [path for path in directory.paths(settings.get("log_dir")) if os.path.basename(path) in ids]


def listed(settings: Settings) -> list[str]:
    """As `paths`, with the live ones up to date as far as their hosts answer soon."""
    found = paths(settings)
    catch_up([path for path in found if not directory.has_finished(path)], patience=_LIST_PATIENCE)
    return found


def source(settings: Settings) -> Source:
    from clusterdash.job.build import build_job
    from clusterdash.job.connection import via_host, via_settings
    from clusterdash.runs.mirror import Source

    job = build_job(settings, os.environ, say, to_check=True)
    return Source(via_host(job), via_settings(job)._replace(most_hosts=None, unattended_timeout=None))


def catch_up(
    run_paths: Sequence[str], whole: bool = False, patience: float = float("inf"), quiet: bool = False
) -> None:
    """Of those that are mirrors, or in Slurm's jobs. One that cannot be is shown as it was last seen."""
    try:
        slurm.bring_up_to_date(run_paths)
    except ClusterdashError as error:
        if not quiet:
            say(f"runs in Slurm's jobs are shown as they were last seen: {error}")
    if not (runs := [run for run in map(Run, run_paths) if run.is_mirror]):
        return
    import select

    from clusterdash.console.prompts import answer_prompts
    from clusterdash.runs.client import control

    began, lines = time.monotonic(), list(filter(None, map(control.connect_or_resume, runs)))
    for line in lines:
        line.send({"type": "catch_up", "whole": whole}, wants_answer=True)
    for line in lines:
        with contextlib.closing(line):
            said = quiet
            while line.connected and not line.answer and time.monotonic() < began + patience:
                if select.select([line], [], [], 0.2)[0]:
                    line.receive()
                if line.prompts:
                    answer_prompts(line)
                    began = time.monotonic()
                if not said and whole and time.monotonic() > began + _SAY_AFTER:
                    said = True
                    say("fetching the run's output from the engine's host")
            late = "the engine's host has not answered yet." if line.connected else None
            if not quiet and (why := line.answer.get("refusal") if line.answer else late):
                say(f"run {os.path.basename(line.run.path)} is shown as it was last seen: {why}")
