"""--sync over a slow link: the files cross it once, or else are sent to each host."""

import hashlib
import os
import tempfile
from pathlib import Path

import pytest

from tests.harness import wait_for

THREE = "--sync", "--hosts", "node[1-3]", "--ssh-keep", "0"
SIZE = 4_000_000
SHOWS_DIGEST = """
    import glob, hashlib
    print(hashlib.sha256(b"".join(open(path, "rb").read() for path in sorted(glob.glob("data/*")))).hexdigest())
"""


@pytest.fixture
def lab(class_lab):
    return class_lab


@pytest.fixture
def user(lab):
    """Works in the login host's own /tmp, which the others cannot see."""
    with lab.login() as someone, tempfile.TemporaryDirectory(dir="/tmp") as directory:
        someone.cwd = Path(directory)
        someone.script(SHOWS_DIGEST)
        yield someone


@pytest.fixture
def link(lab):
    with lab.slow_link("node4", mbit=20) as options:
        yield options


def write_data(user, files):
    """Returns what job.py prints."""
    (user.cwd / "data").mkdir()
    contents = [os.urandom(SIZE // files) for _ in range(files)]
    for number, content in enumerate(contents):
        (user.cwd / f"data/{number:04}").write_bytes(content)
    return hashlib.sha256(b"".join(contents)).hexdigest()


def bytes_sent(lab):
    """By the login host."""
    return int(lab("run", "cat", "/proc/net/dev").partition("eth0:")[2].split()[8])


def copies(lab, user, host, ending=""):
    return list(lab.home(host).glob(f".local/share/clusterdash/sync/{user.cwd.name}-????????{ending}"))


class TestSeeding:
    @pytest.mark.parametrize("files, options", [(1, ()), (500, ()), (1, ("--via", "node1"))])
    def test_the_files_cross_the_link_once(self, user, lab, link, files, options):
        digest, before = write_data(user, files), bytes_sent(lab)
        assert user.run(*THREE, *link, *options, "job.py").stdout.count(digest) == 3
        assert SIZE < bytes_sent(lab) - before < 2 * SIZE

    def test_a_host_that_joins_gets_them_from_another_but_not_what_a_job_has_changed(self, user, lab, link):
        digest = write_data(user, 20)
        script = user.script(SHOWS_DIGEST + "    time.sleep(600)")
        client = user.start("--sync", "--hosts", "node1", "--nnodes", "1:2", "--no-labels", *link, script)
        client.expect(digest)
        changed = copies(lab, user, "node1")[0] / "data/0003"
        status = changed.stat()
        changed.write_bytes(bytes(status.st_size))
        os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))  # so that only its digest tells
        before = bytes_sent(lab)
        user.run("scale", "--add", "node2")
        client.expect(digest, 2)
        assert bytes_sent(lab) - before < SIZE
        user.run("stop")

    def test_hosts_that_share_a_home_fill_it_once(self, user, lab, link):
        digest, before = write_data(user, 20), bytes_sent(lab)
        with tempfile.TemporaryDirectory(dir="/var/tmp") as shared:
            profiles = [lab.home(host) / ".profile" for host in ("node1", "node2")]
            for profile in profiles:
                profile.write_text(f"export XDG_DATA_HOME={shared}\n")
            output = user.run(*THREE, *link, "job.py").stdout
            for profile in profiles:
                profile.unlink()
        assert output.count(digest) == 3 and not copies(lab, user, "node1") and copies(lab, user, "node3")
        assert bytes_sent(lab) - before < 2 * SIZE

    def test_hosts_that_cannot_reach_each_other_are_each_sent_them(self, user, lab, link):
        digest = write_data(user, 20)
        for host in ("node1", "node2", "node3"):
            lab.firewall(host, "ip saddr 10.77.1.1-10.77.1.3 drop")
            lab.firewall(host, "meta nfproto ipv6 drop")
        try:
            client = user.start(*THREE, *link, "job.py")
            for host in ("node1", "node2", "node3"):
                wait_for(lambda host=host: copies(lab, user, host, "/job.py"), timeout=90)
                data = sorted(copies(lab, user, host)[0].glob("data/*"))
                assert hashlib.sha256(b"".join(map(Path.read_bytes, data))).hexdigest() == digest
            client.wait()  # the ranks cannot meet either
        finally:
            for host in ("node1", "node2", "node3"):
                lab("on", host, "nft", "delete table inet lab")

    def test_the_others_go_on_when_the_seed_dies(self, user, lab):
        digest = write_data(user, 1)
        with lab.slow_link("node4") as link:
            client = user.start(*THREE, *link, "--nnodes", "2:3", "--last-call-timeout", "1", "job.py")
            seed = wait_for(lambda: [host for host in lab.hosts if copies(lab, user, host, ".json.draft")], timeout=60)
            lab("cut", seed[0])
            try:
                client.expect(digest, 2, timeout=120)
            finally:
                lab("heal", seed[0])
            client.wait()
