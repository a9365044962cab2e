"""Keeping off busy GPUs, picking free ones and waiting for them, with stand-ins on this machine.

Every local test of --wait belongs here: one user's runs share a queue, so they must not run side by side.
"""

import json
import os
import shlex
import sys

import pytest

from tests.gpus import StandIn
from tests.harness import wait_for

SHOW = "print('on', os.environ.get('CUDA_VISIBLE_DEVICES'), os.environ['LOCAL_RANK'], flush=True)"
HOLD = SHOW + "\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.05)"


@pytest.fixture
def gpus(user, tmp_path):
    stand_in = StandIn(tmp_path / "gpus", 4)
    user.env.update(stand_in.env)
    user.script(SHOW, "show.py")
    user.script(HOLD, "hold.py")
    return stand_in


def occupy(gpus, *numbers):
    return [gpus.flag(number, "pids", os.getpid()) for number in numbers]


def test_a_busy_gpu_stops_the_launch_and_its_holder_is_named(user, gpus):
    occupy(gpus, 1)
    done = user.run("show.py", status=1)
    assert not done.stdout and f"GPU 1 is held by pid {os.getpid()} (" in done.stderr
    assert all(option in done.stderr for option in ("--gpus", "--wait", "--share-gpus"))


@pytest.mark.parametrize(
    "words",
    [
        ("--share-gpus", "show.py"),
        ("--backend", "none", "show.py"),
        ("--nproc-per-node", "1", "show.py"),
        ("--exclude", "localhost:1", "show.py"),
        ("--env", "CUDA_VISIBLE_DEVICES=", "show.py"),
        ("--nproc-per-node", "2", "sh", "-c", "CUDA_VISIBLE_DEVICES=2,3 python show.py"),
    ],
    ids=" ".join,
)
def test_a_job_that_may_or_does_not_use_the_busy_gpu_starts(user, gpus, words):
    occupy(gpus, 1)
    assert "on " in user.run(*words).stdout


def test_a_display_and_a_small_idle_process_leave_a_gpu_free(user, gpus):
    occupy(gpus, 1)
    gpus.flag(1, "small")
    gpus.flag(0, "display", os.getpid())
    assert user.run("show.py").stdout.count("on ") == 4


def test_memory_that_is_held_by_nobody_whom_we_can_see_counts(user, gpus):
    gpus.flag(0, "pids")
    assert "a process that we cannot see" in user.run("show.py", status=1).stderr


def test_an_old_driver_that_lacks_the_newest_functions_still_names_the_holder(user, gpus):
    compute, graphics = (f"nvmlDeviceGet{kind}RunningProcesses" for kind in ("Compute", "Graphics"))
    StandIn(gpus.folder, 4, [f"-D{compute}_v3={compute}_v2", f"-D{graphics}_v3=absent"])
    occupy(gpus, 1)
    assert f"GPU 1 is held by pid {os.getpid()} (" in user.run("show.py", status=1).stderr


def test_nothing_is_busy_inside_a_schedulers_allocation(user, gpus):
    occupy(gpus, 1)
    assert user.run("show.py", env={"PBS_JOBID": "7"}).stdout.count("on ") == 4


def test_free_healthy_gpus_are_picked_and_named(user, gpus):
    occupy(gpus, 0)
    gpus.flag(2, "ecc")
    done = user.run("--gpus", "2", "show.py")
    assert done.stdout.count("on 1,3") == 2 and "taking GPUs 1,3 on localhost" in done.stderr


def test_a_launch_on_a_faulty_gpu_warns(user, gpus):
    gpus.flag(2, "ecc")
    assert "WARNING: GPU 2 of localhost" in user.run("show.py").stderr


def test_too_few_free_gpus_are_refused_with_their_holders(user, gpus):
    occupy(gpus, 0, 1)
    assert (
        "2 free for this run, which needs 3 GPUs. localhost: GPUs 0-1 are held"
        in user.run("--gpus", "3", "show.py", status=1).stderr
    )


def test_more_gpus_than_exist_are_not_waited_for(user, gpus):
    assert "the hosts have 4" in user.refused("--gpus", "5", "--wait", "show.py")


@pytest.mark.parametrize("words", ["--share-gpus", "--nnodes 1:2", "--nproc-per-node 3", "--nnodes 3"])
def test_options_that_contradict_gpus_are_refused(user, words):
    assert "--gpus" in user.refused("--gpus", "4", *words.split(), "true")


def test_a_command_that_would_undo_the_pick_is_refused(user):
    done = user.run("--gpus", "1", "env", "CUDA_VISIBLE_DEVICES=0", "true", status=2)
    assert "cannot set CUDA_VISIBLE_DEVICES" in done.stderr


