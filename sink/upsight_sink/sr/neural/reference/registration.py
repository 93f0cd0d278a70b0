"""References of another size, field of view or roll, brought near enough for blocks to move as one."""

from dataclasses import dataclass

import cv2
import numpy as np

from upsight_common.geometry.keypoints import match_keypoints
from upsight_common.images import Image
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.planes import interior, size_of

# A block that is this much too large, too small or turned is still warped well enough.
_TOLERANCE = 0.06
_FRAMES_BETWEEN_ATTEMPTS = 60
_LEAST_MATCHES = 12


def rescale(reference: Image, flow: Flow, scale: int) -> tuple[Image, Image]:
    """The reference and a flow into it, resampled if its pixels are not the output's in size or direction."""
    stride = max(flow.shape[1:]) // 24 + 1
    sparse = flow[:, ::stride, ::stride]
    if min(sparse.shape[1:]) < 8:
        return reference, flow
    # Depth stretches a view only along the baseline, and only in places: the median slope ignores it.
    slopes = np.stack([np.diff(sparse, axis=2)[:, 1:], np.diff(sparse, axis=1)[:, :, 1:]], 1).reshape(
        2, 2, -1
    )
    slopes = np.sort(slopes[..., np.isfinite(slopes).all((0, 1))]) / (stride * scale)
    if slopes.size == 0:
        return reference, flow
    linear = np.eye(2) + slopes[..., slopes.shape[2] // 2]
    stretches = np.linalg.svd(linear, compute_uv=False)
    if abs(linear - np.eye(2)).max() < 2 * _TOLERANCE or stretches[0] > 8 or stretches[1] < 0.4:
        return reference, flow

    inverse, (height, width) = np.linalg.inv(linear), reference.shape
    corners = inverse @ np.array([[0, width, 0, width], [0, 0, height, height]])
    origin, extent = corners.min(1), np.ptp(corners, axis=1).astype(int) + 1
    centres = np.indices(flow.shape[1:], np.float32)[::-1] * scale + (scale - 1) / 2
    moved = np.tensordot(inverse, centres + flow, 1) - origin[:, None, None] - centres
    return _resample(reference, np.column_stack([linear, linear @ origin]), tuple(extent)), moved.astype(
        np.float32
    )


@dataclass
class Registration:
    """For a reference that comes with no geometry."""

    transform: Array | None = None
    """Affine, from output pixels to the reference's. None: the two show the same field of view."""
    reference_shape: tuple[int, ...] = ()
    wait: float = 0
    """Calls of `refit` until it next tries."""

    def apply(self, reference: Image, low_size: tuple[int, int], scale: int) -> Image:
        """The reference on the output's grid."""
        height, width = low_size[0] * scale, low_size[1] * scale
        if self.transform is not None and reference.shape == self.reference_shape:
            return _resample(reference, self.transform, (width, height))
        if abs(reference.shape[1] / width - 1) < _TOLERANCE:
            missing = max(height - reference.shape[0], 0), max(width - reference.shape[1], 0)
            cropped = reference[:height, :width]
            return np.pad(cropped, ((0, missing[0]), (0, missing[1])), "edge") if any(missing) else cropped
        zoom = reference.shape[1] / width
        shift = (zoom - 1) / 2, (reference.shape[0] - 1 - zoom * (height - 1)) / 2
        return _resample(reference, np.column_stack([zoom * np.eye(2), shift]), (width, height))

    def refit(self, luma: Planes, reference: Image, scale: int) -> "Registration | None":
        """Another way to align the two, from matched features. That is slow, so most calls decline."""
        self.wait -= 1
        if self.wait > 0 or min(*size_of(luma), *reference.shape) < 32:
            return None
        self.wait = _FRAMES_BETWEEN_ATTEMPTS
        here, there = match_keypoints(cv2.convertScaleAbs(interior(luma)[0]), scale, reference)
        if len(here) < _LEAST_MATCHES:
            return None
        # The threshold is wide because parallax is not part of the model.
        transform, inliers = cv2.estimateAffinePartial2D(
            here, there, ransacReprojThreshold=0.02 * max(reference.shape)
        )
        if transform is None or inliers.sum() < _LEAST_MATCHES or not 0.4 < np.hypot(*transform[0, :2]) < 8:
            return None
        return Registration(transform, reference.shape, self.wait)


def _resample(reference: Image, transform: Array, size: tuple[int, ...]) -> Image:
    zoom = float(np.sqrt(abs(np.linalg.det(transform[:, :2]))))
    if zoom > 1.2:
        reference = cv2.GaussianBlur(reference, (0, 0), 0.35 * (zoom**2 - 1) ** 0.5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(reference, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
