"""One conformance suite over every transport, and then what is particular to each."""

import hashlib
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.harness import CLUSTERDASH, by_rank, wait_for
from tests.kube import TWO_PODS, Kube
from tests.lab import FRAMEWORK_PYTHON, FRAMEWORKS_MOUNT, SCRIPT, Lab
from tests.slurm import allocate, start_slurm

RAY = str(Path(sys.executable).with_name("ray"))
RAY_ENV = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
TWO = ("--hosts", "node[1-2]")


def start_ray(lab, user):
    quiet = [
        "env",
        *(f"{name}={value}" for name, value in RAY_ENV.items()),
        RAY,
        "start",
        "--num-cpus=2",
        "--num-gpus=2",
        "--object-store-memory=80000000",
    ]
    head = [
        "--head",
        "--port=6379",
        "--include-dashboard=false",
        "--disable-usage-stats",
        "--node-ip-address=10.77.1.1",
    ]
    for host, flags in (("node1", head), ("node2", ["--address=10.77.1.1:6379", "--node-ip-address=10.77.1.2"])):
        subprocess.run(
            [SCRIPT, "on", host, *quiet, *flags], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    user.move_to("node1")
    user.env.update(RAY_ADDRESS="10.77.1.1:6379", **RAY_ENV)


def ours(lab):
    words = ("clusterdash-agent", "family.py", "sleep 600", "clusterdash-")
    return [
        thing
        for things in lab.leftovers().values()
        for thing in things
        if any(word in thing for word in words) and "ray" not in thing
    ]


def agents(lab, host):
    return [str(pid) for pid, line in lab.processes(host).items() if re.match(r"\S*python.*-X clusterdash-agent", line)]


def prepare(transport, lab, user):
    """The options that start two hosts through that transport."""
    if transport == "slurm":
        allocate(lab, user)
        return ()
    if transport == "sbatch":
        start_slurm(lab)
        return ("--transport", "slurm", "--nnodes", "2", "--nproc-per-node", "1")
    if transport == "ray":
        start_ray(lab, user)
        return ("--transport", "ray", "--nnodes", "2", "--nproc-per-node", "1")
    if transport in ("docker", "podman"):
        lab.containers(transport)
        return ("--image", "lab/python:1", "--mount", FRAMEWORKS_MOUNT, "--container-runtime", transport, *TWO)
    if transport == "kubernetes":
        Kube(lab).admit(user)
        return (*TWO_PODS, "--mount", FRAMEWORKS_MOUNT, "--mount", f"{user.cwd}:{user.cwd}")
    if transport == "command":
        return ("--transport", f"{SCRIPT} on {{host}}", *TWO)  # nsenter
    return ("--transport", transport, *TWO)


@pytest.fixture(
    scope="class", params=["ssh", "paramiko", "slurm", "sbatch", "ray", "command", "docker", "podman", "kubernetes"]
)
def reached(request):
    """A lab, a user and the options for one transport. Slurm and Ray are too slow to start for each test."""
    with Lab(2, rough=True) as lab, lab.login() as user:
        yield lab, user, prepare(request.param, lab, user)


class TestEveryTransport:
    def test_an_all_reduce_is_right(self, reached):
        _, user, reach = reached
        lines = by_rank(user.run(*reach, user.program("gloo_sum.py")).stdout)
        host = "pod-" if "kubernetes" in reach else "node"
        assert sorted(line[0].split()[:2] for line in lines.values()) == [[f"{host}{n}", "sum=3"] for n in (1, 2)]

    def test_binary_input_and_output_are_kept_exactly(self, reached):
        _, user, reach = reached
        echo = user.script("""
            import hashlib, random
            sys.stdout.buffer.write(random.Random(RANK).randbytes(2_000_000))
            print(hashlib.md5(sys.stdin.buffer.read()).hexdigest(), file=sys.stderr)
        """)
        given = bytes(range(256)) * 1000
        user.run(*reach, echo, input=given, text=False)
        for rank in (0, 1):
            assert user.log(rank) == random.Random(rank).randbytes(2_000_000)
            assert user.log(rank, "stderr").strip().decode() == hashlib.md5(given).hexdigest()

    def test_a_stop_leaves_nothing(self, reached):
        lab, user, reach = reached
        user.start(*reach, user.program("family.py")).expect("pids", 2)
        user.run("stop")
        wait_for(lambda: not ours(lab), 10, lambda: ours(lab))

    def test_a_silent_connection_is_replaced_and_no_line_is_lost(self, reached):
        lab, user, reach = reached
        wait_for(lambda: not ours(lab), 10, lambda: ours(lab))  # an earlier run's agent would be taken for this one's
        client = user.start(*reach, "--heartbeat-timeout", "1", user.program("pulse.py"))
        client.expect("beat 3\n", 2)
        agent = min(agents(lab, "node2"), key=int)
        lab("on", "node2", "kill", "-STOP", agent)
        client.expect("it does not answer; waiting")
        wait_for(lambda: len(agents(lab, "node2")) > 1)
        lab("on", "node2", "kill", "-CONT", agent)
        client.expect("is connected")
        user.write("go", "")
        assert client.wait() == 0
        for lines in by_rank(client.stdout).values():
            assert lines[1:] == [*(f"beat {n}" for n in range(len(lines) - 2)), f"end {len(lines) - 2}"]
        wait_for(lambda: not ours(lab), 10, lambda: ours(lab))


PARAMIKO = ("--no-tui", "--transport", "paramiko")


@pytest.fixture(scope="class", params=["PasswordAuthentication", "KbdInteractiveAuthentication"])
def keyless(request):
    """A user whose hosts take only a password."""
    with Lab(4, rough=True) as lab, lab.login() as user:
        demand_a_password(lab, request.param)
        yield user


def demand_a_password(lab, method):
    hashed = subprocess.check_output(["openssl", "passwd", "-6", "open sesame"], text=True).strip()
    for host in lab.hosts:
        passwd = lab.directory / host / "passwd"
        passwd.write_text(passwd.read_text().replace("root:x:", f"root:{hashed}:"))
        (lab.directory / host / "sshd_config").write_text(
            f"{method} yes\nPermitRootLogin yes\nPubkeyAuthentication no\nPasswordAuthentication no"
        )
        lab("crash", host)
        lab("boot", host)


class TestHostsThatWantAPassword:
    def test_ssh_points_to_paramiko(self, keyless):
        assert "--transport paramiko" in keyless.run(*TWO, "true", status=1).stderr

    def test_it_is_asked_only_at_a_terminal(self, keyless):
        assert "only at a terminal" in keyless.run(*PARAMIKO, *TWO, "true", status=1, start_new_session=True).stderr

    def test_it_is_asked_once_and_kept_nowhere(self, keyless):
        terminal = keyless.terminal(*PARAMIKO, "--hosts", "node[1-4]", "hostname")
        for number, password in enumerate(("a slip", "open sesame"), 1):
            wait_for(lambda number=number: terminal.text.count("Password:") == number, what=lambda: terminal.text)
            terminal.type(password + "\n")
        assert terminal.wait() == 0 and "[3] node4" in terminal.text and terminal.text.count("Password:") == 2
        stored = [path.read_bytes() for path in keyless.runs.rglob("*") if path.is_file()]
        assert b"sesame" not in b"".join([terminal.raw, *stored])


def test_the_passphrase_of_a_key_is_asked_once(lab, user):
    key = lab.home("head") / ".ssh/id_ed25519"
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "my phrase", "-f", key], check=True, capture_output=True)
    terminal = user.terminal(*PARAMIKO, *TWO, "hostname")
    terminal.expect("Passphrase for")
    terminal.type("my phrase\n")
    assert terminal.wait() == 0 and terminal.text.count("Passphrase") == 1


