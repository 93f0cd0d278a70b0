"""One recipe for each weight file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from training.blind import coded_example, deblocking_example, still_example
from training.dataset import Maker
from training.examples import (
    CROP,
    Example,
    camera_example,
    chroma_example,
    gate_example,
    luma_example,
    mixed_example,
    optics_example,
)
from training.footage import Footage
from training.images import Images
from training.snapshots import snapshot_example
from training.stereo import Scenes
from upsight_common.degradation import SCALES
from upsight_sink.sr.neural.degradation.estimator import (
    CAMERA_VALUES,
    RESPONSE_UNITS,
    TILE,
    VALUES,
    WEIGHT_LIMIT,
    WEIGHT_OF,
)
from upsight_sink.sr.neural.degradation.sharpening import TERMS, basis
from upsight_sink.sr.neural.network.torch_network import CONDITIONS
from upsight_sink.sr.neural.reference.transfer import CANDIDATES, WEIGHT_UNIT, groups_per_candidate
from upsight_sink.sr.neural.snapshot.comparison import GROUPS
from upsight_sink.sr.neural.snapshot.fusion import WEIGHTS
from upsight_sink.sr.neural.temporal.denoiser import DRIFT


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
    conditions: int = CONDITIONS
    rounds_per_draw: int = 1
    """Large examples are few, so more rounds share a draw of them."""

    def examples(self, data: Path, held_out: bool) -> Maker:
        source = self.source(data, held_out)
        return lambda rng, scale: self.example(rng, source, scale)


def _decibels(error: Tensor, floor: float | Tensor) -> Tensor:
    """The log of each crop's squared error, so that easy and hard images count as they do in mean PSNR."""
    return 10 * (error.square().mean((1, 2, 3)) + floor).log10().mean()


def _single_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    return _decibels(answer - target, 2)


def _cautious_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    """A decibel that is lost against bicubic, whose error is in `details`, counts twice."""
    ours, theirs = (10 * (each.square().mean((1, 2, 3)) + 2).log10() for each in (answer - target, details))
    return (ours + (ours - theirs).relu()).mean()


def _mixed_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    phases = target.shape[1]
    transferred = (answer[:, phases:] * details).unflatten(1, (CANDIDATES, phases)).sum(1) * WEIGHT_UNIT
    # Most of an image's error sits in its few occluded crops, so easy crops count for less here.
    return _decibels(answer[:, :phases] + transferred - target, 5)


_INVENTION_COST = 4
_BASIS = torch.tensor(basis(), dtype=torch.float32)


def response_loss(estimate: Tensor, truth: Tensor, stakes: Tensor, caution: float | Tensor) -> Tensor:
    """The decibels that the error in the response would cost each image.

    Too much sharpening does worse than bicubic, while too little only leaves it soft. `caution` is how much
    more the first counts.
    """
    missed = (truth - estimate)[:, -TERMS:] / estimate.new_tensor(RESPONSE_UNITS)
    excess = torch.tensordot(missed, _BASIS.to(missed.device), 1).clamp(max=1.5).exp() - 1
    return 10 * (1 + ((stakes * excess).square() * (1 + caution * (excess > 0))).sum((1, 2))).log10()


def _votes(answer: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pooled estimate, the truth, and each value's miss."""
    count, truth = target.shape[1], target[:, :, 0, 0]
    both = answer[:, count:].clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT).exp()
    weights = torch.stack([both[:, index] for index in WEIGHT_OF[:count]], 1)
    estimate = (answer[:, :count] * weights).sum((2, 3)) / weights.sum((2, 3))
    misses = torch.nn.functional.smooth_l1_loss(estimate, truth, beta=0.1, reduction="none")
    # Too little noise is a little worse than too much.
    return estimate, truth, misses * (1 + 0.3 * (estimate < truth))


def _camera_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    return _votes(answer, target)[2].mean()


def _optics_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    estimate, truth, misses = _votes(answer, target)
    lost = response_loss(estimate, truth, details[:, 0], caution=1)
    plain = 0.3 * misses[:, 0] + misses[:, 1:-TERMS].sum(1) + 0.1 * misses[:, -TERMS:].sum(1)
    return (0.3 * lost + plain).mean()


def _invented(error: Tensor, without: Tensor) -> Tensor:
    """How much worse than the error `without` a reference it is, where it is so over a few pixels."""
    ours, theirs = (avg_pool2d(each.square().mean(1, keepdim=True), 3, 1) for each in (error, without))
    return (ours - theirs).relu().mean((1, 2, 3))


