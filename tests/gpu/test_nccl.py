"""Jobs over NCCL, and the verdicts on real CUDA and NCCL errors."""

import pytest

from tests.harness import by_rank

pytestmark = pytest.mark.gpu

THREE = "--share-gpus", "--nproc-per-node", "3"


def test_an_all_reduce(user):
    assert user.run(*THREE, "nccl_faults.py", "none").stdout.count("sum=6") == 3


def test_torchrun_in_a_script(user):
    user.write("run.sh", "torchrun --standalone --nproc-per-node 3 nccl_faults.py none")
    assert len(by_rank(user.run("--share-gpus", "sh", "run.sh").stdout)) == 3


@pytest.mark.parametrize("preload", [(), ("--preload", "torch")], ids=["cold", "preloaded"])
def test_a_job_goes_on_after_a_rank_is_killed(user, preload):
    assert user.run(*THREE, *preload, "--max-restarts", "1", "nccl_faults.py", "SIGKILL").stdout.count("sum=6") == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("memory", "GPU memory"),
        ("assert", "device-side assert"),
        ("illegal-access", "GPU fault"),
        ("exception", "Python exception"),
        ("SIGKILL", "killed from outside"),
        ("SIGSEGV", "segmentation fault"),
        ("early-exit", "left early"),
        ("hang", "hang"),
        ("ordinal", "more ranks than GPUs"),
        ("no-gpu", "no GPU"),
        ("interface", "wrong interface"),
    ],
)
def test_the_verdict_names_the_rank_and_the_cause(user, fault, cause):
    user.run(*THREE, "--env", "NCCL_SECONDS=25", "nccl_faults.py", fault, status=None)
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["cause"]) == (1, cause)


def test_two_ranks_on_one_gpu_are_not_restarted(user):
    user.run(*THREE, "--max-restarts", "1", "nccl_faults.py", "duplicate", status=1)
    assert user.status()["verdict"]["cause"] == "more ranks than GPUs" and len(user.events("AttemptStarted")) == 1


def test_stacks_name_the_rank_that_the_others_wait_for(user):
    user.start(*THREE, "nccl_faults.py", "hang").expect("step 4", 3)
    assert "rank 1 is in load_batch" in user.run("stacks").stdout


def test_sampling_names_the_slow_rank(user):
    user.start(*THREE, "nccl_faults.py", "slow").expect("step 4", 3)
    assert user.json("stacks", "--for", "4", "--json")["slow"] == [1]
