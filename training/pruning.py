"""Pruning whole taps: four outputs' weights for four inputs at one position, which the kernels then skip."""

import torch
from torch import Tensor

from upsight_sink.sr.neural.network.arrangement import BLOCK
from upsight_sink.sr.neural.network.torch_network import TorchNetwork

# With fewer inputs, a layer has little to spare and costs little.
_LEAST_INPUTS = 12
# The shares of a run between which taps go. The rest of it makes up for them.
_FIRST, _LAST = 0.03, 0.4


def _taps(kernel: Tensor) -> Tensor:
    """A view, in which the axes 1 and 3 run within a tap."""
    return kernel.view(len(kernel) // BLOCK, BLOCK, -1, 4, 9)


def _is_used(kernel: Tensor) -> Tensor:
    return _taps(kernel).abs().sum((1, 3), keepdim=True) > 0


def _prunable(network: TorchNetwork) -> list[Tensor]:
    kernels = (layer.kernel for layer in (*network.stem.values(), *network.trunk))
    return [kernel for kernel in kernels if kernel.shape[1] >= _LEAST_INPUTS]


def density_of(network: TorchNetwork) -> float:
    """The share of its taps that the densest layer uses."""
    return max((_is_used(kernel).float().mean().item() for kernel in _prunable(network)), default=1)


class Pruning:
    """Down to the share `density` of each layer's taps. Those that are zero at the start stay so."""

    def __init__(self, network: TorchNetwork, density: float) -> None:
        self._density, self._kernels = density, _prunable(network) if density < 1 else []
        self._kept = [_is_used(kernel).float() for kernel in self._kernels]
        self._importances = [torch.zeros_like(kept) for kept in self._kept]

    @torch.no_grad()
    def mask_gradients(self) -> None:
        """It also notes by how much the loss would change without each tap (Molchanov et al., 2019)."""
        for kernel, kept, importance in zip(self._kernels, self._kept, self._importances, strict=True):
            if kernel.grad is not None:
                gradient = _taps(kernel.grad).mul_(kept)
                importance.add_((gradient * _taps(kernel)).sum((1, 3), keepdim=True).square())

    @torch.no_grad()
    def mask_weights(self) -> None:
        for kernel, kept in zip(self._kernels, self._kept, strict=True):
            _taps(kernel).mul_(kept)

    def prune(self, progress: float) -> None:
        """Quickly at first, while many taps hardly matter. `progress` runs from 0 to 1."""
        left = min(max((_LAST - progress) / (_LAST - _FIRST), 0), 1)
        share = self._density + (1 - self._density) * left**2
        for kept, importance in zip(self._kept, self._importances, strict=True):
            order = torch.where(kept > 0, importance, -1).flatten().argsort(descending=True)
            kept.view(-1)[order[int(share * len(order)) :]] = 0
            importance.mul_(0.7)
        self.mask_weights()
