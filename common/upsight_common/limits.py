"""The most that upsight takes. Each lies well above what real cameras bring."""

import re

from upsight_common.errors import InputError
from upsight_common.logs import redact

MAX_PIXELS = 1 << 25
"""Of any image, enhanced ones included: a little over 8K."""
MAX_SIDE = 1 << 14
MAX_PART_BYTES = 129 << 20
"""The largest image as raw floats, and room for a codec that fails to shrink it."""
MAX_PARTS = 5
MAX_HELD_BYTES = 256 << 20
"""On their way through one of the sink's ports, in both directions, for all the holders of one key."""
MAX_SNAPSHOT_BYTES = 16 << 20
MAX_NAL_UNITS = 1024
MAX_REFERENCE_PIXELS = 5 * MAX_PIXELS
"""In all the frames that a decoder must keep: about what H.264's highest level allows."""
MAX_HEADER_BYTES = 32 << 10
MAX_HEADER_DEPTH = 8
MAX_NAME_BYTES = 64
MAX_STREAMS = 256
MAX_SUBSCRIBERS = 256
MAX_SETTINGS_BYTES = 1 << 20

_NAME = re.compile(r"\w[\w.-]*")


def check_name(name: str) -> str:
    """Names end up in addresses, file names and logs, so they hold nothing that is special there."""
    if not (
        isinstance(name, str)
        and len(name.encode(errors="replace")) <= MAX_NAME_BYTES
        and _NAME.fullmatch(name)
    ):
        raise InputError(
            f"{redact(str(name)[:200])!r:.80} cannot be a name: use letters, digits, '_', '-' and '.', "
            f"start with a letter or digit, and stay within {MAX_NAME_BYTES} bytes"
        )
    return name


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise InputError(
            f"an image of {width}x{height} is past the limit of {MAX_PIXELS} pixels and {MAX_SIDE} a side"
        )
