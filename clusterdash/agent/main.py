"""The agent: one process a host, which carries out the engine's requests and outlives its connection."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import sys
import time

from clusterdash.agent import door, facts, network, processes, telemetry, wire
from clusterdash.agent.attempt import Attempt
from clusterdash.agent.channel import Channel
from clusterdash.agent.loop import Loop
from clusterdash.agent.outbox import Outbox
from clusterdash.agent.rank import PIPE_SIZE, environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.agent.forker import Forker
    from clusterdash.agent.sentry import Sentry
    from clusterdash.agent.sync import Copy

    Reply = Callable[..., None]

_WAIT_IDLE = 60.0  # for an absent engine, with nothing of the user's to hand over
_WAIT_CUT_OFF = 3600.0  # the job has gone on without this host
_WAIT_WITH_RESULTS = 72 * 3600.0  # a laptop may stay shut for a weekend
_GATHER = 0.002


class Agent:
    def __init__(self, settings: wire.Message, directory: str) -> None:
        self._settings, self._directory = settings, directory
        self._loop = Loop()
        self._outbox = Outbox(directory)
        self._channel = Channel(self._loop, self._outbox, self._on_request)
        self._ports = network.PortKeeper()
        self._beacon: network.Listener | None = None
        self._attempt: Attempt | None = None
        self._sampler: telemetry.Sampler | None = None
        self._forker: Forker | None = None
        self._sentry: Sentry | None = None
        self._copy: Copy | None = None
        self._tied_to = int(os.environ.get("CLUSTERDASH_TIED_TO", 0))  # a process that holds the host for us
        self._keepsake = ""
        self._last_request = 0
        self._dismissed = False  # no engine will want what is left
        self._done = False
        self._listening = True
        self._bytes_read = 0
        self._read_at = 0.0

    def run(self) -> None:
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, lambda: self._terminated(self._settings["signalled_together"]))
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        door.serve(self._loop, self._directory, self._on_visit)
        self._channel.connect(os.dup(0), os.dup(1), self._welcome(), None)
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        self._loop.later(self._settings["heartbeat"], self._tick)
        while not self._done:
            if self._sentry:
                self._sentry.follow_attempt()
            self._channel.flush()
            self._pace_output()
            self._loop.turn()
        self._channel.say_farewell()

    def _welcome(self) -> wire.Message:
        return {
            "type": "welcome",
            "clock": time.monotonic(),
            "directory": self._directory,
            "attempt": self._attempt.number if self._attempt else None,
            "keepsake": self._keepsake,
        }

    def _pace_output(self) -> None:
        if not self._attempt:
            return
        ranks = self._attempt.ranks.values()
        if self._listening == self._outbox.congested:
            self._listening = not self._listening
            for rank in ranks:
                rank.listen(self._listening)
        # A lone line goes out at once. In a stream of small writes, letting them pile up saves most wake-ups.
        total = sum(rank.bytes_read for rank in ranks)
        fresh, self._bytes_read = total - self._bytes_read, total
        if fresh:
            if fresh < PIPE_SIZE // 4 and time.monotonic() - self._read_at < _GATHER:
                time.sleep(_GATHER)
            self._read_at = time.monotonic()

    def _beat(self) -> None:
        sample = self._sampler and self._sampler.take()
        self._channel.beat({"sample": sample, **(self._sentry.news() if self._sentry else {"report": {}, "round": -1})})

    def _tick(self) -> None:
        self._loop.later(self._settings["heartbeat"], self._tick)
        self._beat()
        alone_for, limit = time.monotonic() - self._channel.heard_at, self._settings["unattended_timeout"]
        watch = self._sentry.watch if self._sentry else None
        unattended_for = min(alone_for, watch.engine_age(time.monotonic())) if watch else alone_for  # peers may hear it
        if (limit is not None and unattended_for > limit) or (self._tied_to and not processes.exists(self._tied_to)):
            self._terminated()
        if self._attempt and not self._attempt.ended and (self._attempt.running or self._attempt.stopping):
            return
        if self._dismissed or (not self._last_request and not self._channel.connected):
            self._done = self._outbox.empty or not self._channel.connected or alone_for > 5
        else:
            cut_off = watch and watch.must_kill
            self._done = alone_for > (_WAIT_CUT_OFF if cut_off else _WAIT_WITH_RESULTS if self._attempt else _WAIT_IDLE)

    def _terminated(self, ranks_too: bool = False) -> None:
        self._dismissed = True
        if self._attempt:
            self._attempt.stop(self._attempt.grace, ranks_too)

    def _reap(self) -> None:
        for pid, status in processes.reap():
            self._loop.exited(pid, status)

    def _on_visit(self, visitor: socket.socket, message: wire.Message, fds: list[int]) -> None:
        if message["type"] == "connection":
            self._channel.connect(fds[0], fds[1], self._welcome(), visitor)
        elif self._attempt:
            self._attempt.visited(visitor, message)

    def _on_request(self, request: wire.Message) -> None:
        # Ids rise with the engine's epoch, so this drops both resent requests and a replaced engine's.
        if request["id"] <= self._last_request:
            return
        self._last_request = request["id"]

        def reply(result: object = None, error: str | None = None) -> None:
            self._outbox.message({"type": "reply", "id": request["id"], "result": result, "error": error})

        try:
            getattr(self, "_do_" + request["type"])(request, reply)
        except OSError as error:
            reply(error=str(error))

    def _do_inspect(self, request: wire.Message, reply: Reply) -> None:
        self._keepsake = request["keepsake"]
        found = facts.inspect(request)
        if request["beacon"]:
            from clusterdash.agent.sentry import Sentry

            if self._beacon:
                self._beacon.close()
            self._beacon = network.beacon(self._loop, request["beacon"])
            self._sentry = self._sentry or Sentry(
                self._loop, self._channel, self._outbox, lambda: self._attempt, self._beat
            )
        reply(
            {
                **found,
                "beacon_port": self._beacon and self._beacon.port,
                "gossip_port": self._sentry and self._sentry.port,
            }
        )

    def _do_watch(self, request: wire.Message, reply: Reply) -> None:
        assert self._sentry
        self._sentry.begin(request, reply)

    def _do_arm(self, request: wire.Message, reply: Reply) -> None:
        if self._sentry and self._sentry.watch:
            self._sentry.watch.armed = request["fenced"]
        reply()

    def _do_forget(self, request: wire.Message, reply: Reply) -> None:
        if self._sentry and self._sentry.watch:
            self._sentry.watch.forget(request["name"])
        reply()

    def _do_count_gpus(self, request: wire.Message, reply: Reply) -> None:
        self._loop.in_thread(lambda: telemetry.count_gpus(request["data"]), reply)

    def _do_sample(self, request: wire.Message, reply: Reply) -> None:
        self._sampler = self._sampler or telemetry.Sampler(request["data"], self._rank_pids)
        reply()

    def _rank_pids(self) -> dict[int, int]:
        return {rank.pid: rank.number for rank in self._attempt.running} if self._attempt else {}

    def _do_probe(self, request: wire.Message, reply: Reply) -> None:
        network.Probe(self._loop, request["targets"], request["timeout"], reply)

    def _do_reserve_ports(self, request: wire.Message, reply: Reply) -> None:
        reply(self._ports.reserve(request["wanted"]))

    def _do_write_file(self, request: wire.Message, reply: Reply) -> None:
        path = os.path.join(self._directory, request["name"])
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab" if request["offset"] else "wb") as file:
            file.write(request["data"])
        reply()

    def _do_start(self, request: wire.Message, reply: Reply) -> None:
        self._listening, self._bytes_read = True, 0
        processes.allow_open_files(64 + 8 * len(request["ranks"]))
        service = request["service"]
        kind = __import__(f"clusterdash.agent.{service['name']}", fromlist=["ATTEMPT"]).ATTEMPT if service else Attempt
        attempt = self._attempt = kind(self._loop, self._outbox, self._settings["tag"], self._directory, request)
        attempt.forker = self._forker
        try:
            attempt.start()
        except OSError as error:
            for rank in attempt.ranks.values():
                if not rank.pid:
                    rank.never_started(1, f"clusterdash: cannot start the rank: {error}")
            attempt.stop(attempt.grace)
        reply()

    def _do_stacks(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.stacks import gather

        attempt = self._attempt
        if not attempt or not attempt.order["data"]:
            reply({rank.number: {"note": "started with --no-stacks"} for rank in (attempt.running if attempt else ())})
            return
        prefixes = {rank.number: attempt.stack_prefix(rank) for rank in attempt.running}
        pids = {rank.number: rank.pid for rank in attempt.running}
        self._loop.in_thread(lambda: gather(prefixes, pids), reply)

    def _do_checkup(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.checkup import examine

        self._loop.in_thread(lambda: examine(request), reply)

    def _do_time(self, request: wire.Message, reply: Reply) -> None:
        reply(time.time())

    def _do_sync_find(self, request: wire.Message, reply: Reply) -> None:
        """The directory to run in, if nothing has to be sent."""
        if os.path.isdir(request["cwd"]) and facts.directory_identity(request["cwd"]) == request["identity"]:
            reply(request["cwd"])
        else:
            reply(self._copy.directory if self._copy and self._copy.ready else None)

    def _do_sync_plan(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.sync import Copy

        if self._copy:
            self._copy.close()
            self._copy = None
        self._copy = Copy(request["project"], json.loads(request["data"]))
        self._loop.in_thread(self._copy.plan, reply)

    def _do_sync_put(self, request: wire.Message, reply: Reply) -> None:
        assert self._copy
        self._copy.put(request["pieces"], request["data"])
        reply()

    def _do_sync_finish(self, request: wire.Message, reply: Reply) -> None:
        assert self._copy
        self._copy.finish()
        reply()

    def _do_relay(self, request: wire.Message, reply: Reply) -> None:
        if self._attempt and self._attempt.number == request["attempt"]:
            self._attempt.relayed(request["message"])
        reply()

    def _do_preload(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.forker import Forker

        if self._forker:
            reply()
        else:
            self._forker = Forker(self._loop, request, self._environment(request["plan"]), reply)

    def _do_meet(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.meeting import meet

        self._loop.in_thread(lambda: meet(request), reply)

    def _do_shell(self, request: wire.Message, reply: Reply) -> None:
        env = {**os.environ, "PATH": request["path"], processes.TAG_VARIABLE: self._settings["tag"]}
        processes.run(self._loop, ["/bin/sh", "-c", request["script"]], env, "/", lambda *result: reply(result))

    def _do_set_up(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.setup import set_up

        if self._keepsake:  # an earlier engine had it done
            reply()
        else:
            set_up(self._loop, request, self._settings["tag"], reply)

    def _environment(self, plan: wire.Message) -> dict[str, str]:
        return {**environment(plan, dict(os.environ)), processes.TAG_VARIABLE: self._settings["tag"]}

    def _do_stdin(self, request: wire.Message, reply: Reply) -> None:
        if self._attempt:
            self._attempt.stdin.feed(request["data"], request["ranks"], reply)
        else:
            reply()

    def _do_signal(self, request: wire.Message, reply: Reply) -> None:
        if self._attempt:
            self._attempt.signal(getattr(signal, request["name"]), request["ranks"])  # numbers differ by system
        reply()

    def _do_stop(self, request: wire.Message, reply: Reply) -> None:
        if self._attempt and self._attempt.number == request["attempt"] and not self._attempt.ended:
            self._attempt.stop(request["grace"])
            if request["all_exited"]:
                self._attempt.release()
        else:
            self._outbox.message({"type": "ended", "attempt": request["attempt"], "survivors": []})
        reply()

    def _do_quit(self, request: wire.Message, reply: Reply) -> None:
        self._done = self._dismissed = True  # `main` kills whatever is left


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    with contextlib.suppress(OSError):
        os.setsid()  # what ends the connection's process group must not end us
    if (settings["returning"] or door.find_directory(settings["tag"])) and _return_to_agent(settings["tag"]):
        pass
    elif settings["returning"]:
        os.write(1, wire.message_frame({"type": "no_agent"}))
    else:
        try:
            directory = door.make_directory(settings["tag"])
        except OSError as error:
            sys.exit(str(error))
        try:
            Agent(settings, directory).run()
        finally:
            if processes.has_children():
                _kill_all(settings["tag"])
            door.remove_directory(directory)
    os._exit(0)  # nothing to flush, and tearing the interpreter down takes longer than all else


def _return_to_agent(tag: str) -> bool:
    """Hand this connection's streams to the running agent. If it has died, clear up after it."""
    directory = door.find_directory(tag)
    if directory:
        with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
            door.knock(directory, {"type": "connection"}, [0, 1]).recv(1)
            return True
    _kill_all(tag)
    if directory:
        door.remove_directory(directory)
    return False


def _kill_all(tag: str) -> None:
    for _ in range(200):
        left = processes.belonging_to(tag, [os.getpid()])
        if not left:
            return
        for pid in left:
            processes.send(pid, signal.SIGKILL)
        time.sleep(0.01)
