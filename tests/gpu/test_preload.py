"""--preload and the API's start methods, with a CUDA build of torch."""

import os
import signal
import sys

import pytest

from tests.gpu.conftest import pids_on_the_gpu
from tests.harness import by_rank, ready_standbys, wait_for

pytestmark = pytest.mark.gpu

RANDOM = """
    preloaded = sys.argv[1] in sys.modules
    import torch
    print("drew", preloaded, torch.rand(1, device="cuda").item())
"""
ON_PATH = "--share-gpus", "--env", "PYTHONPATH=site-packages"


@pytest.mark.parametrize("module", ["torch", "transformers.trainer", "lightning"])
def test_a_preloaded_rank_can_use_the_gpu_after_a_restart(user, module):
    script = user.script(RANDOM + "    time.sleep(600)")
    client = user.start("--share-gpus", "--max-restarts", "1", "--preload", module, script, module)
    client.expect("drew", timeout=120)
    wait_for(lambda: ready_standbys(user.cwd), 25, give_up=True)  # there are none if ranks can be forked
    os.kill(user.status()["ranks"][0]["pid"], signal.SIGKILL)
    client.expect("drew", 2)
    assert by_rank(client.stdout)[0][-1].startswith("drew True")
    assert user.status()["ranks"][0]["pid"] in pids_on_the_gpu()


def test_forked_ranks_draw_different_numbers_on_the_gpu(user):
    done = user.run("--share-gpus", "--nproc-per-node", "2", "--preload", "torch", user.script(RANDOM), "torch")
    assert len({lines[0] for lines in by_rank(done.stdout).values() if "True" in lines[0]}) == 2


@pytest.mark.parametrize("call", ["is_available()", "device_count()", "get_device_capability()"])
def test_an_import_that_only_asks_about_the_gpu_is_preloaded(user, call):
    user.write("site-packages/asks.py", f"import torch; torch.cuda.{call}")
    done = user.run(*ON_PATH, "--preload", "asks", user.script(RANDOM), "asks")
    assert "drew True" in done.stdout


def test_an_import_that_takes_gpu_memory_is_not_preloaded(user):
    user.write("site-packages/takes.py", "import torch; torch.ones(1, device='cuda')")
    done = user.run(*ON_PATH, "--preload", "takes", user.script(RANDOM), "takes")
    assert "takes memory on a GPU" in done.stderr and "drew False" in done.stdout


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_a_function_runs_on_the_gpu(user, method):
    program = f"""
        import clusterdash, torch
        def add(): return torch.ones(3, device="cuda").sum().item()
        print(clusterdash.run(add, share_gpus=True, start_method={method!r}).return_values)
    """
    assert "{0: 3.0}" in user.shell(sys.executable, user.write("api.py", program)).stdout


def test_a_tensor_on_the_gpu_travels_to_a_function_and_back(user):
    program = """
        import clusterdash, torch
        ones = torch.ones(3, device="cuda")
        print(clusterdash.run(lambda: ones * 2, share_gpus=True).return_values[0].tolist())
    """
    assert "[2.0, 2.0, 2.0]" in user.shell(sys.executable, user.write("api.py", program)).stdout


def test_a_fork_after_cuda_has_started_fails_with_its_reason(user):
    program = """
        import clusterdash, torch
        torch.ones(3, device="cuda")
        clusterdash.run(lambda: torch.ones(3, device="cuda"), share_gpus=True, start_method="fork")
    """
    assert "spawn" in user.shell(sys.executable, user.write("api.py", program), status=1).stderr
