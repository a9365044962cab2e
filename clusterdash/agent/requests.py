"""All that the engine can ask of an agent. What few jobs need is imported only when it is asked for."""

from __future__ import annotations

import json
import os
import signal
import time

from clusterdash.agent import facts, network, processes, telemetry, wire
from clusterdash.agent.attempt import Attempt
from clusterdash.agent.channel import Channel
from clusterdash.agent.loop import Loop
from clusterdash.agent.outbox import Outbox
from clusterdash.agent.rank import environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.agent.forker import Forker
    from clusterdash.agent.sentry import Sentry
    from clusterdash.agent.sync import Copy

    Reply = Callable[..., None]


class Requests:
    """A request of type T goes to `do_T`, which replies now or later. An OSError becomes the reply."""

    def __init__(
        self, loop: Loop, channel: Channel, outbox: Outbox, tag: str, directory: str, beat: Callable[[], None]
    ) -> None:
        self._loop, self._channel, self._outbox, self._beat = loop, channel, outbox, beat
        self._tag, self._directory = tag, directory
        self.attempt: Attempt | None = None
        self.sampler: telemetry.Sampler | None = None
        self.sentry: Sentry | None = None
        self.keepsake = ""
        self._ports = network.PortKeeper()
        self._beacon: network.Listener | None = None
        self._forker: Forker | None = None
        self._copy: Copy | None = None

    def do_inspect(self, request: wire.Message, reply: Reply) -> None:
        self.keepsake = request["keepsake"]
        found = facts.inspect(request)
        if request["beacon"]:
            from clusterdash.agent.sentry import Sentry

            if self._beacon:
                self._beacon.close()
            self._beacon = network.beacon(self._loop, request["beacon"])
            self.sentry = self.sentry or Sentry(
                self._loop, self._channel, self._outbox, lambda: self.attempt, self._beat
            )
        reply(
            {
                **found,
                "beacon_port": self._beacon and self._beacon.port,
                "gossip_port": self.sentry and self.sentry.port,
            }
        )

    def do_watch(self, request: wire.Message, reply: Reply) -> None:
        assert self.sentry
        self.sentry.begin(request, reply)

    def do_arm(self, request: wire.Message, reply: Reply) -> None:
        if self.sentry:
            self.sentry.arm(request["fenced"])
        reply()

    def do_forget(self, request: wire.Message, reply: Reply) -> None:
        if self.sentry and self.sentry.watch:
            self.sentry.watch.forget(request["name"])
        reply()

    def do_count_gpus(self, request: wire.Message, reply: Reply) -> None:
        self._loop.in_thread(lambda: telemetry.count_gpus(request["data"]), reply)

    def do_sample(self, request: wire.Message, reply: Reply) -> None:
        self.sampler = self.sampler or telemetry.Sampler(request["data"], self._rank_pids)
        reply()

    def _rank_pids(self) -> dict[int, int]:
        return {rank.pid: rank.number for rank in self.attempt.running} if self.attempt else {}

    def do_probe(self, request: wire.Message, reply: Reply) -> None:
        network.Probe(self._loop, request["targets"], request["timeout"], reply)

    def do_reserve_ports(self, request: wire.Message, reply: Reply) -> None:
        reply(self._ports.reserve(request["wanted"]))

    def do_write_file(self, request: wire.Message, reply: Reply) -> None:
        path = os.path.join(self._directory, request["name"])
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab" if request["offset"] else "wb") as file:
            file.write(request["data"])
        reply()

    def do_start(self, request: wire.Message, reply: Reply) -> None:
        processes.allow_open_files(64 + 8 * len(request["ranks"]))
        service = request["service"]
        kind = __import__(f"clusterdash.agent.{service['name']}", fromlist=["ATTEMPT"]).ATTEMPT if service else Attempt
        attempt = self.attempt = kind(self._loop, self._outbox, self._tag, self._directory, request)
        attempt.forker = self._forker
        try:
            attempt.start()
        except OSError as error:
            for rank in attempt.ranks.values():
                if not rank.pid:
                    rank.never_started(1, f"clusterdash: cannot start the rank: {error}")
            attempt.stop(attempt.grace)
        reply()

    def do_stacks(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.stacks import gather

        attempt = self.attempt
        if not attempt or not attempt.order["data"]:
            reply({rank.number: {"note": "started with --no-stacks"} for rank in (attempt.running if attempt else ())})
            return
        prefixes = {rank.number: attempt.stack_prefix(rank) for rank in attempt.running}
        pids = {rank.number: rank.pid for rank in attempt.running}
        self._loop.in_thread(lambda: gather(prefixes, pids), reply)

    def do_checkup(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.checkup import examine

        self._loop.in_thread(lambda: examine(request), reply)

    def do_time(self, request: wire.Message, reply: Reply) -> None:
        reply(time.time())

    def do_sync_find(self, request: wire.Message, reply: Reply) -> None:
        """The directory to run in, if nothing has to be sent."""
        if os.path.isdir(request["cwd"]) and facts.directory_identity(request["cwd"]) == request["identity"]:
            reply(request["cwd"])
        else:
            reply(self._copy.directory if self._copy and self._copy.ready else None)

    def do_sync_plan(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.sync import Copy

        if self._copy:
            self._copy.close()
            self._copy = None
        self._copy = Copy(request["project"], json.loads(request["data"]))
        self._loop.in_thread(self._copy.plan, reply)

    def do_sync_put(self, request: wire.Message, reply: Reply) -> None:
        assert self._copy
        self._copy.put(request["pieces"], request["data"])
        reply()

    def do_sync_finish(self, request: wire.Message, reply: Reply) -> None:
        assert self._copy
        self._copy.finish()
        reply()

    def do_relay(self, request: wire.Message, reply: Reply) -> None:
        if self.attempt and self.attempt.number == request["attempt"]:
            self.attempt.relayed(request["message"])
        reply()

    def do_preload(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.forker import Forker

        if self._forker:
            reply()
        else:
            self._forker = Forker(self._loop, request, self._environment(request["plan"]), reply)

    def do_meet(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.meeting import meet

        self._loop.in_thread(lambda: meet(request), reply)

    def do_shell(self, request: wire.Message, reply: Reply) -> None:
        env = {**os.environ, "PATH": request["path"], processes.TAG_VARIABLE: self._tag}
        processes.run(self._loop, ["/bin/sh", "-c", request["script"]], env, "/", lambda *result: reply(result))

    def do_set_up(self, request: wire.Message, reply: Reply) -> None:
        from clusterdash.agent.setup import set_up

        if self.keepsake:  # an earlier engine had it done
            reply()
        else:
            set_up(self._loop, request, self._tag, reply)

    def _environment(self, plan: wire.Message) -> dict[str, str]:
        return {**environment(plan, dict(os.environ)), processes.TAG_VARIABLE: self._tag}

    def do_stdin(self, request: wire.Message, reply: Reply) -> None:
        if self.attempt:
            self.attempt.stdin.feed(request["data"], request["ranks"], reply)
        else:
            reply()

    def do_signal(self, request: wire.Message, reply: Reply) -> None:
        if self.attempt:
            self.attempt.signal(getattr(signal, request["name"]), request["ranks"])  # numbers differ by system
        reply()

    def do_stop(self, request: wire.Message, reply: Reply) -> None:
        if self.attempt and self.attempt.number == request["attempt"] and not self.attempt.ended:
            self.attempt.stop(request["grace"])
            if request["all_exited"]:
                self.attempt.release()
        else:
            self._outbox.message({"type": "ended", "attempt": request["attempt"], "survivors": []})
        reply()
