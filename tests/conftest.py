import pytest

from tests.harness import User


@pytest.fixture
def user(tmp_path):
    someone = User(tmp_path)
    yield someone
    someone.clean_up()
