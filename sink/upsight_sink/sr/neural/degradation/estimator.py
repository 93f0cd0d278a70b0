"""A camera's blur, sharpening, noise and compression, read from its frames by two small networks.

Every pixel votes for each value and says how much its vote is worth: edges know the blur, flat areas the
noise. Votes are pooled over tiles and, fading slowly, over frames.

`camera` gives the noise: it has seen no video codec, whose damage passes for faint grain. `optics` gives
the rest. One tile says little of that, so its votes stay near the average camera. A perceptron then judges
them together. It also has the moments of the steps between pixels, which tell how steep the steepest edges
are, and the votes of a second perceptron on the profiles of the cleanest edges.
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import product

import numpy as np

from upsight_common.degradation import SCALES, Degradation
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.formats import crop, has_colour
from upsight_sink.sr.method import Estimate
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.degradation.edges import edge_profiles
from upsight_sink.sr.neural.degradation.prior import likeliest
from upsight_sink.sr.neural.degradation.sharpening import (
    TERMS,
    blur_of,
    gaussian_coordinates,
    with_sharpness,
)
from upsight_sink.sr.neural.network.features import describe, even_noise_map
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import Conditioning, conditioning_for, read_weights
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.noise import MOST_NOISE, Noise
from upsight_sink.sr.runtime.workers import Workers

TILE = 64
CAMERA_VALUES = 6
VALUES = CAMERA_VALUES + TERMS
WEIGHT_OF = [0, 1, 1, 1, 1, 1, *[0] * TERMS]
"""Which of the two weights each value's votes carry."""
NOISE, COMPRESSION = 1, 5
WEIGHT_LIMIT = 8
RESPONSE_UNITS = 2.0, 5.0, 10.0

_DISTANCES, _POWERS = (1, 2, 4, 8), np.array([1, 2, 4, 8])
_FIRST_TILES = 24
# The perceptron has seen no more.
_MOST_TILES = 9
_MEMORY = 0.96
# After so many tiles in a row whose noise lies this far to one side, the light has changed.
_DISSENTERS, _DISSENT = 8, 1.5
# Once the first tiles are read, and while the last one agreed, one is read every so many frames.
_FRAMES_A_TILE = 15
# What stands still keeps the quality of its finest frame, so the quantiser is believed to rise only so fast.
_QP_RISE = 0.1
_HALF_HIDDEN = 4.0
# A tile begins on JPEG's grid, as in training.
_JPEG_BLOCK = 16


def summarize(width: float, noise: Noise, response: Array) -> tuple[float, ...]:
    """The values that the network is trained to give, scaled so that equal errors do about equal harm."""
    return (
        (width - 0.45) * 8,
        (math.log(noise.luma + 2) - 1.5) * 2,
        noise.grain * 1.5,
        math.log(noise.chroma + 2) - 1,
        noise.chroma_grain * 0.3,
        noise.compression * 1.5,
        *response * RESPONSE_UNITS,
    )


