"""By how much a stream is enlarged."""

from upsight_common.degradation import implied_scale
from upsight_common.frames import FrameInfo
from upsight_common.limits import MAX_PIXELS, MAX_SIDE
from upsight_common.media.frame import Layout, Size


class ScaleChooser:
    """A scale that a reference has implied outlasts it, so that a stream keeps its size."""

    def __init__(self, setting: int | None) -> None:
        self._setting, self._implied = setting, 2

    def choose(self, frame: FrameInfo, low: Layout, reference: Layout | None) -> int:
        if reference:
            self._implied = implied_scale(low.full_size[0], reference.full_size[0])
        return self._setting or frame.scale or self._implied


def within_limits(wanted: int, size: Size) -> tuple[int, str | None]:
    """The scale that frames of `size` can have, and why, if that is less."""
    width, height = size
    scale = min(wanted, int((MAX_PIXELS / (width * height)) ** 0.5), MAX_SIDE // max(size))
    if scale == wanted:
        return scale, None
    limit = f"the limit of {MAX_PIXELS} pixels and {MAX_SIDE} a side"
    return scale, f"Scale {scale}: {width}x{height} times {wanted} is past {limit}"
