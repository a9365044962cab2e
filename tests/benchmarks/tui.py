"""The dashboard's speed beside its peers', each on a real pseudo-terminal: python -m tests.benchmarks.tui [NAME...]

toolong needs an older Textual, so it is installed in a virtual environment of its own, unless TOOLONG names its `tl`.
"""

import contextlib
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from clusterdash.text import table
from tests.harness import CLUSTERDASH, Terminal, User
from tests.tui import recordings

SIZE = 120, 40
EMPTY_APP = """\
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""
FLOOD = """
line = f"step 100 loss=0.3141 rank {RANK} " + "x" * 50
while True:
    print(line)
"""
BUSY = "print('up')\nwhile True: pass"


class Stopwatch(Terminal):
    """Looks for bytes as they come: emulating a screen would take longer than what is measured."""

    def __init__(self, user, *argv):
        self.started = time.perf_counter()
        super().__init__(argv, user.cwd, user.env, SIZE)

    def sees(self, marker, timeout=300.0):
        seen, deadline = b"", time.perf_counter() + timeout
        while marker.encode() not in seen:
            if not select.select([self.fd], [], [], max(0, deadline - time.perf_counter()))[0]:
                return False
            seen = seen[-200:] + os.read(self.fd, 1 << 16)
            if time.perf_counter() > deadline:
                break
        return marker.encode() in seen

    def since_start(self, marker):
        assert self.sees(marker), f"{marker!r} never came"
        return time.perf_counter() - self.started

    def idle(self, seconds):
        self.sees("\0never\0", seconds)

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


def timed(user, *argv):
    return contextlib.closing(Stopwatch(user, *argv))


def first_paint(user):
    recordings.failed(user.runs)
    programs = {
        "empty": ("painted", sys.executable, user.write("empty.py", EMPTY_APP)),
        "run screen": ("FAILED", CLUSTERDASH, "attach"),
        "launch screen": ("new job", CLUSTERDASH),
    }
    times = {name: [] for name in programs}
    for _ in range(9):
        for name, (marker, *argv) in programs.items():
            with timed(user, *argv) as screen:
                times[name].append(screen.since_start(marker))
    empty = statistics.median(times.pop("empty"))
    for name, took in zip(times, map(statistics.median, times.values()), strict=True):
        yield f"first paint, {name}", f"{took:.3f} s", f"empty app {empty:.3f} s", f"{took / empty:.2f}x", "<= 1.5x"


def key_to_paint(user):
    """Ranks mostly run elsewhere, so the job is kept off the dashboard's core. Then again, with all cores shared."""
    cores = sorted(os.sched_getaffinity(0))

    def median_delay(script, job_cores, own_cores):
        os.sched_setaffinity(0, job_cores)
        user.run("--detach", "--nproc-per-node", "4", "--grace", "0", user.script(script))
        os.sched_setaffinity(0, own_cores)
        with timed(user, CLUSTERDASH, "attach") as screen:
            screen.since_start("4 running")
            screen.idle(1)
            delays = []
            for press in range(1, 41):
                screen.idle(0.07 + press % 7 * 0.013)  # out of step with the screen's own timer
                screen.started = time.perf_counter()
                screen.type("]")
                delays.append(screen.since_start(f"▸ rank {press % 4}"))
        os.sched_setaffinity(0, cores)
        user.run("stop")
        size = sum(log.stat().st_size for log in user.runs.glob("*/attempt-0/*/stdout.log"))
        shutil.rmtree(user.runs)
        return statistics.median(delays) * 1000, size >> 20

    apart = cores[1:] or cores, cores[:1]
    idle, _ = median_delay("print('up'); time.sleep(600)", *apart)
    floor, _ = median_delay(BUSY, cores, cores)  # what sharing the cores costs with no output at all
    yield "key to paint beside busy, silent ranks", f"{floor:.1f} ms", f"idle {idle:.1f} ms", f"{floor / idle:.2f}x", ""
    for name, where in (("a core of its own", apart), ("the ranks' cores", (cores, cores))):
        flooded, size = median_delay(FLOOD, *where)
        what = f"key to paint in a {size} MB flood, on {name}"
        yield what, f"{flooded:.1f} ms", f"idle {idle:.1f} ms", f"{flooded / idle:.2f}x", "<= 2x"


def big_log(user):
    """From the start of the program until both the last line and the first have been on the screen."""
    made = recordings.Recording(user.runs, "big", ["localhost"], 1).start()
    piece = b"".join(b"step %07d loss=0.3141 %s\n" % (number, b"x" * 58) for number in range(780))
    for data in (b"FIRSTLINE\n", *[piece] * ((1 << 30) // len(piece)), b"LASTLINE\n"):
        made.write(0, data)
    results = []
    for argv in ((CLUSTERDASH, "attach"), (_toolong(), made.run.log_path(0, 0, 0))):
        with timed(user, *argv) as screen:
            screen.since_start("LASTLINE")
            screen.type("\x1b[H")
            while not screen.sees("FIRSTLINE", 0.25):
                assert time.perf_counter() - screen.started < 600, "the first line never came"
                screen.type("\x1b[H")
            results.append((time.perf_counter() - screen.started, screen.peak_megabytes()))
    (ours, our_memory), (theirs, their_memory) = results
    yield "1 GB log, end to end", f"{ours:.2f} s", f"toolong {theirs:.2f} s", f"{theirs / ours:.1f}x sooner", ">= 2x"
    yield "1 GB log, peak memory", f"{our_memory:.0f} MB", f"toolong {their_memory:.0f} MB", "", "< 200 MB"
    made.emit(recordings.events.Finished("stopped", 0))


def idle_cpu(user):
    with timed(user, CLUSTERDASH, "--nproc-per-node", "256", "--", "sh", "-c", "echo up; exec sleep 600") as screen:
        screen.since_start("256 running")
        screen.idle(3)
        before = screen.cpu_seconds()
        screen.idle(15)
        share = (screen.cpu_seconds() - before) / 15
    yield "idle CPU at 256 ranks", f"{share:.1%} of a core", "", "", "< 3%"


def _toolong():
    venv = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clusterdash-bench" / "toolong"
    if not os.environ.get("TOOLONG") and not (venv / "bin/tl").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "-q", "toolong==1.5.0"], check=True)
    return os.environ.get("TOOLONG") or str(venv / "bin/tl")


def main():
    rows = [("", "clusterdash", "beside", "ratio", "wanted")]
    for benchmark in (first_paint, key_to_paint, big_log, idle_cpu):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
                user = User(Path(directory))
                try:
                    rows += benchmark(user)
                finally:
                    user.clean_up()
    print(table(rows))


if __name__ == "__main__":
    main()
