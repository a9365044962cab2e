"""Slips of the surroundings that must cost a job nothing, and times that must stay true."""

import os
import re
import shutil
import signal
import time

import pytest

from tests.harness import wait_for

WAITS = "print('up')\nwhile not os.path.exists('go'): time.sleep(0.02)"


def test_one_empty_answer_of_the_discovery_script_removes_no_host(user):
    user.write("discover", "echo >> asked; rm slip 2>/dev/null || printf 'a\\nb\\n'")
    options = "--transport", "local", "--host-discovery-script", "sh discover", "--nnodes", "2:2"
    client = user.start(*options, user.script(WAITS))
    client.expect("up", 2)
    user.write("slip", "")
    asked = (user.cwd / "asked").stat().st_size
    wait_for(lambda: (user.cwd / "asked").stat().st_size > asked + 2)
    user.write("go", "")
    assert client.wait() == 0 and user.status()["round"] == 0


def test_a_run_can_be_stopped_after_its_temporary_directories_were_removed(user):
    user.run("--detach", user.script(WAITS))
    for folder in user.temporary_directories():
        shutil.rmtree(folder)
    user.run("stop")
    assert user.status()["state"] == "stopped" and not user.temporary_directories()


def test_report_counts_the_time_for_which_the_engine_stood_still(user):
    script = user.script(WAITS + "\nsys.exit(os.environ['TORCHELASTIC_RESTART_COUNT'] == '0')")
    client = user.start("--max-restarts", "1", script)
    client.expect("up")
    engine = user.events("EngineStarted")[0]["pid"]
    os.kill(engine, signal.SIGSTOP)
    user.write("go", "")
    time.sleep(4)
    os.kill(engine, signal.SIGCONT)
    assert client.wait() == 0
    assert float(re.search(r"round 0 to 1: (\S+) s lost", user.run("report").stdout)[1]) > 2


def test_a_restart_just_after_a_cleaning_gets_a_private_directory(user):
    script = user.script("""
        import shutil
        folder = os.environ["TORCHELASTIC_ERROR_FILE"].partition("/clusterdash-")
        folder = folder[0] + folder[1] + folder[2].partition("/")[0]
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            shutil.rmtree(folder)
            os._exit(1)
        print(oct(os.stat(folder).st_mode))
    """)
    assert "0o40700" in user.run("--max-restarts", "1", script).stdout and not user.temporary_directories()


@pytest.mark.parametrize("speed", ["0", "-1", "10m"])
def test_a_replays_speed_must_be_a_number_above_zero(user, speed):
    assert "expected a number above 0" in user.refused("replay", "--speed", speed)
