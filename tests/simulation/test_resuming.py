"""The engine is killed after each event of a run's life in turn, and a new one has to come to the same end."""

from pathlib import Path
from typing import get_args

import pytest

from clusterdash.runs import events
from tests.simulation.world import SECRET


def live_through(world, with_job=False):
    """A launch, a failed rank, a crashed host whose spare steps in, and success."""

    def until(condition):
        def look():
            if not world.engine.alive and not world.state.finished:
                world.resume(with_job)
            return world.engine.task.done() or not world.engine.alive or condition()

        world.until(look)
        return condition()

    def trains_after(attempt):
        agents = [world.hosts[name].agent for name in world.running()]
        return len(agents) == 2 and all(agent.attempt > attempt and agent.stays for agent in agents) and agents

    trained = []
    for step in (fail_a_rank, crash_a_host, succeed):
        if agents := until(lambda: trains_after(trained[-1] if trained else -1)):
            trained.append(agents[0].attempt)
            step(agents)
    until(lambda: False)
    return [world.given[attempt] for attempt in trained]


def fail_a_rank(agents):
    agents[1].exit(agents[1].running[:1], 1)


def crash_a_host(agents):
    agents[1].host.crash()


def succeed(agents):
    for agent in agents:
        agent.exit(list(agent.running), 0)


def comparable(rounds):
    """The name of the error file counts starts that never reached a host too."""
    return [
        {rank: {**plan, "env": {**plan["env"], "TORCHELASTIC_ERROR_FILE": ""}} for rank, plan in plans.items()}
        for plans in rounds
    ]


def new_story(new_world):
    return new_world(3, [2, 2], max_restarts=2)


def test_the_story_passes_through_every_phase(new_world):
    world = new_story(new_world)
    assert [sorted({plan["host"] for plan in plans.values()}) for plans in live_through(world)] == [
        ["n0", "n1"],
        ["n0", "n1"],
        ["n0", "n2"],
    ]
    assert {event.phase for event in world.events if isinstance(event, events.RendezvousChanged)} == set(
        get_args(events.Phase)
    )


@pytest.mark.parametrize("with_job", [False, True], ids=["resumed by attach", "resumed by its launcher"])
@pytest.mark.cluster  # it needs no lab, but is slow
def test_ranks_are_given_the_same_wherever_the_engine_dies(new_world, with_job):
    world = new_story(new_world)
    expected, story = comparable(live_through(world)), world.events
    for moment, event in enumerate(story[:-1], 1):
        world = new_story(new_world)
        world.dies_after = moment
        given, state = comparable(live_through(world, with_job)), world.state
        if not with_job and not state.rounds:  # no agent had the job's variables yet, so nobody has
            assert "Launch it again" in state.finished.error and not any(map(is_forming, story[:moment]))
        else:
            assert (given, state.state, state.restarts) == (expected, "succeeded", 2), f"killed after {event}"


def is_forming(event):
    return isinstance(event, events.RendezvousSaved) and "candidates" in event.changes


def test_no_secret_is_written_down(new_world):
    world = new_story(new_world)
    live_through(world)
    assert not [path for path in Path(world.path).rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_a_cooldown_outlasts_the_engine(new_world):
    world = new_world(3, [2, 3], cooldown=60)
    for attempt in range(2):
        world.until(lambda: (agent := world.hosts["n1"].agent) and agent.attempt == attempt and agent.running)  # noqa: B023
        fail_a_rank([None, world.hosts["n1"].agent])
    world.until(lambda: world.running() == ["n0", "n2"] and 2 in world.given)
    world.resume()
    world.run(45)
    assert world.running() == ["n0", "n2"]
    world.run(25)
    assert world.running() == ["n0", "n1", "n2"]


def test_a_resumed_engine_tells_agents_to_forget_a_dead_witness(new_world):
    world = new_world(3, [1, 1])
    world.until(lambda: world.running())
    world.run(2)
    world.resume()
    world.hosts["n1"].crash()
    world.run(8)
    assert list(world.hosts["n0"].agent.watch.report(0)) == ["n2"]
