"""The process that restores one stream, on whichever node Ray has put it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import ray

from upsight_common.frames import Frame, FrameInfo, Role
from upsight_common.geometry.pair import CameraPair
from upsight_common.media.frame import Layout
from upsight_sink.cluster.serialization import answer, unpack
from upsight_sink.pipeline.handle import layouts_of
from upsight_sink.pipeline.worker import Notes, StreamWorker
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.runtime.workers import Workers, usable_cores

# A large node holds many actors, and each would otherwise cut its frames into a band for every core.
MOST_THREADS = 4


@dataclass(frozen=True)
class Summary:
    """All of a restored frame but its pixels."""

    info: FrameInfo
    layouts: dict[Role, Layout]
    notes: Notes


class Actor:
    """It takes packets and gives packets, so no pixels cross the network.

    It is given one job at a time. `node` and `apply` are called beside that, on other threads.
    """

    _worker: StreamWorker

    def __init__(self, threads: int | None) -> None:
        self._workers = Workers(threads or min(usable_cores(), MOST_THREADS))
        cv2.setNumThreads(self._workers.count)
        self._kept: dict[int, Frame] = {}

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def prepare(self, settings: StreamSettings, cameras: Sequence[CameraPair | None]) -> bytes:
        def work() -> None:
            self._worker = StreamWorker(settings, cameras, self._workers)
            self._worker.warm_up()

        return answer(work)

    def restore(self, payload: bytes, ticket: int, still_held: Collection[int]) -> bytes:
        """The frame stays here under `ticket`, for as long as the sink holds its handle."""

        def work() -> Summary:
            frame, notes = self._worker.run(unpack(payload))
            self._kept = {held: self._kept[held] for held in still_held} | {ticket: frame}
            return Summary(FrameInfo(**frame.info()), layouts_of(frame), notes)

        return answer(work)

    def check(self, payload: bytes) -> bytes:
        return answer(lambda: self._worker.check(unpack(payload)))

    def apply(self, ticket: int, payload: bytes) -> bytes:
        return answer(lambda: unpack(payload)(self._kept[ticket], self._worker.encoders))
