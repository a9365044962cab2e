import tempfile
from pathlib import Path

import pytest

from tests.harness import User
from tests.lab import FRAMEWORK_PYTHON, Lab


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
    """On the login host, in a directory that all hosts share."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as directory:
        someone = User(Path(directory), lab.head, FRAMEWORK_PYTHON)
        yield someone
        someone.clean_up()