def test_wrong_passphrases_are_called_that(lab, user):
    key = lab.home("head") / ".ssh/id_ed25519"
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "my phrase", "-f", key], check=True, capture_output=True)
    terminal = user.terminal(*PARAMIKO, "--hosts", "node1", "hostname")
    for number in (1, 2, 3):
        wait_for(lambda number=number: terminal.text.count("Passphrase for") == number, what=lambda: terminal.text)
        terminal.type("a slip\n")
    assert terminal.wait() == 1 and terminal.text.count("That was wrong") == 2
    assert "could not be unlocked" in terminal.text.replace("\n", "")


def test_paramiko_does_not_dial_this_machine(user):
    assert by_rank(user.run(*PARAMIKO, "--hosts", "head,node1", "hostname").stdout) == {0: ["head"], 1: ["node1"]}


def test_a_key_as_text_needs_no_ssh_program_and_is_kept_nowhere(lab, user):
    key = lab.home("head") / ".ssh/id_ed25519"
    text = key.read_text()
    key.unlink()
    bare = ("env", "PATH=/nowhere", f"CLUSTERDASH_SSH_KEY={text}", CLUSTERDASH)
    assert user.shell(*bare, *TWO, "--python", FRAMEWORK_PYTHON, "hostname").stdout.count("node") == 2
    assert not any(text.split()[5].encode() in path.read_bytes() for path in user.runs.rglob("*") if path.is_file())


