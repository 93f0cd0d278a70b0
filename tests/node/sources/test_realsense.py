"""librealsense's software device stands in for the camera: pipeline, syncing and registration are real."""

import threading
import time

import numpy as np
import pytest

from upsight_node.sources import SourceError, SourceOptions, open_source

rs = pytest.importorskip("pyrealsense2", reason="needs pyrealsense2 and libusb-1.0-0", exc_type=ImportError)

WIDTH, HEIGHT, FOCAL, OFFSET, UNIT = 64, 48, 100.0, 0.05, 0.00025


def add_stream(sensor, kind, pixel_format, bytes_per_pixel, uid):
    lens, stream = rs.intrinsics(), rs.video_stream()
    lens.width, lens.height, lens.fx, lens.fy = WIDTH, HEIGHT, FOCAL, FOCAL
    lens.ppx, lens.ppy = WIDTH / 2, HEIGHT / 2
    stream.type, stream.fmt, stream.bpp, stream.uid = kind, pixel_format, bytes_per_pixel, uid
    stream.width, stream.height, stream.fps, stream.intrinsics = WIDTH, HEIGHT, 15, lens
    return sensor.add_video_stream(stream, True).as_video_stream_profile()


def send(sensor, profile, pixels, number, taken):
    frame = rs.software_video_frame()
    frame.bpp, frame.stride = pixels.strides[1], pixels.strides[0]
    frame.pixels, frame.profile, frame.depth_units = pixels, profile, UNIT
    frame.frame_number, frame.timestamp, frame.domain = number, 1000 * taken, rs.timestamp_domain.global_time
    sensor.on_video_frame(frame)


@pytest.fixture
def camera(monkeypatch):
    """Shows a wall at 2.5 m with a post at 1 m, in frames that are ten seconds old. It has no 30 fps mode."""
    context, device = rs.context({"dds": False}), rs.software_device()
    device.register_info(rs.camera_info.serial_number, "8123")
    depth_sensor, colour_sensor = device.add_sensor("Depth"), device.add_sensor("Color")
    depth_sensor.add_read_only_option(rs.option.depth_units, UNIT)
    depth_profile = add_stream(depth_sensor, rs.stream.depth, rs.format.z16, 2, 0)
    colour_profile = add_stream(colour_sensor, rs.stream.color, rs.format.yuyv, 2, 1)
    pose = rs.extrinsics()
    pose.rotation, pose.translation = np.eye(3).ravel().tolist(), [OFFSET, 0, 0]
    depth_profile.register_extrinsics_to(colour_profile, pose)
    device.create_matcher(rs.matchers.default)
    # The context holds an added device only weakly, so its announcement has to keep it alive.
    announced = []
    context.set_devices_changed_callback(lambda change: announced.append(change.get_new_devices()))
    device.add_to(context)
    monkeypatch.setattr(rs, "context", lambda: context)

    depth = np.full((HEIGHT, WIDTH), 2.5 / UNIT, np.uint16)
    depth[:, 20:30] = 1 / UNIT
    colour = np.full((HEIGHT, WIDTH // 2, 4), (99, 179, 99, 99), np.uint8).reshape(HEIGHT, WIDTH, 2)
    stop = threading.Event()

    def expose():
        for number in range(1, 3000):
            if stop.wait(1 / 30):
                return
            taken = time.time() - 10
            send(depth_sensor, depth_profile, depth, number, taken)
            send(colour_sensor, colour_profile, colour, number, taken)

    thread = threading.Thread(target=expose)
    thread.start()
    yield
    stop.set()
    thread.join()


def test_colour_comes_with_registered_depth_in_metres_and_the_cameras_time(camera):
    with open_source("realsense:8123", SourceOptions(size=(WIDTH, HEIGHT))) as source:
        capture = source.read(timeout=60)
    np.testing.assert_allclose(capture.image, np.full((HEIGHT, WIDTH, 3), (200, 100, 50)), atol=2)
    assert 10 <= time.time() - capture.captured_at < 70
    row = capture.depth.numbers()[HEIGHT // 2]
    assert np.nanmax(row) == pytest.approx(2.5)
    assert np.flatnonzero(row == np.float32(1)).mean() == pytest.approx(24.5 + FOCAL * OFFSET, abs=0.6)


@pytest.mark.parametrize(
    ("text", "cure"), [("realsense:77", "upsight doctor"), ("realsense", "no 640x480 mode")]
)
def test_a_wrong_serial_number_or_size_is_named(camera, text, cure):
    with open_source(text) as source, pytest.raises(SourceError, match=cure):
        source.read(timeout=60)
