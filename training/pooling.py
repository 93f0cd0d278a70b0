"""Train the estimator's second stage, which judges the pooled votes of many tiles. Do it after `optics`."""

from functools import reduce
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from torch import Tensor, nn

from training.cameras import Camera
from training.examples import filmed_blind, stakes
from training.footage import Footage
from training.recipes import response_loss
from upsight_common.files import replacing
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.formats import crop, has_colour
from upsight_sink.sr.neural.degradation.estimator import TILE, VALUES, Sums, evidence, read_tile, summarize
from upsight_sink.sr.neural.degradation.sharpening import TERMS
from upsight_sink.sr.neural.network.weights import WEIGHTS
from upsight_sink.sr.neural.planes import Scratch
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

_WIDTH, _BATCH, _RATE, _CAUTION = 48, 256, 8e-3, 0.7
_HARDLY_NOISY = summarize(0, Noise(1.5), np.zeros(TERMS))[1]


def example(rng: np.random.Generator, footage: Footage) -> tuple[Array, Array, Array, float]:
    """The evidence of up to nine tiles, the true values, their `stakes`, and the example's weight."""
    scale = int(rng.choice((2, 3, 4), p=(0.4, 0.3, 0.3)))
    across = int(rng.choice((1, 2, 3), p=(0.15, 0.55, 0.3) if scale < 4 else (0.25, 0.75, 0)))
    truth, frame, camera, noise = filmed_blind(rng, footage, scale, across * TILE)
    tiles = (crop(frame, row * TILE, column * TILE, TILE, TILE) for row, column in np.ndindex(across, across))
    sums = reduce(Sums.plus, (read_tile(tile, 1.0, scale, Scratch(), Workers(1)) for tile in tiles))
    inputs = evidence(sums, scale, has_colour(frame))
    return inputs, camera.summary(noise), stakes(truth, camera, noise), _usualness(camera, noise)


def _usualness(camera: Camera, noise: Noise) -> float:
    """The network meets every kind of camera about equally. The judgement should expect the common ones."""
    is_noisy = noise.luma > 1.67
    if camera.scaler is None:
        return 4 if is_noisy else 1
    if camera.degradation.blur or camera.unsharp[0]:
        return 1 if is_noisy else 2
    return 2 if is_noisy else 6


def fit(inputs: Tensor, truth: Tensor, at_stake: Tensor, weights: Tensor, steps: int) -> dict[str, Array]:
    """The content of the weight file. The perceptron corrects the plain votes, which lead `inputs`."""
    mean, spread = inputs.mean(0), inputs.std(0) + 1e-2
    layers = nn.Linear(len(mean), _WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, VALUES)
    network = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.3)
    # Noise masks an excess of sharpening, which in a clean frame is plain to see.
    caution = _CAUTION * (truth[:, 1, None, None] < _HARDLY_NOISY)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        chosen = torch.multinomial(weights, _BATCH, replacement=True)
        jittered = (inputs[chosen] - mean) / spread + 0.03 * torch.randn(_BATCH, len(mean))
        estimate = inputs[chosen, :VALUES] + network(jittered)
        misses = nn.functional.smooth_l1_loss(estimate, truth[chosen], beta=0.1, reduction="none")
        lost = response_loss(estimate, truth[chosen], at_stake[chosen], caution[chosen])
        plain = 0.3 * misses[:, 0] + misses[:, 1:-TERMS].sum(1) + 0.15 * misses[:, -TERMS:].sum(1)
        (0.6 * lost + plain).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        layers[0].weight /= spread
        layers[0].bias -= layers[0].weight @ mean
    return {name: value.numpy() for name, value in nn.ModuleList(layers).state_dict().items()}


def main(
    data: Annotated[Path, typer.Option(help="The folder of training images.")],
    examples: int = 8000,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    rng, footage = np.random.default_rng(seed), Footage(data)
    columns = zip(*(example(rng, footage) for _ in range(examples)), strict=True)
    arrays = fit(*(torch.from_numpy(np.array(column, np.float32)) for column in columns), steps)
    with replacing(WEIGHTS / "optics-pooling.npz") as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    typer.run(main)
