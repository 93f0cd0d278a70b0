"""A frame with what its file holds beside the pixels."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageCms

from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame


@dataclass(frozen=True, eq=False)
class FileImage:
    frame: VideoFrame
    alpha: Image | None = None
    profile: bytes | None = None
    """ICC."""
    gamma: float | None = None
    """As PNG states it: a sample is the light to this power. None for that of ordinary screens."""
    dates: Mapping[int, str] = field(default_factory=dict)
    """By EXIF tag."""

    @property
    def image(self) -> Image:
        return self.frame.to_image()

    def opaque(self) -> "FileImage":
        """Laid over white, so that what was hidden under the transparency stays hidden."""
        if self.alpha is None:
            return self
        cover: Image = cv2.merge([self.alpha] * self.frame.layout.channels)
        ink: Image = cv2.multiply(~self.image, cover, scale=1 / np.iinfo(cover.dtype).max)
        return replace(self, frame=VideoFrame.of(~ink), alpha=None)

    def with_edges_extended(self) -> "FileImage":
        """Each invisible pixel takes the nearest visible colour, or a filter would smear it over the edge."""
        if self.alpha is None or self.alpha.all() or not self.alpha.any():
            return self
        hidden = self.alpha == 0
        _, nearest = cv2.distanceTransformWithLabels(
            hidden.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        # The visible pixels are numbered from 1, row by row.
        return replace(self, frame=VideoFrame.of(self.image[~hidden][nearest - 1]))

    def in_8_bits(self) -> "FileImage":
        if self.frame.planes[0].dtype == np.uint8:
            return self
        alpha = None if self.alpha is None else cv2.convertScaleAbs(self.alpha, alpha=1 / 257)
        return replace(self, frame=VideoFrame.of(cv2.convertScaleAbs(self.image, alpha=1 / 257)), alpha=alpha)

    def in_standard_gamma(self) -> "FileImage":
        if self.gamma is None:
            return self
        white = np.iinfo(self.image.dtype).max
        curve = quantize(white * np.linspace(0, 1, white + 1) ** (1 / 2.2 / self.gamma), self.image.dtype)
        return replace(self, frame=VideoFrame.of(curve[self.image]), gamma=None)

    def in_srgb(self) -> "FileImage":
        """Applying a profile leaves 8 bits. A broken one is ignored, as it is by viewers."""
        if self.profile:
            with suppress(OSError, ImageCms.PyCMSError):
                profile = ImageCms.ImageCmsProfile(BytesIO(self.profile))
                if "sRGB" not in ImageCms.getProfileDescription(profile):
                    shallow = self.in_8_bits()
                    shown = to_srgb(to_pillow(shallow.image), profile)
                    image = from_pillow(shown.convert("L") if self.image.ndim == 2 else shown)
                    return replace(shallow, frame=VideoFrame.of(image), profile=None)
        return replace(self.in_standard_gamma(), profile=None)

    def displayed(self) -> VideoFrame:
        """As video holds it: opaque, in sRGB and 8 bits."""
        return self.in_srgb().opaque().in_8_bits().frame


def to_srgb(image: Pillow.Image, profile: ImageCms.ImageCmsProfile) -> Pillow.Image:
    converted = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert converted is not None
    return converted


def to_pillow(image: Image) -> Pillow.Image:
    """Grey, or BGR with 8 bits."""
    if image.ndim == 2:
        return Pillow.fromarray(image)
    return Pillow.frombuffer("RGB", (image.shape[1], len(image)), np.ascontiguousarray(image), "raw", "BGR")


def from_pillow(image: Pillow.Image) -> Image:
    """L or RGB."""
    return np.array(image) if image.mode == "L" else cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)
