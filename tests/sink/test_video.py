"""H.264 and H.265 from camera to subscriber, through real processes and sockets."""

import itertools
import time
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

import upsight
from harness.frames import coded_clip, panning
from harness.http_sink import HttpSink
from harness.images import decoded
from harness.network import PATIENCE, Network, receive_until, wait_until
from harness.peer import RawPeer
from harness.relay import Relay
from tests.clips import PLAIN_H264, PLAIN_H265, clip
from upsight_common.frames import CodedFrame
from upsight_common.images import psnr
from upsight_common.media.codecs import FrameDecoder
from upsight_common.transport import wire
from upsight_common.transport.session import Session
from upsight_sink.sr.bicubic import bicubic


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        yield HttpSink(network, settings="[streams.left]\nreferences = 'right'")


@pytest.fixture
def network(network, site):
    network.listen, network.publish = site.network.listen, site.network.publish
    return network


def moving(network, name, shape=(48, 64, 3), scene=panning, reference=False, **options):
    camera = network.publisher(name, **options)
    network.pump(lambda: camera.send(*[None] * reference, scene(camera.captured, shape)), rate=15)
    return camera


def assert_sound(frame, shape=(48, 64, 3), scale=2, least=32):
    assert psnr(frame.image, bicubic(panning(frame.sequence, shape), scale)) > least


def packets_of(network, name, **hello):
    """The frames that a client of the bare protocol gets."""
    peer, session = network.keep(RawPeer(network.publish)), Session(time.monotonic())
    peer.send(wire.Hello(role="viewer", streams=(name,), **hello))
    assert isinstance(peer.receive(), wire.Welcome)

    def frames():
        while True:
            message = session.read(peer.socket.recv_multipart(), time.monotonic())
            peer.socket.send_multipart(session.write(wire.BEAT, time.monotonic()))
            if isinstance(message, CodedFrame):
                yield message

    return frames()


@pytest.mark.parametrize(("codec", "shape"), [(None, (45, 63, 3)), (None, (45, 63)), ("h265", (48, 64, 3))])
def test_video_is_the_default_and_every_kind_of_subscriber_may_join_late(network, site, codec, shape):
    moving(network, name := f"late-{codec}-{len(shape)}", shape, codec=codec)
    receive_until(network.subscriber(name), lambda frame: frame.sequence > 3)
    assert site.streams()[name]["codec"] == (codec or "h264")
    for options in {}, {"codec": "h264"}, {"codec": "lossless"}:
        for raw in False, True:
            with upsight.Subscriber(network.publish, name, raw=raw, **options) as frames:
                for _ in range(3):
                    assert_sound(frame := frames.receive(PATIENCE), shape, 1 if raw else 2, least=29)
                    frame.image[:] = 0  # It is the reader's own, and no decoder's.


def test_a_client_that_names_no_video_codec_gets_jpeg_whatever_the_node_sends(network, site):
    moving(network, "sharp", reference=True)
    receive_until(network.subscriber("sharp"), lambda frame: frame.sequence > 3)
    for raw in False, True:
        frame = next(packets_of(network, "sharp", raw=raw))
        assert psnr(decoded(frame.packets["high"].data), panning(frame.sequence)) > 30
    assert decoded(site.get("/streams/sharp.jpg").body).shape == (48, 64, 3)


def test_a_reference_from_another_node_is_video_too_and_survives_its_restart(network, site):
    left, frames = network.publisher("left"), network.subscriber("left")
    for _ in range(2):
        with upsight.Publisher(network.listen, "right") as right:

            def capture(right=right):
                now = time.time()
                right.send(None, panning(left.captured, (96, 128, 3)), captured_at=now)
                left.send(panning(left.captured), captured_at=now)

            stop, since = network.pump(capture, rate=15), left.captured
            receive_until(
                frames, lambda frame, since=since: frame.treatment.references and frame.sequence > since + 4
            )
            response = site.get("/streams/left.jpg?view=reference")
            assert (
                psnr(decoded(response.body), panning(int(response.headers["X-Sequence"]), (96, 128, 3))) > 30
            )
            stop()


