"""An image, a folder of images or a video, as one kind of sequence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from upsight_common.errors import InputError
from upsight_common.files import IMAGE_SUFFIXES, list_images
from upsight_sink.offline.images import Bitmap, load_image

if TYPE_CHECKING:
    from upsight_sink.offline.video import VideoFile


@dataclass(frozen=True)
class Entry:
    """A frame that has yet to be loaded."""

    name: str
    """Its file name in an output folder."""
    load: Callable[[], Bitmap]
    time: Fraction | None = None
    """Seconds since the start, where the footage has times."""


@dataclass(frozen=True)
class Footage:
    path: Path
    frames: Iterable[Entry]
    files: list[Path]
    """Every file that it is read from."""
    video: "VideoFile | None" = None
    is_still: bool = False

    @property
    def count(self) -> int | None:
        """Exact for images; an estimate for a video."""
        return self.video.count if self.video else len(self.files)


def frame_name(number: int) -> str:
    """For frames that have no name of their own. The first is number 1."""
    return f"{number:06}.png"


def open_footage(path: Path) -> Footage:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        files = list_images(path) if path.is_dir() else [path]
        entries = [Entry(file.name, partial(load_image, file)) for file in files]
        return Footage(path, entries, files, is_still=not path.is_dir())

    from upsight_sink.offline.video import VideoFile

    video = VideoFile(path)
    frames = (
        Entry(frame_name(number), partial(Bitmap, image), time)
        for number, (image, time) in enumerate(video.frames(), 1)
    )
    return Footage(path, frames, [path], video)