def test_paramiko_follows_the_ssh_config(lab, user):
    dot_ssh = lab.home("head") / ".ssh"
    (dot_ssh / "id_ed25519").rename(dot_ssh / "work key")
    (dot_ssh / "config").write_text('Include more.conf\nHost *\n  IdentityFile "~/.ssh/work key" # not the default\n')
    (dot_ssh / "more.conf").write_text(
        "Host alias\n  HostName node2\n  User root\n  Port 22\n  ProxyJump node4,node3\n"
    )
    subprocess.run(["ssh-keygen", "-H", "-f", dot_ssh / "known_hosts"], check=True, capture_output=True)
    args = (*PARAMIKO, "--hosts", "alias", "sh", "-c", "echo $(hostname) ${SSH_CLIENT%% *}")
    assert user.run(*args).stdout == "[0] node2 10.77.1.3\n"


def test_paramiko_checks_host_keys(lab, user):
    dot_ssh = lab.home("head") / ".ssh"
    real, other = ((lab.directory / name).read_text() for name in ("host_key.pub", "id_ed25519.pub"))
    (dot_ssh / "known_hosts").write_text(f"@cert-authority * {other}node?,!node2,!node1 {real}node1 {other}")
    refusals = user.run(*PARAMIKO, "--hosts", "node[1-3]", "true", status=1).stderr
    assert "node1: its host key has changed" in refusals and re.search(
        r"node2: its host key \(SHA256:.*\) is not known", refusals
    )
    assert "node3" not in refusals


@pytest.fixture(scope="class")
def on_ray(class_lab, class_user):
    start_ray(class_lab, class_user)
    return class_user


class TestRay:
    def test_horovod_runs_from_python(self, on_ray):
        caller = f"""
            import clusterdash, os
            def work():
                import horovod.torch as hvd, torch
                hvd.init()
                total = hvd.allreduce(torch.ones(1), op=hvd.Sum).item()
                return hvd.cross_rank(), hvd.local_rank(), total, sorted(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
            result = clusterdash.run(work, transport="ray", nnodes=2, backend="horovod", python="{FRAMEWORK_PYTHON}")
            print(list(result.return_values.values()))
        """
        expected = [(node, local, 4.0, ["0", "1"]) for node in (0, 1) for local in (0, 1)]
        assert on_ray.shell(sys.executable, on_ray.write("caller.py", caller)).stdout == f"{expected}\n"

    def test_what_ray_cannot_give_is_named(self, on_ray):
        refusal = on_ray.run("--transport", "ray", "--nnodes", "3", "--ray-timeout", "4", "true", status=1).stderr
        assert "Ray found no further node with CPU=1, GPU=2" in refusal

    def test_an_actor_ends_with_its_engine(self, class_lab, on_ray):
        on_ray.run("--detach", "--transport", "ray", "--hosts", "node2", "sleep", "600")
        class_lab("on", "node1", "kill", "-9", str(on_ray.events("EngineStarted")[0]["pid"]))
        wait_for(lambda: not ours_on(class_lab, "node2"), 60, lambda: ours_on(class_lab, "node2"))
        assert "Ray has ended the ranks" in on_ray.run("status").stdout


def ours_on(lab, host):
    return [line for line in lab.processes(host).values() if "clusterdash-agent" in line or "sleep 600" in line]


