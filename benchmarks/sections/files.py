"""`upsight enhance`

Seconds for the whole command, with compiled kernels in the cache: start-up, reading, restoring and writing.
Images are PNG, and videos MPEG-4 in and H.264 out. Slow methods get fewer frames; the count is in brackets.
"""

import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from benchmarks.footage import Case, Sample
from benchmarks.measuring import RATE, Budget, command_seconds
from benchmarks.report import ABSENT, Report, table
from upsight_sink.sr.method import METHODS


def image(folder: Path, samples: list[Sample]) -> list[object]:
    cv2.imwrite(str(folder / "in.png"), samples[0].low)
    if samples[0].reference is None:
        return [folder / "in.png", "-o", folder / "out.png"]
    cv2.imwrite(str(folder / "reference.png"), samples[0].reference)
    return [folder / "in.png", "-o", folder / "out.png", "--reference", folder / "reference.png"]


def images(folder: Path, samples: list[Sample]) -> list[object]:
    (folder / "in").mkdir()
    for number, sample in enumerate(samples):
        cv2.imwrite(str(folder / "in" / f"{number}.png"), sample.low)
    return [folder / "in", "-o", folder / "out"]


def video(folder: Path, samples: list[Sample]) -> list[object]:
    size = samples[0].low.shape[1::-1]
    writer = cv2.VideoWriter(str(folder / "in.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
    for sample in samples:
        writer.write(sample.low)
    writer.release()
    return [folder / "in.mp4", "-o", folder / "out.mp4"]


# What it is called, what writes it, what it shows, and its frames.
JOBS = [
    ("an image", image, Case(157, 119, 4), 1),
    ("an image", image, Case(512, 384, 2, guidance="matched"), 1),
    ("an image", image, Case(1920, 1080, 2), 1),
    ("a folder", images, Case(160, 120, 3), 64),
    ("a video", video, Case(160, 120, 3), 128),
    ("a video", video, Case(320, 240, 3), 64),
    ("a video", video, Case(1920, 1080, 2), 4),
]


def measure(budget: Budget) -> Report:
    rows = []
    for name, write, case, most in JOBS:
        if not budget.among([case]):
            continue
        samples, cells = list(itertools.islice(itertools.cycle(case.samples(most)), most)), []
        for method in METHODS:
            if not (count := budget.frames(method, case, most)):
                cells.append(ABSENT)
                continue
            with TemporaryDirectory() as folder:
                files = write(Path(folder), samples[:count])
                seconds = command_seconds("enhance", *files, "--scale", case.scale, "--method", method)
            cells.append(f"{seconds:.1f} s" + f" ({count})" * (most > 1))
        rows.append((f"{name}, {case}", *cells))
    return Report([table(("input", *(f"`{method}`" for method in METHODS)), rows)])
