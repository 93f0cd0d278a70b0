"""From images of any kind to the planes that the two algorithms work on, and back."""

import cv2
import numpy as np

from upsight_common.images import Image, quantize
from upsight_sink.sr.method import Method, Shot
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.paper.fidelity import Fidelity
from upsight_sink.sr.paper.jpisr import denoise, jpisr
from upsight_sink.sr.paper.noise_level import noise_level
from upsight_sink.sr.paper.zhou import zhou


class Paper(Method):
    """Zhou's method where there is a reference, and Yue's where there is none. Each frame stands alone."""

    def estimate(self, low: Image, level: float) -> tuple[float, Noise]:
        """Neither paper estimates the blur, so it is taken to be half the scale."""
        luma = noise_level(_planes(low, level)[0])
        return self.scale / 2, Noise(luma=luma, chroma=luma)

    def restore(self, shot: Shot) -> Image:
        luma, *chroma = _planes(shot.low, shot.level)
        noise, high = shot.noise.luma, None
        if shot.references:
            views = [(view, _planes(view.image, _level(view.image, shot))[0]) for view in shot.references]
            high = zhou(luma, shot.degradation, noise, views, self.workers)
        if high is None:
            high, self.guidance = jpisr(luma, shot.degradation, noise, self.workers), "single"
        else:
            self.guidance = "depth" if any(view.has_geometry for view in shot.references) else "matched"
        if chroma:
            fidelity = Fidelity(shot.degradation, luma.shape)
            chroma = self.workers.map(
                lambda plane: fidelity.interpolate(denoise(plane, noise, self.workers), noise), chroma
            )
            high = cv2.cvtColor(cv2.merge([high, *chroma]), cv2.COLOR_YCrCb2BGR)
        high *= shot.level
        return quantize(high, shot.low.dtype)


def _level(reference: Image, shot: Shot) -> float:
    """One grey level of a reference: the LR frame's, where the two are of a kind."""
    return shot.level if reference.dtype == shot.low.dtype else max(int(reference.max()) / 255, 1)


def _planes(picture: Image, level: float) -> list[Image]:
    """Luma, then any chroma."""
    scaled = np.divide(picture, level, dtype=np.float32, order="C")
    return [scaled] if picture.ndim == 2 else list(cv2.split(cv2.cvtColor(scaled, cv2.COLOR_BGR2YCrCb)))
