"""Elasticity that needs no network: hosts here are names for this machine."""

import os
import signal

import pytest

from tests.etcd import free_port
from tests.harness import alive, by_rank, wait_for

LOCAL = ("--transport", "local")


def running_on(user, *hosts):
    wait_for(
        lambda: (status := user.status())["state"] == "running" and status["participants"] == list(hosts),
        what=user.status,
    )


@pytest.mark.parametrize(("host", "message"), [("a", "Add some first"), ("z", "not one of")])
def test_scale_refuses_to_remove_a_needed_or_an_unknown_host(user, host, message):
    user.run("--detach", *LOCAL, "--hosts", "a,b", "--nnodes", "2:3", user.program("pulse.py"))
    assert message in user.refused("scale", "--remove", host)


def test_scale_adds_and_removes_hosts(user):
    user.run("--detach", *LOCAL, "--hosts", "a,b", "--nnodes", "2:3", user.program("pulse.py"))
    user.run("scale", "--add", "c,d")
    wait_for(lambda: len(user.status()["participants"]) == 3 and user.status()["state"] == "running")
    (spare,) = wait_for(lambda: user.status()["spares"])
    assert (user.status()["round"], user.status()["restarts"]) == (1, 0)
    user.run("scale", "--remove", "a")
    running_on(user, "b", "c", "d")
    user.run("scale", "--nnodes", "2:2")
    running_on(user, "b", "c")
    user.run("scale", "--add", "a")
    wait_for(lambda: sorted(user.status()["spares"]) == ["a", "d"])
    assert user.status()["restarts"] == 2 and spare in "cd"


def test_a_higher_minimum_takes_a_spare_and_spends_no_restart(user):
    user.run("--detach", *LOCAL, "--hosts", "a,b", "--nnodes", "1:1", "--max-restarts", "0", user.program("pulse.py"))
    wait_for(lambda: user.status()["spares"])
    user.run("scale", "--nnodes", "2:2")
    running_on(user, "a", "b")
    assert user.status()["restarts"] == 0


def test_a_job_that_is_scaled_down_is_not_said_to_have_lost_a_host(user):
    client = user.start(*LOCAL, "--hosts", "a,b", "--nnodes", "1:2", user.program("pulse.py"))
    client.expect("size 2")
    user.run("scale", "--nnodes", "1:1")
    client.expect("the job is scaled down; stopping the ranks")


def test_scale_refuses_to_add_a_host_again_with_other_slots(user):
    user.run("--detach", *LOCAL, "--hosts", "a,b", "--nnodes", "1:3", user.program("pulse.py"))
    user.run("scale", "--add", "c")
    running_on(user, "a", "b", "c")
    assert "remove it first" in user.refused("scale", "--add", "c:2")


def test_a_fixed_run_cannot_be_scaled(user):
    user.run("--detach", "sleep", "600")
    assert "--nnodes MIN:MAX" in user.refused("scale", "--add", "b")


def test_a_discovery_script_brings_and_takes_hosts(user):
    user.write("now", "a:2\na:2\n")
    client = user.start(*LOCAL, "--host-discovery-script", "cat now", "--nnodes", "1:3", user.program("pulse.py"))
    client.expect("size 2", 2)
    user.write("now.new", "a:2\nb\n")
    (user.cwd / "now.new").replace(user.cwd / "now")
    client.expect("size 3", 3)
    (user.cwd / "now").unlink()
    client.expect("The hosts stay as they were")
    user.write("now", "b\n")
    running_on(user, "b")


def test_a_discovery_script_that_fails_the_first_time_fails_the_launch(user):
    assert "exited with 1" in user.refused(*LOCAL, "--host-discovery-script", "cat absent", "true")


def test_only_valid_sizes_form_and_the_rest_are_spares(user):
    user.run(
        "--detach", *LOCAL, "--hosts", "n[1-5]", "--nnodes", "1:5", "--world-sizes", "1,2,4,8", user.program("pulse.py")
    )
    assert (user.status()["world_size"], user.status()["spares"]) == (4, ["n5"])


def test_hosts_that_can_form_no_valid_size_are_refused(user):
    assert "no set of these hosts" in user.refused(*LOCAL, "--hosts", "a:2,b:2", "--world-sizes", "3", "true")


