"""Installed copies, away from the checkout, and an ordinary user."""

import os
import subprocess
import sys
from pathlib import Path

from tests.harness import by_rank
from tests.lab import SYSTEM_PYTHON

ROOT = Path(__file__).parents[2]


def test_a_wheel_and_a_git_install_work_for_an_ordinary_user_with_spaces_and_a_read_only_home(lab, user):
    place = user.cwd / "my place"
    subprocess.run([sys.executable, "-m", "build", "--outdir", place / "dist", ROOT], check=True, capture_output=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-warn-conflicts",
        "-c",
        ROOT / "requirements.lock",
        "--target",
    ]
    subprocess.run([*pip, place / "wheel", *place.glob("dist/*.whl")], check=True, capture_output=True)
    subprocess.run([*pip, place / "git", "--no-deps", f"git+file://{ROOT}"], check=True, capture_output=True)
    for installed in ("wheel", "git"):
        assert list((place / installed).glob("clusterdash/themes/*.yaml"))

    (place / "the work").mkdir()
    switch = lab.ordinary_user(place)
    for folder in (user.cwd.parent, user.cwd):
        os.chmod(folder, 0o755)
    user.cwd = place / "the work"

    def as_nobody(installed, *args, **options):
        env = f"HOME={place}/home of head", f"PYTHONPATH={place / installed}:{place}/wheel", "PATH=/usr/bin:/bin"
        return user.shell(*switch, "env", "-i", *env, SYSTEM_PYTHON, "-m", "clusterdash", *args, **options)

    assert "--log-dir" in as_nobody("wheel", "true", status=2).stderr
    for installed in ("wheel", "git"):
        demo = ("demo", "--hosts", "node[1-2]", "--log-dir", "the runs", "--env", "DEMO_STEP_TIME=0")
        assert len({lines[-1] for lines in by_rank(as_nobody(installed, *demo).stdout).values()}) == 1
    own_name = (
        "--hosts",
        "node[1-2]",
        "--backend",
        "horovod",
        "--log-dir",
        "the runs",
        "sh",
        "-c",
        "id -un; getent hosts $(hostname)",
    )
    assert [line.split()[0] for line in by_rank(as_nobody("wheel", *own_name).stdout)[1]] == ["nobody", "10.77.1.2"]
    assert not lab.leftovers()

    # Another user's run can be neither read nor commanded.
    user.run("--detach", "--hosts", "node1", "sleep", "600")
    for command in ("logs", "stop"):
        as_nobody("wheel", command, "--log-dir", str(user.runs), status=2)
    assert user.status()["state"] == "running"
