"""`stacks --for` on real DDP jobs."""

import pytest


def sampled(user, how, slow_rank):
    job = user.program("uneven.py"), how, str(slow_rank)
    user.start("--hosts", "node[1-2]:8", "--preload", "torch,torch._dynamo", *job).expect("step 2\n", 16, 90)
    return user.json("stacks", "--json", "--for", "8")


def test_a_rank_that_loads_half_as_long_again_is_found_among_16(user):
    found = sampled(user, "load", 9)
    assert found["slow"] == [9] and "in load at uneven.py" in found["summary"] and "in backward" in found["summary"]


def test_a_rank_that_computes_half_as_long_again_is_found_among_16(user):
    assert sampled(user, "compute", 2)["slow"] == [2]


@pytest.mark.parametrize("how", ["load", "compute"])
def test_nobody_is_named_in_an_even_job(user, how):
    found = sampled(user, how, -1)
    assert found["slow"] == [] and found["groups"][0]["ranks"] == list(range(16))
