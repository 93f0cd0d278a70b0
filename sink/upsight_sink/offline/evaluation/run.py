"""Running every method on every scene."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import cv2

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.images import Image
from upsight_sink.offline.evaluation.protocol import Link, Protocol, Trial
from upsight_sink.offline.evaluation.scenes import Scene
from upsight_sink.offline.evaluation.sheet import Crops, cut_crops
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.device import CPU

Restorer = Callable[[Image, Reference | None], Image]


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
        known = (None, None) if protocol.blind else (protocol.blur, protocol.noise)
        self._enhancers = {
            method: Enhancer(protocol.scale, method, *known, device=device) for method in methods
        }
        self._restorers: dict[str, Restorer] = {
            method: each.enhance for method, each in self._enhancers.items()
        }
        if protocol.blur is None:
            self._restorers = {"lanczos": self._lanczos} | self._restorers

    def warm_up(self) -> None:
        """So that no time includes compiling."""
        for enhancer in self._enhancers.values():
            enhancer.warm_up()

    def run(self, scene: Scene, most_frames: int) -> Result:
        for enhancer in self._enhancers.values():
            enhancer.reset()
        scores: dict[str, list[Score]] = {method: [] for method in self._restorers}
        restored: dict[str, Image] = {}
        frames, crf = 0, self._protocol.crf
        link = Link(crf) if crf is not None and scene.is_video else None
        for frames, (image, reference) in enumerate(scene.frames(most_frames), 1):
            with naming(scene.path):
                trial = self._protocol.degrade(image, reference, frames - 1)
                trial = link.carry(trial) if link else trial
                for method, restorer in self._restorers.items():
                    restored[method], score = self._restore(restorer, trial)
                    scores[method].append(score)
        if not frames:
            raise InputError(f"{scene.path} has no frames")
        assert enhancer.report is not None
        means = {method: Score.mean(series) for method, series in scores.items()}
        crops = cut_crops(trial, restored, self._protocol.degradation)
        return Result(scene, frames, enhancer.report.guidance, means, crops)

    def _lanczos(self, low: Image, reference: Reference | None) -> Image:
        """What a good player shows."""
        scale = self._protocol.scale
        return cv2.resize(low, None, fx=scale, fy=scale, interpolation=cv2.INTER_LANCZOS4)

    def _restore(self, restorer: Restorer, trial: Trial) -> tuple[Image, Score]:
        start = time.perf_counter()
        restored = restorer(trial.low, trial.reference)
        milliseconds = 1000 * (time.perf_counter() - start)
        return restored, Score(*self._protocol.score(restored, trial.truth), milliseconds)
