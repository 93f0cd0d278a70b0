"""From images of any kind to the planes that the two algorithms work on, and back."""

import cv2
import numpy as np

from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.formats import crop
from upsight_sink.sr.method import Estimate, Method, Observation
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.paper.fidelity import Fidelity
from upsight_sink.sr.paper.jpisr import denoise, jpisr
from upsight_sink.sr.paper.noise_level import noise_level
from upsight_sink.sr.paper.zhou import zhou

_NOISE_SIDE = 2048


class Paper(Method):
    """Zhou's method where there is a reference, and Yue's where there is none. Each frame stands alone."""

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        """Neither paper estimates the blur, so it is taken to be half the scale."""
        if self.scale == 1:
            return super().estimate(low, level)
        luma = noise_level(_planes(_middle(low).to_image(), level)[0])
        return Estimate(self.scale / 2, Noise(luma=luma, chroma=luma))

    def restore(self, observation: Observation) -> VideoFrame:
        if self.scale == 1:
            return observation.low
        low, layout = observation.low.to_image(), observation.low.layout
        luma, *chroma = _planes(low, observation.level)
        noise, high = observation.noise.luma, None
        if observation.references:
            views = [
                (view, _planes(view.pixels, _level(view.pixels, observation))[0])
                for view in observation.references
            ]
            high = zhou(luma, observation.degradation, noise, views, self.workers)
        if high is None:
            high, self.guidance = jpisr(luma, observation.degradation, noise, self.workers), "single"
        else:
            self.guidance = (
                "depth" if any(view.has_geometry for view in observation.references) else "matched"
            )
        if chroma:
            fidelity = Fidelity(observation.degradation, luma.shape)
            chroma = self.workers.map(
                lambda plane: fidelity.interpolate(denoise(plane, noise, self.workers), noise), chroma
            )
            high = cv2.cvtColor(cv2.merge([high, *chroma]), cv2.COLOR_YCrCb2BGR)
        high *= observation.level
        frame = VideoFrame.of(quantize(high, low.dtype), layout.aspect)
        return frame.to_planar(layout.colour) if layout.format == "yuv420p" else frame


def _middle(low: VideoFrame) -> VideoFrame:
    """Enough of a large image to read its noise from."""
    width, height = low.layout.size
    return crop(
        low,
        max(height - _NOISE_SIDE, 0) // 4 * 2,
        max(width - _NOISE_SIDE, 0) // 4 * 2,
        _NOISE_SIDE,
        _NOISE_SIDE,
    )


def _level(reference: Image, observation: Observation) -> float:
    """One grey level of a reference: the LR frame's, where the two are of a kind."""
    is_alike = reference.dtype == observation.low.planes[0].dtype
    return observation.level if is_alike else max(int(reference.max()) / 255, 1)


def _planes(image: Image, level: float) -> list[Image]:
    """Luma, then any chroma."""
    scaled = np.divide(image, level, dtype=np.float32, order="C")
    return [scaled] if image.ndim == 2 else list(cv2.split(cv2.cvtColor(scaled, cv2.COLOR_BGR2YCrCb)))
