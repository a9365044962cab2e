"""--image, with a real Docker and a real Podman on each host."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpus import StandIn
from tests.harness import by_rank, wait_for
from tests.lab import FRAMEWORKS_MOUNT, Lab

IMAGE = "lab/python:1"
WAIT = "print('up'); time.sleep(600)"


class Site:
    """Hosts with one container runtime, and a user who launches there."""

    def __init__(self, lab, user, runtime):
        self.lab, self.user, self.runtime = lab, user, runtime
        self.reach = "--hosts", "node[1-2]", "--container-runtime", runtime, "--image", IMAGE

    def ask(self, host, *words):
        return self.lab("on", host, "bash", "-c", '. ~/.bashrc >/dev/null; "$@"', "-", self.runtime, *words)

    def containers(self, hosts=("node1", "node2")):
        return [name for host in hosts for name in self.ask(host, "ps", "-a", "--format", "{{.Names}}").split()]

    def await_no_container(self):
        wait_for(lambda: not self.containers(), 20, self.containers)

    def run(self, *args, **options):
        return self.user.run(*self.reach, *args, **options)

    def start(self, *args, **options):
        return self.user.start(*self.reach, *args, **options)

    def inspect(self, host):
        return self.ask(host, "inspect", *self.containers([host]))


def make_site(runtime, size=2):
    with Lab(size, rough=True) as lab, lab.login() as user:
        lab.containers(runtime)
        yield Site(lab, user, runtime)


@pytest.fixture(scope="class", params=["docker", "podman"])
def any_site(request):
    yield from make_site(request.param)


@pytest.fixture
def site(any_site):
    any_site.await_no_container()
    yield any_site
    any_site.user.run("stop", "--grace", "0", status=None)


@pytest.fixture
def docker():
    """A lab of the test's own."""
    yield from make_site("docker")


@pytest.fixture
def three_dockers():
    yield from make_site("docker", 3)


