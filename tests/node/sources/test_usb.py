"""Webcams. A file stands in for FFmpeg's input device; demuxing, decoding and passing through are real."""

import errno
import sys
import time
from fractions import Fraction

import av
import numpy as np
import pytest

from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_node.sources import SourceError, SourceOptions, open_source, usb

ORANGE = (30, 120, 220)
PIXEL_FORMATS = {"rawvideo": "yuyv422", "mjpeg": "yuvj422p", "h264": "yuv420p"}
HD, VGA = (1280, 720), (640, 480)


class Webcam:
    """As libavdevice/v4l2.c: raw frames unless told otherwise, the nearest size, the driver's stamps."""

    def __init__(self, folder):
        self.folder, self.open_file = folder, av.open
        self.modes, self.clock = {"rawvideo": [VGA, HD], "mjpeg": [VGA, HD]}, time.monotonic

    def open(self, address, format, container_options, **others):
        codec = container_options.get("input_format", next(iter(self.modes)))
        if codec not in self.modes:
            raise av.ArgumentError(errno.EINVAL, "Invalid argument")
        width = int(container_options["video_size"].partition("x")[0])
        size = min(self.modes[codec], key=lambda size: abs(size[0] - width))
        frame = av.VideoFrame.from_ndarray(np.full((*size[::-1], 3), ORANGE, np.uint8), "bgr24")
        frame = frame.reformat(format=PIXEL_FORMATS[codec])
        frame.pts, frame.time_base = round(1e6 * self.clock()), Fraction(1, 10**6)
        with self.open_file(self.folder / "camera.nut", "w") as file:
            stream = file.add_stream(codec, options={"tune": "zerolatency"})
            stream.width, stream.height, stream.pix_fmt = *size, PIXEL_FORMATS[codec]
            file.mux(stream.encode(frame))
        return self.open_file(self.folder / "camera.nut", container_options=container_options, **others)


@pytest.fixture
def webcam(monkeypatch, tmp_path):
    webcam = Webcam(tmp_path)
    monkeypatch.setattr(av, "open", webcam.open)
    return webcam


def first_capture(address="/dev/null", **options):
    with usb.open_source(address, SourceOptions(**options)) as source:
        return source.read(timeout=60)


@pytest.mark.parametrize(("codec", "size"), [("rawvideo", VGA), ("rawvideo", HD), ("mjpeg", HD)])
def test_frames_are_yuv_in_true_colours(webcam, codec, size):
    webcam.modes = {codec: [VGA, HD]}
    frame = first_capture(size=size).frame
    assert (frame.layout.format, frame.layout.size) == ("yuv420p", size)
    np.testing.assert_allclose(frame.to_image()[100, 100], ORANGE, atol=3)


@pytest.mark.parametrize(
    ("h264_sizes", "size", "passthrough", "codec"),
    [
        ([HD], HD, {"h264", "jpeg"}, "h264"),
        ([VGA], HD, {"h264", "jpeg"}, "jpeg"),
        ([HD], HD, {"jpeg"}, "jpeg"),
        (None, HD, {"h264", "jpeg"}, "jpeg"),
        (None, None, {"h264", "jpeg"}, None),
        ([HD], HD, set(), None),
    ],
)
def test_the_cameras_own_packets_pass_where_they_may(webcam, h264_sizes, size, passthrough, codec):
    webcam.modes |= {"h264": h264_sizes} if h264_sizes else {}
    frame = first_capture(size=size, passthrough=frozenset(passthrough)).frame
    assert isinstance(frame, Packet if codec else VideoFrame)
    assert (getattr(frame, "codec", None), frame.layout.size) == (codec, size or VGA)


@pytest.mark.parametrize(("clock", "age"), [(lambda: time.monotonic() - 2, 2), (time.time, 0)])
def test_the_drivers_stamp_counts_if_it_is_plausible(webcam, clock, age):
    webcam.clock, started = clock, time.time()
    assert started - 0.05 < first_capture().captured_at + age < time.time() + 0.05


def test_a_size_that_the_camera_lacks_is_told(webcam, caplog):
    first_capture(size=(1920, 1080))
    assert "no 1920x1080 mode and gives 1280x720" in caplog.text


def test_a_missing_camera_gives_the_command_that_lists_them():
    with open_source("987") as source, pytest.raises(SourceError, match=r"no camera .*upsight doctor"):
        source.read(timeout=60)


def test_a_device_that_is_no_camera_is_refused_by_ffmpegs_v4l2_input():
    with pytest.raises(SourceError, match=r"gives no video \(Inappropriate ioctl"):
        first_capture()


def test_on_macos_a_number_opens_a_camera_and_never_a_screen(monkeypatch, webcam):
    listing = (
        "AVFoundation video devices:|[0] FaceTime|[1] Capture screen 0|AVFoundation audio devices:|[0] Mic"
    )

    def open_device(address, format, container_options, **others):
        assert format == "avfoundation"
        if "list_devices" not in container_options:
            return Impatient(webcam.open(address, format, container_options, **others))
        for line in listing.split("|"):
            av.logging.log(av.logging.INFO, format, line)
        raise av.error.OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(av, "open", open_device)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert first_capture("0").frame.layout.size == VGA
    with pytest.raises(SourceError, match="no camera 1"):
        first_capture("1")


class Impatient:
    """AVFoundation's input fails with EAGAIN for as long as no frame is ready."""

    def __init__(self, container):
        self.container, self.refusals = container, 3

    def __getattr__(self, name):
        return getattr(self.container, name)

    def demux(self, stream):
        if self.refusals:
            self.refusals -= 1
            raise av.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
        yield from self.container.demux(stream)
