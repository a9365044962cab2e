"""A started run, as the calling program holds it."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable

from clusterdash.api.result import Result, collect
from clusterdash.api.streams import PythonStreams
from clusterdash.console.lines import Style
from clusterdash.console.printer import Printer, Showing
from clusterdash.console.prompts import answer_prompts
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.runs.client.control import Control
from clusterdash.runs.client.follow import Follower


class Handle:
    """Made by `launch`. Leaving its `with` block stops whatever still runs."""

    def __init__(self, line: Control, showing: Showing, clean_up: Callable[[], None]) -> None:
        self._follower = Follower(line.run, line, resumes=True)
        self._follower.owner = True
        self._state, self._creator = line.run.state, os.getpid()
        self._printer = Printer(self._follower, showing, Style(), narrates=False, terminal=PythonStreams())
        self._clean_up = clean_up
        self._started, self._ended = threading.Event(), threading.Event()
        self._error: BaseException | None = None
        self._result: Result | None = None
        threading.Thread(target=self._follow, name="clusterdash", daemon=True).start()
        atexit.register(self._at_exit)

    @property
    def run_id(self) -> str:
        """For `clusterdash attach`, `logs` and `status`."""
        return os.path.basename(self._follower.run.path)

    def pids(self) -> dict[int, int]:
        """Each rank's process id on its host, in the latest round."""
        return {rank.rank: rank.pid for rank in self._state.ranks if rank.pid}

    def wait(self, timeout: float | None = None) -> Result | None:
        """The result once the run has ended; None after `timeout` seconds, with the ranks left running."""
        if not self._ended.wait(None if timeout is None or timeout < 0 else timeout):
            return None
        if self._error:
            raise self._error
        self._result = self._result or collect(self._follower.run)
        return self._result

    def close(self, grace: float | None = None) -> None:
        """Stop the ranks, and wait until they and all their descendants are gone."""
        try:
            while not self._ended.is_set():
                self._follower.send({"type": "stop", "reason": "stopped", "grace": grace})
                line = self._follower.line
                while not self._ended.wait(0.5) and self._follower.line is line:  # else a new engine must be told
                    pass
        except KeyboardInterrupt:
            self._follower.send({"type": "stop", "reason": "interrupted", "grace": 0})
            raise

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def wait_until_started(self) -> None:
        """Raises if no rank could be started."""
        self._started.wait()
        if self._error:
            raise self._error
        if (finished := self._state.finished) and not self._state.round:
            raise (InputError if finished.exit_status == 2 else ClusterdashError)(finished.error or finished.state)

    def _follow(self) -> None:
        try:
            with contextlib.closing(self._follower):
                while True:
                    more = self._follower.step(self._printer)
                    self._printer.flush()
                    if self._state.finished:
                        break
                    if self._state.is_under_way:
                        self._started.set()
                    answer_prompts(self._follower.line)
                    self._follower.wait(0 if more else None)
        except Exception as error:
            self._error = error
        finally:
            self._clean_up()
            atexit.unregister(self._at_exit)
            self._ended.set()
            self._started.set()

    def _at_exit(self) -> None:
        if os.getpid() == self._creator:
            self.close()
