"""The Pi camera, against a double that is built from Picamera2's source."""

import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from upsight_common.errors import InputError
from upsight_node.sources import SourceError, SourceOptions, open_source
from upsight_node.sources.inventory import attached_cameras

ORANGE = (30, 120, 220)
WHOLE_SENSOR = (0, 0, 3280, 2464)
CAMERA_MODULE_2 = [
    {"size": size, "bit_depth": bits, "fps": rate, "crop_limits": crop}
    for bits in (10, 8)
    for size, rate, crop in [
        ((640, 480), 103.33, (1000, 752, 1280, 960)),
        ((1640, 1232), 41.85, WHOLE_SENSOR),
        ((1920, 1080), 47.57, (680, 692, 1920, 1080)),
        ((3280, 2464), 21.19, WHOLE_SENSOR),
    ]
]


class Picamera2:
    """It picks a mode by size unless it is given one, pads YUV rows, and discards its first seven frames."""

    sensor_modes, held, opened = CAMERA_MODULE_2, 0, None

    @staticmethod
    def global_camera_info():
        return [
            {"Model": "imx219", "Id": "/base/soc/i2c0mux/i2c@1/imx219@10"},
            {"Model": "C270", "Id": "/base/scb/pcie@7d500000/pci@0,0/usb@0,0-1.3:1.0-046d:0825"},
        ]

    def __init__(self, number):
        Picamera2.opened, self.discarded = self, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        assert not self.held

    def create_video_configuration(self, main, lores=None, sensor=None, colour_space=None, controls=None):
        assert lores is None or lores["format"] == "YUV420", "before the Pi 5, lores must be YUV"
        width, height = (sensor or {}).get("output_size", main["size"])
        self.mode = min(self.sensor_modes, key=lambda mode: abs(np.prod(mode["size"]) - width * height))
        self.period = max(controls["FrameDurationLimits"][0] / 1e6, 1 / self.mode["fps"])
        default = "Rec709" if main["size"][1] >= 720 else "Smpte170m"
        return {"main": main, "lores": lores, "colour_space": colour_space or default}

    def configure(self, configuration):
        self.configuration = configuration
        for stream in filter(None, (configuration["main"], configuration["lores"])):
            width, height = (side - side % 2 for side in stream["size"])
            stream.update(size=(width, height), stride=width + -width % 64)

    def camera_configuration(self):
        return self.configuration

    def start(self):
        self.discarded = 7

    def cancel_all_and_flush(self):
        pass

    @contextmanager
    def captured_request(self, wait=None):
        if (self.discarded + 1) * self.period > wait:
            raise TimeoutError
        time.sleep(0.005)
        metadata = {"SensorTimestamp": time.monotonic_ns() - 100 * 10**9, "ExposureTime": 200 * 10**6}
        self.held, self.discarded = self.held + 1, 0
        yield SimpleNamespace(make_array=self.make_array, get_metadata=lambda: metadata)
        self.held -= 1

    def make_array(self, name):
        stream, space = self.configuration[name], self.configuration["colour_space"]
        assert self.held
        assert stream["format"] == "YUV420"
        red, blue = {"Smpte170m": (0.299, 0.114), "Rec709": (0.2126, 0.0722)}[space]
        b, g, r = np.divide(ORANGE, 255)
        y = red * r + (1 - red - blue) * g + blue * b
        values = 16 + 219 * y, 128 + 112 * (b - y) / (1 - blue), 128 + 112 * (r - y) / (1 - red)
        (width, height), stride, planes = stream["size"], stream["stride"], []
        for value, step in zip(values, (1, 2, 2), strict=True):
            plane = np.zeros((height // step, stride // step), np.uint8)
            plane[:, : width // step] = round(value)
            planes.append(plane.ravel())
        return np.concatenate(planes).reshape(height * 3 // 2, stride)


@pytest.fixture(autouse=True)
def raspberry_pi(monkeypatch):
    spaces = SimpleNamespace(Smpte170m=lambda: "Smpte170m", Rec709=lambda: "Rec709")
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    monkeypatch.setitem(sys.modules, "libcamera", SimpleNamespace(ColorSpace=spaces))


def first_capture(text="picamera", **options):
    with open_source(text, SourceOptions(**options)) as source:
        return source.read(timeout=60)


@pytest.mark.parametrize("size", [(1280, 720), (650, 482)])
def test_both_streams_are_yuv_in_true_colours_timed_by_the_middle_of_the_exposure(size):
    capture = first_capture(size=size, low_size=(427, 238))
    for frame, (width, height) in (capture.frame, size), (capture.low, (426, 238)):
        assert frame.layout.format == "yuv420p"
        np.testing.assert_allclose(frame.to_image(), np.full((height, width, 3), ORANGE), atol=2)
    assert 200 <= time.time() - capture.captured_at < 260


@pytest.mark.parametrize(
    ("size", "rate", "mode"),
    [
        ((640, 480), None, (1640, 1232)),
        ((640, 480), 90, (1640, 1232)),
        ((1280, 720), 15, (1640, 1232)),
        ((1920, 1080), None, (3280, 2464)),
    ],
)
def test_the_field_of_view_is_whole_at_any_size_and_rate(caplog, size, rate, mode):
    first_capture(size=size, rate=rate)
    assert (Picamera2.opened.mode["size"], Picamera2.opened.mode["crop_limits"]) == (mode, WHOLE_SENSOR)
    assert ("gives only 41.85 frames" in caplog.text) == (rate == 90)


def test_a_cropped_mode_can_be_named():
    first_capture("picamera:0@640x480", size=(640, 480), rate=90)
    assert Picamera2.opened.mode["size"] == (640, 480)
    assert Picamera2.opened.period == pytest.approx(1 / 90, abs=1e-6)
    with pytest.raises(SourceError, match=r"it has 640x480, 1640x1232, 1920x1080, 3280x2464$"):
        first_capture("picamera:0@800x600")
    with pytest.raises(InputError, match="sensor mode"):
        first_capture("picamera:0@wide")


@pytest.mark.parametrize("rate", [0.01, 1, 4, 15])
def test_the_sensor_runs_at_a_multiple_of_a_slow_rate(rate):
    first_capture(size=(64, 48), rate=rate)
    multiple = 1 / (rate * Picamera2.opened.period)
    assert multiple == pytest.approx(round(multiple), rel=1e-4)


@pytest.mark.parametrize("number", [1, 2])
def test_a_webcam_is_no_pi_camera(number):
    assert [source for source, _ in attached_cameras() if "picamera" in source] == ["picamera:0"]
    with pytest.raises(SourceError, match=f"no Pi camera {number}; `upsight doctor`"):
        first_capture(f"picamera:{number}")


@pytest.mark.parametrize(
    ("text", "library", "cure"),
    [
        ("picamera", "picamera2", "apt install python3-picamera2"),
        ("realsense", "pyrealsense2", "pip install"),
    ],
)
def test_a_missing_library_gives_the_command_that_installs_it(monkeypatch, text, library, cure):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SourceError, match=cure):
        open_source(text)
