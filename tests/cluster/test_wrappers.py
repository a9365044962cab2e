"""Commands with a real launcher inside become one job."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.harness import wait_for
from tests.lab import FRAMEWORK_PYTHON

TWO = "--hosts", "node1,node2"


def places(output):
    """What each rank of place.py said, by its label."""
    return [(int(rank), json.loads(seen)) for rank, seen in re.findall(r"(?m)^\[(\d+)\] +place (.*)$", output)]


def assert_one_job(output, hosts=("node1", "node1", "node2", "node2")):
    found = sorted(places(output), key=lambda pair: pair[0])
    assert [(label, one["env"]["RANK"], one["host"]) for label, one in found] == [
        (rank, str(rank), host) for rank, host in enumerate(hosts)
    ]
    shared = {tuple(one["env"][name] for name in ("WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")) for _, one in found}
    assert len(shared) == 1 and shared.pop()[0] == str(len(hosts))
    return [one for _, one in found]


def script(user, text):
    user.program("place.py")
    return "bash", user.write("train.sh", text)


def notes(user, name="notes"):
    return sorted((user.cwd / name).read_text().splitlines())


@pytest.fixture(scope="class")
def ordinary(class_user):
    command = script(
        class_user,
        """
        set -e
        echo "prepared $(hostname)" | tee -a notes
        mkdir -p sub && cd sub
        export LR=0.1 PYTHONPATH=/own:$PYTHONPATH
        torchrun --standalone --nproc_per_node=2 ../place.py "$@" '${local_rank}' 2>&1 | tee "$(hostname).log"
        echo "cleaned $(hostname)" | tee -a ../notes
        """,
    )
    return class_user.run("--hosts", "node1:2,node2:2", *command, "two words")


class TestAShellScript:
    def test_its_ranks_form_one_job(self, ordinary):
        assert_one_job(ordinary.stdout)

    def test_it_prepares_and_cleans_up_once_a_host(self, ordinary, class_user):
        assert notes(class_user) == ["cleaned node1", "cleaned node2", "prepared node1", "prepared node2"]

    def test_ranks_get_the_launchers_arguments_and_directory(self, ordinary, class_user):
        last = assert_one_job(ordinary.stdout)[3]
        assert (last["argv"], last["cwd"]) == (["two words", "1"], str(class_user.cwd / "sub"))

    def test_ranks_get_its_variables_and_none_of_our_hooks(self, ordinary):
        env = assert_one_job(ordinary.stdout)[3]["env"]
        assert (env["LR"], env["PYTHONPATH"]) == ("0.1", "/own") and "/site/" not in json.dumps(env)

    def test_its_own_output_is_shown_by_host(self, ordinary):
        assert "[node2] prepared node2\n" in ordinary.stdout and "[node2] cleaned node2\n" in ordinary.stdout

    def test_its_own_output_is_kept(self, ordinary, class_user):
        assert "cleaned node2" in Path(class_user.status()["directory"], "attempt-0/host-1/stdout.log").read_text()

    def test_a_tee_gets_the_ranks_output_and_does_not_double_it(self, ordinary, class_user):
        assert (class_user.cwd / "sub/node2.log").read_text().count("place {") == 2
        assert ordinary.stdout.count("place {") == 4

    def test_one_line_says_what_was_overridden(self, ordinary):
        assert re.search(r"torchrun: 4 ranks on node\[1-2\].* Its own number of hosts \(1\)", ordinary.stderr)

    def test_status_and_logs_know_its_ranks(self, ordinary, class_user):
        assert class_user.status()["world_size"] == 4 and b"place {" in class_user.log(3)

    def test_doctor_says_how_it_will_run(self, ordinary, class_user):
        said = class_user.run("doctor", *TWO, "bash", "train.sh").stdout
        assert "runs once per host, and the ranks of its torchrun (train.sh, line 6)" in said

    def test_nothing_is_left(self, ordinary, class_lab):
        assert not class_lab.leftovers()


TOOL = """
import os, subprocess
open("notes", "a").write(os.uname().nodename + "\\n")
subprocess.run(["torch" + "run", "--nproc-per-node", "2", "place.py"], env=os.environ.copy(), check=True)
"""
SHAPES = {
    "module": "python -m torch.distributed.run --nproc_per_node 2 place.py",
    "uv": "uv run --offline --no-project torchrun --nproc_per_node 2 place.py",
    "node variables": "torchrun --nnodes $NNODES --node_rank $NODE_RANK --master_addr $MASTER_ADDR "
    "--master_port $MASTER_PORT --nproc_per_node 2 place.py",
    "kubeflow": "set -u; torchrun --nnodes $WORLD_SIZE --node_rank $RANK --nproc_per_node 2 place.py",
    "a fixed rendezvous": "PYTHONPATH=. torchrun --nnodes 8 --rdzv_backend c10d --rdzv_endpoint head:1 "
    "--nproc_per_node 2 place.py",
    "lost hooks": f"export PYTHONPATH=.; exec {FRAMEWORK_PYTHON} -m torch.distributed.run --nproc_per_node 2 place.py",
    "beside a daemon": "tail -f /dev/null deepspeed 2>&- & torchrun --nproc_per_node 2 place.py",
    "in the background": "nohup torchrun --nproc_per_node 2 place.py &",
    "deepspeed": "deepspeed --num_gpus 2 place.py",
    "accelerate on GPUs": "accelerate launch --multi_gpu --num_processes 2 place.py",
}


class TestShapes:
    @pytest.mark.parametrize("shape", SHAPES)
    def test_it_is_one_job(self, class_user, shape):
        assert_one_job(class_user.run(*TWO, *script(class_user, SHAPES[shape])).stdout)

    def test_the_old_module_passes_its_local_rank(self, class_user):
        command = "python", "-m", "torch.distributed.launch", "--nproc_per_node=2", class_user.program("place.py")
        assert assert_one_job(class_user.run(*TWO, *command).stdout)[3]["argv"] == ["--local-rank=1"]

    def test_our_count_wins(self, class_user):
        done = class_user.run(*TWO, "--nproc-per-node", "1", *script(class_user, SHAPES["module"]))
        assert assert_one_job(done.stdout, ["node1", "node2"]) and "ranks per host (2)" in done.stderr

    @pytest.mark.parametrize("slots", ["", ":2"])
    def test_a_launcher_that_reading_missed_is_found_as_it_runs(self, class_user, slots):
        class_user.program("place.py")
        done = class_user.run("--hosts", f"node1{slots},node2{slots}", class_user.write("tool.py", TOOL))
        assert_one_job(done.stdout)

    def test_a_tool_that_overwrites_the_python_path_is_found_too(self, class_user):
        class_user.program("place.py")
        tool = class_user.write("tool.py", "import os; os.system('PYTHONPATH=. torch' 'run'.strip() + ' place.py')")
        assert_one_job(class_user.run(*TWO, tool).stdout, ["node1", "node2"])

    def test_piped_input_reaches_the_ranks(self, class_user):
        command = script(class_user, "torchrun --no-python cat")
        assert sorted(class_user.run(*TWO, *command, input="hi\n").stdout.splitlines()) == ["[0] hi", "[1] hi"]

    def test_a_plain_wrapper_runs_once_a_rank(self, class_user):
        command = script(class_user, "# not torchrun\necho 'torchrun is not used'; python place.py")
        assert_one_job(class_user.run("--hosts", "node1:2,node2:2", *command).stdout)

    def test_with_a_launcher_on_each_host_it_is_one_job(self, class_user):
        command, clients = script(class_user, SHAPES["module"]), []
        for rank, host in enumerate(("node1", "node2")):
            static = "--nnodes", "2", "--node-rank", str(rank), "--master-addr", "node1"
            clients.append(class_user.start(*static, *command, on=host))
        assert [client.wait(90) for client in clients] == [0, 0]
        assert_one_job("".join(client.stdout for client in clients))


CONFIG = "compute_environment: LOCAL_MACHINE\nnum_machines: 2\nnum_processes: 4\nmain_process_ip: 192.0.2.1\n"
CONFIGS = {
    "FSDP": ("distributed_type: FSDP\nfsdp_config: {fsdp_version: 2}", "FSDP_VERSION", "2"),
    "DeepSpeed": (
        "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 2}",
        "ACCELERATE_DEEPSPEED_ZERO_STAGE",
        "2",
    ),
    "CPU": ("distributed_type: MULTI_CPU\nuse_cpu: true\nmixed_precision: bf16", "ACCELERATE_MIXED_PRECISION", "bf16"),
}


class TestAccelerate:
    @pytest.mark.parametrize("kind", CONFIGS)
    def test_a_config_file_for_two_machines_applies(self, class_user, kind):
        text, name, value = CONFIGS[kind]
        config = "--config_file", class_user.write("config.yaml", CONFIG + text)
        done = class_user.run(*TWO, "accelerate", "launch", *config, class_user.program("place.py"))
        assert {one["env"][name] for one in assert_one_job(done.stdout)} == {value}


class TestEndings:
    def test_a_failed_rank_is_named_and_the_script_cleans_up(self, class_user):
        command = script(class_user, "FAIL=3 WAIT_FOR=no torchrun --nproc_per_node 2 place.py; echo status $?")
        done = class_user.run(*TWO, *command, status=1)
        assert "rank 3 on node2 exited with status 1" in done.stderr and "ValueError: bad batch" in done.stderr
        assert "[node1] status 1" in done.stdout

    def test_the_scripts_own_failure_is_explained(self, class_user):
        text = "if [ $(hostname) = node2 ]; then echo no data >&2; exit 7; fi; sleep 60; torchrun place.py"
        done = class_user.run(*TWO, *script(class_user, text), status=7)
        assert "the command on node2 exited with status 7\n    no data" in done.stderr

    def test_a_stop_gives_ranks_their_grace_and_then_runs_the_trap(self, class_user, class_lab):
        command = script(class_user, "trap 'echo trapped' EXIT; WAIT_FOR=no torchrun --nproc_per_node 2 place.py")
        client = class_user.start(*TWO, *command)
        client.expect("place {", 4)
        assert "ranks 0-3" in class_user.run("stacks").stdout
        client.signal(signal.SIGTERM)
        assert client.wait() == 1 and not class_lab.leftovers()
        assert client.stdout.count("saving") == 4 and client.stdout.count("trapped") == 2

    def test_hosts_that_do_not_all_reach_the_launcher_are_stopped(self, class_user):
        command = script(class_user, "[ $(hostname) = node2 ] || torchrun place.py")
        done = class_user.run(*TWO, *command, status=2)
        assert "node2" in done.stderr and "place {" not in done.stdout

    def test_a_launcher_that_escapes_us_is_no_success(self, class_user):
        command = script(class_user, "env -i PATH=/usr/bin:/bin torchrun place.py 2>/dev/null; true")
        assert "ended without calling torchrun" in class_user.run(*TWO, *command, status=2).stderr

    def test_copies_that_give_their_launcher_different_arguments_are_stopped(self, class_user):
        command = script(class_user, "$(echo torch)run place.py shard-$RANK")
        assert "different arguments" in class_user.run("--hosts", "node1:2", *command, status=2).stderr

    def test_an_inner_mpirun_is_refused_before_anything_runs(self, class_user):
        said = class_user.refused(*TWO, *script(class_user, "echo ran\nmpirun -np 2 python place.py"))
        assert "train.sh, line 2 starts ranks with mpirun" in said and "clusterdash mpirun" in said

    def test_a_hidden_mpirun_is_stopped_before_it_trains(self, class_user):
        text = "$(echo mpi)run --allow-run-as-root --oversubscribe -np 2 python place.py"
        done = class_user.run(*TWO, *script(class_user, text), status=2)
        assert "it starts ranks with mpirun" in done.stderr and "place {" not in done.stdout


STAGES = """
    set -e
    echo prepared $(hostname) >> notes
    torchrun --nproc_per_node 1 place.py first
    WAIT_FOR=go torchrun --nproc_per_node 2 --max-restarts 2 place.py second
    echo cleaned $(hostname) >> notes
