"""`upsight enhance`

Seconds for the whole command, with compiled kernels in the cache: start-up, reading, restoring and writing.
Images are PNG, and videos MPEG-4 in and H.264 out. Slow methods get fewer frames; the count is in brackets.
"""

import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from benchmarks.footage import Case, Take
from benchmarks.measuring import RATE, Effort, command_seconds
from benchmarks.report import ABSENT, Report, table
from upsight_sink.sr.method import METHODS


def picture(folder: Path, takes: list[Take]) -> list[object]:
    cv2.imwrite(str(folder / "in.png"), takes[0].low)
    if takes[0].reference is None:
        return [folder / "in.png", "-o", folder / "out.png"]
    cv2.imwrite(str(folder / "reference.png"), takes[0].reference)
    return [folder / "in.png", "-o", folder / "out.png", "--reference", folder / "reference.png"]


def pictures(folder: Path, takes: list[Take]) -> list[object]:
    (folder / "in").mkdir()
    for number, take in enumerate(takes):
        cv2.imwrite(str(folder / "in" / f"{number}.png"), take.low)
    return [folder / "in", "-o", folder / "out"]


def video(folder: Path, takes: list[Take]) -> list[object]:
    size = takes[0].low.shape[1::-1]
    writer = cv2.VideoWriter(str(folder / "in.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
    for take in takes:
        writer.write(take.low)
    writer.release()
    return [folder / "in.mp4", "-o", folder / "out.mp4"]


# What it is called, what writes it, what it shows, and its frames.
JOBS = [
    ("an image", picture, Case(157, 119, 4), 1),
    ("an image", picture, Case(512, 384, 2, guide="matched"), 1),
    ("an image", picture, Case(1920, 1080, 2), 1),
    ("a folder", pictures, Case(160, 120, 3), 64),
    ("a video", video, Case(160, 120, 3), 128),
    ("a video", video, Case(320, 240, 3), 64),
    ("a video", video, Case(1920, 1080, 2), 4),
]


def measure(effort: Effort) -> Report:
    rows = []
    for name, write, case, most in JOBS:
        if not effort.among([case]):
            continue
        takes, cells = list(itertools.islice(itertools.cycle(case.film(most)), most)), []
        for method in METHODS:
            if not (count := effort.frames(method, case, most)):
                cells.append(ABSENT)
                continue
            with TemporaryDirectory() as folder:
                files = write(Path(folder), takes[:count])
                seconds = command_seconds("enhance", *files, "--scale", case.scale, "--method", method)
            cells.append(f"{seconds:.1f} s" + f" ({count})" * (most > 1))
        rows.append((f"{name}, {case}", *cells))
    return Report([table(("input", *(f"`{method}`" for method in METHODS)), rows)])
