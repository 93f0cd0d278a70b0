"""The cameras that are attached to this machine."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from natsort import natsorted

from upsight_node.sources.picamera import pi_cameras

V4L2 = Path("/sys/class/video4linux")
# A Raspberry Pi shows its codecs, image processor and raw sensors as video devices too.
NOT_CAMERAS = ("bcm2835-", "pispbe", "rp1-cfe", "rpi-hevc", "rpivid", "unicam")


def attached_cameras() -> list[tuple[str, str]]:
    """The `--source` text and the model of each."""
    found = list(_v4l2())
    for listing in (_picameras, _realsenses):
        # Most machines have neither library. Opening the source says how to install it.
        with suppress(ImportError, RuntimeError, ValueError):
            found += listing()
    return found


def _v4l2() -> Iterator[tuple[str, str]]:
    sensors = 0
    for device in natsorted(V4L2.glob("video*")):
        model = (device / "name").read_text(errors="replace").strip()
        # A USB camera's second device carries only metadata.
        if (device / "index").read_text().strip() != "0" or model.startswith(NOT_CAMERAS):
            continue
        if model.startswith("vi-output"):
            yield f"jetson:{sensors}", model
            sensors += 1
        else:
            yield f"/dev/{device.name}", model


def _picameras() -> list[tuple[str, str]]:
    cameras = pi_cameras(import_module("picamera2").Picamera2)
    return [(f"picamera:{number}", model) for number, model in cameras.items()]


def _realsenses() -> list[tuple[str, str]]:
    rs = import_module("pyrealsense2")
    return [
        (f"realsense:{device.get_info(rs.camera_info.serial_number)}", device.get_info(rs.camera_info.name))
        for device in rs.context().query_devices()
    ]
