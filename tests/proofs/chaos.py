"""python -m tests.proofs.chaos [FIRST LAST [LABS]]: seeded faults at seeded moments, on real hosts.

After each run: the expected outcome, no process left, never two live rounds, the right variables and arguments for
every rank, no secret stored, every line exactly once unless the run reports it lost, a run directory that opens,
and no restart spent without a fault that calls for one.
Every fourth seed is run by an ordinary user, whose homes are read-only, whose paths have spaces and whose hosts have
Python 3.9. Every third has a wrapper script, and every seventh a slow link.
From seed 1000 on, the runs use --via: on a host of the job, or with an even seed on a login node.
"""

import contextlib
import itertools
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import yaml

import clusterdash
from clusterdash.runs import directory, events
from clusterdash.system.processes import arguments
from tests.harness import User, process_state, wait_for
from tests.lab import CLIENT_PYTHON, FRAMEWORK_PYTHON, OLD_PYTHON, Lab

FAULTS = (
    *("kill rank", "stop rank", "kill agent", "stop agent", "kill engine", "stop engine", "kill ssh", "stop ssh"),
    *("crash host", "cut link", "flap link", "block one way", "fill disk", "close terminal"),
    *("blip network", "freeze host", "drop udp", "clean tmp"),
)
VIA_FAULTS = ("close lid", "kill mirror", "kill listener", "lose via")
FIRST_VIA_SEED = 1000
MOMENTS = ("connecting", "rendezvous", "training", "restarting", "stopping")
OPTIONS = "--hosts node[1-4] --nnodes 2:3 --max-restarts 99 --heartbeat-timeout 2 --grace 1 --cooldown 1"
TIMEOUTS = "--connect-timeout 8 --last-call-timeout 2 --host-timeout 60 --ssh-keep 0"
# Only the launching client has these: one that resumes the engine must do without.
SECRETS = {"variable": "hush-in-a-variable", "argument": "hush-in-an-argument"}
EXPORTED = {"API_TOKEN": SECRETS["variable"], "NCCL_DEBUG": "WARN"}
VARIABLES = "--env LR=0.1 --env API_TOKEN"
GIVEN = {"env": {"LR": "0.1", **EXPORTED}, "argv": ["--token", SECRETS["argument"]]}
WRAPPERS = {
    "none": "",
    "shell": 'setsid python witness.py "$@"; exit $?',
    "torchrun": 'torchrun --standalone witness.py "$@"',
}
SILENCE = 1.5  # seconds that call for a restart: the heartbeat timeout, less the time since the host was last heard
THAW = 1.0  # for so long, the ranks of a host that was frozen whole may run beside a later round
STDOUT = directory.STREAM_FILES.index("stdout.log")


