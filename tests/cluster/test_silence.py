"""Outages, frozen processes and housekeeping cost a healthy job nothing, and never make two live rounds."""

import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.harness import wait_for

ELASTIC = "--hosts", "node[1-3]", "--nnodes", "2:3"
QUICK = "--heartbeat-timeout", "2"
# Behind a shell that does not exec, and in a session of its own.
WRAPPED = "sh", "-c", "setsid python pulse.py; true"


def pulsing(user, *options, command=("pulse.py",), ranks=3):
    user.program("pulse.py")
    client = user.start(*options, *command)
    client.expect("beat 9\n", ranks)
    return client


def states(lab, host):
    return lab.states(host, "pulse.py")


def ends_undisturbed(user, client):
    user.write("go", "")
    assert client.wait() == 0 and user.status()["round"] == 0, client.stderr


def test_a_stopped_agents_descendants_are_paused_before_they_are_replaced_and_then_killed(lab, user):
    client = pulsing(user, *ELASTIC, *QUICK, "--host-timeout", "6", command=WRAPPED)
    lab("on", "node1", "kill", "-STOP", lab.agent("node1"))
    client.expect("size 2", 2)
    assert states(lab, "node1") <= {"T"}
    wait_for(lambda: not states(lab, "node1"))


def test_every_descendant_dies_with_its_agent(lab, user):
    user.start("--hosts", "node1", user.program("family.py")).expect("pids")
    user.run("stacks")
    lab("cut", "node1")  # so that the engine cannot clear up
    lab("on", "node1", "kill", "-KILL", lab.agent("node1"))
    wait_for(lambda: not lab.leftovers(), 10, lab.leftovers)


def test_a_cut_off_hosts_ranks_are_paused_shown_so_and_go_on(lab, user):
    client = pulsing(user, *ELASTIC, "--heartbeat-timeout", "10", command=WRAPPED)
    lab("cut", "node3")
    client.expect("it does not answer, so its ranks are paused; it is replaced after 10 s")
    wait_for(lambda: states(lab, "node3") == {"T"})
    lab("cut", "node1", "node2")  # so that nobody is left to replace it
    assert user.status()["ranks"][2]["state"] == "paused"
    lab.blip(0)
    client.expect("node3: it was cut off, and paused its ranks")
    ends_undisturbed(user, client)


@pytest.mark.timeout(300)
def test_ddp_ends_with_the_same_weights_after_ten_blips_and_no_restart(lab, user):
    args = *ELASTIC, *QUICK, user.program("checkpointing.py")
    user.write("until", "60")
    (undisturbed,) = set(re.findall(r"weights (\w+)", user.run(*args).stdout))
    (user.cwd / "checkpoint").unlink()
    user.write("until", "0")
    client = user.start(*args)
    for step in range(5, 55, 5):
        user.write("until", str(step))
        client.expect(f"step {step} done", 3, timeout=90)
        lab.blip(2.6)
    user.write("until", "60")
    assert client.wait() == 0 and user.status()["round"] == 0 and "paused its ranks" in client.stderr
    assert set(re.findall(r"weights (\w+)", client.stdout)) == {undisturbed}


def test_with_udp_lost_in_mid_run_a_sleeping_laptop_pauses_nothing(lab, user):
    client = pulsing(user, *ELASTIC, *QUICK)
    for rule in ("meta l4proto udp drop", "ip saddr 10.77.0.1 drop"):
        for host in lab.hosts[:3]:
            lab.firewall(host, rule)
        time.sleep(3)
    for host in lab.hosts[:3]:
        lab("on", host, "nft", "flush ruleset")
    ends_undisturbed(user, client)
    assert "paused its ranks" not in client.stderr


def test_without_udp_a_dead_host_is_still_replaced(lab, user):
    for host in lab.hosts[:3]:
        lab.firewall(host, "meta l4proto udp drop")
    client = pulsing(user, *ELASTIC, *QUICK)
    lab("cut", "node3")
    client.expect("size 2", 2, timeout=20)


def test_a_cleaned_tmp_and_then_an_outage_cost_nothing(lab, user):
    client = pulsing(user, "--hosts", "node[1-2]", *QUICK, ranks=2)
    for folder in (lab.directory / "node2/tmp").glob("clusterdash-*"):
        shutil.rmtree(folder)
    lab("cut", "node2")
    time.sleep(3)
    lab("heal", "node2")
    ends_undisturbed(user, client)
    assert not lab.leftovers()


def test_systemd_tmpfiles_would_find_our_directory_locked(lab, user):
    pulsing(user, "--hosts", "node1", ranks=1)
    (folder,) = (lab.directory / "node1/tmp").glob("clusterdash-*")
    assert user.shell("flock", "--nonblock", str(folder), "true", status=None).returncode == 1


