"""Small images to send."""

import cv2
import numpy as np

from upsight_common.images import Image


def noise_image(seed: int = 0, shape: tuple[int, ...] = (24, 32, 3)) -> Image:
    return np.random.default_rng(seed).integers(0, 255, shape, np.uint8)


def flat(level: int, shape: tuple[int, ...] = (24, 32, 3)) -> Image:
    return np.full(shape, level, np.uint8)


def decoded(jpeg: bytes) -> Image:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_UNCHANGED)
    assert image is not None, "these bytes are no image"
    return image
