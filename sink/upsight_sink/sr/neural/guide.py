"""From one reference to its candidates, by the best way that works for this frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.neural.alignment import Aligner, rescale
from upsight_sink.sr.neural.flow import with_border
from upsight_sink.sr.neural.matching import Match, Matcher
from upsight_sink.sr.neural.planes import Scratch, size_of
from upsight_sink.sr.neural.transfer import Candidate, agreement, create_candidate
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers

# Shares of the frame's texture. An unrelated reference explains about 1%, a good one half or more.
_RELATED, _GOOD = 0.08, 0.25


@dataclass(frozen=True)
class Advice:
    candidates: tuple[Candidate, Candidate]
    agreement: float
    by_depth: bool

    @property
    def is_related(self) -> bool:
        return self.agreement >= _RELATED


class Guide:
    def __init__(self, workers: Workers, thorough: bool, realign: bool = True) -> None:
        self._workers, self._scratch = workers, Scratch()
        self._matcher, self._aligner = Matcher(workers, thorough), Aligner(wait=0 if realign else math.inf)
        self.flow: Image | None = None
        """The last steady one, unless the reference was unrelated, or had to be turned or moved first."""

    def reset(self) -> None:
        self._matcher.reset()
        self._aligner = Aligner()

    def consult(
        self, luma: Image, reference: Reference, degradation: Degradation, noise: float, taps: Image
    ) -> Advice:
        """`luma` is the LR frame's plane, with `noise` left in it; `taps` are those of its upscaler."""

        def judge(match: Match, way: str, is_in_place: bool) -> Advice:
            def candidate(name: str) -> Candidate:
                flow = match.steady if name == "steady" else match.fitted
                return create_candidate(
                    f"{way} {name}", match.reference, flow, degradation, taps, self._scratch, self._workers
                )

            steady, fitted = self._workers.map(candidate, ("steady", "fitted"))
            advice = Advice((steady, fitted), agreement(luma, fitted.seen, float(noise)), way == "depth")
            self.flow = match.steady if is_in_place and advice.is_related else None
            return advice

        grey, size, tried = _grey_bytes(reference.pixels), size_of(luma), []
        if reference.has_geometry:
            sharp, flow = grey, reference.flow(size, degradation.scale)
            if reference.cameras:
                sharp, flow = rescale(sharp, flow, degradation.scale)
            if match := self._matcher.from_geometry(luma, with_border(sharp), flow, degradation, noise):
                tried.append(judge(match, "depth", sharp is grey))
                if tried[0].agreement >= _GOOD:
                    return tried[0]

        def search(way: str, sharp: Image) -> Advice:
            match = self._matcher.from_pictures(luma, with_border(sharp), degradation, noise)
            return judge(match, way, way == "search" and self._aligner.transform is None)

        found = search("search", self._aligner.apply(grey, size, degradation.scale))
        if found.agreement < _GOOD and (other := self._aligner.reconsider(luma, grey, degradation.scale)):
            again = search("second search", other.apply(grey, size, degradation.scale))
            if again.agreement > found.agreement:
                self._aligner, found = other, again
        # Depth is the safer guide, so the images must do clearly better to overrule it.
        return max([*tried, found], key=lambda advice: advice.agreement * (1.5 if advice.by_depth else 1))


def _grey_bytes(picture: Image) -> Image:
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    # Capture is matched later, so a 16-bit image may use all eight bits however dark it is.
    return grey if grey.dtype == np.uint8 else cv2.convertScaleAbs(grey, alpha=255 / max(int(grey.max()), 1))
