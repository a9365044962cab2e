"""Installed copies, away from the checkout, and an ordinary user."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import by_rank
from tests.lab import CLIENT_PYTHON

ROOT = Path(__file__).parents[2]


INSTALLS = ("wheel", "git")
ON_TWO_HOSTS = ("--hosts", "node[1-2]", "--log-dir", "the runs")


@pytest.fixture(scope="class")
def place(class_user):
    """A directory with a space in its name, and a copy installed in each way."""
    place = class_user.cwd / "my place"
    subprocess.run([sys.executable, "-m", "build", "--outdir", place / "dist", ROOT], check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-warn-conflicts", "-c", ROOT / "requirements.lock"]
    for name, source in (("wheel", place.glob("dist/*.whl")), ("git", [f"git+file://{ROOT}"])):
        subprocess.run([*pip, "--target", place / name, *source], check=True, capture_output=True)
    return place


@pytest.fixture(scope="class")
def as_nobody(class_lab, class_user, place):
    """Runs an installed copy as an ordinary user with a read-only home."""
    user = class_user
    (place / "the work").mkdir()
    switch = class_lab.ordinary_user(place)
    for folder in (user.cwd.parent, user.cwd):
        os.chmod(folder, 0o755)
    user.cwd = place / "the work"

    def run(installed, *args, **options):
        env = f"HOME={place}/home of head", f"PYTHONPATH={place / installed}", "PATH=/usr/bin:/bin"
        return user.shell(*switch, "env", "-i", *env, CLIENT_PYTHON, "-m", "clusterdash", *args, **options)

    return run


class TestInstalledCopies:
    @pytest.mark.parametrize("installed", INSTALLS)
    def test_the_themes_come_along(self, place, installed):
        assert list((place / installed).glob("clusterdash/themes/*.yaml"))

    def test_with_a_read_only_home_it_asks_for_a_log_dir(self, as_nobody):
        assert "--log-dir" in as_nobody("wheel", "true", status=2).stderr

    @pytest.mark.parametrize("installed", INSTALLS)
    def test_an_ordinary_user_runs_the_demo(self, class_lab, as_nobody, installed):
        output = as_nobody(installed, "demo", *ON_TWO_HOSTS, "--env", "DEMO_STEP_TIME=0").stdout
        assert len({lines[-1] for lines in by_rank(output).values()}) == 1
        assert not class_lab.leftovers()

    def test_horovod_hosts_find_their_own_address_without_root(self, class_lab, as_nobody):
        args = (*ON_TWO_HOSTS, "--backend", "horovod", "sh", "-c", "id -un; getent hosts $(hostname)")
        assert [line.split()[0] for line in by_rank(as_nobody("wheel", *args).stdout)[1]] == ["nobody", "10.77.1.2"]
        assert not class_lab.leftovers()

    def test_another_users_run_can_be_neither_read_nor_commanded(self, class_user, as_nobody):
        class_user.run("--detach", "--hosts", "node1", "sleep", "600")
        try:
            for command in ("logs", "stop"):
                as_nobody("wheel", command, "--log-dir", str(class_user.runs), status=2)
            assert class_user.status()["state"] == "running"
        finally:
            class_user.run("stop", status=None)
