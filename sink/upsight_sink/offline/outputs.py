"""Where enhanced frames go: one image, a folder or a video."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import TypeAlias

from upsight_common.errors import InputError
from upsight_common.files import IMAGE_SUFFIXES, refuse_overwriting
from upsight_sink.offline.footage import Footage
from upsight_sink.offline.images import Bitmap, save_image
from upsight_sink.sr.runtime.workers import usable_cores

Write: TypeAlias = Callable[[str, Fraction | None, Bitmap], None]
"""Takes a frame's name and time, as an `Entry` has them."""

VIDEO_SUFFIXES = (".mp4", ".webm", ".mkv", ".mov", ".m4v")
MOST_WRITERS = 4
"""Compressing a PNG takes two or three times as long as `live` takes to make it."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


@contextmanager
def open_output(path: Path, footage: Footage, inputs: Collection[Path], rate: float) -> Iterator[Write]:
    """Everything that can be refused is refused here, before any work is done."""
    if is_video(path):
        from upsight_sink.offline.video_output import writing_video

        refuse_overwriting([path], inputs)
        pace = footage.video.rate if footage.video else Fraction(rate).limit_denominator(1001)
        times = (number / pace for number in count())
        with writing_video(path, pace, footage.video) as video, _in_background(1) as later:
            yield lambda name, time, bitmap: later(
                lambda: video.write(bitmap.opaque().in_8_bits().image, next(times) if time is None else time)
            )
        return
    place = _image_places(path, footage)
    refuse_overwriting([place(file.name) for file in footage.files], inputs)
    if footage.video and any(path.glob("[0-9]" * 6 + ".png")):
        raise InputError(
            f"{path} holds a video's frames, which would be mixed with these; name another folder"
        )
    with _in_background(min(usable_cores(), MOST_WRITERS)) as later:
        yield lambda name, time, bitmap: later(lambda: save_image(bitmap, place(name)))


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
