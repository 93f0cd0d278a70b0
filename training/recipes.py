"""One recipe for each weight file."""

from functools import partial

import torch
from torch import Tensor

from training.examples import camera_example, chroma_example, gate_example, luma_example, mixed_example
from training.loop import Recipe
from training.pictures import Pictures
from training.stereo import Scenes
from upsight_common.optics import SCALES
from upsight_sink.sr.neural.estimation import TILE, VALUES, WEIGHT_LIMIT, WEIGHT_OF
from upsight_sink.sr.neural.history import DRIFT
from upsight_sink.sr.neural.transfer import CANDIDATES, WEIGHT_UNIT, groups_per_candidate


def _decibels(error: Tensor, floor: float) -> Tensor:
    """The log of each crop's squared error, so that easy and hard pictures count as they do in mean PSNR."""
    return 10 * (error.square().mean((1, 2, 3)) + floor).log10().mean()


def _single_loss(answer: Tensor, target: Tensor, details: Tensor | None) -> Tensor:
    return _decibels(answer - target, 2)


def _mixed_loss(answer: Tensor, target: Tensor, details: Tensor | None) -> Tensor:
    phases = target.shape[1]
    transferred = (answer[:, phases:] * details).unflatten(1, (CANDIDATES, phases)).sum(1) * WEIGHT_UNIT
    # Most of a picture's error sits in its few occluded crops, so easy crops count for less here.
    return _decibels(answer[:, :phases] + transferred - target, 5)


def _camera_loss(answer: Tensor, target: Tensor, details: Tensor | None) -> Tensor:
    weights = answer[:, VALUES:].clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT).exp()[:, WEIGHT_OF]
    estimate, truth = (answer[:, :VALUES] * weights).sum((2, 3)) / weights.sum((2, 3)), target[:, :, 0, 0]
    misses = torch.nn.functional.smooth_l1_loss(estimate, truth, beta=0.1, reduction="none")
    # Too much blur, or too little noise, amplifies the noise; the opposite errors only leave a picture soft.
    rash = torch.cat([estimate[:, :1] > truth[:, :1], estimate[:, 1:] < truth[:, 1:]], 1)
    return (misses * (1 + 0.6 * rash)).mean()


def _gate_loss(answer: Tensor, target: Tensor, details: Tensor | None) -> Tensor:
    error = target - details[:, :3] / (1 + details[:, 3:] + answer.square() + DRIFT)
    # What follows removes white noise far better than a ghost, so the error counts after a little blur.
    return _decibels(torch.nn.functional.avg_pool2d(error, 2, 1), 0.003)


_EVEN, _MOSTLY_TWO = {2: 0.33, 3: 0.45, 4: 0.22}, {2: 0.7, 3: 0.13, 4: 0.17}

_luma = partial(Recipe, {s: (8, s**2) for s in SCALES}, Pictures, loss=_single_loss, shares=_EVEN)
_chroma = partial(Recipe, {s: (12, 2 * s**2) for s in SCALES}, Pictures, chroma_example, _single_loss, _EVEN)
_camera = partial(
    Recipe, dict.fromkeys(SCALES, (12, VALUES + 2)), Pictures, camera_example, _camera_loss, _EVEN
)
_gate = partial(Recipe, {2: (8, 1)}, Pictures, gate_example, _gate_loss, {2: 1.0})
_MIXED_ENDS = {s: (8 + 4 * CANDIDATES * groups_per_candidate(s), (1 + CANDIDATES) * s**2) for s in SCALES}
_mixed = partial(Recipe, _MIXED_ENDS, Scenes, mixed_example, _mixed_loss, _MOSTLY_TWO)

RECIPES = {
    "live-luma": _luma(partial(luma_example, video=0), width=16, depth=11, fresh=3, steps=80_000, rate=3e-3),
    "live-video": _luma(
        partial(luma_example, video=1), width=16, depth=11, fresh=0.5, steps=60_000, rate=2e-3
    ),
    "best-luma": _luma(luma_example, width=48, depth=12, fresh=5, steps=90_000, rate=1.5e-3),
    "live-mixed": _mixed(width=16, depth=5, fresh=0.15, steps=64_000, rate=3e-3),
    "best-mixed": _mixed(width=48, depth=12, fresh=0.4, steps=40_000, rate=1.5e-3),
    "chroma": _chroma(width=16, depth=3, fresh=1.2, steps=60_000, rate=3e-3),
    "gate": _gate(width=8, depth=3, fresh=0.6, steps=6_000, rate=4e-3),
    "camera": _camera(width=24, depth=5, fresh=3, steps=20_000, rate=3e-3, batch=6, crop=TILE),
}
