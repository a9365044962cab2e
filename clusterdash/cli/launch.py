"""Launching a job."""

import contextlib
import os
import sys

from clusterdash import backends
from clusterdash.cli import commands, launchers, watch
from clusterdash.cli.guesses import refuse_guess, warn_of_late_option
from clusterdash.cli.output import print_json, say
from clusterdash.console.session import Session
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job import slurm
from clusterdash.job.build import build_job, with_job_file
from clusterdash.job.model import Job
from clusterdash.job.options import Settings
from clusterdash.runs.client import control
from clusterdash.runs.client.follow import Follower


def launch(settings: Settings, words: list[str]) -> int:
    as_it_is = words[:1] == ["--"]
    typed = {**settings, "command": words[as_it_is:]} if words[as_it_is:] else settings
    complete = with_job_file(typed, say)
    if "command" not in typed and watch.wants_tui(complete) and not complete.keys() & {"config", "detach", "dry_run"}:
        from clusterdash.cli import dashboard

        return dashboard.home(complete, [])
    if not typed and "command" not in complete:
        print(commands.main_help(everything=False))
        return 0
    if words and not as_it_is:
        refuse_guess(words[0], typed, complete)
        warn_of_late_option(words, typed)
    try:
        return _start(complete if as_it_is else launchers.translate(complete, typed, os.environ, say))
    except launchers.Answered as answer:
        print(answer)
        return 0


def demo(settings: Settings, words: list[str]) -> int:
    script = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "demo", "train.py")
    defaults = {"name": "demo", "python": sys.executable, "nproc_per_node": 4, "max_restarts": 1, "stdin": []}
    defaults["share_gpus"] = "gpus" not in settings  # it uses none
    here = {} if "hostfile" in settings else {"hosts": "localhost"}
    return _start({**defaults, **here, **settings, "command": [script]})


def _start(settings: Settings) -> int:
    job = build_job(settings, os.environ, say)
    backends.load(job.backend).check(job)
    if settings.get("dry_run"):
        return _preview(job, settings)
    if settings.get("no_labels") and not os.isatty(1) and not job.hang_timeout:
        job = job._replace(bars=False)  # such output is passed on byte for byte, and a bar's escape codes would be too
    if settings.get("json"):
        raise InputError("--json goes with --dry-run. For a running job, use: clusterdash status --json")
    in_tui = watch.wants_tui(settings) and not settings.get("detach")
    line = _take_over(job, settings, not in_tui) or control.launch(job, settings.get("log_dir"), owner=not in_tui)
    follower = Follower(line.run, line, resumes=True)
    if in_tui:
        return watch.in_tui(follower)
    follower.owner = not job.submits  # Slurm's job must outlast a logout, however that ends us
    with contextlib.closing(follower):
        try:
            if settings.get("detach"):
                return _detach(follower)
            # An explicit `--stdin all` there asks for input from `attach`, so the end of ours is not passed on.
            stays_open = settings.get("stdin", []) is None and slurm.is_batch_job_without_input(job, os.environ)
            passes_stdin = job.stdin != [] and not stays_open
            session = Session(follower, watch.printer_for(follower, settings), passes_stdin=passes_stdin)
            status = session.run(until=lambda: line.run.state.is_requeued and line.run.is_local)
            return _give_nodes_back(follower) if status is None else status
        except (OSError, ClusterdashError) as error:  # a viewer's trouble, such as a stale NFS handle, is not the job's
            follower.detach()
            raise ClusterdashError(
                f"{error}\n  {watch.how_to_return(follower.run)}" if follower.line else str(error)
            ) from None


def _give_nodes_back(follower: Follower) -> int:
    """Slurm will start our batch script again, and the run goes on then."""
    from clusterdash.runs.slurm.record import wait_for_requeue

    wait_for_requeue(follower.run.state)
    return 1


def _take_over(job: Job, settings: Settings, owner: bool) -> control.Control | None:
    if not job.rdzv_endpoint:
        return None
    from clusterdash.cli.takeover import orphaned_run

    run = orphaned_run(job, settings.get("log_dir"))
    if run and (line := control.connect_or_resume(run)):
        say(f"taking over run {os.path.basename(run.path)}, whose launcher was killed")
        line.send({"type": "own", "owner": owner})
        return line
    return None


def _detach(follower: Follower) -> int:
    state = follower.run.state
    session = Session(follower, watch.printer_for(follower, {"ranks": []}), passes_stdin=False)
    status = session.run(until=lambda: state.is_under_way and not state.stopping)
    follower.detach()
    if state.round or state.waiting_for or state.is_pending:
        print(state.id)
    if status is None:
        say(watch.how_to_return(follower.run))
        if follower.job:
            watch.mention_via(follower.job)
    return status or 0


def _preview(job: Job, settings: Settings) -> int:
    from clusterdash.backends import preview

    description = preview.describe(job)
    if job.submits:
        say(slurm.describe(job))
    if settings.get("json"):
        print_json(description)
    else:
        print(preview.as_script(description))
    return 0