class TestEachRuntime:
    def test_ranks_have_the_images_python_and_the_hosts_name(self, site):
        job = site.user.script("print(sys.executable, os.uname().nodename, os.path.exists('/usr/sbin/sshd'))")
        lines = by_rank(site.run(job).stdout)
        assert lines == {0: ["/usr/bin/python3 node1 False"], 1: ["/usr/bin/python3 node2 False"]}

    def test_shared_memory_is_as_large_as_the_hosts_memory(self, site):
        job = site.user.script("disk = os.statvfs('/dev/shm'); print(disk.f_blocks * disk.f_frsize)")
        assert by_rank(site.run(job).stdout)[0] == [str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))]

    def test_ranks_may_lock_as_much_memory_as_a_login_may(self, site):
        limit = int(site.lab("on", "node1", "sh", "-c", "ulimit -H -l").replace("unlimited", "-1"))
        job = site.user.script("import resource; print(resource.getrlimit(resource.RLIMIT_MEMLOCK)[0])")
        assert int(by_rank(site.run(job).stdout)[0][0]) in (-1, limit * 1024)

    def test_what_is_written_to_the_directory_and_the_home_stays(self, site):
        site.run("sh", "-c", "echo here >out$RANK; echo cached >~/cache")
        assert (site.user.cwd / "out1").read_text() == "here\n"
        assert by_rank(site.run("sh", "-c", "cat ~/cache").stdout)[1] == ["cached"]

    def test_a_write_that_would_go_with_the_container_fails_and_says_what_to_do(self, site):
        said = site.run(site.user.script("os.makedirs('/outputs')"), status=1).stderr
        assert "Read-only file system" in said and "--mount" in said

    def test_an_images_volume_is_read_only_and_is_not_left(self, site):
        site.ask("node1", "run", "--name", "edit", "--network", "host", IMAGE, "sh", "-c", "mkdir /data; touch /data/a")
        changes = "VOLUME /data", "VOLUME /tmp", "USER 1234", 'ENTRYPOINT ["false"]', "WORKDIR /app"
        site.ask("node1", "commit", *(f"--change={change}" for change in changes), "edit", "with-volume")
        site.ask("node1", "rm", "edit")
        line = "ls /data; touch /data/b 2>/dev/null || echo refused; touch /tmp/b"
        done = site.run("--hosts", "node1", "--image", "with-volume", "sh", "-c", line)
        assert by_rank(done.stdout)[0] == ["a", "refused"]
        wait_for(lambda: not site.ask("node1", "volume", "ls", "-q").strip(), 40)

    def test_a_home_that_cannot_be_kept_is_read_only(self, site):
        if site.runtime == "podman":
            pytest.skip("the lab's homes are in /run, which Podman makes writable")
        site.lab("on", "node1", "sh", "-c", "mkdir -p ~/.local && mount -t tmpfs -o ro none ~/.local")
        try:
            done = site.run("--hosts", "node1", "sh", "-c", "touch ~/result 2>/dev/null || echo refused")
        finally:
            site.lab("on", "node1", "sh", "-c", "umount -l ~/.local")
        assert by_rank(done.stdout)[0] == ["refused"] and "its container's home is read-only" in done.stderr

    def test_the_hosts_home_is_not_in_the_container(self, site):
        assert site.run("test", "!", "-e", str(site.lab.home("node1") / ".ssh")).returncode == 0

    def test_a_mount_can_be_relative_and_read_only(self, site):
        site.user.write("my data/a", "text\n")
        line = "cat '/in put/a'; touch '/in put/b' 2>/dev/null || echo refused"
        lines = by_rank(site.run("--mount", "my data:/in put:ro", "sh", "-c", line).stdout)
        assert lines[0] == ["text", "refused"]

    def test_a_missing_source_is_refused_and_not_created(self, site):
        said = site.run("--mount", "/tmp/absent:/data", "true", status=1).stderr
        assert "node[1-2]: there is no /tmp/absent to mount" in said
        assert not (site.lab.directory / "node1/tmp/absent").exists()

    def test_a_missing_image_is_reported_once_for_all_hosts(self, site):
        said = site.run("--image", "localhost:1/absent", "true", status=1).stderr
        assert said.count("node[1-2]: it lacks the image localhost:1/absent") == 1

    def test_podman_is_told_to_name_the_registry(self, site):
        if site.runtime == "docker":
            pytest.skip("Docker has a default registry")
        assert "such as docker.io/team/absent" in site.run("--image", "team/absent", "true", status=1).stderr

    def test_an_image_without_python_is_named(self, site):
        said = site.run("--image", "lab/base:1", "true", status=1).stderr
        assert "node[1-2]: the image lab/base:1 has no Python" in said

    def test_a_secret_is_on_no_command_line_and_not_in_inspect(self, site):
        job = site.user.script("print(len(os.environ['HF_TOKEN'])); " + WAIT)
        site.start("--env", "HF_TOKEN", job, env={"HF_TOKEN": (secret := "hf_" + os.urandom(16).hex())}).expect(
            "35\n", 2
        )
        assert secret not in site.inspect("node1") + site.lab("ps", "node1")

    def test_the_jobs_arguments_are_not_in_inspect(self, site):
        # A bare word, since a command that looks secret is held back before the container has a say.
        site.start(site.user.script(WAIT), secret := os.urandom(16).hex()).expect("up\n", 2)
        assert secret not in site.inspect("node1")

    def test_a_failure_gets_its_verdict_and_a_restart(self, site):
        job = site.user.script("""
            import torch, torch.distributed as dist
            dist.init_process_group("gloo")
            if RANK == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
                raise ValueError("a bad batch")
            dist.all_reduce(total := torch.ones(1))
            print("sum", total.item(), flush=True)
            os._exit(0)
        """)
        done = site.run("--mount", FRAMEWORKS_MOUNT, "--max-restarts", "1", job)
        assert re.search("rank 1 on node2.*ValueError: a bad batch", done.stderr, re.DOTALL)
        assert done.stdout.count("sum 2.0") == 2

    def test_a_removed_container_is_replaced(self, site):
        client = site.start("--max-restarts", "1", site.user.script(WAIT))
        client.expect("up\n", 2)
        site.ask("node2", "kill", *site.containers(["node2"]))
        client.expect("up\n", 4)

    def test_a_killed_agent_takes_its_container_along(self, site):
        client = site.start(site.user.script("print('up'); time.sleep(RANK * 600); os.kill(os.getppid(), 9)"))
        assert client.wait() == 1
        site.await_no_container()

    def test_a_new_engine_finds_the_containers_again(self, site):
        site.run("--detach", site.user.script(WAIT))
        before = site.containers()
        site.user.kill_engine()
        site.user.start("attach", "--no-tui").expect("is connected", 2)
        assert "job.py" in site.user.run("stacks").stdout and site.containers() == before

    def test_a_stop_removes_only_our_own(self, site):
        site.ask("node1", "run", "-d", "--rm", "--network", "host", "--name", "clusterdash-theirs", IMAGE)
        site.start(site.user.script(WAIT)).expect("up\n", 2)
        site.user.run("stop")
        wait_for(lambda: site.containers() == ["clusterdash-theirs"], 20, site.containers)
        site.ask("node1", "kill", "clusterdash-theirs")

    def test_synced_outputs_outlive_the_container(self, site, tmp_path):
        (tmp_path / "job.py").write_text("open('result', 'w').write('done')")  # each host has its own /tmp
        for words in ([*site.reach, "--sync", "job.py"], ["pull"]):
            site.user.shell("env", "-C", tmp_path, *site.user.command, *words)
        assert (tmp_path / "result").read_text() == "done"

    def test_a_synced_run_in_a_shared_directory_writes_there(self, site):
        site.run("--sync", site.user.script("open(f'synced{RANK}', 'w').write('done')"))
        assert (site.user.cwd / "synced1").read_text() == "done"

    def test_a_set_up_line_keeps_the_images_path(self, site):
        done = site.run("--setup", "export A=1", "sh", "-c", "echo $A $PATH")
        assert re.fullmatch(r"1 (/tmp/\S+:)?(/usr/bin:)+/bin:/tmp/python-user/bin", by_rank(done.stdout)[0][0])

    def test_the_engine_can_run_on_a_host(self, site):
        job = site.user.script("print(os.environ['CLUSTERDASH_IMAGE'])")
        assert by_rank(site.run("--via", "node1", job).stdout) == {0: [IMAGE], 1: [IMAGE]}

    def test_a_function_runs_in_the_image(self, site):
        options = f"hosts='node[1-2]', image='{IMAGE}', container_runtime='{site.runtime}'"
        call = f"import clusterdash, sys; print(clusterdash.run(lambda: sys.executable, {options}).return_values)"
        assert "/usr/bin/python3" in site.user.shell(sys.executable, "-c", call).stdout