def test_a_tmp_without_inodes_is_passed_over(lab, user):
    lab("on", "node1", "mount", "-t", "tmpfs", "-o", "nr_inodes=3", "tmpfs", "/tmp")
    said = user.run("--hosts", "node1", "printenv", "TORCHELASTIC_ERROR_FILE").stdout
    assert said.startswith("[0] /var/tmp/clusterdash-")


def test_attach_brings_a_new_ssh_agent(lab, user):
    key, config = lab.directory / "id_ed25519", user.write("config", "IdentityFile /dev/null\n")

    def ssh_agent(name):
        path = str(user.cwd / name)
        pid = re.search(r"PID=(\d+)", user.shell("sh", "-c", f"ssh-agent -s -a {path}").stdout)[1]
        user.shell("ssh-add", str(key), env={"SSH_AUTH_SOCK": path})
        return {"SSH_AUTH_SOCK": path}, pid

    env, pid = ssh_agent("first")
    user.run("--detach", "--hosts", "node1", "--ssh-config", config, *QUICK, user.program("pulse.py"), env=env)
    user.shell("kill", pid)
    lab.blip(3)
    wait_for(lambda: "refused" in user.events("HostChanged")[-1]["detail"])
    user.write("go", "")
    user.run("attach", env=ssh_agent("second")[0], timeout=30)


def test_a_host_with_caffeinate_is_kept_awake_while_its_agent_lives(lab, user):
    stand_in = user.cwd / user.write("bin/caffeinate", f'#!/bin/sh\necho "$@" > {user.cwd}/awake\n')
    stand_in.chmod(0o755)
    (lab.home("node1") / ".bashrc").write_text(f"PATH={stand_in.parent}:$PATH\n")
    pulsing(user, "--hosts", "node1", ranks=1)
    assert (user.cwd / "awake").read_text().split() == ["-ims", "-w", lab.agent("node1")]


def test_doctor_finds_a_host_that_kills_processes_at_logout(lab, user):
    user.write("systemd/logind.conf.d/site.conf", "[Login]\nKillUserProcesses = yes\nKillExcludeUsers=\n")
    Path("/etc/systemd").mkdir(exist_ok=True)
    lab("on", "node2", "mount", "--bind", str(user.cwd / "systemd"), "/etc/systemd")
    assert re.search(r"WARN +logout +node2 +it kills", user.run("doctor", "--hosts", "node[1-2]").stdout)


def test_a_result_that_the_disk_had_no_room_for_names_the_disk(user):
    program = "import sys, clusterdash; clusterdash.run(lambda: bytes(30 << 20), log_dir='small')"
    script = f'mkdir small && mount -t tmpfs -o size=4m tmpfs small && {sys.executable} -c "{program}"'
    said = user.shell("unshare", "--mount", "sh", "-c", script, status=1).stderr
    assert "did not fit the disk of" in said and "pickle data" not in said


def test_a_blip_costs_nothing_when_the_launcher_is_on_a_host(lab, user):
    client = user.start(*ELASTIC, *QUICK, user.program("pulse.py"), on="node1")
    client.expect("beat 9\n", 3)
    lab.blip(4)
    client.expect("paused its ranks", 2)
    ends_undisturbed(user, client)


def test_agents_that_all_stand_still_lose_no_ranks(lab, user):
    client = pulsing(user, *ELASTIC, *QUICK)
    agents = {host: lab.agent(host) for host in lab.hosts[:3]}
    for name, pause in (("-STOP", 5), ("-CONT", 0)):
        for host, agent in agents.items():
            lab("on", host, "kill", name, agent)
        time.sleep(pause)
    ends_undisturbed(user, client)


def test_a_host_that_is_back_within_the_grace_of_a_stop_may_save_its_work(lab, user):
    saves = "signal.signal(15, lambda *_: sys.exit(print('saved'))); print('ready'); time.sleep(600)"
    client = user.start(*ELASTIC, *QUICK, "--grace", "120", user.script(saves))
    client.expect("] ready", 3)
    lab("cut", *lab.hosts)
    wait_for(lambda: lab.states("node3", "job.py") == {"T"})
    client.expect("no host answers")  # a stop does not wait for hosts that alone have been silent for too long
    user.start("stop")
    client.expect("stopping the ranks")
    lab.blip(2)
    client.expect("] saved", 3)


@pytest.fixture
def small_tmp(lab):
    lab("on", "node1", "mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", "/tmp")


def test_a_small_tmp_loses_no_result(small_tmp, user):
    call = "clusterdash.run(lambda: bytes(100 << 20), hosts='node1')"
    program = f"import clusterdash; print(len({call}.return_values[0]))"
    assert user.shell(sys.executable, "-c", program).stdout.split() == [str(100 << 20)]


def test_a_small_tmp_loses_no_output_on_a_fast_link(small_tmp, user):
    done = user.run("--hosts", "node1", "--no-labels", "head", "-c", "60000000", "/dev/zero", text=False)
    assert len(done.stdout) >= 60_000_000
