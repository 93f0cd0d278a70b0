"""Telling the next frame of a scene from the first frame of another."""

from typing import NamedTuple

import cv2

from upsight_common.images import Image, grey_level

# A whole number of samples to a thumbnail's pixel, which OpenCV averages several times as fast.
_THUMBNAIL, _SAMPLES = (12, 9), (96, 72)
# Differences of fewer grey levels than this, between thumbnails, are no evidence of anything.
_FLOOR = 2.0


class _Likeness(NamedTuple):
    kind: object
    thumbnail: Image
    variance: float


class CutDetector:
    def __init__(self) -> None:
        self._last: _Likeness | None = None

    def is_cut(self, low: Image) -> bool:
        """Whether `low` differs from the last frame in size or kind, or has hardly any likeness to it."""
        sparse = cv2.resize(low, _SAMPLES, interpolation=cv2.INTER_NEAREST)
        # One row of all channels, so that OpenCV's statistics run over them together.
        thumbnail = cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()
        now = _Likeness((low.shape, low.dtype), thumbnail, cv2.meanStdDev(thumbnail)[1].item() ** 2)
        last, self._last = self._last, now
        if last is None or last.kind != now.kind:
            return True
        change = cv2.norm(thumbnail, last.thumbnail, cv2.NORM_L2SQR) / thumbnail.size
        return bool(change > 0.4 * (now.variance + last.variance) + (_FLOOR * grey_level(low)) ** 2)
