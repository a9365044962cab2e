"""What the benchmarks share: a lab, each launcher's command line, and interleaved measuring."""

import contextlib
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from pathlib import Path

from tests.harness import CLUSTERDASH, PROGRAMS, User
from tests.lab import FRAMEWORK_PYTHON, Lab

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include eth0"
FLOOR = "no launcher: ssh from a shell loop"
# What any launcher in Python must add to that: the standard modules that it needs, here and on each host.
PYTHON_FLOOR = "the loop, with idle Pythons"
IDLE_HERE, IDLE_THERE = "-I -S -c import\\ asyncio,json", "-I -S -c import\\ json,socket,signal,ctypes"
LEAST, LEAST_PARAMIKO = "the least launcher", "the least launcher, with paramiko"
BIN = Path(FRAMEWORK_PYTHON).parent


class Rig:
    def __init__(self, lab, user):
        self.lab, self.user, self.cwd = lab, user, user.cwd
        self._port = 29400

    def command(self, launcher, hosts, each, script, *options):
        """A shell line that starts `each` ranks of a Python script on each of the first `hosts` hosts."""
        names = self.lab.hosts[:hosts]
        self.user.write("hosts", "".join(f"{name} slots={each}\n" for name in names))
        self._port += 1
        more, python = shlex.join(options), FRAMEWORK_PYTHON
        addresses = ",".join(f"10.77.1.{number + 1}" for number in range(hosts))
        meeting = f"--nnodes {hosts} --nproc-per-node {each} --rdzv-backend c10d --rdzv-endpoint node1:{self._port}"
        on_each = f"cd {self.cwd}; for rank in {' '.join(map(str, range(each)))}; do {python} -u {script} & done; wait"

        def loop(here="", there=""):
            login = f'ssh {more} $host "{there} {on_each}"'
            return f"bash -c '{here} for host in {' '.join(names)}; do {login} & done; wait'"

        def least(transport):
            words = transport, ",".join(names), f"{python} {IDLE_THERE};", on_each, *options
            return shlex.join([sys.executable, str(PROGRAMS / "least_launcher.py"), *words])

        return {
            LEAST: least("ssh"),
            LEAST_PARAMIKO: least("paramiko"),
            FLOOR: loop(),
            PYTHON_FLOOR: loop(f"{python} {IDLE_HERE};", f"{python} {IDLE_THERE};"),
            "clusterdash": f"{CLUSTERDASH} --no-tui --hostfile hosts --ssh-keep 0 {more} {script}",
            "mpirun": f"{MPIRUN} --hostfile hosts {more} {python} -u {script}",
            "torchrun": f"pdsh -R ssh -w {','.join(names)} 'cd {self.cwd}; {BIN}/torchrun {meeting} {more} {script}'",
            "deepspeed": f"deepspeed -H hosts --master_port {self._port} --no_local_rank {script}",
            "horovodrun": f"horovodrun -np {hosts * each} -hostfile hosts --gloo --start-timeout 120 {python} {script}",
            "mlx.launch": f"mlx.launch --hosts {addresses} -n {each} --backend ring --python {python} {script}",
        }[launcher]

    def start(self, line, **options):
        """On the login host. Returns the process, and the time at which its shell handed over to it."""
        shutil.rmtree(self.cwd / "stamps", ignore_errors=True)
        (self.cwd / "stamps").mkdir()
        reader, writer = os.pipe()
        argv = [*self.lab.head, "bash", "-c", f"echo $EPOCHREALTIME >&{writer}; exec {line} {writer}>&-"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        process = subprocess.Popen(argv, cwd=self.cwd, env=self.user.env, pass_fds=[writer], **streams)
        os.close(writer)
        with open(reader) as stamp:
            return process, float(stamp.readline())

    def run(self, line, timeout=300, **options):
        """Returns when it began and when it ended."""
        process, began = self.start(line, **options)
        with process:
            _wait(process, timeout)
        return began, time.time()

    def stamps(self, prefix=""):
        """The times that ranks wrote with `stamp`."""
        return sorted(float(path.name.split("@")[1]) for path in (self.cwd / "stamps").glob(prefix + "*"))

    def script(self, name, text):
        path = "stamps/{what}@{time.time()}@{os.getpid()}@{os.urandom(8).hex()}"  # other hosts have the same pids
        prelude = f"import os, sys, time\ndef stamp(what=''): open(f'{path}', 'w')\n"
        (self.cwd / name).write_text(prelude + textwrap.dedent(text))
        return name

    def reset(self):
        """Kill whatever a launcher left, by restarting the hosts."""
        for host in self.lab.hosts:
            self.lab("heal", host)
            self.lab("crash", host)
            self.lab("boot", host)


def _wait(process, timeout):
    """Without Popen.wait's polling, which would round the time up."""
    alarm = threading.Timer(timeout, process.kill)
    alarm.start()
    process.wait()
    alarm.cancel()


@contextlib.contextmanager
def rig(hosts):
    with Lab(hosts) as lab, tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        yield Rig(lab, User(Path(directory), lab.head, FRAMEWORK_PYTHON))


def compare(title, unit, contenders, rounds=5, slow=(), higher_is_better=False):
    """Measure each in turn, again and again, and print medians. The first is what the others are compared with."""
    samples = {name: [] for name in contenders}
    for number in range(rounds):
        for name, measure in contenders.items():
            if number < 3 or name not in slow:
                samples[name].append(measure())
    print(f"\n{title}")
    medians = {name: statistics.median(values) for name, values in samples.items()}
    ours = next(iter(medians.values()))
    for name, median in medians.items():
        ratio = ours / median if higher_is_better else median / ours
        print(f"  {name:<38}{median:>12,.{0 if median > 999 else 3}f} {unit:<9}{ratio:6.2f}x", flush=True)
    return medians
