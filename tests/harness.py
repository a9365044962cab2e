"""Running the installed `clusterdash` command as a user would."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import time
from pathlib import Path

import pyte

CLUSTERDASH = str(Path(sys.executable).with_name("clusterdash"))
PROGRAMS = Path(__file__).with_name("programs")


def wait_for(condition, timeout=30, what="a condition", give_up=False):
    deadline = time.monotonic() + timeout
    asked_at = time.monotonic()
    while not (result := condition()):
        if give_up and time.monotonic() > deadline:
            break
        assert time.monotonic() < deadline or give_up, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(min(0.03 + 2 * (time.monotonic() - asked_at), 0.25))  # a costly check must not fill a core
        asked_at = time.monotonic()
    return result


def process_state(pid):
    """As ps gives it; empty if there is no such process."""
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()


def alive(pid):
    return process_state(pid)[:1] not in ("", "Z")


def ready_standbys(cwd):
    """The pids of the interpreters that have done their imports there, and wait to become ranks. Linux only."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_standby = b"helper.py\0standby\0" in (process / "cmdline").read_bytes()
            if is_standby and (process / "cwd").samefile(cwd) and int((process / "oom_score_adj").read_text()) == 1000:
                found.append(int(process.name))
    return found


def by_rank(output):
    """Labelled output as {rank: [lines]}."""
    lines = {}
    for rank, line in re.findall(r"(?m)^\[(\d+)\] +(.*)$", output):
        lines.setdefault(int(rank), []).append(line)
    return lines


class Background:
    """A running client whose output goes to files."""

    def __init__(self, argv, directory, name, **options):
        self._out, self._err = directory / f"{name}.out", directory / f"{name}.err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
            # A suite that runs in a shell's background ignores SIGINT, and so would the client.
            options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
            self.process = subprocess.Popen(argv, start_new_session=True, **options)

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def expect(self, text, times=1, timeout=60):
        wait_for(
            lambda: (self.stdout + self.stderr).count(text) >= times,
            timeout,
            lambda: f"{times} x {text!r} in:\n{self.stdout[-2000:]}\n{self.stderr[-3000:]}",
        )

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=60):
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running:\n{self.stdout[-2000:]}\n{self.stderr[-3000:]}") from None


class Terminal:
    """A client on a real pseudo-terminal, with the screen that a user would see."""

    def __init__(self, argv, cwd, env, size):
        self.screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, "TERM": "xterm-256color"},
            stdin=child,
            stdout=child,
            stderr=child,
            start_new_session=True,
            preexec_fn=self._take_terminal,
        )
        os.close(child)

    @staticmethod
    def _take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    @property
    def text(self):
        with contextlib.suppress(OSError):
            while select.select([self.fd], [], [], 0)[0] and (data := os.read(self.fd, 1 << 16)):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def expect(self, text, timeout=30):
        wait_for(lambda: text in self.text, timeout, lambda: f"{text!r} on:\n{self.text}")

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        wait_for(lambda: self.text is not None and self.process.poll() is not None, what=lambda: f"exit:\n{self.text}")
        return self.process.returncode


class User:
    """Someone with a working directory, a run directory and a shell of their own."""

    def __init__(self, directory, prefix=(), python=sys.executable):
        self.cwd, self.runs, self._scratch = directory / "work", directory / "runs", directory
        self.cwd.mkdir()
        self._prefix, self._clients = list(prefix), []
        self.command = [CLUSTERDASH]
        ignored = ("SLURM_", "CLUSTERDASH_", "PYTHON", "OMP_", "NCCL_", "CUDA_", "NO_COLOR", "XDG_", "HF_")
        ignored += ("KUBERNETES_", "PBS_", "LSB_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ignored) and name != "CI"}
        self.env.update(
            CLUSTERDASH_LOG_DIR=str(self.runs),
            XDG_CONFIG_HOME=str(directory / "config"),
            PATH=f"{Path(python).parent}:{os.environ['PATH']}",
        )

    def move_to(self, host):
        """Log in to a lab host, from the login host."""
        self._prefix = [self._prefix[0], "on", host, "env", "-C", str(self.cwd)]

    def write(self, name, text):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return name

    def script(self, text, name="job.py"):
        prelude = "import os, signal, subprocess, sys, time\nRANK = int(os.environ['CLUSTERDASH_RANK'])\n"
        return self.write(name, prelude + textwrap.dedent(text))

    def program(self, name):
        shutil.copy(PROGRAMS / name, self.cwd)
        return name

    def shell(self, *argv, status=0, env=None, text=True, timeout=150, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [*self._prefix, *argv],
            cwd=self.cwd,
            env={**self.env, **(env or {})},
            capture_output=True,
            timeout=timeout,
            **({"errors": "replace"} if text else {}),
            **options,
        )
        assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
        return done

    def run(self, *args, **options):
        return self.shell(*self.command, *args, **options)

    def refused(self, *args, **options):
        """Bad input: status 2, no traceback, no output. Returns the message."""
        done = self.run(*args, status=2, **options)
        assert "Traceback" not in done.stderr and not done.stdout
        return done.stderr

    def json(self, *args, **options):
        return json.loads(self.run(*args, **options).stdout)

    def status(self, *args):
        return self.json("status", "--json", *args)

    def start(self, *args, before=(), env=None, on=None, **options):
        """With `on`, the client runs on that lab host instead of the login host."""
        prefix = [self._prefix[0], "on", on, "env", "-C", str(self.cwd)] if on else self._prefix
        argv, name = [*prefix, *before, *self.command, *args], f"client{len(self._clients)}"
        self._clients.append(
            Background(argv, self._scratch, name, cwd=self.cwd, env={**self.env, **(env or {})}, **options)
        )
        return self._clients[-1]

    def terminal(self, *args, size=(100, 30)):
        self._clients.append(Terminal([*self._prefix, *self.command, *args], self.cwd, self.env, size))
        return self._clients[-1]

    def events(self, kind):
        lines = (Path(self.status()["directory"]) / "events.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["type"] == kind]

    def kill_engine(self):
        pid = self.events("EngineStarted")[-1]["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not alive(pid))

    def relay(self):
        """Options for two hosts behind programs/relay.py."""
        return "--transport", f"{sys.executable} {PROGRAMS / 'relay.py'} {{host}}", "--hosts", "a,b"

    def use_copy(self, package):
        """Run clusterdash from the folder that holds another copy of it."""
        self.command = ["env", f"PYTHONPATH={package.parent}", sys.executable, "-m", "clusterdash"]

    def temporary_directories(self):
        """Those of the latest run's engine and agents that exist."""
        engine = Path(self.events("EngineStarted")[-1]["socket"]).parent
        return [
            path for path in (engine, *Path("/tmp").glob(f"*{self.events('Created')[0]['token']}*")) if path.exists()
        ]

    def log(self, rank, stream="stdout", attempt=0):
        return (Path(self.status()["directory"]) / f"attempt-{attempt}/rank-{rank}/{stream}.log").read_bytes()

    def clean_up(self):
        for client in self._clients:
            client.process.kill()
            client.process.wait()
        for path in self.runs.glob("*/events.jsonl") if not self._prefix else ():  # a lab ends its own when it goes
            if b'"Finished"' not in path.read_bytes():
                self.run("stop", "--grace", "0", path.parent.name, status=None, timeout=30)
        complaints = "".join(path.read_text() for path in self.runs.glob("*/engine.log"))
        assert not complaints, complaints
