"""Each backend, proven by its real framework over ssh, on uneven hosts."""

import json
import signal

import pytest

from tests.harness import by_rank
from tests.lab import FRAMEWORKS

UNEVEN = ("--hosts", "node1:2,node2:1")
SUMMED = {0: ["node1 rank=0 sum=6"], 1: ["node1 rank=1 sum=6"], 2: ["node2 rank=2 sum=6"]}


@pytest.fixture(params=["4", "5"])
def open_mpi(request):
    """Options that choose that version."""
    if request.param == "4":
        return ("--backend", "mpi")
    if not (FRAMEWORKS / "openmpi5").exists():
        pytest.skip("Open MPI 5 is not installed")
    prefix = FRAMEWORKS / "openmpi5"
    return (
        "--backend",
        "mpi",
        "--env",
        f"PATH={prefix}/bin:/usr/bin:/bin",
        "--env",
        f"MPI4PY_LIBMPI={prefix}/lib/libmpi.so",
    )


@pytest.mark.parametrize(
    ("hosts", "lines"), [(UNEVEN[1], SUMMED), ("node2", {0: ["node2 rank=0 sum=1"]})], ids=["uneven", "one rank"]
)
def test_ring_with_hosts_by_name(user, hosts, lines):
    args = ("--backend", "ring", "--connections-per-ip", "2", user.program("allreduce.py"), "ring")
    output = user.run("--hosts", hosts, *args).stdout
    assert by_rank(output) == lines and output.count("\n") == len(lines)


def ring_of_two_addresses(lab, user, second_of_node2="10.77.2.2"):
    for number in (1, 2):
        lab("on", f"node{number}", "ip", "addr", "add", f"10.77.2.{number}/16", "dev", "eth0")
    entries = [{"ssh": f"node{n}", "ips": [f"10.77.1.{n}", f"10.77.2.{n}"]} for n in (1, 2, 1)]
    user.write("ring.json", json.dumps({"backend": "ring", "hosts": entries}).replace("10.77.2.2", second_of_node2))
    return ("--hostfile", "ring.json", "--starting-port", "15000", user.program("allreduce.py"), "ring")


def test_ring_with_several_addresses_and_interleaved_hosts(lab, user):
    lines = by_rank(user.run(*ring_of_two_addresses(lab, user)).stdout)
    assert lines == {n: [f"node{n % 2 + 1} rank={n} sum=6"] for n in range(3)}


def test_ring_refuses_an_address_that_its_host_lacks(lab, user):
    assert "node2 has no address 10.77.2.9" in user.refused(*ring_of_two_addresses(lab, user, "10.77.2.9"))


@pytest.mark.parametrize("framework", ["mpi4py", "mpi"])
def test_mpi(lab, user, open_mpi, framework):
    assert by_rank(user.run(*open_mpi, *UNEVEN, user.program("allreduce.py"), framework).stdout) == SUMMED
    assert not lab.leftovers() and not list(lab.directory.glob("node*/tmp/*"))


MPI_SAVER = """
    from mpi4py import MPI
    def save(*_):
        time.sleep(RANK * 1.5)
        print("saved", os.environ["GIVEN"])
        os._exit(0)
    signal.signal(signal.SIGTERM, save)
    MPI.COMM_WORLD.barrier()
    print("ready")
    if sys.argv[1:] and RANK == 1:
        raise KeyError("the real error")
    time.sleep(600)
"""


def mpi_saver(user):
    return (*UNEVEN, "--mpi-arg", "-x GIVEN=yes", "-m", "mpi4py", user.script(MPI_SAVER))


def test_mpi_ranks_get_their_grace(lab, user, open_mpi):
    client = user.start(*open_mpi, *mpi_saver(user))
    client.expect("ready", 3)
    client.signal(signal.SIGINT)
    assert client.wait() == 130 and client.stdout.count("saved yes") == 3
    assert not lab.leftovers()


def test_a_failure_under_mpi_names_its_rank(lab, user, open_mpi):
    done = user.run(*open_mpi, *mpi_saver(user), "fail", status=1)
    assert "rank 1 on node1" in done.stderr and "the real error" in user.status()["verdict"]["summary"]
    assert not lab.leftovers()


def test_mpiruns_own_complaint_is_the_report(lab, user):
    done = user.run("--backend", "mpi", *UNEVEN, "--mpi-arg", "--no-such-option", "true", status=1)
    assert "no-such-option" in done.stderr.rpartition("clusterdash: ")[2] and not lab.leftovers()


def test_horovod(user):
    script = user.program("allreduce.py")
    assert by_rank(user.run("--backend", "horovod", *UNEVEN, script, "horovod").stdout) == SUMMED


def test_a_horovod_program_does_not_train_alone_under_the_default_backend(user):
    script = user.script("import horovod.torch as hvd; hvd.init(); print('trained alone')")
    done = user.run("--hosts", "node1,node2", "--max-restarts", "1", script, status=1)
    assert "Add --backend horovod" in done.stderr and "cause: wrong backend" in done.stderr
    assert "trained alone" not in done.stdout and user.status()["restarts"] == 0


def test_an_mpi4py_program_needs_no_backend_option(user):
    assert user.run(*UNEVEN, "python", "-m", "mpi4py.bench", "helloworld").stdout.count(" of 3 on node") == 3


