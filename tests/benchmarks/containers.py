"""From the command to the first rank's line, in containers."""

import subprocess
import time
from functools import partial

from tests.benchmarks.rig import IDLE_HERE, IDLE_THERE, compare, rig
from tests.lab import FRAMEWORK_PYTHON

IMAGE = "lab/python:1"


def first_line(bench, line):
    process, began = bench.start(line, stdout=subprocess.PIPE)
    with process:
        assert b"up" in process.stdout.readline()
        took = time.time() - began
        process.stdout.read()
    time.sleep(1)  # while the containers are removed
    return took


def main():
    with rig(4) as bench:
        bench.lab.containers("docker")
        script = bench.script("up.py", "print('up')")
        for hosts, each in ((2, 1), (4, 4)):
            ranks = f"for rank in {' '.join(map(str, range(each)))}; do python3 -u {script} & done; wait"
            run = f"docker run --rm --network host -v {bench.cwd}:/work -w /work {IMAGE} sh -c '{ranks}'"
            logins = "".join(f'ssh {host} "{run}" &\n' for host in bench.lab.hosts[:hosts])
            idle = f"{FRAMEWORK_PYTHON} {IDLE_HERE}\n" + logins.replace("for rank", f"python3 {IDLE_THERE}; for rank")
            ours = partial(bench.command, "clusterdash", hosts, each, script, "--image", IMAGE)
            lines = {
                "clusterdash, cold": ours(),
                "clusterdash, kept connections": ours("--ssh-keep", "60"),
                "docker run over ssh": f"sh {bench.user.write('bare.sh', logins + 'wait')}",
                "the same, with idle Pythons": f"sh {bench.user.write('idle.sh', idle + 'wait')}",
            }
            contenders = {name: partial(first_line, bench, line) for name, line in lines.items()}
            compare(f"To the first line, in Docker: {hosts} hosts x {each} ranks", "s", contenders, 9)
