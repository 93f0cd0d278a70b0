import pytest

from harness.ray_cluster import UNAVAILABLE, RayCluster

TELLING = {"RAY_preload_python_modules": "tests.cluster.methods"}


@pytest.fixture
def machines(network):
    """Two machines, on which nothing runs yet."""
    if UNAVAILABLE:
        pytest.skip(UNAVAILABLE)
    return RayCluster(network, "head", "helper")
