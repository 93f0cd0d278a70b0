"""Where enhanced frames go: one image, a folder or a video."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

from upsight_common.errors import InputError
from upsight_common.files import IMAGE_SUFFIXES, refuse_overwriting, save_image
from upsight_common.image_files.file_image import FileImage
from upsight_common.media.writer import CONTAINERS, writing_video
from upsight_sink.offline.footage import Footage
from upsight_sink.sr.runtime.workers import usable_cores

Write: TypeAlias = Callable[[str, Fraction, FileImage], None]
"""Takes a frame's file name, and its time in seconds."""

VIDEO_SUFFIXES = tuple(CONTAINERS)
MOST_WRITERS = 4
"""Compressing a PNG takes two or three times as long as `live` takes to make it."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


@contextmanager
def open_output(path: Path, footage: Footage, inputs: Collection[Path], rate: float) -> Iterator[Write]:
    """Everything that can be refused is refused here, before any work is done."""
    if is_video(path):
        refuse_overwriting([path], inputs)
        pace = footage.video.rate if footage.video else Fraction(rate).limit_denominator(1001)
        with writing_video(path, pace, footage.video) as video, _in_background(1) as later:
            yield lambda name, time, image: later(lambda: video.write(image.displayed(), time))
        return
    place = _image_places(path, footage)
    refuse_overwriting([place(file.name) for file in footage.files], inputs)
    if footage.video and any(path.glob("[0-9]" * 6 + ".png")):
        raise InputError(
            f"{path} holds a video's frames, which would be mixed with these; name another folder"
        )
    with _in_background(min(usable_cores(), MOST_WRITERS)) as later:
        yield lambda name, time, image: later(lambda: save_image(image, place(name)))


def _image_places(path: Path, footage: Footage) -> Callable[[str], Path]:
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        if not footage.is_still:
            raise InputError(
                f"{footage.path} is read as a sequence of frames, which needs a folder or video as its output"
            )
        return lambda name: path
    if path.is_file() or (suffix[1:2].isalpha() and not footage.path.is_dir()):
        raise InputError(
            f"{path}: the output must be a folder or end in {', '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)}"
        )
    return lambda name: path / name


@contextmanager
def _in_background(threads: int) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Write frames while the next is enhanced."""
    pending = deque[Future[None]]()

    def later(job: Callable[[], None]) -> None:
        if len(pending) == threads:
            pending.popleft().result()
        pending.append(writers.submit(job))

    with ThreadPoolExecutor(threads, "upsight-writer") as writers:
        yield later
        for job in pending:
            job.result()
