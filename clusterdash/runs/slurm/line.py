"""What stands in for the engine of a Slurm job, for a client outside that job.

It is a thread of the client. It watches the run's files for news, and asks Slurm only while they stand still. Commands
reach the engine's socket through a job step, so they need no ssh and no open port.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import subprocess
import tempfile
import threading
import time

from clusterdash.errors import ClusterdashError
from clusterdash.protocol import wire
from clusterdash.runs import directory, telemetry
from clusterdash.runs.directory import EVENTS, INDEX, Run
from clusterdash.runs.slurm import record

_LOOK_EVERY, _LOOK_AT_FIRST, _AT_FIRST = 0.2, 0.015, 5.0  # at the files; at first is also when the job starts
_FIRST_PAUSE, _RUNNING_PAUSE, _LONGEST_PAUSE = 2.0, 6.0, 60.0  # before Slurm is asked
_STEP = ("--overlap", "--nodes=1", "--ntasks=1", "--gres=none", "--cpu-bind=none", "--mpi=none", "--chdir=/")
_RELAY = """\
import os, socket, sys, threading
engine = socket.socket(socket.AF_UNIX)
engine.connect(sys.argv[1])
def send():
    while data := os.read(0, 65536): engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
while data := engine.recv(65536): sys.stdout.buffer.write(data); sys.stdout.flush()
"""
_asked_at: dict[str, float] = {}  # by run, for all lines of this process


def open_line(path: str) -> socket.socket:
    ours, theirs = socket.socketpair()
    threading.Thread(target=_StandIn(path, theirs).serve, daemon=True).start()
    return ours


class _Step:
    """A line to the engine. It ends with its input."""

    def __init__(self, run: Run) -> None:
        job, self.engine = run.state.slurm, run.state.engine
        assert job and self.engine
        self.socket, theirs = socket.socketpair()
        self.decoder, self._errors = wire.Decoder(), tempfile.TemporaryFile()  # noqa: SIM115
        # We may be inside another job, whose variables srun would take as options.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "SRUN_"))}
        env.update({name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")})
        argv = ["srun", f"--jobid={job.id}", f"--nodelist={job.node}", "--job-name=clusterdash-command", *_STEP]
        argv += [job.python, "-I", "-S", "-c", _RELAY, self.engine.socket]
        with theirs:
            fd = theirs.fileno()
            self._process = subprocess.Popen(
                argv, stdin=fd, stdout=fd, stderr=self._errors, env=env, start_new_session=True
            )

    def close(self) -> str:
        """Returns srun's complaint."""
        self.socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()
        with self._errors:
            self._errors.seek(0)
            return "; ".join(self._errors.read().decode(errors="replace").strip().splitlines()[-2:])


