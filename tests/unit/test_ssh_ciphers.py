"""Which cipher the system's ssh offers first."""

import os
import shutil
import subprocess

import pytest

from clusterdash.transports import ssh_ciphers


def offered(*options):
    settings = subprocess.check_output(["ssh", "-G", "-F", os.devnull, *options, "localhost"], text=True)
    return dict(line.partition(" ")[::2] for line in settings.splitlines())["ciphers"].split(",")


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_only_the_order_of_sshs_own_ciphers_changes():
    ours = offered(*ssh_ciphers.options("Host *\n"))
    assert (ours[0], sorted(ours)) == ("aes128-gcm@openssh.com", sorted(offered()))


@pytest.mark.parametrize("line", ["Ciphers aes256-ctr", "  ciphers=-aes128-gcm@openssh.com"])
def test_the_users_choice_stands(line):
    assert ssh_ciphers.options(f"Host gpu1\n{line}\n") == []


def test_a_machine_without_ssh_gets_no_option(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ssh_ciphers.options("") == []
