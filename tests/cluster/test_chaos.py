import pytest

from tests.proofs import chaos


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_of_chaos_runs(seed):
    assert len(chaos.run_one(seed)) >= 2  # it makes its checks itself