def test_a_rank_on_a_gpu_that_was_not_picked_is_pointed_out(user, gpus):
    stray = gpus.flag(3, "pids")
    script = user.script(f"open({str(stray)!r}, 'w').write(str(os.getpid()))\n{HOLD}")
    user.start("--gpus", "1", script, "go").expect("ranks use GPU 3, which --gpus did not pick")


def test_a_picked_gpu_that_somebody_takes_before_the_start_is_not_started_on(user, gpus):
    intrude = f"echo {os.getpid()} > {shlex.quote(str(gpus.folder))}/$(uname -n).0.pids"
    done = user.run("--gpus", "1", "--setup", intrude, "show.py", status=1)
    assert "GPU 0 is held by pid" in done.stderr and not done.stdout


def test_a_dry_run_has_a_rank_for_each_gpu_asked_for(user, gpus):
    plan = json.loads(user.run("--dry-run", "--json", "--hosts", "a:2,b:2,c:2", "--gpus", "4", "show.py").stdout)
    assert [rank["host"] for rank in plan["ranks"]] == ["a", "a", "b", "b"]


def test_a_translated_torchrun_takes_its_count_from_gpus(user, gpus):
    assert user.run("--gpus", "2", "torchrun", "--standalone", "show.py").stdout.count("on 0,1") == 2


def test_a_claim_keeps_others_off_until_its_run_ends(user, gpus):
    first = user.start("--gpus", "3", "hold.py", "go")
    first.expect("on 0,1,2", 3)
    assert "on 3" in user.run("--gpus", "1", "show.py").stdout
    assert "held by a clusterdash run of" in user.run("show.py", status=1).stderr
    user.write("go", "")
    assert first.wait() == 0 and user.run("show.py").stdout.count("on ") == 4


def test_launches_of_the_same_instant_get_different_gpus(user, gpus):
    clients = [user.start("--gpus", "1", "--wait", "hold.py", "go") for _ in range(4)]
    for client in clients:
        client.expect("] on ")
    assert sorted(client.stdout.split()[2] for client in clients) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("words", [(), ("--gpus", "4"), ("--nnodes", "1:1")], ids=" ".join)
def test_a_waiting_run_says_why_and_starts_once_the_gpus_are_free(user, gpus, words):
    (busy,) = occupy(gpus, 2)
    run = user.run("--wait", "--detach", "--join-timeout", "0.5", *words, "show.py").stdout.strip()
    shown = user.status(run)
    assert shown["state"] == "waiting" and "GPU 2 is held" in shown["waiting_for_gpus"]
    busy.unlink()
    assert user.run("attach", run).stdout.count("on ") == 4


def test_a_waiting_run_keeps_the_code_that_it_was_launched_with(user, gpus):
    (busy,) = occupy(gpus, 2)
    user.run("--sync", "--wait", "--detach", "--gpus", "4", user.script("print('as launched')"))
    user.script("print('edited')")
    busy.unlink()
    assert user.run("attach").stdout.count("as launched") == 4


def test_the_api_gives_a_handle_for_a_run_that_waits(user, gpus):
    occupy(gpus, 2)
    user.shell(sys.executable, "-c", "import clusterdash; clusterdash.launch('true', wait=True).close()")
    assert user.status()["state"] == "stopped"


def test_the_start_after_a_wait_is_told(user, gpus):
    (busy,), told = occupy(gpus, 2), user.cwd / "told"
    user.run("--detach", "--wait", "--notify", "cat >> told", "true")
    busy.unlink()
    wait_for(lambda: told.exists() and "started after waiting" in told.read_text())


def test_a_waiting_run_can_be_stopped(user, gpus):
    occupy(gpus, 2)
    user.run("--wait", "--detach", "--gpus", "4", "show.py")
    user.run("stop")
    assert user.status()["state"] == "stopped"


def test_a_missing_script_is_told_before_the_wait(user, gpus):
    occupy(gpus, 2)
    assert "there is no script" in user.run("--wait", "--detach", "--gpus", "4", "typo.py", status=2).stderr


def test_a_missing_set_up_program_is_told_before_the_wait(user, gpus):
    occupy(gpus, 2)
    done = user.run("--wait", "--detach", "--gpus", "4", "--setup", "uvv sync && . x", "show.py", status=2)
    assert "status 127: uvv: command not found" in done.stderr


def test_the_set_up_line_runs_only_after_the_wait(user, gpus):
    (busy,) = occupy(gpus, 2)
    user.run("--wait", "--detach", "--gpus", "4", "--setup", "mkdir made && true", "show.py")
    assert not (user.cwd / "made").exists()
    busy.unlink()
    assert user.run("attach").stdout.count("on 0,1,2,3") == 4


