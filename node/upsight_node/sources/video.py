"""A video file."""

import logging
import time
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_common.media.reader import open_video_file
from upsight_node.sources.folder import list_maps, read_maps
from upsight_node.sources.source import Capture, Captures, Playback, Source, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    path, maps, warnings = Path(address), list_maps(options), RateLimitedLog(log)
    with open_video_file(path) as video:
        rate = float(video.rate)

    def play() -> Captures:
        depths, last = read_maps(maps, options, warnings), None
        with open_video_file(path) as reader:
            for number, timed in enumerate(filter(None, reader.read(options.passthrough))):
                if number == len(maps) > 1:
                    raise InputError(f"{path} has more frames than the {len(maps)} maps in {options.depth}")
                interval, last = None if last is None else float(timed.time - last), timed.time
                yield Capture(timed.frame, time.time(), depth=next(depths), interval=interval)
        if reader.damage:
            message = f"{path} is {reader.damage}; all that can be decoded was played"
            if not options.loop:
                raise InputError(message)
            warnings.warn("damage", message)

    return Playback(play, rate, options.loop)
