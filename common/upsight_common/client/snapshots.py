"""A camera's snapshots on their way out: in pieces, in the time that each live frame leaves on the link."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from upsight_common.limits import MAX_SNAPSHOT_BYTES
from upsight_common.logs import RateLimitedLog
from upsight_common.media import stills
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.transport.wire import SnapshotPiece

log = logging.getLogger(__name__)

SHARE = 0.25
"""Of the link, which the node's own encoder leaves to a snapshot that is waiting."""
LEAST_PIECE = 256
"""In bytes. A smaller one would be mostly header."""

_JPEG = stills.Jpeg(85)


class SnapshotSender:
    """One that is on its way is finished first, or a thin link would never finish any."""

    def __init__(self) -> None:
        self._encoder = ThreadPoolExecutor(1, "upsight-snapshot")
        self._lock = threading.Lock()
        self._snapshot: Future[Packet] | None = None
        self._captured_at, self._offset, self._has_begun = 0.0, 0, False
        self._warnings = RateLimitedLog(log)

    @property
    def is_waiting(self) -> bool:
        return self._snapshot is not None

    def put(self, image: VideoFrame | Packet, captured_at: float) -> None:
        with self._lock:
            if not self._has_begun:
                if self._snapshot:
                    self._snapshot.cancel()
                self._snapshot = self._encoder.submit(_encoded, image)
                self._captured_at = captured_at

    def next_piece(self, most_bytes: float) -> SnapshotPiece | None:
        with self._lock:
            # The first piece goes even if it is empty, since the sink must keep the frame of its instant.
            if not (self._snapshot and self._snapshot.done()) or (
                self._has_begun and most_bytes < LEAST_PIECE
            ):
                return None
            snapshot, offset = self._snapshot.result(), self._offset
            layout, data = snapshot.layout, snapshot.data
            if len(data) > MAX_SNAPSHOT_BYTES:
                self._warnings.warn("size", f"a snapshot is past the limit of {MAX_SNAPSHOT_BYTES >> 20} MiB")
                self._snapshot = None
                return None
            self._offset += int(min(max(most_bytes, 0), len(data)))
            piece = SnapshotPiece(
                captured_at=self._captured_at,
                format="gray8" if layout.format == "gray8" else "bgr8",
                width=layout.width,
                height=layout.height,
                size=len(data),
                offset=offset,
                data=data[offset : self._offset],
            )
            self._has_begun = self._offset < len(data)
            if not self._has_begun:
                self._snapshot, self._offset = None, 0
            return piece

    def restart(self) -> None:
        """The next connection has had none of its pieces, and maybe no frame of its instant."""
        with self._lock:
            if self._has_begun:
                self._snapshot, self._offset, self._has_begun = None, 0, False

    def close(self) -> None:
        self._encoder.shutdown(cancel_futures=True)


def _encoded(image: VideoFrame | Packet) -> Packet:
    return image if isinstance(image, Packet) else stills.encode(image, "jpeg", _JPEG)
