"""clusterdash exec"""

from __future__ import annotations

import asyncio
import errno
import os
import re
import select
import signal
import stat
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from clusterdash.cli import commands
from clusterdash.cli.output import say
from clusterdash.console.answers import Answers
from clusterdash.console.prompts import ask
from clusterdash.console.terminal import ERR, OUT, Terminal
from clusterdash.engine.execution import GRACE, Execution, in_shell
from clusterdash.errors import InputError
from clusterdash.hosts.model import labels
from clusterdash.hosts.names import fold
from clusterdash.job.build import build_job, with_job_file
from clusterdash.job.model import Job
from clusterdash.job.options import Settings
from clusterdash.job.reach import OUTSIDE_ALLOCATION, refuse_pods
from clusterdash.system import processes

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind

_SHELL_CHARACTERS = r"[\s|&;<>()$`\\\"'*?\[{]|^~"
_UNATTENDED_TIMEOUT = 30.0
_TICK = 0.05
_KEEP_ALIVE_EVERY = 1.0
_LAST_WORDS = 256 << 10  # the most that is printed after a signal


def execute(settings: Settings, words: list[str]) -> int:
    if not "".join(words[:1]).strip():
        raise InputError("exec needs a command: clusterdash exec --hosts a,b uptime")
    complete = with_job_file(settings, say)
    refuse_pods(complete, "exec", "Launch the command as a job, or use `kubectl exec` on a pod of a live run.")
    if "host_discovery_script" in complete and not complete.keys() & {"hosts", "hostfile"}:
        raise InputError("exec does not run the job file's discovery script. Name the hosts with --hosts.")
    # The rest of a job file is about its job, and could leave hosts out.
    wanted = {option.key for option in commands.COMMANDS["exec"].options} | {"host_settings"}
    if complete.get("transport") == "ray" and not complete.keys() & {"hosts", "hostfile"}:
        wanted.add("nnodes")
    own = {key: value for key, value in complete.items() if key in wanted}
    job = build_job(
        {"unattended_timeout": _UNATTENDED_TIMEOUT, **own, "command": _argv(words), "backend": "none"}, os.environ, say
    )
    if job.submits:
        raise InputError(OUTSIDE_ALLOCATION)
    processes.allow_open_files(256 + 4 * len(job.hosts))
    return asyncio.run(_run(job, needs_cwd="cwd" in own, labelled=not settings.get("no_labels")))


def _argv(words: list[str]) -> list[str]:
    if len(words) == 1 and re.search(_SHELL_CHARACTERS, words[0]):
        return in_shell(words[0])
    return ["env", *words] if re.match(r"\w+=", words[0]) else words


async def _run(job: Job, *, needs_cwd: bool, labelled: bool) -> int:
    signals = _Signals()
    terminal = _PatientTerminal(signals)
    answers = Answers(labels(job.hosts), terminal, labelled=labelled)
    execution = Execution(job, answers, signals.prompt, needs_cwd=needs_cwd)
    terminal.while_blocked = execution.keep_alive

    async def wait(until: Callable[[], object]) -> None:
        while not until() and (await asyncio.wait(execution.tasks.values(), timeout=_TICK))[1]:
            answers.tick()

    try:
        await wait(lambda: signals.received or terminal.error)
        if unfinished := answers.unfinished:
            execution.stop()
            deadline = time.monotonic() + GRACE + 1
            await wait(lambda: len(signals.received) > 1 or time.monotonic() > deadline)
        answers.flush(everything=True)
    finally:
        left = await execution.close()
    if signals.received and unfinished:
        terminal.say(f"stopped before it had finished on {fold(unfinished)}")
    if left:
        terminal.say(f"{fold(left)}: out of reach. If the command still runs, it ends in {job.unattended_timeout:g} s")
    terminal.flush()
    if signals.received:
        return 128 + signals.received[0]
    if terminal.error and terminal.error.errno != errno.EPIPE:
        raise terminal.error
    return max(execution.statuses.values(), default=int(bool(unfinished) and not terminal.error))


class _Signals:
    """Noted at once, also while the loop stands still."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._prompting = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._note)

    def _note(self, number: int, frame: object) -> None:
        self.received.append(number)
        if self._prompting:
            raise EOFError  # which `ask` takes for no answer

    async def prompt(self, kind: PromptKind, text: str) -> str | None:
        self._prompting = True
        try:
            return None if self.received else ask(kind, text)
        finally:
            self._prompting = False


class _PatientTerminal(Terminal):
    """It waits for a slow reader, such as a pager, and still heeds signals."""

    def __init__(self, signals: _Signals) -> None:
        super().__init__()
        self._signals = signals
        self._called_at = time.monotonic()
        self._room = {OUT: _LAST_WORDS, ERR: _LAST_WORDS}
        self.while_blocked: Callable[[], None] = lambda: None
        self.error: OSError | None = None  # of stdout

    def deliver(self, fd: int, data: bytes) -> None:
        rest = memoryview(data)
        piece = len(data) if stat.S_ISREG(os.fstat(fd).st_mode) else select.PIPE_BUF  # more could block
        while rest and fd not in self.closed:
            if time.monotonic() - self._called_at > _KEEP_ALIVE_EVERY:
                self._called_at = time.monotonic()
                self.while_blocked()
            try:
                written = os.write(fd, rest[:piece]) if select.select((), (fd,), (), 0.5)[1] else 0
            except BlockingIOError:
                continue
            except OSError as error:
                self.closed.add(fd)
                self.error = error if fd == OUT else self.error
            else:
                rest = rest[written:]
                if self._signals.received:
                    self._room[fd] -= written
                    if not written or self._room[fd] < 0:
                        self.closed.add(fd)
