"""How often a command runs, and with which variables."""

import json
import os
import signal

import pytest

from tests.harness import by_rank

TWO = "--transport", "local", "--hosts", "a:2,b:2"
SAYS_PLACE = "echo $NODE_RANK of $NNODES with $NPROC_PER_NODE at ${MASTER_ADDR:+an address}"


def test_a_script_that_reads_its_node_rank_runs_once_a_host(user):
    lines = by_rank(user.run(*TWO, "sh", user.write("train.sh", SAYS_PLACE)).stdout)
    assert lines == {0: ["0 of 2 with 2 at an address"], 1: ["1 of 2 with 2 at an address"]}


def test_per_host_asks_for_that_outright(user):
    script = user.script("print(*map(os.environ.get, ('NODE_RANK', 'PET_NNODES', 'WORLD_SIZE', 'LOCAL_RANK')))")
    assert by_rank(user.run(*TWO, "--per-host", script).stdout) == {0: ["0 2 2 None"], 1: ["1 2 2 None"]}


def test_per_host_can_stand_in_a_job_file(user):
    user.write("clusterdash.yaml", "per-host: true")
    assert user.json(*TWO, "--dry-run", "--json", "true")["runs"] == "per host"


def test_per_rank_overrules_what_was_read(user):
    script = user.write("train.sh", "if false; then mpirun x; fi; echo ran")
    assert len(by_rank(user.run(*TWO, "--per-rank", "sh", script).stdout)) == 4


def test_a_dry_run_says_how_the_command_runs(user):
    said = user.run(*TWO, "--dry-run", "bash", user.write("train.sh", "torchrun t.py")).stdout
    assert "# The command runs once per host, and the ranks of its torchrun (train.sh, line 1) form one job" in said


def test_an_mlx_program_gets_an_mlx_backend(user):
    assert user.json(*TWO, "--dry-run", "--json", "mlx_lm.lora", "--train")["backend"] in ("ring", "nccl")


def test_assignments_before_the_command_set_variables(user):
    script = user.script("print(os.environ['OMP_NUM_THREADS'])")
    assert user.run("OMP_NUM_THREADS=3", "torchrun", script).stdout == "[0] 3\n"


def test_torchruns_first_separator_after_the_script_is_dropped(user):
    user.script("print(*sys.argv[1:])")
    assert user.run("torchrun", "-m", "job", "--", "--depth=20", "--").stdout == "[0] --depth=20 --\n"


def test_deepspeed_takes_an_empty_hostfile(user):
    assert user.run("deepspeed", "--hostfile=", "--num_gpus=1", user.script("print('ran')")).stdout == "[0] ran\n"


def test_an_unused_host_is_named(user):
    assert "Not used: b" in user.run(*TWO, "torchrun", "--nnodes", "1", user.script("")).stderr


def test_ranks_that_do_not_exist_are_refused(user):
    assert "the ranks are 0 to 3" in user.refused(*TWO, "--ranks", "9", "echo", "ran")


def test_a_read_loop_goes_on_with_no_stdin(user):
    loop = f'while read word; do {user.command[0]} --stdin none --no-labels echo "$word"; done'
    assert user.shell("sh", "-c", loop, input="one\ntwo\n").stdout == "one\ntwo\n"


@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_unlabelled_output_into_a_pipe_is_exact(user, size):
    data = os.urandom(size // 2) + os.urandom(size // 2).replace(b"\n", b"\r")
    (user.cwd / "random.bin").write_bytes(data)
    assert user.run("--no-labels", "cat", "random.bin", text=False).stdout == data


def test_a_ranks_children_get_its_variables(user):
    text = "import json; print(json.dumps(dict(os.environ))); subprocess.run([sys.executable, 'child.py'])"
    user.write("child.py", "import json, os; print(json.dumps(dict(os.environ)))")
    own, child = map(json.loads, user.run("--no-labels", user.script(text)).stdout.splitlines())
    assert own == child and "PYTHONPATH" not in own


def test_a_rank_in_a_debugger_is_named_and_not_taken_for_hung(user):
    script = user.script("print('up'); RANK or time.sleep(60); breakpoint()")
    client = user.start("--nproc-per-node", "2", "--hang-timeout", "2", script, stdin=-1)
    client.expect("rank 1 on localhost waits at a debugger's prompt")
    with pytest.raises(AssertionError, match="still running"):
        client.wait(4)
    assert user.status()["in_debugger"] == [1]
    client.signal(signal.SIGTERM)
    client.process.stdin.close()


def test_os_system_can_still_be_sent_to_a_pool(user):
    script = """
        import multiprocessing
        if __name__ == "__main__":
            assert multiprocessing.Pool(1).map(os.system, ["true"]) == [0]
    """
    user.run(user.script(script))


def test_a_launcher_that_is_never_reached_does_not_drop_the_ranks_that_were_asked_for(user):
    script = user.write("train.sh", "if false; then torchrun t.py; else echo ran; fi")
    assert "--per-rank" in user.run("--nproc-per-node", "2", "sh", script, status=2).stderr


def test_logs_says_why_a_run_without_ranks_has_no_output(user):
    user.run("--transport", "local", "--hosts", "a", "--cwd", "/absent", "true", status=None)
    assert "no rank has started" in user.run("logs").stderr


def test_doctor_does_not_call_a_host_clear_while_another_run_is_there(user):
    user.run("--detach", "--grace", "0", "sleep", "600")
    lines = user.run("doctor", "true", status=None).stdout.splitlines()
    assert {line.split()[0] for line in lines if " leftovers " in line} == {"WARN"}