class _StandIn:
    def __init__(self, path: str, client: socket.socket) -> None:
        self._run, self._client, self._decoder = Run(path), client, wire.Decoder()
        self._step: _Step | None = None
        self._held: list[wire.Message] = []  # input, until the job runs
        self._end_of_input: wire.Message | None = None
        self._owes_answer = self._wants_stop = self._cancelled = False
        self._sizes: list[int] = []
        self._began = self._quiet_since = time.monotonic()
        self._pause = _FIRST_PAUSE

    def serve(self) -> None:
        with self._client, contextlib.suppress(OSError, ClusterdashError):
            try:
                while self._look() and self._listen():
                    pass
            finally:
                if self._step:
                    self._step.close()

    def _look(self) -> bool:
        """False once the run has ended."""
        run, state, now = self._run, self._run.state, time.monotonic()
        if (sizes := [self._size(name) for name in (EVENTS, INDEX, telemetry.FILE)]) != self._sizes:
            engine, was_pending = state.engine, state.is_pending
            run.refresh()
            self._sizes, self._quiet_since = sizes, now
            if not self._cancelled and not (was_pending and state.is_pending):
                self._pause = _FIRST_PAUSE if state.is_pending else _RUNNING_PAUSE
            if state.engine != engine:
                self._began = now
                self._held += filter(None, [self._end_of_input])
            with contextlib.suppress(BlockingIOError):  # it has enough to wake up for
                self._client.send(wire.message_frame({"type": "news"}), socket.MSG_DONTWAIT)
        if state.finished:
            return False
        if state.is_pending and self._wants_stop and not self._cancelled:
            self._cancel()
        while self._held and state.live_round and not state.is_pending:
            self._pass_on(self._held.pop(0))
        if now > max(self._quiet_since, _asked_at.get(run.path, 0)) + self._pause:
            _asked_at[run.path], self._pause = now, min(2 * self._pause, _LONGEST_PAUSE)
            with contextlib.suppress(ClusterdashError):  # a controller that is away has ended nothing
                record.update([run.path])
        return True

    def _size(self, name: str) -> int:
        with contextlib.suppress(FileNotFoundError), open(self._run.open(name), "rb") as file:  # NFS looks on opening
            return os.fstat(file.fileno()).st_size
        return 0

    def _listen(self) -> bool:
        """False once the client has gone."""
        step, is_early = self._step, time.monotonic() < self._began + _AT_FIRST
        sockets = [self._client, *([step.socket] if step else [])]
        ready = select.select(sockets, [], [], _LOOK_AT_FIRST if is_early else _LOOK_EVERY)[0]
        if step and step.socket in ready:
            self._hear(step)
        if self._client not in ready:
            return True
        data = self._client.recv(1 << 18)
        for _, _, body in self._decoder.feed(data):
            self._take(wire.read_message(body))
        return bool(data)

    def _take(self, command: wire.Message) -> None:
        kind, state = command["type"], self._run.state
        self._owes_answer |= bool(command.get("wants_answer"))
        self._wants_stop |= kind == "stop"  # also if the job is requeued meanwhile
        if kind in ("own", "retry", "catch_up"):  # no client owns the job: a logout must not end it
            self._answer(None)
        elif kind == "stdin":
            self._held.append(command)
            self._end_of_input = self._end_of_input if command["data"] else command
        elif not state.is_pending:
            self._pass_on(command)
        elif kind == "stop":
            self._cancel()
        else:
            self._answer("the run's Slurm job has not started yet.")

    def _cancel(self) -> None:
        try:
            record.cancel(self._run)
        except ClusterdashError as error:
            self._wants_stop = False
            self._answer(str(error))
        else:
            self._cancelled, self._pause = True, 0.1
            self._answer(None)

    def _pass_on(self, command: wire.Message) -> None:
        if self._step and self._step.engine != self._run.state.engine:
            self._step.close()
            self._step = None
        try:
            self._step = self._step or _Step(self._run)
        except OSError as error:
            self._give_up(f"srun: {error.strerror}")
        else:
            with contextlib.suppress(OSError):  # `_hear` finds out why
                self._step.socket.sendall(wire.message_frame(command))

    def _hear(self, step: _Step) -> None:
        updates: list[wire.Message] | None = None
        with contextlib.suppress(OSError, wire.ProtocolError):
            if data := step.socket.recv(1 << 16):
                updates = [wire.read_message(body) for _, _, body in step.decoder.feed(data)]
        if updates is None:
            self._step = None
            self._give_up(step.close())
        for update in updates or ():
            self._owes_answer &= update["type"] != "answer"
            if update["type"] != "news":
                self._client.sendall(wire.message_frame(update))

    def _give_up(self, complaint: str) -> None:
        job = self._run.state.slurm
        assert job
        with contextlib.suppress(ClusterdashError):
            record.update([self._run.path])
        state = directory.load(self._run.path).state
        if not state.finished:
            why = f"the engine in Slurm job {job.id} does not answer ({complaint or 'it has gone'})."
            is_seen_to = self._wants_stop and (state.is_pending or state.stop_requested)
            self._answer(None if is_seen_to else f"{why} Try again, or end the job: scancel {job.id}")
            self._client.sendall(wire.message_frame({"type": "more_stdin"}))

    def _answer(self, refusal: str | None) -> None:
        if self._owes_answer:
            self._owes_answer = False
            self._client.sendall(wire.message_frame({"type": "answer", "refusal": refusal}))
