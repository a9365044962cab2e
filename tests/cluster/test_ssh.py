import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import clusterdash
from tests.harness import by_rank, wait_for
from tests.lab import FRAMEWORK_PYTHON


def test_ddp_trains_on_four_rough_hosts_with_no_options(lab, user):
    user.write("hosts", "node1 slots=2\nnode2\nnode3:1\nroot@10.77.1.4 port=22")
    lines = by_rank(user.run("--hostfile", "hosts", user.program("ddp.py")).stdout)
    hosts = ["node1", "node1", "node2", "node3", "node4"]
    assert lines == {rank: [f"{host} sum=15 weights=[1.0, 1.0, 1.0, 1.0]"] for rank, host in enumerate(hosts)}
    assert not lab.leftovers()


@pytest.fixture(scope="class")
def two_at_once(class_user):
    script = class_user.program("gloo_sum.py")
    clients = [class_user.start("--hosts", hosts, script) for hosts in ("localhost,node2", "localhost,node2,node3")]
    assert [client.wait(120) for client in clients] == [0, 0]
    return clients


class TestTwoRunsThatBeginOnLocalhost:
    def test_they_do_not_meet(self, two_at_once):
        assert [two_at_once[0].stdout.count("sum=3 "), two_at_once[1].stdout.count("sum=6 ")] == [2, 3]

    def test_localhost_is_no_master_address(self, two_at_once):
        assert "meeting at 10.77.0.1:" in two_at_once[0].stderr


ARGUMENTS = ["", "a b", "$HOME!! `x` '\"\\", "\n", os.fsdecode(b"\xff")]
EXPORTED = {"NCCL_DEBUG": "INFO", "UNRELATED": "1", "ASKED": "$x y"}


@pytest.fixture(scope="class")
def ranks(class_lab, class_user):
    """What the ranks were given, on hosts that each have another login shell."""
    lab, user = class_lab, class_user
    for host, shell, startup in (
        ("node2", "zsh", ".zshenv"),
        ("node3", "fish", ".config/fish/config.fish"),
        ("node4", "tcsh", ".tcshrc"),
    ):
        passwd = lab.directory / host / "passwd"
        passwd.write_text(passwd.read_text().replace("/bin/bash", shutil.which(shell), 1))
        (lab.home(host) / startup).parent.mkdir(parents=True, exist_ok=True)
        (lab.home(host) / startup).write_text("printf 'a greeting with no newline'\n")
    done = user.run("--hosts", "node[1-4]", "--env", "ASKED", user.program("dump.py"), *ARGUMENTS, env=EXPORTED)
    return [json.loads(lines[0]) for _, lines in sorted(by_rank(done.stdout).items())]


class TestUnderEveryLoginShell:
    def test_a_rank_starts(self, ranks):
        assert [Path(rank["env"]["SHELL"]).name for rank in ranks] == ["bash", "zsh", "fish", "tcsh"]

    def test_arguments_arrive_byte_for_byte(self, ranks):
        assert [rank["argv"] for rank in ranks] == [ARGUMENTS] * 4

    def test_the_working_directory_is_ours(self, ranks, class_user):
        assert {rank["cwd"] for rank in ranks} == {str(class_user.cwd)}

    def test_only_known_and_named_variables_are_forwarded(self, ranks):
        assert [[rank["env"].get(name) for name in EXPORTED] for rank in ranks] == [["INFO", None, "$x y"]] * 4

    def test_our_python_is_first_on_the_path(self, ranks):
        assert {rank["env"]["PATH"].partition(":")[0] for rank in ranks} == {os.path.dirname(FRAMEWORK_PYTHON)}

    def test_the_address_and_interface_are_those_that_work(self, ranks):
        chosen = {(rank["env"]["MASTER_ADDR"], rank["env"]["GLOO_SOCKET_IFNAME"]) for rank in ranks}
        assert chosen == {("10.77.1.1", "eth0")}


def test_failed_logins_are_all_explained_with_no_prompt(lab, user):
    (lab.home("node2") / ".ssh/authorized_keys").write_text("")
    known = lab.home("head") / ".ssh/known_hosts"
    lines = [line for line in known.read_text().splitlines() if not line.startswith(("node3", "node4", "10.77.1.3"))]
    known.write_text("\n".join([*lines, "node4 " + (lab.directory / "id_ed25519.pub").read_text()]))
    terminal = user.terminal(
        "--no-tui", "--hosts", "node[1-4],nowhere,10.77.1.1 port=9", "touch", "started", size=(200, 30)
    )
    assert terminal.wait() == 1
    for words in (
        "node2: the login was refused",
        "node3: its host key is not known",
        "node4: its host key has changed",
        "ssh-keygen -R node4",
        "nowhere: its name is not known",
        "10.77.1.1: the connection was refused",
    ):
        assert words in terminal.text
    assert not (user.cwd / "started").exists() and not lab.leftovers()


def test_a_login_that_hangs_times_out(lab, user):
    (lab.home("node2") / ".bashrc").write_text("cat >/dev/null")
    assert (
        "node2: no answer within 2 s"
        in user.run("--hosts", "node[1-2]", "--connect-timeout", "2", "true", status=1).stderr
    )


