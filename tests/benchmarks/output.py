"""Carrying output: how many lines a second, how many of them torn, and how soon one line shows."""

import re
import statistics
import subprocess
import time
from functools import partial

from tests.benchmarks.rig import BIN, FLOOR, compare, rig

FLOOD = """
    lines, batch = map(int, sys.argv[1:3])
    block = (b"<" + b"x" * 97 + b">\\n") * batch
    stamp()
    while len(os.listdir("stamps")) < 8: time.sleep(0.005)
    for _ in range(lines // batch):
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()
"""
BARS = """
    from tqdm import trange
    stamp()
    while len(os.listdir("stamps")) < 8: time.sleep(0.005)
    for _ in trange(10000, mininterval=0, miniters=1): pass
"""
PINGS = """
    time.sleep(1)
    for _ in range(40):
        print("at", time.time(), flush=True)
        time.sleep(0.05)
"""


def flood(bench, launcher, script, lines, torn):
    with open(bench.cwd / "console", "wb") as console:
        options = ("--tag-output",) if launcher == "mpirun" else ()
        _, ended = bench.run(bench.command(launcher, 2, 4, script, *options), stdout=console, stderr=console)
    whole = len(re.findall(rb"(?m)^[^<>\n]*(?:<std\w+>:)?<x{97}>\r?$", (bench.cwd / "console").read_bytes()))
    torn[launcher] = lines - whole
    return lines / (ended - bench.stamps()[-1])


def delay(bench, line):
    process, _ = bench.start(line, stdout=subprocess.PIPE)
    with process:
        return 1000 * statistics.median(time.time() - float(text.split()[-1]) for text in process.stdout)


def main():
    with rig(2) as bench:
        bench.script("flood.py", FLOOD)
        for title, each, batch, peers in (
            ("2M lines of 100 bytes, 1,000 a write", 250_000, 1000, ("mpirun", "horovodrun", FLOOR)),
            ("800k lines of 100 bytes, one a write", 100_000, 1, ("mpirun", FLOOR)),
        ):
            torn = {}
            launchers = {
                name: partial(flood, bench, name, f"flood.py {each} {batch}", 8 * each, torn)
                for name in ("clusterdash", *peers)
            }
            compare(f"Output from 8 ranks: {title}", "lines/s", launchers, 7, ["horovodrun"], higher_is_better=True)
            print("  torn or lost:", torn)
        bars = bench.script("bars.py", BARS)
        launchers = {name: partial(flood, bench, name, bars, 80_000, {}) for name in ("clusterdash", "mpirun", FLOOR)}
        compare("Output from 8 ranks: tqdm, 80k redraws", "redraws/s", launchers, 3, higher_is_better=True)
        script = bench.script("pings.py", PINGS)
        lines = {
            "clusterdash": bench.command("clusterdash", 1, 1, script),
            "ssh": f"ssh node1 {BIN}/python {bench.cwd / script}",
        }
        compare(
            "A rank's print to the console",
            "ms",
            {name: partial(delay, bench, line) for name, line in lines.items()},
            7,
        )
