import pytest

from tests.harness import wait_for
from tests.proofs import verdicts

ODD_HOSTS = ("--hosts", "node[1-4],nowhere", "--cwd", "/tmp", "job.py")


@pytest.fixture(scope="class")
def examined(class_lab, class_user):
    """What doctor says of hosts that each have something wrong."""
    lab = class_lab
    for host in lab.hosts:
        (lab.directory / host / "tmp/job.py").write_text("import torch" + " # edited" * (host == "node2"))
    lab.firewall("node4", "ip saddr 10.77.1.2 tcp flags & (syn|ack) == syn reject with tcp reset")
    (lab.home("node3") / ".bashrc").write_text("ulimit -n 256")
    lab("on", "node1", "sh", "-c", "LOCAL_RANK=0 setsid sleep 600 >/dev/null 2>&1 &")
    return class_user.json("doctor", "--json", *ODD_HOSTS, status=1)


@pytest.mark.usefixtures("examined")
class TestDoctorOnOddHosts:
    @pytest.mark.parametrize(
        ("check", "host"),
        [
            ("login", "nowhere"),
            ("script", "node2"),
            ("network", "node2"),
            ("leftovers", "node1"),
            ("open files", "node3"),
        ],
    )
    def test_it_points_at_the_odd_host(self, examined, check, host):
        odd = {f["check"]: f["hosts"] for f in examined["findings"] if f["level"] != "ok" and f["remedy"]}
        assert odd.get(check) == [host]

    def test_it_tells_who_reaches_whom_on_which_interface(self, examined):
        assert list(examined["network"]["node1"]["node4"]) == ["eth0"] and examined["network"]["node2"]["node4"] == {}

    def test_it_names_the_unreachable_host_in_words(self, class_user):
        assert "cannot reach node4" in class_user.run("doctor", *ODD_HOSTS, status=1).stdout

    def test_it_leaves_nothing(self, class_lab):
        assert not class_lab.leftovers(["node2", "node3", "node4"])


@pytest.mark.parametrize(
    ("options", "words"),
    [("--hosts node1:2,node2 --backend ring", "3 ranks, by MLX ring"), ("--hosts node[1-2]", "2 ranks, by gloo")],
    ids=["ring", "gloo"],
)
def test_doctors_all_reduce(user, options, words):
    assert f"correct over {words}" in user.run("doctor", *options.split(), "--all-reduce").stdout


def test_a_stalled_gloo_job_is_flagged_and_explained_but_not_killed(user):
    script = user.script("""
        import torch, torch.distributed as dist
        def load_batch(step):
            while RANK == 1 and step == 9 and not os.path.exists("go"): time.sleep(0.1)
        dist.init_process_group("gloo")
        for step in range(11):
            load_batch(step)
            dist.all_reduce(torch.ones(1))
            print("step", step)
            time.sleep(0.3)
    """)
    client = user.start("--hosts", "node[1-3]", "--preload", "torch", script)
    client.expect("ranks 0,2 wait in all_reduce at job.py:10; rank 1 is in load_batch at job.py:6", timeout=90)
    assert "load_batch" in user.status()["stall"]
    user.write("go", "")
    assert client.wait() == 0
    wait_for(lambda: "is arriving again" in client.stderr)


@pytest.mark.parametrize(
    ("seed", "framework", "fault"),
    [(0, "gloo", "leaves early"), (1, "mlx", "segfault"), (2, "horovod", "exception"), (3, "mlx", "full disk")],
)
def test_an_injected_fault_gets_the_right_verdict(lab, user, seed, framework, fault):
    assert verdicts.judge_ours(lab, user, framework, fault, seed) == (True, True), user.status()["verdict"]


def test_when_gloo_times_out_the_rank_that_did_not_wait_is_named(user):
    script = user.script("""
        import datetime, torch.distributed as dist
        def load_batch():
            time.sleep(600)
        dist.init_process_group("gloo")
        group = dist.new_group(timeout=datetime.timedelta(seconds=3))
        if RANK == 1:
            load_batch()
        dist.barrier(group)
    """)
    user.run("--hosts", "node[1-3]", script, status=1)
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["sure"]) == (1, True) and "in load_batch" in verdict["traceback"]


def test_a_gloo_rank_that_aborts_as_it_exits_is_judged_by_its_exception(user):
    script = user.script("""
        import atexit, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if RANK == 1:
            atexit.register(lambda: (os.write(2, b"terminate called without an active exception\\n"), os.abort()))
            {}["label"]
        dist.barrier()
    """)
    user.run("--hosts", "node[1-3]", script, status=None)
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["cause"]) == (1, "Python exception")
