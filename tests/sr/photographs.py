"""Real images that scikit-image ships, and the cameras that the tests point at them."""

from functools import cache

import cv2
import numpy as np
import pytest
import skimage.data

from upsight_common.degradation import Degradation
from upsight_common.images import psnr
from upsight_sink.offline.evaluation.codec import RoundTrip
from upsight_sink.sr.bicubic import bicubic

HALF, THIRD = Degradation(2, 1.0), Degradation(3, 1.6)
learned = pytest.mark.parametrize("method", ["live", "best"])
both_kinds = pytest.mark.parametrize("colour", [False, True], ids=["grey", "colour"])


@cache
def photograph(colour=False):
    image = skimage.data.astronaut()[20:260, 100:388, ::-1].copy()
    return image if colour else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


@cache
def stereo(colour=False):
    """(left, right, the left view's disparity)"""
    left, right, disparity = (plane[100:388, 150:654] for plane in skimage.data.stereo_motorcycle())
    code = cv2.COLOR_RGB2BGR if colour else cv2.COLOR_RGB2GRAY
    return cv2.cvtColor(left, code), cv2.cvtColor(right, code), np.ascontiguousarray(disparity)


def gain(high, low, truth):
    scale = len(truth) // len(low)
    return psnr(high, truth, scale) - psnr(bicubic(low, scale), truth, scale)


def h264(crf):
    return RoundTrip("libx264", {"preset": "veryfast", "tune": "zerolatency", "crf": str(crf)})


def shoot(degradation, truth, noise=0, seed=0):
    return degradation.shoot(truth, noise, np.random.default_rng(seed))


def jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)
