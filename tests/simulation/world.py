"""The real engine, from its links to its event log, against simulated hosts and in simulated time."""

import asyncio
import contextlib
import os
import random
import socket
import time

from clusterdash.clock import clock
from clusterdash.engine.main import open_journal
from clusterdash.engine.supervisor import Supervisor
from clusterdash.fleet import bundle
from clusterdash.hosts.model import Host as Listed
from clusterdash.job.model import Job
from clusterdash.runs import directory
from clusterdash.transports.local import Local
from tests.simulation.host import Connection, Host

STEP, ENGINE = 0.1, "engine"
SECRET = "hunter2-hunter2"


class Engine:
    """One engine process: a loop of its own, which runs only when the world lets it."""

    def __init__(self, world, job):
        self.world, self.alive, self.outcome, self.connections = world, True, None, []
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda _, context: self.alive and world.bugs.append(context))
        self.task = self.loop.create_task(self._main(job))

    async def _main(self, job):
        self.journal = open_journal(directory.load(self.world.path), job, "")
        self.state, recorder, write = self.journal.state, self.journal.recorder, self.journal.recorder.emit

        def emit(event, when=None):
            if self.alive:
                write(event, when)
                self.world.recorded(event)
            else:
                self.state.apply(time.time(), event)

        recorder.emit = emit
        self.supervisor = Supervisor(self.journal, job, {}, None)
        outcome = await self.supervisor.run()
        recorder.finish(outcome)
        self.outcome = outcome if self.alive else None

    def turn(self):
        """True if it has more to do at once."""
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()
        if self.task.done() and self.alive:
            self.task.result()
        due = self.loop._scheduled and self.loop._scheduled[0].when() < time.monotonic() + 0.003
        return bool(self.loop._ready or due)

    def die(self):
        """At this very instant, even in the middle of a turn: nothing more is written or sent."""
        self.alive = False
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def clear_away(self):
        self.die()
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.turn()
        self.turn()
        self.loop.close()
        for connection in self.connections:
            connection.socket.close()
        if hasattr(self, "journal"):
            self.journal.recorder.close()


class World:
    def __init__(self, monkeypatch, folder, size, nnodes, seed=0, settling=0, **options):
        self.chance, self.settling, self.directory = random.Random(seed), settling, str(folder)
        self.now, self.asleep = 0.0, False
        self.blocked = set()  # pairs of from and to
        self.hosts = {f"n{number}": Host(self, f"n{number}", number) for number in range(size)}
        self.given = {}  # each rank's plan, by attempt and rank
        self.bugs, self.events, self.dies_after = [], [], None
        self._connections = []
        self.path = os.path.join(self.directory, "run")
        os.makedirs(self.path)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: 1.8e9 + self.now)
        monkeypatch.setattr(clock, "_awake", 0.0)
        monkeypatch.setattr(clock, "_ticked_at", 0.0)
        monkeypatch.setattr(bundle, "packed", lambda as_bytecode: b"")
        monkeypatch.setattr(Local, "open", lambda _, host, argv, fresh=False: self._dial(host.name))
        settings = {
            "max_restarts": 1000,
            "restarts_given": True,
            "last_call_timeout": 1,
            "host_timeout": 30,
            "join_timeout": 1e9,
            "cooldown": 5,
        }
        self.job = Job(
            ["train.py", "--token", SECRET],
            [Listed(name, slots=2) for name in self.hosts],
            "python3",
            "/work",
            transport="local",
            use_python=True,
            env={"LR": "0.1", "API_TOKEN": SECRET},
            forwarded={"NCCL_DEBUG": "INFO"},
            nnodes=nnodes,
            **{**settings, **options},
        )
        self.engine = Engine(self, self.job)

    @property
    def state(self):
        """As a viewer would read it."""
        return directory.load(self.path).state

    def passes(self, source, target):
        ends = (self.hosts[name].up for name in (source, target) if name != ENGINE)
        return (source, target) not in self.blocked and all(ends)

    def linked(self, name):
        """TCP needs both directions."""
        return not self.asleep and self.passes(name, ENGINE) and self.passes(ENGINE, name)

    def split(self, side, one_way=False):
        for inside in side:
            for outside in {ENGINE, *self.hosts} - set(side):
                self.blocked |= {(inside, outside)} if one_way else {(inside, outside), (outside, inside)}

    def some_hosts(self):
        return self.chance.sample(sorted(self.hosts), self.chance.randint(1, len(self.hosts) - 1))

    def training(self):
        return [name for name, host in self.hosts.items() if host.training]

    def running(self):
        return [name for name, host in self.hosts.items() if host.running]

    def recorded(self, event):
        self.events.append(event)
        if len(self.events) == self.dies_after:
            self.engine.die()

    def resume(self, with_job=False):
        """A client that did not launch the job has only the run directory."""
        self.engine.clear_away()
        self.engine = Engine(self, self.job if with_job else None)

    def run(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.step()

    def until(self, condition, seconds=120):
        end = self.now + seconds
        while not condition():
            assert self.now < end, "\n".join(map(str, self.events[-25:]))
            self.step()

    def step(self):
        self.now = round(self.now / STEP + 1) * STEP
        for host in self.hosts.values():
            if host.agent:
                host.agent.step()
        while self._exchange():
            self.now += 1e-4
        assert not self.bugs
        live = {host.agent.round for host in self.hosts.values() if host.training and not host.just_thawed}
        assert len(live) <= 1, f"two live rounds at {self.now:.1f} s"

    def close(self):
        self.engine.clear_away()
        for connection in self._connections:
            connection.end()

    def _exchange(self):
        self._connections = [connection for connection in self._connections if connection.open]
        carried = [one.carry() for one in self._connections if self.linked(one.host.name)]
        awake = self.engine.alive and not self.asleep and not self.engine.task.done()
        return (awake and self.engine.turn()) or any(carried)

    async def _dial(self, name):
        connection = Connection(self.hosts[name])
        self.engine.connections.append(connection)
        self._connections.append(connection)
        return connection
