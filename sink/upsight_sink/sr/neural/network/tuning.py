"""A network tuned to one camera, ready to run on a device."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Protocol

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.network.arrangement import Arrangement
from upsight_sink.sr.neural.network.convolution import convolve_rows, create_rings
from upsight_sink.sr.neural.network.weights import Conditioning, arranged_layers, read_weights
from upsight_sink.sr.neural.planes import size_of
from upsight_sink.sr.runtime.device import CPU
from upsight_sink.sr.runtime.vectors import LANES


class Network(Protocol):
    takes_bands: ClassVar[bool]
    """Whether threads gain by sharing out its rows. A GPU is quickest with all of them at once."""

    def fill(
        self, inputs: Planes, outputs: Planes, start: int, stop: int, distances: Array | None = None
    ) -> None:
        """Fill rows `start` to `stop` of the float planes `outputs` from the groups `inputs`.

        `distances` lets it skip what is not wanted. It is uint8 (height, vectors in a row): how many pixels
        lie from each vector to the nearest wanted one, along the axis on which that is further, up to 255.
        A vector at 0 is written, and its wanted pixels are those of a full run. The kernels leave every
        other vector untouched; a device fills them all.
        """


@dataclass(frozen=True)
class KernelNetwork:
    takes_bands: ClassVar[bool] = True

    channels: Array
    weights: Arrangement
    affine: Array

    def fill(
        self, inputs: Planes, outputs: Planes, start: int, stop: int, distances: Array | None = None
    ) -> None:
        height, width = size_of(inputs)
        shape = height, -(-width // LANES)
        if distances is None:
            distances = np.zeros(shape, np.uint8)
        elif distances.shape != shape:
            raise ValueError(f"distances must have the shape {shape}, not {distances.shape}")
        rings = create_rings(self.channels, width)
        convolve_rows(
            inputs, self.channels, self.weights, self.affine, rings, outputs, start, stop, distances
        )


@lru_cache(256)
def tuned_network(name: str, scale: int, conditioning: Conditioning, device: str = CPU) -> Network:
    """The network in weights/`name`.npz, for one camera. It reads as much of `conditioning` as it knows."""
    stored, layers = read_weights(name), arranged_layers(name, scale)
    known = np.array(conditioning[: stored["tuner.weight"].shape[1]], np.float32)
    hidden = np.tanh(stored["tuner.weight"] @ known + stored["tuner.bias"])
    affine = layers.tuning @ np.append(hidden, np.float32(1))
    if device == CPU:
        return KernelNetwork(layers.channels, layers.weights, affine)
    from upsight_sink.sr.neural.network.device_network import DeviceNetwork

    return DeviceNetwork(name, scale, affine, device)
