"""The weight files, and what a network is told of the camera.

Every network is a plain stack of 3x3 convolutions with 7-bit weights and 8-bit values. A small
perceptron turns the camera's blur and noise into a gain and a bias for every channel. That is done
once for each camera, so one set of weights serves them all at no cost per pixel. Only the first and
last layers differ between scales.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from upsight_common.degradation import SCALES, Degradation
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.neural.network.arrangement import BLOCK, Arrangement, arrange_weights
from upsight_sink.sr.noise import Noise

WEIGHTS = Path(__file__).parents[1] / "weights"

INPUT_UNIT, HIDDEN_UNIT = 1 / 32, 1 / 64
"""What one step of a byte is worth to the layer that reads it."""

Conditioning = tuple[float, ...]


@lru_cache(256)
def conditioning_for(degradation: Degradation, noise: Noise) -> Conditioning:
    """What the perceptron is told, each value of the order of one."""
    return (
        *(float(degradation.scale == scale) for scale in SCALES),
        (degradation.width / degradation.scale - 0.45) * 6,
        math.log1p(noise.luma) - 1.5,
        noise.luma / 15,
        noise.grain * 2,
        math.log1p(noise.chroma) - 1,
        noise.chroma_grain,
        noise.compression * 2,
    )


@dataclass(frozen=True)
class Layers:
    """A weight file's layers for one scale, as `convolve_rows` reads them."""

    channels: Array
    weights: Arrangement
    tuning: Array
    """Times the perceptron's hidden values and a one, it gives every gain and bias."""


@cache
def read_weights(name: str) -> dict[str, Array]:
    with np.load(WEIGHTS / f"{name}.npz", allow_pickle=False) as archive:
        return dict(archive)


def trunk_of(stored: Mapping[str, Array]) -> list[str]:
    """The names of the layers that all scales share, in order."""
    return list(takewhile(lambda layer: f"{layer}.weights" in stored, (f"trunk.{n}" for n in count())))


@cache
def arranged_layers(name: str, scale: int) -> Layers:
    stored = read_weights(name)
    names = [f"stem.{scale}", *trunk_of(stored), f"head.{scale}"]
    kernels = [stored[f"{layer}.weights"] for layer in names]
    kernels[-1] = np.pad(kernels[-1], [(0, -len(kernels[-1]) % BLOCK), (0, 0), (0, 0), (0, 0)])
    channels = np.array([kernels[0].shape[1], *map(len, kernels)])

    tuning = np.zeros((len(names), 2, channels.max(), len(stored["tuner.bias"]) + 1), np.float32)
    for index, layer in enumerate(names):
        gain, bias = np.split(np.column_stack([stored[f"{layer}.tuning"], stored[f"{layer}.affine"]]), 2)
        gain *= stored[f"{layer}.steps"][:, None] * (HIDDEN_UNIT if index else INPUT_UNIT)
        if index == 0:
            bias -= 128 * gain * kernels[0].sum((1, 2, 3))[:, None]
        tuning[index, :, : len(gain)] = gain, bias
    tuning[:-1] /= HIDDEN_UNIT
    tuning[:-1, 1, :, -1] += 0.5  # The kernel rounds down.
    return Layers(channels, arrange_weights(kernels), tuning)
