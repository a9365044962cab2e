"""The commands and screens, on small and large inputs.

python -m tests.benchmarks.commands [short_commands | export_shapes | stored_runs | on_hosts]...
"""

import collections
import contextlib
import ctypes
import itertools
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from clusterdash.protocol.wire import STDERR, STDOUT
from clusterdash.runs.output import RECORD
from clusterdash.text import table
from tests.benchmarks.rig import compare, rig
from tests.benchmarks.top import GPUS, HELD, fill
from tests.benchmarks.tui import Stopwatch
from tests.harness import CLUSTERDASH, User
from tests.tui.recordings import Recording

LOG = """
    for block in range(int(sys.argv[1])):
        lines = [f"step {block * 10000 + n} loss={n / 7:.4f} grad_norm={n % 97}.5".ljust(99, ".") for n in range(10000)]
        print("\\n".join([*lines, "checkpoint saved"]))
"""

TYPICAL_LOG = """
    for step in range(int(sys.argv[1])):
        print(f"[2027-01-04 10:{step % 60:02}:00] step {step} loss={9 / (step + 9):.4f} lr=3.00e-04")
        for shard in range(9):
            print(f"[2027-01-04 10:{step % 60:02}:00] [INFO] the loader has opened /data/shard-{step + shard}.tar")
"""
WAITING = "while True: time.sleep(1)"
PR_SET_CHILD_SUBREAPER = 36
ONE_RANK = "--hosts", "node1", "--nproc-per-node", "1", "--share-gpus"


def timed(user, *argv):
    with open(user.cwd / "console", "wb") as console:  # grep stops early if it writes to /dev/null
        began = time.perf_counter()
        subprocess.run(argv, cwd=user.cwd, env=user.env, stdout=console, stderr=console, check=True)
        return time.perf_counter() - began


def short_commands():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        user = User(Path(directory))
        for runs, hosts in ((3, 8), (30, 80)):
            while len(list(user.runs.glob("*"))) < runs:
                user.run("--nproc-per-node", str(hosts), "true")
            user.write("hosts", f"gpu[1-{hosts * 3}] slots=8")
            commands = ("--help", "ls", "status", "logs", "hosts hosts", "--dry-run --hostfile hosts x.py", "report")
            ours = {f"clusterdash {line}": partial(timed, user, CLUSTERDASH, *line.split()) for line in commands}
            title = f"Commands: {runs} runs of {hosts} ranks, {hosts * 3} hosts in the file"
            compare(title, "s", {"python -c pass": partial(timed, user, sys.executable, "-c", "pass"), **ours}, 15)
        user.run("--nproc-per-node", "8", "--ranks", "none", user.script(LOG), "125")
        logs = [str(path) for path in Path(user.status()["directory"]).rglob("stdout.log")]
        for pattern in ("checkpoint", "loss=(nan|inf)", r"step [0-9]+00000 "):
            searchers = {
                "grep -E": partial(timed, user, "sh", "-c", 'grep -E "$@"; [ $? != 2 ]', "sh", pattern, *logs),
                "clusterdash logs --grep": partial(timed, user, CLUSTERDASH, "logs", "--grep", pattern),
            }
            compare(f"Searching 1 GB for {pattern!r}", "s", searchers, 3)
        for what, program, size in (("only metrics", LOG, "100"), ("a tenth metrics", TYPICAL_LOG, "135000")):
            user.run("--ranks", "none", user.script(program), size)
            exports = {line: partial(timed, user, CLUSTERDASH, *line.split()) for line in ("metrics", "metrics --json")}
            compare(f"Exporting 100 MB of log, {what}", "s", exports, 3)


def hugging_face(step, every=10):
    """Each write has a record of its own, as those of a real job do."""
    done, rate = step % 100 // 10, 3 + random.random()
    clock = f"{step // 3600}:{step // 60 % 60:02}:{step % 60:02}"
    bar = f"\r{step // 10000:3}%|{'█' * done:<10}| {step}/1000000 [{clock}<71:10:05,  {rate:.2f}it/s]"
    if step % every:
        return [(STDERR, bar)]
    numbers = {"loss": round(9 * random.random(), 4), "grad_norm": random.random(), "learning_rate": 5e-5 / step}
    return [(STDERR, f"{bar}\r{' ' * 70}\r{bar}"), (STDOUT, f"{numbers | {'epoch': round(step / 4e5, 2)}}\n")]


def unrounded(step):
    return [(STDOUT, f"step {step} " + " ".join(f"{name}_loss={random.random()}" for name in "abcdefghijkl") + "\n")]


def dense(step):
    return [(STDOUT, f"step {step} loss={random.random():.4f} lr=3.00e-04 grad_norm={random.random():.4f}\n")]


def padded(step):
    return [(STDOUT, f"step {step} loss={random.random():.4f} grad_norm={step % 97}.5".ljust(99, ".") + "\n")]


SHAPES = {  # what a step writes, and the steps to one record of the index
    "Hugging Face, a dict in 10 steps": (hugging_face, 1),
    "Hugging Face, a dict each step": (partial(hugging_face, every=1), 1),
    "twelve unrounded floats a line": (unrounded, 200),
    "dense 53-byte lines": (dense, 1000),
    "a record for each line": (padded, 1),
}


