"""A client's line to a run's engine: starting or resuming it, sending it commands, and hearing of news."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, cast

from clusterdash import spawn
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job.connection import via_host, via_settings
from clusterdash.job.model import Job
from clusterdash.job.slurm import restart_count
from clusterdash.protocol import wire
from clusterdash.runs import directory, mirror
from clusterdash.runs.directory import Run

if TYPE_CHECKING:
    from clusterdash.protocol.control import Answer, Command, Prompt, Update

_CREDENTIALS = ("SSH_AUTH_SOCK", "KRB5CCNAME")
# A forked child that kept an owner's socket open would hide the owner's death from the engine.
_open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: [sock.close() for sock in _open_sockets])  # type: ignore[func-returns-value]


class Control:
    def __init__(self, run: Run, sock: socket.socket, engine: int | None = None) -> None:
        self.run = run
        self.connected = True
        self.job: Job | None = None  # if we launched it
        self.prompts: list[Prompt] = []  # a login's questions, each to be answered by a "prompt_answer"
        self.wants_stdin, self.stdin_ended = True, False
        self.trouble, self.offline = "", False  # why a mirror is not up to date
        self._socket, self._engine = sock, engine
        self._decoder = wire.Decoder()
        self._outgoing: list[bytes] = []
        self._sending = False
        self.answer: Answer | None = None
        _open_sockets.add(sock)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, command: Command, *, wants_answer: bool = False) -> None:
        """May be called from a signal handler: a message that interrupts another is sent after it."""
        self._outgoing.append(wire.message_frame({**command, "wants_answer": wants_answer}))
        while self._outgoing and not self._sending:
            self._sending = True
            try:
                with contextlib.suppress(OSError):
                    self._socket.sendall(self._outgoing.pop(0))
            finally:
                self._sending = False

    def send_stdin(self, data: bytes, ranks: list[int] | None = None, echo: bool = False) -> None:
        self.wants_stdin, self.stdin_ended = False, not data
        self.send({"type": "stdin", "data": data, "ranks": ranks, "echo": echo})

    def ask(self, command: Command) -> Answer:
        """Send a command, and wait for its answer. Raises InputError if the engine refuses."""
        self.answer = None
        self.send(command, wants_answer=True)
        while self.connected and not self.answer:
            self.receive()
        if not self.answer:
            raise ClusterdashError("the run ended before it could answer.")
        if refusal := self.answer.get("refusal"):
            raise InputError(refusal)
        return self.answer

    def is_answered(self) -> bool:
        """Wait until the engine says something or ends."""
        try:
            self.connected = bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError:
            self.connected = False
        return self.connected

    def receive(self) -> None:
        """Take in what the engine said. Blocks until there is something, or the engine has gone."""
        try:
            data = self._socket.recv(1 << 16)
        except OSError:
            data = b""
        self.connected = bool(data)
        for _, _, body in self._decoder.feed(data):
            message = cast("Update", wire.read_message(body))
            if message["type"] == "more_stdin":
                self.wants_stdin = True
            elif message["type"] == "prompt":
                self.prompts.append(message)
            elif message["type"] == "answer":
                self.answer = message
            elif message["type"] == "trouble":
                self.trouble, self.offline = message["text"], message["offline"]
            elif message["type"] == "events":  # the disk had no room for them
                self.run.unwritten_events += message["data"].splitlines()

    def close(self) -> None:
        self._socket.close()
        if self._engine and not self.connected:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._engine, 0)
            self._engine = None


def launch(job: Job, log_dir: str | None, *, owner: bool, files: Mapping[str, bytes] | None = None) -> Control:
    """Start a job in the background. If its owner vanishes without detaching, the engine stops it."""
    run = _before_requeue(job, log_dir) or directory.create(log_dir)
    if job.via:
        mirror.save(run.path, mirror.Source(via_host(job), via_settings(job)))
    elif job.submits:
        from clusterdash.runs.slurm.submit import submit

        spawn.dismiss()
        submit(directory.Run(run.path), job)
        control = _through_slurm(run)
        control.job = job
        return control
    return launch_in(run, job, owner=owner and not job.submits, files=files)


def _before_requeue(job: Job, log_dir: str | None) -> Run | None:
    restarts = restart_count(os.environ)
    if not (job.slurm_job and restarts) or job.submits:
        return None
    from clusterdash.runs.slurm import record

    if not (run := record.earlier_run(job, restarts, os.environ.get("SLURM_CLUSTER_NAME", ""), log_dir)):
        return None
    record.reopen(run)
    return Run(run.path)


def _through_slurm(run: Run) -> Control:
    from clusterdash.runs.slurm.line import open_line

    return Control(run, open_line(run.path))


def stop_when_we_end(run: Run) -> Callable[[], None]:
    """For a run that no client can own, such as Slurm's job. Returns what to call once the run has ended."""
    import subprocess

    ours, theirs = socket.socketpair()
    _open_sockets.add(ours)
    with theirs:
        guard = subprocess.Popen(
            ["/bin/sh", "-c", 'read line || exec "$@"', "sh", sys.executable, "-m", "clusterdash", "stop", run.path],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.path.dirname(os.path.dirname(spawn.__file__)),  # where -m finds this copy of us
            start_new_session=True,
        )

    def release() -> None:
        with ours, contextlib.suppress(OSError):
            ours.sendall(b"\n")
        guard.wait()

    return release


