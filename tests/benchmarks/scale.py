"""Many hosts: 250 real ones, 1,024 simulated ones, and a simulated week."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from clusterdash.runs import directory
from clusterdash.runs.output import RECORD
from tests.benchmarks.rig import rig
from tests.harness import User, wait_for

WEEK = 7 * 86400 // 10  # a line from each rank every ten seconds
HEARTBEAT_TIMEOUT = 15  # for a third of the usual pings, at whose rate 250 agents can fill two cores
# A shell and not Python, so that two cores can hold 1,000 of them. It floods when it is told to, by SIGUSR1.
RANK = "trap 'yes %s | head -n 2000' USR1; echo up; while :; do sleep 600 & wait; done" % ("x" * 99)


def memory(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


class Watched:
    def __init__(self, user):
        self.run = directory.load(wait_for(lambda: directory.paths(str(user.runs)))[0])
        self.state = self.run.state

    def seconds_until(self, condition, since):
        wait_for(lambda: self.run.refresh() is not None and condition(), 400, lambda: self.run.path)
        return time.monotonic() - since

    def runs(self, ranks):
        return self.state.state == "running" and len(self.state.ranks) == ranks and self.state.round.all_started

    def chunks(self):
        return os.path.getsize(self.run.index_path) // RECORD.size


def real_hosts(size=250):
    with rig(size) as bench:
        user, began = bench.user, time.monotonic()
        options = "--hosts", f"node[1-{size}]:4", "--nnodes", f"{size - 10}:{size}", "--last-call-timeout", "300"
        options += "--connect-timeout", "120", "--heartbeat-timeout", str(HEARTBEAT_TIMEOUT)
        client = user.start(*options, "sh", "-c", RANK, before=["prlimit", "--nofile=256:"])
        watched = Watched(user)
        print(f"\n{size} real hosts x 4 ranks, under a soft limit of 256 open files")
        print(f"  start            {watched.seconds_until(lambda: watched.runs(4 * size), began):6.1f} s", flush=True)
        client.expect("up\n", 4 * size, 200)
        line = len(f"[{4 * size - 1}] ") + 100
        began, flooded = time.monotonic(), len(client.stdout) + 4 * size * 2000 * line
        client.signal(10)
        took = watched.seconds_until(lambda: os.path.getsize(client._out) >= flooded, began)
        print(f"  flood            {took:6.1f} s for {4 * size * 2000:,} lines", flush=True)
        # In a new round of so many hosts, silence does not count at first.
        time.sleep(max(0, watched.state.round_started_at + HEARTBEAT_TIMEOUT * (size // 64 + 1) - time.time()))
        victims = bench.lab.hosts[1 :: size // 10][:10]
        began = time.monotonic()
        for crash in [subprocess.Popen([bench.lab.head[0], "crash", host]) for host in victims]:
            crash.wait()
        print(f"  lose ten, recover{watched.seconds_until(lambda: watched.runs(4 * size - 40), began):6.1f} s")
        falsely = set(watched.state.rendezvous.reasons) - set(victims)
        print(f"  rounds: {watched.state.rendezvous.round + 1}; falsely dead: {sorted(falsely) or 'none'}")
        print(f"  engine           {memory(watched.state.engine.pid):6.1f} MB")
        began = time.monotonic()
        client.signal(15)
        client.wait(200)
        took, left = time.monotonic() - began, bench.lab.leftovers(set(bench.lab.hosts) - set(victims))
        print(f"  stop             {took:6.1f} s; left: {left or 'nothing'}")


@contextlib.contextmanager
def simulated(hosts, lines):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as place:
        user, path = User(Path(place)), f"{place}/agents"
        program = [sys.executable, "-m", "tests.benchmarks.simulated"]
        with subprocess.Popen([*program, "agents", path, str(lines)]) as agents:
            try:
                wait_for(lambda: os.path.exists(path))
                options = "--detach", "--transport", "local", "--hosts", f"n[1-{hosts}]:8", "true"
                began = time.monotonic()
                subprocess.run([*program, "client", path, *options], env=user.env, check=True, capture_output=True)
                yield user, Watched(user), time.monotonic() - began
                user.run("stop")
            finally:
                agents.kill()


def attach(user, *options):
    """The viewer, and how long it took to show output."""
    began, terminal = time.monotonic(), user.terminal("attach", *options, size=(200, 50))
    while b"loss=" not in terminal.raw:  # not through the screen, whose emulation would be most of the time
        terminal.raw += os.read(terminal.fd, 1 << 16)
    return terminal, time.monotonic() - began


def attach_time(user, *options):
    times = []
    for _ in range(3):
        terminal, took = attach(user, *options)
        terminal.process.kill()
        times.append(took)
    return statistics.median(times)


def simulated_hosts():
    print("\nSimulated hosts x 8 ranks:   start    engine  idle engine   TUI shows   TUI")
    for hosts in (64, 256, 1024):
        with simulated(hosts, 3) as (user, watched, start):
            watched.seconds_until(lambda: watched.chunks() == hosts * 24, 0)  # noqa: B023
            time.sleep(2)
            engine = watched.state.engine.pid
            before = cpu_seconds(engine)
            time.sleep(5)
            idle = (cpu_seconds(engine) - before) / 5
            terminal, shown = attach(user)
            figures = f"{start:24.2f} s{memory(engine):6.0f} MB{idle:13.1%}{shown:10.2f} s"
            print(f"  {hosts:>5}{figures}{memory(terminal.process.pid):5.0f} MB", flush=True)
            terminal.process.kill()


def attach_times(user):
    return f"{attach_time(user):.2f} s in the TUI, {attach_time(user, '--no-tui'):.2f} s headless"


def simulated_week():
    print("\nA simulated week: 8 ranks, each with a line every 10 s")
    with simulated(1, 20) as (user, _, _):
        print("  attach to a new run:", attach_times(user))
    with simulated(1, WEEK) as (user, watched, _):
        terminal, _ = attach(user)
        for day in (1, 4, 7):
            watched.seconds_until(lambda day=day: terminal.text and watched.chunks() >= 8 * WEEK * day // 7, 0)
            engine, viewer = memory(watched.state.engine.pid), memory(terminal.process.pid)
            print(f"  day {day}: engine {engine:.1f} MB, TUI {viewer:.1f} MB")
        terminal.process.kill()
        print("  attach after a week:", attach_times(user))


def main():
    simulated_hosts()
    simulated_week()
    real_hosts()
