"""The same command started on each node, with no central launcher."""

import pytest

from tests.etcd import etcd
from tests.harness import wait_for


@pytest.fixture(params=["builtin", "etcd"])
def endpoint(request, lab):
    if request.param == "builtin":
        yield "node1:12390"
    else:
        with etcd("http://10.77.0.1:2379", prefix=lab.head):
            yield "etcd://head:2379"


def launch(user, host, endpoint, *args, bounds="2:3", **options):
    flags = ("--rdzv-endpoint", endpoint, "--rdzv-id", "job", "--nnodes", bounds, "--name", host)
    return user.start(*flags, "--rdzv-conf", "last_call_timeout=1,heartbeat_timeout=3", *args, on=host, **options)


def test_torchruns_command_on_each_node_and_the_id_again(lab, user, endpoint):
    backend, _, where = endpoint.rpartition("://")
    flags = (
        "torchrun",
        "--nnodes",
        "2",
        "--rdzv-backend",
        backend or "c10d",
        "--rdzv-endpoint",
        where,
        "--rdzv-id",
        "7",
    )
    for script, result in ((user.program("gloo_sum.py"), "sum=6 "), (user.script("print('again')"), "again")):
        clients = [
            user.start(*flags, "--nproc-per-node", size, script, on=host)
            for host, size in (("node2", "2"), ("node1", "1"))
        ]
        assert [client.wait(100) for client in clients] == [0, 0]
        assert [client.stdout.count(result) for client in clients] == [2, 1]
    assert not lab.leftovers()


def test_nodes_come_and_go(lab, user, endpoint):
    script = user.program("pulse.py")
    clients = {host: launch(user, host, endpoint, script) for host in ("node1", "node2")}
    clients["node2"].expect("size 2")
    clients["node3"] = launch(user, "node3", endpoint, script)
    clients["node3"].expect("size 3")
    clients["node4"] = launch(user, "node4", endpoint, script)
    wait_for(lambda: user.status("node2")["spares"] == ["node4"])
    assert user.status("node4")["participants"] == ["node1", "node2", "node3"] and user.status("node2")["restarts"] == 0
    victim = "node1" if endpoint.startswith("etcd") else "node2"
    lab("crash", victim)
    clients["node4"].expect("size 3")
    sizes = clients["node4"].stdout.count("size 2")
    user.start("stop", "node3", on="node3").wait()
    clients["node4"].expect("size 2", sizes + 1)
    user.write("go", "")
    survivors = [host for host in clients if host != victim]
    assert [clients[host].wait() for host in survivors if host != "node3"] == [0, 0]
    assert victim in user.status("node4")["dead"]


def test_the_wait_for_another_launchers_silent_host_is_shown(lab, user, endpoint):
    script = user.program("pulse.py")
    first, _ = (launch(user, host, endpoint, script, bounds="2:2") for host in ("node1", "node2"))
    first.expect("size 2")
    lab("crash", "node2")
    first.expect("waiting up to 600 s (--host-timeout) for node2. It does not answer")
    assert "waits for  node2, for" in user.run("status", "node1").stdout


def test_a_failure_is_every_launchers_verdict(user, endpoint):
    script = user.script("if RANK == 1: sys.exit(7)\ntime.sleep(600)")
    clients = [launch(user, host, endpoint, "--max-restarts", "1", script, bounds="2") for host in ("node1", "node2")]
    assert [client.wait() for client in clients] == [7, 7]
    assert all("rank 1 on node2 exited with status 7" in client.stderr for client in clients)
    assert user.status("node1")["restarts"] == 1


def test_a_budget_that_a_later_launcher_was_given_holds_for_all(user):
    script, endpoint = user.script("sys.exit(7)"), "node1:12390"
    first = launch(user, "node1", endpoint, script)
    wait_for(lambda: any('"HostAdded"' in log.read_text() for log in user.runs.glob("*/events.jsonl")))
    second = launch(user, "node2", endpoint, "--max-restarts", "1", script)
    assert [first.wait(), second.wait(), user.status("node1")["restarts"]] == [7, 7, 1]


