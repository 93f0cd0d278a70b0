"""Scale 1: a noisy frame is restored at scale 2 and sampled again. A compressed one is deblocked.

Any other passes as it is.
"""

from dataclasses import replace

from upsight_common.degradation import Degradation
from upsight_common.images import grey_level
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Planes
from upsight_sink.sr.method import Estimate, Method, Observation
from upsight_sink.sr.neural import colour
from upsight_sink.sr.neural.deblocking import Deblocking
from upsight_sink.sr.neural.degradation.sharpening import nearest_gaussian
from upsight_sink.sr.neural.linear import sample
from upsight_sink.sr.neural.pipeline import Neural
from upsight_sink.sr.neural.planes import Scratch, parts, size_of
from upsight_sink.sr.neural.preset import Preset
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.windows import Window
from upsight_sink.sr.runtime.workers import Workers

# In grey levels of luma. Fine texture is read as up to this much noise. The gap keeps it from flickering.
_START, _STOP = 4.5, 3.6
# With a finer codec, deblocking has next to nothing to gain. The estimate of `coding_error` takes fine detail
# for damage, so without a quantiser only gross damage counts.
_LEAST_QP, _LEAST_CODING_ERROR, _ONCE_BEGUN = 22, 0.75, 0.9


class Cleaning(Method):
    def __init__(self, preset: Preset, workers: Workers, device: str) -> None:
        super().__init__(1, workers, device)
        self._doubling, self._scratch = Neural(preset, 2, workers, device), Scratch()
        self.reset()

    def estimate(self, low: VideoFrame, level: float) -> Estimate:
        """The camera's sharpening is part of what it saw, and stays."""
        found = self._doubling.estimate(low, level)
        return Estimate(nearest_gaussian(Degradation(2, found.blur), found.sharpening).blur / 2, found.noise)

    def reset(self) -> None:
        self._doubling.reset()
        self._is_cleaning = False
        self._deblocking: Deblocking | None = None

    def restore(self, observation: Observation) -> VideoFrame:
        low, level = observation.low, observation.level
        noise = observation.noise
        self._is_cleaning = noise.luma * level / grey_level(low.planes[0]) >= (
            _STOP if self._is_cleaning else _START
        )
        if not self._is_cleaning:
            self._doubling.skip()
            damage = noise.coding_error / _LEAST_CODING_ERROR if noise.qp is None else noise.qp / _LEAST_QP
            if damage < (_ONCE_BEGUN if self._deblocking else 1):
                self._deblocking = None
                return low
            self._deblocking = self._deblocking or Deblocking(self.workers, self.device)
            return self._deblocking.restore(observation)
        self._deblocking = None
        degradation = Degradation(2, 2 * observation.degradation.blur)
        luma, chroma = self._doubling.phases(
            replace(observation, degradation=degradation, references=(), snapshot=None)
        )
        if chroma is not None:
            chroma = self._sampled(chroma, degradation.halved() if len(low.planes) > 1 else degradation)
        canvas, whole = colour.Canvas(low, 1), Window(0, observation, Region.whole(size_of(luma)))
        canvas.write(self._sampled(luma, degradation), chroma, whole, self.workers)
        return canvas.frame(low)

    def _sampled(self, phases: Planes, degradation: Degradation) -> Planes:
        count = len(phases) // 4
        planes = self._scratch.planes(f"{count} sampled", count, size_of(phases))
        for own, plane in zip(parts(phases, count), parts(planes, count), strict=True):
            sample(own, degradation, plane, self.workers)
        return planes
