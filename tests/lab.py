"""A cluster of real sshd hosts in network namespaces: see tools/lab."""

import os
import subprocess
from pathlib import Path

FRAMEWORKS = Path(os.environ.get("CLUSTERDASH_FRAMEWORKS", "/opt/clusterdash-frameworks"))
FRAMEWORK_PYTHON = str(FRAMEWORKS / "venv/bin/python")
SCRIPT = str(Path(__file__).with_name("tools") / "lab")


class Lab:
    def __init__(self, size, rough=False):
        self.hosts = [f"node{number}" for number in range(1, size + 1)]
        self.directory = Path("/run") / os.environ.get("LAB_NAME", "cdlab")
        self.head = [SCRIPT, "run"]
        self("up", str(size), *(["--rough"] if rough else []))

    def __call__(self, *args, check=True):
        done = subprocess.run([SCRIPT, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("down")

    def home(self, host):
        return self.directory / host / "home"

    def processes(self, host):
        """{pid: command line} of what lives on a host, sshd aside."""
        rows = [line.split(None, 2) for line in self("ps", host, check=False).splitlines()]
        return {int(pid): args for pid, state, args in rows if not state.startswith("Z")}

    def leftovers(self, hosts=None):
        found = {}
        for host in hosts or self.hosts:
            files = [path.name for path in (self.directory / host / "tmp").glob("clusterdash*")]
            if things := [*self.processes(host).values(), *files]:
                found[host] = things
        return found

    def firewall(self, host, rule, hook="input"):
        """Add an nftables rule, which lasts until the lab goes down."""
        chain = f"add chain inet lab {hook} {{ type filter hook {hook} priority 0; }}"
        self("on", host, "nft", f"add table inet lab; {chain}; add rule inet lab {hook} {rule}")
