"""Simulated cameras: a lens and a scaler, sensor noise with grain, sharpening, and a real encoder."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_common.media.stills import Jpeg, decode, encode
from upsight_sink.offline.evaluation.codec import RoundTrip
from upsight_sink.sr.formats import main_plane
from upsight_sink.sr.neural.degradation.estimator import summarize
from upsight_sink.sr.neural.degradation.sharpening import (
    coordinates_of,
    gaussian_response,
    noise_gain,
    taps_response,
)
from upsight_sink.sr.noise import Noise

_TO_BGR = np.array([[1, 1.772, 0], [1, -0.344, -0.714], [1, 0, 1.402]], np.float32)
_JPEG_QUALITIES = 98, 90, 75, 45, 20


@dataclass(frozen=True)
class Scaler:
    kernel: Callable[[Image], Image]
    """Of the distance in LR pixels."""
    width: float
    """That of the Gaussian which lets about as much alias through, in LR pixels."""
    share: float


def _cubic(sharpness: float) -> Callable[[Image], Image]:
    def kernel(x: Image) -> Image:
        near, far = (2 - sharpness) * x**3 - (3 - sharpness) * x**2 + 1, -sharpness * (x - 1) * (x - 2) ** 2
        return np.where(x < 1, near, far * (x < 2))

    return kernel


SCALERS = (
    Scaler(_cubic(0.5), 0.45, 0.3),
    Scaler(_cubic(0.7), 0.47, 0.08),
    Scaler(lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3), 0.52, 0.2),
    Scaler(lambda x: 1.0 * (x < 0.5), 0.28, 0.25),
    Scaler(lambda x: np.maximum(1 - x, 0), 0.4, 0.07),
    Scaler(lambda x: 1.0 * (x == x.min()), 0.15, 0.1),
)
"""Catmull-Rom, a keener cubic, Lanczos, area, tent, and the nearest pixels alone."""


@dataclass(frozen=True)
class Encoder:
    name: str
    crf: float
    preset: str
    tune: str
    key_interval: int

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Encoder":
        name = "libx264" if rng.random() < 0.9 else "libx265"
        preset = rng.choice(("superfast", "veryfast", "medium"), p=(0.15, 0.6, 0.25))
        return cls(
            name,
            rng.triangular(14, 25, 38),
            str(preset),
            "zerolatency" + ",psnr" * (name == "libx264" and rng.random() < 0.4),
            int(rng.choice((250, 3), p=(0.85, 0.15))),
        )

    def transcode(self, images: Sequence[Image]) -> Iterator[VideoFrame]:
        """`images` as they leave the decoder."""
        options = {
            "preset": self.preset,
            "tune": self.tune,
            "crf": f"{self.crf:.1f}",
            "g": str(self.key_interval),
        }
        if self.name == "libx265":
            options["x265-params"] = "log-level=none:pools=none:info=0"
        return map(RoundTrip(self.name, options), map(VideoFrame.of, images))


@dataclass(frozen=True)
class Camera:
    degradation: Degradation
    """The lens, or without a scaler all of the blur."""
    noise: Noise
    quality: int | None = None
    scaler: Scaler | None = None
    unsharp: tuple[float, float] = (0.0, 1.0)
    """The amount and the radius of the mask that it applies to its own frames."""
    encoder: Encoder | None = None

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        scale: int,
        colour: bool,
        clean: float = 0.22,
        grainy: float = 0.2,
        jpeg: float = 0.22,
    ) -> "Camera":
        """Gaussian. The share `clean` has no noise; of the rest, `grainy` smear it. `jpeg` compress."""
        share = rng.triangular(0.25, 0.5, 0.8) if rng.random() < 0.7 else rng.uniform(0.1, 0.9)
        level = (
            0.0
            if rng.random() < clean
            else rng.uniform(0, 22)
            if rng.random() < 0.8
            else 40 * rng.random() ** 2
        )
        white = Noise.white(level, colour)
        luma, grain, chroma, chroma_grain = white.luma, 0.0, white.chroma, 0.0
        if level and rng.random() < grainy:
            # Demosaicing and the camera's own denoising smear the noise, in chroma most.
            luma, grain = luma * rng.uniform(0.3, 0.8), rng.uniform(0.35, 1.0)
            if colour:
                chroma, chroma_grain = luma * rng.uniform(0.2, 1.1), rng.uniform(grain, 2.5)
        quality = int(rng.triangular(20, 85, 98)) if rng.random() < jpeg else None
        noise = Noise(luma, grain, chroma, chroma_grain, _compression(quality) if quality else 0.0)
        return cls(Degradation(scale, share * scale), noise, quality)

    def with_real_optics(self, rng: np.random.Generator, scaler_alone: float = 0.45) -> "Camera":
        """A scaler, and perhaps a soft lens and sharpening. The softer the lens, the more sharpening."""
        scaler = SCALERS[rng.choice(len(SCALERS), p=[each.share for each in SCALERS])]
        shares = scaler_alone, *np.multiply((0.18, 0.42, 0.4), 1 - scaler_alone)
        kind, lens, unsharp = rng.choice(4, p=shares), 0.0, self.unsharp
        if kind == 1:
            lens = rng.uniform(0.1, 0.6)
        elif kind == 2:
            lens = rng.uniform(0, 0.55) * (rng.random() < 0.5)
            unsharp = rng.uniform(0.1, 1.3), rng.uniform(0.6, 2.2)
        elif kind == 3:
            lens = rng.uniform(0.45, 0.95)
            unsharp = rng.uniform(0.5, 2.2) * lens, rng.uniform(1.0, 2.4)
        scale = self.degradation.scale
        return replace(self, degradation=Degradation(scale, lens * scale), scaler=scaler, unsharp=unsharp)

    def with_encoder(self, rng: np.random.Generator) -> "Camera":
        return replace(
            self, noise=replace(self.noise, compression=0.0), quality=None, encoder=Encoder.draw(rng)
        )

    @cached_property
    def taps(self) -> Image:
        """Lens and scaler together, at output resolution."""
        if self.scaler is None:
            return self.degradation.taps
        scale, lens = self.degradation.scale, self.degradation.blur
        taps = self.scaler.kernel(abs(np.arange(7 * scale) - (7 * scale - 1) / 2) / scale)
        if lens:
            taps = np.convolve(taps, cv2.getGaussianKernel(2 * math.ceil(3 * lens) + 1, lens).ravel())
        return np.trim_zeros(taps / taps.sum()).astype(np.float32)

    @property
    def width(self) -> float:
        """That of the Gaussian camera which is nearest, before any filter on the LR frame."""
        if self.scaler is None:
            return self.degradation.width
        return math.hypot(self.scaler.width * self.degradation.scale, self.degradation.blur)

    @property
    def response(self) -> Image:
        return taps_response(self.taps, self.degradation.scale) * self._unsharp_response

    @property
    def _unsharp_response(self) -> Image:
        return 1 + self.unsharp[0] * (1 - gaussian_response(self.unsharp[1]))

    def summary(self, noise: Noise) -> Image:
        """What the estimator should say of a frame that shows `noise`."""
        return np.array(
            summarize(self.width / self.degradation.scale, noise, coordinates_of(self.response)), np.float32
        )

    def shoot(self, rng: np.random.Generator, truth: Image) -> Image:
        return compress(
            self._develop(self._expose(rng, self._sample(truth))), self.quality, rng.random() < 0.6
        )

    def film(self, rng: np.random.Generator, truths: Sequence[Image]) -> tuple[list[VideoFrame], Noise]:
        """The frames as they are delivered, and the noise and compression that the last one shows."""
        gain = 1 / noise_gain(tuple(coordinates_of(self._unsharp_response)))
        noise = self.noise.scaled(gain)
        if self.encoder is None:
            return [VideoFrame.of(self.shoot(rng, truth)) for truth in truths], noise
        sampled: dict[int, Image] = {}
        for truth in truths:
            if id(truth) not in sampled:
                sampled[id(truth)] = self._sample(truth)
        images = [self._develop(self._expose(rng, sampled[id(truth)].copy())) for truth in truths]
        frames = list(self.encoder.transcode(images))
        clean, sent, decoded = map(
            _grey, (self._develop(sampled[id(truths[-1])]), images[-1], main_plane(frames[-1]))
        )
        # An encoder drops part of the noise, and the rest of its damage is told as that of an equal JPEG.
        left = min(cv2.norm(decoded, clean) / max(cv2.norm(sent, clean), 1e-3), 1)
        damages = np.maximum.accumulate(
            [cv2.norm(compress(sent, quality), sent) for quality in _JPEG_QUALITIES]
        )
        compression = np.interp(cv2.norm(decoded, sent), damages, list(map(_compression, _JPEG_QUALITIES)))
        chroma = {
            "chroma": noise.chroma * left * 0.4,
            "chroma_grain": max(noise.chroma_grain, 0.8) * (noise.chroma > 0),
        }
        return frames, replace(noise, luma=noise.luma * left, compression=float(compression), **chroma)

    def _sample(self, truth: Image) -> Image:
        scale = self.degradation.scale
        blurred = cv2.sepFilter2D(truth, cv2.CV_32F, self.taps, self.taps, borderType=cv2.BORDER_REFLECT)
        return blurred[scale // 2 :: scale, scale // 2 :: scale].copy()

    def _expose(self, rng: np.random.Generator, low: Image) -> Image:
        noise = self.noise
        if noise.grain:
            grain = noise.luma * _grain(rng, low.shape[:2], noise.grain)
            if low.ndim == 3:
                chroma = (noise.chroma * _grain(rng, low.shape[:2], noise.chroma_grain) for _ in range(2))
                grain = cv2.transform(np.dstack([grain, *chroma]), _TO_BGR)
            # Real noise also varies with the light, and with the camera's own denoising.
            patches = cv2.resize(rng.normal(1, 0.25, (4, 4)).astype(np.float32), low.shape[1::-1])
            grain *= patches if low.ndim == 2 else patches[..., None]
            light = np.maximum(low, 0) + 30
            low += grain * (light / light.mean()) ** np.float32(rng.uniform(-0.4, 0.4))
        elif noise.luma:
            low += noise.per_channel(low.ndim == 3) * rng.standard_normal(low.shape, np.float32)
        return low

    def _develop(self, low: Image) -> Image:
        amount, radius = self.unsharp
        return quantize(low + amount * (low - cv2.GaussianBlur(low, (0, 0), radius)) if amount else low)


def compress(image: Image, quality: int | None, full_colour: bool = False) -> Image:
    if quality is None:
        return image
    return decode(encode(VideoFrame.of(image), "jpeg", Jpeg(quality, full_colour))).to_image()


def _compression(quality: int) -> float:
    return math.sqrt(50 / quality if quality < 50 else 2 - quality / 50)


def _grey(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _grain(rng: np.random.Generator, shape: tuple[int, ...], width: float) -> Image:
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), width)
    return noise / noise.std()
