"""Video from a still image: a camera that may drift, and things that may move in front of it."""

from collections.abc import Iterator

import cv2
import numpy as np

from upsight_common.images import Image


def earlier_frames(rng: np.random.Generator, last: Image, count: int) -> Iterator[Image]:
    """The `count` frames that lead up to `last`."""
    drift = rng.normal(0, (1.8, 1.8, 0.2, 0.003)) * rng.choice((0, 0.4, 1, 2), p=(0.45, 0.15, 0.3, 0.1))
    walkers = [
        (_outline(rng, last), rng.normal(0, (3, 2, 1.0, 0.01)) * rng.choice((0.3, 1, 2)))
        for _ in range(rng.integers(4))
    ]
    flicker = rng.uniform(0, 0.03) * (rng.random() < 0.15)

    # What a walker hides in the last frame must have been something else.
    background = last
    for cover, _ in walkers:
        background = cv2.blendLinear(background, last[::-1, ::-1], 1 - cover, cover)
    for age in range(count, 0, -1):
        frame = _moved(background, drift * age) if drift.any() else background
        for cover, walk in walkers:
            covered = _moved(cover, walk * age, cv2.INTER_LINEAR)
            frame = cv2.blendLinear(frame, _moved(last, walk * age), 1 - covered, covered)
        yield np.maximum(frame * np.float32(rng.normal(1, flicker)), 0)


def _outline(rng: np.random.Generator, image: Image) -> Image:
    """From a distant figure to something that fills half the view."""
    size = image.shape[1::-1]
    corners = (rng.uniform(0.1, 0.9, 2) + rng.normal(0, rng.uniform(0.06, 0.4), (6, 2))) * size
    return cv2.fillPoly(np.zeros(size[::-1], np.float32), [corners.astype(np.int32)], [1])


def _moved(image: Image, motion: Image, interpolation: int = cv2.INTER_CUBIC) -> Image:
    """`motion` is a step across and down, a turn in degrees, and a zoom."""
    height, width = image.shape[:2]
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), motion[2], 1 + motion[3])
    warp[:, 2] += motion[:2]
    return cv2.warpAffine(image, warp, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT)
