"""Runs of one project that install different packages, with real uv and pip."""

import subprocess
import tempfile
import time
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


def start(user, version, setup=SYNC, waits=True):
    user.write("pyproject.toml", f"[project]\nname = 'p'\nversion = '1'\ndependencies = ['library=={version}']")
    words = "--hosts", "node1,node2", "--sync", "--setup", setup
    client = user.start(*words, user.script(JOB), str(user.signs / str(version)))
    client.expect("] started", 2 * waits)
    return client


def assert_keeps(user, client, version):
    (user.signs / str(version)).touch()
    assert client.wait() == 0 and client.stdout.count(f"has {version} and {version}") == 2, client.stdout


def make_environment(user, place=".venv"):
    """The first run does that on a host with its own disk."""
    if not str(user.cwd).startswith("/tmp/my project"):
        user.shell(FRAMEWORK_PYTHON, "-m", "venv", place)
        user.shell(f"{place}/bin/pip", "install", "--no-index", "-f", "wheels", "library==1")


class TestInstalling:
    def test_each_live_run_keeps_its_packages(self, user):
        make_environment(user)
        first, second = start(user, 1), start(user, 2)
        assert_keeps(user, first, 1)
        third = start(user, 3)
        assert_keeps(user, second, 2)
        assert_keeps(user, third, 3)
        assert "its own copy of .venv" in second.stderr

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

    @pytest.mark.parametrize("user", ["apart"], indirect=True)
    def test_an_environment_that_another_run_makes_later_is_not_shared(self, user):
        def after(sign):
            return f"touch {user.signs}/at-{sign}; until [ -e {user.signs}/{sign} ]; do sleep 0.1; done; {SYNC}"

        clients = []
        for version in (1, 2):
            clients.append(start(user, version, after(f"make-{version}"), waits=False))
            wait_for((user.signs / f"at-make-{version}").exists)
        for version, client in enumerate(clients, 1):
            (user.signs / f"make-{version}").touch()
            client.expect("] started", 2)
            time.sleep(1)  # for a pass between the directories
        assert_keeps(user, clients[0], 1)
        assert_keeps(user, clients[1], 2)


@pytest.mark.parametrize("user", ["shared"], indirect=True)
class TestTheUsersOwnEnvironment:
    @pytest.mark.parametrize("way", ["active", "named", "by its whole path", "from home", "a link", "nested"])
    def test_pip_installs_into_the_runs_copy(self, user, way):
        place = {"a link": str(user.signs / "real"), "nested": "envs/x"}.get(way, ".venv")
        make_environment(user, place)
        if way == "a link":
            (user.cwd / ".venv").symlink_to(place)
        env = {"PATH": f"{user.cwd}/.venv/bin:/usr/bin:/bin"} if way in ("active", "named") else {}
        written = {"by its whole path": f"{user.cwd}/.venv", "from home": "~/work/.venv", "a link": ".venv"}
        first = ":" if env else f". {written.get(way, place)}/bin/activate"
        env |= {"HOME": str(user.cwd.parent)} if way == "from home" else {}
        words = "--sync", "--setup", f"{first}; pip install -q --no-index -f wheels library==2"
        done = user.run(*words, *["--python", ".venv/bin/python"] * (way == "named"), user.script(JOB), ".", env=env)
        assert "has 2 and 2" in done.stdout and subprocess.check_output([user.cwd / place / "bin/tool"]) == b"1\n"
        wait_for(lambda: not list(user.cwd.parent.glob(".clusterdash-*")))

    def test_a_copy_does_not_depend_on_the_directory_of_another_run(self, user):
        make_environment(user)
        user.write("src/mine.py", "")
        # As an editable install does, but where reading does not see it.
        line = "echo $PWD/src > $(echo .venv/lib/*/site-packages)/mine.pth"
        first = start(user, 1, f"{line}; . .venv/bin/activate")
        words = "--sync", "--setup", ". .venv/bin/activate", "sh", "-c"
        second = user.start(*words, f"echo started; until [ -e {user.signs}/go ]; do sleep 0.1; done; python -m mine")
        second.expect("] started")
        assert_keeps(user, first, 1)
        (user.signs / "go").touch()
        assert second.wait() == 0

    def test_an_editable_install_outside_the_project_still_works_after_the_run(self, user):
        make_environment(user, outside := str(user.signs / "outside"))
        user.write("src/mine.py", "")
        line = f". {outside}/bin/activate; echo $PWD/src > $(echo {outside}/lib/*/site-packages)/mine.pth"
        user.run("--hosts", "node1", "--sync", "--setup", line, "-m", "mine")
        wait_for(lambda: not list(user.cwd.parent.glob(".clusterdash-*")))
        assert subprocess.run([f"{outside}/bin/python", "-m", "mine"], check=False).returncode == 0
