"""The training loop: seeded, resumable, and on a GPU where there is one."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from training.cuda_graph import GraphedStep
from training.dataset import Batch, Maker, datasets
from training.optimizer import Soap
from training.pruning import Pruning
from training.recipes import Recipe
from upsight_common.files import replacing
from upsight_sink.sr.neural.network.torch_network import TorchNetwork

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# bfloat16 holds every byte and every weight exactly, but few processors are quick at it.
_HAS_BFLOAT16 = DEVICE.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
_PRECISION = torch.bfloat16 if _HAS_BFLOAT16 else torch.float32
_STEPS_PER_ROUND = 1000
_STEPS_PER_BASIS = 100
_WARM_UP = 400
# The gains and biases add up many small terms, so they move more gently.
_SHARE_FOR_GAINS = 0.3


def train(network: TorchNetwork, recipe: Recipe, make: Maker, checkpoint: Path, seed: int) -> None:
    """Go on from `checkpoint` if it exists. Each round has its own seed and checkpoint."""
    if DEVICE.type == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be recorded.
        torch.backends.cudnn.benchmark = True  # Its first guess takes twice as long on narrow layers.
    soap, adam = optimizers = _optimizers(network.to(DEVICE))
    parts, done = (network, *optimizers), 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, DEVICE, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    rate, gentle_rate, total = (torch.zeros((), device=DEVICE) for _ in range(3))
    for optimizer, own_rate in (soap, rate), (adam, gentle_rate):
        for group in optimizer.param_groups:
            group["lr"] = own_rate
    objective, pruning = torch.compile(_objective, dynamic=False), Pruning(network, recipe.density)

    def step_at(scale: int) -> None:
        loss = objective(network, recipe.loss, scale, dataset[scale].crops(recipe.batch, recipe.crop))
        loss.backward()
        pruning.mask_gradients()
        total.add_(loss.detach())
        gentle_rate.copy_(rate * _SHARE_FOR_GAINS)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        pruning.mask_weights()

    steppers: dict[int, Callable[[], None]] = {scale: partial(step_at, scale) for scale in recipe.shares}
    if DEVICE.type == "cuda":
        steppers = {scale: GraphedStep(stepper) for scale, stepper in steppers.items()}
    firsts, began = range(done, recipe.steps, _STEPS_PER_ROUND), time.monotonic()
    per_draw = recipe.rounds_per_draw * _STEPS_PER_ROUND
    seeds = sorted({(seed, first - first % per_draw) for first in firsts})
    supply = datasets(make, _counts(recipe, min(per_draw, recipe.steps)), seeds, DEVICE)
    for first in firsts:
        if first == done or first % per_draw == 0:
            dataset = next(supply)
        last = min(first + _STEPS_PER_ROUND, recipe.steps)
        for step, scale in enumerate(_draw_scales(recipe, last - first, (seed, first)), first + 1):
            rate.fill_(recipe.rate * min(step / _WARM_UP, 1 - (step - 1) / recipe.steps))
            steppers[scale]()
            if step % _STEPS_PER_BASIS == 0:
                soap.follow_eigenvectors()
                pruning.prune(step / recipe.steps)
        if not math.isfinite(loss := total.item() / (last - first)):
            raise FloatingPointError(f"the loss diverged before step {last}; lower the rate")
        total.zero_()
        with replacing(checkpoint) as temporary:
            torch.save([last, *(part.state_dict() for part in parts)], temporary)
        print(f"step {last}: loss {loss:.3f}, {time.monotonic() - began:.0f} s", flush=True)


@torch.no_grad()
def validate(networks: list[TorchNetwork], recipe: Recipe, make: Maker, steps: int = 200) -> list[float]:
    """The mean loss of each on one fixed draw of examples."""
    # At least one example for each step, however small the batch.
    counts = _counts(replace(recipe, reuse=min(recipe.reuse, recipe.batch)), steps)
    (dataset,), totals = datasets(make, counts, [(0,)], DEVICE), torch.zeros(len(networks))
    for scale in _draw_scales(recipe, steps, (0,)):
        batch = dataset[scale].crops(recipe.batch, recipe.crop)
        totals += torch.stack([_objective(n.to(DEVICE), recipe.loss, scale, batch) for n in networks]).cpu()
    return (totals / steps).tolist()


def _optimizers(network: TorchNetwork) -> tuple[Soap, torch.optim.Adam]:
    ends = [[layer.kernel] for layer in (*network.stem.values(), *network.head.values())]
    stacks = [[network.tuner.weight], [layer.kernel for layer in network.trunk], *ends]
    matrices = {matrix for stack in stacks for matrix in stack}
    others = [value for value in network.parameters() if value not in matrices]
    adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True, capturable=DEVICE.type == "cuda")
    return Soap(stacks), adam


def _counts(recipe: Recipe, steps: int) -> dict[int, int]:
    """The examples of each scale that so many steps need."""
    needed = steps * recipe.batch / recipe.reuse
    return {scale: math.ceil(share * needed) for scale, share in recipe.shares.items()}


def _draw_scales(recipe: Recipe, steps: int, seed: tuple[int, ...]) -> list[int]:
    """Also seeds the choice of crops."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng.choice(list(recipe.shares), steps, p=list(recipe.shares.values())).tolist()


def _objective(network: TorchNetwork, loss: Callable[..., Tensor], scale: int, batch: Batch) -> Tensor:
    answer = network(batch.features.to(_PRECISION), batch.conditioning, scale)
    return loss(answer, batch.target, batch.details)
