"""One stream's work, on a thread, on a Ray actor or offline: from packets to a restored frame."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from upsight_common.errors import MalformedError, NoKeyFrameError
from upsight_common.frames import REFERENCE_ROLES, CodedFrame, Frame
from upsight_common.geometry.pair import CameraPair
from upsight_common.limits import MAX_PIXELS, MAX_SIDE
from upsight_common.logs import RateLimitedLog
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.frame import Size
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import DroppedError
from upsight_sink.memory import available_memory
from upsight_sink.pipeline.handle import VideoEncoders
from upsight_sink.pipeline.restorer import Restorer
from upsight_sink.pipeline.snapshots import SnapshotPairer
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.runtime.workers import Workers

log = logging.getLogger(__name__)

BYTES_A_PIXEL = 45
"""Of the output: roughly what a stream keeps."""


@dataclass(frozen=True)
class Job:
    """Each list ends with the frame that counts. The others are what its decoder has yet to see."""

    frames: Sequence[CodedFrame]
    references: Sequence[Sequence[CodedFrame] | None]
    explain: bool = False
    is_overloaded: bool = False
    find_disparity: bool = False
    snapshots: Mapping[float, Packet | None] = field(default_factory=dict)
    """By their `captured_at`: those that have come since the last job, and as None one that is on its way."""


@dataclass(frozen=True)
class Notes:
    undecoded: tuple[str, ...] = ()
    """The references that need a key frame."""
    remark: str | None = None


class StreamWorker:
    """It decodes its references for itself, so that it shares nothing with any other."""

    def __init__(
        self, settings: StreamSettings, cameras: Sequence[CameraPair | None], workers: Workers
    ) -> None:
        self._create_restorer = partial(Restorer, settings, cameras, workers)
        self._restorer, self._workers = self._create_restorer(), workers
        self._decoders = [FrameDecoder(), *(FrameDecoder(REFERENCE_ROLES) for _ in settings.references)]
        self.encoders, self._snapshots = VideoEncoders(), SnapshotPairer()
        self._is_live, self._most_pixels = settings.method == "live", 0
        self._warnings = RateLimitedLog(log)

    def warm_up(self) -> None:
        self._restorer.warm_up()

    def run(self, job: Job) -> tuple[Frame, Notes]:
        self.encoders.expire()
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
        references = [view if isinstance(view, Frame) else None for view in views]
        snapshot = self._snapshots.pair(frame, job.snapshots)
        wanted, size = self._restorer.scale_for(frame, references), frame.tracks["low"].layout.full_size
        scale = min(wanted, _largest_scale(size))
        remark = (
            f"Scale {scale}: {size[0]}x{size[1]} times {wanted} is past the limit of {MAX_PIXELS} pixels "
            f"and {MAX_SIDE} a side"
        )
        # At scale 1 nobody asked for enlarging: it only makes up for the link, and must not cost the frames
        # that the node shrank them to save.
        is_hurried = (
            job.is_overloaded and self._is_live and scale == 1 and frame.tracks["low"].layout.shrink > 1
        )
        method = "bicubic" if is_hurried else None
        try:
            self._reserve(size[0] * size[1] * scale**2)
            restored = self._restorer.restore(
                frame,
                references,
                scale,
                job.explain,
                method=method,
                find_disparity=job.find_disparity,
                snapshot=snapshot,
            )
        except MemoryError:
            self._restorer, self._most_pixels = self._create_restorer(), 0
            raise DroppedError(
                "failed", f"the sink has too little memory left for {size[0]}x{size[1]} at scale {scale}"
            ) from None
        return restored, Notes(tuple(undecoded), remark if scale < wanted else None)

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


def _largest_scale(size: Size) -> int:
    return min(int((MAX_PIXELS / (size[0] * size[1])) ** 0.5), MAX_SIDE // max(size))
