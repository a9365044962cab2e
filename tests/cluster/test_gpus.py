"""Free GPUs across real hosts and users, with stand-ins for the GPUs."""

import re

import pytest

from tests.gpus import StandIn
from tests.harness import wait_for
from tests.lab import SCRIPT, SYSTEM_PYTHON

SHOW = "print('on', os.environ['CLUSTERDASH_HOST'], os.environ.get('CUDA_VISIBLE_DEVICES'), flush=True)"
HOLD = SHOW + "\nwhile not os.path.exists('go'): time.sleep(0.05)"


@pytest.fixture
def gpus(lab, user):
    stand_in = StandIn(user.cwd.parent / "gpus", 4)
    stand_in.install(lab)
    user.script(SHOW, "show.py")
    user.script(HOLD, "hold.py")
    return stand_in


def test_picked_gpus_on_two_hosts_make_one_job_and_the_other_hosts_are_left(lab, user, gpus):
    for host, gpu in (("node1", 0), ("node1", 1), ("node2", 0)):
        gpus.flag(gpu, "pids", 1, host)
    done = user.run("--hosts", "node[1-4]", "--gpus", "6", user.program("gloo_sum.py"))
    assert "taking GPUs 1-3 on node2, GPUs 0-2 on node3" in done.stderr and done.stdout.count("sum=21 ") == 6
    assert not lab.leftovers()


def test_a_host_that_is_down_does_not_hold_up_picking(lab, user, gpus):
    lab("cut", "node1")
    assert user.run("--hosts", "node[1-2]", "--gpus", "2", "show.py").stdout.count("on node2 0,1") == 2


def test_a_refused_launch_starts_on_no_host(user, gpus):
    gpus.flag(3, "pids", 1, "node2")
    done = user.run("--hosts", "node[1-2]", "show.py", status=1)
    assert not done.stdout and "node2: GPU 3 is held by pid 1 (" in done.stderr


def test_another_users_claim_is_respected(lab, user, gpus):
    user.start("--hosts", "node1", "--gpus", "3", "hold.py").expect("on node1", 3)
    user.cwd.parent.chmod(0o755)
    variables = [f"{name}={value}" for name, value in gpus.env.items()]
    as_nobody = [
        SCRIPT,
        "on",
        "{host}",
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "env",
        *variables,
    ]
    theirs = "--transport", " ".join(as_nobody), "--hosts", "node1", "--python", SYSTEM_PYTHON
    assert "GPUs 0-2 are held by a clusterdash run of root" in user.run(*theirs, "show.py", status=1).stderr
    assert "on node1 3" in user.run(*theirs, "--gpus", "1", "show.py").stdout


def test_a_claim_ends_with_its_agent(lab, user, gpus):
    client = user.start("--hosts", "node1", "hold.py")
    client.expect("on node1", 4)
    lab("on", "node1", "kill", "-KILL", lab.agent("node1"))
    assert user.run("--hosts", "node1", "--wait", "show.py").stdout.count("on node1") == 4


def test_an_elastic_job_starts_without_a_busy_host_and_grows_once_it_is_free(user, gpus):
    busy = gpus.flag(0, "pids", 1, "node3")
    client = user.start("--hosts", "node[1-3]", "--nnodes", "2:3", "--nproc-per-node", "1", "hold.py")
    client.expect("on node", 2)
    assert "node3 is left out: GPU 0 is held" in client.stderr
    busy.unlink()
    client.expect("on node3")


def test_a_spare_whose_gpu_was_taken_meanwhile_is_passed_over(lab, user, gpus):
    client = user.start("--hosts", "node[1-4]", "--nnodes", "2:2", "--nproc-per-node", "1", "hold.py")
    client.expect("on node", 2)
    wait_for(lambda: len(user.status()["spares"]) == 2)
    gpus.flag(0, "pids", 1, "node3")
    user.run("scale", "--remove", "node2")
    client.expect("on node4")
    assert "on node3" not in client.stdout


def test_a_host_whose_gpus_are_taken_is_shown_as_busy_and_not_as_lost(user, gpus):
    client = user.start("--hosts", "node[1-2]", "--nnodes", "1:3", "--nproc-per-node", "1", "hold.py")
    client.expect("on node", 2)
    gpus.flag(0, "pids", 1, "node3")
    user.run("scale", "--add", "node3")
    client.expect("node3 is left out: GPU 0 is held")
    assert re.search(r"node3 +busy +busy .*GPU 0 is held", user.run("status").stdout)
    assert (user.status()["busy"], user.status()["dead"]) == (["node3"], [])


def test_a_wrapper_is_judged_by_the_gpus_that_its_launcher_gets(user, gpus):
    gpus.flag(0, "pids", 1, "node1")
    user.write("train.sh", "export CUDA_VISIBLE_DEVICES=$1\ntorchrun --nproc-per-node 2 show.py\n")
    assert user.run("--hosts", "node1", "bash", "train.sh", "2,3").stdout.count("on node1 2,3") == 2
    done = user.run("--hosts", "node1", "--max-restarts", "2", "bash", "train.sh", "0,1", status=1)
    assert "cause: GPUs taken" in done.stderr and "on node1" not in done.stdout and user.status()["restarts"] == 0


def test_a_choice_of_gpus_in_the_users_shell_is_not_dropped_silently(user, gpus):
    done = user.run("--hosts", "node1", "show.py", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert "do not get your CUDA_VISIBLE_DEVICES" in done.stderr


def test_a_host_that_drops_out_during_the_wait_is_passed_over(lab, user, gpus):
    busy = [gpus.flag(0, "pids", 1, host) for host in ("node2", "node3")]
    client = user.start("--hosts", "node[1-3]", "--gpus", "8", "--nnodes", "2", "--wait", "show.py")
    client.expect("waiting for GPUs")
    lab("cut", "node1")
    wait_for(lambda: "node1: it does not answer" in user.status()["waiting_for_gpus"])
    for flag in busy:
        flag.unlink()
    client.expect("taking GPUs 0-3 on node2, GPUs 0-3 on node3")
