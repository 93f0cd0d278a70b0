"""From one reference to its candidates, by the best way that works for this frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow.kernels import with_border
from upsight_sink.sr.neural.planes import Scratch, size_of
from upsight_sink.sr.neural.preset import Preset
from upsight_sink.sr.neural.reference.matching import Match, Matcher
from upsight_sink.sr.neural.reference.registration import Registration, rescale
from upsight_sink.sr.neural.reference.transfer import Candidate, agreement, create_candidate
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers


@dataclass(frozen=True)
class AlignedReference:
    candidates: tuple[Candidate, Candidate]
    agreement: float
    by_depth: bool
    flow: Flow | None
    """The steady one, unless the reference had to be turned or moved first."""


class ReferenceAligner:
    def __init__(self, preset: Preset, workers: Workers, realign: bool = True) -> None:
        self._thresholds, self._workers, self._scratch = preset.thresholds, workers, Scratch()
        self._matcher, self._registration = (
            Matcher(workers, preset.thorough_matching),
            Registration(wait=0 if realign else math.inf),
        )

    def reset(self) -> None:
        self._matcher.reset()
        self._registration = Registration()

    def align(
        self, luma: Planes, reference: Reference, degradation: Degradation, noise: float, taps: Array
    ) -> AlignedReference:
        """`luma` is the LR frame's plane, with `noise` left in it; `taps` are those of its upscaler."""

        def assess(match: Match, way: str, is_in_place: bool) -> AlignedReference:
            def candidate(name: str) -> Candidate:
                flow = match.steady if name == "steady" else match.fitted
                return create_candidate(
                    f"{way} {name}", match.reference, flow, degradation, taps, self._scratch, self._workers
                )

            steady, fitted = self._workers.map(candidate, ("steady", "fitted"))
            return AlignedReference(
                (steady, fitted),
                agreement(luma, fitted.degraded, float(noise)),
                way == "depth",
                match.steady if is_in_place else None,
            )

        grey, size, tried = _grey_bytes(reference.pixels), size_of(luma), []
        if reference.has_geometry:
            pixels, flow = grey, reference.flow(size, degradation.scale)
            if reference.cameras:
                pixels, flow = rescale(pixels, flow, degradation.scale)
            if match := self._matcher.from_geometry(luma, with_border(pixels), flow, degradation, noise):
                tried.append(assess(match, "depth", pixels is grey))
                if tried[0].agreement >= self._thresholds.good:
                    return tried[0]

        def search(way: str, pixels: Image) -> AlignedReference:
            return assess(
                self._matcher.from_images(luma, with_border(pixels), degradation, noise),
                way,
                way == "search" and self._registration.transform is None,
            )

        found = search("search", self._registration.apply(grey, size, degradation.scale))
        if found.agreement < self._thresholds.good and (
            other := self._registration.refit(luma, grey, degradation.scale)
        ):
            again = search("second search", other.apply(grey, size, degradation.scale))
            if again.agreement > found.agreement:
                self._registration, found = other, again
        margin = self._thresholds.depth_margin
        return max(
            [*tried, found], key=lambda aligned: aligned.agreement * (margin if aligned.by_depth else 1)
        )


def _grey_bytes(image: Image) -> Image:
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    # Exposure is matched later, so a 16-bit image may use all eight bits however dark it is.
    return grey if grey.dtype == np.uint8 else cv2.convertScaleAbs(grey, alpha=255 / max(int(grey.max()), 1))
