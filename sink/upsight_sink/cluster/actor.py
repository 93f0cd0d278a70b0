"""The process that restores one stream, on whichever node Ray has put it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import ray

from upsight_common.frames import Treatment
from upsight_common.geometry.pair import CameraPair
from upsight_common.images import Image
from upsight_common.media.codecs import Layout
from upsight_sink.cluster.serialization import answer, pack, unpack
from upsight_sink.pipeline.restorer import Restorer
from upsight_sink.settings import StreamSettings
from upsight_sink.sr.runtime.workers import Workers, usable_cores

# A large node holds many actors, and each would otherwise cut its frames into a band for every core.
MOST_THREADS = 4


@dataclass(frozen=True)
class Restored:
    """All that the sink does not have already."""

    jpeg: bytes
    layout: Layout
    treatment: Treatment
    reference_use: Image | None


class Actor:
    """It is given one frame at a time. `node` and `pixels` are called beside that, on other threads."""

    _restorer: Restorer

    def __init__(self, threads: int | None) -> None:
        self._workers = Workers(threads or min(usable_cores(), MOST_THREADS))
        cv2.setNumThreads(self._workers.count)
        self._kept: dict[int, Image] = {}

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def prepare(self, settings: StreamSettings, cameras: Sequence[CameraPair | None]) -> bytes:
        def work() -> None:
            self._restorer = Restorer(settings, cameras, self._workers)
            self._restorer.warm_up()

        return answer(work)

    def restore(self, payload: bytes, ticket: int, still_held: Collection[int]) -> bytes:
        """The result's exact pixels stay here under `ticket`, for as long as the sink holds that frame."""

        def work() -> Restored:
            frame = self._restorer.restore(*unpack(payload))
            assert frame.treatment is not None
            enhanced = frame.pictures["enhanced"]
            self._kept = {held: self._kept[held] for held in still_held} | {ticket: enhanced.pixels()}
            return Restored(enhanced.encoded("jpeg"), enhanced.layout, frame.treatment, frame.reference_use)

        return answer(work)

    def pixels(self, ticket: int) -> bytes:
        return pack(self._kept[ticket])
