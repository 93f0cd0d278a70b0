"""A weight file on one of PyTorch's devices, run by the definition that trained it."""

from functools import cache

import torch

from upsight_common.images import Image
from upsight_sink.sr.neural.network import read_weights
from upsight_sink.sr.neural.planes import interior, size_of
from upsight_sink.sr.neural.torch_network import TorchNetwork

# Bounds the device's memory, whatever the picture's size.
_PIXELS_AT_ONCE = 2**19


class DeviceNetwork:
    def __init__(self, name: str, scale: int, affine: Image, device: str) -> None:
        """`affine` is the kernels' own. A value that rounds the other way spreads through the layers."""
        self._module, self._scale, self._device = _load(name, device), scale, device
        # In doubles, a product and a sum round once, as in the kernels' fused multiply-add.
        values, layers = torch.from_numpy(affine).to(device, torch.float64), self._module.layers(scale)
        self._affines = [
            tuple(values[index, :, None, : len(layer.kernel), None, None])
            for index, layer in enumerate(layers)
        ]
        # The kernels' first bias takes 128 off every input; here the inputs are signed already.
        gain, bias = self._affines[0]
        bias += 128 * gain * layers[0].quantized()[0].detach().sum((1, 2, 3))[:, None, None]

    def fill(self, inputs: Image, outputs: Image, start: int, stop: int) -> None:
        reach = len(self._affines)
        step = max(_PIXELS_AT_ONCE // size_of(inputs)[1], 4 * reach)
        for first in range(start, stop, step):
            last, top = min(first + step, stop), max(first - reach, 0)
            with torch.inference_mode():
                words = torch.from_numpy(interior(inputs)[:, top : last + reach]).to(self._device)
                features = words[..., None].view(torch.uint8).movedim(-1, 1).flatten(0, 1).float() - 128
                answer = self._module.convolve(features[None], self._scale, self._affines)
                interior(outputs)[:, first:last] = answer[0, :, first - top : last - top].cpu().numpy()


@cache
def _load(name: str, device: str) -> TorchNetwork:
    network = TorchNetwork.from_arrays(read_weights(name))
    network.to(device)
    return network
