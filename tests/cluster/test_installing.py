"""Runs of one project that install different packages, with real uv and pip."""

import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.harness import wait_for
from tests.lab import FRAMEWORK_PYTHON

UV = f"{Path(FRAMEWORK_PYTHON).parent}/uv"
SYNC = f"{UV} sync --offline --no-index -f wheels -p {FRAMEWORK_PYTHON} && . .venv/bin/activate"
# It imports late, as programs do for an evaluation or in a data loader's worker.
JOB = """
    print("started", flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
    import library
    print("has", library.VERSION, "and", os.popen("tool").read())
"""


@pytest.fixture
def lab(class_lab):
    return class_lab


@pytest.fixture(params=["shared", "apart"])
def user(lab, request):
    with lab.login() as someone, tempfile.TemporaryDirectory(dir="/tmp", prefix="my project ") as directory:
        someone.signs = Path(tempfile.mkdtemp(dir=someone.cwd.parent))
        someone.cwd = Path(directory) if request.param == "apart" else someone.cwd
        (someone.cwd / "wheels").mkdir()
        for version in "123":
            write_wheel(someone.cwd / "wheels", version)
        yield someone


def write_wheel(folder, version):
    about = f"library-{version}.dist-info"
    files = {
        # Python knows a stale .pyc only by the source's size, and by its time in whole seconds.
        "library.py": f"VERSION = {version}\ndef main(): print(VERSION)" + "\n" * int(version),
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: library\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": "[console_scripts]\ntool = library:main\n",
    }
    with zipfile.ZipFile(folder / f"library-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in {**files, f"{about}/RECORD": "".join(f"{name},,\n" for name in files)}.items():
            wheel.writestr(name, text)


def start(user, version, setup=SYNC, *options):
    user.write("pyproject.toml", f"[project]\nname = 'p'\nversion = '1'\ndependencies = ['library=={version}']")
    words = "--hosts", "node1,node2", "--sync", "--setup", setup, *options
    client = user.start(*words, user.script(JOB), str(user.signs / str(version)))
    client.expect("] started", 2)
    return client


def assert_keeps(user, client, version):
    (user.signs / str(version)).touch()
    assert client.wait() == 0 and client.stdout.count(f"has {version} and {version}") == 2, client.stdout


def make_environment(user):
    """The first run does that on a host with its own disk."""
    if not str(user.cwd).startswith("/tmp/my project"):
        user.shell(FRAMEWORK_PYTHON, "-m", "venv", ".venv")


class TestInstalling:
    def test_each_live_run_keeps_its_packages(self, user):
        make_environment(user)
        first, second = start(user, 1), start(user, 2)
        assert_keeps(user, first, 1)
        third = start(user, 3)
        assert_keeps(user, second, 2)
        assert_keeps(user, third, 3)
        assert "another run may be using .venv" in second.stderr

    def test_a_run_that_installs_nothing_keeps_them_after_the_first_has_ended(self, user):
        make_environment(user)
        first = start(user, 1)
        words = "--hosts", "node1,node2", "--sync", "--python", ".venv/bin/python"
        second = user.start(*words, user.script(JOB), str(user.signs / "go"))
        second.expect("] started", 2)
        assert_keeps(user, first, 1)
        assert_keeps(user, start(user, 3), 3)
        (user.signs / "go").touch()
        assert second.wait() == 0 and second.stdout.count("has 1 and 1") == 2

    def test_a_second_run_may_make_the_environment_anew(self, user):
        make_environment(user)
        first = start(user, 1)
        anew = f"flock {user.signs}/$(stat -c %i .) sh -c '[ -e .venv/new ] || {{ rm -r .venv; sleep 2; "
        anew += f"{UV} venv -p {FRAMEWORK_PYTHON}; touch .venv/new; }}'"
        assert_keeps(user, start(user, 2, f"{anew}; {SYNC}"), 2)
        assert_keeps(user, first, 1)


@pytest.mark.parametrize("python", [[], ["--python", ".venv/bin/python"]], ids=["active", "named"])
@pytest.mark.parametrize("user", ["shared"], indirect=True)
def test_pip_in_the_users_own_environment_installs_into_the_runs_copy(user, python):
    make_environment(user)
    env = {"PATH": f"{user.cwd}/.venv/bin:/usr/bin:/bin", "VIRTUAL_ENV": f"{user.cwd}/.venv"}
    clients = []
    for version in "12":
        words = "--sync", "--setup", f"pip install -q --no-index -f wheels library=={version}", *python
        clients.append(user.start(*words, user.script(JOB), str(user.signs / "go"), env=env))
        clients[-1].expect("] started")
    (user.signs / "go").touch()
    assert [one.wait() for one in clients] == [0, 0]
    assert "has 1 and 1" in clients[0].stdout and "has 2 and 2" in clients[1].stdout
    wait_for(lambda: not list(user.cwd.parent.glob(".clusterdash-*")))
    assert subprocess.check_output([user.cwd / ".venv/bin/tool"]) == b"1\n"
