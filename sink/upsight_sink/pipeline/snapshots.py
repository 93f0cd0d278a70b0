"""Keeping, for a snapshot that is on its way, the LR frame of its instant."""

import logging
from collections import deque
from collections.abc import Mapping

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame
from upsight_common.logs import RateLimitedLog
from upsight_common.media import stills
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_sink.sr.snapshot import Snapshot

log = logging.getLogger(__name__)

RECENT_FRAMES = 4
OLDER_FRAMES, OLDER_SECONDS = 12, 0.75
"""One is kept so often, but only of a stream that has had a snapshot."""


class SnapshotPairer:
    """Of one stream."""

    def __init__(self) -> None:
        self._recent = deque[tuple[float, VideoFrame]](maxlen=RECENT_FRAMES)
        self._older = deque[tuple[float, VideoFrame]](maxlen=0)
        self._expected: float | None = None
        self._baseline: tuple[VideoFrame, bool] | None = None
        self._warnings = RateLimitedLog(log)

    def pair(self, frame: Frame, snapshots: Mapping[float, Packet | None]) -> Snapshot | None:
        """For every frame that is restored. A snapshot is dropped if no frame from before it is left."""
        entry, paired = (frame.captured_at, frame.tracks["low"].with_layout(shrunk_from=None)), None
        self._recent.append(entry)
        if not self._older or abs(frame.captured_at - self._older[-1][0]) > OLDER_SECONDS:
            self._older.append(entry)
        for captured_at, packet in snapshots.items():
            if captured_at != self._expected:
                self._expect(captured_at)
            try:
                if packet and self._baseline:
                    paired = Snapshot(stills.decode(packet), *self._baseline)
            except MalformedError as error:
                self._warnings.warn("snapshot", f"{frame.stream}: dropped a snapshot: {error}")
        return paired

    def _expect(self, captured_at: float) -> None:
        self._expected, self._older = captured_at, deque(self._older, OLDER_FRAMES)
        earlier = {when: low for when, low in (*self._older, *self._recent) if when <= captured_at}
        self._baseline = (earlier[max(earlier)], captured_at in earlier) if earlier else None
