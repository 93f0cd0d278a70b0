"""Scaling

Each method restores its usual image, and one with ten times the pixels, on one worker; and the usual one on
two. The runs take turns, frame by frame, and each figure is the median frame. Memory is what the process's
peak grows by while a new `Enhancer` restores two frames. `paper` gets smaller images, since it is slow.
"""

import ctypes
import gc
import math
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2

from benchmarks.footage import MOST_FRAMES, Case, Sample
from benchmarks.measuring import Budget, megabytes, restoring, timed, typical
from benchmarks.report import Bound, Report, Verdict, table

USUAL = [
    ("live", Case(320, 240, 3)),
    ("live", Case(512, 384, 2, guidance="disparity")),
    ("live", Case(512, 384, 2, guidance="matched")),
    ("best", Case(320, 240, 3)),
    ("best", Case(512, 384, 2, guidance="matched")),
    ("paper", Case(96, 72, 3)),
    ("paper", Case(320, 240, 2, guidance="disparity")),
]


def resized(case: Case, times_the_pixels: float) -> Case:
    stretch = math.sqrt(times_the_pixels)
    return replace(case, width=round(case.width * stretch), height=round(case.height * stretch))


def peak_growth(method: str, scale: int, samples: list[Sample]) -> float:
    """In bytes for each low pixel."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that earlier work has freed would serve unseen.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = megabytes(os.getpid())
    with restoring(method, scale, 1) as restore:
        for sample in samples[:2]:
            restore(sample)
    return 1e6 * (megabytes(os.getpid(), peak=True) - before) / math.prod(samples[0].low.shape[:2])


def measure(budget: Budget) -> Report:
    time_ratio, memory_ratio = Verdict(Bound.TIME_PER_PIXEL, most=1.3), Verdict(Bound.MEMORY, most=1.05)
    speed_up, rows = Verdict(Bound.TWO_WORKERS, least=1.7), []
    for method, usual in USUAL:
        usual = resized(usual, min(1, budget.most_pixels / (10 * usual.pixels)))
        large, name = resized(usual, 10), f"`{method}`, {usual}"
        small_samples = usual.samples(max(4, budget.frames(method, usual, MOST_FRAMES)))
        large_samples = large.samples(max(2, budget.frames(method, large, 6)))
        runs = (small_samples, 1), (small_samples, 2), (large_samples, 1)
        seconds: list[list[float]] = [[] for _ in runs]
        with ExitStack() as stack:
            restorers = [stack.enter_context(restoring(method, usual.scale, cores)) for _, cores in runs]
            for number in range(MOST_FRAMES):
                for (samples, cores), restore, times in zip(runs, restorers, seconds, strict=True):
                    cv2.setNumThreads(cores)  # Here, so that the change is not timed.
                    times += [timed(partial(restore, sample)) for sample in samples[number : number + 1]]
        one, two, tenfold = map(typical, seconds)
        cost, large_cost = 1e9 * one / usual.pixels, 1e9 * tenfold / large.pixels
        need, large_need = (
            peak_growth(method, usual.scale, samples) for samples in (small_samples, large_samples)
        )
        rows.append(
            (
                name,
                f"{cost:.0f}, {large_cost:.0f}",
                time_ratio.judge(name, large_cost / cost),
                f"{need:.0f}, {large_need:.0f}",
                memory_ratio.judge(name, large_need / need),
                speed_up.judge(name, one / two),
            )
        )
    heading = (
        "usual input",
        "ns per low pixel: usual, tenfold",
        "ratio",
        "bytes per low pixel: usual, tenfold",
        "ratio",
        "two workers against one",
    )
    return Report([table(heading, rows)], [time_ratio, memory_ratio, speed_up])
