import json
import sys

import pytest

from harness.bottleneck import Bottleneck
from harness.namespaces import UNAVAILABLE, Hosts

SERVER = """
import socket
server = socket.create_server(("far", 7000))
print("ready", flush=True)
peer = server.accept()[0]
peer.recv(50_000, socket.MSG_WAITALL)
peer.send(b".")
"""
CLIENT = """
import json, socket, time
start = time.monotonic()
peer = socket.create_connection(("far", 7000))
connected = time.monotonic()
peer.sendall(bytes(50_000))
peer.recv(1)
algorithm = peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).strip(bytes(1)).decode()
print(json.dumps([connected - start, time.monotonic() - connected, algorithm]))
"""


@pytest.mark.skipif(bool(UNAVAILABLE), reason=UNAVAILABLE or "")
def test_a_bottleneck_delays_and_limits_packets_of_real_size(network):
    hosts = Hosts(network, ["near", "far"])
    hosts.use_congestion_control("reno")
    link = Bottleneck(hosts, "far", round_trip=0.05)
    link.shape(1_000_000, queue=1)
    hosts.start("far", sys.executable, "-c", SERVER).wait_for("ready")
    client = hosts.start("near", sys.executable, "-c", CLIENT).wait_for("]")
    round_trip, transfer, algorithm = json.loads(client.log)
    assert round_trip > 0.05
    assert transfer > 0.4
    assert algorithm == "reno"
    sent = link.sent()["near"]
    assert sent.packets > 50_000 / 1448
    assert sent.payload == pytest.approx(50_000, rel=0.1)
