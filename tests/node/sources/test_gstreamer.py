import os
import shutil
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from upsight_common.media.frame import Colour
from upsight_node.sources import SourceError, SourceOptions, gstreamer, open_source

LAUNCHER = shutil.which(gstreamer.LAUNCHER)
ORANGE = (30, 120, 220)

pytestmark = pytest.mark.skipif(not LAUNCHER, reason=f"needs: {gstreamer.INSTALL}")


def first_capture(text, **options):
    with open_source(text, SourceOptions(**options)) as source:
        return source.read(timeout=60)


@pytest.mark.parametrize(
    ("caps", "colour"),
    [
        ("format=RGB,width=161,height=45", Colour("bt601")),
        ("format=NV12,width=100,height=46,colorimetry=bt709", Colour("bt709")),
        ("format=I420,width=64,height=720,colorimetry=1:4:7:1", Colour("bt601", full_range=True)),
    ],
)
def test_a_pipeline_delivers_yuv_in_true_colours(caps, colour):
    # videotestsrc paints only limited range rightly.
    source = "videotestsrc is-live=true pattern=solid-color foreground-color=0xffdc781e"
    frame = first_capture(
        f"gstreamer:{source} ! video/x-raw,format=RGB ! videoconvert ! video/x-raw,{caps}"
    ).frame
    assert (frame.layout.format, frame.layout.colour) == ("yuv420p", colour)
    np.testing.assert_allclose(frame.to_image(), np.full((*frame.layout.size[::-1], 3), ORANGE), atol=4)


def test_frames_come_with_their_own_times_and_pixel_aspect():
    started = time.time()
    caps = "video/x-raw,width=66,height=48,framerate=20/1,pixel-aspect-ratio=4/3"
    with open_source(f"gstreamer:videotestsrc is-live=true ! {caps} ! appsink drop=true") as source:
        captures = [source.read(timeout=60) for _ in range(12)]
    assert captures[0].frame.layout.aspect == Fraction(4, 3)
    times = np.array([capture.captured_at for capture in captures])
    assert started < times.min() <= times.max() <= time.time()
    frames = np.diff(times) * 20
    assert np.median(abs(frames - frames.round())) < 0.01


def test_a_frame_does_not_wait_for_the_next(monkeypatch):
    monkeypatch.setattr(gstreamer, "STALL_SECONDS", 0.5)
    slow = "videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=1/600"
    assert first_capture(f"gstreamer:{slow}").frame.layout.size == (64, 48)


def test_a_pipeline_that_ends_is_started_again():
    with open_source("gstreamer:videotestsrc is-live=true num-buffers=2") as source:
        for _ in range(5):
            source.read(timeout=60)
        assert source.reopened >= 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("jetson:1", r"no element .nvarguscamerasrc.*gst-inspect"),
        ("gstreamer:v4l2src device=/dev/video987", "Cannot identify device"),
    ],
)
def test_a_pipeline_that_fails_gives_its_reason(text, reason):
    with pytest.raises(SourceError, match=reason):
        first_capture(text)


def test_missing_gstreamer_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SourceError, match=r"apt install gstreamer1\.0-tools"):
        open_source("jetson")


@pytest.fixture
def jetson(monkeypatch, tmp_path):
    script = tmp_path / gstreamer.LAUNCHER
    script.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).parent}/argus.py" {LAUNCHER} "$@"'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.parametrize(("size", "rate"), [((1280, 720), 0.2), ((2000, 64), None), ((64, 48), 120)])
def test_a_jetson_camera_runs_at_a_rate_that_its_mode_has(jetson, caplog, size, rate):
    frame = first_capture("jetson", size=size, rate=rate).frame
    np.testing.assert_allclose(frame.to_image(), np.full((*size[::-1], 3), ORANGE), atol=4)
    assert ("gives only 59 frames" in caplog.text) == (rate == 120)


@pytest.mark.parametrize(
    ("text", "size", "reason"),
    [
        ("jetson:1", None, "camera 1: Invalid camera device specified"),
        ("jetson", (4000, 3000), "no mode as large as 4000x3000; it has 3264x2464, "),
    ],
)
def test_a_jetson_camera_that_is_refused_gives_the_reason(jetson, text, size, reason):
    with pytest.raises(SourceError, match=reason):
        first_capture(text, size=size)
