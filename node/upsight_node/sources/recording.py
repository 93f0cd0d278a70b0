"""One stream of a recording as plain images, from which the node makes its views anew."""

import logging
import time
from pathlib import Path

from upsight_common.errors import MalformedError
from upsight_common.media.frame import VideoFrame
from upsight_common.recording.reader import Recording
from upsight_node.sources.source import Capture, Captures, Playback, Source, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    recording = Recording(Path(address))
    return play_stream(recording, min(recording.counts), options)


def play_stream(recording: Recording, stream: str, options: SourceOptions) -> Source:
    def play() -> Captures:
        for frame in recording.frames([stream]):
            depth = frame.pictures.get("low_depth" if frame.main_role == "low" else "high_depth")
            try:
                yield Capture(VideoFrame.of(frame.image), time.time(), depth=depth.depth() if depth else None)
            except MalformedError as error:
                log.warning("passing over frame %d: %s", frame.sequence, error)

    return Playback(play, recording.rate(stream), options.loop)
