import pytest

from harness.machines import UNAVAILABLE, Machines


@pytest.fixture
def machines(network):
    """Two machines, on which nothing runs yet."""
    if UNAVAILABLE:
        pytest.skip(UNAVAILABLE)
    return Machines(network, "head", "helper")
