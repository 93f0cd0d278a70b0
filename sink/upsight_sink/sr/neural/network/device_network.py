"""A weight file on one of PyTorch's devices, run by the definition that trained it."""

from functools import cache
from typing import ClassVar

import torch
from torch import Tensor

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.network.torch_network import Stage, TorchNetwork, convolve
from upsight_sink.sr.neural.network.weights import read_weights
from upsight_sink.sr.neural.planes import interior, size_of

# Bounds the device's memory, whatever the image's size.
_PIXELS_AT_ONCE = 2**19


class DeviceNetwork:
    takes_bands: ClassVar[bool] = False

    def __init__(self, name: str, scale: int, affine: Array, device: str) -> None:
        """`affine` is the kernels' own. A value that rounds the other way spreads through the layers."""
        self._device = device
        # In doubles, a product and a sum round once, as in the kernels' fused multiply-add.
        values = torch.from_numpy(affine).to(device, torch.float64)
        self._stages = [
            Stage(weights, *values[index, :, None, : len(weights), None, None])
            for index, weights in enumerate(_weights(name, scale, device))
        ]
        # The kernels' first bias takes 128 off every input; here the inputs are signed already.
        weights, gain, bias = self._stages[0]
        bias += 128 * gain * weights.sum((1, 2, 3))[:, None, None]

    def fill(
        self, inputs: Planes, outputs: Planes, start: int, stop: int, distances: Array | None = None
    ) -> None:
        reach = len(self._stages)
        step = max(_PIXELS_AT_ONCE // size_of(inputs)[1], 4 * reach)
        for first in range(start, stop, step):
            last, top = min(first + step, stop), max(first - reach, 0)
            words = torch.from_numpy(interior(inputs)[:, top : last + reach].copy()).to(self._device)
            # Channels come last in memory, which is how a GPU's matrix units read them.
            pixels = words[..., None].view(torch.uint8).permute(1, 2, 0, 3).flatten(2).float() - 128
            answer = convolve(pixels[None].permute(0, 3, 1, 2), self._stages)[0, :, first - top : last - top]
            fetched = torch.empty(answer.shape, pin_memory=answer.is_cuda).copy_(answer)
            interior(outputs)[:, first:last] = fetched.numpy()


@cache
def _weights(name: str, scale: int, device: str) -> list[Tensor]:
    layers = TorchNetwork.from_arrays(read_weights(name)).requires_grad_(False).layers(scale)
    return [layer.quantized()[0].to(device, memory_format=torch.channels_last) for layer in layers]
