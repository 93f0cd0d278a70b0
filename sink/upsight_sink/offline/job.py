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
from upsight_common.images import Image
from upsight_sink.offline.footage import Footage
from upsight_sink.offline.guide import Guide
from upsight_sink.offline.images import Bitmap
from upsight_sink.offline.outputs import is_video, open_output
from upsight_sink.offline.runner import Runner
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.cuts import CutDetector
from upsight_sink.sr.enhancer import Enhancer
from upsight_sink.sr.reference import Reference
from upsight_sink.sr.runtime.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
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
    time: Fraction | None
    bitmap: Bitmap
    scale: int
    references: list[Reference]


@dataclass(frozen=True)
class _Enhanced:
    name: str
    time: Fraction | None
    bitmap: Bitmap
    report: Treatment


@dataclass
class Job:
    footage: Footage
    output: Path
    recipe: Recipe
    guides: Sequence[Guide]
    other_inputs: Sequence[Path]
    rate: float
    """Of a video that is made from images."""
    report: Treatment | None = None
    """Of the last frame."""
    unreadable: int = 0

    @property
    def count(self) -> int | None:
        return self.footage.count

    def run(self, runner: Runner) -> Iterator[str]:
        """Yield each frame's name once it is enhanced. The output is complete when the iteration ends."""
        inputs = [*self.footage.files, *self.other_inputs, *(f for guide in self.guides for f in guide.files)]
        cuts = CutDetector()
        results = runner.run(
            partial(_Step, self.recipe),
            self._load(),
            lambda frame: self.recipe.separate or cuts.is_cut(frame.bitmap.image),
        )
        with open_output(self.output, self.footage, inputs, self.rate) as write, closing(results):
            for frame in results:
                write(frame.name, frame.time, frame.bitmap)
                self.report = frame.report
                yield frame.name
        if self.unreadable:
            raise InputError(f"{self.unreadable} of {self.count} images could not be read; the rest are done")

    def _load(self) -> Iterator[_Loaded]:
        for entry in self.footage.frames:
            loaders = [guide.advance() for guide in self.guides]
            try:
                bitmap = entry.load()
            except InputError as error:
                # One damaged image should not cost the rest of a folder.
                if not self.footage.path.is_dir() or is_video(self.output):
                    raise
                log.error("%s", error)
                self.unreadable += 1
                continue
            low, views = bitmap.image, [load() for load in loaders]
            scale = self.recipe.scale or (_scale_between(low, views[0].pixels) if views else 2)
            checked = [
                guide.checked(view, low, scale) for guide, view in zip(self.guides, views, strict=True)
            ]
            yield _Loaded(entry.name, entry.time, bitmap, scale, checked)


class _Step:
    def __init__(self, recipe: Recipe, workers: Workers) -> None:
        self._recipe, self._workers = recipe, workers
        self._enhancer: Enhancer | None = None

    def __call__(self, frame: _Loaded) -> _Enhanced:
        recipe, bitmap = self._recipe, frame.bitmap
        if self._enhancer is None or self._enhancer.scale != frame.scale or recipe.separate:
            self._enhancer = Enhancer(
                frame.scale,
                recipe.method,
                recipe.blur,
                recipe.noise,
                device=recipe.device,
                workers=self._workers,
            )
        image = self._enhancer.enhance(bitmap.image, frame.references)
        alpha = None if bitmap.alpha is None else bicubic(bitmap.alpha, frame.scale)
        assert self._enhancer.report is not None
        return _Enhanced(
            frame.name, frame.time, replace(bitmap, image=image, alpha=alpha), self._enhancer.report
        )


def _scale_between(low: Image, reference: Image) -> int:
    if reference.shape[1] <= low.shape[1]:
        raise InputError(
            f"the reference is {reference.shape[1]} pixels wide and the image {low.shape[1]}: "
            "the reference must be the larger of the two, or --scale must be given"
        )
    return implied_scale(low.shape[1], reference.shape[1])
