"""The disparity that matching a reference has found, as a depth map.

It needs a rectified pair, side by side. It is made to lend detail, not to measure: on plain surfaces, and
where the reference cannot see, it is a guess.
"""

import numpy as np

from upsight_common.geometry.depth import Depth
from upsight_common.images import Image

MOST_VERTICAL_FLOW = 1.0
"""In LR pixels. A match in another row is wrong, or else the cameras are not rectified."""
STEPS_A_PIXEL = 16
"""Finer ones would only be noise, which does not compress."""


def disparity_from(flow: Image, scale: int) -> Depth:
    """`flow` is in LR pixels, each `scale` output pixels wide."""
    across, down = flow
    landing = across + np.arange(across.shape[1], dtype=np.float32)
    is_known = (abs(down) <= MOST_VERTICAL_FLOW) & (landing >= 0) & (landing <= across.shape[1] - 1)
    disparity = np.round(across * (-scale * STEPS_A_PIXEL)) / STEPS_A_PIXEL
    return Depth(np.where(is_known, disparity, np.float32("nan")), "disparity")
