"""Regions for tests."""

import numpy as np

from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.runtime.vectors import LANES


def scattered(size, seed=0, share=0.6):
    return Region(np.random.default_rng(seed).random(Region.whole(size).wanted.shape) < share, size[1])


def pixels_of(region):
    return region.wanted.repeat(LANES, 1)[:, : region.width]
