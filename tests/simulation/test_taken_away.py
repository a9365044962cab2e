"""Hosts whose provider may take them away in the middle of a round, as Kubernetes does with pods."""

import pytest

from clusterdash.engine import commands
from clusterdash.providers.base import Provider


@pytest.fixture
def gone(monkeypatch):
    """What the provider says."""
    reasons = {}

    async def taken_away(self, hosts):
        return dict(reasons)

    monkeypatch.setattr(Provider, "takes_hosts_away", True)
    monkeypatch.setattr(Provider, "taken_away", taken_away)
    return reasons


@pytest.fixture
def world(new_world, gone):
    world = new_world(3, [3, 3], max_restarts=0)
    world.until(lambda: len(world.training()) == 3)
    world.run(1)
    return world


def raise_on_rank_2(world, error):
    stderr = f'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n{error}\n'
    world.hosts["n1"].agent.exit([2], 1, stderr=stderr)


def verdict(world):
    world.until(world.engine.task.done)
    return world.state.verdict


def crash_unnoticed(world):
    world.hosts["n0"].crash()
    raise_on_rank_2(world, "RuntimeError: Connection reset by peer")
    world.run(1)


def test_a_crash_that_the_provider_learns_of_late_is_the_cause(world, gone):
    crash_unnoticed(world)
    gone["n0"] = "it crashed"
    assert verdict(world)["summary"] == "host n0 was lost, with rank 0: it crashed"


def test_a_host_that_only_we_cannot_reach_is_not_called_lost(world):
    world.blocked.add(("n0", "engine"))
    raise_on_rank_2(world, "ValueError: a bad batch")
    world.run(8)
    world.blocked.clear()
    assert verdict(world)["summary"] == "rank 2 on n1 exited with status 1: ValueError: a bad batch"


def test_an_eviction_does_not_hide_another_ranks_own_error(world, gone):
    gone["n0"] = "it was evicted"
    raise_on_rank_2(world, "ValueError: a bad batch")
    found = verdict(world)
    assert found["summary"].endswith("evicted. Also, rank 2 on n1 exited with status 1: ValueError: a bad batch")
    assert found["victims"] == [3, 4, 5]


def test_a_stop_does_not_wait_for_the_provider_but_the_verdict_does(world, gone):
    crash_unnoticed(world)
    world.engine.loop.call_soon(world.engine.supervisor.obey, lambda snapshot: commands.stop(snapshot, "stopped", 0))
    world.run(1)
    assert not world.running()
    gone["n0"] = "it crashed"
    assert verdict(world)["summary"] == "host n0 was lost, with rank 0: it crashed"


def test_a_resumed_engine_asks_the_provider_again(world, gone):
    crash_unnoticed(world)
    world.resume()
    gone["n0"] = "it crashed"
    assert verdict(world)["summary"] == "host n0 was lost, with rank 0: it crashed"