def _snapshot_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    weight, *factors = answer.split(1, 1)
    offered, *terms = details.split(target.shape[1], 1)
    # The clamp lets a little of the gradient through, or a weight that has left it could not return.
    weight = weight.clamp(0, 1) + 0.05 * (weight - weight.detach()) * ((weight > -0.5) & (weight < 1.5))
    error = weight * sum(map(torch.mul, factors, terms), offered) - target
    return _decibels(error, 3 + _INVENTION_COST * _invented(error, target))


def _gate_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    error = target - details[:, :3] / (1 + details[:, 3:] + answer.square() + DRIFT)
    # What follows removes white noise far better than a ghost, so the error counts after a little blur.
    return _decibels(avg_pool2d(error, 2, 1), 0.003)


_EVEN, _MOSTLY_TWO = {2: 0.33, 3: 0.45, 4: 0.22}, {2: 0.7, 3: 0.13, 4: 0.17}

_LUMA_ENDS = {s: (8, s**2) for s in SCALES}

_luma = partial(Recipe, _LUMA_ENDS, Images, loss=_single_loss, shares=_EVEN)
_blind = partial(
    Recipe,
    loss=_cautious_loss,
    conditions=CONDITIONS + 2 * TERMS + 3,
    rounds_per_draw=20,
)
_blind_still = partial(_blind, _LUMA_ENDS, Footage, still_example, shares={2: 0.35, 3: 0.23, 4: 0.42})
_blind_coded = partial(_blind, {2: (8, 4)}, Footage, coded_example, shares={2: 1.0})
_deep_coded = partial(_blind, {3: (8, 9), 4: (8, 16)}, Footage, coded_example, shares={3: 0.35, 4: 0.65})
_deblock = partial(_blind, {2: (8, 1)}, Footage, deblocking_example, shares={2: 1.0})
_chroma = partial(Recipe, {s: (12, 2 * s**2) for s in SCALES}, Images, chroma_example, _single_loss, _EVEN)
_camera = partial(
    Recipe, dict.fromkeys(SCALES, (12, CAMERA_VALUES + 2)), Images, camera_example, _camera_loss, _EVEN
)
_optics = partial(
    Recipe, dict.fromkeys(SCALES, (12, VALUES + 2)), Footage, optics_example, _optics_loss, _EVEN
)
_snapshot = partial(
    Recipe,
    dict.fromkeys(SCALES, (4 * GROUPS, WEIGHTS)),
    Footage,
    snapshot_example,
    _snapshot_loss,
    {2: 0.4, 3: 0.2, 4: 0.4},
)
_gate = partial(Recipe, {2: (8, 1)}, Images, gate_example, _gate_loss, {2: 1.0})
_MIXED_ENDS = {s: (8 + 4 * CANDIDATES * groups_per_candidate(s), (1 + CANDIDATES) * s**2) for s in SCALES}
_mixed = partial(Recipe, _MIXED_ENDS, Scenes, mixed_example, _mixed_loss, _MOSTLY_TWO)

_still, _either, _video = (partial(luma_example, video=share) for share in (0, 0.2, 1))

RECIPES = {
    "live-luma": _luma(_still, width=16, depth=13, reuse=6, steps=36_000, rate=2e-3),
    "live-video": _luma(_video, width=16, depth=9, reuse=32, steps=40_000, rate=2e-3),
    "live-blind": _blind_still(width=16, depth=13, reuse=40, steps=16_000, rate=5e-4, batch=16),
    "live-coded": _blind_coded(width=16, depth=5, reuse=150, steps=20_000, rate=1.2e-3, batch=32, crop=32),
    "live-coded-deep": _deep_coded(width=16, depth=13, reuse=55, steps=18_000, rate=7e-4, batch=16),
    "best-luma": _luma(_either, width=64, depth=16, reuse=6, steps=92_000, rate=1.3e-3),
    "live-mixed": _mixed(width=16, depth=6, reuse=96, steps=40_000, rate=2e-3),
    "best-mixed": _mixed(width=48, depth=12, reuse=48, steps=40_000, rate=1.2e-3, batch=64),
    "deblock": _deblock(width=12, depth=3, reuse=110, steps=12_000, rate=3e-3, batch=16, crop=32),
    "chroma": _chroma(width=16, depth=3, reuse=16, steps=24_000, rate=2e-3),
    "snapshot": _snapshot(
        width=8, depth=2, reuse=55, steps=6_000, rate=5e-3, batch=24, crop=32, rounds_per_draw=6
    ),
    "gate": _gate(width=8, depth=3, reuse=16, steps=24_000, rate=2e-3, batch=8),
    "optics": _optics(width=24, depth=5, reuse=2, steps=5_000, rate=1.5e-3, batch=12, crop=TILE),
    "camera": _camera(width=24, depth=5, reuse=3, steps=14_000, rate=2e-3, batch=32, crop=TILE),
}
