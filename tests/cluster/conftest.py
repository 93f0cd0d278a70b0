import pytest

from harness.ray_cluster import UNAVAILABLE, RayCluster


@pytest.fixture
def machines(network):
    """Two machines, on which nothing runs yet."""
    if UNAVAILABLE:
        pytest.skip(UNAVAILABLE)
    return RayCluster(network, "head", "helper")
