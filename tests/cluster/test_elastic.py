"""Faults on real hosts, with one launcher."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from tests.harness import wait_for


def assert_no_line_missing_or_doubled(user):
    logs = list(Path(user.status()["directory"]).glob("attempt-*/rank-*/stdout.log"))
    for log in logs:
        beats = re.findall(r"(?m)^beat (\d+)$", log.read_text())
        assert beats == [str(number) for number in range(len(beats))], log
    assert logs


def round_of(user, number, participants):
    wanted = {"state": "running", "round": number, "participants": participants}
    wait_for(lambda: wanted.items() <= user.status().items(), 60, lambda: f"{wanted}:\n{user.run('report').stdout}")


def engine_pid(user):
    return user.events("EngineStarted")[-1]["pid"]


@pytest.mark.timeout(400)
def test_ddp_goes_through_every_fault_and_ends_with_the_same_weights(lab, user):
    args = (
        "--hosts",
        "node[1-3]",
        "--nnodes",
        "2:2",
        "--max-restarts",
        "9",
        "--cooldown",
        "1",
        user.program("checkpointing.py"),
    )
    user.write("until", "60")
    (undisturbed,) = set(re.findall(r"weights (\w+)", user.run(*args).stdout))
    (user.cwd / "checkpoint").unlink()

    def train_to(step):
        user.write("until", str(step))
        client.expect(f"step {step} done", 2, timeout=90)

    user.write("until", "0")
    client = user.start(*args)
    train_to(10)
    lab("on", "node2", "kill", "-9", str(user.status()["ranks"][1]["pid"]))
    round_of(user, 1, ["node1", "node2"])
    train_to(20)
    lab("crash", "node1")
    round_of(user, 2, ["node2", "node3"])
    lab("boot", "node1")
    train_to(30)
    wait_for(lambda: user.status()["spares"] == ["node1"])
    lab("cut", "node3")
    round_of(user, 3, ["node1", "node2"])
    assert lab.states("node3", "checkpointing") <= {"T"}
    lab("heal", "node3")
    train_to(40)
    os.kill(engine_pid(user), signal.SIGKILL)
    client.expect("a new one takes over")
    wait_for(lambda: user.status()["spares"] == ["node3"])
    train_to(50)
    agent = lab("on", "node2", "ps", "-o", "ppid=", "-p", str(user.status()["ranks"][1]["pid"]))
    lab("on", "node2", "kill", "-9", agent.strip())
    wait_for(lambda: user.status()["restarts"] == 4)
    train_to(60)
    assert client.wait() == 0
    assert set(re.findall(r"weights (\w+)", client.stdout)) == {undisturbed}
    assert_no_line_missing_or_doubled(user)
    assert not lab.leftovers()


def test_preloaded_ranks_end_with_the_weights_of_a_cold_run(lab, user):
    args = ("--hosts", "node[1-2]", "--max-restarts", "1", user.program("checkpointing.py"))
    user.write("until", "60")
    (cold,) = set(re.findall(r"weights (\w+)", user.run(*args).stdout))
    (user.cwd / "checkpoint").unlink()
    user.write("until", "10")
    client = user.start("--preload", "torch", *args)
    client.expect("step 10 done", 2, timeout=90)
    pid = user.status()["ranks"][1]["pid"]
    assert "checkpointing" not in lab.processes("node2")[pid], "the rank was started cold"
    lab("on", "node2", "kill", "-9", str(pid))
    round_of(user, 1, ["node1", "node2"])
    user.write("until", "60")
    assert client.wait() == 0
    assert set(re.findall(r"weights (\w+)", client.stdout)) == {cold}


def test_a_job_shrinks_and_grows_again_for_one_restart(lab, user):
    lab("crash", "node4")
    client = user.start("--hosts", "node[1-4]", "--nnodes", "2:4", user.program("pulse.py"))
    round_of_three = ["node1", "node2", "node3"]
    client.expect("size 3", 3, timeout=20)  # well before the last call's end
    lab("cut", "node1")
    round_of(user, 1, ["node2", "node3"])
    assert sorted(user.status()["dead"]) == ["node1", "node4"]
    assert float(re.search(r"round 0 to 1: (\S+) s lost", user.run("report").stdout)[1]) >= 5
    lab("heal", "node1")
    round_of(user, 2, round_of_three)
    user.write("go", "")
    assert client.wait() == 0 and user.status()["restarts"] == 1
    assert_no_line_missing_or_doubled(user)
    assert not lab.leftovers(round_of_three)


def test_blips_a_closed_laptop_and_a_host_behind_its_peers_restart_nothing(lab, user):
    client = user.start("--hosts", "node[1-3]", "--nnodes", "2:3", user.program("pulse.py"))
    client.expect("beat 3\n", 3)
    lab("cut", "node2")
    time.sleep(2.7)
    lab("heal", "node2")
    time.sleep(2)
    lab.firewall("node3", "ip saddr 10.77.0.1 drop")
    client.expect("node3 is not reachable from here: the other hosts still reach it")
    time.sleep(5)
    for host in ("node1", "node2"):
        lab.firewall(host, "ip saddr 10.77.0.1 drop")
    time.sleep(7)
    user.write("go", "")  # the job ends while nobody watches
    for host in lab.hosts[:3]:
        lab("on", host, "nft", "flush ruleset")
    assert client.wait() == 0 and user.status()["round"] == 0
    for rank, beats in re.findall(r"\[(\d)\] end (\d+)", client.stdout):
        assert client.stdout.count(f"[{rank}] beat") == int(beats)
    assert client.stdout.count("] end") == 3 and not lab.leftovers()


def test_heartbeats_survive_a_flood_full_load_and_other_clocks(lab, user):
    (lab.home("node2") / ".bashrc").write_text(
        '[ -n "$SHIFTED" ] || SHIFTED=1 exec unshare --time --monotonic 3600 --fork /bin/sh -s'
    )
    script = user.script("""
        if not os.fork():
            while True: pass
        deadline = time.monotonic() + 8
        while time.monotonic() < deadline:
            os.write(1, b"x" * 59999 + b"\\n")
            time.sleep(0.004)
    """)
    user.run("--hosts", "node[1-3]:2", "--nnodes", "2:3", "--ranks", "none", script)
    assert user.status()["round"] == 0 and {event["state"] for event in user.events("HostChanged")} == {"ready"}


def test_agents_stop_the_round_by_themselves_while_the_engine_is_away(lab, user):
    user.run("--detach", "--hosts", "node[1-3]", "--max-restarts", "1", user.program("pulse.py"))
    victim = user.status()["ranks"][0]["pid"]
    os.kill(engine_pid(user), signal.SIGKILL)
    lab("on", "node1", "kill", "-9", str(victim))
    wait_for(lambda: not any("pulse.py" in line for host in lab.hosts for line in lab.processes(host).values()))
    viewer = user.start("attach")
    viewer.expect("up on", 4)
    round_of(user, 1, ["node1", "node2", "node3"])
    user.write("go", "")
    assert viewer.wait() == 0 and "rank 0 on node1 was killed by SIGKILL" in viewer.stderr


def test_a_fixed_job_waits_for_a_host_and_then_gives_up(lab, user):
    client = user.start(
        "--hosts", "node[1-2]", "--heartbeat-timeout", "2", "--host-timeout", "4", user.program("pulse.py")
    )
    client.expect("beat 9\n", 2)
    lab("cut", "node2")
    client.expect("waiting up to 4 s")
    assert client.wait() == 1 and user.status()["verdict"]["host"] == "node2"
    assert not lab.leftovers(["node1"])


def test_rank_0_does_not_silently_leave_its_checkpoints(lab, user):
    args = (
        "--hosts",
        "node[1-3]",
        "--nnodes",
        "2:3",
        "--heartbeat-timeout",
        "2",
        "--host-timeout",
        "8",
        "--cwd",
        "/tmp",
        str(user.cwd / user.program("pulse.py")),
    )
    client = user.start(*args)
    client.expect("beat 3\n", 3)
    lab("cut", "node1")
    client.expect("waiting up to 8 s (--host-timeout) for node1")
    wait_for(lambda: re.search(r"waits for +node1, for \d s more", user.run("status").stdout))
    lab("heal", "node1")
    client.expect("size 3", 6)
    assert "waits for" not in user.run("status").stdout
    client.expect("beat 3\n", 6)
    lab("crash", "node1")
    assert client.wait() == 1 and "--allow-rank0-move" in client.stderr and "size 2" not in client.stdout


@pytest.mark.parametrize("late", [False, True])
def test_a_lone_participant_is_replaced_by_its_spare(lab, user, late):
    hosts = "node1" if late else "node[1-3]"
    client = user.start("--hosts", hosts, "--nnodes", "1:1", "--heartbeat-timeout", "2", user.program("pulse.py"))
    client.expect("up on node1")
    if late:
        user.run("scale", "--add", "node2")
    client.expect("will notice if node1 fails")
    wait_for(lambda: "node2" in user.status()["spares"])
    lab("cut", "node1")
    client.expect("up on node2", timeout=20)
    assert lab.states("node1", "pulse.py") <= {"T"}
