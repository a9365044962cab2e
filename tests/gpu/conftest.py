"""Tests that need a Linux machine with one idle NVIDIA GPU, and torch and transformers beside clusterdash."""

import subprocess

import pytest

HOLD = """
    import torch
    held = torch.empty(int(float(sys.argv[1]) * 2**30), dtype=torch.uint8, device="cuda")
    print("holding", os.getpid())
    time.sleep(600)
"""


def nvidia_smi(query):
    """Its rows, each a list of text."""
    text = subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader,nounits"], text=True)
    return [line.split(", ") for line in text.splitlines()]


def pids_on_the_gpu():
    return {int(pid) for (pid,) in nvidia_smi("--query-compute-apps=pid")}


@pytest.fixture
def user(user):
    user.env["CUDA_VISIBLE_DEVICES"] = "0"
    user.script(HOLD, "hold.py")
    user.program("nccl_faults.py")
    return user
