"""Where frames are restored."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Protocol

from upsight_common.frames import Frame
from upsight_sink.pipeline.restorer import Restorer, camera_pairs
from upsight_sink.settings import SinkSettings
from upsight_sink.sr.runtime.device import check_device
from upsight_sink.sr.runtime.workers import Workers


class Pool(Protocol):
    """It keeps one `Restorer` for each stream, and is given one frame of a stream at a time."""

    capacity: int
    """How many frames it takes at once."""

    def warm_up(self) -> None:
        """Get ready, so that no frame waits for a compiler."""

    def submit(self, frame: Frame, references: Sequence[Frame | None], encode: bool) -> Future[Frame]:
        """With `encode`, the enhanced image comes with its JPEG made."""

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

    def __init__(self, settings: SinkSettings) -> None:
        for kind in settings.kinds_of_work():
            check_device(kind.device)
        self._settings = settings
        self._workers = Workers(settings.workers)
        self.capacity = self._workers.count
        self._restorers: dict[str, Restorer] = {}
        for stream in settings.streams:  # A bad calibration is an error now, not at the first frame.
            self._restorer(stream)

    def warm_up(self) -> None:
        for kind in self._settings.kinds_of_work():
            Restorer(kind, (), self._workers).warm_up()

    def submit(self, frame: Frame, references: Sequence[Frame | None], encode: bool) -> Future[Frame]:
        restorer = self._restorer(frame.stream)

        def restore() -> Frame:
            finished = restorer.restore(frame, references)
            if encode:
                finished.pictures["enhanced"].encoded()
            return finished

        return self._workers.submit(restore)

    def forget(self, stream: str) -> None:
        if stream not in self._settings.streams:
            self._restorers.pop(stream, None)

    def close(self) -> None:
        self._workers.close()

    def _restorer(self, stream: str) -> Restorer:
        if stream not in self._restorers:
            own = self._settings.for_stream(stream)
            self._restorers[stream] = Restorer(own, camera_pairs(own), self._workers)
        return self._restorers[stream]
