"""The engine's side of --notify: it starts the sending process, and records what that reports."""

from __future__ import annotations

import asyncio
import json
import os
import time
from subprocess import PIPE

from clusterdash import spawn, tasks
from clusterdash.engine.journal import Journal
from clusterdash.engine.secrets import JobSecrets
from clusterdash.job.environment import NOTIFY_VARIABLE
from clusterdash.runs import events

_PREFIX = "--notify: "
_LAST_WAIT = 2.0  # after that, the process sends the last message without us


class Notifier:
    def __init__(self, journal: Journal, secrets: JobSecrets) -> None:
        self._journal, self._secrets = journal, secrets
        self._process: asyncio.subprocess.Process | None = None
        self._done_or_failed = asyncio.Event()
        self._starting = asyncio.Lock()
        tasks.spawn(self._start_once_known())

    async def finish(self, outcome: events.Finished) -> None:
        """Have the end sent. It is not recorded yet, so that a failure to send it still can be."""
        await self._start()
        if not self._process or not self._process.stdin:
            return
        self._done_or_failed.clear()
        self._process.stdin.write(self._journal.recorder.unwritten + events.encode(time.time(), outcome))
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._done_or_failed.wait(), _LAST_WAIT)
        except asyncio.TimeoutError:
            self._mention("the last message is still being sent")

    async def _start_once_known(self) -> None:
        await self._journal.until(lambda: self._secrets.job)
        await self._start()

    async def _start(self) -> None:
        """Unless it runs already."""
        job = self._secrets.job
        if not (receiver := job.notify if job else os.environ.get(NOTIFY_VARIABLE)):
            self._mention("no host has kept the URL or command, so nothing is sent when the run ends")
            return
        async with self._starting:
            if self._process and self._process.returncode is None:
                return
            try:
                argv = spawn.python_argv("clusterdash-notifier", "clusterdash.engine.notify.main")
                process = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, start_new_session=True)
            except OSError as error:
                self._process = None
                self._mention(f"cannot start a process: {error.strerror}")
                return
            assert process.stdin and process.stdout
            order = {"path": self._journal.run.path, "receiver": receiver, "secrets": self._secrets.scanner.values}
            process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process = process
            tasks.spawn(self._listen(process, process.stdout))

    async def _listen(self, process: asyncio.subprocess.Process, reports: asyncio.StreamReader) -> None:
        async for line in reports:
            match events.decode(line):
                case (_, events.Notified() as event):
                    self._journal.record(event)
                case (_, events.Notice(text=text)):
                    self._mention(text)
                    self._done_or_failed.set()
        if await process.wait():
            self._mention("the process that sends the messages has died, so only the end is sent")
        if process is self._process:
            self._done_or_failed.set()

    def _mention(self, trouble: str) -> None:
        """Only the first of a run."""
        if not any(text.startswith(_PREFIX) for text in self._journal.state.notices):
            self._journal.record(events.Notice(_PREFIX + trouble))
