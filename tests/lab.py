"""A cluster of real sshd hosts in network namespaces: see tools/lab."""

import contextlib
import os
import pwd
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.harness import PROGRAMS, User

FRAMEWORKS = Path(os.environ.get("CLUSTERDASH_FRAMEWORKS", "/opt/clusterdash-frameworks"))
FRAMEWORK_PYTHON = str(FRAMEWORKS / "venv/bin/python")
OLD_PYTHON = FRAMEWORKS / "python39/bin/python"
OLDEST_ENGINE_PYTHON = FRAMEWORKS / "python310/bin/python"
CLIENT_PYTHON = os.path.realpath(sys.executable)  # ours, outside a checkout that only root may read
SYSTEM_PYTHON = "/usr/bin/python3"  # one that any user may run
if "PYTEST_XDIST_WORKER" in os.environ:  # each has a lab of its own
    os.environ["LAB_NAME"] = os.environ.get("LAB_NAME", "cdlab") + os.environ["PYTEST_XDIST_WORKER"]
SCRIPT = str(Path(__file__).with_name("tools") / "lab")
# Gives the image lab/python:1 the frameworks.
_VERSION = "python{}.{}".format(*sys.version_info)
FRAMEWORKS_MOUNT = f"{FRAMEWORKS}/venv/lib/{_VERSION}/site-packages:/usr/lib/{_VERSION}/site-packages:ro"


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

    @contextlib.contextmanager
    def login(self):
        """A user on the login host, in a directory that all hosts share."""
        with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as directory:
            user = User(Path(directory), self.head, FRAMEWORK_PYTHON)
            yield user
            user.clean_up()

    def containers(self, kind):
        """Start Docker or Kubernetes: see tools/containers."""
        script = Path(SCRIPT).with_name("containers")
        done = subprocess.run([script, kind], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr

    def home(self, host):
        return self.directory / host / "home"

    def ordinary_user(self, place):
        """Give `nobody` a read-only home on each host, under `place`. Returns the words that run a command as them."""
        nobody = pwd.getpwnam("nobody")
        for host in ("head", *self.hosts):
            passwd, home = self.directory / host / "passwd", place / f"home of {host}"
            others = [line for line in passwd.read_text().splitlines() if not line.startswith("nobody:")]
            passwd.write_text("\n".join([*others, f"nobody:x:{nobody.pw_uid}:{nobody.pw_gid}::{home}:/bin/bash\n"]))
            subprocess.run(["cp", "-r", self.home(host), home], check=True)
        subprocess.run(["chown", "-R", "nobody", place], check=True)
        subprocess.run(["chmod", "-R", "a-w", *place.glob("home of *")], check=True)
        ids = f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"
        return ["setpriv", *ids, "--clear-groups", "env", f"HOME={place}/home of head"]

    def processes(self, host):
        """{pid: command line} of what lives on a host, sshd aside."""
        rows = [line.split(None, 2) for line in self("ps", host, check=False).splitlines()]
        return {int(pid): args for pid, state, args in rows if not state.startswith("Z")}

    def states(self, host, word):
        """Those of the host's processes that have `word` in their command line, as ps shows them."""
        rows = [line.split(None, 2) for line in self("ps", host, check=False).splitlines()]
        return {state[0] for _, state, line in rows if word in line and state[0] != "Z"}

    def leftovers(self, hosts=None):
        found = {}
        for host in hosts or self.hosts:
            files = [path.name for path in (self.directory / host / "tmp").glob("clusterdash*")]
            if things := [*self.processes(host).values(), *files]:
                found[host] = things
        return found

    @contextlib.contextmanager
    def slow_link(self, jump_host, round_trip_ms=120, mbit=5):
        """Gives the options by which the other hosts are reached through `jump_host`, over one slow link."""
        link = [sys.executable, PROGRAMS / "slow_link.py", "2222", jump_host, str(round_trip_ms), str(mbit)]
        config = f"Host jump\n HostName 127.0.0.1\n Port 2222\n HostKeyAlias {jump_host}\nHost node*\n ProxyJump jump\n"
        with subprocess.Popen([*self.head, *link], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                path = self.directory / "slow-link.conf"  # ssh cannot jump with a space in this path
                path.write_text(config)
                yield "--ssh-config", str(path)
            finally:
                process.kill()

    @contextlib.contextmanager
    def laptop_off(self):
        """The login host drops out, and the others still reach each other."""
        chains = (
            f"add chain inet lid {hook} {{ type filter hook {hook} priority 0; policy drop; }}"
            for hook in ("input", "output")
        )
        self("run", "nft", "; ".join(["add table inet lid", *chains]))
        try:
            yield
        finally:
            self("run", "nft", "delete table inet lid")

    def engine_logs(self):
        """Of runs under --via."""
        return list(self.directory.glob("*/home/.local/state/clusterdash/via/runs/*/engine.log"))

    def forget_keys(self):
        """Then no host can log in to another."""
        for host in self.hosts:
            (self.home(host) / ".ssh/id_ed25519").unlink()

    def blip(self, seconds):
        """The whole network is away."""
        self("cut", *self.hosts)
        time.sleep(seconds)
        self("heal", *self.hosts)

    def agent(self, host):
        return next((str(pid) for pid, line in self.processes(host).items() if "-X clusterdash-agent" in line), None)

    def firewall(self, host, rule, hook="input"):
        """Add an nftables rule, which lasts until the lab goes down."""
        chain = f"add chain inet lab {hook} {{ type filter hook {hook} priority 0; }}"
        self("on", host, "nft", f"add table inet lab; {chain}; add rule inet lab {hook} {rule}")
