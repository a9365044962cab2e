"""clusterdash doctor, stacks and report"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from clusterdash.cli.finding import find
from clusterdash.cli.output import print_json, say
from clusterdash.errors import ClusterdashError
from clusterdash.job.options import Settings
from clusterdash.runs.client import control
from clusterdash.text import count, plain, table

if TYPE_CHECKING:
    from clusterdash.diagnosis.checks import Finding
    from clusterdash.job.model import Job
    from clusterdash.protocol.control import Timing

_MARKS = {"ok": "ok", "warning": "WARN", "error": "FAIL"}
_ALL_REDUCE_TIMEOUT = 120.0


def doctor(settings: Settings, words: list[str]) -> int:
    import asyncio

    from clusterdash import backends
    from clusterdash.cli import launchers
    from clusterdash.console.prompts import terminal_prompter
    from clusterdash.engine.checks.doctor import Doctor
    from clusterdash.job.build import build_job, with_job_file
    from clusterdash.job.reach import refuse_pods

    typed = {**settings, "command": words} if words else settings
    complete = launchers.translate(with_job_file(typed, say), typed, os.environ, say)
    refuse_pods(complete, "doctor", "To try the cluster, launch `true` as the job.")
    job = build_job(complete, os.environ, say, to_check=True)
    backends.load(job.backend).check(job)
    examiner = Doctor(job, terminal_prompter, say)
    findings = asyncio.run(examiner.examine())
    if settings.get("all_reduce") and not any(finding.level == "error" for finding in findings):
        findings.append(_all_reduce(job, settings))
    errors = sum(finding.level == "error" for finding in findings)
    if settings.get("json"):
        print_json(
            {"ok": not errors, "findings": [finding._asdict() for finding in findings], "network": examiner.matrix}
        )
    else:
        _print_findings(findings, len(job.hosts))
        say(f"the job could not run: {count(errors, 'problem')}" if errors else "the job can start")
    return 1 if errors else 0


def stacks(settings: Settings, words: list[str]) -> int:
    from clusterdash.diagnosis.stacks import as_traceback

    run = find(settings, words)
    line = control.command(run)
    if not line:
        raise ClusterdashError(f"run {run.state.id} has ended, so it has no stacks.")
    with contextlib.closing(line):
        if "for" in settings:
            _print_timing(line.ask({"type": "sample", "seconds": settings["for"]})["timing"], settings)
            return 0
        answer = line.ask({"type": "stacks"})
    if settings.get("json"):
        print_json({"summary": answer["summary"], "groups": answer["groups"], "stragglers": answer["stragglers"]})
        return 0
    blocks = [f"{found['summary']}\n{as_traceback(found['frames'])}".rstrip() for found in answer["groups"]]
    summary = "\n".join([answer["summary"] or "no rank is running", *answer["stragglers"]])
    print(plain("\n\n".join([*blocks, summary])))
    return 0


def report(settings: Settings, words: list[str]) -> int:
    from clusterdash.diagnosis.report import write

    print(write(find(settings, words, whole=True).path, os.environ))
    return 0


def _print_timing(timing: Timing, settings: Settings) -> None:
    from clusterdash.diagnosis.slow_ranks import describe, heading

    if settings.get("json"):
        print_json(timing)
        return
    blocks = [
        "\n".join([heading(group), *(f"{place['share']:6.0%} {describe(place)}" for place in group["places"])])
        for group in timing["groups"]
    ]
    print(plain("\n\n".join([*blocks, "\n".join([timing["summary"], *timing["stragglers"]])])))


def _print_findings(findings: list[Finding], hosts: int) -> None:
    from clusterdash.hosts.names import fold

    rows = []
    for finding in findings:
        where = "all" if len(finding.hosts) == hosts > 1 else fold(finding.hosts)
        rows.append((_MARKS[finding.level], finding.check, where, finding.text))
        if finding.remedy:
            rows.append(("", "", "", f"-> {finding.remedy}"))
    text = table(rows)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        colours = {"ok": 32, "WARN": 33, "FAIL": 31}
        lines = (line.partition(" ") for line in text.splitlines())
        text = "\n".join(f"\x1b[{colours.get(mark, 0)}m{mark}\x1b[0m {rest}" for mark, _, rest in lines)
    print(text)


def _all_reduce(job: Job, settings: Settings) -> Finding:
    """A real job, so that it also proves RDMA and the framework itself."""
    from clusterdash.console.prompts import answer_prompts
    from clusterdash.diagnosis import allreduce
    from clusterdash.diagnosis.checks import Finding
    from clusterdash.runs.client.follow import Follower

    with open(allreduce.__file__) as source:
        command = ["-c", source.read(), job.backend]
    backend = "torch" if job.backend in ("none", "deepspeed") else job.backend
    trial = job._replace(
        command=command,
        use_python=True,
        name="doctor",
        backend=backend,
        preload=(),
        max_restarts=0,
        notify=None,
        per_host=False,
        per_rank=True,
    )
    line = control.launch(trial._replace(hang_timeout=_ALL_REDUCE_TIMEOUT), settings.get("log_dir"), owner=True)
    with contextlib.closing(Follower(line.run, line)) as follower:
        while not line.run.state.finished and follower.line:
            follower.wait(1)
            answer_prompts(follower.line)
            follower.skip_to_present()
    state = line.run.state
    if state.finished and state.finished.state == "succeeded":
        with open(line.run.log_path(0, 0, 0), errors="replace") as log:
            return Finding("all-reduce", "ok", list(state.hosts), log.read().splitlines()[-1])
    if verdict := state.verdict:
        return Finding("all-reduce", "error", [verdict["host"]], verdict["summary"], verdict["advice"])
    return Finding(
        "all-reduce", "error", list(state.hosts), state.finished.error if state.finished else "it did not finish"
    )
