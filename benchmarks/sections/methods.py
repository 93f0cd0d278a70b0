"""Methods

The mean milliseconds that an `Enhancer` takes for a decoded frame, on all cores. The reference is the other
view of Middlebury's Motorcycle pair, panning. A dash stands for frames of several seconds.
"""

import time
from collections.abc import Sequence
from functools import partial
from itertools import islice
from statistics import mean

import av

from benchmarks.footage import Case
from benchmarks.measuring import Run, timed
from benchmarks.report import ABSENT, milliseconds, table
from benchmarks.sources import FPS
from upsight import Enhancer, Reference
from upsight_common.media.ffmpeg import EXPORT_QP, from_av
from upsight_common.media.frame import VideoFrame
from upsight_sink.offline.evaluation.codec import RoundTrip

MOST_PIXELS = {"live": 1920 * 1080, "best": 640 * 360, "paper": 320 * 180, "bicubic": 1920 * 1080}
Frames = Sequence[tuple[VideoFrame, Sequence[Reference]]]


def decoded(size: tuple[int, int], is_quiet: bool, run: Run) -> Frames:
    with av.open(str(run.sources.video(size, is_quiet=is_quiet))) as video:
        video.streams.video[0].codec_context.options = dict(EXPORT_QP)
        return [(from_av(frame), ()) for frame in islice(video.decode(video=0), 2 * FPS + 2)]


def paired(run: Run) -> Frames:
    samples = Case(640, 360, 2, guidance="matched").samples()
    options = {"preset": "veryfast", "tune": "zerolatency", "crf": "23"}
    own, other = (RoundTrip("libx264", options) for _ in range(2))
    return [
        (own(VideoFrame.of(each.low)), [Reference(other(VideoFrame.of(each.reference)))])
        for each in samples
        if each.reference is not None
    ]


INPUTS = {
    "320x180": partial(decoded, (320, 180), False),
    "640x360": partial(decoded, (640, 360), False),
    "640x360, quiet": partial(decoded, (640, 360), True),
    "640x360, reference": paired,
    "1920x1080": partial(decoded, (1920, 1080), False),
}


def cell(method: str, frames: Frames, patience: float) -> str:
    layout = frames[0][0].layout
    if layout.width * layout.height > MOST_PIXELS[method]:
        return ABSENT
    enhancer, seconds = Enhancer(2, method), []
    enhancer.restore(*frames[0])  # It allocates and estimates.
    deadline = time.monotonic() + patience
    for frame in frames[1:]:
        seconds.append(timed(partial(enhancer.restore, *frame)))
        if time.monotonic() > deadline:
            break
    return milliseconds(mean(seconds))


def measure(run: Run) -> list[str]:
    methods, rows = run.among(list(MOST_PIXELS)), []
    for method in run.among(["live", "best"]):
        Enhancer(method=method).warm_up()
    for label in run.among(list(INPUTS)):
        frames = INPUTS[label](run)
        rows.append((label, *(cell(method, frames, run.seconds / 2) for method in methods)))
    return [table(("ms", *(f"`{method}`" for method in methods)), rows)]
