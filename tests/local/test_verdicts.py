"""Verdicts that take more than one rank's words."""

import re

import pytest

from tests.gpus import StandIn
from tests.harness import wait_for
from tests.proofs import corpus

HOSTS = ("--transport", "local", "--hosts", "a,b,c")
TIMEOUT = "raise RuntimeError('Watchdog caught collective operation timeout')"


@pytest.mark.cluster  # it needs no lab, but would be a tenth of `make test`
def test_the_tuning_set_scores_95_percent():
    score = corpus.score("tuning")
    assert score.right_rank >= 0.95 * score.cases and score.right_error >= 0.95 * score.with_error, score.misses
    assert not score.sure_and_wrong


def test_after_a_timeout_the_rank_that_did_not_wait_is_named_with_its_stack(user):
    script = user.script(f"""
        def load_batch(): time.sleep(600)
        open(f"ready{{RANK}}", "w")
        while not all(os.path.exists(f"ready{{rank}}") for rank in range(3)): time.sleep(0.01)
        if RANK == 0: {TIMEOUT}
        if RANK == 1: load_batch()
        all_reduce = time.sleep  # it is known by its name
        all_reduce(600)
    """)
    user.run(*HOSTS, script, status=1)
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["sure"], verdict["victims"]) == (1, True, [0, 2])
    assert "in load_batch" in verdict["traceback"]


@pytest.mark.parametrize("options", [(), ("--preload", "json")])
def test_an_uncaught_exception_is_known_even_if_it_is_not_printed(user, options):
    user.run(*options, user.script("sys.excepthook = lambda *_: None\nraise ValueError('unseen')"), status=1)
    assert user.status()["verdict"]["summary"].endswith("ValueError: unseen")


def test_a_secret_in_a_recorded_exception_is_masked(user):
    script = user.script("sys.excepthook = lambda *_: None\nraise ValueError(os.environ['HF_TOKEN'])")
    user.run("--env", "HF_TOKEN=hush-hush", script, status=1)
    assert user.status()["verdict"]["summary"].endswith("ValueError: ***")


@pytest.mark.parametrize("options", [(), ("--preload", "json")])
def test_a_childs_missing_module_is_neither_sure_nor_hopeless(user, options):
    script = user.script("subprocess.run([sys.executable, '-c', 'import absent'])\nsys.exit(1)")
    user.run(*options, script, status=1)
    verdict = user.status()["verdict"]
    assert (verdict["cause"], verdict["sure"], verdict["hopeless"]) == ("missing module", False, False)


@pytest.mark.parametrize(
    "command", [["job.py"], ["bash", "-c", "python job.py; exit $?"], ["bash", "-c", "python job.py; exit 3"]]
)
def test_a_ranks_own_missing_module_is_sure_and_hopeless(user, command):
    user.script("import absent")
    user.run(*command, status=None)
    verdict = user.status()["verdict"]
    assert verdict["sure"] and verdict["hopeless"]


def test_an_earlier_pythons_exception_is_not_the_ranks(user):
    user.run("sh", "-c", "python -c 1/0 2>/dev/null; python -c 'exit(3)'", status=3)
    assert user.status()["verdict"]["cause"] == "unknown"


@pytest.mark.parametrize(
    "errors",
    [["uncorrectable ECC error encountered"], ["unspecified launch failure", "invalid device ordinal"]],
    ids=["ecc", "a gpu that drops out"],
)
def test_a_spare_steps_in_for_bad_hardware(user, errors):
    script = user.script(f"""
        errors, restarts = {errors}, int(os.environ["TORCHELASTIC_RESTART_COUNT"])
        if restarts < len(errors):
            if RANK == 1: raise RuntimeError("CUDA error: " + errors[restarts])
            time.sleep(600)
    """)
    done = user.run(*HOSTS, "--nnodes", "2", "--max-restarts", str(len(errors)), script)
    assert re.search("b is left out: .* its hardware seems faulty", done.stderr)


def test_a_gpu_that_nvml_has_lost_explains_a_cuda_error(user, tmp_path):
    gpus = StandIn(tmp_path, 1)
    gpus.flag(0, "lost")
    script = user.script("""
        while not os.path.exists("go"): time.sleep(0.05)
        raise RuntimeError("CUDA error: unspecified launch failure")
    """)
    client = user.start("--nproc-per-node", "1", script, env=gpus.env)
    wait_for(lambda: any(b'"error"' in path.read_bytes() for path in user.runs.rglob("telemetry*") if path.is_file()))
    user.write("go", "")
    client.wait()
    assert user.status()["verdict"]["hardware"]


def test_a_rank_that_aborts_on_its_early_way_out_has_left_early(user):
    script = user.script("""
        if RANK == 1:
            print("terminate called without an active exception", file=sys.stderr); open("left", "w"); os.abort()
        while not os.path.exists("left"): time.sleep(0.01)
        raise RuntimeError("gloo: Connection closed by peer")
    """)
    user.run(*HOSTS, script, status=None)
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["cause"]) == (1, "left early")


def test_a_rank_with_no_peers_is_not_called_their_victim(user):
    done = user.run(user.script("raise RuntimeError('download failed: Socket Timeout')"), status=1)
    assert "download failed" in done.stderr and "cause:" not in done.stderr
