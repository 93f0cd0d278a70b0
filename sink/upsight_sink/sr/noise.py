"""What spoils a frame besides its blur."""

import math
from dataclasses import dataclass, replace

MOST_NOISE = 40.0
"""In 8-bit grey levels: the networks have seen no more."""

# White noise of 1 in each of B, G and R, as it shows in BT.601 luma and (on average) chroma.
_LUMA_SHARE = math.hypot(0.299, 0.587, 0.114)
_CHROMA_SHARE = 0.64


@dataclass(frozen=True)
class Noise:
    luma: float = 0.0
    """Standard deviation in 8-bit grey levels."""
    grain: float = 0.0
    """How far the noise is smeared over its neighbours, as a Gaussian's width in pixels. 0 is white."""
    chroma: float = 0.0
    chroma_grain: float = 0.0
    compression: float = 0.0
    """0 for none; otherwise the root of the factor on JPEG's standard table: 1 at quality 50, 0.45 at 90.

    For a video codec, it is that of the JPEG which wants as much smoothing.
    """
    coding_error: float = 0.0
    """For a video codec, the `compression` of the JPEG that has as much error, which is more."""
    qp: int | None = None
    """The finest of H.264's recent quantisers, where the decoder tells them."""

    @classmethod
    def white(cls, per_channel: float, colour: bool) -> "Noise":
        if colour:
            return cls(luma=per_channel * _LUMA_SHARE, chroma=per_channel * _CHROMA_SHARE)
        return cls(luma=per_channel)

    def per_channel(self, colour: bool) -> float:
        return self.luma / _LUMA_SHARE if colour else self.luma

    def scaled(self, factor: float) -> "Noise":
        return replace(self, luma=self.luma * factor, chroma=self.chroma * factor)

    def halved(self) -> "Noise":
        """Roughly what is left in the means of 2x2 blocks."""

        def left(level: float, grain: float) -> tuple[float, float]:
            return level * min(0.5 + 0.6 * grain, 1), max(grain / 2 - 0.2, 0)

        return Noise(*left(self.luma, self.grain), *left(self.chroma, self.chroma_grain), self.compression)

    @property
    def as_white(self) -> float:
        """The white noise that a linear filter should expect in luma."""
        return math.hypot(self.luma * (1 + self.grain), 5 * self.compression)

    @property
    def chroma_as_white(self) -> float:
        return math.hypot(self.chroma * (1 + self.chroma_grain), 8 * self.compression)
