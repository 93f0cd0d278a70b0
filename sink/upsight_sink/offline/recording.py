"""Enhancing a recorded stream as the sink would, with its references and depth, and dropping nothing."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

from upsight_common.errors import InputError, MalformedError
from upsight_common.frames import Frame, Treatment
from upsight_common.image_files.file_image import FileImage
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_common.recording.reader import Recording
from upsight_common.settings import Settings
from upsight_sink.offline.footage import Footage, frame_name
from upsight_sink.offline.outputs import open_output
from upsight_sink.offline.runner import Runner
from upsight_sink.pipeline.restorer import Restorer, camera_pairs
from upsight_sink.settings import SinkSettings, StreamSettings

log = logging.getLogger(__name__)

REORDER_SECONDS = 2.0
"""How much sooner or later than its partner a reference frame may have reached the recorder."""
SHORTEST_FRAME = Fraction(1, 1000)


class _Flags(StreamSettings, Settings):
    """Checked as the sink checks them, with errors that name the flag."""


@dataclass(frozen=True)
class _Restored:
    moment: float
    image: Image
    treatment: Treatment
    is_paired: bool


@dataclass
class RecordingJob:
    recording: Recording
    stream: str
    settings: StreamSettings
    output: Path
    unused: str | None
    """A recorded stream that might serve as a reference."""
    report: Treatment | None = None
    """Of the last frame that had all its references, or else of the first."""

    @property
    def count(self) -> int:
        return self.recording.counts[self.stream]

    def run(self, runner: Runner) -> Iterator[str]:
        """Yield each frame's name once it is enhanced. The output is complete when the iteration ends."""
        if self.unused:
            log.warning("if %s sees the same scene, add --reference %s to use it", self.unused, self.unused)
        recording, settings = self.recording, self.settings
        results = runner.run(
            partial(_Step, settings, camera_pairs(settings)),
            _paired(recording, self.stream, settings.references),
            lambda frames: False,
        )
        source, inputs = (
            Footage(recording.path, (), recording.files),
            [*recording.files, *settings.calibration],
        )
        time, number, unpaired = -SHORTEST_FRAME, 0, 0
        with open_output(self.output, source, inputs, recording.rate(self.stream)) as write, closing(results):
            for number, frame in enumerate(filter(None, results), 1):
                if number == 1:
                    start = frame.moment
                # A video's times must rise, whatever a node claimed.
                time = max(Fraction(frame.moment - start), time + SHORTEST_FRAME)
                unpaired += not frame.is_paired
                if frame.is_paired or not self.report:
                    self.report = frame.treatment
                write(frame_name(number), time, FileImage(VideoFrame.of(frame.image)))
                yield frame_name(number)
            if not number:
                raise InputError(f"no frame of {self.stream} in {recording.path} can be read")
        if unpaired:
            log.warning("%d of %d frames lacked a reference that was captured with them", unpaired, number)


class _Step(Restorer):
    def __call__(self, frames: tuple[Frame, list[Frame | None]]) -> _Restored | None:
        low, references = frames
        try:
            frame = self.restore(low, references)
        except MalformedError as error:
            log.warning("passing over frame %d: %s", low.sequence, error)
            return None
        assert frame.treatment is not None
        return _Restored(frame.moment, frame.image, frame.treatment, all(references))


def plan(path: Path, stream: str | None, flags: Mapping[str, object], output: Path) -> RecordingJob:
    """`flags` are the keys of a stream's table in the sink's settings."""
    recording, settings = Recording(path), _Flags.read(None, flags)
    lows, highs = (
        [name for name in recording.counts if role in recording.roles[name]] for role in ("low", "high")
    )
    if not lows:
        raise InputError(
            f"{recording.path} holds only images that are sharp or enhanced already. To enhance later, "
            "record a stream with a low-resolution frame, and leave out --enhanced"
        )
    stream = recording.choose(stream, lows, "--stream")
    if settings.references and not highs:
        raise InputError(f"{path} has no reference: leave out --reference")
    for reference in settings.references:
        recording.choose(reference, highs, "--reference")
    unused = highs[0] if highs and stream not in highs and not settings.references else None
    return RecordingJob(recording, stream, settings, output, unused)


def _paired(
    recording: Recording, stream: str, references: Sequence[str]
) -> Iterator[tuple[Frame, list[Frame | None]]]:
    # Free-running cameras are up to half a period apart.
    tolerance = max([SinkSettings().pair_tolerance, *(0.5 / recording.rate(name) for name in references)])
    waiting, seen = deque[Frame](), {name: deque[Frame]() for name in references}

    def release() -> tuple[Frame, list[Frame | None]]:
        low = waiting.popleft()

        def distance(frame: Frame) -> float:
            return abs(frame.moment - low.moment)

        nearest = (min(seen[name], key=distance, default=None) for name in references)
        return low, [frame if frame and distance(frame) <= tolerance else None for frame in nearest]

    for frame in recording.frames({stream, *references}):
        if frame.stream == stream and "low" in frame.pictures:
            waiting.append(frame)
        if frame.stream in seen and "high" in frame.pictures:
            seen[frame.stream].append(frame)
        while waiting and (not references or abs(frame.moment - waiting[0].moment) > REORDER_SECONDS):
            yield release()
        oldest = waiting[0].moment - tolerance if waiting else frame.moment - REORDER_SECONDS
        for history in seen.values():
            while history and history[0].moment < oldest:
                history.popleft()
    while waiting:
        yield release()
