import os
from contextlib import closing

import pytest

# Read when Numba is first imported; the processes that tests start inherit it.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def network(tmp_path):
    from harness.network import Network

    with closing(Network(tmp_path)) as network:
        yield network
