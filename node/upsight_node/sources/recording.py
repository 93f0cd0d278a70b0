"""One stream of a recording as plain images, from which the node makes its views anew."""

import logging
import time
from pathlib import Path

from upsight_common.errors import MalformedError
from upsight_common.frames import main_role
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import FrameDecoder
from upsight_common.recording.reader import Recording
from upsight_node.sources.source import Capture, Captures, Playback, Source, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    recording = Recording(Path(address))
    return play_stream(recording, min(recording.counts), options)


def play_stream(recording: Recording, stream: str, options: SourceOptions) -> Source:
    def play() -> Captures:
        decoder, warnings = FrameDecoder(), RateLimitedLog(log)
        for coded in recording.frames([stream]):
            try:
                tracks = decoder.decode(coded).tracks
            except MalformedError as error:
                warnings.warn(type(error).__name__, f"passing over frame {coded.sequence}: {error}")
                continue
            role = main_role(tracks)
            depth = tracks.get("low_depth" if role == "low" else "high_depth")
            yield Capture(tracks[role].unshrunk(), time.time(), depth=depth.to_depth() if depth else None)

    return Playback(play, recording.rate(stream), options.loop)
