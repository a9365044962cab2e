"""Simulated hosts for the real engine: one process plays every agent, with no ranks behind them.

python -m tests.benchmarks.simulated agents SOCKET LINES     each rank prints LINES lines, as fast as they are taken
python -m tests.benchmarks.simulated client SOCKET ARGS...   the real command line, with an engine that dials them
"""

import asyncio
import json
import socket
import sys
import time

from clusterdash.protocol import VERSION, wire

PATHS = {"cwd": "/", "python": "python3", "search_path": "", "missing": [], "home": "shared"}
PATHS.update(inside=None, variables={})
FACTS = {"cpus": 8, "nvidia": False, "visible_devices": None, "other_gpus": 0, "apple_silicon": False}
FACTS |= {"amd_visible_devices": None, "scheduled": False}


class Agent:
    def __init__(self, number, writer, lines):
        self.number, self.writer, self.lines = number, writer, lines
        self.sequence, self.printed, self.ranks = 0, 0, []

    def send(self, kind, **fields):
        self.sequence += 1
        self.writer.write(wire.message_frame({"type": kind, **fields}, self.sequence))

    def obey(self, request):
        kind, result = request["type"], True
        if kind == "inspect":
            result = PATHS
        elif kind == "beacon":
            result = {"name": str(self.number), "port": 1, "ping_port": 1}
        elif kind == "facts":
            address = {
                "interface": "eth0",
                "ip": f"198.18.{self.number // 250}.{self.number % 250 + 1}",
                "loopback": False,
                "speed": 1,
            }
            result = {**FACTS, "hostname": str(self.number), "addresses": [address], "network_settings": {}}
        elif kind == "probe":
            result = {target["name"]: {target["addresses"][0]: ["", 0]} for target in request["targets"]}
        elif kind == "reserve_ports":
            result = [20000]
        elif kind == "start":
            self.ranks = [{"attempt": request["attempt"], "rank": plan["rank"]} for plan in request["ranks"]]
            for rank in self.ranks:
                self.send("started", pid=1, **rank)
            self.printing = asyncio.create_task(self.print_lines())
        elif kind == "stop":
            self.printing.cancel()
            while self.ranks:
                self.send(
                    "exited", status=-15, stopped=True, stderr="", recorded="", evidence=[], clock=0, **self.ranks.pop()
                )
            self.send("ended", attempt=request["attempt"], survivors=[])
        elif kind == "quit":
            self.send("farewell")
            self.writer.close()
            return
        self.send("reply", id=request["id"], result=result, error=None)

    async def print_lines(self):
        for step in range(self.lines):
            for rank in self.ranks:
                self.printed += 1
                header = wire.OUTPUT_HEADER.pack(rank["attempt"], rank["rank"], 0, time.monotonic())
                self.writer.write(
                    wire.frame(wire.OUTPUT, self.printed, header, b"step %d loss=%.4f\n" % (step, 9 / (step + 9)))
                )
            await self.writer.drain()
            await asyncio.sleep(0)

    async def beat(self):
        while True:
            news = {"sample": {"cpu": 50, "gpu_note": "no GPU"}, "report": {}, "round": -1}
            news.update(paused=False, backlog=[0, 0])
            self.writer.write(wire.message_frame({"type": "heartbeat", "clock": time.monotonic(), **news}))
            await asyncio.sleep(1)


async def play_agents(path, lines):
    async def serve(reader, writer):
        await reader.readuntil(b"exit; }\n")
        writer.write(b"clusterdash-hello python simulated\n")
        size, settings = (await reader.readline()).split(None, 1)
        await reader.readexactly(int(size))
        agent = Agent(int(json.loads(settings)["tag"][-4:]), writer, lines)
        welcome = {"type": "welcome", "clock": time.monotonic(), "directory": "/", "attempt": None}
        writer.write(wire.message_frame({**welcome, "private_part": "", "protocol": VERSION}))
        beating, decoder = asyncio.create_task(agent.beat()), wire.Decoder()
        while not writer.is_closing() and (data := await reader.read(1 << 20)):
            for request in (wire.read_message(body) for _, _, body in decoder.feed(data)):
                if request["type"] != "ack":
                    agent.obey(request)
        beating.cancel()

    await (await asyncio.start_unix_server(serve, path, backlog=4096)).serve_forever()


class Dialled:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)

    def complaint(self):
        return ""

    async def close(self, patience=0):
        pass


def dial_instead(path):
    """In the engine."""
    from clusterdash.transports.local import Local

    async def open_connection(*_, **__):
        return Dialled(path)

    Local.open = open_connection


if __name__ == "__main__":
    role, path, *rest = sys.argv[1:]
    if role == "agents":
        asyncio.run(play_agents(path, int(rest[0])))
    else:
        from clusterdash import spawn
        from clusterdash.cli.main import main

        hook = f"from tests.benchmarks.simulated import dial_instead; dial_instead({path!r}); import clusterdash"
        spawn._CODE = spawn._CODE.replace("import clusterdash", hook)
        sys.argv[1:] = rest
        main()
