"""--transport kubernetes, against a real cluster. test_transports.py has the conformance suite."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clusterdash.system.pod import AGENT
from tests.cluster.test_transports import run_in_existing
from tests.harness import by_rank, wait_for
from tests.kube import NAMESPACE, PODS, RESTRICTED, ROLE, TWO_PODS, Kube
from tests.lab import FRAMEWORKS, FRAMEWORKS_MOUNT, Lab

# Rank 0 counts its starts in a file. With --saves it writes that only when it is told to stop.
RESUMES = """
    before = int(open("checkpoint").read()) if os.path.exists("checkpoint") else 0
    def save(*stopped):
        if RANK == 0:
            open("checkpoint", "w").write(str(before + 1))
        if stopped:
            sys.exit()
    signal.signal(signal.SIGTERM, save) if "--saves" in sys.argv else save()
    print("resumed from", before)
    time.sleep(0 if before else 600)
"""
NEEDS_ITS_PEER = """
    import socket
    port = int(os.environ["MASTER_PORT"])
    peer = socket.create_server(("", port)).accept()[0] if RANK == 0 else socket.socket()
    while RANK and peer.connect_ex((os.environ["MASTER_ADDR"], port)):
        time.sleep(0.05)
    print("ready")
    peer.recv(1)
    raise RuntimeError("no signature knows this error")
"""
WAITS = """
    print("ready")
    while not os.path.exists("/dev/shm/go"):
        time.sleep(0.05)
    open("model", "w").write("trained")
    print("done")
