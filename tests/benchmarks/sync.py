"""--sync of 12 MB that do not compress, to 4 hosts over the slow link."""

import os
import tempfile
from pathlib import Path

from tests.benchmarks.laptop import HOSTS, timed
from tests.benchmarks.rig import compare, rig

TOTAL = 12_000_000


def syncing(user, link, files, *options):
    """From a new directory, of which the hosts have nothing."""

    def launch():
        return timed(lambda: user.run(*HOSTS, *link, *options, "--ssh-keep", "0", "--sync", "true", timeout=300))

    with tempfile.TemporaryDirectory(dir="/tmp") as project:  # which is each host's own
        user.cwd = Path(project)
        for number in range(files):
            (folder := user.cwd / f"package{number % 50}").mkdir(exist_ok=True)
            (folder / f"part{number}.bin").write_bytes(os.urandom(TOTAL // files))
        title = " ".join([f"--sync of 12 MB in {files:,} file(s) to 4 hosts over the slow link", *options])
        compare(title + ", cold, to the job's end", "s", {"first": launch, "again, unchanged": launch}, 1)


def main():
    with rig(5) as bench, bench.lab.slow_link("node5") as link:
        syncing(bench.user, link, 1)
        syncing(bench.user, link, 3000)
        syncing(bench.user, link, 3000, "--via", "node1")