def test_a_resumed_engine_goes_on_waiting(user, gpus):
    (busy,) = occupy(gpus, 2)
    user.run("--wait", "--detach", "--gpus", "4", "--env", "API_TOKEN=not-in-the-run", "show.py")
    user.kill_engine()
    busy.unlink()
    assert user.run("attach").stdout.count("on 0,1,2,3") == 4


def test_a_small_run_does_not_overtake_an_earlier_large_one(user, gpus):
    (busy,) = occupy(gpus, 2)
    for name, number in (("large", "4"), ("small", "1")):
        user.run("--wait", "--detach", "--gpus", number, "--name", name, "hold.py", name)
    assert "an earlier run of yours" in user.status("small")["waiting_for_gpus"]
    busy.unlink()
    wait_for(lambda: user.status("large")["state"] == "running")
    assert user.status("small")["state"] == "waiting"
    user.write("large", "")
    wait_for(lambda: user.status("small")["state"] == "running")


def test_a_restart_waits_until_the_old_ranks_memory_is_free(user, gpus):
    held = gpus.flag(0, "pids")
    held.unlink()
    script = user.script(f"""
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            open({str(held)!r}, "w").write(str(os.getpid()))
            sys.exit(1)
        print("still held:", os.path.exists({str(held)!r}))
    """)
    client = user.start("--nproc-per-node", "1", "--max-restarts", "1", script)
    client.expect("GPU memory to be freed")
    held.unlink()
    assert client.wait() == 0 and "still held: False" in client.stdout


def test_picked_gpus_are_kept_by_a_resumed_engine(user, gpus):
    user.script(HOLD + "\nsys.exit(os.environ['TORCHELASTIC_RESTART_COUNT'] == '0')")
    (busy,) = occupy(gpus, 0)
    user.run("--detach", "--gpus", "1", "--max-restarts", "1", "job.py", "go")
    user.kill_engine()
    busy.unlink()
    user.write("go", "")
    assert user.run("attach").returncode == 0 and user.log(0, attempt=1) == b"on 1 0\n"


def test_cuda_is_told_to_count_as_nvml_does(user, gpus):
    assert "PCI_BUS_ID" in user.run("printenv", "CUDA_DEVICE_ORDER").stdout


def test_a_gpu_that_is_named_by_the_start_of_its_uuid_is_checked(user, gpus):
    ask = "from pynvml import *; nvmlInit(); print(nvmlDeviceGetUUID(nvmlDeviceGetHandleByIndex(3)))"
    uuid = user.shell(sys.executable, "-c", ask).stdout[:12]
    occupy(gpus, 3)
    assert "GPU 3 is held" in user.run("show.py", env={"CUDA_VISIBLE_DEVICES": uuid}, status=1).stderr


def test_each_rank_gets_a_free_mig_instance_of_its_own(user, gpus):
    gpus.flag(0, "mig")
    gpus.flag(1, "mig")
    occupy(gpus, 2, 3, 101)
    lines = sorted(user.run("--gpus", "3", "show.py").stdout.splitlines())
    assert [line[-5:] for line in lines] == ["100 0", "102 0", "103 0"]


def findings(user, *words, status, **options):
    found = user.json("doctor", "--json", *words, "show.py", status=status, **options)["findings"]
    return [(one["level"], one["text"]) for one in found if one["check"] == "gpus"]


def test_doctor_passes_once_the_bad_gpu_is_excluded(user, gpus):
    gpus.flag(1, "ecc")
    assert ("error", "GPU 1: uncorrected ECC errors") in findings(user, status=1)
    assert findings(user, "--exclude", "localhost:1", status=0) == [("ok", "3 GPUs (Stand-in GPU 80GB) for 3 ranks")]


def test_doctor_counts_mig_instances(user, gpus):
    gpus.flag(0, "mig")
    gpus.flag(1, "mig")
    user.env["STAND_IN_GPUS"] = "2"
    ids = ",".join(line.split()[2] for line in user.run("--gpus", "3", "show.py").stdout.splitlines())
    assert findings(user, "--env", f"CUDA_VISIBLE_DEVICES={ids}", status=0)[0][1].startswith("3 GPUs")


def test_doctor_says_who_has_a_gpu_that_the_job_needs(user, gpus):
    occupy(gpus, 1)
    assert findings(user, status=1)[-1][1].startswith(f"GPU 1 is held by pid {os.getpid()}")


def test_doctor_finds_more_ranks_than_gpus(user, gpus):
    assert findings(user, "--nproc-per-node", "5", status=1) == [("error", "4 GPUs (Stand-in GPU 80GB) for 5 ranks")]


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [("5 --wait", 1, "are 4 that work"), ("4", 1, "are 3 free"), ("4 --wait", 0, "are 3 free")],
)
def test_doctor_says_whether_there_are_enough_to_pick_from(user, gpus, words, status, text):
    occupy(gpus, 0)
    assert text in user.run("doctor", "--gpus", *words.split(), status=status).stdout
