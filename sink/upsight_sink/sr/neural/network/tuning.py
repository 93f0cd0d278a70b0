"""A network tuned to one camera, ready to run on a device."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Protocol

import numpy as np

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.network.convolution import convolve_rows, create_rings
from upsight_sink.sr.neural.network.weights import Conditioning, arranged_layers, read_weights
from upsight_sink.sr.neural.planes import size_of
from upsight_sink.sr.runtime.device import CPU


class Network(Protocol):
    takes_bands: ClassVar[bool]
    """Whether threads gain by sharing out its rows. A GPU is quickest with all of them at once."""

    def fill(self, inputs: Planes, outputs: Planes, start: int, stop: int) -> None:
        """Fill rows `start` to `stop` of the float planes `outputs` from the groups `inputs`."""


@dataclass(frozen=True)
class KernelNetwork:
    takes_bands: ClassVar[bool] = True

    channels: Array
    weights: Array
    affine: Array

    def fill(self, inputs: Planes, outputs: Planes, start: int, stop: int) -> None:
        rings = create_rings(self.channels, size_of(inputs)[1])
        convolve_rows(inputs, self.channels, self.weights, self.affine, rings, outputs, start, stop)


@lru_cache(256)
def tuned_network(name: str, scale: int, conditioning: Conditioning, device: str = CPU) -> Network:
    """The network in weights/`name`.npz, for one camera."""
    stored, layers = read_weights(name), arranged_layers(name, scale)
    hidden = np.tanh(stored["tuner.weight"] @ np.array(conditioning, np.float32) + stored["tuner.bias"])
    affine = layers.tuning @ np.append(hidden, np.float32(1))
    if device == CPU:
        return KernelNetwork(layers.channels, layers.weights, affine)
    from upsight_sink.sr.neural.network.device_network import DeviceNetwork

    return DeviceNetwork(name, scale, affine, device)
