"""A headless client's main loop: print, pass on input and signals, and end with the job's status."""

import os
import signal
import time
from collections.abc import Callable
from types import FrameType

from clusterdash.console.printer import Printer
from clusterdash.console.terminal import in_foreground
from clusterdash.hosts.names import fold
from clusterdash.runs.client.follow import Follower
from clusterdash.runs.views.narration import final_report, how_to_get_the_rest

_SLOW_CONNECTING = 3.0


class _HungUp(BaseException):
    pass


class Session:
    def __init__(self, follower: Follower, printer: Printer, *, passes_stdin: bool) -> None:
        self._follower, self._printer, self._state = follower, printer, follower.run.state
        self._reads_stdin = passes_stdin
        self._stdin_was_tty = os.isatty(0)
        self._interrupts = 0
        self._submitted = bool(follower.job and follower.job.submits)

    def run(self, until: Callable[[], bool] = lambda: False) -> int | None:
        """The job's exit status; None if `until` came true first."""
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signal.signal(signal.SIGHUP, self._hang_up)
        if self._follower.owner:
            self._take_signals()
        elif self._submitted:
            self._take_interrupts()
        try:
            self._follow(until)
        except _HungUp:
            return 128 + signal.SIGHUP
        finished = self._state.finished
        if not finished and self._leaves_early:
            self._follower.detach()
            pending = f"run {self._state.id} is not stopped yet. The stop is sent once its host answers"
            self._printer.terminal.say(how_to_get_the_rest(self._state) if self._state.fetching else pending)
            self._printer.flush()
            return 130
        if not finished:
            return None
        if self._printer.narrates or finished.state == "failed":
            self._printer.terminal.say(final_report(self._follower.run))
        self._printer.flush()
        return 130 if self._interrupts and finished.state == "stopped" else finished.exit_status

    @property
    def _leaves_early(self) -> bool:
        """After Ctrl-C, nobody wants to wait for a slow link, or for one that is down."""
        line = self._follower.line
        return bool(self._interrupts and (self._state.fetching or (line and line.offline)))

    def _follow(self, until: Callable[[], bool]) -> None:
        follower, printer = self._follower, self._printer
        complain_at: float | None = time.monotonic() + _SLOW_CONNECTING
        trouble = ""
        while True:
            more = follower.step(printer)
            printer.flush()
            if self._state.finished or self._leaves_early or (not more and until()):
                return
            if follower.line and follower.line.prompts:
                complain_at = None
                self._answer_prompts()
            if follower.line and follower.line.trouble != trouble:
                trouble = follower.line.trouble
                if printer.narrates:
                    printer.terminal.say(trouble or "up to date again")
                    continue
            if complain_at and time.monotonic() > complain_at:
                complain_at = None
                if printer.narrates and (slow := self._state.hosts_in("connecting")):
                    printer.terminal.say(f"still connecting to {fold(slow)}")
                    continue
                if printer.narrates and follower.job and follower.job.via and not self._state.id:
                    printer.terminal.say(f"still sending the job to {follower.job.via}")
                    continue
            stdin = [0] if self._may_read_stdin() else []
            if follower.wait(0 if more else 1, stdin):
                self._pass_stdin()

    def _answer_prompts(self) -> None:
        from clusterdash.console.prompts import answer_prompts

        handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Ctrl-C must leave the prompt
        try:
            answer_prompts(self._follower.line)
        finally:
            signal.signal(signal.SIGINT, handler)

    def _may_read_stdin(self) -> bool:
        line = self._follower.line
        # Until the ranks run, what is typed may be meant for a password prompt.
        return bool(
            self._reads_stdin
            and self._state.round
            and not self._state.is_pending
            and line
            and line.wants_stdin
            and (not os.isatty(0) or in_foreground(0))
        )

    def _pass_stdin(self) -> None:
        assert self._follower.line
        try:
            data = os.read(0, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            if os.isatty(0):  # sent to the background just now
                return
            data = b""
        self._reads_stdin = bool(data)
        if data and os.isatty(0):
            self._printer.user_typed()
        # The end of a mere viewer's input is not the job's, and neither is a terminal that closes.
        if data or ((self._follower.owner or self._submitted) and os.isatty(0) == self._stdin_was_tty):
            self._follower.line.send_stdin(data)

    def _take_interrupts(self) -> None:
        # A script's `&` ignores SIGINT, so that Ctrl-C at its terminal spares us. With no terminal, it is meant for us.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN or not _has_controlling_terminal():
            signal.signal(signal.SIGINT, self._interrupt)

    def _take_signals(self) -> None:
        self._take_interrupts()
        signal.signal(
            signal.SIGTERM, lambda *_: self._follower.send({"type": "stop", "reason": "stopped", "grace": None})
        )
        for name in ("SIGUSR1", "SIGUSR2"):
            signal.signal(getattr(signal, name), self._forward)

    def _forward(self, number: int, frame: FrameType | None) -> None:
        self._follower.send({"type": "signal", "name": signal.Signals(number).name, "ranks": None})

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interrupts += 1
        self._follower.send({"type": "stop", "reason": "interrupted", "grace": 0 if self._interrupts > 1 else None})
        self._printer.muted = self._interrupts > 1  # a slow terminal may be minutes behind

    def _hang_up(self, number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        self._follower.detach()
        raise _HungUp


def _has_controlling_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True
