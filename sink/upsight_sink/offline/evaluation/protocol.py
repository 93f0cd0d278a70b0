"""How a true image becomes a small one, and how a restored image is scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.images import Image, grey_level, psnr, quantize
from upsight_common.media.frame import VideoFrame
from upsight_common.media.stills import LOW_JPEG, decode, encode
from upsight_sink.offline.evaluation.codec import RoundTrip
from upsight_sink.sr.reference import Reference

SMALLEST = 24
"""Each side must hold SSIM's window of 11 pixels inside the border."""


class Area(Degradation):
    """The scaler that averages each block."""

    @cached_property
    def taps(self) -> Image:
        return np.full(self.scale, 1 / self.scale, np.float32)


@dataclass(frozen=True)
class Trial:
    truth: Image
    low: Image
    reference: Reference | None


class Link:
    """One scene's two streams, as a camera codes them: no delay, and a key frame every two seconds."""

    def __init__(self, crf: int) -> None:
        options = {"preset": "veryfast", "tune": "zerolatency", "crf": str(crf), "g": "30"}
        self._low, self._reference = (RoundTrip("libx264", options) for _ in range(2))

    def carry(self, trial: Trial) -> Trial:
        def coded(image: Image, codec: RoundTrip) -> Image:
            unit = grey_level(image)
            return quantize(codec(VideoFrame.of(quantize(image / unit))).to_image() * unit, image.dtype)

        reference = trial.reference and replace(
            trial.reference, image=coded(trial.reference.pixels, self._reference)
        )
        return Trial(trial.truth, coded(trial.low, self._low), reference)


@dataclass(frozen=True)
class Protocol:
    scale: int
    blur: float | None
    """Of the papers' Gaussian camera. None is a real camera's scaler: the mean of each block."""
    noise: float = 0.0
    jpeg: int | None = None
    """The quality at which the small image is compressed, if it is."""
    luma: bool = False
    blind: bool = False
    """Whether the methods must estimate blur and noise."""
    depth: bool = True
    seed: int = 0
    crf: int | None = None
    """The constant quality at which x264 codes both views of a video, if it does."""

    def __post_init__(self) -> None:
        for name, value, most in (("blur", self.blur or 0, 20), ("noise", self.noise, 255)):
            if not 0 <= value <= most:
                raise InputError(f"{name} must be from 0 to {most}, not {value}")

    @property
    def degradation(self) -> Degradation:
        return Area(self.scale, 0) if self.blur is None else Degradation(self.scale, self.blur)

    def __str__(self) -> str:
        compression = f", JPEG quality {self.jpeg}" if self.jpeg else ""
        compression += "" if self.crf is None else f", video as H.264 at CRF {self.crf}"
        optics = "area scaler" if self.blur is None else f"blur {self.blur:g}"
        channels, knowledge = "luma" if self.luma else "all channels", "estimated" if self.blind else "known"
        camera = f"x{self.scale}, {optics}, noise {self.noise:g}{compression}"
        return f"{camera}, {channels}; blur and noise {knowledge}"

    def degrade(self, image: Image, reference: Reference | None = None, frame: int = 0) -> Trial:
        """The noise depends on `seed` and `frame` alone, so a scene scores the same in any company."""
        if min(image.shape[:2]) < SMALLEST:
            raise InputError(f"too small to score: each side needs {SMALLEST} pixels")
        truth = self._prepare(image)
        low = self.degradation.shoot(truth, self.noise, np.random.default_rng([self.seed, frame]))
        if self.jpeg:
            if low.dtype != np.uint8:
                raise InputError("JPEG cannot hold 16 bits: leave out --jpeg, or give --luma")
            low = decode(encode(VideoFrame.of(low), "jpeg", replace(LOW_JPEG, quality=self.jpeg))).to_image()
        return Trial(truth, low, reference and self._prepare_reference(reference, image.shape[:2]))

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

    def _prepare(self, image: Image) -> Image:
        image = self.degradation.crop(image)
        return studio_luma(image) if self.luma else np.ascontiguousarray(image)

    def _prepare_reference(self, reference: Reference, shape: tuple[int, ...]) -> Reference:
        if reference.pixels.shape[:2] != shape:
            raise InputError("the two views differ in size")
        image, disparity = self._prepare(reference.pixels), reference.disparity if self.depth else None
        if disparity is not None:
            full_size = cv2.resize(disparity, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            disparity = self.degradation.crop(full_size)
        return Reference(quantize(image) if self.luma else image, disparity)


def studio_luma(image: Image) -> Image:
    """BT.601 luma from 16 to 235, unrounded: what the super-resolution literature scores."""
    shares = image / np.float32(255 * grey_level(image))
    luma: Image = 16 + 219 * (cv2.cvtColor(shares, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else shares)
    return luma
