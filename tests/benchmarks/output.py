"""Carrying output: how many lines a second, how many of them torn, and how soon one line shows.

python -m tests.benchmarks.output [buffered | whole_lines]
"""

import re
import statistics
import subprocess
import sys
import time
from functools import partial

from tests.benchmarks.rig import BIN, FLOOR, compare, rig

TAGGED, FLOOR_WITH_GCM = "mpirun --tag-output", "no launcher, with our cipher"
VARIANTS = {TAGGED: TAGGED.split(), FLOOR_WITH_GCM: [FLOOR, "-c", "aes128-gcm@openssh.com"]}
FLOOD = """
    lines, batch = map(int, sys.argv[1:3])
    block = (b"<" + b"x" * 97 + b">\\n") * batch
    stamp()
    while len(os.listdir("stamps")) < 8: time.sleep(0.005)
    for _ in range(lines // batch):
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()
"""
BUFFERED = """
    data = memoryview((b"<" + b"x" * 97 + b">\\n") * 2048)  # 25 writes, of which only the last ends a line
    stamp()
    while len(os.listdir("stamps")) < 8: time.sleep(0.005)
    for _ in range(int(sys.argv[1]) // 2048):
        for at in range(0, len(data), 8192):
            os.write(1, data[at : at + 8192])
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


def flood(bench, launcher, script, lines, torn, hosts=2):
    with open(bench.cwd / "console", "wb") as console:
        name, *options = VARIANTS.get(launcher, [launcher])
        _, ended = bench.run(bench.command(name, hosts, 8 // hosts, script, *options), stdout=console, stderr=console)
    whole = len(re.findall(rb"(?m)^[^<>\n]*(?:<std\w+>:)?<x{97}>\r?$", (bench.cwd / "console").read_bytes()))
    torn[launcher] = lines - whole
    return lines / (ended - bench.stamps()[-1])


def delay(bench, line):
    process, _ = bench.start(line, stdout=subprocess.PIPE)
    with process:
        return 1000 * statistics.median(time.time() - float(text.split()[-1]) for text in process.stdout)


def buffered(each=120 * 2048):
    """What a C library's buffer makes of a rank's output."""
    with rig(4) as bench:
        script, torn = f"{bench.script('buffered.py', BUFFERED)} {each}", {}
        launchers = {
            name: partial(flood, bench, name, script, 8 * each, torn, hosts=4)
            for name in ("clusterdash", "mpirun", TAGGED, FLOOR, FLOOR_WITH_GCM)
        }
        title = "Output from 8 ranks on 4 hosts: 2M lines of 100 bytes, in writes of 8 KiB that end in mid-line"
        compare(title, "lines/s", launchers, 5, higher_is_better=True)
        print("  torn or lost:", torn)


def whole_lines():
    with rig(2) as bench:
        bench.script("flood.py", FLOOD)
        for title, each, batch, peers in (
            ("2M lines of 100 bytes, 1,000 a write", 250_000, 1000, ("mpirun", TAGGED, "horovodrun", FLOOR)),
            ("800k lines of 100 bytes, one a write", 100_000, 1, ("mpirun", TAGGED, FLOOR)),
        ):
            torn = {}
            launchers = {
                name: partial(flood, bench, name, f"flood.py {each} {batch}", 8 * each, torn)
                for name in ("clusterdash", *peers)
            }
            compare(f"Output from 8 ranks: {title}", "lines/s", launchers, 7, ["horovodrun"], higher_is_better=True)
            print("  torn or lost:", torn)
        bars = bench.script("bars.py", BARS)
        launchers = {name: partial(flood, bench, name, bars, 80_000, {}) for name in ("clusterdash", TAGGED, FLOOR)}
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


def main():
    for benchmark in (buffered, whole_lines):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()


if __name__ == "__main__":
    main()