def test_scale_one_delivers_the_cameras_size_whatever_the_link_makes_the_node_send(network, site):
    link, shape = network.keep(Relay(network.listen)), (181, 321, 3)
    moving(
        network,
        "thin",
        shape,
        lambda number, shape: panning(number, shape, number // 4 % 8),
        address=link.address,
        scale=1,
    )
    frames, raw = network.subscriber("thin", codec="lossless"), network.subscriber("thin", raw=True)
    for rate, sent in (None, [321, 181]), (6e4, [161, 91]):
        link.rate = rate
        wait_until(lambda sent=sent: site.streams().get("thin", {}).get("sent_size") == sent)
        since = time.time()
        for reader in frames, raw:
            assert (
                receive_until(reader, lambda frame, since=since: frame.captured_at > since).image.shape
                == shape
            )


def test_a_bitrate_is_a_ceiling_on_all_that_is_sent(network):
    link, started = network.keep(Relay(network.listen)), time.monotonic()
    moving(
        network,
        "capped",
        (96, 128, 3),
        lambda number, shape: panning(number, shape, number % 8),
        address=link.address,
        bitrate="100k",
    )
    receive_until(network.subscriber("capped"), lambda frame: frame.sequence > 45)
    assert 8 * link.bytes_up < 1e5 * (time.monotonic() - started + 1.5)


def test_a_subscriber_that_was_cut_off_goes_on_at_a_key_frame(network):
    moving(network, "cut")
    link = network.keep(Relay(network.publish))
    readers = [
        network.subscriber("cut", address=link.address, **kind) for kind in ({"codec": "h264"}, {"raw": True})
    ]
    near = network.subscriber("cut", codec="h264")
    start = max(reader.receive(PATIENCE).sequence for reader in readers)
    link.passing.clear()
    for _ in range(25):
        assert_sound(near.receive(PATIENCE))
    link.passing.set()
    for reader, scale in zip(readers, (2, 1), strict=True):
        while (frame := reader.receive(PATIENCE)).sequence < start + 45:
            assert_sound(frame, scale=scale)


def test_the_sink_asks_for_a_key_frame_and_shows_nothing_damaged_until_then(network):
    frames, node, sent = (
        network.subscriber("gap", codec="lossless"),
        network.keep(RawPeer(network.listen)),
        coded_clip(8, stream="gap", gop=6),
    )
    wait_until(lambda: not frames.problem)
    node.send(wire.Hello(role="node", streams=("gap",), run="a"))
    node.send(sent[0])
    assert_sound(frames.receive(PATIENCE))
    node.send(sent[3])
    assert node.receive(wire.KeyRequest).stream == "gap"
    node.send(sent[6])
    assert_sound(frame := frames.receive(PATIENCE))
    assert (frame.sequence, frame.skipped["no_key_frame"]) == (6, 1)


def own_slices(path):
    """The end of each of a file's packets, which neither Annex B nor parameter sets change."""
    with av.open(path) as file:
        return [bytes(packet)[-8:] for packet in file.demux(video=0) if packet.size]


@pytest.mark.parametrize(
    ("options", "codec"),
    [(PLAIN_H264, "h264"), (PLAIN_H265, "h265"), ("-c:v mjpeg -pix_fmt yuvj420p", "jpeg")],
)
def test_a_cameras_own_packets_pass_untouched(network, tmp_path, options, codec):
    path = clip(tmp_path / "camera.mkv", options, "-t 1")
    frames = packets_of(network, f"own-{codec}", raw=True, decodes=("h264", "h265"))
    network.node(f"own-{codec}", path)
    for frame in itertools.islice(frames, 5):
        assert (frame.packets["low"].codec, frame.packets["low"].data[-8:]) == (
            codec,
            own_slices(path)[frame.sequence],
        )


def test_a_camera_with_a_long_wait_between_key_frames_serves_a_late_joiner_at_once(network):
    camera, sent = network.publisher("long"), coded_clip(400)
    wait_until(lambda: not camera.problem)
    network.pump(lambda: camera.send(sent[camera.captured].packets["low"]), rate=15)
    receive_until(network.subscriber("long"), lambda frame: frame.sequence > 10)
    assert_sound(network.subscriber("long", raw=True).receive(PATIENCE), scale=1)


def test_a_camera_that_does_not_fit_is_encoded_again_until_it_does(network):
    link, sent = network.keep(Relay(network.listen)), coded_clip(10, "jpeg")
    camera, frames = (
        network.publisher("fit", address=link.address),
        packets_of(network, "fit", raw=True, decodes=("h264",)),
    )
    network.pump(lambda: camera.send(sent[camera.captured % 10].packets["low"]), rate=15)
    decoder, deadline = FrameDecoder(), time.monotonic() + PATIENCE
    for rate, codec in (None, "jpeg"), (1.2e5, "h264"), (None, "jpeg"):
        link.rate = rate
        for frame in frames:
            assert psnr(decoder.decode(frame).image, panning(frame.sequence % 10)) > 22
            assert time.monotonic() < deadline
            if frame.packets["low"].codec == codec:
                break


def test_a_file_with_b_frames_comes_in_order(network, tmp_path):
    path = clip(tmp_path / "b.mp4", "-c:v libx264 -bf 3 -pix_fmt yuv420p -t 1")
    with av.open(path) as file:
        truths = [frame.to_ndarray(format="gray") for frame in file.decode(video=0)]
    frames = network.subscriber("b", raw=True)
    wait_until(lambda: not frames.problem)
    network.node("b", path)
    for _ in range(4):
        frame = frames.receive(PATIENCE)
        assert (
            np.argmax([psnr(cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY), each) for each in truths])
            == frame.sequence
        )


def test_quality_chooses_jpeg_and_does_not_go_with_video(network, site):
    moving(network, "jpeg", quality=50)
    assert wait_until(lambda: site.streams().get("jpeg", {}).get("codec")) == "jpeg"
    with pytest.raises(upsight.InputError, match="quality is for JPEG"):
        network.publisher(codec="h264", quality=50)
