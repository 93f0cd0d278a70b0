"""Enhancing a recorded stream as the sink would, with its references and depth, and dropping nothing."""

import heapq
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from upsight_common.errors import InputError, UpsightError
from upsight_common.frames import CodedFrame, Frame, Treatment
from upsight_common.image_files.file_image import FileImage
from upsight_common.logs import RateLimitedLog
from upsight_common.media.frame import VideoFrame
from upsight_common.media.history import LazyDecoder, PacketHistory
from upsight_common.recording.reader import Recording, rate_of
from upsight_common.recording.stretch import FrameTimes, Stretch
from upsight_sink.offline.footage import Footage, frame_name
from upsight_sink.offline.job import Flags
from upsight_sink.offline.outputs import open_output
from upsight_sink.offline.runner import Runner
from upsight_sink.pipeline.pairing import Paired, Pairer, RecentFrames
from upsight_sink.pipeline.restorer import Restorer, camera_pairs
from upsight_sink.settings import StreamSettings

log = logging.getLogger(__name__)

REORDER_SECONDS = 2.0
"""How much sooner or later than its partner a reference frame may have reached the recorder."""


@dataclass(frozen=True)
class _Restored:
    moment: float
    frame: VideoFrame
    treatment: Treatment
    is_paired: bool


@dataclass
class RecordingJob:
    source: Recording | Stretch
    stream: str
    settings: StreamSettings
    output: Path
    unused: str | None
    """A recorded stream that might serve as a reference."""
    report: Treatment | None = None
    """Of the last frame that had all its references, or else of the first."""
    start: float = 0.0
    """The first frame's moment."""

    @cached_property
    def count(self) -> int:
        if isinstance(source := self.source, Recording):
            return source.counts[self.stream]
        return sum(frame.moment >= source.start for frame in source.frames([self.stream]))

    def run(self, runner: Runner) -> Iterator[str]:
        """Yield each frame's name once it is enhanced. The output is complete when the iteration ends."""
        if self.unused:
            log.warning("if %s sees the same scene, add --reference %s to use it", self.unused, self.unused)
        recording, settings = _recording(self.source), self.settings
        if isinstance(self.source, Stretch) and not self.count:
            raise self.source.nothing_in(self.stream)
        results = runner.run(
            partial(_Step, settings, camera_pairs(settings)),
            _decoded(self.source, self.stream, settings.references),
            lambda frames: False,
        )
        footage = Footage(recording.path, (), recording.files)
        inputs, rate = [*recording.files, *settings.calibration], rate_of(self.source.frames([self.stream]))
        times, number, unpaired = FrameTimes(1 / rate), 0, 0
        with open_output(self.output, footage, inputs, rate) as write, closing(results):
            for number, frame in enumerate(results, 1):
                if number == 1:
                    self.start = frame.moment
                unpaired += not frame.is_paired
                if frame.is_paired or not self.report:
                    self.report = frame.treatment
                write(frame_name(number), times.place(frame.moment), FileImage(frame.frame))
                yield frame_name(number)
            if not number:
                raise InputError(f"no frame of {self.stream} in {recording.path} can be read")
        if unpaired:
            log.warning("%d of %d frames lacked a reference that was captured with them", unpaired, number)


class _Step(Restorer):
    def __call__(self, frames: tuple[Frame, list[Frame | None]]) -> _Restored:
        frame = self.restore(*frames)
        assert frame.treatment is not None
        return _Restored(frame.moment, frame.tracks["enhanced"], frame.treatment, all(frames[1]))


def plan(
    source: Recording | Stretch, stream: str | None, flags: Mapping[str, object], output: Path
) -> RecordingJob:
    """`flags` are the keys of a stream's table in the sink's settings."""
    recording, settings = _recording(source), Flags.read(None, flags)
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
        raise InputError(f"{recording.path} has no reference: leave out --reference")
    for reference in settings.references:
        recording.choose(reference, highs, "--reference")
    unused = highs[0] if highs and stream not in highs and not settings.references else None
    return RecordingJob(source, stream, settings, output, unused)


def _recording(source: Recording | Stretch) -> Recording:
    return source if isinstance(source, Recording) else source.recording


def _decoded(
    source: Recording | Stretch, stream: str, references: Sequence[str]
) -> Iterator[tuple[Frame, list[Frame | None]]]:
    histories = {name: PacketHistory(1024, 1 << 30) for name in (stream, *references)}
    decoders, warnings = (
        {name: LazyDecoder(history) for name, history in histories.items()},
        RateLimitedLog(log),
    )

    def read() -> Iterator[CodedFrame]:
        for frame in _by_capture(source.frames(histories)):
            histories[frame.stream].add(frame)
            with suppress(UpsightError):  # It is raised again if a frame is needed.
                decoders[frame.stream].keep_up()
            yield frame

    def decode(frame: CodedFrame | None) -> Frame | None:
        try:
            return decoders[frame.stream].decode(frame) if frame else None
        except UpsightError as error:
            warnings.warn(type(error).__name__, f"passing over frames of {frame and frame.stream}: {error}")
            return None

    start = source.start if isinstance(source, Stretch) else -math.inf
    for coded, views in _paired(read(), stream, references):
        if coded.moment >= start and (low := decode(coded)):
            yield low, [*map(decode, views)]


def _paired(frames: Iterable[CodedFrame], stream: str, references: Sequence[str]) -> Iterator[Paired]:
    """By the sink's own rule, as if every frame had arrived at the moment of its capture."""
    recent = {name: RecentFrames() for name in references}
    pairer = Pairer([recent[name] for name in references])
    for each in recent.values():
        each.online = True
    for frame in frames:
        if frame.stream in recent and "high" in frame.packets:
            recent[frame.stream].add(frame)
        if frame.stream == stream and "low" in frame.packets:
            pairer.add(frame, frame.moment)
        yield from iter(partial(pairer.take_oldest, frame.moment), None)
    yield from iter(partial(pairer.take_oldest, math.inf), None)


def _by_capture(frames: Iterable[CodedFrame]) -> Iterator[CodedFrame]:
    """Each stream's own order stays, since its packets depend on it."""
    waiting: list[tuple[float, int, CodedFrame]] = []
    latest = defaultdict[str, float](lambda: -math.inf)
    for number, frame in enumerate(frames):
        moment = latest[frame.stream] = max(latest[frame.stream], frame.moment)
        heapq.heappush(waiting, (moment, number, frame))
        while waiting[0][0] < moment - REORDER_SECONDS:
            yield heapq.heappop(waiting)[2]
    yield from (frame for *_, frame in sorted(waiting))
