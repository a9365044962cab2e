"""The engine process. Its stdin is a socket to the client that started it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import resource
import signal
import socket
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from clusterdash.engine import commands
from clusterdash.engine.answers import Answers
from clusterdash.engine.clients import Client, Clients
from clusterdash.engine.journal import Journal
from clusterdash.engine.supervisor import Supervisor
from clusterdash.errors import ClusterdashError
from clusterdash.job.model import Job
from clusterdash.protocol import VERSION
from clusterdash.runs import events, lock
from clusterdash.runs.directory import Run
from clusterdash.runs.store.created import created
from clusterdash.runs.store.recorder import Recorder
from clusterdash.system import directories, sockets

_UNSEEN_ENGINES = 1000  # that the other host may have started since we last heard of it
_WANTED_FILES = 10240  # the most that macOS allows


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    first = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED_FILES:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_WANTED_FILES if hard < 0 else min(hard, _WANTED_FILES), hard))
    asyncio.run(_run(first))


async def _run(first: socket.socket) -> None:
    client = Client(first)
    if not (place := await client.receive()) or place["type"] != "run":
        return
    run = Run(os.path.abspath(place["path"]))
    os.dup2(os.open(run.engine_log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
    pieces: dict[str, list[bytes]] = {}
    while (order := await client.receive()) and order["type"] == "file":
        pieces.setdefault(order["name"], []).append(order["data"])
    if not order or (order["type"] != "launch" and order["type"] != "resume"):
        return
    directory = directories.make_directory(tag := os.urandom(8).hex())
    home, socket_path = directories.Home(tag, directory), os.path.join(directory, sockets.SOCKET_NAME)
    locked = lock.take(run.lock_path, socket_path)
    run.refresh()
    if not locked or (run.state.finished and not run.is_mirror):
        directories.remove_directory(directory)
        return
    job = Job.from_json(order["job"]) if order["job"] else None
    files = {name: b"".join(pieces.pop(name)) for name in list(pieces)}
    clients, first_events = Clients(client, order.get("owner", False), home), None
    if order["type"] == "resume":
        client.send({"type": "news"})  # so it knows that we are the one who got the lock
    if run.is_mirror:
        from clusterdash.engine.via.mirror import Mirror

        if (first_events := await Mirror(run, clients, job, files).run(socket_path)) is None:
            directories.remove_directory(directory)
            os._exit(0)
    elif run.state.engine:
        directories.remove_directory(os.path.dirname(run.state.engine.socket))
    if job and job.slurm_job:
        from clusterdash.runs.slurm.record import turn

        with turn(run):
            run.refresh()
            journal = open_journal(run, job, socket_path, first_events)
    else:
        journal = open_journal(run, job, socket_path, first_events)
    with contextlib.suppress(OSError):
        os.chdir(run.state.job.launched_in)
    journal.recorder.on_change = clients.announce
    clients.announce()
    supervisor = Supervisor(journal, job, files, clients.prompt)
    _take_signals(supervisor)
    _catch_bugs(supervisor, run)
    clients.serve(Answers(journal, supervisor))
    try:
        if run.state.job.via and not run.state.job.submits:
            from clusterdash.engine.via.standby import supervise

            outcome = await supervise(journal, supervisor)
        else:
            outcome = await supervisor.run()
    except Exception as bug:
        supervisor.bugs.in_engine(bug)
        os._exit(1)
    directories.remove_directory(directory)
    if run.state.is_pending:  # the run goes on when Slurm starts its job again
        os._exit(0)
    journal.recorder.finish(outcome)
    if unwritten := journal.recorder.unwritten:
        clients.broadcast({"type": "events", "data": unwritten + events.encode(run.state.updated_at, outcome)})
    os._exit(0)  # clients take the closing of their sockets to mean that all is gone


def open_journal(
    run: Run, job: Job | None, socket_path: str, takeover: Sequence[events.Event] | None = None
) -> Journal:
    """Begin the run's event log, or go on with it as its next engine. A `takeover` from another host brings events."""
    journal = Journal(Recorder(run))
    if job and not run.state.id:
        journal.record(created(run, job))
    if job and job.slurm_job:
        from clusterdash.engine import slurm

        slurm.begin(journal, job)
    epoch = run.state.next_epoch + _UNSEEN_ENGINES * (takeover is not None)
    for event in (
        events.EngineStarted(epoch, os.getpid(), socket_path, VERSION, os.uname().nodename),
        *(takeover or ()),
    ):
        journal.record(event)
    return journal


def _take_signals(supervisor: Supervisor) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, supervisor.obey, partial(commands.stop, reason="stopped", grace=None))
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        loop.add_signal_handler(number, supervisor.obey, partial(commands.signal, name=number.name, ranks=None))


def _catch_bugs(supervisor: Supervisor, run: Run) -> None:
    """An exception in any task, callback or thread is reported. What it left undone is unknown, so we cannot go on."""
    loop = asyncio.get_running_loop()

    def on_bug(bug: BaseException) -> None:
        supervisor.bugs.in_engine(bug)
        if run.state.rounds:
            os._exit(1)  # which leaves the ranks running, for the next engine to take over
        supervisor.fail(ClusterdashError("no rank was started."))

    def in_loop(_: object, context: Mapping[str, Any]) -> None:
        if "task" in context or "transport" in context or "exception" not in context:
            loop.default_exception_handler(dict(context))  # asyncio's remarks on a connection, which its user handles
        else:
            on_bug(context["exception"])

    loop.set_exception_handler(in_loop)
    threading.excepthook = lambda hook: hook.exc_value and loop.call_soon_threadsafe(on_bug, hook.exc_value)
