"""Zhou et al. 2019: super-resolution of the LR frame of a mixed-resolution rig, in two stages.

Where it departs from the paper:

- The virtual view takes the LR frame's exposure and is aligned to it, since detail that is half a pixel off
  does harm. Without depth, optical flow places it.
- V^i also undoes the blur, F is the camera followed by that interpolation, and the result is back-projected.
- Eq. 1 compares at low resolution, since a reference differs most from a blurred view where it has most to
  give.
- Detail is scaled by a Wiener gain, since in flat areas a reference's detail is its noise.
- Eq. 3 sums M over the patch, which is the area that it divides by.
- Neighbours come from the high-passed virtual view. In the synthesis, each patch would find only itself.
- The whole-image search draws a fixed number of patches, so that time stays linear in the pixels.
- JPISR's M-step first cleans the LR frame, or deblurring would amplify its noise.

The depth term adds nothing measurable, since the z-buffer has already removed what the reference cannot see.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.paper.compensation import compensate
from upsight_sink.sr.paper.fidelity import Fidelity
from upsight_sink.sr.paper.jpisr import denoise
from upsight_sink.sr.paper.planes import enlarge, smooth
from upsight_sink.sr.paper.rendering import REFINEMENTS, render
from upsight_sink.sr.paper.synthesis import (
    DEPTH_WEIGHT,
    confidence,
    contrast,
    refill,
    similarity_mask,
    texture,
)
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers

LEAST_COVERED = 0.3
"""If less of the LR frame's contrast than this passes the check, JPISR does better without the reference."""


@dataclass(frozen=True)
class Parts:
    """What can be switched off, to measure its worth."""

    depth_term: bool = True
    second_stage: bool = True
    whole_picture_search: bool = True
    refinement: bool = True
    deconvolution: bool = True
    """If not, as printed: V^i is plain bicubic, F is the camera's blur, and nothing is back-projected."""


EVERY_PART = Parts()


def zhou(
    low: Image,
    degradation: Degradation,
    noise: float,
    views: Sequence[tuple[Reference, Image]],
    workers: Workers,
    parts: Parts = EVERY_PART,
) -> Image | None:
    """Enlarge the plane `low` with the detail of `views`: references, each with its luma.

    None if too little of them passes the similarity check.
    """
    fidelity, cleaned = Fidelity(degradation, low.shape), denoise(low, noise, workers)
    interpolated = (
        fidelity.interpolate(cleaned, noise) if parts.deconvolution else bicubic(cleaned, degradation.scale)
    )
    refinements = REFINEMENTS if parts.refinement else 0
    virtual_views = workers.map(
        lambda view: render(cleaned, interpolated, degradation, *view, refinements), views
    )
    depth_weight = DEPTH_WEIGHT if parts.depth_term else 0.0
    masks = [similarity_mask(cleaned, degradation, virtual, noise, depth_weight) for virtual in virtual_views]
    mask, stake = np.max(masks, 0), contrast(cleaned) ** 2
    if np.sum(mask * stake) < LEAST_COVERED * np.sum(stake):
        return None

    # Zhou eq. 2. F is all that the camera and the interpolation keep, so the rest is just what V^i lacks.
    refilled = refill(virtual_views, masks, interpolated, degradation.scale)
    del virtual_views
    sampled = degradation.sample(refilled)
    kept = fidelity.interpolate(sampled, noise) if parts.deconvolution else smooth(refilled, degradation.blur)
    own, space = texture(cleaned), texture(sampled)
    detail = (refilled - kept) * enlarge(mask * confidence(own, space, noise), degradation.scale)

    if parts.second_stage:
        has_detail = mask if parts.whole_picture_search else np.ones_like(mask)
        detail = compensate(own, space, detail, has_detail, 0.5 + 0.08 * noise, workers)
    high: Image = interpolated + detail  # Zhou eq. 7.
    return fidelity.project(high, cleaned, 3.5 * fidelity.stiffness(noise)) if parts.deconvolution else high
