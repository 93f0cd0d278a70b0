"""Telling the next frame of a scene from the first frame of another."""

import cv2
import numpy as np

from upsight_common.images import Image, grey_level

# A whole number of samples to a thumbnail's pixel, which OpenCV averages several times as fast.
_THUMBNAIL, _SAMPLES = (12, 9), (96, 72)
# Differences of fewer grey levels than this, between thumbnails, are no evidence of anything.
_FLOOR = 2.0


class CutDetector:
    def __init__(self) -> None:
        self._kind: object = None
        self._thumbnail = np.zeros(0, np.float32)

    def is_cut(self, low: Image) -> bool:
        """Whether `low` differs from the last frame in size or kind, or has hardly any likeness to it."""
        sparse = cv2.resize(low, _SAMPLES, interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA) / np.float32(grey_level(low))
        earlier, self._thumbnail = self._thumbnail, thumbnail
        kind, self._kind = self._kind, (low.shape, low.dtype)
        if kind != self._kind:
            return True
        return bool(np.mean((thumbnail - earlier) ** 2) > 0.4 * (thumbnail.var() + earlier.var()) + _FLOOR**2)