def test_a_running_round_outlives_its_store(lab, user, endpoint):
    clients = [
        launch(user, host, endpoint, "--close-timeout", "2", user.program("pulse.py"))
        for host in ("node1", "node2", "node3")
    ]
    for client in clients:
        client.expect("size 3")
    for host in lab.hosts:
        lab.firewall(host, "tcp sport { 2379, 12390 } drop")
    clients[1].expect("store is out of reach")
    beats = clients[1].stdout.count("beat")
    clients[1].expect("beat", beats + 60)
    user.write("go", "")
    assert [client.wait() for client in clients] == [0, 0, 0]


def test_a_launcher_without_the_secret_is_turned_away(user):
    launch(user, "node1", "node1:12390", "true")
    stranger = launch(user, "node2", "node1:12390", "true", env={"CLUSTERDASH_RDZV_SECRET": "guess"})
    assert stranger.wait() == 1 and "has another secret" in stranger.stderr


def kill_launcher(lab, host, *more):
    doomed = [
        str(pid)
        for pid, line in lab.processes(host).items()
        if any(word in line for word in ("--rdzv-id", "clusterdash-engine", *more))
    ]
    lab("on", host, "kill", "-STOP", *doomed)  # so that neither can act on the other's death
    lab("on", host, "kill", "-KILL", *doomed)


def two_running(user, endpoint):
    clients = [launch(user, host, endpoint, user.program("pulse.py")) for host in ("node1", "node2")]
    for client in clients:
        client.expect("beat 9\n")
    return clients


def test_the_same_command_takes_over_from_a_killed_launcher(lab, user, endpoint):
    other = two_running(user, endpoint)[1]
    kill_launcher(lab, "node1")
    again = launch(user, "node1", endpoint, "pulse.py")
    again.expect("a new one takes over")
    user.write("go", "")
    assert (again.wait(), other.wait()) == (0, 0) and again.stdout.count("up on") == 1


def test_another_command_cannot_take_over_from_a_killed_launcher(lab, user, endpoint):
    two_running(user, endpoint)
    kill_launcher(lab, "node1")
    assert launch(user, "node1", endpoint, "true").wait() == 2
    launch(user, "node1", endpoint, "pulse.py").expect("a new one takes over")  # the refusal spoilt nothing


def test_no_rank_runs_on_beside_a_new_job_with_the_same_id(lab, user):
    other = two_running(user, "node1:12390")[1]
    kill_launcher(lab, "node1", "clusterdash-agent")
    launch(user, "node1", "node1:12390", "pulse.py")
    assert other.wait() == 1 and "a new job has begun" in other.stderr and not lab.leftovers(["node2"])


def test_a_job_ends_well_without_a_killed_launcher(lab, user):
    with etcd("http://10.77.0.1:2379", prefix=lab.head):
        other = two_running(user, "etcd://head:2379")[1]
        kill_launcher(lab, "node1")
        user.write("go", "")
        assert other.wait() == 0


@pytest.mark.parametrize("waiting", ["all_reduce(600)", "loss.item(600)"])
def test_after_a_timeout_the_stuck_ranks_launcher_names_it_with_its_stack(user, waiting):
    script = user.script(f"""
        def load_batch(): time.sleep(600)
        class loss: item = time.sleep
        all_reduce = time.sleep  # a wait is known by its name
        open(f"ready{{RANK}}", "w")
        while not all(os.path.exists(f"ready{{rank}}") for rank in range(6)): time.sleep(0.01)
        if RANK == 0: raise RuntimeError("Watchdog caught collective operation timeout")
        if RANK == 5: load_batch()
        {waiting}
    """)
    hosts, options = ("node1", "node2", "node3"), ("--nproc-per-node", "2", "--max-restarts", "0")
    clients = [launch(user, host, "node1:12390", *options, script, bounds="3") for host in hosts]
    assert [client.wait() for client in clients] == [1, 1, 1]
    for client in clients:
        assert "rank 5 on node3 did not answer the others: it was in load_batch" in client.stderr
