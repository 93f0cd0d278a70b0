"""What a super-resolution method is given and must do, and the table of methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Flow
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.device import CPU
from upsight_sink.sr.runtime.workers import Workers
from upsight_sink.sr.snapshot import Snapshot

# Imported on demand, so that a method costs nothing until it is chosen.
METHODS = {
    "live": "upsight_sink.sr.neural.method:live",
    "best": "upsight_sink.sr.neural.method:best",
    "paper": "upsight_sink.sr.paper.method:Paper",
    "bicubic": "upsight_sink.sr.bicubic:Bicubic",
}

Guidance = Literal["single", "snapshot", "matched", "depth"]
"""Nothing else was used; the camera's snapshot was; or a reference, placed from the images or by depth."""


@dataclass(frozen=True)
class Estimate:
    """What a frame tells of its camera."""

    blur: float
    noise: Noise
    sharpening: tuple[float, ...] = ()
    """What the camera does besides that Gaussian blur, in the terms of the method that found it."""
    uncertainty: tuple[float, ...] = ()
    """How far to trust all this, in those terms too."""


@dataclass(frozen=True)
class Observation:
    """One checked frame, of 8 or 16 bits, and all that is known about it."""

    low: VideoFrame
    level: float
    """What counts as one grey level in `low`: 255 of them are white. `noise` is in these."""
    degradation: Degradation
    noise: Noise
    references: tuple[Reference, ...] = ()
    sharpening: tuple[float, ...] = ()
    uncertainty: tuple[float, ...] = ()
    snapshot: Snapshot | None = None
    """A new one. Its frame is of the output's size and kind."""


class Method(ABC):
    """One camera's restorer. It may remember the frames that it has seen."""

    guidance: Guidance = "single"
    """What the last frame got."""

    def __init__(self, scale: int, workers: Workers, device: str = CPU) -> None:
        self.scale, self.workers, self.device = scale, workers, device

    @abstractmethod
    def restore(self, observation: Observation) -> VideoFrame:
        """Return a frame of the same kind as `observation.low`, `scale` times as large."""

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        """The camera's blur and noise, for when the user has not given them."""
        return Estimate(self.scale / 2, Noise())

    def refine(self, observation: Observation) -> Observation:
        """Its blur and sharpening were estimated from the LR frame alone. References may tell more."""
        return observation

    def reset(self) -> None:  # noqa: B027
        """The next frame has nothing to do with the earlier ones."""

    def reference_use(self) -> Image | None:
        return None

    def reference_flow(self) -> Flow | None:
        return None


def most_blur(method: str, scale: int) -> float:
    """In output pixels. The networks have seen no more; the papers' bound only keeps the taps finite."""
    return 100.0 if method == "paper" else round(0.9 * scale, 1)


def create_method(name: str, scale: int, workers: Workers, device: str) -> Method:
    module, _, factory = METHODS[name].partition(":")
    method: Method = getattr(import_module(module), factory)(scale, workers, device)
    return method
