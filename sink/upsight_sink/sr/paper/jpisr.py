"""Yue et al. 2016: joint-prior image super-resolution (JPISR) by expectation maximisation.

Where it departs from the paper:

- The E-step is solved exactly, with momentum and feedback. The printed gradient step is infinite without
  noise, and crawls with it.
- Alpha falls from round to round, since a large one moves edges into place.
- One M-step first cleans the LR frame itself.
- G blends the Gaussian process's energy with the group's eigenvalues, since the process learns from the last
  estimate and lacks whatever that lacks.
- All of a group's upright patches are filtered, not one, which gives each pixel dozens of estimates.
- Rotated and distant patches are penalised, since among many candidates some match only the noise.

The Gaussian process and the rotations, which the paper presents as new, add at most 0.05 dB each on Set5.
"""

import math
from dataclasses import dataclass

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.paper.fidelity import ROUNDING_NOISE, Fidelity
from upsight_sink.sr.paper.filtering import Grouping, Shrinkage, filter_groups
from upsight_sink.sr.paper.gaussian_process import predict
from upsight_sink.sr.paper.groups import GROUP, PATCH
from upsight_sink.sr.runtime.workers import Workers

ROUNDS = 14
FIRST_ALPHA = 84.0
_STIFFNESS = 0.53
"""Of the E-step, in units of delta^2 / alpha^2."""
_MOMENTUM = 0.57
_FEEDBACK = 0.47
"""How much of what an M-step removed the next one sees again. At 1 the loop would be ADMM."""


@dataclass(frozen=True)
class Parts:
    """What can be switched off, to measure its worth."""

    gaussian_process: bool = True
    rotations: bool = True
    exact_e_step: bool = True
    """If not, one gradient step as Yue eq. 7 prints it, with the constant alpha of section 5.1."""
    low_m_step: bool = True


EVERY_PART = Parts()


def jpisr(
    low: Image, degradation: Degradation, noise: float, workers: Workers, parts: Parts = EVERY_PART
) -> Image:
    """Enlarge the plane `low`, which holds white noise of `noise` grey levels."""
    delta, noisiness = math.hypot(noise, ROUNDING_NOISE), _noisiness(noise)
    cleaned = denoise(low, noise, workers) if parts.low_m_step else low
    observed = low + (0.3 + 0.67 * noisiness) * (cleaned - low)
    fidelity = Fidelity(degradation, low.shape)
    grouping = Grouping(
        stride=PATCH - 1,
        reach=12,
        rotation_penalty=2.0 if parts.rotations else None,
        distance_penalty=0.005 * (1 + noise),
    )
    shrinkage = Shrinkage(
        alpha=FIRST_ALPHA,
        components=GROUP // degradation.scale,
        steepness=9.5,
        prior_share=0.25 + 0.7 * noisiness,
        sparsity=3.5 / (1 + noise),
    )
    # A sharp lens aliases: the pixels between its samples are barely tied to the data, and would drift.
    least_blur = 0.2 if degradation.scale % 2 else 0.5  # An even scale always averages two pixels.
    boldness = min(1.0, max(degradation.blur, least_blur) / (0.5 * degradation.scale))
    last_alpha = 4 + 0.35 * noise
    alphas = np.geomspace(max(FIRST_ALPHA * boldness**1.5, 1.5 * last_alpha), last_alpha, ROUNDS)
    if not parts.exact_e_step:
        alphas[:] = 0.8 * noise + 1

    estimate = previous = interpolated = bicubic(cleaned, degradation.scale)
    removed = np.zeros_like(estimate)
    for turn, alpha in enumerate(alphas.tolist()):
        # The E-step, Yue eq. 7: the hidden image z.
        if parts.exact_e_step:
            start = estimate + boldness * _MOMENTUM * (estimate - previous) - removed
            hidden = fidelity.project(start, observed, _STIFFNESS * (delta / alpha) ** 2) + removed
        else:
            hidden = estimate + (alpha / delta) ** 2 * degradation.spread(
                observed - degradation.sample(estimate)
            )

        # The M-step, Yue eq. 9: denoise z, under the prior that the last estimate teaches.
        prior = None
        if parts.gaussian_process:
            prior = predict(
                bicubic(degradation.sample(estimate), degradation.scale), estimate, interpolated, workers
            )
        shrinkage = shrinkage._replace(alpha=alpha)
        previous, estimate = estimate, filter_groups(hidden, grouping, shrinkage, prior, workers, turn)
        removed = boldness * _FEEDBACK * (hidden - estimate)
    return estimate


def denoise(low: Image, noise: float, workers: Workers) -> Image:
    """One M-step on the small image, the only place where the noise is as white as eq. 14 assumes."""
    if noise < 1:
        return low
    grouping = Grouping(stride=3, reach=12, rotation_penalty=None, distance_penalty=0.01)
    shrinkage = Shrinkage((0.75 + 0.38 * _noisiness(noise)) * noise, components=28, steepness=1.15)
    return filter_groups(low, grouping, shrinkage, None, workers)


def _noisiness(noise: float) -> float:
    """From 0 to 1: the more noise, the more the priors are trusted over the data."""
    return noise / (noise + 10)
