"""The boards' encoders, in a real GStreamer whose elements of those names are stand-ins."""

import sys
from contextlib import closing
from importlib import import_module

import cv2
import numpy as np
import pytest

from upsight_common.errors import UpsightError
from upsight_common.media import hardware
from upsight_common.media.adaptive import AdaptiveEncoder, Budget
from upsight_common.media.bitstream import Packetizer
from upsight_common.media.frame import Colour, Layout, VideoFrame
from upsight_common.media.hardware import open_hardware_encoder
from upsight_common.media.video import EncoderSettings, VideoDecoder

PI_4 = "raspberrypi,4-model-b brcm,bcm2711"
ORIN_NX = "nvidia,p3768-0000+p3767-0000 nvidia,p3767-0000 nvidia,tegra234"
SIZE, RATE = (170, 162), 15


@pytest.fixture
def board(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "DEVICE_TREE", tmp_path / "compatible")
    hardware._gstreamer_with.cache_clear()
    return lambda names: hardware.DEVICE_TREE.write_text(names.replace(" ", "\0") + "\0")


@pytest.fixture
def elements(monkeypatch):
    """PyGObject has no wheels, so this takes the system's, as a node does."""
    monkeypatch.setattr(sys, "path", [*sys.path, "/usr/lib/python3/dist-packages"])
    pytest.importorskip("gi", reason="needs python3-gi for this version of Python", exc_type=ImportError)
    elements = import_module("tests.common.encoder_elements")
    monkeypatch.setattr(elements.Gst, "parse_launch", elements.parse_launch)
    return elements


def frames(count, grey=False):
    """A drifting texture: no frame resembles its neighbour, and each takes the bits that it is given."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 150, (SIZE[1], 900, 3)), None, 1.5)
    for number in range(count):
        noise = np.random.default_rng(number).normal(0, 4, (*SIZE[::-1], 3))
        image = (texture[:, 5 * number :][:, : SIZE[0]] + noise).clip(0, 255).astype(np.uint8)
        yield VideoFrame.of(image[..., 0] if grey else image).to_planar(Colour("bt709"))


def open_encoder(layout, bitrate=2e6, finest_qp=10):
    return closing(open_hardware_encoder(EncoderSettings("h264", layout, RATE, bitrate, finest_qp)))


@pytest.mark.parametrize(("names", "grey"), [(PI_4, False), (PI_4, True), (ORIN_NX, False)])
def test_each_frame_comes_back_at_once_and_is_a_key_frame_only_on_request(board, elements, names, grey):
    board(names)
    clip, decoder = list(frames(70, grey)), VideoDecoder()
    packetizer, keys = Packetizer("h264", clip[0].layout), []
    with open_encoder(clip[0].layout) as encoder:
        for number, frame in enumerate(clip):
            packet = packetizer.packet(encoder.encode(frame, key=number == 3))
            keys += [number] * packet.key
            for decoded, sent in zip(decoder.decode(packet).planes, frame.planes, strict=True):
                assert cv2.PSNR(decoded, sent) > 35
    assert keys == [0, 3]


@pytest.mark.parametrize("names", [PI_4, ORIN_NX])
def test_the_bitrate_changes_while_it_runs_and_the_quality_has_its_ceiling(board, elements, names):
    board(names)
    clip = list(frames(45))

    def bitrate(encoder):
        return 8 * RATE * np.mean([len(encoder.encode(frame, False)) for frame in clip][15:])

    with open_encoder(clip[0].layout, bitrate=610_000) as encoder:
        assert bitrate(encoder) == pytest.approx(600_000, rel=0.2)
        assert encoder.set_bitrate(110_000)
        assert bitrate(encoder) == pytest.approx(100_000, rel=0.25)
    with open_encoder(clip[0].layout, bitrate=610_000, finest_qp=40) as encoder:
        assert bitrate(encoder) < 100_000


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"after": "! identity error-after=2"}, "v4l2h264enc failed"),
        ({"after": "! identity drop-buffer-flags=delta-unit", "obeys_requests": False}, "did not return"),
        ({"obeys_requests": False}, "no key frame"),
    ],
)
def test_an_encoder_that_breaks_its_contract_raises(monkeypatch, board, elements, fault, reason):
    board(PI_4)
    monkeypatch.setattr(hardware, "FRAME_SECONDS", 0.5)
    for name, value in fault.items():
        monkeypatch.setattr(elements.StandIn, name, value)
    first, second = frames(2)
    with open_encoder(first.layout) as encoder:
        encoder.encode(first, True)
        with pytest.raises(UpsightError, match=reason):
            encoder.encode(second, True)


@pytest.mark.parametrize("fault", [None, "! identity error-after=3", "! no-such-element"])
def test_a_stream_loses_no_frame_when_software_must_take_over(monkeypatch, caplog, board, elements, fault):
    board(PI_4)
    monkeypatch.setattr(hardware.PiEncoder, "OUTPUT_CAPS", f" {fault or ''}")
    decoder, budget = VideoDecoder(), Budget(2e6, 1e6, 1 / RATE)
    with closing(AdaptiveEncoder("h264", finest_qp=10, may_shrink=True)) as encoder:
        for frame in frames(6):
            assert cv2.PSNR(decoder.decode(encoder.encode(frame, budget)).planes[0], frame.planes[0]) > 35
    assert ("software" in caplog.text) == bool(fault)


@pytest.mark.parametrize(
    ("names", "codec", "size"),
    [
        (None, "h264", (640, 360)),
        ("raspberrypi,5-model-b brcm,bcm2712", "h264", (640, 360)),
        ("nvidia,p3768-0000+p3767-0005-super nvidia,p3767-0005 nvidia,tegra234", "h264", (640, 360)),
        (PI_4, "h265", (640, 360)),
        (PI_4, "h264", (2028, 1520)),
        (ORIN_NX, "h264", (64, 48)),
    ],
)
def test_there_is_silently_none_where_the_hardware_has_none(monkeypatch, caplog, board, names, codec, size):
    monkeypatch.setitem(sys.modules, "gi", None)
    if names:
        board(names)
    assert open_hardware_encoder(EncoderSettings(codec, Layout(*size, "yuv420p"), RATE, 1e6, 10)) is None
    assert not caplog.text


def test_a_board_without_pygobject_says_once_how_to_get_it(monkeypatch, caplog, board):
    monkeypatch.setitem(sys.modules, "gi", None)
    board(PI_4)
    for _ in range(2):
        assert open_hardware_encoder(EncoderSettings("h264", Layout(64, 48, "gray8"), RATE, 1e6, 10)) is None
    assert caplog.text.count("apt install python3-gi") == 1
