"""Where a run begins: from scratch, or from another network's weights."""

import torch

from training.recipes import Recipe
from upsight_sink.sr.neural.network.torch_network import Layer, TorchNetwork

# New weights round to zero, but are not zero, which would count as pruned.
_FAINT = 1e-4


def create_network(recipe: Recipe) -> TorchNetwork:
    """The trunk starts near the identity, which does for a plain stack what skip connections would."""
    network = TorchNetwork(recipe.ends, recipe.width, recipe.depth, recipe.conditions)
    with torch.no_grad():
        for layer in network.trunk:
            layer.kernel.mul_(0.5)[:, :, 1, 1] += 0.8 * torch.eye(recipe.width)
        for layer in network.head.values():
            layer.kernel.mul_(0.05)
    return network


@torch.no_grad()
def inherit(network: TorchNetwork, parent: TorchNetwork) -> None:
    """Make `network` answer as `parent` does. It may have more layers, channels, inputs and outputs.

    With fewer layers, it takes the parent's first ones, which is still a far better start than none.
    """
    network.tuner.weight.zero_()[:, : parent.tuner.in_features] = parent.tuner.weight
    network.tuner.bias.copy_(parent.tuner.bias)
    older = dict(parent.named_modules())
    for name, layer in network.named_modules():
        if not isinstance(layer, Layer):
            continue
        if name not in older:
            layer.kernel.mul_(_FAINT)[:, :, 1, 1] += torch.eye(len(layer.kernel))
            continue
        outputs, inputs = older[name].kernel.shape[:2]
        layer.kernel[:outputs] *= _FAINT
        layer.kernel[:outputs, :inputs] = older[name].kernel
        layer.tuning.unflatten(0, (2, -1))[:, :outputs] = older[name].tuning.unflatten(0, (2, -1))
        layer.affine.view(2, -1)[:, :outputs] = older[name].affine.view(2, -1)
    if len(network.trunk) < len(parent.trunk):
        for layer in network.head.values():
            layer.kernel.mul_(0.1)
            layer.affine.view(2, -1)[1] = layer.tuning.unflatten(0, (2, -1))[1] = 0