def test_a_host_that_keeps_failing_sits_out_and_returns(user):
    script = user.script("""
        print("size", os.environ["WORLD_SIZE"])
        if os.environ["CLUSTERDASH_HOST"] == "b" and os.environ["TORCHELASTIC_RESTART_COUNT"] < "2":
            sys.exit(1)
        time.sleep(600)
    """)
    client = user.start(*LOCAL, "--hosts", "a,b,c", "--nnodes", "2:3", "--cooldown", "3", script)
    client.expect("b is left out: it is in cooldown for 3 s")
    client.expect("size 2", 2)
    running_on(user, "a", "b", "c")
    assert user.status()["restarts"] == 2


SLOWER = "time.sleep(float(sys.argv[1]) * RANK); print('done')"


def test_slower_ranks_may_finish(user):
    assert by_rank(user.run(*LOCAL, "--hosts", "a,b", user.script(SLOWER), "1.5").stdout) == {0: ["done"], 1: ["done"]}


def test_the_exit_barrier_can_have_a_deadline(user):
    done = user.run("--exit-barrier-timeout", "0.5", *LOCAL, "--hosts", "a,b", user.script(SLOWER), "600", status=1)
    assert "still running 0.5 s after" in done.stderr


FAILS_ONCE = "print(os.environ['WORLD_SIZE']); sys.exit(os.environ['TORCHELASTIC_RESTART_COUNT'] == '0')"


def test_torchruns_elastic_flags_restart_a_job(user):
    script = user.script(FAILS_ONCE)
    user.run(*LOCAL, "--hosts", "a,b", "torchrun", "--nnodes", "1:2", "--max-restarts", "1", script)
    assert user.status()["restarts"] == 1


def test_deepspeeds_elastic_flags_restart_a_job_at_a_valid_size(user):
    script = user.script(FAILS_ONCE)
    user.write("hosts", "a slots=1\nb slots=1\nc slots=1")
    user.write("ds.json", '{"elasticity": {"enabled": true, "max_train_batch_size": 8, "micro_batch_sizes": [2]}}')
    user.run(*LOCAL, "deepspeed", "-H", "hosts", "--elastic_training", script, "--deepspeed_config", "ds.json")
    assert (user.status()["restarts"], user.status()["world_size"]) == (1, 2)


def test_scaling_a_run_whose_engine_has_died(user):
    user.run("--detach", *LOCAL, "--hosts", "a,b", "--nnodes", "1:3", user.program("pulse.py"))
    user.kill_engine()
    user.run("scale", "--add", "c")
    running_on(user, "a", "b", "c")
    assert user.status()["restarts"] == 0
    user.kill_engine()
    user.run("scale", "--remove", "B")
    running_on(user, "a", "c")


def test_a_resumed_engine_runs_the_discovery_script_where_the_first_did(user):
    user.write("now", "\ufeffa\n")
    user.run("--detach", *LOCAL, "--host-discovery-script", "cat now", "--nnodes", "1:2", user.program("pulse.py"))
    user.kill_engine()
    user.write("now", "a\nb\n")
    user.start("attach", before=["sh", "-c", 'cd /; exec "$@"', "sh"])
    running_on(user, "a", "b")


@pytest.mark.cluster  # it needs no lab, but is slow
def test_stopping_is_no_restart_and_gets_past_a_frozen_engine(user):
    user.run("--detach", "--max-restarts", "3", user.program("pulse.py"))
    os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGSTOP)
    assert "a new one takes over" in user.run("stop").stderr
    status = user.status()
    assert (status["state"], status["round"], status["restarts"]) == ("stopped", 0, 0)
    assert not alive(status["ranks"][0]["pid"])


def test_scale_is_answered_by_a_launcher_that_shares_its_rendezvous(user):
    endpoint = ("--rdzv-endpoint", f"127.0.0.1:{free_port()}", "--last-call-timeout", "0.1")
    user.run("--detach", *endpoint, "--nnodes", "1:2", user.program("pulse.py"))
    assert "has its own launcher" in user.refused("scale", "--add", "b", timeout=20)
    user.run("scale", "--nnodes", "1:3", timeout=20)
    wait_for(lambda: user.events("RendezvousChanged")[-1]["max_nodes"] == 3)


def test_scale_is_answered_by_a_launcher_that_waits_for_its_store(user):
    user.start("--rdzv-endpoint", f"etcd://127.0.0.1:{free_port()}", "--nnodes", "1:2", "true")
    wait_for(lambda: user.json("ls", "--json"))
    assert "has not joined" in user.refused("scale", "--nnodes", "1:3", timeout=20)
