import json

from tests.harness import wait_for
from tests.proofs import verdicts


def test_doctor_points_at_each_odd_host(lab, user):
    for host in lab.hosts:
        (lab.directory / host / "tmp/job.py").write_text("import torch" + " # edited" * (host == "node2"))
    lab.firewall("node4", "ip saddr 10.77.1.2 tcp flags & (syn|ack) == syn reject with tcp reset")
    (lab.home("node3") / ".bashrc").write_text("ulimit -n 256")
    lab("on", "node1", "sh", "-c", "LOCAL_RANK=0 setsid sleep 600 >/dev/null 2>&1 &")
    args = ("doctor", "--hosts", "node[1-4],nowhere", "--cwd", "/tmp", "job.py")
    result = json.loads(user.run(*args[:1], "--json", *args[1:], status=1).stdout)
    odd = {
        finding["check"]: finding["hosts"]
        for finding in result["findings"]
        if finding["level"] != "ok" and finding["remedy"]
    }
    wanted = {
        "login": ["nowhere"],
        "script": ["node2"],
        "network": ["node2"],
        "leftovers": ["node1"],
        "open files": ["node3"],
    }
    assert {check: odd.get(check) for check in wanted} == wanted
    assert list(result["network"]["node1"]["node4"]) == ["eth0"] and result["network"]["node2"]["node4"] == {}
    assert "cannot reach node4" in user.run(*args, status=1).stdout
    assert not lab.leftovers(["node2", "node3", "node4"])


def test_doctors_all_reduce(user):
    assert (
        "correct over 3 ranks, by MLX ring"
        in user.run("doctor", "--hosts", "node1:2,node2", "--backend", "ring", "--all-reduce").stdout
    )
    assert "correct over 2 ranks, by gloo" in user.run("doctor", "--hosts", "node[1-2]", "--all-reduce").stdout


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
    wait_for(lambda: "flows again" in client.stderr)


def test_a_sample_of_injected_faults(lab, user):
    for seed, (framework, fault) in enumerate(
        [("gloo", "leaves early"), ("mlx", "segfault"), ("horovod", "exception"), ("mlx", "full disk")]
    ):
        assert verdicts.judge_ours(lab, user, framework, fault, seed) == (True, True), user.status()["verdict"]
