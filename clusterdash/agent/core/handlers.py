"""All that the engine can ask of an agent. What few jobs need is imported only when it is asked for."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from clusterdash.agent.core import commands
from clusterdash.agent.core.channel import Channel
from clusterdash.agent.core.loop import Loop
from clusterdash.agent.core.outbox import Outbox
from clusterdash.agent.core.watchdog import Watchdog
from clusterdash.agent.peers import network
from clusterdash.agent.probes import host, telemetry
from clusterdash.agent.ranks import site
from clusterdash.agent.ranks.rank import environment
from clusterdash.agent.ranks.round import Round
from clusterdash.errors import HostError
from clusterdash.protocol.wire import WRAPPER
from clusterdash.system import processes
from clusterdash.system.directories import find_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    from clusterdash.agent.core.replies import Reply
    from clusterdash.agent.files.service import Files
    from clusterdash.agent.peers.pinger import Pinger
    from clusterdash.agent.probes.free_gpus import FreeGpus
    from clusterdash.agent.probes.survey import Surveyor
    from clusterdash.agent.ranks.forker import Forker
    from clusterdash.agent.wrappers.stages import Stages
    from clusterdash.protocol import facts, launchers, orders


class Handlers:
    """A request of type T goes to `do_T`, which replies now or later. An exception becomes the reply."""

    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        outbox: Outbox,
        watchdog: Watchdog,
        tag: str,
        directory: str,
        beat: Callable[[], None],
    ) -> None:
        self._loop, self._channel, self._outbox, self._beat = loop, channel, outbox, beat
        self._tag, self._directory = tag, directory
        self._watchdog = watchdog
        self._files: dict[str, int] = {}  # those that later rounds need, held open in case /tmp is cleaned
        self.round: Round | None = None
        self.stages: Stages | None = None
        self.sampler: telemetry.Sampler | None = None
        self.pinger: Pinger | None = None
        self.surveyor: Surveyor | None = None
        self.private_part = ""
        self._is_set_up = False
        self._ports = network.PortKeeper()
        self._beacon: facts.Beacon | None = None
        self._forker: Forker | None = None
        self.synced: Files | None = None
        self._gpus: FreeGpus | None = None

    def do_facts(self, request: orders.Facts, reply: Reply[facts.HostFacts]) -> None:
        reply(host.describe(request))

    def do_keep(self, request: orders.Keep, reply: Reply[None]) -> None:
        self.private_part = request["private_part"]
        reply(None)

    def do_inspect(self, request: orders.Inspect, reply: Reply[facts.Paths]) -> None:
        if self.synced:
            os.environ.update(self.synced.variables)
            request["python"] = self.synced.redirect(request["python"])
        paths = host.locate(request)
        if self.synced:
            self.synced.note_python(paths["python"])
        reply(paths)

    def do_beacon(self, request: orders.Nothing, reply: Reply[facts.Beacon]) -> None:
        from clusterdash.agent.peers.pinger import Pinger

        if not self._beacon:
            name = os.urandom(8).hex()
            self.pinger = Pinger(
                self._loop, self._channel, self._outbox, self._watchdog, lambda: self.round, self._beat
            )
            self._beacon = {"name": name, "port": network.beacon(self._loop, name).port, "ping_port": self.pinger.port}
        reply(self._beacon)

    def do_watch(self, request: orders.Watch, reply: Reply[bool]) -> None:
        assert self.pinger
        self.pinger.begin(request, reply)

    def do_arm(self, request: orders.Arm, reply: Reply[None]) -> None:
        if self.pinger:
            self.pinger.arm(request["fenced"])
        reply(None)

    def do_resume(self, request: orders.Resume, reply: Reply[None]) -> None:
        if self.pinger:
            self.pinger.resume(request)
        reply(None)

    def do_forget(self, request: orders.Forget, reply: Reply[None]) -> None:
        if self.pinger and self.pinger.watch:
            self.pinger.watch.forget(request["name"])
        reply(None)

    def do_count_gpus(self, request: orders.Nothing, reply: Reply[int]) -> None:
        self._loop.in_thread(telemetry.count_gpus, reply, reply.fail)

    def do_gpus(self, request: orders.Gpus, reply: Reply[facts.Gpus]) -> None:
        from clusterdash.agent.probes.free_gpus import FreeGpus

        gpus = self._gpus = self._gpus or FreeGpus(self._tag)
        gpus.claims.queue(request["ticket"])
        self._loop.in_thread(gpus.read, lambda found: reply(gpus.answer(request, found)), reply.fail)

    def do_release_gpus(self, request: orders.ReleaseGpus, reply: Reply[None]) -> None:
        if self._gpus and request["what"] == "claims":
            self._gpus.claims.keep_only(set())
        elif self._gpus:
            self._gpus.claims.queue(None)
        reply(None)

    def do_sample(self, request: orders.Nothing, reply: Reply[None]) -> None:
        self.sampler = self.sampler or telemetry.Sampler(self._loop, self._rank_pids)
        reply(None)

    def _rank_pids(self) -> dict[int, int]:
        return {rank.pid: rank.number for rank in self.round.running if rank.number < WRAPPER} if self.round else {}

    def do_probe(self, request: orders.Probe, reply: Reply[dict[str, facts.Reached]]) -> None:
        network.Probe(self._loop, request["targets"], request["timeout"], reply)

    def do_reserve_ports(self, request: orders.ReservePorts, reply: Reply[list[int]]) -> None:
        reply(self._ports.reserve(request["wanted"]))

    def do_write_file(self, request: orders.WriteFile, reply: Reply[None]) -> None:
        path = os.path.join(self._private_directory(), request["name"])
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab" if request["offset"] else "wb") as file:
            file.write(request["data"])
        if path not in self._files and not request["name"][0].isdigit():
            self._files[path] = os.open(path, os.O_RDONLY)
        reply(None)

    def _private_directory(self) -> str:
        """Once /tmp has been cleaned, anyone can take its name."""
        if find_directory(self._tag) != self._directory:
            raise HostError(f"{self._directory} was removed, and could not be made again", "Launch the job again")
        return self._directory

    def restore_files(self) -> None:
        """The directory was removed, and has been made anew."""
        import shutil

        if find_directory(self._tag) != self._directory:
            return
        for path, fd in self._files.items():
            with contextlib.suppress(OSError), open(fd, "rb", closefd=False) as kept:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                kept.seek(0)
                with open(path, "xb") as copy:
                    shutil.copyfileobj(kept, copy)
        if self.round and self.round.site:
            site.install(self._directory)

    def do_start(self, request: orders.Start, reply: Reply[None]) -> None:
        processes.allow_open_files(256 + 8 * len(request["ranks"]))
        self._watchdog.await_start()
        service = request["service"]
        kind = (
            __import__(f"clusterdash.agent.services.{service['name']}", fromlist=["ROUND"]).ROUND if service else Round
        )
        current = self.round = kind(self._loop, self._outbox, self._tag, self._private_directory(), request)
        current.forker, current.watchdog = self._forker, self._watchdog
        if request["launchers"] and (self.stages or request["ranks"][0]["rank"] >= WRAPPER):
            self._stages().join(current)
        for plan in request["ranks"]:
            if plan["rank"] not in current.ranks:
                current.add(current.attempt, plan)
        self._start(current, current.start)
        reply(None)

    def do_start_stage(self, request: orders.StartStage, reply: Reply[None]) -> None:
        if self.synced and self.stages:
            self.synced.note_python(self.stages.python)
        assert self.round and self.round.attempt == request["first_attempt"]
        processes.allow_open_files(256 + 8 * (len(request["ranks"]) + len(self.round.earlier)))
        self._start(self.round, lambda: self._stages().start(request))
        reply(None)

    def do_kept_wrapper(self, request: orders.Nothing, reply: Reply[facts.KeptWrapper | None]) -> None:
        reply(self.stages.kept if self.stages else None)

    def do_answer_launcher(self, request: orders.AnswerLauncher, reply: Reply[None]) -> None:
        if self.stages and self.round and self.round.attempt == request["attempt"]:
            self.stages.answer(request)
        reply(None)

    def do_end_wrapper(self, request: orders.EndWrapper, reply: Reply[None]) -> None:
        self._stages().end(request, lambda: reply(None))

    def launcher_called(self, visitor: socket.socket, call: launchers.Call, fds: list[int]) -> None:
        assert self.round
        if not self.round.stages:
            self._stages().join(self.round)
        self._stages().called(visitor, call, fds)

    def _stages(self) -> Stages:
        from clusterdash.agent.wrappers.stages import Stages

        self.stages = self.stages or Stages(self._loop, self._outbox)
        return self.stages

    def _start(self, current: Round, start: Callable[[], None]) -> None:
        try:
            start()
        except OSError as error:
            for rank in current.ranks.values():
                if not rank.pid:
                    rank.never_started(1, f"clusterdash: cannot start the rank: {error}")
            current.stop(current.grace)

    def do_stacks(self, request: orders.Nothing, reply: Reply[dict[str, facts.Stack]]) -> None:
        from clusterdash.agent.ranks.stacks import gather

        current = self.round
        if not current or not current.order["stacks"]:
            reply(
                {
                    str(rank.number): {"note": "started with --no-stacks"}
                    for rank in (current.foremost if current else ())
                }
            )
            return
        prefixes = {rank.number: current.stack_prefix(rank) for rank in current.foremost}
        pids = {rank.number: rank.pid for rank in current.foremost}
        self._loop.in_thread(lambda: gather(prefixes, pids), reply, reply.fail)

    def do_profile(self, request: orders.Profile, reply: Reply[dict[str, facts.Profile]]) -> None:
        from clusterdash.agent.ranks.sampling import sample

        current = self.round
        prefixes = {rank.number: current.stack_prefix(rank) for rank in current.foremost} if current else {}
        self._loop.in_thread(lambda: sample(prefixes, request["seconds"]), reply, reply.fail)

    def do_checkup(self, request: orders.Checkup, reply: Reply[facts.Checkup]) -> None:
        from clusterdash.agent.probes.checkup import examine

        self._loop.in_thread(lambda: examine(request), reply, reply.fail)

    def do_survey(self, request: orders.Nothing, reply: Reply[facts.Readings]) -> None:
        from clusterdash.agent.probes.survey import Surveyor

        self.surveyor = self.surveyor or Surveyor(self._loop)
        self.surveyor.survey(reply)

    def do_end_process(self, request: orders.EndProcess, reply: Reply[None]) -> None:
        from clusterdash.agent.probes import occupants

        occupants.end(request["pid"], request["started"], getattr(signal, request["name"]))
        reply(None)

    def do_time(self, request: orders.Nothing, reply: Reply[float]) -> None:
        reply(time.time())

    def _synced(self) -> Files:
        from clusterdash.agent.files.service import Files

        self.synced = self.synced or Files(self._tag)
        return self.synced

    def do_sync_plan(self, request: orders.SyncPlan, reply: Reply[facts.SyncPlan]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.plan(request), reply, reply.fail)

    def do_sync_put(self, request: orders.SyncPut, reply: Reply[None]) -> None:
        copy = self._synced().workplace.copy
        assert copy
        copy.put(request["pieces"], request["data"])
        reply(None)

    def do_sync_offer(self, request: orders.OfferOutputs, reply: Reply[int]) -> None:
        reply(self._synced().offer_code(request))

    def do_sync_fetch(self, request: orders.SyncFetch, reply: Reply[list[str]]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.fetch_code(request), reply, reply.fail)

    def do_sync_finish(self, request: orders.Nothing, reply: Reply[None]) -> None:
        from clusterdash.agent.probes import login

        def finished(_: None) -> None:
            login.redirect(workplace.redirect)
            self._loop.in_thread(workplace.keep_up, lambda _: None)
            reply(None)

        workplace = self._synced().workplace
        self._loop.in_thread(workplace.finish, finished, reply.fail)

    def do_sync_leave(self, request: orders.Nothing, reply: Reply[None]) -> None:
        if self.round and not self.round.ended:  # we leave once the ranks are dead
            reply(None)
        else:
            self._loop.in_thread(self._synced().leave, reply, reply.fail)

    def do_list_outputs(self, request: orders.ListOutputs, reply: Reply[facts.Outputs]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.outputs(request), reply, reply.fail)

    def do_read_outputs(self, request: orders.ReadOutputs, reply: Reply[list[bool]]) -> None:
        def send(read: tuple[bytes, list[bool]]) -> None:
            self._outbox.message({"type": "piece", "number": request["number"], "data": read[0]})
            reply(read[1])

        files = self._synced()
        self._loop.in_thread(lambda: files.read(request), send, reply.fail)

    def do_digest_output(self, request: orders.DigestOutput, reply: Reply[str | None]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.digest(request), reply, reply.fail)

    def do_offer_outputs(self, request: orders.OfferOutputs, reply: Reply[int]) -> None:
        reply(self._synced().offer(request))

    def do_sample_outputs(self, request: orders.SampleOutputs, reply: Reply[dict[str, str]]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.sample(request), reply, reply.fail)

    def do_fetch_outputs(self, request: orders.FetchOutputs, reply: Reply[list[str]]) -> None:
        files = self._synced()
        self._loop.in_thread(lambda: files.fetch(request), reply, reply.fail)

    def do_relay(self, request: orders.Relay, reply: Reply[None]) -> None:
        if self.round and self.round.attempt == request["attempt"]:
            self.round.relayed(request["message"])
        reply(None)

    def do_preload(self, request: orders.Preload, reply: Reply[str | None]) -> None:
        from clusterdash.agent.ranks.forker import Forker

        if self._forker:
            reply(None)
        else:
            self._forker = Forker(self._loop, request, self._environment(request["plan"]), reply)

    def do_static_start(self, request: orders.StaticStart, reply: Reply[facts.StaticGroup]) -> None:
        from clusterdash.agent.peers.static_start import meet

        self._loop.in_thread(lambda: meet(request), reply, reply.fail)

    def do_shell(self, request: orders.Shell, reply: Reply[tuple[int, str]]) -> None:
        env = {
            **os.environ,
            "PATH": request["path"] or os.environ.get("PATH", os.defpath),
            processes.TAG_VARIABLE: self._tag,
        }
        commands.run(
            self._loop, ["/bin/sh", "-c", request["script"]], env, "/", lambda status, output: reply((status, output))
        )

    def do_set_up(self, request: orders.SetUp, reply: Reply[None]) -> None:
        from clusterdash.agent.ranks.setup import set_up

        def done() -> None:
            self._is_set_up = True
            reply(None)

        if self._is_set_up:  # an earlier engine had it done
            done()
        else:
            request["line"] = self.synced.redirect(request["line"]) if self.synced else request["line"]
            set_up(self._loop, request, self._tag, done, reply.fail)

    def _environment(self, plan: orders.Rank) -> dict[str, str]:
        return {**environment(plan, dict(os.environ)), processes.TAG_VARIABLE: self._tag}

    def do_stdin(self, request: orders.Stdin, reply: Reply[None]) -> None:
        if self.round:
            self.round.feed(request, lambda: reply(None))
        else:
            reply(None)

    def do_signal(self, request: orders.Signal, reply: Reply[None]) -> None:
        if self.round:
            self.round.signal(getattr(signal, request["name"]), request["ranks"])  # numbers differ by system
        reply(None)

    def do_stop(self, request: orders.Stop, reply: Reply[None]) -> None:
        if self.round and self.round.attempt == request["attempt"] and not self.round.ended:
            self.round.stop(request["grace"])
            if request["all_exited"]:
                self.round.release()
        else:
            self._outbox.message({"type": "ended", "attempt": request["attempt"], "survivors": []})
        reply(None)
