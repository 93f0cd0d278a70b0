"""Zhou section 2, the first stage: depth-assisted high-frequency synthesis (DHFS)."""

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.paper.planes import enlarge, smooth
from upsight_sink.sr.paper.rendering import VirtualView

BLOCK = 3
"""The side of S, in low pixels."""
DEPTH_WEIGHT = 1.2
"""Grey levels of mismatch that one output pixel of parallax counts for."""
_WIDEST_GAP = 4.0


def similarity_mask(
    low: Image, degradation: Degradation, virtual: VirtualView, noise: float, depth_weight: float
) -> Image:
    """Zhou eq. 1 and the mask M, for each low pixel: 1 where the virtual view agrees with `low`, else 0."""
    colour = np.abs(degradation.sample(virtual.image) - low)
    mean_sad = cv2.blur(colour + depth_weight * np.minimum(virtual.depth_gap, _WIDEST_GAP), (BLOCK, BLOCK))
    threshold = 3.3 + 0.4 * noise + 0.3 * contrast(low)
    mask: Image = ((mean_sad < threshold) & (virtual.visibility > 0.6)).astype(np.float32)
    return mask


def refill(views: list[VirtualView], masks: list[Image], interpolated: Image, scale: int) -> Image:
    """The mean of the virtual views that passed the check, and the interpolated view where none did."""
    passes = np.maximum(np.sum(masks, 0), 1)
    refilled = interpolated.copy()
    for virtual, mask in zip(views, masks, strict=True):
        refilled += (virtual.image - interpolated) * enlarge(mask / passes, scale)
    return refilled


def confidence(own: Image, virtual: Image, noise: float) -> Image:
    """From 0 to 1: a Wiener gain from how well the virtual view's `texture` predicts the LR frame's own."""
    energy, error = smooth(virtual * virtual, 1.5) + 0.01, smooth((own - virtual) ** 2, 1.5)
    gain: Image = energy / (energy + error / (1 + noise**2))
    return gain


def texture(low: Image) -> Image:
    """The finest band of a low image: what best tells of the detail that it lacks."""
    band: Image = low - smooth(low, 0.8)
    return band


def contrast(low: Image) -> Image:
    return cv2.blur(np.abs(texture(low)), (BLOCK, BLOCK))
