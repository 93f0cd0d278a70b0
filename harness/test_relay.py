import socket
import time
from contextlib import closing

from harness.relay import Relay


def test_a_relay_is_as_thin_and_as_long_as_it_is_told_and_counts_bytes():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Relay(f"tcp://127.0.0.1:{server.getsockname()[1]}")) as relay,
        socket.create_connection(("127.0.0.1", int(relay.address.rpartition(":")[2]))) as near,
        server.accept()[0] as far,
    ):

        def crossing_seconds(source, target, size):
            start, data = time.monotonic(), (bytes(range(250)) * 100)[:size]
            source.sendall(data)
            assert target.recv(size, socket.MSG_WAITALL) == data
            return time.monotonic() - start

        relay.rate = 800_000
        assert crossing_seconds(near, far, 20_000) > 0.18
        relay.rate, relay.round_trip = None, 0.2
        assert crossing_seconds(far, near, 10) > 0.1
        assert (relay.bytes_up, relay.bytes_down) == (20_000, 10)
