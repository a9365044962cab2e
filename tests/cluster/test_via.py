"""--via on real hosts that cannot log in to each other, with the launching machine coming and going."""

import io
import os
import shutil
import signal
import subprocess
import tarfile
import textwrap
import time

import pytest

from clusterdash.engine.via import line as via_line
from tests.cluster.test_transports import demand_a_password
from tests.harness import wait_for
from tests.lab import OLD_PYTHON, OLDEST_ENGINE_PYTHON

ELASTIC = "--hosts", "node[1-3]", "--nnodes", "2:3", "--heartbeat-timeout", "2"
# Each start leaves a file, which can be seen while the launching machine is off.
WORK = """
round = os.environ["TORCHELASTIC_RESTART_COUNT"]
open(f"started-{round}-{os.environ['CLUSTERDASH_HOST']}", "w").close()
print("round", round, "size", os.environ["WORLD_SIZE"], flush=True)
while not os.path.exists("go"):
    if RANK == 1 and os.path.exists(f"fail-{round}"):
        sys.exit(3)
    time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def no_logins_between_hosts(lab, user):
    lab.forget_keys()
    user.script(WORK)
    yield
    assert not any(path.read_text() for path in lab.engine_logs())


def started(user, number, hosts):
    wait_for(lambda: len(list(user.cwd.glob(f"started-{number}-*"))) == hosts, 60, f"round {number}")


def finish(lab, user):
    user.write("go", "")
    done = user.run("attach")
    wait_for(lambda: not lab.leftovers(), what=lab.leftovers)
    return done


def engines(user):
    return [event["machine"] for event in user.events("EngineStarted")]


def test_a_restart_and_a_lost_host_are_handled_while_the_laptop_is_off(lab, user):
    user.run("--detach", "--via", "node1", *ELASTIC, "job.py")
    with lab.laptop_off():
        user.write("fail-0", "")
        started(user, 1, 3)
        lab("crash", "node3")
        started(user, 2, 2)
    lab.hosts.remove("node3")
    assert "round 2 size 2" in finish(lab, user).stdout and engines(user) == ["node1"]


def test_a_host_that_has_restarted_rejoins_once_the_laptop_can_log_in(lab, user):
    user.run("--detach", "--via", "node4", *ELASTIC, "job.py")
    lab("crash", "node3")
    started(user, 1, 2)
    lab("boot", "node3")
    started(user, 1, 3)
    finish(lab, user)


def test_scale_adds_a_host(lab, user):
    user.run("--detach", "--via", "node1", "--hosts", "node[1-2]", "--nnodes", "2:3", "job.py")
    user.run("scale", "--add", "node3")
    started(user, 0, 3)
    finish(lab, user)


def test_without_a_link_a_live_run_is_shown_as_last_seen_and_a_finished_one_whole(lab, user):
    user.run("--via", "node1", "--name", "over", "echo", "hello")
    user.run("--detach", "--via", "node1", "--connect-timeout", "2", "job.py")
    with lab.laptop_off():
        assert "hello" in user.run("logs", "over").stdout
        assert "as it was last seen" in user.run("status").stderr
        assert "not stopped yet" in user.run("stop", status=1).stderr
    wait_for(lambda: user.status()["state"] == "stopped", 60)


def test_the_laptop_takes_over_from_a_lost_login_node_with_what_it_missed(lab, user):
    user.run("--detach", "--via", "node4", *ELASTIC, "--connect-timeout", "3", "job.py")
    with lab.laptop_off():
        user.write("fail-0", "")
        started(user, 1, 3)
        time.sleep(1)  # for the engine to hear of it
        lab("cut", "node4")
    wait_for(lambda: engines(user) == ["node4", "head"], 90)
    lab("heal", "node4")
    wait_for(lambda: not lab.leftovers(["node4"]), what=lab.leftovers)
    finish(lab, user)
    assert user.status()["round"] == 1


def test_the_job_goes_on_without_the_engines_own_host(lab, user):
    client = user.start("--via", "node3", *ELASTIC, "job.py")
    client.expect("size 3", 3)
    lab("crash", "node3")
    client.expect("size 2", 2, timeout=90)
    user.write("go", "")
    assert client.wait() == 0


def test_an_engine_that_may_only_be_cut_off_is_replaced_only_on_request(lab, user):
    user.run(
        "--detach", "--via", "node2", "--hosts", "node[1-2]", "--nnodes", "1:2", "--connect-timeout", "3", "job.py"
    )
    lab("cut", "node2")
    client = user.start("attach")
    client.expect("attach --take-over")
    assert engines(user) == ["node2"]
    user.start("attach", "--take-over")
    client.expect("the engine now runs on this machine")


def test_a_laptop_that_has_lost_only_the_engines_host_leaves_the_run_alone(lab, user):
    user.run("--detach", "--via", "node1", *ELASTIC, "--connect-timeout", "3", "job.py")
    lab.firewall("node1", "ip saddr 10.77.0.1 drop")
    user.start("attach").expect("heard from its engine")
    assert "heard from its engine" in user.run("attach", "--take-over", status=2).stderr


def test_the_engine_is_resumed_after_its_host_has_restarted(lab, user):
    user.run("--detach", "--via", "node4", *ELASTIC, "job.py")
    with lab.laptop_off():
        lab("crash", "node4")
        lab("boot", "node4")
    wait_for(lambda: engines(user) == ["node4", "node4"], 60)
    finish(lab, user)
    assert user.status()["round"] == 0


def test_the_latest_line_of_a_long_log_crosses_a_slow_link_first(lab, user):
    script = user.script("for _ in range(60): print(os.urandom(1 << 19).hex())\nprint('the latest')\ntime.sleep(600)")
    user.run("--detach", "--via", "node1", script)
    wait_for(lambda: "the latest" in user.run("logs", "--tail", "1").stdout)
    other = user.cwd.parent / "another machine"
    with lab.slow_link("node4") as through:
        user.start("attach", "--via", "node1", *through, env={"CLUSTERDASH_LOG_DIR": str(other)}).expect("the latest")
        assert sum(path.stat().st_blocks for path in other.glob("*/attempt-0/*/stdout.log")) * 512 < 40 << 20


def test_a_refused_login_fails_the_launch_and_leaves_nothing(lab, user):
    (lab.home("node2") / ".ssh/authorized_keys").unlink()
    assert (
        "node2: the login was refused" in user.run("--via", "node1", "--hosts", "node[1-3]", "job.py", status=1).stderr
    )
    wait_for(lambda: not lab.leftovers(), what=lab.leftovers)


def test_hosts_with_only_python_3_9_can_take_part(lab, user):
    assert (
        "3.9" in user.run("--via", "node1", "--hosts", "node[1-2]", "--python", str(OLD_PYTHON), "python", "-V").stdout
    )


@pytest.mark.skipif(not OLDEST_ENGINE_PYTHON.exists(), reason="needs Python 3.10")
def test_the_engine_runs_on_python_3_10(lab, user):
    options = "--python", str(OLDEST_ENGINE_PYTHON), "--notify", f"cat >>{user.cwd}/told"
    user.run("--detach", "--via", "node1", *ELASTIC, *options, "job.py")
    started(user, 0, 3)
    engine = next(command for command in lab.processes("node1").values() if "clusterdash-engine" in command)
    assert engine.startswith(str(OLDEST_ENGINE_PYTHON)) and "at job.py" in user.run("stacks").stdout
    user.write("fail-0", "")
    started(user, 1, 3)
    assert "round 1 size 3" in finish(lab, user).stdout and (user.cwd / "told").read_text()


@pytest.mark.skipif(not OLDEST_ENGINE_PYTHON.exists(), reason="needs Python 3.10")
def test_python_3_10_can_import_all_of_the_engine(user):
    """Also the modules that only a rare event loads, and with no other packages than those that are sent."""
    with tarfile.open(fileobj=io.BytesIO(via_line._archive())) as archive:
        archive.extractall(user.cwd, filter="data")
    script = """
        import importlib, pathlib
        for path in pathlib.Path("clusterdash").rglob("*.py"):
            try:
                compile(path.read_bytes(), path, "exec")
                if not str(path).endswith(("__main__.py", "boot.py", "batch.py", "notify/main.py")):  # programs
                    importlib.import_module(".".join(path.with_suffix("").parts))
            except ModuleNotFoundError as error:
                print(error.name)
        import pynvml, yaml
    """
    missing = user.shell(OLDEST_ENGINE_PYTHON, "-S", user.write("imports.py", textwrap.dedent(script))).stdout
    assert set(missing.split()) <= {"cryptography", "paramiko", "pathspec", "ray"}  # for the launching machine


def test_a_login_key_stays_on_the_laptop(lab, user):
    key = (lab.home("head") / ".ssh/id_ed25519").read_text()
    user.run("--detach", "--via", "node1", "--hosts", "node[1-2]", "job.py", env={"CLUSTERDASH_SSH_KEY": key})
    places = [lab.home("node1"), lab.directory / "node1/tmp", user.runs]
    assert subprocess.run(["grep", "-rqF", key.splitlines()[3], *places]).returncode == 1


def test_a_detached_job_that_can_restart_mentions_via(user):
    assert "--via node1" in user.run("--detach", "--hosts", "node[1-2]", "--max-restarts", "1", "job.py").stderr


def test_a_password_that_nobody_was_there_to_give_is_asked_for_by_the_next_command(lab, user):
    user.run("--detach", "--via", "node1", "--transport", "paramiko", "job.py")
    demand_a_password(lab, "PasswordAuthentication")
    wait_for(lambda: "the login of root was refused" in user.run("status", start_new_session=True).stderr)
    terminal = user.terminal("status")
    terminal.expect("Password:")
    terminal.type("open sesame\n")
    assert terminal.wait() == 0 and "as it was last seen" not in terminal.text


def test_doctor_finds_a_firewall_between_the_engines_host_and_another(lab, user):
    lab.firewall("node2", "ip saddr 10.77.1.4 reject")
    assert "cannot reach node2\n" in user.run("doctor", "--via", "node4", "--hosts", "node[1-2]", status=1).stdout


def test_a_host_that_shares_the_home_does_not_offer_a_run_that_it_cannot_command(lab, user):
    for host in ("node1", "node2"):
        (lab.home(host) / ".bashrc").write_text(f"export XDG_STATE_HOME='{user.cwd}/state'\n")
    run = user.run("--detach", "--via", "node1", "job.py").stdout.strip()
    other = {"CLUSTERDASH_LOG_DIR": str(user.cwd.parent / "another machine")}
    assert run not in user.run("ls", "--via", "node2", env=other).stdout
    user.run("stop", "--via", "node1", env=other)


def test_ctrl_c_without_a_link_frees_the_terminal(lab, user):
    client = user.start("--via", "node1", "--connect-timeout", "3", "job.py")
    client.expect("size 1")
    lab("crash", "node1")
    client.expect("out of reach")
    client.signal(signal.SIGINT)
    assert client.wait() == 130 and "not stopped yet" in client.stderr


def test_a_run_whose_only_host_is_gone_can_be_taken_over_and_ended(lab, user):
    user.run("--detach", "--via", "node1", "--connect-timeout", "2", "--heartbeat-timeout", "1", "job.py")
    lab("crash", "node1")
    assert "attach --take-over" in user.run("stop", "--grace", "0", status=1).stderr
    user.run("attach", "--take-over", status=1)
    assert user.status()["state"] == "stopped"


def test_input_crosses_a_dropped_link_whole_and_once(lab, user):
    client = user.start("--via", "node1", "cat", stdin=subprocess.PIPE)
    with client.process.stdin as stdin:
        os.write(stdin.fileno(), b"before\n")
        client.expect("before")
        lab.firewall("node1", "ip daddr 10.77.0.1 drop", "output")  # so it arrives, but that is not heard
        os.write(stdin.fileno(), b"during\n")
        client.expect("out of reach")
        os.write(stdin.fileno(), b"after\n")
        lab("on", "node1", "nft", "flush ruleset")
    assert client.wait() == 0 and client.stdout == "[0] before\n[0] during\n[0] after\n"


def test_detaching_waits_for_the_login_to_a_slow_spare(lab, user):
    (lab.home("node3") / ".bashrc").write_text("sleep 4\n")
    user.run("--detach", "--via", "node1", "--hosts", "node[1-3]", "--nnodes", "2:2", "job.py")
    assert ("node3", "ready") in {(event["host"], event["state"]) for event in user.events("HostChanged")}


def test_the_ranks_beside_an_engine_that_is_cut_off_are_paused_before_they_are_replaced(lab, user):
    client = user.start("--via", "node3", *ELASTIC, "--connect-timeout", "3", user.program("pulse.py"))
    client.expect("beat 9\n", 3)
    lab("cut", "node3")
    client.expect("size 2", 2, timeout=90)
    assert lab.states("node3", "pulse.py") <= {"T"}


def test_a_live_run_that_is_deleted_on_its_host_is_taken_over(lab, user):
    user.run("--detach", "--via", "node4", *ELASTIC, "job.py")
    started(user, 0, 3)
    shutil.rmtree(lab.engine_logs()[0].parent)
    wait_for(lambda: len(user.events("EngineStarted")) == 2, 90)
    assert "succeeded" in finish(lab, user).stderr and user.status()["restarts"] == 0


def test_of_two_mirrors_on_one_machine_only_one_takes_over(lab, user):
    other = {"CLUSTERDASH_LOG_DIR": str(user.cwd.parent / "other runs")}
    user.run("--detach", "--via", "node4", *ELASTIC, "job.py")
    started(user, 0, 3)
    user.run("logs", "--via", "node4", "--tail", "1", env=other)
    lab("crash", "node4")

    def loser():
        return [env for env in ({}, other) if user.json("status", "--json", env=env)["state"] == "stopped"]

    (lost,) = wait_for(loser, 90)
    assert "head has taken the run over" in user.run("stop", env=lost, status=1).stderr
    user.write("go", "")
    assert "succeeded" in user.run("attach", env={} if lost else other).stderr
