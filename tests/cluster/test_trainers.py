"""Real training packages on two hosts, each through a killed rank and a resume."""

import re
import shutil

import pytest

from tests.harness import PROGRAMS, by_rank, ready_standbys, wait_for
from tests.lab import FRAMEWORK_PYTHON

TWO = "--hosts", "node1,node2"


def kill_last_rank(user, lab):
    lab("on", "node2", "kill", "-9", str(user.status()["ranks"][-1]["pid"]))


def interrupted(user, lab, *command):
    """Runs a program that stands still after its first checkpoint, and kills a rank there."""
    client = user.start(*TWO, "--max-restarts", "1", "--grace", "1", *command)
    client.expect("standing still", 2, timeout=120)
    kill_last_rank(user, lab)
    assert client.wait(120) == 0, client.stderr
    return client


def said(client, pattern):
    """What each rank said that fits, in order."""
    lines = by_rank(client.stdout + client.stderr)
    return {rank: re.findall(pattern, "\n".join(lines[rank])) for rank in sorted(lines)}


def on_both(*things):
    return {0: list(things), 1: list(things)}


def assert_equal_weights(client):
    weights = said(client, r"weights (\w+)")
    assert weights == on_both(weights[0][0])


class TestTrainerUnderAccelerate:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, class_user, class_lab):
        config = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_CPU\nuse_cpu: true\nnum_processes: 1\n"
        launch = "accelerate", "launch", "--config_file", class_user.write("cpu.yaml", config)
        return interrupted(class_user, class_lab, *launch, class_user.program("hf_trainer.py"))

    def test_it_is_one_job(self, client):
        assert_equal_weights(client)

    def test_it_resumes(self, client):
        assert said(client, r"(?:started|ended) at (\d+)") == on_both("0", "4", "8")


class TestLightning:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, class_user, class_lab):
        """After the resume, only the bar speaks for longer than the timeout."""
        program = class_user.program("lightning_fit.py"), "124", "0.1"
        return interrupted(class_user, class_lab, "--hang-timeout", "8", *program)

    def test_it_is_one_job(self, client):
        assert_equal_weights(client)

    def test_it_resumes(self, client):
        assert said(client, r"started at (\d+)") == on_both("0", "4")

    def test_its_rich_bar_is_a_sign_of_life(self, client):
        assert "RichProgressBar" in client.stderr and said(client, r"ended at (\d+)") == on_both("124")

    def test_a_pipe_gets_no_escape_codes(self, client):
        assert "\x1b" not in client.stdout + client.stderr

    def test_a_pipe_gets_the_bar_but_no_flood_of_frames(self, client):
        assert 1 <= client.stdout.count("Epoch ") <= 20, client.stdout


TITAN = """\
    #!/bin/bash
    set -ex
    : "${NGPU:=8}" "${LOG_RANK:=0}"
    PYTORCH_ALLOC_CONF=expandable_segments:True torchrun --nproc_per_node=$NGPU \\
        --rdzv_backend c10d --rdzv_endpoint localhost:0 \\
        --local-ranks-filter $LOG_RANK --role rank --tee 3 -m titan.train "$@"
"""


def through_a_kill(user, lab, size, *command):
    """For checkpointing.py, which last saved at step 8."""
    user.write("until", "10")
    client = user.start(*TWO, "--max-restarts", "1", *command)
    client.expect("step 10 done", size, timeout=120)
    kill_last_rank(user, lab)
    client.expect("resumed at", 2 * size, timeout=120)
    user.write("until", "60")
    assert client.wait() == 0, client.stderr
    return client


class TestATorchtitanStyleScript:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, class_user, class_lab):
        class_user.write("titan/train.py", (PROGRAMS / "checkpointing.py").read_text())
        (class_user.cwd / class_user.write("run.sh", TITAN)).chmod(0o755)
        return through_a_kill(class_user, class_lab, 4, "--env", "NGPU=2", "./run.sh")

    def test_it_is_one_job(self, client):
        weights = said(client, r"weights (\w+)")
        assert weights == dict.fromkeys(range(4), weights[0]) and weights[0]

    def test_it_resumes(self, client):
        assert said(client, "resumed at (.*)") == {rank: ["0 with 4", "8 with 4"] for rank in range(4)}


