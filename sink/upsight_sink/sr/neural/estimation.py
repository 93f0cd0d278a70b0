"""A camera's blur and noise, read from its frames by a small network.

Every pixel votes for each value and says how much its vote is worth: edges know the blur, flat
areas the noise. Votes are pooled over tiles and, fading slowly, over frames.
"""

import math
from functools import cache, lru_cache
from itertools import product

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.formats import crop, has_colour
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.features import describe
from upsight_sink.sr.neural.network import conditions, tuned_network
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.noise import MOST_NOISE, Noise
from upsight_sink.sr.runtime.workers import Workers

TILE = 64
VALUES = 6
WEIGHT_OF = [0, 1, 1, 1, 1, 1]
"""Which of the two weights each value's votes carry."""
WEIGHT_LIMIT = 8

_FIRST_TILES = 24
_MEMORY = 0.96
# A tile begins on JPEG's grid, as in training.
_JPEG_BLOCK = 16


def summarize(degradation: Degradation, noise: Noise) -> tuple[float, ...]:
    """The values that the network is trained to give, scaled so that equal errors do about equal harm."""
    return (
        (degradation.width / degradation.scale - 0.45) * 8,
        (math.log(noise.luma + 2) - 1.5) * 2,
        noise.grain * 1.5,
        math.log(noise.chroma + 2) - 1,
        noise.chroma_grain * 0.3,
        noise.compression * 1.5,
    )


class Estimator:
    def __init__(self, scale: int, workers: Workers) -> None:
        self._scale, self._workers, self._scratch = scale, workers, Scratch()
        self._told = conditions(Degradation(scale, scale / 2), Noise())
        self.reset()

    def reset(self) -> None:
        self._votes, self._tiles_seen = np.zeros((2, VALUES)), 0
        self._unread: tuple[VideoFrame, float] | None = None

    def estimate(self, low: VideoFrame, level: float) -> tuple[float, Noise]:
        """The first frame is read all over. Of each later one, `catch_up` reads a tile for the next."""
        if self._tiles_seen:
            self._unread = low, level
        else:
            count = min(len(_corners(*low.layout.size[::-1])), _FIRST_TILES)
            self._votes += sum(self._vote(low, level) for _ in range(count))
        # Rounding lets the networks stay as they are tuned for most frames.
        return _interpret(np.round(self._votes[0] / self._votes[1] * 40) / 40, self._scale, has_colour(low))

    def catch_up(self) -> None:
        """Apart from `estimate`, so that it can run beside the frame's other work."""
        if self._unread:
            self._votes = self._votes * _MEMORY + self._vote(*self._unread)
            self._unread = None

    def _vote(self, low: VideoFrame, level: float) -> Image:
        """The next tile's votes and their weights."""
        corners = _corners(*low.layout.size[::-1])
        top, left = corners[self._tiles_seen % len(corners)]
        self._tiles_seen += 1
        tile = crop(low, top, left, TILE, TILE)
        size, scratch = tile.layout.size[::-1], self._scratch
        doubt = scratch.planes("doubt", 2, size)
        groups = describe(split(tile, scratch, level), doubt, scratch, self._workers)
        network = tuned_network("camera", self._scale, self._told)
        network.fill(groups, outputs := scratch.planes("votes", VALUES + 2, size), 0, size[0])
        weights = np.exp(interior(outputs)[VALUES:].clip(-WEIGHT_LIMIT, WEIGHT_LIMIT))
        votes = np.einsum("vyx,vyx->v", interior(outputs)[:VALUES], weights[WEIGHT_OF])
        return np.array([votes, weights.sum((1, 2))[WEIGHT_OF]])


def _interpret(values: Image, scale: int, colour: bool) -> tuple[float, Noise]:
    """The inverse of `summarize`, held within what the other networks were trained on."""

    def within(value: float, highest: float) -> float:
        return float(min(max(value, 0), highest))

    return blur_of((values[0] / 8 + 0.45) * scale, scale), Noise(
        luma=within(np.exp(values[1] / 2 + 1.5) - 2, MOST_NOISE),
        grain=within(values[2] / 1.5, 1),
        chroma=within(np.exp(values[3] + 1) - 2, MOST_NOISE) * colour,
        chroma_grain=within(values[4] / 0.3, 2.5) * colour,
        compression=within(values[5] / 1.5, 1.6),
    )


def blur_of(width: float, scale: int) -> float:
    """The inverse of `Degradation.width`, in steps, and held within what the networks were trained on."""
    blurs, widths = _widths(scale)
    return float(blurs[np.argmin(abs(widths - width))])


@cache
def _widths(scale: int) -> tuple[Image, Image]:
    blurs = np.arange(15, 86) * scale / 100
    return blurs, np.array([Degradation(scale, blur).width for blur in blurs])


@lru_cache(64)
def _corners(height: int, width: int) -> list[tuple[int, int]]:
    """Tiles that cover the frame, shuffled so that any run of them is a fair sample."""

    def starts(size: int) -> Image:
        return np.unique(
            np.linspace(0, max(size - TILE, 0), -(-size // TILE)).astype(int) // _JPEG_BLOCK * _JPEG_BLOCK
        )

    corners = list(product(starts(height).tolist(), starts(width).tolist()))
    return [corners[index] for index in np.random.default_rng(0).permutation(len(corners))]
