"""An image, a folder of images or a video, as one kind of sequence."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.files import is_image, list_images, load_image
from upsight_common.image_files.file_image import FileImage
from upsight_common.media.frame import VideoFrame
from upsight_common.media.reader import VideoReader, open_video_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LazyFrame:
    name: str
    """Its file name in an output folder."""
    load: Callable[[], FileImage]
    time: Fraction | None = None
    """Seconds since the start, where the footage has times."""


@dataclass(frozen=True)
class Footage:
    path: Path
    frames: Iterable[LazyFrame]
    files: list[Path]
    """Every file that it is read from."""
    video: VideoReader | None = None
    is_still: bool = False

    @property
    def count(self) -> int | None:
        """Exact for images; an estimate for a video."""
        return self.video.count if self.video else len(self.files)

    @property
    def damage(self) -> str | None:
        """Of a video, as far as it has been read."""
        return f"{self.path} is {self.video.damage}" if self.video and self.video.damage else None


def frame_name(number: int) -> str:
    """For frames that have no name of their own. The first is number 1."""
    return f"{number:06}.png"


def open_footage(path: Path, rate: float | None = None) -> Footage:
    """`rate` is for a video whose frames have no times."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir() or is_image(path):
        files = list_images(path) if path.is_dir() else [path]
        frames = [LazyFrame(file.name, partial(load_image, file)) for file in files]
        return Footage(path, frames, files, is_still=not path.is_dir())
    video = open_video_file(path, rate)
    if rate and video.has_times:
        log.warning("%s keeps its own times, whatever --rate says", path)
    return Footage(path, _video_frames(video), [path], video)


def _video_frames(video: VideoReader) -> Iterator[LazyFrame]:
    for number, timed in enumerate(filter(None, video.read()), 1):
        assert isinstance(timed.frame, VideoFrame)
        yield LazyFrame(frame_name(number), partial(FileImage, timed.frame), timed.time)
