"""Enhancing footage, frame by frame."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.frames import Frame, Role, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.image_files.file_image import FileImage
from upsight_common.media.frame import VideoFrame
from upsight_common.settings import Settings
from upsight_sink.offline.footage import Footage
from upsight_sink.offline.outputs import is_video, open_output
from upsight_sink.offline.references import ReferenceFootage
from upsight_sink.offline.runner import Runner
from upsight_sink.pipeline.restorer import Restorer
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.cuts import CutDetector
from upsight_sink.sr.reference import Reference

log = logging.getLogger(__name__)

DEFAULT_RATE = 30.0


class Flags(StreamSettings, Settings):
    """Checked as the sink checks them, with errors that name the flag."""


@dataclass(frozen=True)
class _Loaded:
    name: str
    time: Fraction
    image: FileImage
    frame: Frame
    references: list[Frame]
    low_depths: list[Depth | None]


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
    settings: StreamSettings
    separate: bool
    """Whether each image stands alone, and is not the next frame of one camera."""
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
        cuts, video = CutDetector(), self.footage.video
        results = runner.run(
            partial(_Step, self.settings, [each.cameras for each in self.references]),
            self._load(),
            lambda frame: self.separate or cuts.is_cut(frame.image.frame.planes[0]),
        )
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
            time = number * period if entry.time is None else entry.time
            # To a restorer, another run is another camera.
            run = str(number) if self.separate else ""
            frame = Frame(self.footage.path.name, run, number, float(time), float(time), {"low": image.frame})
            loaded = [load() for load in loaders]
            references = [
                replace(frame, stream=str(each.footage.path), tracks=_tracks(reference))
                for each, reference in zip(self.references, loaded, strict=True)
            ]
            if references and not self.settings.scale:
                _demand_larger(references[0].tracks["high"].layout.width, image.frame.layout.width)
            yield _Loaded(entry.name, time, image, frame, references, [each.low_depth for each in loaded])


class _Step(Restorer):
    def __call__(self, loaded: _Loaded) -> _Enhanced:
        restored = self.restore(loaded.frame, loaded.references, low_depths=loaded.low_depths)
        report, image = restored.treatment, loaded.image
        assert report is not None
        alpha = None if image.alpha is None else bicubic(image.alpha, report.scale)
        return _Enhanced(
            loaded.name, loaded.time, replace(image, frame=restored.tracks["enhanced"], alpha=alpha), report
        )


def _tracks(reference: Reference) -> dict[Role, VideoFrame]:
    assert isinstance(reference.image, VideoFrame)
    tracks: dict[Role, VideoFrame] = {"high": reference.image}
    if reference.depth:
        tracks["high_depth"] = VideoFrame.of_depth(reference.depth)
    return tracks


def _demand_larger(reference_width: int, width: int) -> None:
    if reference_width <= width:
        raise InputError(
            f"the reference is {reference_width} pixels wide and the image {width}: "
            "the reference must be the larger of the two, or --scale must be given"
        )
