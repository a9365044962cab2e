"""Macs and old Pythons. No Mac is at hand, so Linux's own means are taken away and the portable paths run here."""

import glob
import os
import shutil
import signal
import sys

import pytest

from tests.harness import CLUSTERDASH, alive, wait_for

TWO_ELASTIC_HOSTS = ("--transport", "local", "--hosts", "a,b", "--nnodes", "1:2")
NOT_LINUX = """#!{python} -I
import builtins, ctypes, fcntl, os, sys
if "-c" not in sys.argv or "clusterdash-agent" not in sys.argv:
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
import selectors, subprocess
def hidden(function):
    def guarded(path=".", *args, **options):
        if str(path).startswith(("/proc", "/sys")):
            raise FileNotFoundError(2, "no such file on a Mac", path)
        return function(path, *args, **options)
    return guarded
builtins.open, os.listdir = hidden(builtins.open), hidden(os.listdir)
del os.waitid, os.sched_getaffinity, fcntl.F_SETPIPE_SZ, fcntl.F_SETSIG
real = ctypes.CDLL.__getattr__
def symbol(library, name):
    if name in ("prctl", "fallocate", "unshare"):
        raise AttributeError(name)
    return real(library, name)
ctypes.CDLL.__getattr__ = symbol
exec(sys.argv[sys.argv.index("-c") + 1], {{"__name__": "__main__"}})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="here the whole suite runs those paths")
@pytest.mark.parametrize("ending", ["interrupt", "agent killed"])
def test_without_proc_prctl_or_a_short_temporary_path(user, ending):
    python = user.cwd / user.write("bin/python", NOT_LINUX.format(python=sys.executable))
    python.chmod(0o755)
    temporary = user.cwd / ("long" * 30)
    temporary.mkdir()
    options = ("--python", str(python), *TWO_ELASTIC_HOSTS, "--max-restarts", "0")
    client = user.start(*options, user.program("family.py"), env={"TMPDIR": str(temporary)})
    client.expect("pids", 2)
    family = [int(word) for word in client.stdout.split() if word.isdigit()]
    assert "at family.py" in user.run("stacks").stdout
    if ending == "interrupt":
        client.signal(signal.SIGINT)
    else:
        os.kill(int(os.popen(f"ps -o ppid= -p {family[0]}").read()), signal.SIGKILL)
    assert client.wait() in (1, 130)
    wait_for(lambda: not any(map(alive, family)), 5, lambda: list(filter(alive, family)))


def pythons(minor):
    candidates = [
        *glob.glob(os.path.expanduser(f"~/.pyenv/versions/3.{minor}.*/bin/python")),
        f"/usr/bin/python3.{minor}",
    ]
    return next(filter(os.path.exists, candidates), None) or pytest.skip(f"there is no Python 3.{minor}")


@pytest.mark.parametrize("minor", [8, 9, 13, 15])
def test_hosts_with_another_python(user, minor):
    """With 3.8 the job runs on it, and the agent on the next Python that the host has."""
    options = ("--python", pythons(minor), *TWO_ELASTIC_HOSTS, "--cwd", str(user.cwd))
    script = user.script("print('ready', sys.version_info[1])\ntime.sleep(600)")
    client = user.start(*options, *(["--preload", "json"] if minor > 8 else []), script)
    client.expect(f"ready {minor}", 2)
    assert "ranks 0-1 are at job.py:4" in user.run("stacks").stdout
    user.run("doctor", *options)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(user, shell):
    if not shutil.which(shell):
        pytest.skip(f"there is no {shell}")
    user.run("--name", "mine", "true")
    user.env["PATH"] += f":{os.path.dirname(CLUSTERDASH)}"
    script = user.write("completions", user.run("completion", shell).stdout)

    def offers(*words):
        ask = {
            "bash": f"COMP_WORDS=(clusterdash {' '.join(words)}); COMP_CWORD={len(words)}; _clusterdash; "
            "echo $COMPREPLY",
            "zsh": f"COMP_LINE='clusterdash {' '.join(words)}'; complete -p | grep -c _clusterdash",
            "fish": f"complete -C 'clusterdash {' '.join(words)}'",
        }[shell]
        prelude = "autoload -U compinit; compinit -D; " * (shell == "zsh")
        return user.shell(shell, "-c", f"{prelude}source ./{script}; {ask}").stdout.split()[0]

    if shell == "zsh":  # it runs the same function as bash
        assert offers() == "1"
    else:
        asked = [("doc",), ("--hostf",), ("--backend", "hor"), ("logs", "--fol"), ("attach", "mi")]
        assert [offers(*words) for words in asked] == ["doctor", "--hostfile", "horovod", "--follow", "mine"]
