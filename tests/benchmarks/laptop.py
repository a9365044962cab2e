"""--via, --sync and pull, from a directory that the hosts do not share."""

import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

from tests.benchmarks.rig import compare, rig

HOSTS = "--hosts", "node[1-4]"
LONG_LOG = "for step in range(2_000_000): print(step, os.urandom(40).hex())\nprint('the latest')\ntime.sleep(3600)"
_numbers = itertools.count()


def timed(work):
    began = time.time()
    work()
    return time.time() - began


def launches(user):
    def launch(*options):
        return lambda: timed(lambda: user.run(*HOSTS, "--ssh-keep", "0", *options, "--cwd", "/", "true"))

    launch("--via", "node1")()  # which unpacks our program there
    compare(
        "A cold launch of `true` on 4 hosts, to its end", "s", {"plain": launch(), "--via": launch("--via", "node1")}
    )


def attaching(bench):
    user = bench.user
    user.run("--detach", "--via", "node1", "--sync", user.script(LONG_LOG))
    user.start("logs", "--follow", "--grep", "the latest").expect("the latest", timeout=300)
    with bench.lab.slow_link("node5") as link:

        def attach():
            elsewhere = {"CLUSTERDASH_LOG_DIR": str(user.runs.with_name(f"runs-{next(_numbers)}"))}
            began, client = time.time(), user.start("attach", "--via", "node1", *link, env=elsewhere)
            client.expect("the latest")
            seconds = time.time() - began
            client.process.kill()
            shutil.rmtree(elsewhere["CLUSTERDASH_LOG_DIR"], ignore_errors=True)  # which ends its mirror
            return seconds

        compare("A new machine sees the last of 2 million lines, over the slow link", "s", {"attach --via": attach}, 3)
    user.run("stop")


def syncing(user, files):
    for number in range(files):
        user.write(f"package{number % 50}/module{number}.py", os.urandom(1000).hex())

    def launch():
        return timed(lambda: user.run(*HOSTS, "--sync", "true"))

    def after_an_edit():
        user.write("package0/module0.py", os.urandom(1000).hex())
        return launch()

    compare(f"--sync of {files:,} files to 4 hosts, to the job's end", "s", {"first": launch}, 1)
    compare("The same again", "s", {"after one edit": after_an_edit}, 3)


def pulling(user):
    user.run("--hosts", "node1", "--sync", "sh", "-c", "head -c 500M /dev/urandom > model")
    there, here = user.status()["files"]["node1"], user.cwd / "model"

    def rate(*argv):
        here.unlink(missing_ok=True)
        return 500 / timed(lambda: user.shell(*argv))

    ways = {"pull": lambda: rate(*user.command, "pull"), "scp": lambda: rate("scp", f"node1:{there}/model", ".")}
    compare("Fetching 500 MiB", "MiB/s", ways, 9, higher_is_better=True)


def main():
    with rig(5) as bench:
        launches(bench.user)
        steps = (
            lambda: attaching(bench),
            *(lambda n=n: syncing(bench.user, n) for n in (500, 5000)),
            lambda: pulling(bench.user),
        )
        for step in steps:
            with tempfile.TemporaryDirectory(dir="/tmp") as project:  # which is each host's own
                bench.user.cwd = Path(project)
                step()
