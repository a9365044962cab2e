"""A simulated host. Its agent speaks the real protocol and runs the real fencing code; its ranks are only notes."""

import json
import socket

from clusterdash.agent.core.outbox import Outbox
from clusterdash.agent.peers.fencing import Watch
from clusterdash.protocol import VERSION, wire

SAVING = 2.0  # seconds that a rank takes to end after SIGTERM


class Host:
    def __init__(self, world, name, number):
        self.world, self.name, self.ip = world, name, f"198.18.0.{number + 1}"
        self.skew = world.chance.uniform(1, 7200)  # no two clocks agree
        self.up = True
        self.frozen = False  # with its clock going on
        self.just_thawed = False  # from a pause in which its clock stood still
        self.agent = None

    @property
    def running(self):
        return bool(self.agent and self.agent.running)

    @property
    def training(self):
        """Its ranks run, and are not paused."""
        return self.running and self.agent.clock < self.agent.lease and not self.frozen

    def crash(self):
        self.up, self.agent = False, None


class Connection:
    """Both the transport's connection, and the host's end of it."""

    def __init__(self, host):
        self.host = host
        self.socket, self.far = socket.socketpair()
        self.far.setblocking(False)
        self.agent, self.open = None, True
        self._greeted, self._received, self._decoder = False, b"", wire.Decoder()

    def complaint(self):
        return ""

    async def close(self, patience=0):
        pass

    def carry(self):
        """Take in what the engine has sent, and send what the agent has. True if there was anything."""
        if self.agent and (self.agent is not self.host.agent or self.agent.connection is not self):
            return self.end()
        if self.host.agent and self.host.agent.stands_still:
            return False
        try:
            data = self.far.recv(1 << 20)
        except BlockingIOError:
            data = None
        except OSError:
            data = b""
        if data == b"":
            return self.end()
        if data:
            self._take(data) if self.agent else self._bootstrap(data)
        return self.send(self.agent.outbox.message_lane.take(1 << 16) if self.agent else b"") or bool(data)

    def send(self, data):
        try:
            self.far.sendall(data)
        except OSError:
            self.end()
        return bool(data)

    def end(self):
        self.open = False
        self.far.close()
        return True

    def _bootstrap(self, data):
        self._received += data
        if not self._greeted and self._received.endswith(b"exit; }\n"):
            self._greeted, self._received = True, b""
            self.send(b"clusterdash-hello python simulated\n")
        elif self._greeted and self._received.endswith(b"\n"):
            settings = json.loads(self._received.split(None, 1)[1])
            if not self.host.agent and settings["returning"]:
                self.send(wire.message_frame({"type": "no_agent"}))
                self.end()
                return
            self.agent = self.host.agent = self.host.agent or Agent(self.host, settings["heartbeat"])
            self.agent.welcome(self)

    def _take(self, data):
        for _, _, body in self._decoder.feed(data):
            self.agent.take(wire.read_message(body))


