import pytest

from tests.access import make_world


@pytest.fixture
def world(clinic, clock):
    return make_world(clinic, clock)
