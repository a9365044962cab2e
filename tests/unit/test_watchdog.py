"""What the agent tells its watchdog."""

import math
import time

import pytest

from clusterdash.agent.core.watchdog import Watchdog


@pytest.fixture
def told():
    """Gives leases that end so many seconds from now, and returns those that reached the watchdog."""
    guard, now = Watchdog("test"), time.monotonic()

    def give(*leases):
        for seconds in leases:
            guard.lease(now + seconds, 600)
        lines = guard._theirs.recv(4096).decode().removeprefix("wake\n").splitlines()
        return [round(float(line.split()[0]) - now, 1) for line in lines]

    with guard._control, guard._theirs, guard._holder, guard._to_holder:
        yield give


def test_small_renewals_are_gathered(told):
    assert told(900, 900.1, 900.2, 900.3) == [900, 900.3]


def test_a_shorter_lease_is_told_at_once(told):
    assert told(900, 899.9) == [900, 899.9]


def test_near_its_end_each_renewal_is_told(told):
    assert told(1, 1.1, 1.1) == [1, 1.1, 1.1]


def test_a_lease_without_an_end_is_told_once(told):
    assert told(math.inf, 900, math.inf, math.inf) == [900, math.inf]
