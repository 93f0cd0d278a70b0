"""What each kind of network is judged by: functions of its answer, the target and the details."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from upsight_sink.sr.neural.degradation.estimator import (
    RESPONSE_UNITS,
    WEIGHT_LIMIT,
    WEIGHT_OF,
)
from upsight_sink.sr.neural.degradation.sharpening import TERMS, basis
from upsight_sink.sr.neural.reference.transfer import CANDIDATES, WEIGHT_UNIT
from upsight_sink.sr.neural.temporal.denoiser import DRIFT


def _decibels(error: Tensor, floor: float | Tensor) -> Tensor:
    """The log of each crop's squared error, so that easy and hard images count as they do in mean PSNR."""
    return 10 * (error.square().mean((1, 2, 3)) + floor).log10().mean()


def _teachers_error(planes: Tensor) -> Tensor:
    """Each crop's mean square of that last plane of the details, or zero where there is none."""
    return planes.square().mean((2, 3)).sum(1)


def single_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    return _decibels(answer - target, 2 + _teachers_error(details))


def cautious_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    """A decibel that is lost against bicubic, whose error is in `details`, counts twice."""
    ours = (answer - target).square().mean((1, 2, 3)) + _teachers_error(details[:, 1:])
    ours, theirs = (10 * (each + 2).log10() for each in (ours, details[:, 0].square().mean((1, 2))))
    return (ours + (ours - theirs).relu()).mean()


def mixed_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    phases = target.shape[1]
    offered, rest = details[:, : CANDIDATES * phases], details[:, CANDIDATES * phases :]
    transferred = (answer[:, phases:] * offered).unflatten(1, (CANDIDATES, phases)).sum(1) * WEIGHT_UNIT
    # Most of an image's error sits in its few occluded crops, so easy crops count for less here.
    return _decibels(answer[:, :phases] + transferred - target, 5 + _teachers_error(rest))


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


def camera_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    return _votes(answer, target)[2].mean()


def optics_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    estimate, truth, misses = _votes(answer, target)
    lost = response_loss(estimate, truth, details[:, 0], caution=1)
    plain = 0.3 * misses[:, 0] + misses[:, 1:-TERMS].sum(1) + 0.1 * misses[:, -TERMS:].sum(1)
    return (0.3 * lost + plain).mean()


def _invented(error: Tensor, without: Tensor) -> Tensor:
    """How much worse than the error `without` a reference it is, where it is so over a few pixels."""
    ours, theirs = (avg_pool2d(each.square().mean(1, keepdim=True), 3, 1) for each in (error, without))
    return (ours - theirs).relu().mean((1, 2, 3))


def snapshot_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    weight, *factors = answer.split(1, 1)
    offered, *terms = details.split(target.shape[1], 1)
    # The clamp lets a little of the gradient through, or a weight that has left it could not return.
    weight = weight.clamp(0, 1) + 0.05 * (weight - weight.detach()) * ((weight > -0.5) & (weight < 1.5))
    error = weight * sum(map(torch.mul, factors, terms), offered) - target
    return _decibels(error, 3 + _INVENTION_COST * _invented(error, target))


def gate_loss(answer: Tensor, target: Tensor, details: Tensor) -> Tensor:
    error = target - details[:, :3] / (1 + details[:, 3:] + answer.square() + DRIFT)
    # What follows removes white noise far better than a ghost, so the error counts after a little blur.
    return _decibels(avg_pool2d(error, 2, 1), 0.003)
