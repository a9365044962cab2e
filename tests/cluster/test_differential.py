"""What each rank is given under a real launcher, and under us with the same command line."""

import json
import shutil
import subprocess

import pytest

from clusterdash.cli import launchers
from tests.lab import FRAMEWORK_PYTHON, Lab


@pytest.fixture
def lab():
    """Not rough: the other launchers could not cope."""
    with Lab(2) as hosts:
        yield hosts


def both(user, *argv, **options):
    """The ranks' reports under the real launcher and under us."""
    user.program("dump.py")
    results = []
    for launch in (user.shell, user.run):
        (user.cwd / "dumps").mkdir()
        launch(*argv, **options)
        results.append([json.loads(path.read_text()) for path in (user.cwd / "dumps").iterdir()])
        shutil.rmtree(user.cwd / "dumps")
    return results


def assert_same(results, prefixes, size, but=()):
    """Every variable of theirs that starts with one of `prefixes` has the same value in ours."""
    names = {name for report in results[0] for name in report["env"] if name.startswith(prefixes)} - set(but)

    def essence(reports):
        rows = [
            [r["host"], r["argv"], r["cwd"], r["files"], {n: r["env"].get(n) for n in sorted(names)}] for r in reports
        ]
        return sorted(rows, key=json.dumps)

    assert len(results[0]) == size and len(names) >= 2
    assert essence(results[1]) == essence(results[0])
    assert all(name in report["env"] for name in but for report in results[1])


TORCH = (
    "RANK",
    "WORLD_",
    "LOCAL_",
    "GROUP_",
    "ROLE_",
    "MASTER_",
    "TORCHELASTIC_",
    "TORCH_NCCL",
    "OMP_",
    "CUDA_VISIBLE",
)


@pytest.mark.parametrize(
    "flags",
    [
        "--nproc_per_node=3 --role trainer --max-restarts 2 --master-port 12398 --rdzv-id x dump.py a ${local_rank} -h",
        "--nproc-per-node 2 --virtual-local-rank --master_port 12398 --rdzv_id x -m dump --role mine",
        "--nproc-per-node cpu --master-port 12398 --rdzv-id x --no-python python dump.py $local_rank",
    ],
)
def test_torchrun(user, flags):
    results = both(user, "torchrun", *flags.split())
    but = ["TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_USE_AGENT_STORE"]
    for report in results[0]:
        report["env"].pop("TORCHELASTIC_SIGNALS_TO_HANDLE", None)  # read by torchrun's agent alone
    assert_same(results, TORCH, len(results[1]), but)


@pytest.mark.parametrize(("flags", "size"), [("--include node1@node2:1,3", 4), ("--num_gpus 1 --no_local_rank", 2)])
def test_deepspeed(user, flags, size):
    user.write("hosts", "node1 slots=2\nnode2 slots=4\n")
    user.write(".deepspeed_env", "FROM_FILE=$HOME/x\n")
    argv = ("deepspeed", "-H", "hosts", "--master_port", "12397", *flags.split(), "dump.py", "--lr", "1")
    results = both(user, *argv, env={"UCX_TLS": "tcp"})
    assert_same(results, (*TORCH, "CROSS_", "UCX_", "FROM_FILE", "PYTHONPATH"), size)


def test_horovodrun(user):
    tuning = (
        "--fusion-threshold-mb 32 --cycle-time-ms 3.5 --no-stall-check --autotune --autotune-log-file a.csv "
        "--hierarchical-allreduce --timeline-filename t.json "
        "--log-level INFO --gloo-timeout-seconds 50 --cache-capacity 9"
    )
    argv = (
        "horovodrun",
        "-np",
        "3",
        "-H",
        "node1:1,node2:2",
        "--gloo",
        *tuning.split(),
        "python",
        "dump.py",
        "-p",
        "1",
    )
    results = both(user, *argv, env={"ANYTHING": "goes"})
    but = ["HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"]
    assert_same(results, ("HOROVOD_", "NCCL_", "ANYTHING", "PYTHONUNBUFFERED"), 3, but)


@pytest.mark.parametrize("backend", ["ring", "jaccl", "jaccl-ring", "nccl"])
def test_mlx_launch(user, backend):
    rdma = [[None, "rdma_en2"], ["rdma_en3", None]]
    hosts = [{"ssh": f"node{n + 1}", "ips": [f"10.77.1.{n + 1}"], "rdma": rdma[n]} for n in range(2)]
    user.write("hosts.json", json.dumps({"envs": ["MLX_A=file", "MLX_B=file"], "hosts": hosts}))
    where = (
        "--hosts 10.77.1.1,10.77.1.2 -n 2 --nccl-port 12396" if backend == "nccl" else "--hostfile hosts.json -p 12380"
    )
    flags = f"{where} --backend {backend} --connections-per-ip 2 --env MLX_B=flag --verbose --python {FRAMEWORK_PYTHON}"
    results = both(user, "mlx.launch", *flags.split(), "--", "dump.py", "-n", "5")
    files = {"ring": ["MLX_HOSTFILE"], "nccl": []}.get(backend, ["MLX_IBV_DEVICES"])
    assert_same(results, ("MLX_", "NCCL_", "CUDA_"), 4 if backend == "nccl" else 2, files)


KNOWN_FLAGS = {
    "torchrun": "from torch.distributed.run import main",
    "deepspeed": "from deepspeed.launcher.runner import main",
    "horovodrun": "from horovod.runner.launch import parse_args as main",
    "mlx.launch": "from mlx._distributed_utils.launch import main",
}


@pytest.mark.parametrize("name", KNOWN_FLAGS)
def test_every_flag_of_theirs_is_known_to_us(name):
    spy = (
        "import argparse, sys; argparse.ArgumentParser.parse_known_args = "
        "lambda parser, *_: sys.exit(print('FLAGS', *parser._option_string_actions))"
    )
    output = subprocess.check_output([FRAMEWORK_PYTHON, "-c", f"{KNOWN_FLAGS[name]}; {spy}; main()"], text=True)
    theirs = set(output.partition("FLAGS")[2].split())
    assert len(theirs) > 10 and not theirs - launchers.flag_table(launchers.load(name)).keys()