def let_nobody_in(lab, user):
    user.cwd.parent.chmod(0o755)
    (place := user.cwd.parent / "nobody").mkdir()
    lab.ordinary_user(place)
    user.shell("chmod", "-R", "u+w", place)
    user.shell("chown", "nobody", user.cwd)


def test_files_belong_to_the_user(docker):
    lab, user = docker.lab, docker.user
    let_nobody_in(lab, user)
    for host in ("node1", "node2"):
        lab("on", host, "chmod", "666", "/tmp/docker.sock")
    done = docker.run("--hosts", "nobody@node[1-2]", "sh", "-c", "touch out ~/cache; whoami")
    assert (user.cwd / "out").owner() == "nobody" and by_rank(done.stdout)[0] == ["nobody"]


def test_rootless_podman_needs_no_more_than_an_ordinary_user():
    with Lab(2) as lab, lab.login() as user:
        let_nobody_in(lab, user)
        lab.containers("podman-for-nobody")
        done = user.run(
            "--hosts", "nobody@node[1-2]", "--image", IMAGE, "sh", "-c", "touch out ~/cache; echo $container"
        )
        assert (user.cwd / "out").owner() == "nobody" and by_rank(done.stdout)[0] == ["podman"]


def test_a_missing_runtime_and_a_stopped_one_are_reported_together(three_dockers):
    docker = three_dockers
    for host in ("node1", "node2"):
        hide = (
            "for name in docker podman; do for path in $(type -aP $name); do mount --bind /dev/null $path; done; done"
        )
        docker.lab("on", host, "bash", "-c", hide)
    (docker.lab.directory / "node3/tmp/docker.sock").unlink()
    said = docker.user.run("--hosts", "node[1-3]", "--image", IMAGE, "true", status=1).stderr
    assert "node[1-2]: there is no docker or podman" in said
    assert "node3: its container runtime does not answer" in said and "Start Docker there" in said


def publish(docker):
    """An image in a registry that is slow to reach."""
    docker.lab.containers("registry")
    docker.ask("node1", "tag", IMAGE, name := "head:5000/trainer:1")
    docker.ask("node1", "push", name)
    docker.ask("node1", "rmi", name)
    for host in ("node1", "node2"):
        docker.ask(host, "rmi", IMAGE)
        docker.lab(
            "run", "tc", "qdisc", "add", "dev", host, "root", "tbf", "rate", "10mbit", "burst", "64k", "limit", "64k"
        )
    return name


