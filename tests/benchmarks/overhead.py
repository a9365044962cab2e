"""What a job pays for running under us."""

import time
from functools import partial

from tests.benchmarks.rig import BIN, compare, rig

STEPS = """
    import statistics, torch
    torch.set_num_threads(1)
    model, inputs, times = torch.nn.Linear(512, 512), torch.randn(256, 512), []
    for step in range(600):
        began = time.perf_counter()
        model(inputs).sum().backward()
        print("step", step, "loss=0.5")
        times.append(time.perf_counter() - began)
    open("mean", "w").write(str(statistics.mean(times[50:])))
"""
IDLE_FOR = 30


def step_time(bench, line):
    bench.run(line)
    return 1000 * float((bench.cwd / "mean").read_text())


def idle_agent(bench, *options):
    """Its resident memory in MB, and its share of a core."""
    process, _ = bench.start(bench.command("clusterdash", 8, 1, bench.script("idle.py", "time.sleep(600)"), *options))
    time.sleep(5)
    (pid,) = [pid for pid, line in bench.lab.processes("node1").items() if " -I -S " in line]

    def busy():
        lines = bench.lab("on", "node1", "sh", "-c", f"cat /proc/{pid}/task/*/schedstat").splitlines()
        return sum(int(line.split()[0]) for line in lines) / 1e9

    before = busy()
    time.sleep(IDLE_FOR)
    share = (busy() - before) / IDLE_FOR
    memory = int(bench.lab("on", "node1", "ps", "-o", "rss=", "-p", str(pid))) / 1024
    with process:
        process.terminate()
    return f"{memory:.1f} MB, {share:.2%} of a core"


def main():
    with rig(8) as bench:
        script = bench.script("steps.py", STEPS)
        lines = {"clusterdash": bench.command("clusterdash", 1, 1, script), "bare": f"{BIN}/python -u {script}"}
        compare(
            "A training step that prints a line",
            "ms",
            {name: partial(step_time, bench, line) for name, line in lines.items()},
            7,
        )
        print("\nAn idle agent, among 8 hosts")
        print("  fixed job:  ", idle_agent(bench))
        print("  elastic job:", idle_agent(bench, "--nnodes", "2:8"))
