"""What a mirror talks to on the engine's host, for as long as its login lasts. It is a client of the engine."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import sys
import time
import zlib
from typing import TYPE_CHECKING, cast

from clusterdash.engine.via import batches, keeper
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.listeners import Listeners
from clusterdash.hosts.model import Host
from clusterdash.job.model import Job
from clusterdash.protocol import wire
from clusterdash.runs import code, directory, slurm
from clusterdash.runs.client import control
from clusterdash.runs.client.control import Control
from clusterdash.runs.directory import Run

if TYPE_CHECKING:
    from clusterdash.protocol.control import Command
    from clusterdash.protocol.via import Fetch

_SPEAK_EVERY = 1.0  # a mirror takes silence for a dead link
_PATIENCE = 30.0  # with a mirror that has gone without a word
_ENGINE_START = 10.0
_RUNS_LISTED = 100


def main(root: str) -> None:
    with contextlib.suppress(BrokenPipeError, ConnectionError):
        Gateway(os.path.join(root, "runs")).serve()


def _ask_slurm(paths: list[str]) -> None:
    with contextlib.suppress(ClusterdashError):  # they are then shown as they were last seen
        slurm.bring_up_to_date(paths)


class Gateway:
    """A message of type T goes to `_do_T`. What that returns is sent back."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._run, self._has_run = Run(root), False
        self._files: dict[str, bytes] = {}  # of a launch
        self._news: Control | None = None
        self._clients: dict[int, Control] = {}  # a line for each of the mirror's own
        self._fetch: Fetch | None = None
        self._spoke_at = self._started_at = -_ENGINE_START

    def serve(self) -> None:
        decoder, heard_at = wire.Decoder(), time.monotonic()
        self._send({"type": "hello"})
        while time.monotonic() < heard_at + _PATIENCE and not self._has_lost_its_run():
            lines = [*self._clients.values(), *filter(None, [self._news])]
            pause = _SPEAK_EVERY if self._news or not self._fetch else 0.03
            ready = select.select([sys.stdin, *lines], [], [], pause)[0]
            if sys.stdin in ready:
                if not (data := os.read(0, 1 << 20)):
                    return
                heard_at = time.monotonic()
                for _, _, body in decoder.feed(data):
                    self._take(wire.read_message(body))
                if time.monotonic() > self._spoke_at + _SPEAK_EVERY:  # during a long upload
                    self._send({"type": "alive"})
            self._listen([line for line in lines if line in ready])
            self._answer_fetch()

    def _has_lost_its_run(self) -> bool:
        """Someone has deleted it. The mirror learns that when it connects again."""
        had_it, self._has_run = self._has_run, os.path.exists(self._run.events_path)
        return had_it and not self._has_run

    def _take(self, message: wire.Message) -> None:
        try:
            if answer := getattr(self, "_do_" + message["type"])(message):
                self._send(answer)
        except (ClusterdashError, OSError) as error:
            self._send({"type": "refusal", "text": str(error)})

    def _send(self, message: wire.Message) -> None:
        sys.stdout.buffer.write(wire.message_frame(message))
        sys.stdout.buffer.flush()
        self._spoke_at = time.monotonic()

    def _paths(self) -> dict[str, str]:
        """Newest first, by id. Also of runs that were launched on this host itself."""
        own = [path for path in directory.paths(None) if not Run(path).is_mirror]
        return {
            os.path.basename(path): path
            for path in sorted([*own, *directory.paths(self._root)], key=os.path.basename, reverse=True)
        }

    def _do_list(self, message: wire.Message) -> wire.Message:
        """In a shared home, a live run may be another host's, which alone can command it."""
        _ask_slurm(list(self._paths().values()))
        ids = [
            name
            for at, (name, path) in enumerate(self._paths().items())
            if (
                at < _RUNS_LISTED or name == message["wanted"]
                if directory.has_finished(path)
                else (run := directory.load(path, ranks=False)).is_local or run.is_behind_slurm
            )
        ]
        return {"type": "runs", "ids": sorted(ids)}

    def _do_peek(self, message: wire.Message) -> wire.Message:
        """A run's events, without its output."""
        nothing = {"events": 0, "telemetry": time.time(), "records": None, "missing": None, "may_skip": False}
        return {**batches.pack(Run(self._paths()[message["id"]]), cast("Fetch", nothing))}

    def _do_delete(self, message: wire.Message) -> wire.Message:
        for name, path in self._paths().items():
            if name in message["ids"] and directory.has_finished(path):
                shutil.rmtree(path)
        code.Store(os.path.join(self._root, "any")).free_unused()
        return {"type": "deleted"}

    def _do_open(self, message: wire.Message) -> wire.Message:
        """Of a run that is to be launched, it says which of the contents with those digests are not here yet."""
        path = self._paths().get(message["id"])
        self._run = Run(path or os.path.join(self._root, os.path.basename(message["id"])))
        self._has_run = bool(path)
        _ask_slurm([self._run.path])
        listeners = Listeners.of_run(self._run.path)
        wanted = [] if path else code.Store(self._run.path).missing(message.get("digests", ()))
        keys = listeners.keys()[0] if listeners.exist() else None
        return {"type": "opened", "exists": bool(path), "keys": keys, "wanted": list(wanted)}

    def _do_file(self, message: wire.Message) -> None:
        """A piece of one, or of the content with that digest."""
        name = message["name"]
        self._files[name] = self._files.get(name, b"") + zlib.decompress(message["data"])
        if message["is_content"] and message["is_last"]:
            code.Store(self._run.path).put(name, self._files.pop(name))

    def _do_ping(self, message: wire.Message) -> wire.Message:
        return {"type": "pong"}

    def _do_launch(self, message: wire.Message) -> None:
        os.makedirs(self._run.path, mode=0o700, exist_ok=True)
        if manifest := self._files.pop(code.MANIFEST, None):
            with open(code.MANIFEST, "wb", opener=self._run.open) as file:
                file.write(manifest)
        if (job := Job.from_json(message["job"])).submits:
            self._submit(job)
        else:
            Listeners.of_run(self._run.path).create(message["keys"], message["engine_key"])
            keeper.start(self._run, job, self._files)
        self._files, self._started_at = {}, time.monotonic()

    def _submit(self, job: Job) -> None:
        from concurrent import futures

        from clusterdash.runs.slurm.submit import submit

        with futures.ThreadPoolExecutor() as pool:
            submitting = pool.submit(submit, Run(self._run.path), job)
            while futures.wait([submitting], _SPEAK_EVERY).not_done:  # a busy controller takes its time
                self._send({"type": "alive"})
        submitting.result()
        os.makedirs(Listeners.of_run(self._run.path).path, 0o700, exist_ok=True)  # keeps our program for the job

    def _do_listener(self, message: wire.Message) -> None:
        Listeners.of_run(self._run.path).note(Host.from_json(message["host"]), message["found"])

    def _do_taken_over(self, message: wire.Message) -> wire.Message:
        """The engine then steps down. One that has died is resumed for that, so that the run ends here too."""
        if (listeners := Listeners.of_run(self._run.path)).exist():
            listeners.note_taker(message["taker"])
            self._connect()
        return {"type": "noted"}

    def _do_fetch(self, message: wire.Message) -> None:
        self._fetch = cast("Fetch", message)

    def _do_hurry(self, message: wire.Message) -> None:
        _ask_slurm([self._run.path])
        if self._fetch:
            self._fetch["waits"] = False

    def _do_command(self, message: wire.Message) -> wire.Message | None:
        number, command = message["client"], {**message["command"]}
        deadline = time.monotonic() + _ENGINE_START
        self._run.refresh()
        in_reach = self._run.is_local or self._run.is_behind_slurm
        if (engine := self._run.state.engine) and not self._run.state.finished and not in_reach:
            text = f"this login led to {os.uname().nodename}, but the run's engine is on {engine.machine}."
            return {"type": "update", "client": number, "update": {"type": "answer", "refusal": text}}
        while (
            number not in self._clients and time.monotonic() < deadline and not directory.has_finished(self._run.path)
        ):
            if line := self._connect():
                self._clients[number] = line
            else:
                time.sleep(0.03)
        if number not in self._clients:
            refusal = None if command["type"] == "stop" else "the run's engine does not answer."
            return {"type": "update", "client": number, "update": {"type": "answer", "refusal": refusal}}
        if "data" in message:
            command["data"] = message["data"]
            self._clients[number].wants_stdin = False
        self._clients[number].send(cast("Command", command), wants_answer=command.get("wants_answer", False))
        return None

    def _do_left(self, message: wire.Message) -> None:
        if line := self._clients.pop(message["client"], None):
            line.close()

    def _connect(self) -> Control | None:
        """An engine that died with its keeper, as when this host restarted, is resumed."""
        run = self._run
        if directory.has_finished(run.path):
            with contextlib.suppress(OSError):
                os.rmdir(Listeners.of_run(run.path).path)  # an empty one was a Slurm job's
            return None
        if (directory.is_in_slurm(run.path) and directory.load(run.path).is_behind_slurm) or run.engine_is_alive():
            return control.connect(run)
        if time.monotonic() > self._started_at + _ENGINE_START and os.path.isdir(run.path):
            if not os.path.exists(run.events_path):
                raise InputError(f"its engine did not start. See {run.engine_log_path} there")
            keeper.start(run, None, {})
            self._started_at = time.monotonic()
        return None

    def _listen(self, ready: list[Control]) -> None:
        if self._news in ready and self._news:
            self._news.receive()
            self._news = self._news if self._news.connected else None
        for number, line in list(self._clients.items()):
            if line in ready:
                wanted, line.answer = line.wants_stdin, None
                line.receive()
                for update in (line.answer, {"type": "more_stdin"} if line.wants_stdin > wanted else None):
                    if update:
                        self._send({"type": "update", "client": number, "update": update})
                if not line.connected:
                    self._clients.pop(number).close()
                    self._send({"type": "dropped", "client": number})

    def _answer_fetch(self) -> None:
        if not (fetch := self._fetch):
            return
        if not self._news and fetch["waits"]:
            try:
                self._news = self._connect()
            except InputError as error:
                self._send({"type": "refusal", "text": str(error)})
        batch = batches.pack(self._run, fetch)
        if batch["data"] or not fetch["waits"] or time.monotonic() > self._spoke_at + _SPEAK_EVERY:
            self._fetch = None
            self._send({**batch})
