"""The state machine: its rules by example, and its invariants under any order of events."""

import json

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from clusterdash.backends.placement import PlacedHost, place
from clusterdash.hosts.model import Host
from clusterdash.rendezvous import machine, saving
from clusterdash.rendezvous.machine import Expecting, Joined, Left, Progress, State, awaits_home
from clusterdash.rendezvous.observer import Status, Timeouts, observe
from clusterdash.rendezvous.selection import Candidate, Rules, choose


def candidates(names, size=1, home="shared"):
    return {name: Candidate(ord(name[0]), size, home) for name in names}


def after(state, *events):
    for event in events:
        state = machine.step(state, event if isinstance(event, list) else [event])
    return state


def running(names, rules, **options):
    return after(State(rules), Joined(candidates(names, **options)), Progress(0, "started"))


def settle(state):
    return after(state, Progress(state.round, "settled", state.participants))


def test_the_last_call_is_only_for_hosts_that_can_still_come():
    state = after(State(Rules(2, 4)), [Joined(candidates("ab")), Expecting({"c": 99})])
    assert state.phase == "gathering"
    assert after(state, Progress(0, "last_call_over")).participants == ["a", "b"]
    assert after(state, [Left({"c": "refused"}), Expecting({})]).participants == ["a", "b"]


def test_a_spare_steps_in_and_a_returning_host_becomes_one():
    state = settle(after(running("abc", Rules(2, 2, 3)), Left({"a": "gone"})))
    assert (state.participants, state.restarts) == (["b", "c"], 1)
    state = after(state, Progress(1, "started"), Joined(candidates("a")))
    assert state.phase == "running" and machine.roles(state)["a"] == "spare"


def test_growing_is_free_but_not_once_a_host_has_finished():
    state = running("ab", Rules(1, 3, 0))
    grown = settle(after(state, Joined(candidates("c"))))
    assert (grown.participants, grown.restarts) == (["a", "b", "c"], 0)
    assert after(state, Progress(0, "done", ["a"]), Joined(candidates("c"))).phase == "running"


def test_one_budget_and_backoff_from_the_second_failure():
    state, waits = running("a", Rules(1, 1, 2)), []
    while (state := settle(after(state, Progress(state.round, "failure")))).phase != "closed":
        waits.append(state.backing_off)
        state = after(state, Progress(state.round, "backoff_over"), Progress(state.round, "started"))
    assert (waits, state.restarts, state.outcome) == ([False, True], 2, "failed")


@pytest.mark.parametrize("may_move", [False, True])
def test_rank_0_leaves_its_directory_only_if_allowed(may_move):
    everyone = {**candidates("a", home="a's"), **candidates("b", home="b's")}
    state = after(State(Rules(1, 2, 3, (), may_move)), Joined(everyone), Progress(0, "started"), Left({"a": "gone"}))
    state = settle(state)
    assert state.participants == ["b"] if may_move else "--allow-rank0-move" in awaits_home(state)


def test_the_largest_valid_size_is_formed():
    uneven = {"a": Candidate(0, 4, ""), "b": Candidate(1, 3, ""), "c": Candidate(2, 4, ""), "d": Candidate(3, 2, "")}
    assert choose(uneven, Rules(1, 4, world_sizes=[4, 8, 16])) == ["a", "c"]
    assert choose(uneven, Rules(1, 4), fits=lambda names: "b" not in names) == ["a", "c", "d"]
    assert choose({name: Candidate(0, 1, "") for name in ("node10", "node2")}, Rules(2, 2)) == ["node2", "node10"]


def test_the_observer_says_when_to_ask_again_and_then_times_out():
    state, timeouts = after(State(Rules(2, 2)), Joined(candidates("a"))), Timeouts(join=60)
    statuses = {"a": Status(97, candidates("a")["a"])}
    first = observe(state, statuses, {}, 1000, timeouts)
    assert first.events == [] and first.next_deadline == 1060
    assert "1 of at least 2" in after(state, observe(state, statuses, first.timers, 1060, timeouts).events).error


def test_the_time_to_join_counts_from_the_end_of_a_pull():
    state, statuses = State(Rules(1, 1)), {"a": Status(97)}
    pulling = observe(state, statuses, {}, 1000, Timeouts(join=float("inf")))
    assert observe(state, statuses, pulling.timers, 2000, Timeouts(join=60)).next_deadline == 2060


NAMES = st.sampled_from("abcdef")
KINDS = st.sampled_from(
    ["started", "steady", "failure", "request", "last_call_over", "backoff_over", "done", "settled"]
)


class Rendezvous(RuleBasedStateMachine):
    @initialize(
        fewest=st.integers(1, 3),
        more=st.integers(0, 2),
        sizes=st.sampled_from([(), (2, 4, 6)]),
        open_ended=st.booleans(),
    )
    def begin(self, fewest, more, sizes, open_ended):
        self.state = State(Rules(fewest, fewest + more, 5, sizes, open_ended=open_ended))
        self.formed, self.initial, self.saved = {}, self.state, []

    def apply(self, event):
        before = self.state
        self.state = State.from_json(machine.step(before, [event]).to_json())
        self.saved.append(json.loads(json.dumps(saving.changes(before, self.state))))
        if self.state.round > before.round and before.phase != "preparing":
            gone = {*before.settled, *(event.hosts if isinstance(event, Progress) else ())}
            assert gone >= set(before.participants), "two live rounds"
        if self.state.cause == "grow" and before.phase == "running":
            assert self.state.restarts == before.restarts
        return before

    @rule(name=NAMES)
    def join(self, name):
        before = self.apply(Joined({name: Candidate(ord(name), 1 + ord(name) % 2, "")}))
        if before.phase == "running" and machine.roles(self.state)[name] == "spare" and not machine.growth(before):
            assert self.state.phase == "running"
        if before.phase == "running" and len(before.participants) == before.rules.max_nodes:
            assert self.state.phase == "running", "a spare caused a restart"

    @rule(name=NAMES)
    def leave(self, name):
        before = self.apply(Left({name: "gone"}))
        if before.phase == "running" and name not in before.participants and not before.last_call_over:
            assert self.state.phase == "running" or self.state.cause == "grow"

    @rule(kind=KINDS, everyone=st.booleans())
    def progress(self, kind, everyone):
        self.apply(Progress(self.state.round, kind, self.state.participants[: None if everyone else 1]))

    @rule(kind=KINDS)
    def stale_news_changes_nothing(self, kind):
        assert (
            self.apply(Progress(self.state.round - 1, kind, self.state.participants)).to_json() == self.state.to_json()
        )

    @invariant()
    def the_saved_changes_rebuild_the_state(self):
        assert json.loads(saving.restore(self.initial, self.saved).to_json()) == json.loads(self.state.to_json())

    @invariant()
    def rounds_are_sound(self):
        state, rules = self.state, self.state.rules
        assert state.restarts <= rules.max_restarts
        if state.participants:
            assert self.formed.setdefault(state.round, state.participants) == state.participants
            assert rules.min_nodes <= len(set(state.participants)) == len(state.participants) <= rules.max_nodes
            hosts = [PlacedHost(name, Host(name), 1 + ord(name) % 2, None, "", "") for name in state.participants]
            slots = place("", 0, 0, hosts).slots
            assert [slot.rank for slot in slots] == list(range(sum(host.size for host in hosts)))
            assert not rules.world_sizes or len(slots) in rules.world_sizes


TestRendezvous = Rendezvous.TestCase
TestRendezvous.settings = settings(max_examples=150, stateful_step_count=60, derandomize=True, deadline=None)