def launch_in(run: Run, job: Job, *, owner: bool, files: Mapping[str, bytes] | None = None) -> Control:
    control = _start_engine(run)
    control.job = job = job._replace(salt=os.urandom(16).hex())
    for name, content in (files or {}).items():
        for offset in range(0, len(content), wire.FILE_PIECE):
            control.send({"type": "file", "name": name, "data": content[offset : offset + wire.FILE_PIECE]})
    control.send({"type": "launch", "job": job.to_json(), "owner": owner})
    return control


def connect(run: Run) -> Control | None:
    """The run's engine, if it is alive and on this machine."""
    if run.is_mirror or (now := directory.load(run.path)).is_behind_slurm:
        return connect_or_resume(run)
    sock = _dial(now)
    return Control(run, sock) if sock else None


def command(run: Run) -> Control | None:
    """A line for those who must steer the run, not only watch it. None if it has ended."""
    if not run.is_local and not run.is_behind_slurm and not run.state.finished:
        raise ClusterdashError(f"run {run.state.id} is controlled from {run.state.created.machine}. Log in there.")
    return None if run.state.finished else connect_or_resume(run)


def connect_or_resume(run: Run, job: Job | None = None) -> Control | None:
    """The run's engine, started again if it has died. None if the run has finished, or is another machine's.

    For a mirror, the process that keeps it up to date stands in for the engine, until the mirror is complete.
    """
    for _ in range(100):
        alive = run.engine_is_alive()
        now = directory.load(run.path)  # a copy: the caller's own reading must miss no event
        source = mirror.source_of(run.path)
        if now.is_behind_slurm and not now.state.finished:
            return _through_slurm(run) if os.stat(run.path).st_uid == os.getuid() else None
        if source.complete if source else now.state.finished or now.state.is_pending or not now.is_local:
            return None
        if not alive:
            control = _start_engine(run)
            control.send({"type": "resume", "job": job.to_json() if job else None, "owner": False})
            if control.is_answered() or not run.engine_is_alive():
                return control
            control.close()  # another client's engine was quicker
        elif sock := _dial(now):
            control = Control(run, sock)
            control.send(
                {
                    "type": "retry",
                    "credentials": {name: os.environ[name] for name in _CREDENTIALS if name in os.environ},
                }
            )
            return control
        time.sleep(0.1)
    raise ClusterdashError(f"the run's engine does not answer. See {run.engine_log_path}")


def _dial(run: Run) -> socket.socket | None:
    engine = mirror.source_of(run.path) or run.state.engine
    if not engine or not run.is_local:
        return None
    sock = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        if os.stat(engine.socket).st_uid == os.getuid():
            sock.connect(engine.socket)
            return sock
    sock.close()
    return None


def _start_engine(run: Run) -> Control:
    pid, line = spawn.take()
    control = Control(run, socket.socket(fileno=line), pid)
    control.send({"type": "run", "path": run.path})
    return control
