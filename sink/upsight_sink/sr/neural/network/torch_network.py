"""The networks in PyTorch, rounding as the kernels do. Training and `--device` share it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from upsight_common.degradation import SCALES, Degradation
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.neural.network.weights import HIDDEN_UNIT, INPUT_UNIT, conditioning_for, trunk_of
from upsight_sink.sr.noise import Noise

CONDITIONS = len(conditioning_for(Degradation(2, 1.0), Noise()))
_TUNER_WIDTH = 24
_LARGEST_WEIGHT = 64


class Stage(NamedTuple):
    """A layer that is ready to run. Gain and bias are (batch, channels, 1, 1)."""

    weights: Tensor
    gain: Tensor
    bias: Tensor

    def apply(self, levels: Tensor) -> Tensor:
        sums = nn.functional.conv2d(levels, self.weights.to(levels.dtype), padding=1)
        return torch.addcmul(self.bias, sums, self.gain).float()


def convolve(levels: Tensor, stages: Sequence[Stage]) -> Tensor:
    """`levels` holds the signed bytes as floats of any precision: (batch, channels, height, width)."""
    for stage in stages[:-1]:
        values = stage.apply(levels).clamp(0, 255)
        levels = _passing(values, values.floor()).to(levels.dtype)
    return stages[-1].apply(levels)


def _passing(values: Tensor, whole: Tensor) -> Tensor:
    """`whole`, but with the gradient of `values`, as if they had not been rounded."""
    return values + (whole - values).detach() if values.requires_grad else whole


class Layer(nn.Module):
    """A 3x3 convolution, then a gain and a bias per channel that follow the camera."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(outputs, inputs, 3, 3) / (9 * inputs) ** 0.5)
        self.tuning = nn.Parameter(torch.zeros(2 * outputs, _TUNER_WIDTH))
        self.affine = nn.Parameter(torch.cat([torch.ones(outputs), torch.zeros(outputs)]))

    def quantized(self) -> tuple[Tensor, Tensor]:
        """Whole-number weights, and what one step is worth in each output channel."""
        steps = self.kernel.detach().abs().amax((1, 2, 3)).clamp(min=1e-8) / _LARGEST_WEIGHT
        weights = self.kernel / steps[:, None, None, None]
        return _passing(weights, weights.round()), steps

    def tuned(self, camera: Tensor, unit: float) -> Stage:
        weights, steps = self.quantized()
        gain, bias = (camera @ self.tuning.T + self.affine)[:, :, None, None].chunk(2, 1)
        return Stage(weights, gain * (steps * unit)[:, None, None], bias)


class TorchNetwork(nn.Module):
    """`ends` gives the input and output channels at each scale, `conditions` the conditioning's length."""

    def __init__(
        self, ends: Mapping[int, tuple[int, int]], width: int, depth: int, conditions: int = CONDITIONS
    ) -> None:
        super().__init__()
        self.tuner = nn.Linear(conditions, _TUNER_WIDTH)
        self.stem = nn.ModuleDict({str(scale): Layer(inputs, width) for scale, (inputs, _) in ends.items()})
        self.trunk = nn.ModuleList(Layer(width, width) for _ in range(depth))
        self.head = nn.ModuleDict({str(scale): Layer(width, outputs) for scale, (_, outputs) in ends.items()})

    def forward(self, features: Tensor, conditioning: Tensor, scale: int) -> Tensor:
        camera = self.tuner(conditioning[:, : self.tuner.in_features]).tanh()
        *hidden, last = (
            layer.tuned(camera, HIDDEN_UNIT if index else INPUT_UNIT)
            for index, layer in enumerate(self.layers(scale))
        )
        in_levels = [
            Stage(weights, gain / HIDDEN_UNIT, bias / HIDDEN_UNIT + 0.5) for weights, gain, bias in hidden
        ]
        return convolve(features, [*in_levels, last])

    def layers(self, scale: int) -> list[Layer]:
        return [self.stem[str(scale)], *self.trunk, self.head[str(scale)]]

    def to_arrays(self) -> dict[str, Array]:
        """The content of a weight file."""
        arrays = dict(self.state_dict())
        for name, layer in self.named_modules():
            if isinstance(layer, Layer):
                weights, arrays[f"{name}.steps"] = layer.quantized()
                arrays[f"{name}.weights"] = weights.round().to(torch.int8)
                del arrays[f"{name}.kernel"]
        return {name: value.detach().cpu().numpy().copy() for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "TorchNetwork":
        ends = {
            scale: (arrays[f"stem.{scale}.weights"].shape[1], len(arrays[f"head.{scale}.weights"]))
            for scale in SCALES
            if f"stem.{scale}.weights" in arrays
        }
        width = len(arrays["trunk.0.weights"])
        network = cls(ends, width, len(trunk_of(arrays)), arrays["tuner.weight"].shape[1])
        state = {name: torch.from_numpy(value) for name, value in arrays.items()}
        for name in [key.removesuffix(".steps") for key in state if key.endswith(".steps")]:
            state[f"{name}.kernel"] = (
                state.pop(f"{name}.weights") * state.pop(f"{name}.steps")[:, None, None, None]
            )
        network.load_state_dict(state)
        return network
