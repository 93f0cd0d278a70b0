"""A Raspberry Pi camera. Its image processor makes the low image, at no cost to the CPU."""

from typing import Any

import cv2
import numpy as np

from upsight_common.errors import InputError
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.clock import unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import (
    Capture,
    Captures,
    Source,
    SourceError,
    SourceOptions,
    camera_number,
    load_library,
)

INSTALL = "sudo apt install python3-picamera2, and make the environment with --system-site-packages"


def open_source(address: str, options: SourceOptions) -> Source:
    number = camera_number("picamera", address)
    size, low_size = options.size or (1280, 720), options.low_size
    if low_size and (low_size[0] > size[0] or low_size[1] > size[1]):
        raise InputError(f"the low image {low_size} cannot be larger than the main one {size}")
    camera_type = load_library("picamera2", INSTALL).Picamera2
    # RGB888 is B, G, R in memory. Before the Pi 5, lores must be YUV; OpenCV converts that as BT.601,
    # whereas from 720p up the default would be Rec.709.
    wishes = {
        "main": {"size": size, "format": "RGB888"},
        "lores": {"size": low_size, "format": "YUV420"} if low_size else None,
        "colour_space": load_library("libcamera", INSTALL).ColorSpace.Smpte170m(),
        "controls": {"FrameDurationLimits": (round(1e6 / (options.rate or 30)),) * 2},
    }
    return LiveCamera(f"Pi camera {number}", lambda: capture(camera_type, number, wishes))


def capture(camera_type: Any, number: int, wishes: dict[str, Any]) -> Captures:
    if number >= len(camera_type.global_camera_info()):
        raise SourceError(f"there is no Pi camera {number}; `rpicam-hello --list-cameras` lists them")
    with camera_type(number) as camera:
        camera.configure(camera.create_video_configuration(**wishes))
        lores = camera.camera_configuration()["lores"]
        camera.start()
        try:
            while True:
                with camera.captured_request(wait=STALL_SECONDS) as request:
                    image, facts = request.make_array("main"), request.get_metadata()
                    low = request.make_array("lores") if lores else None
                if low is not None:
                    # The planes keep their padding, so they can be cropped only after conversion.
                    low = np.ascontiguousarray(
                        cv2.cvtColor(low, cv2.COLOR_YUV2BGR_I420)[:, : lores["size"][0]]
                    )
                # The stamp marks the readout. The image shows the middle of the exposure before it.
                taken = facts["SensorTimestamp"] / 1e9 - facts["ExposureTime"] / 2e6
                yield Capture(
                    VideoFrame.of(np.ascontiguousarray(image)),
                    unix_time(taken),
                    None if low is None else VideoFrame.of(low),
                )
        finally:
            # A request that timed out stays queued, and closing would wait behind it.
            camera.cancel_all_and_flush()
