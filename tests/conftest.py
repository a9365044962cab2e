import gc

import pytest

from tests.harness import User


def pytest_collection_finish():
    """Textual makes much garbage, and searching for it would take a tenth of the workers' time."""
    gc.set_threshold(50_000)


@pytest.fixture
def user(tmp_path):
    someone = User(tmp_path)
    yield someone
    someone.clean_up()