def test_a_pull_shows_its_progress_and_may_outlast_the_timeouts(docker):
    said = docker.run("--image", publish(docker), "--connect-timeout", "8", "--join-timeout", "8", "true").stderr
    assert re.search(r"pulling head:5000/trainer:1 on node\[1-2\]: [01] of 2 layers done", said)
    assert "pulled head:5000/trainer:1 in" in said


def test_an_interrupt_ends_the_pull(docker):
    client = docker.start("--image", publish(docker), "true")
    client.expect("pulling")
    client.process.send_signal(signal.SIGINT)
    assert client.wait() == 130
    wait_for(lambda: "docker pull" not in docker.lab("ps", "node1") + docker.lab("ps", "node2"))
    assert not docker.containers()


def test_a_host_that_comes_back_from_a_crash_keeps_no_volume(docker):
    client = docker.start("--max-restarts", "1", docker.user.script(WAIT))
    client.expect("up\n", 2)
    before = set(docker.ask("node2", "volume", "ls", "-q").split())
    docker.lab("crash", "node2")
    wait_for(
        lambda: (
            subprocess.call(["flock", "-n", docker.lab.directory / "node2/tmp/docker/volumes/metadata.db", "true"]) == 0
        )
    )
    (docker.lab.directory / "node2/tmp/docker.pid").unlink()
    docker.lab("boot", "node2")
    docker.lab("on", "node2", Path(__file__).parents[1] / "tools/containers", "_", "docker_host")
    client.expect("up\n", 4)
    assert before and before.isdisjoint(docker.ask("node2", "volume", "ls", "-q").split())


def test_hosts_with_different_versions_of_an_image_are_named(docker):
    docker.ask("node2", "run", "--name", "edit", "--network", "host", IMAGE, "touch", "/new")
    docker.ask("node2", "commit", "edit", IMAGE)
    assert "has another version of lab/python:1" in docker.run("true").stderr


def add_devices(lab, host, *paths):
    """To a copy of /dev that only this host has."""
    copy = "mkdir /tmp/dev && mount -t tmpfs none /tmp/dev && cp -ax /dev/. /tmp/dev"
    copy += " && mount --rbind /dev/pts /tmp/dev/pts"
    make = "".join(f" && mkdir -p {os.path.dirname(path)} && mknod -m 666 {path} c 1 3" for path in paths)
    lab("on", host, "sh", "-c", f"{copy} && mount --rbind /tmp/dev /dev{make}")


def test_gpus_without_the_nvidia_toolkit_get_a_remedy(docker):
    add_devices(docker.lab, "node1", "/dev/nvidiactl")
    assert re.search("node1: .*Install the NVIDIA Container Toolkit", docker.run("true", status=1).stderr)
    docker.await_no_container()


def test_gpus_and_rdma_devices_are_passed_in(monkeypatch):
    with Lab(1) as lab, lab.login() as user:
        # Docker calls this hook for --gpus. NVIDIA's would put the driver into the container.
        hook = user.cwd / user.write("nvidia-container-runtime-hook", "#!/bin/sh\ncat >/tmp/hook-was-called\n")
        hook.chmod(0o755)
        monkeypatch.setenv("PATH", f"{user.cwd}:{os.environ['PATH']}")
        add_devices(lab, "node1", "/dev/nvidiactl", "/dev/infiniband/uverbs0")
        lab.containers("docker")
        site, gpus = Site(lab, user, "docker"), StandIn(user.cwd / "gpus", 4)
        gpus.flag(0, "pids", 99999, host="node1")
        site.ask("node1", "create", "--name", "edit", IMAGE)
        site.ask(
            "node1", "commit", *(f"--change=ENV {name}={value}" for name, value in gpus.env.items()), "edit", "gpu"
        )
        line = "echo $CUDA_VISIBLE_DEVICES; ls /dev/infiniband"
        done = site.run("--hosts", "node1", "--image", "gpu", "--gpus", "2", "sh", "-c", line)
        assert by_rank(done.stdout)[1] == ["1,2", "uverbs0"]
        assert (lab.directory / "node1/tmp/hook-was-called").exists()
