"""`Enhancer`

Milliseconds for the median frame on all cores, and the last frame's PSNR over all channels. Non-local means
is OpenCV's, with a 3x3 patch and a 7x7 search, followed by bicubic; it takes no reference. Slow methods see
fewer frames, and so have less history to draw on. A dash stands for a frame that would take over five
seconds.
"""

import time
from collections.abc import Callable

import cv2

from benchmarks.footage import MOST_FRAMES, NOISE, Case, Take
from benchmarks.measuring import Effort, restoring, typical
from benchmarks.report import ABSENT, Report, milliseconds, table
from upsight_common.images import Image, psnr
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.method import METHODS
from upsight_sink.sr.runtime.workers import usable_cores

CASES = [
    Case(160, 120, 3, colour=False),
    Case(320, 240, 3, colour=False),
    Case(320, 240, 3),
    Case(333, 251, 4),
    Case(160, 120, 2, guide="matched"),
    Case(512, 384, 2, colour=False, guide="disparity"),
    Case(512, 384, 2, guide="disparity"),
    Case(512, 384, 2, guide="matched"),
    Case(1920, 1080, 2),
    Case(1920, 1080, 2, guide="matched"),
]


def non_local_means(take: Take) -> Image:
    clean = cv2.fastNlMeansDenoising(take.low, h=NOISE, templateWindowSize=3, searchWindowSize=7)
    return bicubic(clean, len(take.truth) // len(take.low))


def cell(restore: Callable[[Take], Image], takes: list[Take]) -> str:
    seconds = []
    for take in takes:
        start = time.perf_counter()
        high = restore(take)
        seconds.append(time.perf_counter() - start)
    return f"{milliseconds(typical(seconds))} ms, {psnr(high, take.truth):.1f} dB"


def measure(effort: Effort) -> Report:
    rows = []
    for case in effort.among(CASES):
        takes = case.film(effort.frames("live", case, MOST_FRAMES))
        cells = [ABSENT if case.guide else cell(non_local_means, takes[:4])]
        for method in METHODS:
            count = effort.frames(method, case, len(takes))
            with restoring(method, case.scale, usable_cores()) as restore:
                cells.append(cell(restore, takes[:count]) if count else ABSENT)
        rows.append((case, *cells))
    return Report([table(("input", "non-local means", *(f"`{method}`" for method in METHODS)), rows)])
