"""From the command to the first rank's line, against a bare sbatch and srun of the same ranks."""

import time
from functools import partial

from tests.benchmarks.rig import compare, rig
from tests.harness import CLUSTERDASH, wait_for
from tests.lab import FRAMEWORK_PYTHON
from tests.slurm import configure

NODES, EACH = 2, 4
ROUNDS = 15
CYCLE = 3.0  # Slurm starts batch jobs only this often, so each contender is launched at the same points of that cycle
BARE = "sbatch and srun"


def until_first_line(bench, line, phases):
    """As a user sees it: in our output, or in the job's file."""
    wait_for(lambda: not bench.lab("run", "squeue", "--noheader"))
    time.sleep((next(phases) - time.time()) % CYCLE)
    shown = bench.cwd / "shown"
    with shown.open("w") as output:
        process, began = bench.start(line, stdout=output)
    with process:
        while "first line" not in shown.read_text():
            assert time.time() < began + 60, f"no rank started: {line}"
            time.sleep(0.005)
        return time.time() - began


def main():
    with rig(NODES) as bench:
        bench.lab("slurm")
        script = bench.script("trivial.py", "print('first line')")
        asks = f"--nodes={NODES} --ntasks-per-node={EACH} --gres=gpu:{EACH} --output=shown --open-mode=append"
        options = f"--no-tui --transport slurm --nnodes {NODES} --nproc-per-node {EACH}"
        lines = {
            BARE: f"sbatch --quiet {asks} --wrap='srun {FRAMEWORK_PYTHON} -u {script}'",
            "clusterdash": f"{CLUSTERDASH} {options} {script}",
        }

        def measure(title):
            contenders = {
                name: partial(until_first_line, bench, line, (CYCLE * at / ROUNDS for at in range(ROUNDS)))
                for name, line in lines.items()
            }
            compare(title, "s", contenders, ROUNDS)

        measure(f"Slurm with its default settings: {NODES} nodes x {EACH} ranks")
        configure(bench.lab, "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0")
        measure("The same, with no batch_sched_delay")