class Agent:
    def __init__(self, host, heartbeat):
        self.host, self.world, self._heartbeat = host, host.world, heartbeat
        self.outbox, self.connection = Outbox(self.world.directory), None
        self.private_part, self.watch = "", None
        self.attempt = self.round = self._ends_at = None
        self.running, self._broken = [], False
        self.lease, self.stopped, self.earlier_watches = float("inf"), False, []
        self._last_request, self._beat_at, self._reported = 0, 0.0, None
        self._later = []  # pairs of a condition and what to do then

    @property
    def clock(self):
        return self.world.now + self.host.skew

    @property
    def stands_still(self):
        return self.stopped or self.host.frozen

    @property
    def stays(self):
        """Its ranks have not been told to stop."""
        return self._ends_at is None

    def welcome(self, connection):
        self.connection = connection
        self.outbox.message_lane.rewind()
        state = {"directory": "/agent", "attempt": self.attempt, "private_part": self.private_part}
        connection.send(wire.message_frame({"type": "welcome", "protocol": VERSION, "clock": self.clock, **state}))

    def take(self, request):
        if request["type"] == "ack":
            self.outbox.message_lane.acknowledge(request["sequence"])
            if self.watch and request["echo"]:
                self.watch.engine_heard_us(request["echo"])
        elif request["id"] > self._last_request:
            self._last_request = request["id"]
            answer = {"type": "reply", "id": request["id"], "error": None}
            getattr(self, "do_" + request["type"])(
                request, lambda result=None: self.outbox.message({**answer, "result": result})
            )

    def step(self):
        if self.stands_still:
            return
        if watch := self.watch:
            own = watch.round == self.round
            watch.has_ranks = own and bool(self.running)
            watch.idle, watch.over = own and not self.running, watch.over or (own and self._broken)
            self._ping()
            self.lease = watch.runs_until(self.clock) if watch.has_ranks else float("inf")
            if own and self.running and watch.over:
                self._stop(0 if watch.must_kill else SAVING)
        if self._ends_at is not None and self.world.now >= self._ends_at:
            self._ends_at = None
            self.exit(list(self.running), -15, stopped=True)
            self.outbox.message({"type": "ended", "attempt": self.attempt, "survivors": []})
        for due in [pair for pair in self._later if pair[0]()]:
            self._later.remove(due)
            due[1]()
        news = {"report": watch.report(self.clock), "round": watch.round} if watch else {"report": {}, "round": -1}
        news.update(paused=bool(watch and watch.has_ranks and watch.paused_at is not None), backlog=[0, 0])
        due = self.world.now >= self._beat_at or news != self._reported
        if due and self.connection.open and self.world.linked(self.host.name):
            self._beat_at, self._reported = self.world.now + self._heartbeat, news
            self.connection.send(wire.message_frame({"type": "heartbeat", "clock": self.clock, "sample": None, **news}))

    def exit(self, ranks, status, stopped=False, stderr=""):
        for rank in ranks:
            self.running.remove(rank)
            how = {
                "status": status,
                "stopped": stopped,
                "clock": self.clock,
                "stderr": stderr,
                "recorded": "",
                "evidence": [],
            }
            self.outbox.message({"type": "exited", "attempt": self.attempt, "rank": rank, **how})
        if status and not stopped:
            self._broken = True
            self._stop(SAVING)

    def do_facts(self, request, reply):
        address = {"interface": "eth0", "ip": self.host.ip, "loopback": False, "speed": 1}
        hardware = {"cpus": 1, "nvidia": False, "other_gpus": 0, "apple_silicon": False, "visible_devices": None}
        hardware |= {"amd_visible_devices": None, "scheduled": False}
        reply({"hostname": self.host.name, "addresses": [address], "network_settings": {}, **hardware})

    def do_keep(self, request, reply):
        self.private_part = request["private_part"]
        reply(None)

    def do_inspect(self, request, reply):
        reply(
            {
                "cwd": "/work",
                "python": "python3",
                "search_path": "",
                "missing": [],
                "home": "shared",
                "inside": None,
                "variables": {},
            }
        )

    def do_beacon(self, request, reply):
        reply({"name": self.host.name, "port": 1, "ping_port": 2})

    def do_time(self, request, reply):
        reply(self.clock)

    def do_sample(self, request, reply):
        reply()

    def do_probe(self, request, reply):
        def reached(name):
            return self.world.passes(self.host.name, name) and self.world.passes(name, self.host.name)

        found = {
            one["name"]: {one["addresses"][0]: [self.host.ip, 0]} if reached(one["name"]) else {}
            for one in request["targets"]
        }
        deadline = self.world.now + request["timeout"]
        self._later.append((lambda: all(found.values()) or self.world.now > deadline, lambda: reply(found)))

    def do_reserve_ports(self, request, reply):
        reply([29500] * len(request["wanted"]))

    def do_watch(self, request, reply):
        order = {**request, "settling": self.world.settling}
        if self.watch and self.watch.round < order["round"]:
            self.watch.replaced = self.watch.over = self.watch.doomed = True
            self.earlier_watches.append(self.watch)
        watch = self.watch = Watch(order, self.clock) if request["neighbours"] else None
        deadline = self.world.now + 2
        self._later.append(
            (
                lambda: not watch or watch.acquainted or self.world.now > deadline,
                lambda: reply(not watch or watch.acquainted),
            )
        )

    def do_arm(self, request, reply):
        if self.watch:
            self.watch.armed = request["fenced"]
        reply()

    def do_resume(self, request, reply):
        if self.watch and self.watch.round == request["round"]:
            self.watch.round_stands(request["heard"], self.clock)
        reply()

    def do_forget(self, request, reply):
        if self.watch:
            self.watch.forget(request["name"])
        reply()

    def do_start(self, request, reply):
        assert not self.running, "a second round on one host"
        self.lease = float("inf")
        self.attempt, self.round, self._broken, self._ends_at = request["attempt"], request["round"], False, None
        for plan in request["ranks"]:
            self.running.append(plan["rank"])
            self.world.given.setdefault(self.attempt, {})[plan["rank"]] = plan
            self.outbox.message({"type": "started", "attempt": self.attempt, "rank": plan["rank"], "pid": 1})
        reply()

    def do_stop(self, request, reply):
        if request["attempt"] == self.attempt and self.running:
            self._stop(min(SAVING, request["grace"]))
        else:
            self.outbox.message({"type": "ended", "attempt": request["attempt"], "survivors": []})
        reply()

    def do_quit(self, request, reply):
        self.connection.send(wire.message_frame({"type": "farewell"}))
        self.host.agent = None

    def _stop(self, seconds):
        self._broken |= bool(self.running)
        self._ends_at = min(self._ends_at or 1e18, self.world.now + seconds * bool(self.running))

    def _ping(self):
        for name, ping in self.watch.tick(self.clock):
            other = self.world.hosts[name].agent
            if self.world.passes(self.host.name, name) and other and other.watch and not other.stands_still:
                watch = next((one for one in other.earlier_watches[-3:] if one.round == ping["round"]), other.watch)
                answer = watch.receive(ping, other.clock)
                if answer and self.world.passes(name, self.host.name):
                    self.watch.receive(answer, self.clock)
