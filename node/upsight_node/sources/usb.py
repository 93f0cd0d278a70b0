"""A USB or other V4L2 camera, by index or device path."""

import logging
import os
import sys
import time
from pathlib import Path

import cv2

from upsight_common.media.frame import VideoFrame
from upsight_node.sources.clock import unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    return LiveCamera(f"camera {address}", lambda: capture(address, options))


def capture(address: str, options: SourceOptions) -> Captures:
    camera = _open(address)
    try:
        if options.size:
            # Uncompressed frames fill USB 2 at 640x480, beyond which cameras drop to a few a second.
            if options.size[0] * options.size[1] > 640 * 480:
                camera.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            camera.set(cv2.CAP_PROP_FRAME_WIDTH, options.size[0])
            camera.set(cv2.CAP_PROP_FRAME_HEIGHT, options.size[1])
            size = int(camera.get(cv2.CAP_PROP_FRAME_WIDTH)), int(camera.get(cv2.CAP_PROP_FRAME_HEIGHT))
            if size != options.size:
                log.warning("camera %s has no %dx%d mode and gives %dx%d", address, *options.size, *size)
        if options.rate:
            camera.set(cv2.CAP_PROP_FPS, options.rate)
        while camera.grab():
            arrived = time.time()
            # V4L2 reports the driver's stamp of the buffer here. Other backends count from elsewhere.
            stamped = unix_time(camera.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            decoded, picture = camera.retrieve()
            if decoded:
                yield Capture(
                    VideoFrame.of(picture), stamped if 0 <= arrived - stamped < STALL_SECONDS else arrived
                )
    finally:
        camera.release()


def _open(address: str) -> cv2.VideoCapture:
    if sys.platform == "linux":
        device = Path(f"/dev/video{address}" if address.isdecimal() else address)
        if not device.exists():
            raise SourceError(f"there is no camera {device}; `upsight doctor` lists the cameras")
        if not os.access(device, os.R_OK | os.W_OK):
            raise SourceError(
                f"no permission for {device}; run `sudo usermod -aG video $USER` and log in again"
            )
        camera = cv2.VideoCapture(str(device), cv2.CAP_V4L2)
    else:
        camera = cv2.VideoCapture(int(address))
    if not camera.isOpened():
        raise SourceError(f"camera {address} is in use or gives no video; `upsight doctor` lists the cameras")
    return camera
