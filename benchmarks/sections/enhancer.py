"""`Enhancer`

Milliseconds for the median frame on all cores, and the last frame's PSNR over all channels. Non-local means
is OpenCV's, with a 3x3 patch and a 7x7 search, followed by bicubic; it takes no reference. Slow methods see
fewer frames, and so have less history to draw on. A dash stands for a frame that would take over five
seconds.
"""

import time
from collections.abc import Callable

import cv2

from benchmarks.footage import MOST_FRAMES, NOISE, Case, Sample
from benchmarks.measuring import Budget, restoring, typical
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
    Case(160, 120, 2, guidance="matched"),
    Case(512, 384, 2, colour=False, guidance="disparity"),
    Case(512, 384, 2, guidance="disparity"),
    Case(512, 384, 2, guidance="matched"),
    Case(1920, 1080, 2),
    Case(1920, 1080, 2, guidance="matched"),
]


def non_local_means(sample: Sample) -> Image:
    clean = cv2.fastNlMeansDenoising(sample.low, h=NOISE, templateWindowSize=3, searchWindowSize=7)
    return bicubic(clean, len(sample.truth) // len(sample.low))


def cell(restore: Callable[[Sample], Image], samples: list[Sample]) -> str:
    seconds = []
    for sample in samples:
        start = time.perf_counter()
        high = restore(sample)
        seconds.append(time.perf_counter() - start)
    return f"{milliseconds(typical(seconds))} ms, {psnr(high, sample.truth):.1f} dB"


def measure(budget: Budget) -> Report:
    rows = []
    for case in budget.among(CASES):
        samples = case.samples(budget.frames("live", case, MOST_FRAMES))
        cells = [ABSENT if case.guidance else cell(non_local_means, samples[:4])]
        for method in METHODS:
            count = budget.frames(method, case, len(samples))
            with restoring(method, case.scale, usable_cores()) as restore:
                cells.append(cell(restore, samples[:count]) if count else ABSENT)
        rows.append((case, *cells))
    return Report([table(("input", "non-local means", *(f"`{method}`" for method in METHODS)), rows)])
