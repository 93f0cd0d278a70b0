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
UNPROVEN_PIXELS = 2_000_000
"""Of those, what a stream may keep that has never had a snapshot."""
OLDER_FRAMES, OLDER_SECONDS = 12, 0.75
"""One is kept so often, but only of a stream that has had a snapshot."""


class SnapshotPairer:
    """Of one stream."""

    def __init__(self) -> None:
        self._recent = deque[tuple[float, VideoFrame]](maxlen=RECENT_FRAMES)
        self._older = deque[tuple[float, VideoFrame]](maxlen=0)
        self._expected: float | None = None
        self._baseline: tuple[VideoFrame, bool] | None = None
        self._newest: tuple[Packet, VideoFrame, bool] | None = None
        self._is_taken = False
        self._warnings = RateLimitedLog(log)

    def add_frame(self, frame: Frame) -> None:
        entry = frame.captured_at, (low := frame.tracks["low"].with_layout(shrunk_from=None))
        self._recent.append(entry)
        if (
            self._expected is None
            and len(self._recent) * low.layout.width * low.layout.height > UNPROVEN_PIXELS
        ):
            self._recent = deque([entry], RECENT_FRAMES)
        if not self._older or abs(frame.captured_at - self._older[-1][0]) > OLDER_SECONDS:
            self._older.append(entry)

    def add_snapshots(self, snapshots: Mapping[float, Packet | None]) -> None:
        """One is dropped if no frame from before it is left."""
        for captured_at, packet in snapshots.items():
            if captured_at != self._expected:
                self._expect(captured_at)
            if packet and self._baseline:
                self._newest, self._is_taken = (packet, *self._baseline), False

    def take(self, stream: str) -> Snapshot | None:
        """The newest snapshot, unless the enhancer has it already. Only now is it decoded."""
        if self._is_taken or not self._newest:
            return None
        (packet, baseline, is_same_instant), self._is_taken = self._newest, True
        try:
            return Snapshot(stills.decode(packet), baseline, is_same_instant)
        except MalformedError as error:
            self._warnings.warn("snapshot", f"{stream}: dropped a snapshot: {error}")
            return None

    def rewind(self) -> None:
        """The enhancer will have forgotten it."""
        self._is_taken = False

    def _expect(self, captured_at: float) -> None:
        self._expected, self._older = captured_at, deque(self._older, OLDER_FRAMES)
        earlier = {when: low for when, low in (*self._older, *self._recent) if when <= captured_at}
        self._baseline = (earlier[max(earlier)], captured_at in earlier) if earlier else None
