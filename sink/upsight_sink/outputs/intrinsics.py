"""Each calibrated stream's camera matrix, at the size of its enhanced frames."""

from functools import lru_cache

from upsight_common.errors import InputError
from upsight_common.frames import CodedFrame
from upsight_common.geometry.camera import Camera, Size
from upsight_common.limits import MAX_STREAMS
from upsight_sink.pipeline.restorer import camera_pairs
from upsight_sink.settings import SinkSettings


class Intrinsics:
    def __init__(self, settings: SinkSettings) -> None:
        self._cameras = {
            name: pair.low for name, own in settings.streams.items() if (pair := camera_pairs(own)[0])
        }

    def of(self, frame: CodedFrame) -> tuple[float, ...] | None:
        camera, packet = self._cameras.get(frame.stream), frame.packets.get("enhanced")
        return _matrix(camera, packet.layout.full_size) if camera and packet else None


@lru_cache(MAX_STREAMS)
def _matrix(camera: Camera, size: Size) -> tuple[float, ...] | None:
    try:
        return tuple(camera.resized(size).matrix.ravel().tolist())
    except InputError:  # It was calibrated in a mode of another shape, which says nothing of this one.
        return None
