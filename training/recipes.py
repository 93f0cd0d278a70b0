"""One recipe for each weight file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from training.examples import (
    CROP,
    Example,
    camera_example,
    chroma_example,
    gate_example,
    luma_example,
    mixed_example,
)
from training.pictures import Images
from training.stereo import Scenes
from training.stock import Maker
from upsight_common.degradation import SCALES, Degradation
from upsight_sink.sr.neural.estimation import TILE, VALUES, WEIGHT_LIMIT, WEIGHT_OF, summarize
from upsight_sink.sr.neural.history import DRIFT
from upsight_sink.sr.neural.transfer import CANDIDATES, WEIGHT_UNIT, groups_per_candidate
from upsight_sink.sr.noise import Noise


@dataclass(frozen=True)
class Recipe:
    ends: Mapping[int, tuple[int, int]]
    source: Callable[[Path, bool], Any]
    """Reads the data folder: the images to train on, or those held out."""
    example: Callable[[np.random.Generator, Any, int], Example]
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Of the answer, the target and the details."""
    shares: Mapping[int, float]
    """How often each scale is drawn."""
    width: int
    depth: int
    reuse: int
    """Crops that are drawn for each example that is made."""
    steps: int
    rate: float
    batch: int = 128
    crop: int = CROP

    def examples(self, data: Path, held_out: bool) -> Maker:
        source = self.source(data, held_out)
        return lambda rng, scale: self.example(rng, source, scale)


def _decibels(error: Tensor, floor: float) -> Tensor:
    """The log of each crop's squared error, so that easy and hard images count as they do in mean PSNR."""
    return 10 * (error.square().mean((1, 2, 3)) + floor).log10().mean()


def _single_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    return _decibels(answer - target, 2)


def _mixed_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    phases = target.shape[1]
    transferred = (answer[:, phases:] * details).unflatten(1, (CANDIDATES, phases)).sum(1) * WEIGHT_UNIT
    # Most of an image's error sits in its few occluded crops, so easy crops count for less here.
    return _decibels(answer[:, :phases] + transferred - target, 5)


_HARDLY_NOISY = summarize(Degradation(2, 1.0), Noise(4))[1]


def _camera_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    both = answer[:, VALUES:].clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT).exp()
    weights = torch.stack([both[:, index] for index in WEIGHT_OF], 1)
    estimate, truth = (answer[:, :VALUES] * weights).sum((2, 3)) / weights.sum((2, 3)), target[:, :, 0, 0]
    misses = torch.nn.functional.smooth_l1_loss(estimate, truth, beta=0.1, reduction="none")
    # On a clean image, too much blur does worse than bicubic, while too little only leaves it soft. So
    # where a soft scene might be a soft lens, the estimate is low. Too little noise is a little worse too.
    caution = torch.where(truth[:, 1:2] < _HARDLY_NOISY, 2.5, 0.4)
    excess = caution * (estimate[:, :1] > truth[:, :1]), 0.3 * (estimate[:, 1:] < truth[:, 1:])
    return (misses * (1 + torch.cat(excess, 1))).mean()


def _gate_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    error = target - details[:, :3] / (1 + details[:, 3:] + answer.square() + DRIFT)
    # What follows removes white noise far better than a ghost, so the error counts after a little blur.
    return _decibels(torch.nn.functional.avg_pool2d(error, 2, 1), 0.003)


_EVEN, _MOSTLY_TWO = {2: 0.33, 3: 0.45, 4: 0.22}, {2: 0.7, 3: 0.13, 4: 0.17}

_luma = partial(Recipe, {s: (8, s**2) for s in SCALES}, Images, loss=_single_loss, shares=_EVEN)
_chroma = partial(Recipe, {s: (12, 2 * s**2) for s in SCALES}, Images, chroma_example, _single_loss, _EVEN)
_camera = partial(
    Recipe, dict.fromkeys(SCALES, (12, VALUES + 2)), Images, camera_example, _camera_loss, _EVEN
)
_gate = partial(Recipe, {2: (8, 1)}, Images, gate_example, _gate_loss, {2: 1.0})
_MIXED_ENDS = {s: (8 + 4 * CANDIDATES * groups_per_candidate(s), (1 + CANDIDATES) * s**2) for s in SCALES}
_mixed = partial(Recipe, _MIXED_ENDS, Scenes, mixed_example, _mixed_loss, _MOSTLY_TWO)

_still, _either, _video = (partial(luma_example, video=share) for share in (0, 0.2, 1))

RECIPES = {
    "live-luma": _luma(_still, width=16, depth=13, reuse=6, steps=36_000, rate=2e-3),
    "live-video": _luma(_video, width=16, depth=9, reuse=32, steps=40_000, rate=2e-3),
    "best-luma": _luma(_either, width=64, depth=16, reuse=6, steps=92_000, rate=1.3e-3),
    "live-mixed": _mixed(width=16, depth=6, reuse=96, steps=40_000, rate=2e-3),
    "best-mixed": _mixed(width=48, depth=12, reuse=48, steps=40_000, rate=1.2e-3, batch=64),
    "chroma": _chroma(width=16, depth=3, reuse=16, steps=24_000, rate=2e-3),
    "gate": _gate(width=8, depth=3, reuse=16, steps=24_000, rate=2e-3, batch=8),
    "camera": _camera(width=24, depth=5, reuse=3, steps=14_000, rate=2e-3, batch=32, crop=TILE),
}
