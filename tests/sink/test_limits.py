"""A running sink meets what is malformed or too much, and serves everyone else as before."""

import time

import msgpack
import numpy as np
import pytest
import zmq

from harness.frames import still
from harness.images import noise_image
from harness.network import PATIENCE, receive_until, wait_until
from harness.peer import RawPeer
from upsight_common.frames import CodedFrame
from upsight_common.limits import MAX_PART_BYTES, MAX_STREAMS, MAX_SUBSCRIBERS
from upsight_common.transport import wire

STAMP = wire.Stamp(clock=0, time=0)


def frame(sequence, image=None, codec="jpeg"):
    return CodedFrame(
        "odd", "a", sequence, 0.0, 0.0, {"low": still(noise_image() if image is None else image, codec)}
    )


@pytest.fixture
def odd(network):
    stranger = network.keep(RawPeer(network.listen))
    stranger.send(wire.Hello(role="node", streams=("odd",), run="a"))
    return stranger


def test_malformed_messages_are_dropped_and_logged_once(network, odd):
    sink, frames = network.sink(), network.subscriber("odd")
    wait_until(lambda: not frames.problem)
    odd.send(frame(0))
    assert frames.receive(PATIENCE).sequence == 0
    header, png = wire.pack(frame(1, codec="png"), STAMP)
    for parts in [b""], [b"\xc1"], [header], [header, b"junk"], [header, *[b"x"] * 1000], [b"\x91" * 9999]:
        odd.socket.send_multipart(parts)
    odd.socket.send_multipart([header, png[:60] + bytes(40) + png[100:]])  # Only decoding shows this damage.
    sink.wait_for("png image is damaged")
    odd.send(frame(2))
    assert frames.receive(PATIENCE).skipped == {"malformed": 1}
    assert sink.log.count("dropped a message") == 1
    assert "Traceback" not in sink.log


def test_a_node_at_the_wrong_port_is_logged_as_a_node(network):
    sink = network.sink()
    network.publisher(address=network.publish)
    sink.wait_for("refused a node at 127.0.0.1: this port is for viewers")
    assert "a viewer" not in sink.log


def test_a_client_is_told_what_it_does_wrong(network):
    network.sink()
    client = network.keep(RawPeer(network.listen))
    client.send(frame(0))
    assert "start with a hello" in client.receive().message
    client.send(wire.Hello(role="viewer"))
    assert "this port is for nodes" in client.receive().message
    client.socket.send(msgpack.packb({"version": 2, "type": "hello"}))
    assert "update the older end" in client.receive().message


def test_an_oversize_part_ends_its_connection_alone(network, odd):
    sink, frames = network.sink(), network.subscriber("door")
    network.camera()
    odd.send(frame(0))
    sink.wait_for("odd is online")
    hang_ups = odd.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    odd.socket.send_multipart([b"", bytes(MAX_PART_BYTES + 1)], copy=False)
    assert hang_ups.poll(PATIENCE * 1000)
    now = time.time()
    receive_until(frames, lambda frame: frame.captured_at > now)


def test_a_frame_that_would_grow_past_the_limit_gets_the_largest_scale_that_fits(network):
    network.sink("--scale", 4)
    camera, frames = network.camera(image=np.zeros((2, 5000), np.uint8)), network.subscriber("door")
    assert frames.receive(PATIENCE).image.shape == (6, 15000)
    assert "Scale 3: 5000x2 times 4 is past the limit" in wait_until(lambda: camera.stream_problem)


@pytest.mark.parametrize(("role", "limit"), [("node", MAX_STREAMS), ("viewer", MAX_SUBSCRIBERS)])
def test_past_the_limit_of_peers_one_must_leave_before_another_joins(network, role, limit):
    network.sink()
    context = zmq.Context()

    def join(number):
        socket = context.socket(zmq.DEALER)
        socket.rcvtimeo = PATIENCE * 1000
        socket.connect(network.listen if role == "node" else network.publish)
        socket.send_multipart(wire.pack(wire.Hello(role=role, streams=(f"s{number}",), run="a"), STAMP))
        return socket, wire.unpack(socket.recv_multipart())[0]

    try:
        peers = [join(number) for number in range(limit)]
        assert all(isinstance(answer, wire.Welcome) for _, answer in peers)
        assert f"limit of {limit}" in join(limit)[1].message
        peers[0][0].close(0)
        wait_until(lambda: isinstance(join(limit)[1], wire.Welcome))
    finally:
        context.destroy(0)
