"""From one reference to its candidates, by the best way that works for this frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from upsight_common.degradation import Degradation
from upsight_common.images import Image
from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.formats import as_frame, has_colour, ranges
from upsight_sink.sr.neural.flow.kernels import SearchImage, with_border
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
    match: Match
    reference: Reference
    resample: Callable[[Image], Image]
    """From a plane of the reference to the grid on which it was matched."""

    def chroma(self, is_halved: bool) -> list[SearchImage]:
        """Both of the reference's, on that grid or on its 4:2:0 one. They keep their offset."""
        frame, luma = as_frame(self.reference.image, "the reference"), self.match.reference
        if not has_colour(frame):
            return []
        if frame.layout.format == "yuv420p":
            width, height = frame.layout.size
            doubled = (
                cv2.resize(p, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for p in frame.planes[1:]
            )
            planes = [plane[:height, :width] for plane in doubled]
        else:
            planes = list(cv2.split(cv2.cvtColor(_as_bytes(frame.planes[0]), cv2.COLOR_BGR2YCrCb))[:0:-1])
        planes = list(map(self.resample, planes))
        if is_halved:
            planes = [cv2.resize(p, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for p in planes]
        gain = luma.gain / ranges(frame.layout)[-1].span
        return [luma._replace(pixels=with_border(plane), gain=gain) for plane in planes]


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

        def assess(
            match: Match, way: str, is_in_place: bool, resample: Callable[[Image], Image]
        ) -> AlignedReference:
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
                match,
                reference,
                resample,
            )

        grey, size, tried = _grey_bytes(reference.pixels), size_of(luma), []
        if reference.has_geometry:
            given = reference.flow(size, degradation.scale)

            def rescaled(plane: Image) -> tuple[Image, Flow]:
                return rescale(plane, given, degradation.scale) if reference.cameras else (plane, given)

            pixels, flow = rescaled(grey)
            if match := self._matcher.from_geometry(luma, with_border(pixels), flow, degradation, noise):
                tried.append(assess(match, "depth", pixels is grey, lambda plane: rescaled(plane)[0]))
                if tried[0].agreement >= self._thresholds.good:
                    return tried[0]

        def search(way: str, registration: Registration) -> AlignedReference:
            resample = partial(registration.apply, low_size=size, scale=degradation.scale)
            return assess(
                self._matcher.from_images(luma, with_border(resample(grey)), degradation, noise),
                way,
                way == "search" and self._registration.transform is None,
                resample,
            )

        found = search("search", self._registration)
        if found.agreement < self._thresholds.good and (
            other := self._registration.refit(luma, grey, degradation.scale)
        ):
            again = search("second search", other)
            if again.agreement > found.agreement:
                self._registration, found = other, again
        margin = self._thresholds.depth_margin
        return max(
            [*tried, found], key=lambda aligned: aligned.agreement * (margin if aligned.by_depth else 1)
        )


def _grey_bytes(image: Image) -> Image:
    return _as_bytes(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def _as_bytes(image: Image) -> Image:
    # Exposure is matched later, so a 16-bit image may use all eight bits however dark it is.
    return (
        image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=255 / max(int(image.max()), 1))
    )
