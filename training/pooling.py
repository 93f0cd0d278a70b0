"""Train the estimator's second stage, which judges the pooled votes of many tiles. Do it after `optics`."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import torch
import typer
from torch import Tensor, nn

from training.cameras import Camera
from training.examples import filmed_blind, stakes
from training.footage import Footage
from training.losses import response_loss
from upsight_common.files import replacing
from upsight_sink.sr.arrays import Array
from upsight_sink.sr.formats import crop, has_colour
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.degradation.edges import FEATURES, edge_profiles
from upsight_sink.sr.neural.degradation.estimator import (
    TILE,
    VALUES,
    WEIGHT_LIMIT,
    Sums,
    evidence,
    read_tile,
    summarize,
)
from upsight_sink.sr.neural.degradation.sharpening import TERMS
from upsight_sink.sr.neural.network.weights import WEIGHTS
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

_WIDTH, _EDGE_WIDTH, _EDGE_VALUES = 48, 32, 12
_BATCH, _RATE, _CAUTION = 128, 6e-3, 0.7
# A network that saw all of an image's edges each time would learn the images by heart.
_EDGES_SHOWN = 0.5
_HARDLY_NOISY = summarize(0, Noise(1.5), np.zeros(TERMS))[1]


class Example(NamedTuple):
    """Of up to nine tiles."""

    evidence: Array
    truth: Array
    stakes: Array
    weight: float
    edges: Array
    tiles: int


def example(rng: np.random.Generator, footage: Footage) -> Example:
    scale = int(rng.choice((2, 3, 4), p=(0.4, 0.3, 0.3)))
    across = int(rng.choice((1, 2, 3), p=(0.15, 0.55, 0.3) if scale < 4 else (0.25, 0.75, 0)))
    truth, frame, camera, noise = filmed_blind(rng, footage, scale, across * TILE)
    tiles = [crop(frame, row * TILE, column * TILE, TILE, TILE) for row, column in np.ndindex(across, across)]
    sums = reduce(Sums.plus, (read_tile(tile, 1.0, scale, Scratch(), Workers(1)) for tile in tiles))
    edges = np.concatenate([edge_profiles(interior(split(tile, Scratch()))[0]) for tile in tiles])
    return Example(
        evidence(sums, scale, has_colour(frame)),
        camera.summary(noise),
        stakes(truth, camera, noise).astype(np.float16),
        _usualness(camera, noise),
        edges.astype(np.float16),
        len(tiles),
    )


def _usualness(camera: Camera, noise: Noise) -> float:
    """The network meets every kind of camera about equally. The judgement should expect the common ones."""
    is_noisy = noise.luma > 1.67
    if camera.scaler is None:
        return 4 if is_noisy else 1
    if camera.degradation.blur or camera.unsharp[0]:
        return 1 if is_noisy else 2
    return 2 if is_noisy else 6


def _perceptron(*widths: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(*ends) for ends in pairwise(widths))


def _apply(layers: nn.ModuleList, values: Tensor) -> Tensor:
    for layer in layers[:-1]:
        values = layer(values).tanh()
    return layers[-1](values)


def fit(examples: Sequence[Example], steps: int) -> dict[str, Array]:
    """The content of the weight file. Each judge corrects the plain votes, which lead the evidence."""
    *columns, profiles, tiles = zip(*examples, strict=True)
    inputs, truth, at_stake, weights, tiles = (
        torch.from_numpy(np.array(column, np.float32)) for column in (*columns, tiles)
    )
    mean, spread = inputs.mean(0), inputs.std(0) + 1e-2
    reader = _perceptron(FEATURES, _EDGE_WIDTH, _EDGE_WIDTH, _EDGE_VALUES + 1)
    judge = _perceptron(len(mean) + _EDGE_VALUES + 1, _WIDTH, _WIDTH, VALUES)
    plain_judge = _perceptron(len(mean), _WIDTH, _WIDTH, VALUES)
    networks = nn.ModuleDict({"edges": reader, "judge": judge, "plain": plain_judge})
    decays = zip(networks.values(), (0.05, 0.3, 0.3), strict=True)
    optimizer = torch.optim.AdamW(
        [{"params": each.parameters(), "weight_decay": decay} for each, decay in decays]
    )
    # Noise masks an excess of sharpening, which in a clean frame is plain to see.
    caution = _CAUTION * (truth[:, 1, None, None] < _HARDLY_NOISY)

    def edge_evidence(chosen: Tensor) -> Tensor:
        edges = [profiles[index] for index in chosen.tolist()]
        owners = torch.arange(len(chosen)).repeat_interleave(torch.tensor(list(map(len, edges))))
        shown = torch.rand(len(owners)) < _EDGES_SHOWN
        answers = _apply(reader, torch.from_numpy(np.concatenate(edges))[shown].float())
        votes = answers[:, -1:].clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT).exp() / _EDGES_SHOWN
        sums = torch.zeros(len(chosen), _EDGE_VALUES + 1)
        sums = sums.index_add(0, owners[shown], torch.cat([answers[:, :-1] * votes, votes], 1))
        return torch.cat(
            [sums[:, :-1] / (sums[:, -1:] + 1), (sums[:, -1:] / tiles[chosen, None]).log1p() - 3], 1
        )

    def loss(correction: Tensor, chosen: Tensor) -> Tensor:
        estimate = inputs[chosen, :VALUES] + correction
        misses = nn.functional.smooth_l1_loss(estimate, truth[chosen], beta=0.1, reduction="none")
        lost = response_loss(estimate, truth[chosen], at_stake[chosen], caution[chosen])
        plain = 0.3 * misses[:, 0] + misses[:, 1:-TERMS].sum(1) + 0.15 * misses[:, -TERMS:].sum(1)
        return ((0.6 * lost + plain) * weights[chosen].sqrt()).mean()

    for step in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = _RATE * (1 - step / steps)
        chosen = torch.multinomial(weights.sqrt(), _BATCH, replacement=True)
        jittered = (inputs[chosen] - mean) / spread + 0.1 * torch.randn(_BATCH, len(mean))
        with_edges = _apply(judge, torch.cat([jittered, edge_evidence(chosen)], 1))
        (loss(with_edges, chosen) + loss(_apply(plain_judge, jittered), chosen)).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        for first, *_ in judge, plain_judge:
            first.bias -= first.weight[:, : len(mean)].div_(spread) @ mean
    return {name: value.numpy() for name, value in networks.state_dict().items()}


def main(
    data: Annotated[Path, typer.Option(help="The folder of training images.")],
    examples: int = 15_000,
    steps: int = 4000,
    seed: int = 0,
) -> None:
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    rng, footage = np.random.default_rng(seed), Footage(data)
    arrays = fit([example(rng, footage) for _ in range(examples)], steps)
    with replacing(WEIGHTS / "optics-pooling.npz") as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    typer.run(main)
