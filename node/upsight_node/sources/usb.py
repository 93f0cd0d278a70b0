"""A USB or other V4L2 camera, by index or device path. On macOS, an AVFoundation camera by index.

FFmpeg's V4L2 input has no timeout: an unplugged camera is reopened, but only a restart frees a hung driver.
"""

import errno
import logging
import os
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import av

from upsight_common.media.ffmpeg import MATRIX_CODES, captured_log
from upsight_common.media.frame import Size
from upsight_common.media.reader import VideoReader
from upsight_node.sources.clock import unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions

log = logging.getLogger(__name__)

DEFAULT_SIZE = 640, 480
"""Also the most at which uncompressed frames fit USB 2. Beyond it, cameras drop to a few a second."""


def open_source(address: str, options: SourceOptions) -> Source:
    if sys.platform not in OPENERS:
        raise SourceError("camera numbers work on Linux and macOS; here, use upsight.Publisher")
    return LiveCamera(f"camera {address}", lambda: capture(address, options))


def capture(address: str, options: SourceOptions) -> Captures:
    with OPENERS[sys.platform](address, options) as reader:
        if options.size and (size := _size_of(reader)) != options.size:
            log.warning("camera %s has no %dx%d mode and gives %dx%d", address, *options.size, *size)
        for timed in reader.read(options.passthrough):
            if timed is None:
                yield None
                continue
            # Most drivers stamp a frame on the monotonic clock. Others count from elsewhere.
            arrived, stamped = time.time(), unix_time(float(reader.start + timed.time))
            yield Capture(timed.frame, stamped if 0 <= arrived - stamped < STALL_SECONDS else arrived)


def _open_v4l2(address: str, options: SourceOptions) -> VideoReader:
    device, size = (
        Path(f"/dev/video{address}" if address.isdecimal() else address),
        options.size or DEFAULT_SIZE,
    )
    if not device.exists():
        raise SourceError(f"there is no camera {device}; `upsight doctor` lists the cameras")
    if not os.access(device, os.R_OK | os.W_OK):
        raise SourceError(f"no permission for {device}; run `sudo usermod -aG video $USER` and log in again")
    mode = _mode(size, options.rate)
    for codec in _preferred_codecs(size, options):
        with suppress(av.FFmpegError):
            reader = VideoReader(str(device), "v4l2", mode | {"input_format": codec}, live=True)
            if _size_of(reader) == size:
                return reader
            reader.close()
    try:
        reader = VideoReader(str(device), "v4l2", mode, live=True)
    except av.FFmpegError as error:
        trouble = "is in use" if error.errno == errno.EBUSY else f"gives no video ({error.strerror})"
        raise SourceError(f"camera {address} {trouble}; `upsight doctor` lists the cameras") from error
    if reader.stream.codec_context.name == "rawvideo":
        # UVC's default at every size. FFmpeg leaves it untagged, and untagged HD would count as BT.709.
        reader.stream.codec_context.colorspace = MATRIX_CODES["bt601"]
    return reader


def _preferred_codecs(size: Size, options: SourceOptions) -> list[str]:
    """Left to itself, FFmpeg takes uncompressed frames."""
    is_large = size[0] * size[1] > DEFAULT_SIZE[0] * DEFAULT_SIZE[1]
    return ["h264"] * ("h264" in options.passthrough) + ["mjpeg"] * is_large


def _open_avfoundation(address: str, options: SourceOptions) -> VideoReader:
    if not address.isdecimal() or int(address) >= _count_mac_cameras():
        raise SourceError(f"there is no camera {address}")
    # It takes only a mode that the camera has, at that mode's highest rate.
    size, rate = options.size or DEFAULT_SIZE, 60 if (options.rate or 0) > 30 else 30
    try:
        mode = _mode(size, rate) | {"pixel_format": "nv12"}
        return VideoReader(f"{address}:none", "avfoundation", mode, live=True)
    except av.FFmpegError as error:
        raise SourceError(
            f"camera {address} has no {size[0]}x{size[1]} mode at {rate} frames a second, "
            "or this program may not use it: see Privacy & Security in System Settings"
        ) from error


def _count_mac_cameras() -> int:
    """FFmpeg numbers the screens after the cameras, so an unplugged camera's number would film one."""
    with captured_log() as lines, suppress(av.FFmpegError):
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            av.open("", format="avfoundation", container_options={"list_devices": "true"})
        finally:
            av.logging.set_level(level)
    video = takewhile(lambda text: "audio devices" not in text, (text for _, _, text in lines))
    return sum(text.startswith("[") and "Capture screen" not in text for text in video)


def _mode(size: Size, rate: float | None) -> dict[str, str]:
    return {"video_size": f"{size[0]}x{size[1]}"} | ({"framerate": f"{rate:f}"} if rate else {})


def _size_of(reader: VideoReader) -> Size:
    return reader.stream.width, reader.stream.height


OPENERS = {"linux": _open_v4l2, "darwin": _open_avfoundation}
