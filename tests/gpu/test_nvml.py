"""Readings, busy GPUs and their release, with the real driver."""

import os
import signal
import subprocess
import sys

import pytest

from tests.gpu.conftest import nvidia_smi, pids_on_the_gpu
from tests.harness import wait_for

pytestmark = pytest.mark.gpu

SUM = "import torch; print('sum', torch.ones(3, device='cuda').sum().item())"


@pytest.fixture
def colleague(user):
    """Starts a process that holds so many GiB."""
    started = []

    def hold(size):
        env, argv = {**user.env, "CLUSTERDASH_RANK": "0"}, [sys.executable, "-u", "hold.py", str(size)]
        started.append(subprocess.Popen(argv, cwd=user.cwd, env=env, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline().startswith(b"holding")
        return started[-1]

    yield hold
    for process in started:
        process.kill()
        process.communicate()
    wait_for(lambda: not pids_on_the_gpu())


def top(user):
    return user.json("top", "--json")[0]["gpus"][0]


def test_top_names_the_card_as_nvidia_smi_does(user):
    name, uuid, total, limit = nvidia_smi("--query-gpu=name,uuid,memory.total,enforced.power.limit")[0]
    gpu = top(user)
    assert (gpu["name"], gpu["uuid"], gpu["memory"][1] >> 20) == (name, uuid, int(total))
    assert (gpu["state"], gpu["power"][1], gpu["error"]) == ("free", int(float(limit)), None)


def test_top_counts_used_memory_as_nvidia_smi_does(user, colleague):
    colleague(4)
    assert top(user)["memory"][0] / 2**20 == pytest.approx(int(nvidia_smi("--query-gpu=memory.used")[0][0]), abs=2)


def test_top_lists_the_process(user, colleague):
    holder = colleague(4)
    (process,) = top(user)["processes"]
    assert process["pid"] == holder.pid and process["command"].endswith("hold.py 4") and process["memory"] > 4 << 30


def test_an_idle_context_leaves_the_gpu_free(user, colleague):
    colleague(0.1)
    assert top(user)["free"]


def test_a_taken_gpu_stops_the_launch(user, colleague):
    holder = colleague(4)
    assert f"GPU 0 is held by pid {holder.pid} (" in user.run(user.script(SUM), status=1).stderr


def test_a_waiting_run_starts_when_the_holder_ends(user, colleague):
    holder = colleague(4)
    client = user.start("--gpus", "1", "--wait", user.script(SUM))
    client.expect(f"pid {holder.pid}")
    holder.kill()
    assert client.wait() == 0 and "sum 3.0" in client.stdout


def test_a_restarted_rank_gets_the_memory_of_the_one_that_was_killed(user):
    most = 0.8 * int(nvidia_smi("--query-gpu=memory.total")[0][0]) / 1024
    client = user.start("--max-restarts", "1", "hold.py", str(most))
    client.expect("holding")
    os.kill(user.status()["ranks"][0]["pid"], signal.SIGKILL)
    client.expect("holding", 2)
    assert pids_on_the_gpu() == {user.status()["ranks"][0]["pid"]}


def test_a_stop_frees_the_gpu(user):
    user.start("hold.py", "4").expect("holding")
    user.run("stop")
    assert not pids_on_the_gpu()


def test_doctor_runs_an_all_reduce_over_nccl(user):
    assert "by nccl" in user.run("doctor", "--all-reduce", user.script(SUM)).stdout


def test_the_top_screen_shows_the_holder(user, colleague):
    colleague(4)
    user.terminal("top", size=(200, 50)).expect("hold.py")