class Chaos:
    def __init__(self, lab, user, seed, options):
        self.via = None if seed < FIRST_VIA_SEED else "node1" if seed % 2 else "node5"
        self.options, self.hosts = (*options, *["--via", self.via] * bool(self.via)), lab.hosts[:4]
        faults = (*FAULTS, *VIA_FAULTS * 2) if self.via else FAULTS
        self.wrapper = "none" if seed % 3 else "torchrun" if seed % 24 == 0 else "shell"
        self.causes = []  # of restarts: the host, since when, until when, and how long it has to last
        self.thawed = []  # the host, and when
        self.lab, self.user, self.chance = lab, user, random.Random(seed)
        self.plan = sorted(
            ((self.chance.choice(MOMENTS), self.chance.choice(faults)) for _ in range(self.chance.randint(2, 4))),
            key=lambda step: MOMENTS.index(step[0]),
        )
        self.ends_by_stop = self.plan[-1][0] == "stopping"
        self.mend = contextlib.ExitStack()
        self.struck = Counter()
        self.unmended = set()  # (what, host)

    @property
    def path(self):
        return directory.paths(str(self.user.runs))[0]

    @property
    def state(self):
        return directory.load(self.path).state

    def play(self):
        options = f"{OPTIONS} {TIMEOUTS} {VARIABLES}".split()
        command = [self.user.program("witness.py")]
        if self.wrapper != "none":
            command = ["sh", self.user.write("train.sh", WRAPPERS[self.wrapper])]
        self.client = self.user.start(*self.options, *options, *command, *GIVEN["argv"], env=EXPORTED)
        wait_for(lambda: directory.paths(str(self.user.runs)) and self.state.engine)
        stopper = None
        with self.mend:
            for moment, fault in self.plan:
                if moment == "stopping" and not stopper:
                    self.await_training()
                    stopper = self.user.start("stop")
                    wait_for(lambda: self.state.stop_requested, 3, give_up=True)  # the engine may be stopped
                elif moment in ("training", "restarting"):
                    self.await_training()
                elif moment == "rendezvous":
                    wait_for(lambda: self.state.rendezvous.named("waiting") or self.state.round, 5, give_up=True)
                for blow in ["kill rank", fault] if moment == "restarting" else [fault]:
                    if self.strike(blow):
                        self.struck[blow] += 1
                time.sleep(self.chance.choice([0, 0.1, 0.5, 1.5, 3.5]))
        if not self.ends_by_stop:
            self.user.write("go", "")
        status = self.client.wait(90)
        if stopper:
            stopper.wait(60)
        self.check(status)

    def await_training(self):
        """Earlier faults may keep the job from running. Then they are mended first."""
        if not wait_for(lambda: self.state.state == "running" and self.state.round.all_started, 4, give_up=True):
            self.mend.close()
            wait_for(lambda: self.state.state == "running" and self.state.round.all_started, 60)

    def strike(self, fault):
        """Whether it struck: the run may be over, or the target gone or in that trouble already."""
        state = self.state
        host = self.chance.choice(list(state.rendezvous.participants) or self.hosts)
        verb, thing = fault.split(" ", 1)
        if state.finished:
            return False
        if thing in ("rank", "agent"):
            return self.signal_on(host, verb, "witness.py" if thing == "rank" else "clusterdash-agent")
        if thing == "listener":
            return self.kill_listener(host)
        if thing == "engine" and state.engine.machine != "head":
            return self.signal_on(self.via, verb, "clusterdash-engine", causes_restart=False)
        if thing == "mirror":
            return bool(self.our_engine()) and self.signal_here(verb, self.our_engine())
        if fault == "close lid":
            return self.close_lid(host)
        if fault == "lose via":
            return self.lose_via()
        if thing == "engine":
            return self.signal_here(verb, state.engine.pid)
        if thing == "ssh":
            found = subprocess.run(["pgrep", "-x", "-P", str(self.our_engine()), "ssh"], capture_output=True)
            return bool(found.stdout) and self.signal_here(verb, int(self.chance.choice(found.stdout.split())))
        if fault == "fill disk":
            return self.fill_disk()
        if fault == "close terminal":
            return self.close_terminal()
        return ("crash", host) not in self.unmended and getattr(self, verb)(host)

    def note_cause(self, host, silence=0.0):
        """Proof, or with `silence` a trouble that lasts until it is mended. Returns what marks its end."""
        cause = [host, time.time(), math.inf, silence]
        self.causes.append(cause)
        return lambda: cause.__setitem__(2, time.time())

    def signal_on(self, host, verb, word, causes_restart=True):
        rows = [line.split(None, 2) for line in self.lab("ps", host, check=False).splitlines()]
        for pid, condition, line in reversed(rows):  # the rank itself, not its wrapper
            if word in line and can_feel(verb, condition) and not (self.via and self.is_listener(host, pid)):
                ended = self.note_cause(host, SILENCE * (verb == "stop"))
                if not causes_restart or (verb == "stop" and "agent" not in word):
                    self.causes.pop()
                if verb == "stop":
                    self.mend.callback(ended)
                self.mend.callback(self.lab, "on", host, "kill", "-CONT", pid, check=False)
                hit = self.lab("on", host, "sh", "-c", f"kill -{verb.upper()} {pid} && echo hit", check=False)
                if verb == "kill":
                    ended()
                return bool(hit)
        return False

    def our_engine(self):
        """Its pid, or that of the mirror in its place."""
        listed = subprocess.run(["ip", "netns", "pids", f"{self.lab.directory.name}-head"], capture_output=True)
        return next((pid for pid in map(int, listed.stdout.split()) if "clusterdash-engine" in arguments(pid)), 0)

    def is_listener(self, host, pid):
        return "via-" in self.lab("on", host, "ls", "-l", f"/proc/{pid}/fd", check=False)

    def kill_listener(self, host):
        """Its peers still hear the host, so that costs no restart."""
        found = [pid for pid in self.lab.processes(host) if self.is_listener(host, pid)]
        return bool(found) and not self.lab("on", host, "kill", "-KILL", str(found[0]), check=False)

    def close_lid(self, host):
        """While a rank fails."""
        with self.lab.laptop_off():
            self.signal_on(host, "kill", "witness.py")
            time.sleep(self.chance.choice([1, 5, 12]))
        return True

    def lose_via(self):
        """Until this machine has taken the run over, if it can."""
        if self.state.engine.machine == "head" or not self.chance.choice([self.cut, self.crash])(self.via):
            return False
        wait_for(lambda: self.state.engine.machine == "head" or self.state.finished, 40, give_up=True)
        return True

    def signal_here(self, verb, pid):
        if not can_feel(verb, process_state(pid)):
            return False
        self.mend.callback(send, pid, signal.SIGCONT)
        return send(pid, getattr(signal, f"SIG{verb.upper()}"))

    def begin(self, what, host):
        """Note a trouble that lasts until it is mended. False if the host has it already."""
        if (what, host) in self.unmended:
            return False
        self.unmended.add((what, host))
        self.mend.callback(self.unmended.discard, (what, host))
        return True

    def crash(self, host):
        if not (self.lab.processes(host) and self.begin("crash", host)):
            return False
        self.mend.callback(self.note_cause(host))
        self.lab("crash", host)
        self.mend.callback(self.boot, host)
        return True

    def cut(self, host):
        if not self.begin("cut", host):
            return False
        self.mend.callback(self.note_cause(host, SILENCE))
        self.lab("cut", host)
        self.mend.callback(self.lab, "heal", host)
        return True

    def flap(self, host):
        ended = self.note_cause(host, SILENCE)
        for action in ("cut", "heal") * 3:
            self.lab(action, host)
            time.sleep(self.chance.uniform(0.05, 0.9))
        ended()
        self.unmended.discard(("cut", host))
        return True

    def blip(self, _):
        joined = [host for host in self.lab.hosts if ("cut", host) not in self.unmended]
        self.lab("cut", *joined)
        time.sleep(self.chance.choice([1, 2.5, 6]))
        self.lab("heal", *joined)
        return True

    def freeze(self, host):
        if not (self.lab.processes(host) and self.begin("freeze", host)):
            return False
        self.mend.callback(self.note_cause(host, SILENCE))
        self.lab("on", host, "sh", "-c", "kill -STOP -1", check=False)
        self.mend.callback(self.thaw, host)
        return True

    def thaw(self, host):
        began = time.time()
        self.lab("on", host, "sh", "-c", "kill -CONT -1", check=False)
        self.thawed.append((host, began, time.time() + THAW))

    def drop(self, _):
        if not self.begin("no udp", "all"):
            return False
        for host in self.hosts:
            if ("crash", host) not in self.unmended:
                self.lab.firewall(host, "meta l4proto udp drop")
        return True

    def clean(self, host):
        folders = list((self.lab.directory / host / "tmp").glob("clusterdash-*"))
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        return bool(folders)

    def block(self, host):
        hook = self.chance.choice(["input", "output"])
        if ("cut", host) in self.unmended or not (self.lab.processes(host) and self.begin(hook, host)):
            return False
        self.mend.callback(self.note_cause(host, SILENCE))
        self.lab.firewall(host, f"{hook[0]}ifname eth0 drop", hook)
        self.mend.callback(self.lab, "on", host, "nft", "flush ruleset", check=False)
        return True

    def fill_disk(self):
        if not self.begin("full disk", "head"):
            return False
        filler = self.user.runs / "filler"
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(9_000_000))  # more than the disk holds
        self.mend.callback(filler.unlink, missing_ok=True)
        return True

    def close_terminal(self):
        process = self.client.process
        wait_for(lambda: process.poll() is not None or catches_sighup(process.pid), 5, give_up=True)
        if process.poll() is not None:
            return False
        self.client.signal(signal.SIGHUP)
        self.client.wait()
        self.client = self.user.start("attach")
        return True

    def boot(self, host):
        if host == self.via:  # as a real start would. What an engine had there, no agent clears away
            self.clean(host)
        self.lab("boot", host)
        self.lab("on", host, "nft", "flush ruleset")

    def check(self, status):
        state = self.state
        if not state.rounds and "Launch it again" in state.finished.error:
            # Both the engine and the client that knew the job were gone before any agent had it.
            assert {"close terminal", "kill engine"} <= set(self.struck)
        else:
            assert (state.state, status) == (("stopped", 1) if self.ends_by_stop else ("succeeded", 0)), state.finished
        if state.unconfirmed:
            stop = partial(self.user.run, "stop", status=None)
            wait_for(lambda: stop().returncode == 0, 30, lambda: f"a stop: {stop().stderr}")
        wait_for(lambda: not self.lab.leftovers(), 70, self.lab.leftovers)
        if self.via:
            self.user.run("logs")  # which completes the mirror
        wait_for(lambda: not self.our_engine(), 10 * bool(self.via), "the engine's exit")
        self.check_restarts(state)
        self.check_given()
        self.check_notes(state)
        assert json.loads(self.user.run("status", "--json").stdout)["state"] == state.state
        self.check_secrets(self.user.run("report").stdout)

    def check_restarts(self, state):
        for before, after in itertools.pairwise(state.rounds):
            # Its ranks are started a moment after the record is made, and a fault may be noticed a moment late.
            began, ended = before.started_at - 3, before.stopping_at or after.started_at
            assert after.restarts == before.restarts or any(
                host in before.hosts and since <= ended and until >= began and min(until, ended) - since >= needed
                for host, since, until, needed in self.causes
            ), f"nothing called for the restart after round {before.number}: {self.causes}, {began} to {ended}"

    def check_given(self):
        given = {path.name: path.read_text() for path in (self.user.cwd / "given").iterdir()}
        # A rank writes this before it opens its notes, so only one that was killed at once may have left it empty.
        for name in {path.name for path in (self.user.cwd / "notes").iterdir()} | set(filter(given.get, given)):
            assert json.loads(given[name]) == GIVEN, f"attempt-rank-host {name} was given {given[name]}"

    def check_secrets(self, report):
        texts = {str(path): path.read_bytes() for path in Path(self.path).rglob("*") if path.is_file()}
        for where, text in {**texts, "the report": report.encode()}.items():
            for kind, value in SECRETS.items():
                assert value.encode() not in text, f"the secret {kind} is in {where}"

    def check_notes(self, state):
        spans, reported = {}, Counter()
        for _, event in directory.Run(self.path).read_events():
            if isinstance(event, events.OutputLost) and event.stream == STDOUT:
                reported[event.attempt, event.rank] += event.size
        for path in (self.user.cwd / "notes").iterdir():
            attempt, rank = map(int, path.name.split("-")[:2])
            noted = path.read_bytes().splitlines(keepends=True)
            gaps = [(since, until) for host, since, until in self.thawed if path.name.endswith(host)]
            times = (float(line.split()[0]) for line in noted)
            spans.setdefault(attempt, []).extend(at for at in times if not any(low < at < high for low, high in gaps))
            log = Path(self.path, f"attempt-{attempt}/rank-{rank}/stdout.log")
            logged = log.read_bytes().splitlines(keepends=True) if log.exists() else []
            assert logged == [line for line in noted if line in set(logged)], f"lines doubled or out of order in {log}"
            ending = (known := state.rank(attempt, rank)) and known.exit
            missing = owed_lines(noted, set(logged), ending)
            assert sum(map(len, missing)) <= reported[attempt, rank], (
                f"{log} lacks {len(missing)} of {len(noted)} lines ({sum(map(len, missing))} bytes, {missing[0]} to "
                f"{missing[-1]}), but {reported[attempt, rank]} bytes are reported lost, and its exit is {ending}"
            )
        for earlier, later in itertools.pairwise(sorted(number for number, times in spans.items() if times)):
            assert max(spans[earlier]) < min(spans[later]), f"attempts {earlier} and {later} were alive together"