"""


@pytest.fixture(scope="module")
def kube():
    with Lab(3) as lab:
        yield Kube(lab)


@pytest.fixture
def user(kube):
    with kube.lab.login() as someone:
        kube.admit(someone)
        try:
            yield someone
            wait_for(lambda: not kube.pods(), 30, lambda: f"the end of the pods:\n{kube('get', 'pods', '-A')}")
        finally:
            someone.run("stop", "--grace", "0", status=None)


def copy(user, path):
    return Path(user.status()["directory"], "files", path)


def go(kube, *hosts):
    for host in hosts:
        kube("exec", kube.name(host), "--", "touch", "/dev/shm/go")


def test_the_pods_are_as_asked_and_hold_no_secret(kube, user):
    other = {"name": "other", "image": "lab/base:1"}
    theirs = {"name": "theirs", "labels": {"clusterdash/host": "pod-1"}}
    kube.create(json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": theirs, "spec": {"containers": [other]}}))
    script = user.script("""
        print("ready", len(os.environ["HF_TOKEN"]), os.statvfs("/dev/shm").f_blocks * 4096 > 1 << 30)
        time.sleep(600)
    """)
    options = "--nnodes", "2", "--nproc-per-node", "2", "--env", "HF_TOKEN"
    client = user.start(*PODS, *options, script, "--api-key", "sesame", env={"HF_TOKEN": "sesame"})
    client.expect("ready 6 True", 4)
    assert [pod["spec"]["containers"][0]["resources"]["limits"] for pod in kube.pods()] == [{"nvidia.com/gpu": "2"}] * 2
    assert "sesame" not in json.dumps(kube.pods())
    client.signal(signal.SIGINT)
    assert client.wait() == 130
    assert "deletionTimestamp" not in kube("get", "pod", "theirs", "-o", "json")


def test_a_failure_has_its_verdict_and_keeps_its_files(user):
    script = user.script("""
        if RANK == 1:
            os.mkdir("/out")
            for path in ("partial", "/out/dump"):
                open(path, "w").write("so far")
            raise ValueError("a bad batch")
        time.sleep(600)
    """)
    report = user.run(*TWO_PODS, script, status=1).stderr
    assert "rank 1 on pod-2" in report and "ValueError: a bad batch" in report and "clusterdash pull" in report
    kept = copy(user, "")
    found = sorted(str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file())
    assert found == ["pod-2/elsewhere/out/dump", "pod-2/work/partial"]
    user.run("pull")
    assert (user.cwd / "partial").read_text() == "so far"


def test_what_is_kept_from_outside_the_working_directory(user):
    template = "spec: {containers: [{env: [{name: XDG_CACHE_HOME, value: /cache}]}]}"  # where the agent keeps itself
    writes = "touch ../beside ~/.netrc; mkdir /out; cd /out; touch .metadata clusterdash-log;"
    writes += "ln -s /out/.metadata latest; ls /cache/*"
    assert "agent-" in user.run(*PODS, "--pod-template", user.write("pod.yaml", template), "sh", "-c", writes).stdout
    kept = copy(user, "pod-1/elsewhere")
    found = sorted(str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file())
    assert found == ["clusterdash/clusterdash/sync/beside", "out/.metadata", "out/clusterdash-log", "out/latest"]


def test_pull_says_where_files_from_outside_the_working_directory_are(user):
    user.run(*PODS, "--pod-gpus", "0", "sh", "-c", "mkdir /out; echo 1 > /out/model")
    assert f"is in {copy(user, 'pod-1/elsewhere')}" in user.run("pull").stderr


def test_a_mistyped_claim_is_named_at_the_end(user):
    done = user.run(*PODS, "--mount", "dta:/data", "--join-timeout", "6", "true", status=1)
    assert 'it was waiting for pod-1: persistentvolumeclaim "dta" not found. Check --mount' in done.stderr


def test_a_mistyped_namespace_is_pointed_out(user):
    assert "Check --namespace" in user.run(*PODS, "--namespace", "teem", "true", status=1).stderr


def test_a_function_runs_in_the_image_of_a_template(user):
    user.write("pod.yaml", "spec: {containers: [{image: 'lab/python:1'}]}")
    call = "clusterdash.run(lambda: 7, transport='kubernetes', pod_template='pod.yaml').return_values"
    assert user.shell(sys.executable, "-c", f"import clusterdash; print({call})").stdout == "{0: 7}\n"


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun --nnodes 2 --nproc-per-node 2 --master-addr head",
        "deepspeed --num_nodes 2 --num_gpus 2 --master_addr head",
    ],
)
def test_a_launchers_command_line_meets_at_the_first_pod(user, launcher):
    script = user.script("import socket; print(os.environ['MASTER_ADDR'], socket.gethostbyname(socket.gethostname()))")
    seen = {
        rank: lines[0].split() for rank, lines in by_rank(user.run(*PODS, *launcher.split(), script).stdout).items()
    }
    assert [seen[rank][0] for rank in range(4)] == [seen[0][1]] * 4 and seen[3][1] != seen[0][1]


def test_mpirun_spans_the_pods(user):
    if not (mpi := FRAMEWORKS / "openmpi5").exists():
        pytest.skip("the image gets its Open MPI from conda-forge")
    setup = f"export PATH={mpi}/bin:$PATH LD_LIBRARY_PATH={mpi}/lib"
    image = "--mount", FRAMEWORKS_MOUNT, "--mount", f"{mpi}:{mpi}:ro", "--setup", setup
    script = user.script("from mpi4py import MPI; print(os.uname().nodename, MPI.COMM_WORLD.allreduce(1))")
    done = user.run(*PODS, *image, "--nnodes", "2", "mpirun", "-np", "4", "python3", script)
    assert by_rank(done.stdout) == {rank: [f"pod-{rank // 2 + 1} 4"] for rank in range(4)}


def test_a_stop_keeps_what_the_ranks_save(user):
    user.start(*TWO_PODS, user.script(RESUMES), "--saves").expect("resumed from 0", 2)
    user.run("stop")
    wait_for(lambda: user.status()["state"] == "stopped")
    assert copy(user, "pod-1/work/checkpoint").read_text() == "1"


def test_a_failed_rank_restarts_in_the_same_pods(user):
    done = user.run(
        *TWO_PODS,
        "--max-restarts",
        "1",
        user.script(RESUMES.replace("time.sleep(0 if before else 600)", "sys.exit(RANK == 0 and not before)")),
    )
    assert done.stdout.count("resumed from 1") == 2 and done.stderr.count("creating") == 1


def evict(kube, name):
    (path := kube.lab.directory / "eviction").write_text(
        json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    )
    kube("create", "--raw", f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction", "-f", str(path))


@pytest.mark.parametrize("pods", [1, 2])
def test_an_evicted_pod_saves_and_its_successor_resumes(kube, user, pods):
    client = user.start(*TWO_PODS, "--nnodes", str(pods), "--max-restarts", "1", user.script(RESUMES), "--saves")
    client.expect("resumed from 0", pods)
    evict(kube, kube.name("pod-1"))
    assert client.wait() == 0, client.stderr
    assert client.stdout.count("resumed from 1") == pods and "was evicted" in client.stderr
    assert "the host restarted" not in client.stderr and "round 1 (restarts: 1 of 1)" in client.stderr, client.stderr


def test_an_eviction_with_no_restart_left_is_a_failure_that_keeps_the_checkpoint(kube, user):
    client = user.start(*PODS, user.script(RESUMES), "--saves")
    client.expect("resumed from 0")
    evict(kube, kube.name("pod-1"))
    assert client.wait() == 1 and "was evicted" in client.stderr, client.stderr
    assert "has no restart left" in client.stderr and "a rank failed" not in client.stderr
    assert copy(user, "pod-1/work/checkpoint").read_text() == "1"


def test_a_pod_that_is_deleted_at_once_is_replaced_from_the_last_copy(kube, user):
    client = user.start(*PODS, "--max-restarts", "1", user.script(RESUMES))
    client.expect("resumed from 0")
    wait_for(copy(user, "pod-1/work/checkpoint").exists)
    kube("delete", "pod", kube.name("pod-1"), "--force", "--grace-period=0")
    assert client.wait() == 0, client.stderr
    assert "resumed from 1" in client.stdout and "are lost" in client.stderr


def streams(kube, pod=""):
    """The processes on the login host that run `kubectl exec`."""
    pids = subprocess.check_output(["ip", "netns", "pids", f"{kube.lab.directory.name}-head"], text=True).split()
    lines = subprocess.run(["ps", "-ww", "-o", "pid=,args=", "-p", ",".join(pids)], capture_output=True, text=True)
    return [int(line.split()[0]) for line in lines.stdout.splitlines() if " exec --stdin " in line and pod in line]


@pytest.mark.parametrize("how", ["evicted", "deleted"])
def test_a_lost_pod_is_named_although_its_peers_error_comes_first(kube, user, how):
    client = user.start(*TWO_PODS, user.script(NEEDS_ITS_PEER))
    client.expect("ready", 2)
    (stream,) = streams(kube, name := kube.name("pod-1"))
    os.kill(stream, signal.SIGSTOP)
    try:
        evict(kube, name) if how == "evicted" else kube("delete", "pod", name, "--force", "--grace-period=0")
        client.expect("stopping the ranks")
    finally:
        os.kill(stream, signal.SIGCONT)
    assert client.wait() == 1 and "pod-1 is gone; stopping the ranks" in client.stderr, client.stderr
    assert f"host pod-1 was lost, with rank 0: its pod was {how}" in client.stderr, client.stderr


def test_a_crashed_pod_is_named_although_the_kubelet_says_so_late(kube, user):
    client = user.start(*TWO_PODS, user.script(NEEDS_ITS_PEER))
    client.expect("ready", 2)
    # With no agent to tell, the first process ends at once, and the kernel kills the rest.
    kube("exec", kube.name("pod-1"), "--", "sh", "-c", f": >{AGENT}; (sleep 0.5; kill 1) >/dev/null 2>&1 &")
    assert client.wait() == 1 and "a rank failed" not in client.stderr, client.stderr
    assert "host pod-1 was lost, with rank 0: its pod has ended" in client.stderr, client.stderr


def test_all_ranks_are_told_to_stop_as_soon_as_one_pod_is_evicted(kube, user):
    script = "signal.signal(signal.SIGTERM, lambda *_: print('saving'))\nprint('ready')\ntime.sleep(600)"
    client = user.start(*TWO_PODS, "--grace", "600", user.script(script))
    client.expect("ready", 2)
    evict(kube, kube.name("pod-1"))
    client.expect("saving", 2)
    user.run("stop", "--grace", "0")


def test_a_broken_stream_restarts_nothing(kube, user):
    client = user.start(*TWO_PODS, "--max-restarts", "1", user.script(WAITS))
    client.expect("ready", 2)
    subprocess.run(["kill", "-9", *map(str, streams(kube))])
    client.expect("is connected", 2)
    go(kube, "pod-1", "pod-2")
    assert client.wait() == 0 and by_rank(client.stdout) == {rank: ["ready", "done"] for rank in (0, 1)}


def test_the_ranks_go_on_while_the_laptop_and_the_api_server_are_away(kube, user):
    client = user.start(*TWO_PODS, "--max-restarts", "1", user.script(WAITS))
    client.expect("ready", 2)
    nodes = [pod["spec"]["nodeName"] for pod in kube.pods()]
    with kube.lab.laptop_off():
        client.expect("is not reachable from here", 2)
        assert not wait_for(lambda: any("T" in kube.lab.states(node, "job.py") for node in nodes), 5, give_up=True)
    go(kube, "pod-1", "pod-2")
    assert client.wait() == 0 and by_rank(client.stdout) == {rank: ["ready", "done"] for rank in (0, 1)}


def test_the_copy_follows_what_the_job_deletes_and_replaces(kube, user):
    first = "    for name in ('old', 'model'): os.mkdir(name); open(f'{name}/part', 'w')"
    client = user.start(
        *PODS, user.script(first + WAITS.replace('open("model"', 'os.system("rm -r old model"); open("model"'))
    )
    client.expect("ready")
    wait_for(copy(user, "pod-1/work/old/part").exists)
    go(kube, "pod-1")
    assert client.wait() == 0 and [path.name for path in copy(user, "pod-1/work").iterdir()] == ["model"]


def test_a_job_that_ends_with_no_engine_is_found_again_under_another_context(kube, user):
    user.run(*TWO_PODS, "--detach", user.script(WAITS))
    user.kill_engine()
    user.shell("kubectl", "config", "use-context", "other")
    go(kube, "pod-1", "pod-2")
    wait_for(lambda: not any("job.py" in line for host in kube.lab.hosts for line in kube.lab.processes(host).values()))
    assert user.run("attach").stdout.count("done") == 2
    assert copy(user, "pod-2/work/model").read_text() == "trained"


def test_only_an_idle_pod_ends_itself_when_nobody_comes(kube, user):
    user.run(*TWO_PODS, "--detach", "--pod-keep", "10", user.script(WAITS))
    user.kill_engine()
    go(kube, "pod-2")
    wait_for(lambda: kube.pod("pod-2")["status"]["phase"] == "Succeeded", 60)
    assert kube.pod("pod-1")["status"]["phase"] == "Running"
    said = user.run("attach", status=1).stderr
    assert "cause: result unknown" in said and "--pod-keep" in said and "are lost" in said


def test_a_pod_that_is_scaled_away_is_deleted(kube, user):
    client = user.start(*TWO_PODS, "--nnodes", "1:2", user.script(WAITS))
    client.expect("ready", 2)
    assert "--add pod-5" in user.run("scale", "--add", "gpu7", status=2).stderr
    user.run("scale", "--remove", "pod-2")
    wait_for(lambda: len(kube.pods()) == 1)
    go(kube, "pod-1")
    assert client.wait() == 0


def test_orphans_are_reaped(kube, user):
    client = user.start(*PODS, user.script(WAITS))
    client.expect("ready")
    orphan = kube("exec", name := kube.name("pod-1"), "--", "sh", "-c", "sleep 0.1 >/dev/null 2>&1 & echo $!").strip()
    wait_for(lambda: orphan not in kube("exec", name, "--", "ls", "/proc").split())
    go(kube, "pod-1")
    assert client.wait() == 0


def test_a_pod_whose_files_cannot_be_copied_stays_until_stop(kube, user):
    client = user.start(*PODS, user.script(WAITS))
    client.expect("ready")
    copy(user, "").write_text("in the way")
    go(kube, "pod-1")
    assert client.wait() == 0 and "still in pod-1" in client.stderr
    user.run("pull", "--to", "results")
    assert (user.cwd / "results/model").read_text() == "trained"
    user.run("stop")


def test_a_job_works_on_a_claim(kube, user):
    size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {**size, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(user.cwd)}}
    claim = {**size, "resources": {"requests": {"storage": "1Gi"}}}
    for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
        kube.create(json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}))
    script = user.script("open(f'from-{RANK}', 'w')")
    done = user.run(*TWO_PODS, "--mount", "data:/data", "--cwd", "/data", script)
    assert len(list(user.cwd.glob("from-*"))) == 2 and "its files are" not in done.stderr


def test_a_half_scheduled_job_says_so(user):
    client = user.start(*TWO_PODS, "--nnodes", "4", "true")
    client.expect("3 Insufficient nvidia.com/gpu. To ask for fewer GPUs, or none, use --pod-gpus")
    client.expect("holds 3 pods")
    user.run("stop")


def test_status_says_why_a_pod_is_pending(user):
    user.start(*PODS, "--pod-gpus", "8", "true").expect("waiting for pod-1")
    wait_for(lambda: re.search(r"pod-1 +pending .*Insufficient nvidia.com/gpu", user.run("status").stdout))
    user.run("stop")


def test_a_job_that_is_not_scheduled_gives_up(user):
    refusal = user.run(*PODS, "--pod-gpus", "8", "--join-timeout", "1", "true", status=1).stderr
    assert "0 of at least 1 hosts are here" in refusal


def test_ctrl_c_while_the_pods_are_created_leaves_none(user):
    client = user.start(*TWO_PODS, "--pod-gpus", "8", "true")
    client.expect("creating")
    client.signal(signal.SIGINT)
    assert client.wait() == 130


@pytest.mark.parametrize(
    ("image", "said"),
    [("localhost:1/absent:1", "the image cannot be pulled"), ("lab/base:1", "the image lab/base:1 has no Python")],
)
def test_an_unfit_image_fails_the_launch(user, image, said):
    assert f"pod-[1-2]: {said}" in user.run(*TWO_PODS, "--image", image, "true", status=1).stderr


def test_a_restricted_namespace_takes_the_documented_template(kube, user):
    kube.add_namespace("strict")
    kube("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    args = *PODS, "--namespace", "strict", user.script("print(os.getuid(), file=open('uid', 'w'))")
    refusal = user.run(*args, status=1).stderr
    assert "runAsNonRoot" in refusal and "--pod-template" in refusal
    user.run("--pod-template", user.write("pod.yaml", RESTRICTED), *args)
    assert copy(user, "pod-1/work/uid").read_text() == "1000\n"


def test_a_quota_for_half_the_job_fails_the_launch(kube, user):
    kube.add_namespace("small")
    kube("create", "quota", "gpus", "--hard=requests.nvidia.com/gpu=4", "-n", "small")
    kube("wait", "--for=jsonpath={.status.used}", "quota/gpus", "-n", "small")
    assert "exceeded quota: gpus" in user.run(*TWO_PODS, "--namespace", "small", "true", status=1).stderr


@pytest.mark.parametrize("lacking", [", delete", " watch,", "/exec"])
def test_a_missing_right_is_named(kube, user, lacking):
    kube.add_namespace(name := f"no-{lacking.strip(', /')}", ROLE.replace(lacking, ""))
    refusal = user.run(*TWO_PODS, "--namespace", name, "true", status=1).stderr
    assert lacking.strip(", /") in refusal.partition("Ask for the rights")[0] and "Ask for the rights" in refusal


def test_pods_that_run_already_can_be_hosts(kube, user):
    for name in ("one", "two"):
        user.shell("kubectl", "run", name, "--image=lab/python:1")
    try:
        user.shell("kubectl", "wait", "--for=condition=Ready", "--timeout=100s", "pod/one", "pod/two")
        run_in_existing(user, "kubectl exec -i -q {host} --", "one,two")
    finally:
        kube("delete", "pod", "one", "two", "--grace-period=1", "--wait=false")


def test_a_lost_node_is_replaced(kube, user):
    client = user.start(*TWO_PODS, "--max-restarts", "1", "--connect-timeout", "10", user.script(RESUMES))
    client.expect("resumed from 0", 2)
    wait_for(copy(user, "pod-1/work/checkpoint").exists)
    kube.lab("cut", node := kube.pod("pod-1")["spec"]["nodeName"])
    try:
        client.expect(f"its node {node} is lost", timeout=120)
        assert kube.lab.states(node, "job.py") == {"T"}
        assert client.wait() == 0 and client.stdout.count("resumed from 1") == 2, client.stderr
    finally:
        kube.lab("heal", node)
    wait_for(lambda: not kube.lab.states(node, "job.py"), 120)
