"""What silence costs: a restart is spent only where the table in docs/elastic.md calls for one."""

import random

import pytest

from clusterdash.engine import commands
from clusterdash.engine.round import budget
from tests.simulation.test_partitions import SEEDS, strike, training, undisturbed
from tests.simulation.world import ENGINE


def aged(world, seconds):
    """Without simulating all that time: only the engine's record says how old the round is."""
    world.engine.state.rounds[-1].started_at -= seconds
    return world


def fail_a_rank(world):
    agent, rounds = world.hosts[world.running()[0]].agent, len(world.engine.state.rounds)
    agent.exit(agent.running[:1], 1)
    world.until(lambda: world.engine.outcome or len(world.engine.state.rounds) > rounds)
    world.run(1)


@pytest.mark.parametrize("seed", SEEDS)
def test_silence_within_the_patience_and_blips_of_any_length_cost_no_restart(new_world, seed):
    size = random.Random(seed).choice([2, 3, 7, 12])
    world = aged(training(new_world(size, [1, size], seed, host_timeout=600)), 200)
    for _ in range(4):
        fault = world.chance.choice(["split", "one way", "blip", "stop agent", "freeze host"])
        strike(world, fault)
        world.run(world.chance.choice([4.2, 6, 40] if fault == "blip" else [3, 4.5, 7, 17]))
        world.asleep = world.chance.random() < 0.3
        strike(world, "heal")
        world.run(7)
        assert world.training() == list(world.hosts), fault
        world.asleep = False
        world.run(world.chance.choice([0, 6]))
    world.run(6)
    assert undisturbed(world)


@pytest.mark.parametrize(("age", "patience"), [(0, 5), (180, 20), (9000, 60)])
def test_a_silent_host_is_replaced_after_a_tenth_of_the_rounds_age(new_world, age, patience):
    world = aged(training(new_world(3, [2, 3], host_timeout=600)), age)
    world.split(["n2"])
    began = world.now
    world.until(lambda: world.engine.state.stopping)
    assert patience - 0.6 < world.now - began < patience + 0.6


def test_a_heartbeat_timeout_that_was_given_is_exact(new_world):
    world = aged(training(new_world(3, [2, 3], heartbeat_timeout=8, most_patience=8)), 9000)
    world.split(["n2"])
    began = world.now
    world.until(lambda: world.engine.state.stopping)
    assert 7 < world.now - began < 8.6


def test_once_a_rank_has_failed_there_is_nothing_to_be_patient_for(new_world):
    world = aged(training(new_world(3, [2, 3])), 9000)
    world.hosts["n2"].crash()
    began = world.now
    fail_a_rank(world)
    assert world.now - began < 8


def test_viewers_are_told_of_paused_ranks_and_of_the_deadline(new_world):
    world = aged(training(new_world(3, [2, 3])), 9000)
    world.split(["n2"])
    world.run(10)
    shown = world.state.hosts["n2"]
    assert shown.paused and 48 < shown.until - (1.8e9 + world.now) < 52


def test_paused_ranks_are_killed_once_a_neighbour_is_in_a_later_round(new_world):
    world = training(new_world(3, [2, 3]))
    world.split(["n2"])
    world.until(lambda: len(world.state.rounds) == 2)
    world.blocked = {(ENGINE, "n2")}
    world.run(1)
    assert "n2" not in world.running()


def test_paused_ranks_are_killed_at_the_host_timeout(new_world):
    world = training(new_world(3, [2, 3], host_timeout=30))
    world.split(["n2"])
    world.run(30)
    assert "n2" in world.running()
    world.run(5)
    assert "n2" not in world.running()


@pytest.mark.parametrize("given", [False, True])
def test_the_default_budget_refills_after_a_healthy_hour(new_world, given):
    world = training(new_world(2, [1, 2], max_restarts=1, restarts_given=given))
    fail_a_rank(world)
    aged(world, budget.REFILL_AFTER).run(2)
    fail_a_rank(world)
    assert bool(world.engine.outcome) == given


def test_a_failure_carries_the_time_at_which_it_happened(new_world):
    world = training(new_world(2, [1, 2]))
    world.asleep, failed_at = True, 1.8e9 + world.now
    world.hosts["n0"].agent.exit([0], 1)
    world.run(26)
    world.asleep = False
    world.until(lambda: len(world.state.rounds) == 2)
    assert world.state.rounds[0].ranks[0].exited_at == pytest.approx(failed_at, abs=0.5)


@pytest.mark.parametrize(("reachable", "gap"), [(True, 0.6), (False, 4.1)])
def test_a_host_whose_clock_stood_still_runs_only_briefly_beside_its_replacement(new_world, reachable, gap):
    world = training(new_world(3, [2, 3]))
    host, frozen_at = world.hosts["n2"], world.now
    host.frozen = True
    world.until(lambda: len(world.state.rounds) == 2)
    world.split(["n2"]) if not reachable else world.blocked.add((ENGINE, "n2"))
    host.skew -= world.now - frozen_at
    host.frozen, host.just_thawed = False, True
    assert host.training
    world.run(gap)
    assert not host.training


def test_hosts_that_the_job_cannot_do_without_get_the_host_timeout(new_world):
    world = training(new_world(3, [2, 3], host_timeout=600))
    world.split(["n1", "n2"])
    world.run(90)
    strike(world, "heal")
    world.run(7)
    assert undisturbed(world) and world.training() == list(world.hosts)


def test_a_stop_while_no_host_answers_gives_the_ranks_their_grace(new_world):
    world = training(new_world(3, [2, 3]))
    world.split(list(world.hosts))
    world.run(8)
    world.engine.supervisor.obey(lambda snapshot: commands.stop(snapshot, "stopped", None))
    world.run(15)
    assert [host.stop_order["grace"] for host in world.engine.supervisor.hosts.ours.values()] == [30] * 3


@pytest.mark.parametrize("seed", SEEDS)
def test_hosts_that_come_back_one_by_one_during_a_stop_keep_their_grace(new_world, seed):
    world = training(new_world(3, [2, 3], seed, heartbeat_timeout=2, most_patience=2))
    world.run(world.chance.random())
    for name in world.hosts:
        world.split([name])
    world.run(2 + world.chance.random())
    world.engine.supervisor.obey(lambda snapshot: commands.stop(snapshot, "stopped", None))
    world.run(1 + 2 * world.chance.random())
    for pair in world.chance.sample(pairs := sorted(pair for pair in world.blocked if pair[0] < pair[1]), len(pairs)):
        world.blocked -= {pair, pair[::-1]}
        world.run(world.chance.random() / 5)
    world.until(lambda: world.engine.outcome)
    assert [rank.exit.status for rank in world.state.ranks] == [-15] * 6
    assert all(host.stop_order["grace"] for host in world.engine.supervisor.hosts.ours.values())
