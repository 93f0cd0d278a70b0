"""Running every method on every scene."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.images import Image
from upsight_sink.offline.evaluation.protocol import Protocol, Trial
from upsight_sink.offline.evaluation.scenes import Scene
from upsight_sink.offline.evaluation.sheet import Crops, cut_crops
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.runtime.device import CPU


@dataclass(frozen=True)
class Score:
    psnr: float
    ssim: float
    milliseconds: float
    """Wall-clock time for one frame."""

    @staticmethod
    def mean(scores: Sequence["Score"]) -> "Score":
        return Score(*(fmean(column) for column in zip(*(vars(s).values() for s in scores), strict=True)))


@dataclass(frozen=True)
class Result:
    scene: Scene
    frames: int
    guidance: str
    scores: dict[str, Score]
    """By method: the mean over the frames."""
    crops: Crops
    """Of the last frame."""


class Evaluator:
    def __init__(self, protocol: Protocol, methods: Sequence[str], device: str = CPU) -> None:
        self._protocol = protocol
        told = (None, None) if protocol.blind else (protocol.blur, protocol.noise)
        self._enhancers = {
            method: Enhancer(protocol.scale, method, *told, device=device) for method in methods
        }

    def warm_up(self) -> None:
        """So that no time includes compiling."""
        for enhancer in self._enhancers.values():
            enhancer.warm_up()

    def run(self, scene: Scene, most_frames: int) -> Result:
        for enhancer in self._enhancers.values():
            enhancer.reset()
        scores: dict[str, list[Score]] = {method: [] for method in self._enhancers}
        restored: dict[str, Image] = {}
        frames = 0
        for frames, (picture, reference) in enumerate(scene.frames(most_frames), 1):
            with naming(scene.path):
                trial = self._protocol.degrade(picture, reference, frames - 1)
                for method, enhancer in self._enhancers.items():
                    restored[method], score = self._restore(enhancer, trial)
                    scores[method].append(score)
        if not frames:
            raise InputError(f"{scene.path} has no frames")
        assert enhancer.report is not None
        means = {method: Score.mean(series) for method, series in scores.items()}
        crops = cut_crops(trial, restored, self._protocol.degradation)
        return Result(scene, frames, enhancer.report.guidance, means, crops)

    def _restore(self, enhancer: Enhancer, trial: Trial) -> tuple[Image, Score]:
        start = time.perf_counter()
        restored = enhancer.enhance(trial.low, trial.reference)
        milliseconds = 1000 * (time.perf_counter() - start)
        return restored, Score(*self._protocol.score(restored, trial.truth), milliseconds)
