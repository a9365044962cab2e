"""Slurm: inside the user's allocation, in a job that we submit, and from a laptop."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.gpus import StandIn
from tests.harness import CLUSTERDASH, by_rank, wait_for
from tests.lab import Lab
from tests.slurm import allocate, completing, configure, set_kill_wait, start_slurm

TWO = ("--transport", "slurm", "--nnodes", "2", "--nproc-per-node", "1")
SHOW_GPUS = ("sh", "-c", "echo $(hostname):$CUDA_VISIBLE_DEVICES")
SAVES = """
    def say(number, _):
        print("got", signal.Signals(number).name)
        if number == signal.SIGTERM:
            time.sleep(2)
            print("saved")
            sys.exit()
    signal.signal(signal.SIGTERM, say)
    signal.signal(signal.SIGUSR1, say)
    print("ready", os.environ["SLURM_PROCID"], "of", os.environ["SLURM_NTASKS"])
    time.sleep(600)
"""
WAITS = """
    print("ready", os.environ.get("SLURM_RESTART_COUNT", 0), os.environ.get("TOKEN", "")[::-1])
    while not os.path.exists("go"):
        time.sleep(0.05)
"""
ECHOES = """
    print("ready")
    for line in sys.stdin:
        print("heard", line.strip())
"""


@pytest.fixture(scope="class")
def cluster(request):
    with Lab(3) as lab:
        start_slurm(lab, *getattr(request, "param", ()))
        yield lab


@pytest.fixture
def me(cluster):
    """A user on the login node. All jobs are gone after each test."""
    with cluster.login() as user:
        user.env["PATH"] += f":{Path(CLUSTERDASH).parent}"
        yield user
        cluster("run", "scancel", "--user=root")
        wait_for(lambda: not queue(cluster), 60, lambda: queue(cluster))


def queue(lab):
    return lab("run", "squeue", "--noheader")


def ours(lab):
    return [thing for things in lab.leftovers().values() for thing in things if "clusterdash" in thing]


def engines(lab):
    return [thing for thing in ours(lab) if "clusterdash-engine" in thing]


def sbatch(user, *options, line):
    return user.shell("sbatch", "--parsable", "--output=out", *options, f"--wrap={line}").stdout.strip()


def start_with_slow_sbatch(user, *options):
    """It submits the job, and never says so."""
    user.write("slow/sbatch", f'#!/bin/sh\n{shutil.which("sbatch")} "$@"\nexec sleep 600\n')
    (user.cwd / "slow/sbatch").chmod(0o755)
    return user.start(*TWO, "--slurm-arg=--hold", *options, "true", env={"PATH": f"{user.cwd}/slow:{user.env['PATH']}"})


def output_of(lab, user, *options, line):
    job = sbatch(user, *options, line=line)
    wait_for(lambda: not lab("run", "squeue", "--noheader", "--jobs", job), 90, lambda: (user.cwd / "out").read_text())
    return (user.cwd / "out").read_text()


def gpus(output):
    return [lines[0] for _, lines in sorted(by_rank(output).items())] or output


def attach(user, *options, **how):
    """Once a batch script has begun its run."""
    wait_for(lambda: any(b"EngineStarted" in path.read_bytes() for path in user.runs.glob("*/events.jsonl")), 60)
    return user.start("attach", *options, **how)


def begin(user, how, *args, **options):
    """Returns a client that watches the run."""
    if how == "submitted":
        return user.start("--transport", "slurm", "--nproc-per-node", "1", "--slurm-arg=-N2", *args, **options)
    sbatch(user, "-N2", line="exec clusterdash " + " ".join(args))
    return attach(user, **options)


def steer(user, client):
    """A run of ECHOES on two nodes, of which one will do."""
    client.expect("ready", 2)
    client.process.stdin.write(b"hello\n")
    client.process.stdin.flush()
    client.expect("heard hello", 2)
    assert "job.py" in user.run("stacks").stdout
    user.run("scale", "--remove", "node2")
    client.expect("1 rank on node1")


def job_of(user):
    return user.status()["slurm"]["job"]


def start_again(lab, job, *settings):
    """Slurm would hold a requeued job for two minutes. It refuses to start one in the second of its requeue."""
    wait_for(lambda: " PD " in lab("run", "squeue", "--noheader", "--jobs", job), 60)
    lab("run", "scontrol", "update", f"JobId={job}", "StartTime=now+2", *settings)


both_ways = pytest.mark.parametrize("how", ["submitted", "own script"])
ALL, HALF = ["node1:0,1,2,3"] * 4 + ["node2:0,1,2,3"] * 4, ["node1:0,1"] * 2 + ["node2:0,1"] * 2


class TestInsideAnAllocation:
    @pytest.mark.parametrize(
        ("options", "expected"),
        [
            ("--gres=gpu:2", HALF),
            ("--gpus-per-node=2", HALF),
            ("--gpus=8", ALL),
            ("--ntasks-per-node=4 --gpus-per-task=1", ALL),
            ("--gpus=6", ALL[:4] + HALF[2:]),
            ("--ntasks=6 --gpus-per-task=1", ALL[:4] + HALF[2:]),
            ("--exclusive", ALL),
            ("--gres=gpu:2 --cpus-per-gpu=2 --mem-per-gpu=500M", HALF),
            ("--cpus-per-task=2", ["node1:", "node2:"]),
        ],
    )
    def test_each_gpu_gets_a_rank(self, cluster, me, options, expected):
        me.write("show", "echo $(hostname):$CUDA_VISIBLE_DEVICES")
        assert gpus(output_of(cluster, me, "-N2", *options.split(), line="clusterdash sh show")) == expected

    @pytest.mark.parametrize(
        ("choice", "expected"),
        [((), ["node1:2,3"] * 2), (("--exclude", "node1:0"), ["node1:3"]), (("--include", "node1:0"), ["node1:2"])],
    )
    def test_on_a_shared_node_only_the_jobs_gpus_are_used(self, me, choice, expected):
        me.shell("salloc", "--no-shell", "-wnode1", "--gres=gpu:2")
        done = me.shell("salloc", "-wnode1", "--gres=gpu:2", CLUSTERDASH, *choice, *SHOW_GPUS)
        assert gpus(done.stdout) == expected

    def test_more_nodes_than_the_job_has_are_refused(self, me):
        assert "Ask Slurm for more" in me.shell("salloc", "-N2", CLUSTERDASH, "--nnodes", "3", "true", status=2).stderr

    def test_the_doctor_needs_an_allocation(self, me):
        assert "only inside an allocation" in me.refused("doctor", "--transport", "slurm", "--nnodes", "2")

    def test_a_job_with_no_gpus_takes_none(self, me):
        cards = StandIn(me.cwd / "cards", 4)
        assert gpus(me.shell("salloc", CLUSTERDASH, *SHOW_GPUS, env=cards.env).stdout) == ["node1:"]

    @pytest.mark.parametrize(
        ("asked", "choice"), [("gpu:2", "--env=CUDA_VISIBLE_DEVICES=0"), ("none", "--include=node1:0")]
    )
    def test_another_jobs_gpu_is_refused(self, me, asked, choice):
        me.shell("salloc", "--no-shell", "-wnode1", "--gres=gpu:2")
        done = me.shell("salloc", "-wnode1", f"--gres={asked}", CLUSTERDASH, choice, *SHOW_GPUS, status=2)
        assert "the job's" in done.stderr and not done.stdout

    def test_ranks_get_the_jobs_own_variables(self, cluster, me):
        line = "clusterdash sh -c 'echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_JOB_NUM_NODES $SLURM_NTASKS'"
        assert gpus(output_of(cluster, me, "-N2", "-c3", "-Jmine", line=line)) == ["mine 3 2 2"] * 2

    def test_pytorchs_tutorial_line_runs_without_srun(self, cluster, me):
        meeting = "--rdzv_id 7 --rdzv_backend c10d --rdzv_endpoint 10.77.1.1:29500"
        line = f"clusterdash torchrun --nnodes 2 --nproc_per_node 1 {meeting} {me.program('gloo_sum.py')}"
        assert output_of(cluster, me, "-N2", "--gpus-per-task=1", "-n2", line=line).count("sum=3") == 2

    def test_a_launch_from_an_interactive_step_uses_all_nodes(self, me):
        me.command = ["srun", "-N2", "--gres=gpu:1", "--pty", "bash", "--norc"]
        terminal = me.terminal()
        terminal.expect("bash-")
        terminal.type("clusterdash --no-tui sh -c 'echo $(hostname):$CUDA_VISIBLE_DEVICES'\n")
        terminal.expect("[1] node2:0")
        terminal.expect("succeeded")
        terminal.type("exit\n")

    def test_a_batch_scripts_ranks_see_the_end_of_their_input(self, cluster, me):
        sbatch(me, "-N2", line="exec clusterdash " + me.script("sys.stdin.read()" + textwrap.dedent(WAITS)))
        viewer = attach(me, stdin=subprocess.PIPE)
        viewer.expect("ready", 2)
        viewer.process.stdin.write(b"too late\n")
        viewer.process.stdin.flush()
        viewer.expect("launch with --stdin all")

    def test_under_a_plain_srun_the_launch_is_refused(self, me):
        assert "Leave srun out" in me.shell("srun", "-N2", CLUSTERDASH, "true", status=2).stderr

    def documented(self, user, script):
        page = (Path(__file__).parents[2] / "docs/slurm.md").read_text()
        user.write("job.sbatch", re.search(r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", page, re.DOTALL)[1])
        user.script(script, "train.py")
        job, viewer = user.shell("sbatch", "--parsable", "job.sbatch").stdout.strip(), attach(user)
        viewer.expect("ready", 2)
        return job, viewer

    def test_the_documented_script_passes_signals_on(self, cluster, me):
        job, viewer = self.documented(me, SAVES)
        viewer.expect("ready 1 of 2")
        for times, flags in ((2, ["--batch"]), (4, [])):
            me.shell("scancel", "--signal=USR1", *flags, job)
            viewer.expect("got SIGUSR1", times)
        me.shell("scancel", job)
        assert viewer.wait() == 1 and viewer.stdout.count("saved") == viewer.stdout.count("got SIGTERM") == 2
        wait_for(lambda: not ours(cluster), 10, lambda: ours(cluster))

    def test_the_documented_script_spares_ranks_with_no_handler(self, me):
        job, viewer = self.documented(me, WAITS)
        me.shell("scancel", "--signal=USR1", "--batch", job)
        viewer.expect("SIGUSR1 was not passed on", 2)
        me.write("go", "")
        assert viewer.wait() == 0 and me.status()["round"] == 0


@pytest.mark.parametrize("cluster", [["a100"]], indirect=True)
class TestGpusWithAType:
    @pytest.mark.parametrize("option", ["--gres=gpu:a100:2", "--gres=gpu:2", "--gpus-per-node=a100:2"])
    def test_each_gets_a_rank(self, me, option):
        assert gpus(me.shell("salloc", "-N2", option, CLUSTERDASH, *SHOW_GPUS).stdout) == HALF

    def test_a_submitted_job_takes_all_of_a_nodes_by_default(self, me):
        assert gpus(me.run("--transport", "slurm", *SHOW_GPUS).stdout) == ALL[:4]


class TestSubmitting:
    @pytest.mark.parametrize(
        "options",
        [
            "--nnodes 2 --nproc-per-node 2",
            "--nnodes 2 --nproc-per-node 2 --slurm-arg=--gpus-per-task=1",
            "--gpus 4 --nproc-per-node 2",
            "--slurm-arg=--nodes=2 --slurm-arg --gres=gpu:2",
            "torchrun --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint far:1 --no-python",
        ],
    )
    def test_each_rank_gets_a_gpu(self, me, options):
        assert gpus(me.run("--transport", "slurm", *options.split(), *SHOW_GPUS).stdout) == HALF

    def test_each_default_rank_gets_a_cpu(self, me):
        done = me.run("--transport", "slurm", "sh", "-c", "scontrol show job $SLURM_JOB_ID")
        assert "NumCPUs=4 " in done.stdout

    def test_a_node_outside_the_job_cannot_be_added(self, me):
        me.start("--transport", "slurm", "--nnodes", "1:2", "--nproc-per-node", "1", me.script(WAITS)).expect("ready")
        assert "so node3 cannot be added" in me.refused("scale", "--add", "node3")

    def test_after_scancel_the_status_says_why_and_calls_no_spare_dead(self, cluster, me):
        client = me.start("--transport", "slurm", "--nnodes", "1:1", "--slurm-arg=--nodes=2", me.script(WAITS))
        wait_for(lambda: "ready" in client.stdout and me.status()["spares"])
        cluster("run", "scancel", job_of(me))
        client.wait()
        assert "Slurm job" in (status := me.run("status").stdout) and "dead" not in status

    def test_a_failure_has_its_verdict_after_a_restart(self, cluster, me):
        script = me.script("if RANK: raise ValueError('bad batch')\ntime.sleep(600)")
        done = me.run(*TWO, "--max-restarts", "1", script, status=1)
        status = me.status()
        assert "ValueError: bad batch" in done.stderr and (status["restarts"], status["verdict"]["rank"]) == (1, 1)
        wait_for(lambda: "JobState=FAILED" in cluster("run", "scontrol", "show", "job", status["slurm"]["job"]))

    def test_slurms_refusal_is_told_and_leaves_no_run(self, me):
        assert "partition" in me.refused(*TWO, "--slurm-arg", "-p absent", "true")
        assert not list(me.runs.iterdir())

    def test_a_stray_word_is_not_submitted_as_a_script(self, cluster, me):
        me.write("other.sh", "#!/bin/sh\nsleep 600\n")
        assert "Slurm refused" in me.refused("--slurm-arg", "other.sh", "true") and not queue(cluster)

    def test_a_run_directory_that_slurm_cannot_spell_is_refused(self, me):
        assert "backslash" in me.refused(*TWO, "--log-dir", "a\\b", "true")

    def test_a_mistyped_script_does_not_wait_in_the_queue(self, me):
        assert "no script absent.py" in me.refused(*TWO, "--slurm-arg=--hold", "absent.py")

    @pytest.mark.parametrize("theirs", [(), ("--slurm-arg=-o out -e err -J other -D / --comment=mine",)])
    def test_ctrl_c_while_sbatch_runs_leaves_no_job(self, cluster, me, theirs):
        client = start_with_slow_sbatch(me, *theirs)
        wait_for(lambda: queue(cluster))
        client.signal(signal.SIGINT)
        assert client.wait() == 130 and not queue(cluster) and not list(me.runs.iterdir())

    def test_ctrl_c_while_sbatch_runs_spares_a_job_just_like_ours(self, cluster, me):
        client = start_with_slow_sbatch(me, "--slurm-arg=--output=out")
        wait_for(lambda: queue(cluster))
        me.run("--detach", *TWO, "--slurm-arg=--hold", "--slurm-arg=--output=out", "true")
        client.signal(signal.SIGINT)
        assert client.wait() == 130
        assert cluster("run", "squeue", "--noheader", "--format=%A").split() == [me.status()["slurm"]["job"]]

    def test_the_api_submits_a_program(self, me):
        call = f"clusterdash.run({SHOW_GPUS}, transport='slurm', nnodes=2, nproc_per_node=2, slurm_arg=['-t 5'])"
        assert sorted(me.shell(sys.executable, "-c", f"import clusterdash; {call}").stdout.split()) == HALF

    def test_a_job_of_the_api_ends_with_a_caller_that_is_killed(self, cluster, me):
        code = "import clusterdash, os; clusterdash.launch('true', slurm_arg='--hold'); os.kill(os.getpid(), 9)"
        me.shell(sys.executable, "-c", code, status=None)
        wait_for(lambda: not queue(cluster))
        assert me.status()["state"] == "stopped"

    def test_a_pending_job_shows_its_reason_and_expected_start(self, me):
        me.run("--detach", *TWO, "--slurm-arg=--begin=now+1hour", "true")
        wait_for(lambda: me.status()["slurm"]["expected_start"], 60)
        assert re.search(r"job \d+ is pending \(BeginTime\), and is expected to start", me.run("status").stdout)
        assert re.search(r"pending .*Slurm job \d+ \(BeginTime\)", me.run("ls").stdout)

    def test_a_job_with_too_many_nodes_is_told_that_it_waits_in_vain(self, me):
        client = me.start("--transport", "slurm", "--nnodes", "9", "true")
        client.expect("Waiting will not help. To cancel it: clusterdash stop")
        assert re.search(r"is pending \(Partition(NodeLimit|Config)\)", client.stderr), client.stderr

    def test_a_job_that_never_started_points_to_the_users_own_output(self, me):
        said = me.run(*TWO, "--slurm-arg=--output=absent/%j.log", "true", status=1).stderr
        assert f"See absent/{job_of(me)}.log" in said and "slurm.out" not in said

    def test_stop_cancels_a_pending_job(self, cluster, me):
        me.run("--detach", *TWO, "--slurm-arg", "--hold", "true")
        me.run("stop")
        assert me.status()["state"] == "stopped" and not queue(cluster)

    def test_ctrl_c_cancels_a_pending_job(self, cluster, me):
        client = me.start(*TWO, "--slurm-arg", "--hold", "true")
        client.expect("is pending")
        client.signal(signal.SIGINT)
        assert client.wait() == 130 and not queue(cluster)

    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
    def test_the_job_outlasts_a_logout(self, cluster, me, number):
        client = me.start(*TWO, "--slurm-arg=--hold", me.script(WAITS))
        client.expect("is pending")
        os.killpg(client.process.pid, number)
        client.wait()
        cluster("run", "scontrol", "release", job_of(me))
        me.write("go", "")
        assert me.run("attach").stdout.count("ready") == 2

    def test_the_dashboard_says_what_a_pending_job_waits_for(self, cluster, me):
        terminal = me.terminal(*TWO, "--slurm-arg=--hold", "true")
        terminal.expect("is pending (JobHeld")
        assert "Slurm has not picked them yet" in terminal.text and "waiting for the hosts" not in terminal.text

    def test_the_job_outlasts_the_dashboard(self, cluster, me):
        terminal = me.terminal(*TWO, "--slurm-arg=--hold", "true")
        terminal.expect("JobHeld")
        terminal.process.terminate()
        assert terminal.wait() == 0 and me.status()["state"] == "pending"

    def test_the_code_is_sent_as_it_was_at_the_launch(self, cluster, me):
        client = me.start(*TWO, "--sync", "--slurm-arg=--hold", me.script("print('as launched')"))
        client.expect("is pending")
        me.script("print('edited')")
        cluster("run", "scontrol", "release", job_of(me))
        assert client.wait() == 0 and client.stdout.count("as launched") == 2

    def test_a_run_directory_that_the_nodes_do_not_see_is_named(self, me, tmp_path):
        assert "--log-dir" in me.run(*TWO, "--log-dir", str(tmp_path), "true", status=1).stderr

    def test_secrets_reach_only_the_ranks(self, cluster, me):
        secret = os.urandom(8).hex()
        client = me.start(*TWO, "--env", "TOKEN", me.script(WAITS), env={"TOKEN": secret})
        client.expect(secret[::-1], 2)
        job = job_of(me)
        shown = [cluster("run", "scontrol", *ask) for ask in (("write", "batch_script", job, "-"), ("show", "job"))]
        shown += [line for host in cluster.hosts for line in cluster.processes(host).values()]
        shown += [path.read_text(errors="replace") for path in me.runs.rglob("*") if path.is_file()]
        assert secret not in "".join(shown)

    def test_an_engine_that_dies_is_replaced(self, cluster, me):
        client = me.start(*TWO, me.script(WAITS))
        client.expect("ready", 2)
        cluster("on", "node1", "kill", "-9", str(me.events("EngineStarted")[0]["pid"]))
        client.expect("a new one takes over")
        me.write("go", "")
        assert client.wait() == 0


class TestFromTheLoginNode:
    @both_ways
    def test_stdin_stacks_scale_and_stop(self, cluster, me, how):
        client = begin(me, how, "--nnodes", "1:2", "--stdin", "all", me.script(ECHOES), stdin=subprocess.PIPE)
        steer(me, client)
        me.run("stop")
        assert client.wait() == 1 and me.status()["state"] == "stopped"
        wait_for(lambda: not queue(cluster) and not ours(cluster), 30, lambda: ours(cluster))

    @both_ways
    def test_a_requeued_job_goes_on_as_the_same_run_on_other_nodes(self, cluster, me, how):
        client = begin(me, how, "--nnodes", "2", me.script(WAITS))
        client.expect("ready 0", 2)
        cluster("run", "scontrol", "requeue", job := job_of(me))
        wait_for(lambda: me.status()["state"] == "pending")
        start_again(cluster, job, "ExcNodeList=node1")
        client.expect("ready 1", 2)
        me.write("go", "")
        assert client.wait() == 0
        (run,) = me.json("ls", "--json")
        assert (run["hosts"], run["round"], run["restarts"], run["slurm"]["requeues"]) == (["node2", "node3"], 1, 0, 1)

    def test_a_script_may_requeue_its_job_after_the_run_has_ended(self, cluster, me):
        line = "clusterdash sh -c 'test -n \"$SLURM_RESTART_COUNT\"' || scontrol requeue $SLURM_JOB_ID"
        job = sbatch(me, line=line)
        wait_for(lambda: "Restarts=1" in cluster("run", "scontrol", "show", "job", job), 60)
        start_again(cluster, job)
        wait_for(lambda: not queue(cluster), 60)
        assert [(run["state"], run["round"]) for run in me.json("ls", "--json")] == [("succeeded", 1)]

    def test_a_new_launch_of_a_requeued_script_spares_a_run_that_succeeded(self, cluster, me):
        first = "clusterdash echo 1; clusterdash echo 2; scontrol requeue $SLURM_JOB_ID"
        job = sbatch(me, line=f'if test -n "$SLURM_RESTART_COUNT"; then clusterdash echo 3; else {first}; fi')
        wait_for(lambda: "Restarts=1" in cluster("run", "scontrol", "show", "job", job), 60)
        start_again(cluster, job)
        wait_for(lambda: not queue(cluster), 60)
        assert [(run["state"], run["round"]) for run in me.json("ls", "--json")] == [("succeeded", 0)] * 3

    def test_a_job_that_is_cancelled_while_pending_is_stopped(self, cluster, me):
        me.run("--detach", *TWO, "--slurm-arg=--hold", "true")
        cluster("run", "scancel", job_of(me))
        assert [run["state"] for run in me.json("ls", "--json")] == ["stopped"]

    def test_a_rank_that_outlasts_killwait_leaves_the_run_stopped(self, cluster, me, request):
        request.addfinalizer(lambda: set_kill_wait(cluster, 10))
        set_kill_wait(cluster, 2)
        client = begin(
            me, "own script", me.script("signal.signal(15, signal.SIG_IGN)\nprint('ready')\ntime.sleep(600)")
        )
        client.expect("ready", 2)
        with completing(cluster):
            cluster("run", "scancel", job := job_of(me))
            wait_for(lambda: f"{job}.0" not in (steps := cluster("run", "squeue", "-s")) and f"{job}.1" not in steps)
            wait_for(lambda: not any(engines(cluster)))
            assert me.status()["state"] == "stopped" and client.wait() == 1

    @both_ways
    def test_a_job_that_is_killed_outright_is_not_shown_as_live(self, cluster, me, how):
        begin(me, how, "--nnodes", "2", me.script(WAITS)).expect("ready", 2)
        job, engine = job_of(me), str(me.events("EngineStarted")[0]["pid"])
        cluster("on", "node1", "kill", "-STOP", engine)  # so that it has no last word
        with completing(cluster):
            cluster("run", "scancel", "--signal=KILL", "--full", job)
            wait_for(lambda: " CG " in queue(cluster))
            status = me.status()
        cluster("on", "node1", "kill", "-KILL", engine, check=False)
        assert status["state"] in ("stopped", "failed") and "running" not in [one["state"] for one in status["ranks"]]

    def test_an_allocation_that_ended_with_its_engine_is_not_shown_as_live(self, cluster, me):
        client = me.start(me.script(WAITS), before=["salloc", "-N2"])
        client.expect("ready", 2)
        job, engine = job_of(me), me.events("EngineStarted")[0]["pid"]
        os.kill(engine, signal.SIGSTOP)
        os.killpg(client.process.pid, signal.SIGKILL)
        os.kill(engine, signal.SIGKILL)
        cluster("run", "scancel", job)
        wait_for(lambda: not queue(cluster), 60)
        assert me.status()["state"] == "stopped"

    def test_the_time_limit_stops_the_run(self, cluster, me):
        client = me.start(*TWO, me.script(SAVES))
        client.expect("ready", 2)
        cluster("run", "scontrol", "update", f"JobId={job_of(me)}", "EndTime=now+1")
        assert client.wait(120) == 1 and "reached its time limit" in client.stderr and client.stdout.count("saved") == 2


class TestWhenSlurmTakesNodesBack:
    @pytest.mark.parametrize(("how", "grace"), [("own script", 0), ("submitted", 0), ("submitted", 2)])
    def test_a_preempted_job_goes_on_as_the_same_run(self, cluster, me, how, grace):
        if "PreemptType" not in (cluster.directory / "slurm/slurm.conf").read_text():
            urgent = "PartitionName=urgent Nodes=ALL PriorityTier=9"
            configure(cluster, "PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE", urgent)
        if grace:  # Slurm comes back to a job that has a grace time only after KillWait and ten seconds more
            set_kill_wait(cluster, 1)
        cluster("run", "scontrol", "update", "PartitionName=all", f"GraceTime={grace}")
        client = begin(me, how, "--nnodes", "2", me.script(WAITS))
        client.expect("ready 0", 2)
        me.shell("sbatch", "-N3", "--exclusive", "--partition=urgent", "--wrap=true")
        start_again(cluster, job_of(me))
        client.expect("ready 1", 2)
        me.write("go", "")
        assert client.wait() == 0 and len(me.json("ls", "--json")) == 1

    def test_the_loss_of_the_engines_node_fails_a_job_that_is_not_requeued(self, cluster, me):
        client = me.start(*TWO, "--slurm-arg=--no-requeue", me.script(WAITS))
        client.expect("ready", 2)
        cluster("crash", "node1")
        cluster("run", "scontrol", "update", "NodeName=node1", "State=DOWN", "Reason=test")
        assert client.wait() == 1 and "lost a node" in client.stderr


def test_a_laptop_with_no_slurm_launches_and_steers_through_the_login_node(lab, user, tmp_path):
    start_slurm(lab)
    (lab.home("head") / ".ssh/unused").rename(lab.home("head") / ".ssh/id_ed25519")
    lab.forget_keys()
    lab("run", "scontrol", "update", "NodeName=node4", "State=DRAIN", "Reason=login")
    (lab.home("node4") / ".profile").write_text(f"export SLURM_CONF={lab.directory}/slurm/slurm.conf\n")
    for host in lab.hosts[:3]:
        lab.firewall(host, "tcp dport 22 reject")
    (tmp_path / "ssh").symlink_to(shutil.which("ssh"))
    user.command = ["env", f"PATH={tmp_path}", CLUSTERDASH]
    launch = ("--via", "node4", "--python", "/usr/bin/python3", "--transport", "slurm", "--nproc-per-node", "1")
    client = user.start(
        *launch, "--nnodes", "1:2", "--slurm-arg=-N2 --hold", user.script(ECHOES), stdin=subprocess.PIPE
    )
    client.expect("is pending (JobHeld")
    lab("run", "scontrol", "release", job_of(user))
    steer(user, client)
    user.run("stop", "--via", "node4", "--log-dir", "another-laptop")
    assert client.wait() == 1
    user.run("--detach", *launch, "--slurm-arg=--hold", "true")
    lab("run", "scancel", job_of(user))
    assert user.status()["state"] == "stopped"
    assert "partition" in user.run(*launch, "--slurm-arg=-pabsent", "true", status=None).stderr
    wait_for(lambda: not queue(lab) and not ours(lab), 30, lambda: ours(lab))


@pytest.mark.parametrize("flags", [(), ("--signal=KILL",)])
def test_a_cancelled_allocation_ends_the_run_instead_of_restarting_it(lab, user, flags):
    allocate(lab, user)
    client = user.start("--max-restarts", "2", user.script(SAVES.replace("sys.exit()", "sys.exit(143)")))
    client.expect("ready", 2)
    user.shell("scancel", *flags, user.env["SLURM_JOB_ID"])
    assert client.wait() != 0 and client.stdout.count("ready") == 2
    assert flags or (user.status()["state"], client.stdout.count("saved")) == ("stopped", 2)


def test_restarts_and_spares_inside_an_allocation(lab, user):
    allocate(lab, user, 3)
    client = user.start("--nnodes", "2:2", "--heartbeat-timeout", "2", user.program("pulse.py"))
    client.expect("spares: node3")
    client.expect("beat", client.stdout.count("beat") + 6)
    lab("crash", "node2")
    client.expect("up on node3")
    user.write("go", "")
    assert client.wait() == 0
