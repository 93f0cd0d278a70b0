"""An RTSP or HTTP camera."""

import os
import re
import time

import cv2

from upsight_common.errors import InputError
from upsight_common.logs import redact
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.clock import StreamClock, unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions


def open_source(address: str, options: SourceOptions) -> Source:
    # FFmpeg would end the host at that character, and look up a piece of the password as a name.
    if re.match(r"\w+://[^/?#.\[]*:[^/?#]*[/?#].*@", address):
        raise InputError(
            "the camera's address is ambiguous: in a password, "
            "write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    return LiveCamera(redact(address), lambda: capture(address), patient=True)


def silence_libraries() -> None:
    """OpenCV and FFmpeg would print lines of their own at every try, for as long as a camera is away."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # AV_LOG_QUIET
    getattr(cv2.utils, "logging", cv2).setLogLevel(2)  # Errors only. OpenCV 4.6 has it at the top.


def capture(address: str) -> Captures:
    # These work only when given at opening. Without them a dead camera blocks for 30 seconds.
    limit = round(1000 * STALL_SECONDS)
    settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    if hasattr(cv2, "CAP_PROP_N_THREADS"):
        # Each decoding thread holds back one frame. OpenCV 4.6 has no such setting.
        settings += [cv2.CAP_PROP_N_THREADS, 1]
    camera = cv2.VideoCapture(address, cv2.CAP_FFMPEG, settings)
    try:
        if not camera.isOpened():
            raise SourceError(
                f"{redact(address)} gives no video: check the address, user and password "
                "(`upsight doctor` shows FFmpeg's reason)"
            )
        clock = StreamClock()
        while camera.grab():
            taken = time.monotonic()
            # MJPEG over HTTP carries no times: FFmpeg makes them up, at 25 frames a second.
            if address.startswith("rtsp"):
                taken = clock.place(camera.get(cv2.CAP_PROP_POS_MSEC) / 1000, taken)
            decoded, picture = camera.retrieve()
            if decoded:
                yield Capture(VideoFrame.of(picture), unix_time(taken))
    finally:
        camera.release()
