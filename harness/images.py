"""Small images to send."""

import cv2
import numpy as np


def noise_image(seed=0, shape=(24, 32, 3)):
    return np.random.default_rng(seed).integers(0, 255, shape, np.uint8)


def flat(level, shape=(24, 32, 3)):
    return np.full(shape, level, np.uint8)


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_UNCHANGED)
