"""An engine that takes over from a dead one, and a run directory that is not as it should be."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import PROGRAMS, alive, by_rank, wait_for

TWO_HOSTS = ("--transport", "local", "--hosts", "a,b")
FAILS_ON_CUE = """
    count = os.environ["TORCHELASTIC_RESTART_COUNT"]
    print("given", count, os.environ.get("LR"), *sys.argv[1:])
    while not os.path.exists("go") and not os.path.exists(f"fail-{count}"): time.sleep(0.02)
    print("ending")
    sys.exit(0 if os.path.exists("go") else 7)
"""


def test_ranks_get_their_variables_from_an_engine_that_resumed_in_the_middle_of_a_restart(user):
    job = ("--max-restarts", "1", "--env", "LR=0.1", user.script(FAILS_ON_CUE), "--token", "hush-hush")
    user.run("--detach", *user.relay(), *job)
    user.write("hold", "")
    user.write("fail-0", "")
    wait_for(lambda: (user.status()["round"], user.status()["phase"]) == (1, "preparing"))
    user.kill_engine()
    (user.cwd / "hold").unlink()
    user.write("go", "")
    user.run("attach")
    assert {user.log(rank, attempt=1) for rank in (0, 1)} == {b"given 1 0.1 --token hush-hush\nending\n"}


def test_the_event_log_alone_gives_back_the_round_and_the_budget(user):
    user.run("--detach", *TWO_HOSTS, "--max-restarts", "1", user.script(FAILS_ON_CUE))
    user.write("fail-0", "")
    wait_for(lambda: user.run("logs").stdout.count("given 1") == 2)
    user.kill_engine()
    for path in Path(user.status()["directory"]).iterdir():
        if path.is_file() and path.name not in ("events.jsonl", "output.index", "engine.lock"):
            path.unlink()
    user.write("fail-1", "")
    user.run("attach", status=7)
    assert (user.status()["round"], user.status()["restarts"], len(user.events("AttemptStarted"))) == (1, 1, 2)


@pytest.fixture
def without_flock(user, tmp_path):
    if not shutil.which("cc") or sys.platform != "linux":
        pytest.skip("needs Linux and a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "no_flock.so", PROGRAMS / "no_flock.c"], check=True)
    user.env["LD_PRELOAD"] = str(tmp_path / "no_flock.so")
    user.run("--detach", user.script(FAILS_ON_CUE))


def test_without_flock_attach_starts_no_second_engine(user, without_flock):
    user.start("attach").expect("given")
    assert user.status()["state"] == "running" and len(user.events("EngineStarted")) == 1


def test_without_flock_one_engine_takes_over_from_a_dead_one(user, without_flock):
    user.kill_engine()
    assert user.status()["state"] == "unattended"
    viewers = [user.start("attach") for _ in range(3)]
    for viewer in viewers:
        viewer.expect("a new one takes over")
    user.write("go", "")
    assert [viewer.wait() for viewer in viewers] == [0, 0, 0] and len(user.events("EngineStarted")) == 2


def running(user, *options):
    client = user.start(*TWO_HOSTS, *options, user.script(FAILS_ON_CUE))
    client.expect("given", 2)
    return client, Path(user.status()["directory"])


DISPOSALS = {"removed": shutil.rmtree, "moved": lambda path: path.rename(path.with_name("elsewhere"))}


@pytest.mark.parametrize("how", DISPOSALS)
def test_a_job_whose_directory_has_gone_ends_with_its_own_status_and_a_message(user, how):
    client, directory = running(user)
    DISPOSALS[how](directory)
    user.write("fail-0", "")
    assert client.wait() == 7 and f"the run directory was {how}" in client.stderr and not directory.exists()


@pytest.mark.parametrize("how", DISPOSALS)
def test_ctrl_c_ends_a_job_whose_directory_has_gone(user, how):
    client, directory = running(user)
    ranks = [rank["pid"] for rank in user.status()["ranks"]]
    DISPOSALS[how](directory)
    client.signal(signal.SIGINT)
    assert client.wait() == 130 and not any(map(alive, ranks))


def test_later_rounds_are_shown_and_kept_in_a_directory_that_was_moved(user):
    client, directory = running(user, "--max-restarts", "1")
    DISPOSALS["moved"](directory)
    user.write("fail-0", "")
    client.expect("given 1", 2)
    user.write("go", "")
    assert client.wait() == 0
    assert by_rank(user.run("logs", "--attempt", "1").stdout)[1] == ["given 1 None", "ending"]


def test_a_client_that_has_lost_both_engine_and_directory_says_so_and_ends(user):
    client, directory = running(user)
    engine = user.events("EngineStarted")[0]["pid"]
    DISPOSALS["moved"](directory)
    os.kill(engine, signal.SIGKILL)
    assert client.wait() == 1 and "clusterdash attach NEW-PATH" in client.stderr


def test_clients_that_resume_a_run_at_once_are_all_answered(user):
    user.run("--detach", "sleep", "600")
    user.kill_engine()
    clients = [user.start("stacks") for _ in range(4)]
    assert [client.wait() for client in clients] == [0] * 4