def test_a_script_missing_on_some_hosts_names_them(lab, user):
    (lab.directory / "node1/tmp/only-here.py").write_text("open('started', 'w')")
    assert "node[2-4]: there is no script" in user.refused("--hosts", "node[1-4]", "/tmp/only-here.py")
    assert not (user.cwd / "started").exists() and not lab.leftovers()


def test_a_firewall_is_named_instead_of_hanging(lab, user):
    lab.firewall("node1", "ip saddr 10.77.1.3 tcp dport != 22 reject with tcp reset")
    assert "node3: cannot reach node1" in user.run("--hosts", "node[1-4]", "true", status=1).stderr


def test_hosts_with_differently_named_interfaces_and_a_dead_network(lab, user):
    lab("on", "node2", "sh", "-c", "ip link set eth0 down; ip link set eth0 name eno7; ip link set eno7 up")
    lab(
        "on",
        "node1",
        "sh",
        "-c",
        "ip link add aaa0 type veth peer name aaa1; ip addr add 10.77.9.1/32 dev aaa0; ip link set aaa0 up",
    )
    lab.firewall("node1", "ip daddr 10.77.9.1 drop")
    done = user.run("--hosts", "node[1-2]", user.program("gloo_sum.py"))
    assert done.stdout.count("sum=3 ") == 2 and "meeting at 10.77.1.1:" in done.stderr


def test_hosts_that_share_only_ipv6(lab, user):
    for number in (1, 2):
        lab("on", f"node{number}", "ip", "addr", "add", f"fd77::{number}/64", "dev", "eth0", "nodad")
        lab.firewall(f"node{number}", "ip saddr 10.77.1.0/24 drop")
    shutil.copy(Path(clusterdash.__file__).with_name("demo") / "train.py", user.cwd)
    done = user.run("--hosts", "node[1-2]", "--env", "DEMO_STEP_TIME=0", "train.py")
    assert "meeting at fd77::1" in done.stderr and done.stdout.count("done: weights") == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_on_any_host(lab, user, number):
    client = user.start("--hosts", "node[1-3]:2", user.program("family.py"))
    client.expect("pids", 6)
    client.signal(number)
    wait_for(lambda: user.status()["state"] == "stopped")
    assert not lab.leftovers()


def test_stop_names_a_host_that_it_could_not_confirm(lab, user):
    user.run("--detach", "--hosts", "node[1-2]", "sleep", "600")
    lab("cut", "node2")
    assert "may still be running on node2" in user.run("stop", status=1).stderr
    assert not lab.leftovers(["node1"])
    lab("heal", "node2")
    assert "nothing of it is left on node2" in user.run("stop").stderr
    assert not lab.leftovers()


def test_a_full_disk_costs_output_but_not_the_job(user):
    small = user.cwd / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", small], check=True)
    try:
        script = user.script("""
            print(("x" * 99 + "\\n") * 400_000, end="")
            time.sleep(1)
            with open("small/checkpoint", "wb") as file: file.write(bytes(6 << 20))
            os.system("head -c 20000000 /dev/zero > small/rest 2>/dev/null")
            raise SystemExit(9)
        """)
        done = user.run("--log-dir", "small", script, status=9)
        assert "of output could not be kept" in done.stderr
        assert user.status()["lost_bytes"] + len(user.log(0)) == 40_000_000
    finally:
        subprocess.run(["umount", small], check=True)


def client_ports(user, *options):
    return by_rank(user.run("--hosts", "node[1-2]", *options, "sh", "-c", "echo $SSH_CLIENT").stdout)


def test_connections_are_kept_unless_that_is_turned_off(user):
    first = client_ports(user)
    assert client_ports(user) == first != client_ports(user, "--ssh-keep", "0")


def test_a_stale_connection_hides_no_dead_host_and_is_replaced(lab, user):
    first = client_ports(user)
    lab("cut", "node2")
    assert "node2: no answer" in user.run("--hosts", "node[1-2]", "--connect-timeout", "1", "true", status=1).stderr
    lab("heal", "node2")
    later = client_ports(user)
    assert later[0] == first[0] and later[1] != first[1]


def test_a_kept_connection_hides_no_forgotten_host_key(lab, user):
    client_ports(user)
    (lab.home("head") / ".ssh/known_hosts").write_text("")
    assert "node[1-2]: its host key is not known" in user.run("--hosts", "node[1-2]", "true", status=1).stderr


def test_an_engine_that_dies_in_the_middle_of_a_stop_forgets_no_host(lab, user):
    user.run("--detach", "--hosts", "node[1-2]", "sleep", "600")
    lab("cut", "node2")
    stopper = user.start("stop")
    wait_for(lambda: user.events("AttemptEnded"))
    with contextlib.suppress(ProcessLookupError):  # it waits a few seconds for node2 to answer
        os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGKILL)
    assert stopper.wait() == 1 and "may still be running on node2" in stopper.stderr