"""


def in_stage(client, name):
    return "\n".join(line for line in client.stdout.splitlines() if f'["{name}"]' in line)


def test_stages_run_in_turn_and_a_restart_repeats_only_the_ranks(user, lab):
    client = user.start(*TWO, *script(user, STAGES))
    client.expect('["second"]', 4)
    assert_one_job(in_stage(client, "first"), ["node1", "node2"])
    assert_one_job(in_stage(client, "second"))
    lab("on", "node2", "kill", "-9", str(user.status()["ranks"][3]["pid"]))
    client.expect('["second"]', 8)
    user.write("go", "")
    assert client.wait() == 0 and client.stdout.count('["first"]') == 2
    assert notes(user) == ["cleaned node1", "cleaned node2", "prepared node1", "prepared node2"]


def test_a_spare_prepares_while_the_others_wait_in_their_launcher(user, lab):
    text = STAGES.replace("torchrun --nproc_per_node 1 place.py first", "")
    client = user.start("--hosts", "node[1-3]", "--nnodes", "2:2", *script(user, text))
    client.expect('["second"]', 4)
    lab("crash", "node2")
    client.expect('["second"]', 8)
    user.write("go", "")
    assert client.wait() == 0
    assert notes(user) == ["cleaned node1", "cleaned node3", "prepared node1", "prepared node2", "prepared node3"]


def test_a_spare_in_a_later_stage_trains_whichever_calls_the_script_skips(user, lab):
    text = "[ -f ready ] || torchrun place.py first; touch ready; WAIT_FOR=go torchrun place.py second"
    client = user.start("--hosts", "node[1-3]", "--nnodes", "2:2", *script(user, text))
    client.expect('["second"]', 2)
    lab("crash", "node2")
    client.expect('["second"]', 4)
    user.write("go", "")
    assert client.wait() == 0 and client.stdout.count('["first"]') == 2


@pytest.mark.parametrize(("saved", "before"), [("ckpt", []), ("state", []), ("ckpt", ["make", "-f", "rules"])])
def test_a_script_that_decides_whether_to_resume_is_run_again(user, lab, saved, before):
    command = script(user, f"[ -f {saved} ] && R=--load; WAIT_FOR=go torchrun --max-restarts 1 place.py $R")
    user.write("rules", f"train: ; {' '.join(command)}")
    client = user.start(*TWO, *(before or command))
    client.expect("place {", 2)
    user.write(saved, "")
    lab("on", "node2", "kill", "-9", str(user.status()["ranks"][1]["pid"]))
    client.expect('["--load"]', 2)


UNSURE = "rm -rf old; [ -f ckpt ] && R=--load; WAIT_FOR=go torchrun place.py $R"


def test_a_script_that_either_kind_of_restart_might_harm_is_refused(user):
    done = user.run(*TWO, "--max-restarts", "1", *script(user, f"touch began; {UNSURE}"), status=2)
    assert "Add --restart-from top" in done.stderr and not (user.cwd / "began").exists()


@pytest.mark.parametrize(("kind", "arguments"), [("top", ["--load"]), ("ranks", [])])
def test_the_user_chooses_the_kind_of_restart(user, lab, kind, arguments):
    client = user.start(*TWO, "--max-restarts", "1", "--restart-from", kind, *script(user, UNSURE))
    client.expect("place {", 2)
    user.write("ckpt", "")
    lab("on", "node2", "kill", "-9", str(user.status()["ranks"][1]["pid"]))
    client.expect("place {", 4)
    assert places(client.stdout)[-1][1]["argv"] == arguments


def test_the_trap_runs_when_agents_end_an_unattended_job(user):
    command = script(user, "trap 'echo trapped >> notes' EXIT; WAIT_FOR=no torchrun place.py")
    user.run("--detach", "--unattended-timeout", "2", *TWO, *command)
    user.kill_engine()
    wait_for(lambda: (user.cwd / "notes").exists() and notes(user) == ["trapped"] * 2)


def test_a_resumed_engine_goes_on_with_the_next_stage(user):
    text = "WAIT_FOR=go torchrun place.py first; torchrun --nproc_per_node 2 place.py second"
    user.run("--detach", *TWO, *script(user, text))
    user.kill_engine()
    user.write("go", "")
    client = user.start("attach")
    assert client.wait() == 0
    assert_one_job(in_stage(client, "second"))


def test_a_stage_that_the_script_means_for_one_host_runs_there(user):
    text = "torchrun --nnodes $NNODES place.py all; if [ $NODE_RANK = 0 ]; then torchrun --standalone place.py one; fi"
    done = user.run(*TWO, *script(user, text))
    assert len(places(done.stdout)) == 2 and re.search(r'\[node1\] place .*\["one"\]', done.stdout)


def test_launchers_that_share_a_rendezvous_run_stages_together(user):
    command = script(user, STAGES)
    user.write("go", "")
    shared = "--nnodes", "2", "--rdzv-endpoint", "node1:29400"
    env = {"CLUSTERDASH_RDZV_SECRET": "known to both hosts"}
    clients = [user.start(*shared, *command, on=host, env=env) for host in ("node1", "node2")]
    wait_for(lambda: all(client.process.poll() is not None for client in clients), 90, lambda: clients[0].stderr)
    assert [client.wait() for client in clients] == [0, 0]
    assert_one_job("\n".join(in_stage(client, "second") for client in clients))


def test_the_deepspeed_in_a_script_gets_its_env_file(user):
    user.write(".deepspeed_env", "FOO=from-the-file")
    user.write("train.sh", f"deepspeed --num_gpus 1 {user.script("print(os.environ['FOO'])")}")
    assert user.run(*TWO, "bash", "train.sh").stdout.count("from-the-file") == 2
