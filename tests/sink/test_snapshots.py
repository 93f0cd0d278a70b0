"""Snapshots, from a node through a real sink."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from harness.network import PATIENCE, receive_until
from tests.sr.photographs import photograph
from upsight_common.errors import MalformedError
from upsight_common.images import psnr
from upsight_common.media import stills
from upsight_common.media.frame import VideoFrame
from upsight_common.transport import wire
from upsight_sink.ingest.snapshots import SnapshotAssembler

TRUTH = photograph(True)
LOW = cv2.resize(TRUTH, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)


def gain(subscriber):
    frame = receive_until(subscriber, lambda frame: frame.treatment.guidance == "snapshot")
    return psnr(frame.image, TRUTH) - psnr(
        cv2.resize(LOW, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), TRUTH
    )


def test_a_node_makes_snapshots_of_the_frames_that_it_shrinks(network):
    network.sink(method="live")
    cv2.imwrite(str(path := network.folder / "scene.png"), TRUTH)
    network.node("door", path, "--loop", "--rate", 10, "--shrink", 4, "--snapshots", 0.5)
    assert gain(network.subscriber("door", codec="lossless")) > 4


def test_a_snapshot_crosses_a_thin_link_between_the_frames(network):
    network.sink(method="live")
    subscriber = network.subscriber("door", codec="lossless")
    camera = network.publisher(scale=4, bitrate="60k")
    network.pump(lambda: (camera.send(LOW), camera.send_snapshot(TRUTH)), rate=10)
    subscriber.receive(PATIENCE)
    camera.dropped.clear()
    assert gain(subscriber) > 4
    # Sent whole, it would have held the link for twenty frames.
    assert camera.dropped.total() < 5


def test_a_node_fetches_snapshots_and_outlives_their_failure(network):
    # The substream is cropped from a wider view.
    wide = cv2.copyMakeBorder(TRUTH, 0, 0, 40, 40, cv2.BORDER_REFLECT)
    answers = iter([b"not a JPEG"])

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "image/jpeg")
            self.end_headers()
            self.wfile.write(next(answers, cv2.imencode(".jpg", wide)[1].tobytes()))

    network.sink(method="live")
    cv2.imwrite(str(path := network.folder / "substream.png"), LOW)
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://admin:secret@127.0.0.1:{server.server_port}/picture"
        flags = "--loop", "--rate", 10, "--scale", 4, "--snapshots", 0.5, "--snapshot-source", address
        node = network.node("door", path, *flags)
        assert gain(network.subscriber("door", codec="lossless")) > 4
        server.shutdown()
    assert "no snapshot" in node.log
    assert "secret" not in node.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--snapshots", 2], "give shrink, low_size or snapshot_source"),
        (["--snapshot-source", "admin:secret@camera/picture"], "must begin with http://"),
        (["--snapshots", 2, "--view", "high"], "view high"),
    ],
)
def test_snapshots_that_cannot_work_are_an_error(network, flags, cause):
    node = network.node("door", "simulated:left", *flags)
    assert node.popen.wait(PATIENCE) == 1
    assert cause in node.log
    assert "secret" not in node.log


def test_pieces_must_follow_each_other_and_make_the_stated_jpeg():
    data = stills.encode(VideoFrame.of(np.zeros((8, 12), np.uint8)), "jpeg").data

    def piece(start, end, width=12):
        sent = wire.SnapshotPiece(
            captured_at=1.0,
            format="gray8",
            width=width,
            height=8,
            size=len(data),
            offset=start,
            data=data[start:end],
        )
        return wire.unpack(wire.pack(sent, wire.Stamp(0.0, 0.0)))[0]

    assembler = SnapshotAssembler()
    assert [assembler.add(piece(0, 0)), assembler.add(piece(0, 50))] == [None, None]
    assert assembler.add(piece(50, None)).data == data
    for wrong in piece(50, None), piece(0, None, width=13), piece(0, None, width=1 << 20):
        with pytest.raises(MalformedError):
            assembler.add(wrong)
