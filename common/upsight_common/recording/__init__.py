"""Recordings: MCAP files with Foxglove's schemas, as docs/recordings.md specifies them."""

import os
from pathlib import Path

from upsight_common.files import IMAGE_SUFFIXES

SUFFIX = ".mcap"
MOST_AGE = 60.0
"""Seconds. A frame that claims to be older, or from the future, is filed under its arrival."""


def is_recording(path: Path) -> bool:
    """An MCAP file that exists, or a folder that has some and no images. Any text may be asked about."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        suffixes = {file.suffix.lower() for file in path.glob("[!.]*")}
        return SUFFIX in suffixes and suffixes.isdisjoint(IMAGE_SUFFIXES)
    return path.suffix.lower() == SUFFIX and os.path.lexists(path)
