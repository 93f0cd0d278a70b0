"""One stream's work, on a thread, on a Ray actor or offline: from packets to a restored frame."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from upsight_common.errors import MalformedError, NoKeyFrameError
from upsight_common.frames import REFERENCE_ROLES, CodedFrame, Frame
from upsight_common.geometry.pair import CameraPair
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import DroppedError
from upsight_sink.memory import available_memory, release_memory
from upsight_sink.pipeline.handle import VideoEncoders
from upsight_sink.pipeline.overload import CHEAP_METHOD, Quality
from upsight_sink.pipeline.restorer import Restorer
from upsight_sink.pipeline.scale import within_limits
from upsight_sink.pipeline.snapshots import SnapshotPairer
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.runtime.workers import Workers

log = logging.getLogger(__name__)

BYTES_A_PIXEL = 30
"""Of the output: roughly what a stream takes, two fifths of it for an H.264 encoder."""


@dataclass(frozen=True)
class Job:
    """Each list ends with the frame that counts. The others are what its decoder has yet to see."""

    frames: Sequence[CodedFrame]
    references: Sequence[Sequence[CodedFrame] | None]
    explain: bool = False
    quality: Quality = "full"
    find_disparity: bool = False
    snapshots: Mapping[float, Packet | None] = field(default_factory=dict)
    """By their `captured_at`: those that have come since the last job, and as None one that is on its way."""


@dataclass(frozen=True)
class Check:
    """As a job, for a stream that nobody watches: its frames, if it has any, are only decoded."""

    stream: str
    frames: Sequence[CodedFrame]
    references: Sequence[Sequence[CodedFrame] | None]
    snapshots: Mapping[float, Packet | None]
    release: bool
    """Whether to let go of the memory that restoring and encoding took."""


@dataclass(frozen=True)
class Notes:
    undecoded: tuple[str, ...] = ()
    """The references that need a key frame."""
    remark: str | None = None
    full_seconds: float | None = None
    """What restoring at full quality took, if that was done."""


class StreamWorker:
    """It decodes its references for itself, so that it shares nothing with any other."""

    def __init__(
        self, settings: StreamSettings, cameras: Sequence[CameraPair | None], workers: Workers
    ) -> None:
        self._create_restorer = partial(Restorer, settings, cameras, workers)
        self._restorer, self._workers = self._create_restorer(), workers
        self._decoders = [FrameDecoder(), *(FrameDecoder(REFERENCE_ROLES) for _ in settings.references)]
        self.encoders, self._snapshots = VideoEncoders(), SnapshotPairer()
        self._cheap = Restorer(settings.model_copy(update={"method": CHEAP_METHOD}), cameras, workers)
        self._most_pixels = 0
        self._warnings = RateLimitedLog(log)

    def warm_up(self) -> None:
        self._restorer.warm_up()

    def run(self, job: Job) -> tuple[Frame, Notes]:
        self.encoders.expire()
        frame, references, undecoded = self._decode(job)
        self._snapshots.add_frame(frame)
        self._snapshots.add_snapshots(job.snapshots)
        size = frame.tracks["low"].layout.full_size
        scale, remark = within_limits(self._restorer.scale_for(frame, references), size)
        try:
            self._reserve(size[0] * size[1] * scale**2)
            restored, full_seconds = self._restore(job, frame, references, scale)
        except MemoryError:
            self._restorer, self._most_pixels = self._create_restorer(), 0
            raise DroppedError(
                "failed", f"the sink has too little memory left for {size[0]}x{size[1]} at scale {scale}"
            ) from None
        return restored, Notes(undecoded, remark, full_seconds)

    def check(self, check: Check) -> None:
        """It raises if a frame of the stream's own cannot be decoded."""
        if check.release:
            self._restorer.release()
            self.encoders.expire()
            self._most_pixels = 0
            release_memory()
        for task in zip(self._decoders[1:], check.references, strict=True):
            _decode(task)
        for frame in check.frames:
            self._snapshots.add_frame(self._decoders[0].decode(frame))
        self._snapshots.add_snapshots(check.snapshots)
        self._snapshots.rewind()

    def _decode(self, job: Job) -> tuple[Frame, list[Frame | None], tuple[str, ...]]:
        """The frame, its references, and the names of those that need a key frame."""
        frame, *views = self._workers.map(
            _decode, zip(self._decoders, [job.frames, *job.references], strict=True)
        )
        if isinstance(frame, MalformedError):
            raise frame
        assert frame is not None
        undecoded = []
        for view, frames in zip(views, job.references, strict=True):
            if frames and isinstance(view, MalformedError):
                undecoded.append(name := frames[-1].stream)
                if not isinstance(view, NoKeyFrameError):
                    self._warnings.warn(name, f"{frame.stream}: a frame goes without its reference: {view}")
        return frame, [view if isinstance(view, Frame) else None for view in views], tuple(undecoded)

    def _restore(
        self, job: Job, frame: Frame, references: Sequence[Frame | None], scale: int
    ) -> tuple[Frame, float | None]:
        if job.quality == "cheap":
            self._restorer.pass_over(frame)
            return self._cheap.restore(frame, references, scale), None
        snapshot = self._snapshots.take(frame.stream)
        full = self._restorer.restore(
            frame, references, scale, job.explain, find_disparity=job.find_disparity, snapshot=snapshot
        )
        assert full.treatment is not None
        shown = full if job.quality == "full" else self._cheap.restore(frame, references, scale)
        return shown, full.treatment.seconds

    def _reserve(self, pixels: int) -> None:
        """Linux would rather kill the sink than refuse it memory."""
        if pixels > self._most_pixels:
            if BYTES_A_PIXEL * (pixels - self._most_pixels) > available_memory():
                raise MemoryError
            self._most_pixels = pixels


def _decode(task: tuple[FrameDecoder, Sequence[CodedFrame] | None]) -> Frame | MalformedError | None:
    decoder, frames = task
    try:
        return decoder.decode(*frames) if frames else None
    except MalformedError as error:
        return error
