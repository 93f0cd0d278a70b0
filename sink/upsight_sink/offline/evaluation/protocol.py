"""How a true image becomes a small one, and how a restored image is scored."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.images import Image, grey_level, psnr, quantize
from upsight_common.media.frame import VideoFrame
from upsight_common.media.stills import LOW_JPEG, decode, encode
from upsight_sink.sr.reference import Reference

SMALLEST = 24
"""Each side must hold SSIM's window of 11 pixels inside the border."""


@dataclass(frozen=True)
class Trial:
    truth: Image
    low: Image
    reference: Reference | None


@dataclass(frozen=True)
class Protocol:
    scale: int
    blur: float
    noise: float = 0.0
    jpeg: int | None = None
    """The quality at which the small image is compressed, if it is."""
    luma: bool = False
    blind: bool = False
    """Whether the methods must estimate blur and noise."""
    depth: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value, most in (("blur", self.blur, 20), ("noise", self.noise, 255)):
            if not 0 <= value <= most:
                raise InputError(f"{name} must be from 0 to {most}, not {value}")

    @property
    def degradation(self) -> Degradation:
        return Degradation(self.scale, self.blur)

    def __str__(self) -> str:
        compression = f", JPEG quality {self.jpeg}" if self.jpeg else ""
        channels, told = "luma" if self.luma else "all channels", "estimated" if self.blind else "known"
        camera = f"x{self.scale}, blur {self.blur:g}, noise {self.noise:g}{compression}"
        return f"{camera}, {channels}; blur and noise {told}"

    def degrade(self, picture: Image, reference: Reference | None = None, frame: int = 0) -> Trial:
        """The noise depends on `seed` and `frame` alone, so a scene scores the same in any company."""
        if min(picture.shape[:2]) < SMALLEST:
            raise InputError(f"too small to score: each side needs {SMALLEST} pixels")
        truth = self._prepare(picture)
        low = self.degradation.shoot(truth, self.noise, np.random.default_rng([self.seed, frame]))
        if self.jpeg:
            if low.dtype != np.uint8:
                raise InputError("JPEG cannot hold 16 bits: leave out --jpeg, or give --luma")
            low = decode(encode(VideoFrame.of(low), "jpeg", replace(LOW_JPEG, quality=self.jpeg))).to_image()
        return Trial(truth, low, reference and self._prepare_reference(reference, picture.shape[:2]))

    def score(self, restored: Image, truth: Image) -> tuple[float, float]:
        """PSNR and SSIM, without a border of `scale` pixels."""
        inside = np.s_[self.scale : -self.scale, self.scale : -self.scale]
        similarity = structural_similarity(
            restored[inside].astype(np.float32),
            truth[inside].astype(np.float32),
            data_range=255 * grey_level(restored),
            channel_axis=2 if truth.ndim == 3 else None,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        return psnr(restored, truth, self.scale), float(similarity)

    def _prepare(self, picture: Image) -> Image:
        picture = self.degradation.crop(picture)
        return studio_luma(picture) if self.luma else np.ascontiguousarray(picture)

    def _prepare_reference(self, reference: Reference, shape: tuple[int, ...]) -> Reference:
        if reference.pixels.shape[:2] != shape:
            raise InputError("the two views differ in size")
        image, disparity = self._prepare(reference.pixels), reference.disparity if self.depth else None
        if disparity is not None:
            full_size = cv2.resize(disparity, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            disparity = self.degradation.crop(full_size)
        return Reference(quantize(image) if self.luma else image, disparity)


def studio_luma(picture: Image) -> Image:
    """BT.601 luma from 16 to 235, unrounded: what the super-resolution literature scores."""
    shares = picture / np.float32(255 * grey_level(picture))
    luma: Image = 16 + 219 * (cv2.cvtColor(shares, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else shares)
    return luma
