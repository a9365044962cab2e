"""clusterdash attach and logs, and the watching that follows a launch."""

import contextlib
import os
import re

from clusterdash.cli import finding
from clusterdash.cli.output import say
from clusterdash.console.lines import Style
from clusterdash.console.printer import HIDDEN, LABELLED, PLAIN, Printer, Showing, includes
from clusterdash.console.session import Session
from clusterdash.console.terminal import OUT, in_foreground
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job.model import Job
from clusterdash.job.options import Settings
from clusterdash.protocol.wire import WRAPPER
from clusterdash.runs.client import control
from clusterdash.runs.client.follow import Follower
from clusterdash.runs.directory import Run
from clusterdash.runs.views.narration import engine_died, final_report, how_to_get_the_rest
from clusterdash.transports import is_this_machine

_ATTACH_CHUNKS, _ATTACH_BYTES = 2000, 256 << 10


def wants_tui(settings: Settings) -> bool:
    interactive = os.isatty(0) and os.isatty(1) and os.isatty(2) and in_foreground(0)
    return interactive and os.environ.get("TERM") != "dumb" and not settings.get("no_tui")


def in_tui(follower: Follower) -> int:
    from clusterdash.tui.app import show_run

    with contextlib.closing(follower):
        last, interrupted = show_run(follower)
    if last is not follower:
        last.close()
    return sum_up(last, interrupted)


def sum_up(follower: Follower, interrupted: bool) -> int:
    """Once the dashboard has closed. Returns the exit status."""
    if not (finished := follower.run.state.finished):
        say(how_to_return(follower.run))
        if follower.job:
            mention_via(follower.job)
        return 0
    say(final_report(follower.run))
    return 130 if interrupted and finished.state == "stopped" else finished.exit_status


def how_to_return(run: Run) -> str:
    if run.state.fetching:
        return how_to_get_the_rest(run.state)
    what = "the job goes on" if run.state.round else "the run keeps waiting"
    if run.state.is_pending:
        what = "the job is in Slurm's queue, and `clusterdash status` says when it may start"
    return (
        f"{what}. Watch it with `clusterdash attach {run.state.id}`, or end it with `clusterdash stop {run.state.id}`"
    )


def mention_via(job: Job) -> None:
    """After a launch has been detached."""
    outside = job.transport in (None, "ssh", "paramiko") and not any(map(is_this_machine, job.hosts))
    if outside and job.hosts and (job.max_restarts or job.wait) and not job.via:
        say(f"restarts and --wait pause while this machine is off, unless you add --via {job.hosts[0].full_name}")


def printer_for(follower: Follower, settings: Settings, narrates: bool = True) -> Printer:
    style = Style(settings.get("timestamps", False), _pattern(settings.get("grep")), settings.get("no_labels", False))
    return Printer(follower, _showing(follower.run, settings), style, narrates=narrates and not settings.get("quiet"))


def attach(settings: Settings, words: list[str]) -> int:
    run = Run(finding.find(settings, words).path)
    follower = Follower(run, control.connect_or_resume(run), resumes=True)
    if settings.get("take_over"):
        if not follower.line or not run.is_mirror:
            raise InputError("--take-over is for a live run whose engine is on the host of --via.")
        follower.line.ask({"type": "take_over"})
    if wants_tui(settings):
        return in_tui(follower)
    printer = printer_for(follower, settings)
    if "tail" in settings:
        printer.keep_only_last(settings["tail"])
    else:
        follower.reader.skip_to_recent(_ATTACH_CHUNKS, _ATTACH_BYTES)
    with contextlib.closing(follower):
        try:
            return Session(follower, printer, passes_stdin=True).run() or 0
        except KeyboardInterrupt:
            printer.terminal.say(how_to_return(run))
            printer.terminal.flush()
            raise


def logs(settings: Settings, words: list[str]) -> int:
    known = finding.find(settings, words, whole="tail" not in settings)
    _check_choice(known, settings)
    if not known.state.rounds and not settings.get("follow"):
        say(f"run {known.state.id} has no output, since no rank has started. Its state is: {known.condition()}")
    run = Run(known.path)
    follower = Follower(run, control.connect(run) if settings.get("follow") else None)
    printer = printer_for(follower, settings, narrates=False)
    printer.marks_rounds = not settings.keys() & {"attempt", "grep", "quiet"}
    if "tail" in settings:
        printer.keep_only_last(settings["tail"])
    with contextlib.closing(follower):
        while OUT not in printer.terminal.closed:
            more = follower.step(printer)
            printer.flush()
            if not more and (run.state.finished or not settings.get("follow")):
                break
            if not more and not follower.line and known.condition() == "unattended":
                raise ClusterdashError(f"{engine_died(known.state)}. Resume it: clusterdash attach")
            follower.wait(0 if more else None)
        printer.finish_lines()
        printer.flush()
    return 0


def _check_choice(run: Run, settings: Settings) -> None:
    rounds = run.state.rounds
    if rounds and settings.get("attempt", 0) >= len(rounds) and not settings.get("follow"):
        raise InputError(f"--attempt: this run's attempts are 0 to {len(rounds) - 1}.")
    size = max((len(one.ranks) for one in rounds), default=0)
    if size and min(settings.get("ranks") or [0]) >= size:
        raise InputError(f"--ranks: this run's ranks are 0 to {size - 1}.")


def _showing(run: Run, settings: Settings) -> Showing:
    ranks = None if settings.get("ranks") is None else set(settings["ranks"])

    def showing(attempt: int, rank: int, stream: int) -> int:
        name = ("stdout", "stderr")[stream]
        chosen = settings.get("attempt", attempt) == attempt and settings.get("stream", name) == name
        if not chosen or (ranks is not None and rank not in ranks):
            return HIDDEN
        if rank >= WRAPPER:
            return PLAIN if settings.get("no_labels") else LABELLED
        # torchrun's flags, which go by local rank.
        local = run.state.rounds[attempt].ranks[rank].local_rank
        redirected = includes(settings.get("redirects", {}), local, stream)
        if redirected and not includes(settings.get("tee", {}), local, stream):
            return HIDDEN
        if settings.get("local_ranks") is not None and local not in settings["local_ranks"]:
            return HIDDEN
        return PLAIN if settings.get("no_labels") else LABELLED

    return showing


def _pattern(text: str | None) -> re.Pattern[bytes] | None:
    try:
        return re.compile(os.fsencode(text), re.MULTILINE) if text else None
    except re.error as error:
        raise InputError(f"--grep: {error}. It takes a Python regular expression; put \\ before ( [ * + ?") from None