def owed_lines(noted, logged, ending):
    """The lines that a log lacks, less the last ones if the rank's recorded exit explains those."""
    due = list(noted)
    if ending and ending.status is None:  # lost with its host
        while due and due[-1] not in logged:
            due.pop()
    elif ending and not 0 <= ending.status <= 128:  # it may have been killed between noting a line and printing it
        due = due[:-1]
    return [line for line in due if line not in logged]


def can_feel(verb, condition):
    """By a process's state, as ps gives it."""
    return condition[:1] not in ("", "Z", "T" if verb == "stop" else "")


def send(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


def catches_sighup(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0], 16) & 1


def make_ordinary(lab, user, place):
    """With a copy of the program, since the checkout may lie where only root can read."""
    for package in (clusterdash, yaml):
        shutil.copytree(package.__path__[0], place / "site-packages" / package.__name__)
    user.command = [*lab.ordinary_user(place), f"PYTHONPATH={place}/site-packages", CLIENT_PYTHON, "-m", "clusterdash"]


def run_one(seed):
    """Returns the faults that struck, counted by kind."""
    via = seed >= FIRST_VIA_SEED
    ordinary = seed % 4 == 3 and not via  # the engine's host needs a home that it can write to
    scratch = tempfile.TemporaryDirectory(" a space" * ordinary, dir="/var/tmp", ignore_cleanup_errors=True)
    slow = seed % 7 == 5
    with Lab(4 + via + slow, rough=True) as lab, scratch as place, contextlib.ExitStack() as links:
        user = User(Path(place), lab.head, OLD_PYTHON if ordinary else FRAMEWORK_PYTHON)
        user.runs.mkdir()
        for name in ("notes", "given"):
            (user.cwd / name).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", user.runs], check=True)
        if ordinary:
            assert OLD_PYTHON.exists(), "make frameworks installs it, where there is micromamba"
            make_ordinary(lab, user, Path(place))
        if via:
            lab.forget_keys()
        chaos = Chaos(lab, user, seed, links.enter_context(lab.slow_link(lab.hosts[-1])) if slow else ())
        try:
            chaos.play()
            user.clean_up()
            assert not any(path.read_text() for path in lab.engine_logs())
        except BaseException:
            said = "".join(
                path.read_text()
                for path in [*sorted(Path(place).glob("*.err")), *user.runs.glob("*/engine.log"), *lab.engine_logs()]
            )
            title = f"seed {seed}, wrapper {chaos.wrapper}, slow {slow}"
            print(
                f"{title}: {chaos.plan}, of which struck {dict(chaos.struck)}\n{said[-5000:]}",
                flush=True,
            )
            raise
        finally:
            subprocess.run(["umount", "-l", user.runs], check=True)
        return chaos.struck


