"""Telling the next frame of a scene from the first frame of another."""

from typing import NamedTuple

import cv2
import numpy as np

from upsight_common.images import Image, grey_level

# A whole number of samples to a thumbnail's pixel, which OpenCV averages several times as fast.
_THUMBNAIL, _SAMPLES = (12, 9), (96, 72)
# Differences of fewer grey levels than this, between thumbnails, are no evidence of anything.
_FLOOR = 2.0
# Noise that changes by this factor, beyond these grey levels, is another light or another mode of the camera.
_NOISE_JUMP, _NOISE_FLOOR = 1.8, 2.5
_NOISE_ROWS = 24


class _Likeness(NamedTuple):
    kind: object
    thumbnail: Image
    variance: float
    noise: float


class CutDetector:
    def __init__(self) -> None:
        self._last: _Likeness | None = None

    def is_cut(self, low: Image) -> bool:
        """Whether `low` differs from the last frame in size, kind or noise, or hardly resembles it."""
        sparse = cv2.resize(low, _SAMPLES, interpolation=cv2.INTER_NEAREST)
        # One row of all channels, so that OpenCV's statistics run over them together.
        thumbnail = cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()
        variance = cv2.meanStdDev(thumbnail)[1].item() ** 2
        now = _Likeness((low.shape, low.dtype), thumbnail, variance, _noise(low) + _NOISE_FLOOR)
        last, self._last = self._last, now
        if (
            last is None
            or last.kind != now.kind
            or not 1 / _NOISE_JUMP < now.noise / last.noise < _NOISE_JUMP
        ):
            return True
        change = cv2.norm(thumbnail, last.thumbnail, cv2.NORM_L2SQR) / thumbnail.size
        return bool(change > 0.4 * (now.variance + last.variance) + (_FLOOR * grey_level(low)) ** 2)


def _noise(low: Image) -> float:
    """Roughly, in grey levels, from the median of some 2x2 blocks' diagonal differences."""
    step = len(low) // _NOISE_ROWS + 1
    down = np.subtract(low[1::step], low[:-1:step], dtype=np.float32)
    diagonal = abs(down[:, 1::4] - down[:, :-1:4]).ravel()
    if not diagonal.size:
        return 0.0
    return float(np.partition(diagonal, diagonal.size // 2)[diagonal.size // 2]) / (1.35 * grey_level(low))
