"""Enhancing footage, frame by frame."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from upsight_common.degradation import implied_scale
from upsight_common.errors import InputError
from upsight_common.frames import Treatment
from upsight_common.image_files.file_image import FileImage
from upsight_common.images import Image
from upsight_sink.offline.footage import Footage
from upsight_sink.offline.outputs import is_video, open_output
from upsight_sink.offline.references import ReferenceFootage
from upsight_sink.offline.runner import Runner
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.cuts import CutDetector
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers

log = logging.getLogger(__name__)

DEFAULT_RATE = 30.0


@dataclass(frozen=True)
class JobSettings:
    scale: int | None
    method: str
    blur: float | None
    noise: float | None
    device: str
    separate: bool
    """Whether each image stands alone, and is not the next frame of one camera."""


@dataclass(frozen=True)
class _Loaded:
    name: str
    time: Fraction
    image: FileImage
    scale: int
    references: list[Reference]


@dataclass(frozen=True)
class _Enhanced:
    name: str
    time: Fraction
    image: FileImage
    report: Treatment


@dataclass
class Job:
    footage: Footage
    output: Path
    settings: JobSettings
    references: Sequence[ReferenceFootage]
    other_inputs: Sequence[Path]
    rate: float | None
    """Of footage that has no times."""
    report: Treatment | None = None
    """Of the last frame."""
    unreadable: int = 0

    @property
    def count(self) -> int | None:
        return self.footage.count

    def run(self, runner: Runner) -> Iterator[str]:
        """Yield each frame's name once it is enhanced. The output is complete when the iteration ends."""
        inputs = [
            *self.footage.files,
            *self.other_inputs,
            *(f for each in self.references for f in each.files),
        ]
        cuts = CutDetector()
        results = runner.run(
            partial(_Step, self.settings),
            self._load(),
            lambda frame: self.settings.separate or cuts.is_cut(frame.image.frame.planes[0]),
        )
        video = self.footage.video
        if video and not (video.has_times or self.rate) and is_video(self.output):
            log.warning(
                "%s has no times: taking %g frames a second, or --rate", self.footage.path, video.rate
            )
        with (
            open_output(self.output, self.footage, inputs, self.rate or DEFAULT_RATE) as write,
            closing(results),
        ):
            for frame in results:
                write(frame.name, frame.time, frame.image)
                self.report = frame.report
                yield frame.name
        damage = [footage.damage for footage in (self.footage, *(each.footage for each in self.references))]
        damage += [f"{self.unreadable} of {self.count} images could not be read"] * bool(self.unreadable)
        if any(damage):
            raise InputError(
                f"{'; '.join(filter(None, damage))}. {self.output} has all that could be decoded"
            )

    def _load(self) -> Iterator[_Loaded]:
        period = 1 / Fraction(self.rate or DEFAULT_RATE).limit_denominator(1001)
        for number, entry in enumerate(self.footage.frames):
            loaders = [each.advance() for each in self.references]
            try:
                image = entry.load().with_edges_extended()
            except InputError as error:
                # One damaged image should not cost the rest of a folder.
                if self.unreadable + 1 == len(self.footage.files):
                    raise
                log.error("%s", error)
                self.unreadable += 1
                continue
            low, views = image.frame, [load() for load in loaders]
            scale = self.settings.scale or (_scale_between(low.planes[0], views[0].pixels) if views else 2)
            checked = [
                each.checked(view, low, scale) for each, view in zip(self.references, views, strict=True)
            ]
            yield _Loaded(
                entry.name, number * period if entry.time is None else entry.time, image, scale, checked
            )


class _Step:
    def __init__(self, settings: JobSettings, workers: Workers) -> None:
        self._settings, self._workers = settings, workers
        self._enhancer: Enhancer | None = None

    def __call__(self, frame: _Loaded) -> _Enhanced:
        settings, image = self._settings, frame.image
        if self._enhancer is None or self._enhancer.scale != frame.scale or settings.separate:
            self._enhancer = Enhancer(
                frame.scale,
                settings.method,
                settings.blur,
                settings.noise,
                device=settings.device,
                workers=self._workers,
            )
        result = self._enhancer.restore(image.frame, frame.references)
        alpha = None if image.alpha is None else bicubic(image.alpha, frame.scale)
        return _Enhanced(
            frame.name, frame.time, replace(image, frame=result.frame, alpha=alpha), result.report
        )


def _scale_between(low: Image, reference: Image) -> int:
    if reference.shape[1] <= low.shape[1]:
        raise InputError(
            f"the reference is {reference.shape[1]} pixels wide and the image {low.shape[1]}: "
            "the reference must be the larger of the two, or --scale must be given"
        )
    return implied_scale(low.shape[1], reference.shape[1])
