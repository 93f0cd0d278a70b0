"""The training loop: seeded, resumable, and on a GPU where there is one."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from training.examples import CROP, Example
from training.optimizer import Soap
from upsight_common.files import replacing
from upsight_sink.sr.neural.torch_network import Layer, TorchNetwork

Maker = Callable[[np.random.Generator, int], Example]
Loss = Callable[[Tensor, Tensor, Tensor | None], Tensor]

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_STEPS_PER_CHECKPOINT = 2000
_WARM_UP = 200
_POOL = 256


@dataclass(frozen=True)
class Recipe:
    ends: Mapping[int, tuple[int, int]]
    source: Callable[[Path, bool], Any]
    """Reads the data folder: the pictures to train on, or those held out."""
    example: Callable[[np.random.Generator, Any, int], Example]
    loss: Loss
    shares: Mapping[int, float]
    """How often each scale is drawn."""
    width: int
    depth: int
    fresh: float
    """New examples per step; the rest of a batch comes from recent ones."""
    steps: int
    rate: float
    batch: int = 8
    crop: int = CROP

    def examples(self, data: Path, held_out: bool) -> Maker:
        source = self.source(data, held_out)
        return lambda rng, scale: self.example(rng, source, scale)


def create_network(recipe: Recipe) -> TorchNetwork:
    """The trunk starts near the identity, which does for a plain stack what skip connections would."""
    network = TorchNetwork(recipe.ends, recipe.width, recipe.depth)
    with torch.no_grad():
        for layer in network.trunk:
            layer.kernel.mul_(0.5)[:, :, 1, 1] += 0.8 * torch.eye(recipe.width)
        for layer in network.head.values():
            layer.kernel.mul_(0.05)
    return network


@torch.no_grad()
def inherit(network: TorchNetwork, parent: TorchNetwork) -> None:
    """Make `network` answer as `parent` does. It may have more layers, channels, inputs and outputs."""
    network.tuner.load_state_dict(parent.tuner.state_dict())
    older = dict(parent.named_modules())
    for name, layer in network.named_modules():
        if not isinstance(layer, Layer):
            continue
        if name not in older:
            layer.kernel.zero_()[:, :, 1, 1] = torch.eye(len(layer.kernel))
            continue
        outputs, inputs = older[name].kernel.shape[:2]
        layer.kernel[:outputs] = 0
        layer.kernel[:outputs, :inputs] = older[name].kernel
        layer.tuning.unflatten(0, (2, -1))[:, :outputs] = older[name].tuning.unflatten(0, (2, -1))
        layer.affine.view(2, -1)[:, :outputs] = older[name].affine.view(2, -1)


def train(network: TorchNetwork, recipe: Recipe, make: Maker, checkpoint: Path, seed: int) -> None:
    """Go on from `checkpoint` if it exists. A run gives the same weights however often it is stopped."""
    network.to(DEVICE)
    layers = [layer for layer in network.modules() if isinstance(layer, Layer)]
    matrices = [network.tuner.weight, *(layer.kernel for layer in layers)]
    others = [value for value in network.parameters() if not any(value is matrix for matrix in matrices)]
    optimizers = Soap(matrices, recipe.rate), torch.optim.Adam(others, recipe.rate, (0.9, 0.99), fused=True)
    parts, done = (network, *optimizers), 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, DEVICE, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    objective = torch.compile(_objective, dynamic=False)
    for first in range(done, recipe.steps, _STEPS_PER_CHECKPOINT):
        last, began = min(first + _STEPS_PER_CHECKPOINT, recipe.steps), time.monotonic()
        batches, total = _Batches(recipe, make, np.random.default_rng((seed, first))), 0.0
        for step in range(first, last):
            loss = objective(network, recipe.loss, *batches.draw())
            loss.backward()
            share = min((step + 1) / _WARM_UP, 1 - step / recipe.steps)
            for optimizer in optimizers:
                # The gains and biases add up many small terms, so they move more gently.
                optimizer.param_groups[0]["lr"] = (
                    recipe.rate * share * (1 if optimizer is optimizers[0] else 0.3)
                )
                optimizer.step()
                optimizer.zero_grad()
            total += loss.item()
        if not math.isfinite(total):
            raise FloatingPointError(f"the loss diverged before step {last}; lower the rate")
        with replacing(checkpoint) as temporary:
            torch.save([last, *(part.state_dict() for part in parts)], temporary)
        print(f"step {last}: loss {total / (last - first):.3f}, {time.monotonic() - began:.0f} s", flush=True)


@torch.no_grad()
def validate(network: TorchNetwork, recipe: Recipe, make: Maker, count: int = 120) -> float:
    """The mean loss on a fixed draw of examples."""
    batches = _Batches(recipe, make, np.random.default_rng(0))
    return (
        sum(_objective(network.to(DEVICE), recipe.loss, *batches.draw()).item() for _ in range(count)) / count
    )


def _objective(
    network: TorchNetwork,
    loss: Loss,
    scale: int,
    features: Tensor,
    told: Tensor,
    target: Tensor,
    details: Tensor | None,
) -> Tensor:
    # bfloat16 holds every byte and every weight exactly.
    levels = features.to(torch.bfloat16).contiguous(memory_format=torch.channels_last)
    return loss(network(levels, told, scale), target, details)


class _Batches:
    """Random crops from a pool of recent examples, one pool for each scale."""

    def __init__(self, recipe: Recipe, make: Maker, rng: np.random.Generator) -> None:
        self._recipe, self._make, self._rng = recipe, make, rng
        self._pools: dict[int, list[Example]] = {scale: [] for scale in recipe.shares}

    def draw(self) -> tuple[int, Tensor, Tensor, Tensor, Tensor | None]:
        recipe, rng, crop = self._recipe, self._rng, self._recipe.crop
        scale = int(rng.choice(list(recipe.shares), p=list(recipe.shares.values())))
        pool = self._pools[scale]
        for _ in range(max(int(recipe.fresh + rng.random()), 2 * recipe.batch - len(pool))):
            pool.append(self._make(rng, scale))
        del pool[:-_POOL]
        chosen = [pool[index] for index in rng.choice(len(pool), recipe.batch, replace=False)]
        corners = [rng.integers(np.subtract(example.features.shape[1:], crop - 1)) for example in chosen]

        def crops(field: str) -> Tensor:
            arrays = (getattr(example, field) for example in chosen)
            cut = [a[:, y : y + crop, x : x + crop] for a, (y, x) in zip(arrays, corners, strict=True)]
            return torch.from_numpy(np.ascontiguousarray(np.stack(cut))).to(DEVICE)

        told = torch.tensor([example.told for example in chosen], dtype=torch.float32, device=DEVICE)
        details = None if chosen[0].details is None else crops("details")
        return scale, crops("features"), told, crops("target"), details