def recorded(root, shape, size, name="log"):
    """A run with about `size` bytes of log."""
    writes_of, together = SHAPES[shape]
    random.seed(0)
    made = Recording(root, name, ["gpu1"], 1).start()
    os.makedirs(os.path.dirname(made.run.log_path(0, 0, STDOUT)))
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(open(made.run.log_path(0, 0, stream), "wb")) for stream in (STDOUT, STDERR)]
        index = stack.enter_context(open(made.run.index_path, "wb"))
        for first in itertools.count(1, together):
            writes = [write for step in range(first, first + together) for write in writes_of(step)]
            for stream, texts in itertools.groupby(writes, lambda write: write[0]):
                data, log = "".join(text for _, text in texts).encode(), logs[stream]
                sizes = len(data), data.count(b"\n"), len(data) - 1 - data.rfind(b"\n")
                index.write(RECORD.pack(made.now + first / 3, 0, 0, stream, log.tell(), *sizes, 0))
                size -= log.write(data)
            if size <= 0:
                break
    return made.path


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def export_speed(user, megabytes, *words):
    """In processor time, which a busy machine hardly changes."""
    before = children_cpu()
    timed(user, CLUSTERDASH, "metrics", *words)
    return megabytes / (children_cpu() - before)


def export_shapes(megabytes=30):
    for shape in SHAPES:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            user = User(Path(directory))
            export = partial(export_speed, user, megabytes, recorded(directory, shape, megabytes * 10**6))
            forms = {"metrics": export, "metrics --json": partial(export, "--json")}
            compare(f"Exporting {megabytes} MB of log: {shape}", "MB/s", forms, 3, higher_is_better=True)


def cpu_of(work):
    before = children_cpu()
    work()
    return children_cpu() - before


def tenfold(title, measure):
    """`measure` gives names and seconds, for an input of size 1 or 10."""
    small, large = dict(measure(1)), dict(measure(10))
    rows = [(name, f"{small[name]:.2f}", f"{large[name]:.2f}", f"{large[name] / small[name]:.1f}x") for name in small]
    print("\n" + table([(f"{title}: seconds of processor time", "small", "ten times", ""), *rows]), flush=True)


def shown(user, argv, *steps):
    """Open a screen. Each step is the keys to type, and the text to wait for."""
    with contextlib.closing(Stopwatch(user, CLUSTERDASH, *argv)) as screen:
        for keys, text in steps:
            screen.type(keys)
            assert screen.sees(text, 60), text


def stored_runs():
    def measure(scale):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            user = User(Path(directory))
            for number in range(2 * scale):
                size = 10**5 if number < 2 * scale - 1 else 2 * 10**6 * scale
                recorded(user.runs, "Hugging Face, a dict in 10 steps", size, f"log{number:02}")
            for line in ("ls", "ls --json", "status", "report", "metrics"):
                yield line, min(cpu_of(partial(timed, user, CLUSTERDASH, *line.split())) for _ in range(3))
            yield "the run screen", cpu_of(partial(shown, user, ["attach"], ("", "grad_norm")))
            yield "the charts", cpu_of(partial(shown, user, ["attach"], ("", "grad_norm"), ("4", "┤")))

    tenfold("2 runs, the latest with 2 MB of log", measure)


def descendants_cpu():
    """Of those that live and those that have ended."""
    children = collections.defaultdict(list)
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            children[int(fields[1])].append((int(path.parent.name), sum(map(int, fields[11:15]))))

    def ticks(parent):
        return sum(own + ticks(pid) for pid, own in children[parent])

    return children_cpu() + ticks(os.getpid()) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def adopting_orphans():
    """So that engines and hosts stay our descendants."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0)


def on_hosts():
    def cost(*words):
        before = descendants_cpu()
        user.run(*words)
        return descendants_cpu() - before

    def cost_of_top(hosts, number):
        before, terminal = descendants_cpu(), user.terminal("top", *hosts, size=(200, 50))
        terminal.expect(f"{(GPUS - HELD) * number} FREE")
        terminal.type("q")
        terminal.wait()
        return descendants_cpu() - before

    def measure(scale):
        hosts, via = ("--hosts", f"node[1-{scale}]", "--ssh-keep", "0"), ("--via", "node1")
        yield "top --once, 1 host", cost("top", "--once", *hosts)
        yield "top's screen, 1 host", cost_of_top(hosts, scale)
        yield "exec true, 1 host", cost("exec", *hosts, "true")
        yield "exec, 500,000 lines", cost("exec", "--hosts", "node1", "seq", str(500_000 * scale))
        user.run(
            "--detach", "--hosts", "node1", "--nproc-per-node", str(3 * scale), "--share-gpus", user.script(WAITING)
        )
        yield "stacks, 3 ranks", cost("stacks")
        yield "stacks --for 3, 3 ranks", cost("stacks", "--for", "3")
        user.run("stop")
        for what, maker in (
            ("500 files", f"seq {500 * scale} | split -l 1 -a 4"),
            ("20 MB", f"head -c {20 * scale}M /dev/zero >m"),
        ):
            with tempfile.TemporaryDirectory(dir="/tmp") as project:  # which is each host's own
                user.cwd, shared = Path(project), user.cwd
                user.run(*ONE_RANK, "--sync", "sh", "-c", maker)
                yield f"pull, {what}", cost("pull")
                yield f"pull, {what}, again", cost("pull")
                user.cwd = shared
        yield "a job with --via, 20,000 lines", cost(*via, *ONE_RANK, user.script(TYPICAL_LOG), str(2000 * scale))
        for command in ("ls", "status", "logs", "metrics", "report"):
            shutil.rmtree(user.runs, ignore_errors=True)  # as on a new machine
            yield f"{command} --via", cost(command, *via)

    with adopting_orphans(), rig(10) as bench:
        fill(bench)
        user = bench.user
        user.run("--via", "node1", *ONE_RANK, "true")  # which unpacks our program there
        tenfold("With the engine, ssh and the hosts", measure)


def main():
    for benchmark in (short_commands, export_shapes, stored_runs, on_hosts):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()


if __name__ == "__main__":
    main()
