"""A folder of images, or one image, with or without depth maps."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.files import MAP_SUFFIXES, list_images, load_image, read_depth
from upsight_common.geometry.depth import Depth
from upsight_common.logs import RateLimitedLog
from upsight_node.sources.source import Capture, Captures, Playback, Source, SourceOptions

log = logging.getLogger(__name__)


def open_source(address: str, options: SourceOptions) -> Source:
    path = Path(address)
    images = list_images(path) if path.is_dir() else [path]
    maps = list_maps(options)
    if options.depth and options.depth.is_dir() and options.depth.samefile(path):
        # Recordings of depth cameras often keep both in one folder: 0001.color.png, 0001.depth.png.
        maps = [
            file for file in maps if "depth" in file.name.lower() or file.suffix.lower() in (".npy", ".pfm")
        ]
        taken = set(maps)
        images = [file for file in images if file not in taken]
    if options.depth and len(maps) not in (1, len(images)):
        raise InputError(f"{path} has {len(images)} images, but {options.depth} has {len(maps)} depth maps")

    warnings = RateLimitedLog(log)

    def play() -> Captures:
        damaged = 0
        for file, depth in zip(images, read_maps(maps, options, warnings), strict=False):
            try:
                frame = load_image(file).displayed()
            except InputError as error:
                if (damaged := damaged + 1) == len(images):
                    raise
                warnings.warn(file, f"{error}; passing over it")
                continue
            yield Capture(frame, time.time(), depth=depth)

    return Playback(play, loop=options.loop)


def list_maps(options: SourceOptions) -> list[Path]:
    if options.depth is None:
        return []
    return list_images(options.depth, MAP_SUFFIXES) if options.depth.is_dir() else [options.depth]


def read_maps(maps: list[Path], options: SourceOptions, warnings: RateLimitedLog) -> Iterator[Depth | None]:
    """The depth of each frame in turn. A single map serves them all."""
    read = partial(read_depth, unit=options.depth_unit, limits=options.depth_range, step=options.depth_step)
    # The first must be sound, so that a wrong unit or a wrong folder is an error.
    first = read(maps[0]) if maps else None
    yield from [first] if len(maps) > 1 else repeat(first)
    for file in maps[1:]:
        try:
            yield read(file)
        except InputError as error:
            warnings.warn(file, f"{error}; its frame goes without depth")
            yield None
