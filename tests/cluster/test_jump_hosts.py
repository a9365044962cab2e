"""Hosts behind a ProxyJump."""

import pytest

from tests.harness import by_rank, wait_for
from tests.lab import Lab

TWO = "--hosts", "node[1-2]"
CLIENT = "sh", "-c", "echo $SSH_CLIENT"


def jump_through(lab, hops, more=""):
    (lab.home("head") / ".ssh/config").write_text(f"Host node1 node2 nowhere\n  ProxyJump {hops}\n{more}")


def logins_at(lab, host):
    return len(lab("on", host, "ss", "-Htn", "state", "established", "sport", "22").splitlines())


@pytest.mark.parametrize("keep", ["60", "0"])
def test_many_hosts_stay_under_the_jump_hosts_limit_on_logins(keep):
    with Lab(17) as lab, lab.login() as user:
        (lab.home("head") / ".ssh/config").write_text("Host node* !node17\n  ProxyJump node17\n")
        done = user.run("--hosts", "node[1-16]", "--ssh-keep", keep, "sh", "-c", "echo ${SSH_CLIENT%% *}")
        assert by_rank(done.stdout) == {rank: ["10.77.1.17"] for rank in range(16)}
        assert "MaxStartups" not in (lab.directory / "node17/log").read_text()


@pytest.mark.parametrize("hops", ["node4", "root@10.77.1.4:22", "node3,node4"])
def test_the_hosts_share_one_login_there(lab, user, hops):
    jump_through(lab, hops)
    assert user.run(*TWO, *CLIENT).stdout.count("10.77.1.4 ") == 2
    assert logins_at(lab, "node4") == 1


def test_the_next_launch_finds_the_kept_connections(lab, user):
    jump_through(lab, "node4")
    assert by_rank(user.run(*TWO, *CLIENT).stdout) == by_rank(user.run(*TWO, *CLIENT).stdout)


def test_the_shared_login_ends_after_the_kept_connections(lab, user):
    jump_through(lab, "node4")
    user.run(*TWO, "--ssh-keep", "1", "true")
    wait_for(lambda: not logins_at(lab, "node4"))


def test_the_jump_hosts_key_is_checked(lab, user):
    jump_through(lab, "node4", "Host node4\n  HostKeyAlias unknown\n")
    assert "at the jump host node4, its host key is not known" in user.run(*TWO, "true", status=1).stderr


def test_a_single_hosts_refusal_at_the_jump_host_is_explained(lab, user):
    jump_through(lab, "node4")
    (lab.home("node4") / ".ssh/authorized_keys").unlink()
    assert "the login was refused" in user.run("--hosts", "node1", "true", status=1).stderr


def test_a_host_that_the_jump_host_cannot_find_is_explained(lab, user):
    jump_through(lab, "node4")
    assert "nowhere: the jump host cannot reach it" in user.run("--hosts", "node1,nowhere", "true", status=1).stderr


def test_a_silent_jump_host_is_reported(lab, user):
    jump_through(lab, "node4")
    lab("cut", "node4")
    assert "node4, no answer within 1 s" in user.run(*TWO, "--connect-timeout", "1", "true", status=1).stderr


def test_a_job_goes_on_when_the_shared_login_breaks(lab, user):
    jump_through(lab, "node4")
    client = user.start(*TWO, "sh", "-c", "echo waiting; until [ -e go ]; do sleep 0.1; done; echo done")
    client.expect("] waiting", 2)
    lab("crash", "node4")
    lab("boot", "node4")
    user.write("go", "")
    assert client.wait() == 0 and client.stdout.count("] done") == 2


def test_a_jump_host_that_confirms_by_phone_needs_no_prompt(lab, user):
    """As with Duo's autopush: a keyboard-interactive login that asks nothing."""
    config = "KbdInteractiveAuthentication yes\nPubkeyAuthentication no\nPermitRootLogin yes\n"
    (lab.directory / "node4/sshd_config").write_text(config)
    lab("crash", "node4")
    lab("boot", "node4")
    rules = user.write("pam", "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session")))
    lab("on", "node4", "mount", "--bind", str(user.cwd / rules), "/etc/pam.d/sshd")
    jump_through(lab, "node4")
    user.run(*TWO, "true")
    assert logins_at(lab, "node4") == 1
