"""The agent: one process a host, which carries out the engine's requests and outlives its connection."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys
import time

from clusterdash.agent.core import watchdog
from clusterdash.agent.core.channel import Channel
from clusterdash.agent.core.handlers import Handlers
from clusterdash.agent.core.loop import PIPE_SIZE, READ, Loop
from clusterdash.agent.core.outbox import Outbox
from clusterdash.agent.core.replies import BugSender, Replier
from clusterdash.agent.probes.login import log_in, log_out
from clusterdash.agent.ranks.round import Round
from clusterdash.errors import HostError
from clusterdash.protocol import VERSION, wire
from clusterdash.system import directories, pod, processes, sockets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol import orders, reports

_WAIT_IDLE = 60.0  # for an absent engine, with nothing of the user's to hand over
_WAIT_CUT_OFF = 3600.0  # the job has gone on without this host
_WAIT_WITH_RESULTS = 72 * 3600.0  # a laptop may stay shut for a weekend
_HEARD_LATELY = 3.0
_GATHER = 0.002
_DIRECTORY_COMES_BACK = 3.0


class Agent:
    def __init__(self, settings: orders.Settings, directory: str, guard: watchdog.Watchdog) -> None:
        self._settings, self._directory = settings, directory
        self._trouble = log_in() if settings["log_in"] else ""
        self._home = directories.Home(settings["tag"], directory)
        self._outbox = Outbox(directory)
        self._bugs = BugSender(self._outbox)
        self._loop = Loop(self._bugs.report)
        self._channel = Channel(self._loop, self._outbox, self._on_request)
        self._host = Handlers(self._loop, self._channel, self._outbox, guard, settings["tag"], directory, self._beat)
        self._tied_to = int(os.environ.get("CLUSTERDASH_TIED_TO", 0))  # a process that holds the host for us
        self._pod = pod.FirstProcess()
        self._ranks_ran_at = time.monotonic()
        self._last_request = self._last_early_request = 0
        self._dismissed = False  # no engine will want what is left
        self._cleaning_up = False  # a wrapper is
        self._done = False
        self._paced: Round | None = None
        self._bytes_read = 0
        self._read_at = 0.0

    def run(self, early_requests: list[wire.Message]) -> None:
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, lambda: self._terminated(by_signal=True))
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        self._loop.watch(self._home.server.fileno(), READ, self._accept)
        self._channel.connect(os.dup(0), os.dup(1), self._welcome(), None)
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        self._loop.later(self._settings["heartbeat"], self._tick)
        if self._trouble:
            self._outbox.message({"type": "notice", "text": self._trouble})
        self._channel.flush()  # the welcome must not wait for a slow file system
        for request in early_requests:
            self._on_request(request)
        self._last_early_request = self._last_request
        while not self._done:
            for chore in (self._tell_neighbours, self._channel.flush, self._pace_output):
                self._loop.call(chore)
            self._loop.turn()
        self._channel.say_farewell()

    def leave_files(self) -> None:
        if self._host.synced:
            with contextlib.suppress(OSError, HostError):  # a later run will put away what is left
                self._host.synced.close()

    def _welcome(self) -> reports.Welcome:
        return {
            "type": "welcome",
            "protocol": VERSION,
            "clock": time.monotonic(),
            "directory": self._directory,
            "attempt": self._host.round.attempt if self._host.round else None,
            "private_part": self._host.private_part,
            "unstarted_stage": self._host.stages.unstarted_stage if self._host.stages else None,
            "output_stored": self._outbox.output_lane.acknowledged,
            "output_owed": self._outbox.output_lane.sequence,
        }

    def _tell_neighbours(self) -> None:
        if self._host.pinger:
            self._host.pinger.follow_round()

    def _pace_output(self) -> None:
        if not self._host.round:
            return
        ranks = self._host.round.ranks.values()
        if self._paced is not self._host.round:
            self._paced, self._bytes_read = self._host.round, 0
        # A lone line goes out at once. In a stream of small writes, letting them pile up saves most wake-ups.
        total = sum(sum(rank.written) for rank in ranks)
        fresh, self._bytes_read = total - self._bytes_read, total
        if fresh:
            if fresh < PIPE_SIZE // 4 and time.monotonic() - self._read_at < _GATHER:
                time.sleep(_GATHER)
            self._read_at = time.monotonic()

    def _beat(self) -> None:
        sampler, pinger = self._host.sampler, self._host.pinger
        report, number = (pinger.report, pinger.watch.round) if pinger and pinger.watch else ({}, -1)
        sample = sampler.take() if sampler else None
        self._channel.beat(
            {
                "type": "heartbeat",
                "clock": time.monotonic(),
                "sample": sample,
                "report": report,
                "round": number,
                "paused": bool(pinger and pinger.paused),
                "backlog": list(self._outbox.backlog()),
            }
        )

    def _tick(self) -> None:
        if self._done:  # dismissed earlier in this turn of the loop
            return
        self._loop.later(self._settings["heartbeat"], self._tick)
        self._beat()
        self._keep_home()
        alone_for, limit = time.monotonic() - self._channel.heard_at, self._settings["unattended_timeout"]
        watch = self._host.pinger.watch if self._host.pinger else None
        unattended_for = min(alone_for, watch.engine_age(time.monotonic())) if watch else alone_for  # peers may hear it
        if (limit is not None and unattended_for > limit) or (self._tied_to and not processes.exists(self._tied_to)):
            self._terminated()
        if self._host.round and not self._host.round.ended and (self._host.round.running or self._host.round.stopping):
            self._ranks_ran_at = time.monotonic()
            self._pod.keep_pod(has_had_ranks=True)
            return
        if alone_for < _HEARD_LATELY:
            self._pod.keep_pod(has_had_ranks=bool(self._host.round))
        if self._dismissed and self._host.round and self._host.stages and self._host.stages.kept:
            self._cleaning_up = True
            order: orders.EndWrapper = {"failed": False, "grace": self._host.round.grace}
            self._host.stages.end(order, lambda: setattr(self, "_cleaning_up", False))
        if self._cleaning_up:
            return
        holds_nothing = self._last_request == self._last_early_request or self._host.surveyor
        if self._dismissed or (holds_nothing and not self._channel.connected):
            self._done = self._outbox.empty or not self._channel.connected or alone_for > 5
        elif watch and watch.must_kill:
            self._done = alone_for > _WAIT_CUT_OFF
        elif self._host.round:
            self._done = min(alone_for, time.monotonic() - self._ranks_ran_at) > _WAIT_WITH_RESULTS
        else:
            self._done = alone_for > _WAIT_IDLE

    def _keep_home(self) -> None:
        if old := self._home.restore():
            self._loop.close(old.detach())
            self._loop.watch(self._home.server.fileno(), READ, self._accept)
            self._host.restore_files()

    def _terminated(self, by_signal: bool = False) -> None:
        if not self._dismissed:
            self._outbox.message({"type": "leaving"})
        self._dismissed = True
        if self._host.round:
            self._host.round.stop(self._host.round.grace, by_signal)

    def _reap(self) -> None:
        for pid, status in processes.reap():
            self._loop.exited(pid, status)

    def _accept(self) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):
            visitor = self._home.server.accept()[0]
            visitor.settimeout(2)  # visitors are our own processes, and speak at once
            self._on_visit(visitor, *sockets.receive(visitor))

    def _on_visit(self, visitor: socket.socket, message: wire.Message, fds: list[int]) -> None:
        if (
            message["type"] == "connection"
            and message.get("epoch", float("inf")) < self._last_request >> wire.EPOCH_SHIFT
        ):
            for fd in fds:  # an engine that has been replaced
                os.close(fd)
        elif message["type"] == "connection":
            self._channel.connect(fds[0], fds[1], self._welcome(), visitor)
        elif message["type"] == "launcher":
            self._host.launcher_called(visitor, message, fds)  # type: ignore[arg-type]
        elif self._host.round:
            self._host.round.visited(visitor, message)

    def _on_request(self, request: wire.Message) -> None:
        # Ids rise with the engine's epoch, so this drops both resent requests and a replaced engine's.
        if request["id"] <= self._last_request:
            return
        self._last_request = request["id"]
        self._keep_home()
        if request["type"] == "start":
            self._pod.pass_on_eviction()
            self._pod.keep_pod(has_had_ranks=True)
        reply = Replier(self._outbox, self._bugs, request["id"])
        if request["type"] == "quit":
            self._done = True  # `main` kills whatever is left
        elif handler := getattr(self._host, "do_" + request["type"], None):
            try:
                handler(request, reply)
            except Exception as error:
                reply.fail(error)
        else:
            reply.unknown(request["type"])


def main(settings_json: str) -> None:
    settings, early_requests = json.loads(settings_json), json.loads(os.environ.pop(wire.EARLY_REQUESTS, "[]"))
    with contextlib.suppress(OSError):
        os.setsid()  # what ends the connection's process group must not end us
    if select.select([0], [], [], 0)[0] and not os.read(0, 1):
        return  # the engine has given up on this login, and may be trying another
    found = (settings["returning"] or directories.find_directory(settings["tag"])) and _return_to_agent(settings)
    if settings["returning"] and not found:
        os.write(1, wire.message_frame({"type": "no_agent"}))
    elif not found:
        try:
            directory = directories.make_directory(settings["tag"])
        except HostError as error:
            sys.exit(str(error))
        guard = watchdog.Watchdog(settings["tag"])
        guard.start()
        agent = None
        try:
            (agent := Agent(settings, directory, guard)).run(early_requests)
        finally:
            guard.await_start()
            if processes.has_children():
                watchdog.kill_all(settings["tag"], [os.getpid()])
            log_out()
            for path in {directory, directories.find_directory(settings["tag"]) or directory}:
                directories.remove_directory(path)
            guard.dismiss()
            sys.meta_path[0].save()  # type: ignore[attr-defined]  # loader.py
            if agent:
                agent.leave_files()
    os._exit(0)  # nothing to flush, and tearing the interpreter down takes longer than all else


def _return_to_agent(settings: orders.Settings) -> bool:
    """Hand this connection's streams to the running agent. If it has died, clear up after it."""
    tag, deadline = settings["tag"], time.monotonic() + _DIRECTORY_COMES_BACK
    while True:
        if directory := directories.find_directory(tag):
            with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
                sockets.call(directory, {"type": "connection", "epoch": settings["epoch"]}, [0, 1]).recv(1)
                return True
        if not watchdog.is_there(tag):
            break
        if time.monotonic() > deadline:
            sys.exit("its agent is running, but its directory in /tmp is gone")
        time.sleep(0.05)
    watchdog.kill_all(tag)
    if directory:
        directories.remove_directory(directory)
    return False