SUMS = "from mpi4py import MPI\nprint('sum', MPI.COMM_WORLD.Dup().allreduce(1))"


def test_mpi4py_in_a_module_of_the_project_needs_no_backend_option(user):
    user.write("tools/sums.py", SUMS)
    assert user.run(*UNEVEN, user.write("main.py", "from tools import sums")).stdout.count("sum 3") == 3


@pytest.mark.parametrize(
    ("text", "options"),
    [(SUMS, []), (SUMS, ["--preload", "json"]), (SUMS.replace("\n", "\nif MPI.COMM_WORLD.size > 1: "), [])],
    ids=["cold", "forked", "only with company"],
)
def test_mpi4py_that_reading_misses_does_not_train_alone(user, text, options):
    user.write("sums.py", text)
    done = user.run(*UNEVEN, *options, user.script("__import__('sums')"), status=1)
    assert "Add --backend mpi" in done.stderr and "sum 1" not in done.stdout


def test_ranks_may_use_mpi4py_alone_if_the_user_chose_torch(user):
    assert user.run(*UNEVEN, "--backend", "torch", user.script(SUMS)).stdout.count("sum 1") == 3


def test_a_torch_job_may_use_mpi4py_within_each_rank(user):
    text = "from mpi4py import MPI\nimport torch.distributed as dist\nMPI.COMM_WORLD.size\n"
    text += "import pickle; assert pickle.loads(pickle.dumps(MPI.COMM_WORLD)) is MPI.COMM_WORLD\n"
    script = user.script(f"{text}dist.init_process_group('gloo')\n{SUMS}\ndist.barrier()")
    assert user.run(*UNEVEN, script).stdout.count("sum 1") == 3


def test_horovodruns_command_line_works_from_behind_nat(lab, user):
    script = user.program("allreduce.py")
    (lab.home("head") / ".ssh/id_ed25519").rename(user.cwd / "key")
    flags = (
        "-np",
        "3",
        "-H",
        "node1:2,node2:4",
        "-p",
        "22",
        "-i",
        "key",
        "--network-interface",
        "eth0",
        "--start-timeout",
        "60",
    )
    lab.firewall("node1", "ip daddr 10.77.0.1 ct state new drop", "output")  # as if we were behind NAT
    assert by_rank(user.run("horovodrun", *flags, "python", script, "horovod").stdout) == SUMMED


def test_horovods_store_answers_only_the_jobs_hosts(lab, user):
    client = user.start(
        "--backend", "horovod", *UNEVEN, "sh", "-c", "echo port $HOROVOD_GLOO_RENDEZVOUS_PORT; sleep 600"
    )
    client.expect("port", 3)
    url = f"http://10.77.1.1:{client.stdout.split()[-1]}/scope/key"
    put = (
        "import sys, urllib.request as r\n"
        "print(r.urlopen(r.Request(sys.argv[1], bytes(int(sys.argv[2])), method='PUT')).status)"
    )
    answers = [
        lab("on", host, "/usr/bin/env", "-i", str(FRAMEWORKS / "venv/bin/python"), "-c", put, url, size, check=False)
        for host, size in (("node2", "9"), ("node3", "9"), ("node2", "2000000"))
    ]
    assert answers == ["200\n", "", ""]


@pytest.mark.timeout(400)
def test_deepspeed(lab, user):
    user.write(".deepspeed_env", f"# built once for all hosts\nTORCH_EXTENSIONS_DIR={FRAMEWORKS}/extensions\n")
    user.write("hosts", "node1 slots=2\nnode2 slots=1")
    done = user.run("deepspeed", "--hostfile", "hosts", user.program("deepspeed_train.py"), timeout=380)
    assert done.stdout.count("sum=6 weights=[1.0, 1.0, 1.0, 1.0]") == 3


def test_deepspeed_env_is_expanded_on_each_host(lab, user):
    user.write(".deepspeed_env", 'MODELS=~/models:$HOME/more\r\n\r\nexport QUOTED="a b"\r\nHOME=/wrong\r\n')
    ranks = by_rank(user.run("--backend", "deepspeed", "--hosts", "node[1-2]", user.program("dump.py")).stdout)
    for rank, host in enumerate(("node1", "node2")):
        env = json.loads(ranks[rank][0])["env"]
        assert (env["MODELS"], env["QUOTED"]) == (f"{lab.home(host)}/models:{lab.home(host)}/more", "a b")


def test_a_static_start_on_uneven_nodes(lab, user):
    script = user.program("gloo_sum.py")
    flags = ("torchrun", "--nnodes=2", "--master_addr", "node1", "--master_port", "12399")
    clients = [
        user.start(*flags, f"--node_rank={node}", f"--nproc_per_node={size}", script, on=f"node{node + 1}")
        for node, size in ((1, 1), (0, 2))
    ]
    assert [client.wait(120) for client in clients] == [0, 0]
    assert [sorted(by_rank(client.stdout)) for client in clients] == [[2], [0, 1]]
    assert sum(client.stdout.count("sum=6 ") for client in clients) == 3


def test_a_recorded_error_is_reported_even_if_stderr_is_not(user):
    script = user.script("""
        from torch.distributed.elastic.multiprocessing.errors import record
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        record(lambda: 1 / 0)()
    """)
    assert "ZeroDivisionError" in user.run("--hosts", "node1", script, status=1).stderr
