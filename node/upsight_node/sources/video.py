"""A video file."""

import logging
import time
from pathlib import Path

import cv2

from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.folder import list_maps, read_maps
from upsight_node.sources.source import Capture, Captures, Playback, Source, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    # FFmpeg would read a relative name such as "12:30.mp4" as a protocol.
    path = str(Path(address).absolute())
    maps, complaints = list_maps(options), RateLimitedLog(log)
    trial = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
    readable, rate = trial.grab(), trial.get(cv2.CAP_PROP_FPS)
    trial.release()
    if not readable:
        raise InputError(f"{address}: not a video, or a damaged one")

    def play() -> Captures:
        video = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
        try:
            for depth in read_maps(maps, options, complaints):
                found, picture = video.read()
                if not found:
                    return
                yield Capture(VideoFrame.of(picture), time.time(), depth=depth)
                del picture
            if video.grab():
                raise InputError(f"{address} has more frames than the {len(maps)} maps in {options.depth}")
        finally:
            video.release()

    return Playback(play, rate if rate > 0 else None, options.loop)
