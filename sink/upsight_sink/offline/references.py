"""References on disk, with their cameras and depth, in step with the frames that they serve."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import TypeVar

from upsight_common.errors import InputError
from upsight_common.files import MAP_SUFFIXES, list_images, read_depth
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.geometry.pair import CameraPair
from upsight_sink.offline.footage import Footage
from upsight_sink.sr.reference import Reference

Item = TypeVar("Item")


@dataclass(frozen=True)
class DepthMaps:
    """One depth map for all frames, or a folder with one for each."""

    path: Path
    unit: DepthUnit | None = None
    limits: tuple[float, float] | None = None
    step: float = 1.0

    @property
    def files(self) -> list[Path]:
        return list_images(self.path, MAP_SUFFIXES) if self.path.is_dir() else [self.path]

    def loaders(self, frames: Footage) -> Iterator[Callable[[], Depth]]:
        loaders = [partial(read_depth, file, self.unit, self.limits, self.step) for file in self.files]
        return _in_step(self.path, loaders, len(loaders), frames)


class ReferenceFootage:
    def __init__(
        self,
        frames: Footage,
        footage: Footage,
        cameras: CameraPair | None = None,
        low_depth: DepthMaps | None = None,
        depth: DepthMaps | None = None,
    ) -> None:
        self.footage, self.cameras = footage, cameras
        count = None if footage.video else footage.count
        self._images = _in_step(footage.path, (frame.load for frame in footage.frames), count, frames)
        self._depths: list[Iterator[Callable[[], Depth | None]]] = [
            maps.loaders(frames) if maps else repeat(lambda: None) for maps in (low_depth, depth)
        ]
        self.files = footage.files + [file for maps in (low_depth, depth) if maps for file in maps.files]

    def advance(self) -> Callable[[], Reference]:
        """Move on by one frame, whether or not that frame is then loaded."""
        image, (low_depth, depth) = next(self._images), map(next, self._depths)

        def load() -> Reference:
            reference = Reference(image().frame, None, self.cameras, low_depth(), depth())
            if not reference.has_geometry and (reference.low_depth or reference.depth):
                raise InputError("depth needs --calibration; for a disparity map use --disparity")
            return reference

        return load


def _in_step(
    path: Path, loaders: Iterable[Callable[[], Item]], count: int | None, frames: Footage
) -> Iterator[Callable[[], Item]]:
    """One loader for each frame. A single image or map serves all frames."""
    if count == 1:
        return repeat(cache(next(iter(loaders))))
    if count is not None and not frames.video and count != frames.count:
        raise InputError(f"{path} has {count} files, but {frames.path} has {frames.count}")

    def each() -> Iterator[Callable[[], Item]]:
        yield from loaders
        raise InputError(f"{path} has fewer frames than {frames.path}")

    return each()
