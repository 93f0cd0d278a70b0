"""Simulated cameras: blur, sensor noise with grain, and JPEG."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_common.media.stills import Jpeg, decode, encode
from upsight_sink.sr.noise import Noise

_TO_BGR = np.array([[1, 1.772, 0], [1, -0.344, -0.714], [1, 0, 1.402]], np.float32)


@dataclass(frozen=True)
class Camera:
    degradation: Degradation
    noise: Noise
    quality: int | None = None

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
        """The share `clean` of cameras has no noise; of the others, `grainy` smear it. `jpeg` compress."""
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
        compression = math.sqrt(50 / quality if quality < 50 else 2 - quality / 50) if quality else 0.0
        return cls(
            Degradation(scale, share * scale), Noise(luma, grain, chroma, chroma_grain, compression), quality
        )

    def shoot(self, rng: np.random.Generator, truth: Image) -> Image:
        low, noise = self.degradation.sample(truth), self.noise
        if noise.grain:
            grain = noise.luma * _grain(rng, low.shape[:2], noise.grain)
            if low.ndim == 3:
                chroma = (noise.chroma * _grain(rng, low.shape[:2], noise.chroma_grain) for _ in range(2))
                grain = cv2.transform(np.dstack([grain, *chroma]), _TO_BGR)
            # Real noise also varies with the light, and with the camera's own denoising.
            patches = cv2.resize(rng.normal(1, 0.25, (4, 4)).astype(np.float32), low.shape[1::-1])
            grain *= patches if low.ndim == 2 else patches[..., None]
            low += grain * ((low + 30) / (low.mean() + 30)) ** np.float32(rng.uniform(-0.4, 0.4))
        elif noise.luma:
            low += noise.per_channel(low.ndim == 3) * rng.standard_normal(low.shape, np.float32)
        return compress(quantize(low), self.quality, full_colour=rng.random() < 0.6)


def compress(picture: Image, quality: int | None, full_colour: bool = False) -> Image:
    if quality is None:
        return picture
    return decode(encode(VideoFrame.of(picture), "jpeg", Jpeg(quality, full_colour))).to_image()


def _grain(rng: np.random.Generator, shape: tuple[int, ...], width: float) -> Image:
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), width)
    return noise / noise.std()