def run_many(seeds, lab_name):
    """Returns the runs, counted by outcome, and the faults that struck in those that passed."""
    os.environ["LAB_NAME"] = lab_name
    runs, struck = Counter(), Counter()
    for seed in seeds:
        try:
            struck += run_one(seed)
            runs["passed"] += 1
        except Exception:
            runs["failed"] += 1
            print(f"FAILED {seed}: {traceback.format_exc(-2)[-1500:]}", flush=True)
    summarise(f"seeds {seeds.start} to {seeds.stop - 1}", runs, struck)
    return runs, struck


def summarise(title, runs, struck):
    kinds = ", ".join(f"{fault} {struck[fault]}" for fault in (*FAULTS, *VIA_FAULTS))
    outcomes = f"{runs['failed']} failed, {runs['passed']} passed"
    print(f"{title}: {outcomes} with {struck.total()} faults that struck ({kinds})", flush=True)


def main(first=0, last=299, labs=1):
    name = os.environ.get("LAB_NAME", "chaos")
    if labs == 1:
        runs, _ = run_many(range(first, last + 1), name)
    else:  # most of a run is waiting, so several labs go side by side
        bounds = [first + (last + 1 - first) * n // labs for n in range(labs + 1)]
        shares = itertools.starmap(range, itertools.pairwise(bounds))
        with ProcessPoolExecutor(labs) as pool:
            tallies = list(pool.map(run_many, shares, [f"{name}{n}" for n in range(labs)]))
        runs, struck = (sum(column, Counter()) for column in zip(*tallies, strict=True))
        summarise(f"in all, seeds {first} to {last}", runs, struck)
    sys.exit(bool(runs["failed"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
