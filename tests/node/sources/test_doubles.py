"""Cameras that cannot run without hardware, against doubles built from their libraries' documentation."""

import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from upsight_node.sources import SourceError, SourceOptions, open_source, usb

ORANGE = (30, 120, 220)


class Picamera2:
    """Formats are named by their little-endian word, YUV rows keep their padding, and time is monotonic."""

    held = 0

    @staticmethod
    def global_camera_info():
        return [{"Model": "imx219"}]

    def __init__(self, number):
        self.started = False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        assert not self.held

    def create_video_configuration(self, main, lores=None, colour_space=None, controls=None):
        assert lores is None or lores["format"] == "YUV420", "before the Pi 5, lores must be YUV"
        return {"main": main, "lores": lores, "colour_space": colour_space or "Rec709"}

    def configure(self, configuration):
        self.configuration = configuration

    def camera_configuration(self):
        return self.configuration

    def start(self):
        self.started = True

    def cancel_all_and_flush(self):
        pass

    @contextmanager
    def captured_request(self, wait=None):
        assert self.started
        time.sleep(0.005)
        facts = {"SensorTimestamp": time.monotonic_ns() - 100 * 10**9, "ExposureTime": 200 * 10**6}
        self.held += 1
        yield SimpleNamespace(make_array=self.make_array, get_metadata=lambda: facts)
        self.held -= 1

    def make_array(self, name):
        assert self.held
        (width, height), layout = self.configuration[name]["size"], self.configuration[name]["format"]
        if layout != "YUV420":
            return np.full((height, width, 3), {"RGB888": ORANGE, "BGR888": ORANGE[::-1]}[layout], np.uint8)
        red, blue = {"Smpte170m": (0.299, 0.114), "Rec709": (0.2126, 0.0722)}[
            self.configuration["colour_space"]
        ]
        b, g, r = np.divide(ORANGE, 255)
        y = red * r + (1 - red - blue) * g + blue * b
        values = 16 + 219 * y, 128 + 112 * (b - y) / (1 - blue), 128 + 112 * (r - y) / (1 - red)
        stride, planes = -(-width // 64) * 64, []
        for value, step in zip(values, (1, 2, 2), strict=True):
            plane = np.zeros((height // step, stride // step), np.uint8)
            plane[:, : width // step] = round(value)
            planes.append(plane.ravel())
        return np.concatenate(planes).reshape(height * 3 // 2, stride)


@pytest.fixture
def raspberry_pi(monkeypatch):
    spaces = SimpleNamespace(Smpte170m=lambda: "Smpte170m")
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    monkeypatch.setitem(sys.modules, "libcamera", SimpleNamespace(ColorSpace=spaces))


def test_a_pi_camera_gives_both_streams_in_bgr_and_the_middle_of_the_exposure(raspberry_pi):
    with open_source("picamera", SourceOptions(size=(1280, 720), low_size=(426, 240))) as source:
        exposure = source.read(timeout=60)
    np.testing.assert_array_equal(exposure.image, np.full((720, 1280, 3), ORANGE))
    np.testing.assert_allclose(exposure.low.to_image(), np.full((240, 426, 3), ORANGE), atol=2)
    assert 200 <= time.time() - exposure.captured_at < 260


def test_a_missing_pi_camera_gives_the_command_that_lists_them(raspberry_pi):
    with open_source("picamera:1") as source, pytest.raises(SourceError, match="rpicam-hello --list-cameras"):
        source.read(timeout=60)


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


class Webcam:
    """OpenCV's V4L2 backend: it falls back on a size that it has, and gives the driver's stamp in ms."""

    def __init__(self, stamp):
        self.stamp, self.settings = stamp, {}

    def set(self, key, value):
        self.settings[key] = value

    def get(self, key):
        return {cv2.CAP_PROP_FRAME_WIDTH: 64, cv2.CAP_PROP_FRAME_HEIGHT: 48}.get(key) or 1000 * self.stamp()

    def grab(self):
        time.sleep(0.005)
        return True

    def retrieve(self):
        return True, np.zeros((48, 64, 3), np.uint8)

    def release(self):
        self.settings["released"] = True


@pytest.mark.parametrize(("stamp", "age"), [(lambda: time.monotonic() - 2, 2), (lambda: 0.0, 0)])
def test_a_usb_camera_uses_the_drivers_stamp_if_that_is_plausible(monkeypatch, caplog, stamp, age):
    webcam = Webcam(stamp)
    monkeypatch.setattr(usb, "_open", lambda address: webcam)
    started = time.time()
    with open_source("0", SourceOptions(size=(1920, 1080))) as source:
        assert started - 0.01 < source.read(timeout=60).captured_at + age < time.time() + 0.01
    assert webcam.settings[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")
    assert webcam.settings["released"]
    assert "no 1920x1080 mode and gives 64x48" in caplog.text


def test_a_missing_usb_camera_gives_the_command_that_lists_them():
    with open_source("987") as source, pytest.raises(SourceError, match="upsight doctor"):
        source.read(timeout=60)
