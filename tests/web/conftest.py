from contextlib import closing

import pytest

from harness.http_sink import HttpSink
from harness.network import Network
from tests import borrower

SETTINGS = """
[streams.guided]
method = "borrower"
[streams.widow]
references = "never"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("site"))) as network:
        site = HttpSink(network, settings=SETTINGS, program=borrower.PROGRAM)
        yield site
        assert "Traceback" not in site.sink.log


@pytest.fixture
def cameras(site, network):
    """Connects to the shared sink, and hangs up when the test is over."""
    network.listen, network.publish = site.network.listen, site.network.publish
    return network
