"""From the command to the start of the last rank."""

import shutil
import tempfile
from functools import partial

from tests.benchmarks.rig import FLOOR, LEAST, LEAST_PARAMIKO, PYTHON_FLOOR, compare, rig

SLOW_PEERS = ("mlx.launch", "horovodrun", "deepspeed", "torchrun")
ALL_REDUCE = """
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    dist.all_reduce(torch.ones(1))
    stamp()
    dist.destroy_process_group()
"""


def until_last_stamp(bench, launcher, hosts, each, script, *options):
    with tempfile.TemporaryFile("w+") as said:
        began, _ = bench.run(bench.command(launcher, hosts, each, script, *options), stderr=said)
        said.seek(0)
        started = len(bench.stamps())
        assert started == hosts * each, f"{launcher} {options} started {started} ranks:\n{said.read()}"
    return bench.stamps()[-1] - began


def as_by_default(bench, *shape):
    return until_last_stamp(bench, "clusterdash", *shape, "--ssh-keep", "60")


def with_new_logins(bench, *shape):
    for kept in bench.lab.home("head").glob(".ssh/cd*"):
        bench.lab("run", "ssh", "-S", kept, "-O", "exit", "any", check=False)
    return as_by_default(bench, *shape)


def contenders(bench, *shape, config=()):
    ours, cold = (partial(launch, bench, *shape, *config) for launch in (as_by_default, with_new_logins))
    loop, with_pythons, least = (
        partial(until_last_stamp, bench, name, *shape, *(["-F", config[1]] if config else []))
        for name in (FLOOR, PYTHON_FLOOR, LEAST)
    )
    keeping = "-oControlMaster=auto", f"-oControlPath={bench.lab.directory}/%h.kept", "-oControlPersist=600"

    def first_ever():
        for host in bench.lab.hosts:
            shutil.rmtree(bench.lab.home(host) / ".cache", ignore_errors=True)
        return cold()

    loop(*keeping)
    return {
        "clusterdash": cold,
        "clusterdash, again": ours,
        "clusterdash, first time on the hosts": first_ever,
        "clusterdash --transport paramiko": partial(ours, "--transport", "paramiko"),
        FLOOR: loop,
        "the loop, over kept connections": partial(loop, *keeping),
        PYTHON_FLOOR: with_pythons,
        "the same, over kept connections": partial(with_pythons, *keeping),
        LEAST: least,
        "the least launcher, over kept ones": partial(least, *keeping),
        **{name: partial(until_last_stamp, bench, name, *shape) for name in (LEAST_PARAMIKO, "mpirun") if not config},
    }


def over_the_slow_link():
    with rig(9) as bench, bench.lab.slow_link("node9") as config:
        shape = 8, 4, bench.script("trivial.py", "stamp()")
        compare("Start over the slow link: 8 hosts x 4 ranks", "s", contenders(bench, *shape, config=config), 5)


def many_behind_a_jump_host():
    with rig(33) as bench, bench.lab.slow_link("node33") as config:
        shape = 32, 1, bench.script("trivial.py", "stamp()")
        ways = {
            "clusterdash": partial(with_new_logins, bench, *shape, *config),
            "with a login there for each host": partial(until_last_stamp, bench, "clusterdash", *shape, *config),
        }
        compare("Start over the slow link: 32 hosts x 1 rank, behind one jump host", "s", ways, 3)


def main():
    over_the_slow_link()
    many_behind_a_jump_host()
    with rig(8) as bench:
        shape = 8, 4, bench.script("trivial.py", "stamp()")
        peers = {peer: partial(until_last_stamp, bench, peer, *shape) for peer in SLOW_PEERS}
        compare("Start: 8 hosts x 4 ranks", "s", {**contenders(bench, *shape), **peers}, 9, slow=SLOW_PEERS)
        shape = 2, 4, bench.script("reduce.py", ALL_REDUCE)
        launchers = {
            "clusterdash --preload torch": partial(
                until_last_stamp, bench, "clusterdash", *shape, "--preload", "torch"
            ),
            **{name: partial(until_last_stamp, bench, name, *shape) for name in ("clusterdash", "torchrun")},
        }
        compare("To the first all-reduce: 2 hosts x 4 torch ranks", "s", launchers, 3)
    with rig(64) as bench:
        shape = 64, 2, bench.script("trivial.py", "stamp()")
        compare("Start: 64 hosts x 2 ranks", "s", contenders(bench, *shape), 3)
