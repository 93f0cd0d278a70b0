"""Where frames are restored."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from upsight_common.frames import REFERENCE_ROLES, FrameInfo, Role
from upsight_common.media.frame import Layout
from upsight_sink.pipeline.handle import Apply, FrameHandle, layouts_of
from upsight_sink.pipeline.restorer import Restorer, camera_pairs
from upsight_sink.pipeline.worker import Check, Job, Notes, StreamWorker
from upsight_sink.settings import SinkSettings
from upsight_sink.sr.runtime.device import check_device
from upsight_sink.sr.runtime.workers import Workers


@dataclass(frozen=True)
class Restored:
    frame: FrameHandle
    notes: Notes

    @classmethod
    def of(
        cls, job: Job, info: FrameInfo, layouts: dict[Role, Layout], apply: Apply, notes: Notes
    ) -> "Restored":
        assert info.treatment is not None
        packets = dict(job.frames[-1].packets)
        used = (each[-1] for each in job.references if each and each[-1].stream in info.treatment.references)
        if view := next(used, None):
            packets |= {role: view.packets[role] for role in REFERENCE_ROLES if role in view.packets}
        return cls(FrameHandle(**info.info(), layouts=layouts, packets=packets, apply=apply), notes)


class Pool(Protocol):
    """It keeps one `StreamWorker` for each stream, and is given one job of a stream at a time."""

    capacity: int
    """How many jobs it takes at once."""
    is_shared: bool
    """Whether the time that one stream takes is lost to the others."""

    def warm_up(self) -> None:
        """Get ready, so that no frame waits for a compiler."""

    def submit(self, job: Job) -> Future[Restored]:
        """A `DroppedError` for `no_worker` means that the stream's decoders have not seen the job."""

    def check(self, check: Check) -> Future[None]:
        """As `submit`."""

    def forget(self, stream: str) -> None: ...

    def close(self) -> None: ...


def create_pool(settings: SinkSettings) -> Pool:
    """It checks its settings now, and starts nothing before `warm_up`."""
    if settings.ray is None:
        return ThreadPool(settings)

    from upsight_sink.cluster.pool import RayPool

    return RayPool(settings, settings.ray)


class ThreadPool:
    """This machine's cores. A frame's bands run on whichever threads have no frame of their own."""

    is_shared = True

    def __init__(self, settings: SinkSettings) -> None:
        for kind in settings.kinds_of_work():
            check_device(kind.device)
        self._settings = settings
        # A bad calibration is an error now, not at the first frame.
        self._cameras = {name: camera_pairs(own) for name, own in settings.streams.items()}
        self._threads = Workers(settings.workers)
        self.capacity = self._threads.count
        self._workers: dict[str, StreamWorker] = {}

    def warm_up(self) -> None:
        for kind in self._settings.kinds_of_work():
            Restorer(kind, (), self._threads).warm_up()

    def submit(self, job: Job) -> Future[Restored]:
        worker = self._worker(job.frames[-1].stream)

        def restore() -> Restored:
            frame, notes = worker.run(job)
            encoders = worker.encoders
            return Restored.of(job, frame, layouts_of(frame), lambda work: work(frame, encoders), notes)

        return self._threads.submit(restore)

    def check(self, check: Check) -> Future[None]:
        return self._threads.submit(partial(self._worker(check.stream).check, check))

    def forget(self, stream: str) -> None:
        self._workers.pop(stream, None)

    def close(self) -> None:
        self._threads.close()

    def _worker(self, stream: str) -> StreamWorker:
        if stream not in self._workers:
            own = self._settings.for_stream(stream)
            cameras = self._cameras.get(stream) or camera_pairs(own)
            self._workers[stream] = StreamWorker(own, cameras, self._threads)
        return self._workers[stream]
