import os
from pathlib import Path

import pytest

from tests.lab import Lab

os.environ["LAB_QUICK"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.cluster)


@pytest.fixture
def lab():
    """Four fresh hosts, with all that makes real clusters awkward."""
    with Lab(4, rough=True) as hosts:
        yield hosts


@pytest.fixture
def user(lab):
    with lab.login() as someone:
        yield someone


@pytest.fixture(scope="class")
def class_lab():
    """For the tests of a class together. They must not ask for `lab` or `user`: only one lab stands at a time."""
    with Lab(4, rough=True) as hosts:
        yield hosts


@pytest.fixture(scope="class")
def class_user(class_lab):
    with class_lab.login() as someone:
        yield someone
