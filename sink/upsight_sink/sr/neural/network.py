"""A trained network: its weight file, its tuning to one camera, and its run over a frame.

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
from typing import ClassVar, Protocol

import numpy as np

from upsight_common.degradation import SCALES, Degradation
from upsight_common.images import Image
from upsight_sink.sr.neural.convolution import BLOCK, arrange_weights, convolve_rows, create_rings
from upsight_sink.sr.neural.planes import size_of
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.device import CPU

WEIGHTS = Path(__file__).with_name("weights")

INPUT_UNIT, HIDDEN_UNIT = 1 / 32, 1 / 64
"""What one step of a byte is worth to the layer that reads it."""

Conditions = tuple[float, ...]


@lru_cache(256)
def conditions(degradation: Degradation, noise: Noise) -> Conditions:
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

    channels: Image
    weights: Image
    tuning: Image
    """Times the perceptron's hidden values and a one, it gives every gain and bias."""


class Network(Protocol):
    takes_bands: ClassVar[bool]
    """Whether threads gain by sharing out its rows. A GPU is quickest with all of them at once."""

    def fill(self, inputs: Image, outputs: Image, start: int, stop: int) -> None:
        """Fill rows `start` to `stop` of the float planes `outputs` from the groups `inputs`."""


@dataclass(frozen=True)
class KernelNetwork:
    takes_bands: ClassVar[bool] = True

    channels: Image
    weights: Image
    affine: Image

    def fill(self, inputs: Image, outputs: Image, start: int, stop: int) -> None:
        rings = create_rings(self.channels, size_of(inputs)[1])
        convolve_rows(inputs, self.channels, self.weights, self.affine, rings, outputs, start, stop)


@lru_cache(256)
def tuned_network(name: str, scale: int, told: Conditions, device: str = CPU) -> Network:
    """The network in weights/`name`.npz, for one camera."""
    stored, layers = read_weights(name), arranged_layers(name, scale)
    hidden = np.tanh(stored["tuner.weight"] @ np.array(told, np.float32) + stored["tuner.bias"])
    affine = layers.tuning @ np.append(hidden, np.float32(1))
    if device == CPU:
        return KernelNetwork(layers.channels, layers.weights, affine)
    from upsight_sink.sr.neural.device_network import DeviceNetwork

    return DeviceNetwork(name, scale, affine, device)


@cache
def read_weights(name: str) -> dict[str, Image]:
    with np.load(WEIGHTS / f"{name}.npz", allow_pickle=False) as archive:
        return dict(archive)


def trunk_of(stored: Mapping[str, Image]) -> list[str]:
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
    return Layers(channels, np.concatenate([arrange_weights(kernel) for kernel in kernels]), tuning)