@pytest.fixture
def project(user):
    """A working directory in the login host's own /tmp, which the others cannot see."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="my project ") as directory:
        user.cwd = Path(directory)
        yield user.cwd


LISTS_FILES = """
    files = [os.path.join(folder, name)[2:] for folder, _, names in os.walk(".") for name in names]
    print(sorted(files), open("link").read())
    open("checkpoint", "w").write("theirs")
    time.sleep(float(sys.argv[1]))
"""


@pytest.fixture
def first_sync(user, project):
    user.write(".gitignore", "data/\n*.log\n")
    user.write("lib/.gitignore", "!keep.log\n")
    for name in ("data/big", "a.log", "lib/keep.log", "lib/old.py", "notes", ".git/HEAD", "env/pyvenv.cfg"):
        user.write(name, "1")
    (project / "link").symlink_to("notes")
    return user.run("--sync", *TWO, user.script(LISTS_FILES), "0")


@pytest.fixture
def copy(first_sync):
    """Where node2 keeps the project."""
    return Path(re.search(r"syncing to (\S*node2\S*):", first_sync.stderr)[1])


def test_sync_sends_what_git_would_keep(first_sync):
    sent = [".gitignore", "job.py", "lib/.gitignore", "lib/keep.log", "lib/old.py", "link", "notes"]
    assert by_rank(first_sync.stdout)[1] == [f"{sent} 1"]


def test_a_later_sync_sends_changes_and_deletions_but_spares_what_the_job_wrote(user, project, copy):
    (project / "lib/old.py").unlink()
    user.write("notes", "2")
    user.write("checkpoint", "mine")
    done = user.run("--sync", *TWO, "job.py", "0")
    assert done.stdout.count("'notes'] 2") == 2
    assert "1 of 7 files to send" in done.stderr and "not overwritten on node2" in done.stderr
    assert (copy / "checkpoint").read_text() == "theirs" and not (copy / "lib/old.py").exists()


def test_a_tree_past_the_sync_limit_is_refused_with_its_biggest_files(user, project):
    (project / "weights").write_bytes(bytes(2 << 20))
    assert "The biggest: weights (2.0 MiB)" in user.refused("--sync", "--sync-limit", "1", *TWO, "true")


@pytest.fixture(scope="class")
def per_host(class_user):
    """What each rank saw: a variable from the set-up line, its Python and its directory."""
    user = class_user
    user.write(
        "clusterdash.yaml",
        f"""
        hosts: node[1-2]
        setup: echo noise; export ONCE=$(hostname)-$$ PATH=/usr/bin:$PATH
        nproc-per-node: 2
        per-host:
          node2: {{python: {FRAMEWORK_PYTHON}, cwd: /tmp}}
        command: [python3, -c, "import os, sys; print(os.environ['ONCE'], sys.executable, os.getcwd())"]
    """,
    )
    return {rank: found[0].split() for rank, found in by_rank(user.run("--no-tui").stdout).items()}


class TestSettingsForEachHost:
    def test_the_set_up_line_runs_once_a_host(self, per_host):
        assert per_host[0] == per_host[1] and per_host[2] == per_host[3] and per_host[2][0].startswith("node2-")

    def test_a_host_has_its_own_python_and_directory(self, per_host, class_user):
        assert per_host[0][1:] == ["/usr/bin/python3", str(class_user.cwd)]
        assert per_host[2][1:] == [FRAMEWORK_PYTHON + "3", "/tmp"]


def test_a_set_up_line_that_fails_starts_nothing(user):
    assert "set-up line ended with status 127" in user.refused(*TWO, "--setup", "module load absent", "true")


def run_in_existing(user, command, hosts):
    """As docs/transports.md says."""
    job = user.script("print(os.environ['WORLD_SIZE'], sys.executable)")
    done = user.run("--transport", command, "--hosts", hosts, "--python", "python3", "--sync", job)
    assert by_rank(done.stdout) == {rank: ["2 /usr/bin/python3"] for rank in (0, 1)}


def test_containers_that_run_already_can_be_hosts():
    with Lab(1) as lab, lab.login() as user:
        lab.containers("docker")
        user.env["DOCKER_HOST"] = f"unix://{lab.directory}/node1/tmp/docker.sock"
        for name in ("one", "two"):
            user.shell("docker", "run", "--detach", "--network=host", f"--name={name}", "lab/python:1")
        run_in_existing(user, "docker exec -i {host}", "one,two")
