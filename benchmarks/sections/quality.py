"""Quality with default settings

Luma PSNR against the 1280x720 original, at a subscriber of a real sink. A substream is 640x360, passed
through and enlarged. In the other rows a node encodes the original itself, with `--scale 1 --bitrate 300k`.
Lanczos enlarges 640x360 H.264: the same substream, or x264's at the same bitrate. Plain x264 codes 1280x720
at that bitrate, with one key frame.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mean

import cv2
import numpy as np

from benchmarks.measuring import Run, fresh_network
from benchmarks.report import table
from benchmarks.sources import FPS, FULL_SIZE, paced
from benchmarks.thin_link import x264
from benchmarks.thin_link.clip import Clip, luma, resized
from harness.http_sink import HttpSink
from harness.network import PATIENCE, wait_until
from upsight import Frame
from upsight_common.images import Image
from upsight_common.media.reader import open_video_file

SUBSTREAM, CEILING, CROP = (640, 360), 300_000, (480, 270)


def delivered(site: HttpSink, name: str, scored: range, play: Callable[[], object]) -> list[Image]:
    """What the subscriber shows at each of the `scored` frames: the one before, if that was dropped."""
    shown: dict[int, Image] = {}
    last: Frame | None = None
    with site.network.subscriber(name, codec="raw") as frames, ThreadPoolExecutor(1) as thread:
        wait_until(lambda: not frames.problem)
        playing = thread.submit(play)
        with suppress(TimeoutError):
            while len(shown) < len(scored):
                frame = frames.receive(3 if last else PATIENCE)
                for number in scored[len(shown) :]:
                    if number <= frame.sequence:
                        shown[number] = (frame if number == frame.sequence else last or frame).image
                last = frame
        playing.result()
    assert last is not None
    return [shown.get(number, last.image) for number in scored]


def passed_through(site: HttpSink, name: str, file: Path, scored: range) -> list[Image]:
    """Each packet awaits the last one's result, so that the figure does not hang on the machine's speed."""
    network, shown = site.network, []
    with (
        open_video_file(file) as video,
        network.publisher(name) as camera,
        network.subscriber(name, codec="raw") as frames,
    ):
        wait_until(lambda: not (camera.problem or frames.problem))
        for number, timed in zip(paced(scored.stop), filter(None, video.read(["h264"])), strict=False):
            camera.send(timed.frame)
            frame = frames.receive(PATIENCE)
            shown += [frame.image] if number in scored else []
    return shown


def score(clip: Clip, images: list[Image], scored: range) -> str:
    return f"{mean(map(clip.psnr, map(luma, images), scored)):.2f}"


def substream(
    site: HttpSink, name: str, clip: Clip, file: Path, scored: range, crop: Path | None
) -> list[str]:
    images, sizes = zip(*x264.play(file), strict=True)
    ours = passed_through(site, name, file, scored)
    rate, lows = 8 * mean(sizes) * FPS, [images[number] for number in scored]
    if crop:
        middle = len(scored) // 2
        write_crop(
            crop, clip.frames[clip.index(scored[middle])], resized(lows[middle], FULL_SIZE), ours[middle]
        )
    plain = x264.code(clip, FULL_SIZE, rate, scored).psnr
    return [f"{rate / 1000:.0f}", score(clip, ours, scored), score(clip, lows, scored), f"{plain:.2f}"]


def capped(site: HttpSink, name: str, clip: Clip, scored: range) -> list[str]:
    def play() -> None:
        with site.network.publisher(name, scale=1, bitrate=CEILING) as camera:
            wait_until(lambda: not camera.problem)
            for number in paced(scored.stop):
                camera.send(clip.frames[clip.index(number)])

    ours = delivered(site, name, scored, play)
    rate = 8 * site.metric("upsight_received_bytes_total", stream=name) * FPS / scored.stop
    others = (f"{x264.code(clip, size, rate, scored).psnr:.2f}" for size in (SUBSTREAM, FULL_SIZE))
    return [f"{rate / 1000:.0f}", score(clip, ours, scored), *others]


def write_crop(path: Path, truth: Image, before: Image, after: Image) -> None:
    """Of the window in which the original has most detail, pixel for pixel."""
    (width, height), detail = CROP, np.abs(cv2.Laplacian(luma(truth), cv2.CV_32F))
    corners = itertools.product(
        range(0, len(truth) - height + 1, 30), range(0, truth.shape[1] - width + 1, 32)
    )
    window = max(
        (np.s_[y : y + height, x : x + width] for y, x in corners), key=lambda each: detail[each].mean()
    )
    halves = []
    for label, image in ("Lanczos", before), ("upsight", after):
        half = cv2.copyMakeBorder(image[window], 28, 0, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
        halves.append(
            cv2.putText(half, label, (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
        )
    cv2.imwrite(str(path), np.hstack(halves))


def measure(run: Run) -> list[str]:
    rows = []
    with fresh_network() as network:
        site = HttpSink(network, method=None)
        for number, name in enumerate(run.sources.names):
            clip, file = run.sources.clip(name), run.sources.video(SUBSTREAM, number)
            # The first second is left out: there every encoder is still finding its rate.
            scored = range(FPS, min(2 * len(clip.frames) - 2, (2 if run.is_quick else 6) * FPS), 3)
            crop = None if number else run.crop
            rows.append((f"{name}, substream", *substream(site, f"sub{number}", clip, file, scored, crop)))
            cells = capped(site, f"capped{number}", clip, scored)
            is_degraded = site.metric("upsight_frames_degraded_total", stream=f"capped{number}") > 0
            rows.append((f"{name}, scale 1{', overloaded' * is_degraded}", *cells))
    return [table(("dB", "kbit/s", "upsight", "Lanczos", "plain x264"), rows)]
