"""Recordings: MCAP files with Foxglove's schemas, as docs/recordings.md specifies them."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from upsight_common.files import IMAGE_SUFFIXES

SUFFIX = ".mcap"
MOST_AGE = 60.0
"""Seconds. A frame that claims to be older, or from the future, is filed under its arrival."""


@dataclass(frozen=True)
class Limits:
    """On the files of one `owner` in a folder, from this run and earlier ones."""

    owner: str = ""
    seconds: float = math.inf
    size: float = math.inf


NO_LIMITS = Limits()


def list_recordings(folder: Path) -> list[Path]:
    return [file for file in folder.glob("[!.]*") if file.suffix.lower() == SUFFIX and file.is_file()]


def is_recording(path: Path) -> bool:
    """An MCAP file that exists, or a folder that has some and no images. Any text may be asked about."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        suffixes = {file.suffix.lower() for file in path.glob("[!.]*")}
        return SUFFIX in suffixes and suffixes.isdisjoint(IMAGE_SUFFIXES)
    return path.suffix.lower() == SUFFIX and os.path.lexists(path)