@dataclass(frozen=True)
class Sums:
    """What adds up over tiles. A network's are its weighted votes, and then their two weights."""

    camera: Array
    optics: Array
    edges: Array
    moments: Array
    blocking: Array
    tiles: float

    def plus(self, other: "Sums", memory: float = 1.0) -> "Sums":
        return Sums(
            *(own * memory + new for own, new in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class DegradationEstimator:
    def __init__(self, scale: int, workers: Workers) -> None:
        self._scale, self._workers, self._scratch = scale, workers, Scratch()
        self.reset()

    def reset(self) -> None:
        self._sums: Sums | None = None
        self._unread: tuple[VideoFrame, float] | None = None
        self._sides: deque[int] = deque(maxlen=_DISSENTERS)
        self._tiles_seen = self._frames = 0
        self._latest: Estimate | None = None
        self._qp = math.inf

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        """The first frame is read all over. Of later ones, `catch_up` reads a tile for those to come."""
        self._frames += 1
        if not self._sums:
            count = min(len(_corners(*low.layout.size[::-1])), _FIRST_TILES)
            self._sums = reduce(Sums.plus, (self._vote(low, level) for _ in range(count)))
        elif (
            self._tiles_seen < _FIRST_TILES
            or (self._sides and self._sides[-1])
            or self._frames % _FRAMES_A_TILE == 0
        ):
            self._unread = low, level
        if self._latest is None:
            # Rounding lets the networks stay as they are tuned for most frames.
            values = np.round(values_of(self._sums, self._scale, has_colour(low)) * 40) / 40
            self._latest = interpret(values, jpeg_likeness(self._sums), self._scale, has_colour(low))
        if low.qp is None:
            return self._latest
        self._qp = min(self._qp + _QP_RISE, low.qp)
        return _with_qp(self._latest, round(self._qp))

    def catch_up(self) -> None:
        """Apart from `estimate`, so that it can run beside the frame's other work."""
        if self._unread and self._sums:
            sums, self._unread = self._vote(*self._unread), None
            change = _pooled(sums.camera)[NOISE] - _pooled(self._sums.camera)[NOISE]
            self._sides.append(int(np.sign(change)) if abs(change) > _DISSENT else 0)
            self._sums, self._latest = self._sums.plus(sums, _MEMORY), None
            if abs(sum(self._sides)) == _DISSENTERS:
                self.reset()

    def _vote(self, low: VideoFrame, level: float) -> Sums:
        corners = _corners(*low.layout.size[::-1])
        top, left = corners[self._tiles_seen % len(corners)]
        self._tiles_seen += 1
        return read_tile(crop(low, top, left, TILE, TILE), level, self._scale, self._scratch, self._workers)


@lru_cache(256)
def _with_qp(estimate: Estimate, qp: int) -> Estimate:
    return replace(estimate, noise=replace(estimate.noise, qp=qp))


def neutral_conditioning(scale: int) -> Conditioning:
    """The estimator is told the scale alone."""
    return conditioning_for(Degradation(scale, scale / 2), Noise())


def read_tile(tile: VideoFrame, level: float, scale: int, scratch: Scratch, workers: Workers) -> Sums:
    size, planes = tile.layout.size[::-1], split(tile, scratch, level)
    groups, luma = (
        describe(planes, even_noise_map(0, size[1]), scratch, workers),
        interior(planes)[0],
    )

    def votes(name: str, count: int) -> Array:
        outputs = scratch.planes(name, count + 2, size)
        tuned_network(name, scale, neutral_conditioning(scale)).fill(groups, outputs, 0, size[0])
        weights = np.exp(interior(outputs)[count:].clip(-WEIGHT_LIMIT, WEIGHT_LIMIT)) / math.prod(size)
        weighted = np.einsum("vyx,vyx->v", interior(outputs)[:count], weights[WEIGHT_OF[:count]])
        return np.concatenate([weighted, weights.sum((1, 2))], dtype=float)

    return Sums(
        votes("camera", CAMERA_VALUES),
        votes("optics", VALUES),
        edge_votes(edge_profiles(luma)),
        np.array(_moments(luma)),
        np.array(_blocking(luma)),
        1.0,
    )


def edge_votes(profiles: Array) -> Array:
    answers = _perceptron("edges", profiles)
    weights = np.exp(answers[:, -1].clip(-WEIGHT_LIMIT, WEIGHT_LIMIT))
    return np.append(weights @ answers[:, :-1], weights.sum())


def _pooled(votes: Array) -> Array:
    return np.asarray(votes[:-2] / votes[-2:][WEIGHT_OF[: len(votes) - 2]])


def _moments(luma: Image) -> list[float]:
    moments = []
    for distance in _DISTANCES:
        steps = luma[:, distance:] - luma[:, :-distance], luma[distance:] - luma[:-distance]
        sizes = abs(np.concatenate(steps, axis=None))
        squares = sizes * sizes
        fourths = squares * squares
        sums = sizes.sum(), squares.sum(), fourths.sum(), (fourths * fourths).sum()
        moments += [float(each) / max(len(sizes), 1) for each in sums]
    return moments


def _blocking(luma: Image) -> tuple[float, float]:
    """The mean small step between pixels: on JPEG's grid, and anywhere."""
    down, across = (np.minimum(abs(np.diff(plane, axis=0)), 4) for plane in (luma, luma.T))
    on_grid, anywhere = (
        np.concatenate([down[rows], across[rows]], axis=None) for rows in (np.s_[7::8], np.s_[:])
    )
    return on_grid.sum() / max(len(on_grid), 1) + 0.05, anywhere.sum() / max(len(anywhere), 1) + 0.05


def values_of(sums: Sums, scale: int, colour: bool) -> Array:
    """As `summarize` gives them."""
    values = judge(evidence(sums, scale, colour), sums.edges, sums.tiles)
    # To `camera`, which has seen no sharpening, sharpened texture looks like noise.
    believed = np.interp(values[-TERMS] / RESPONSE_UNITS[0], (-0.12, -0.02), (1, 0))
    values[NOISE:COMPRESSION] += believed * (_pooled(sums.camera) - values[:CAMERA_VALUES])[NOISE:COMPRESSION]
    return values


def jpeg_likeness(sums: Sums) -> float:
    """Video codecs smooth their blocks' edges. At equal error, they leave less to remove than JPEG does."""
    return round(float(np.interp(sums.blocking[0] / sums.blocking[1], (1.0, 1.18), (0.35, 1))) * 20) / 20


def evidence(sums: Sums, scale: int, colour: bool) -> Array:
    """What the judges are given, but for the edges. It begins with the plain votes."""
    norms = np.log((sums.moments.reshape(-1, len(_POWERS)) / sums.tiles) ** (1 / _POWERS) + 0.1)
    camera = math.log(min(sums.tiles, _MOST_TILES)), *(scale == each for each in SCALES), colour
    growth = np.diff(norms, axis=0, prepend=0).ravel()
    return np.concatenate([_pooled(sums.optics), np.log(sums.optics[-2:] / sums.tiles), camera, growth])


def judge(inputs: Array, edges: Array, tiles: float) -> Array:
    """The values, from the `evidence` and the sum of the tiles' `edge_votes`."""
    with_edges = np.concatenate([inputs, edges[:-1] / (edges[-1] + 1), [math.log1p(edges[-1] / tiles) - 3]])
    # Edges tell most, but a scene's own halos mislead them. The mean of two judges errs less on real lenses.
    return np.asarray(inputs[:VALUES] + (_perceptron("plain", inputs) + _perceptron("judge", with_edges)) / 2)


def _perceptron(name: str, values: Array) -> Array:
    stored = read_weights("optics-pooling")
    for layer in range(3):
        values = np.tanh(values) if layer else values
        values = values @ stored[f"{name}.{layer}.weight"].T + stored[f"{name}.{layer}.bias"]
    return values


def interpret(values: Array, likeness: float, scale: int, colour: bool) -> Estimate:
    """The inverse of `summarize`, held within what the other networks were trained on.

    Its `uncertainty` is the part of the response that the prior has set aside.
    """

    def within(value: float, highest: float) -> float:
        return float(min(max(value, 0), highest))

    noise = Noise(
        luma=within(np.exp(values[NOISE] / 2 + 1.5) - 2, MOST_NOISE),
        grain=within(values[2] / 1.5, 1),
        chroma=within(np.exp(values[3] + 1) - 2, MOST_NOISE) * colour,
        chroma_grain=within(values[4] / 0.3, 2.5) * colour,
        compression=within(values[COMPRESSION] / 1.5, 1.6) * likeness,
        coding_error=within(values[COMPRESSION] / 1.5, 1.6),
    )
    response = likeliest(values[-TERMS:] / RESPONSE_UNITS, noise)
    # The width tells the networks how much alias to expect. Noise hides that, and would be coloured by the
    # correction, so there the Gaussian takes on as much of the response as it can.
    aliased, noisy = (values[0] / 8 + 0.45) * scale, noise.luma / (noise.luma + _HALF_HIDDEN)
    blur = blur_of(aliased + noisy * (with_sharpness(response[0], scale).width - aliased), scale)
    sharpening = response - gaussian_coordinates(Degradation(scale, blur))
    set_aside = values[-TERMS:] / RESPONSE_UNITS - response
    return Estimate(blur, noise, tuple(sharpening.tolist()), tuple(set_aside.tolist()))


@lru_cache(64)
def _corners(height: int, width: int) -> list[tuple[int, int]]:
    """Tiles that cover the frame, shuffled so that any run of them is a fair sample."""

    def starts(size: int) -> Array:
        return np.unique(
            np.linspace(0, max(size - TILE, 0), -(-size // TILE)).astype(int) // _JPEG_BLOCK * _JPEG_BLOCK
        )

    corners = list(product(starts(height).tolist(), starts(width).tolist()))
    return [corners[index] for index in np.random.default_rng(0).permutation(len(corners))]