class TestUvRun:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, class_user, class_lab):
        command = "uv", "run", "--offline", "--no-project", "torchrun", "--standalone", "--nproc-per-node", "1"
        return through_a_kill(class_user, class_lab, 2, *command, class_user.program("checkpointing.py"))

    def test_it_is_one_job(self, client):
        assert_equal_weights(client)

    def test_it_resumes(self, client):
        assert said(client, "resumed at (.*)") == on_both("0 with 2", "8 with 2")


LORA = (
    "mlx_lm.lora --model model --data data --train --num-layers 1 --batch-size 2 --learning-rate 0.01 --save-every 20"
)
RESUMING_LORA = f"""
    saved=adapters/0000020_adapters.safetensors
    if [ -e $saved ]; then set -- --resume-adapter-file $saved --iters 10; else set -- --iters 1000000; fi
    exec {LORA} "$@"
"""


class TestMlxLora:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def model(cls, class_user):
        class_user.env["MLX_DISABLE_COMPILE"] = "1"  # on a CPU, that runs g++ for half a minute
        class_user.shell(FRAMEWORK_PYTHON, class_user.program("tiny_llama.py"))

    def test_it_is_one_job(self, class_user):
        """Only rank 0 reports. It has seen half of the 50 x 2 x 8 tokens, and learns of the rest by a sum."""
        done = class_user.run(*TWO, *LORA.split(), "--iters", "50", "--adapter-path", "plain")
        assert re.findall(r"(?m)^\[(\d)\] +50 .* (\S+k)$", done.stdout) == [("0", "0.8k")], done.stdout

    def test_it_resumes(self, class_user, class_lab):
        client = class_user.start(*TWO, "--max-restarts", "1", "bash", class_user.write("tune.sh", RESUMING_LORA))
        wait_for((class_user.cwd / "adapters/0000040_adapters.safetensors").exists, 120, lambda: client.stderr)
        kill_last_rank(class_user, class_lab)
        assert client.wait(120) == 0, client.stderr
        fresh, resumed = map(float, said(client, r"(?m)^1 +val (\S+)")[0])
        assert resumed < fresh - 1


class TestJax:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, class_user, class_lab):
        return interrupted(class_user, class_lab, class_user.program("jax_train.py"))

    def test_it_is_one_job(self, client):
        """Each of 8 steps halves the way to 256, the mean of the two ranks' targets."""
        assert said(client, r"weights (\S+)") == on_both("255.0")

    def test_it_resumes(self, client):
        assert said(client, "started at (.*)") == on_both("0 with 2", "4 with 2")


def test_an_mpirun_line_runs_a_real_all_reduce(user):
    user.write("prog.py", (PROGRAMS / "allreduce.py").read_text() + "import os; print(os.environ['FOO'])")
    line = "mpirun -np 4 -H node1:2,node2:2 -x FOO --mca btl ^openib python prog.py mpi4py"
    lines = by_rank(user.run(*line.split(), env={"FOO": "given"}).stdout)
    assert lines == {rank: [f"node{rank // 2 + 1} rank={rank} sum=10", "given"] for rank in range(4)}


def test_an_mlx_program_that_reading_misses_is_refused_as_it_runs(user):
    user.write("model.py", "import mlx.core as mx\nmx.distributed.init()\nprint('trained alone')")
    done = user.run(*TWO, user.write("main.py", "import model"), status=1)
    assert "Add --backend ring" in done.stderr and "trained alone" not in done.stdout


@pytest.mark.timeout(600)  # on a busy machine, standbys take their time
def test_a_trainer_that_resumes_in_standbys_ends_with_the_weights_of_a_cold_run(lab, user):
    command = "--env", "ACCELERATE_USE_CPU=1", "--env", "OMP_NUM_THREADS=1", user.program("hf_trainer.py")
    client = user.start(*TWO, "--max-restarts", "1", "--preload", "transformers.trainer", *command)
    client.expect("standing still", 2, timeout=150)
    wait_for(lambda: len(ready_standbys(user.cwd)) == 2, 240)
    kill_last_rank(user, lab)
    assert client.wait(120) == 0 and "without --preload" not in client.stderr, client.stderr
    assert said(client, r"started at (\d+)") == on_both("0", "4") and not lab.leftovers()
    shutil.rmtree(user.cwd / "out")
    cold = user.run(*TWO, *command, "--straight")
    assert said(client, r"weights (\w+)") == said(cold, r"weights (\w+)") != on_both()
