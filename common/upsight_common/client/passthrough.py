"""Whether a camera's own packets fit the link, and what stands in for them while they do not."""

import logging
import math
from contextlib import suppress

from upsight_common.errors import UpsightError
from upsight_common.frames import CodedFrame
from upsight_common.media.history import LazyDecoder, PacketHistory
from upsight_common.transport.congestion import CongestionControl
from upsight_common.transport.session import link_bits

log = logging.getLogger(__name__)

MOST_BACKLOG = 0.5
"""Seconds for which the camera's packets may wait for the link or for the ceiling."""
KEY_PATIENCE = 1.0
"""Seconds for which a request for a key frame may wait for the camera's next one."""
HEADROOM = 1.2
"""A stream that has not fitted passes again once the link carries this many times its rate."""

_RATE_SECONDS = 4.0


class Passthrough:
    """No camera can be asked for a key frame. But its packets are kept, so the node can make one."""

    def __init__(self) -> None:
        self._history = PacketHistory(most_frames=600, most_bytes=32 << 20)
        self.decoder = LazyDecoder(self._history)
        self.bitrate = math.inf
        """The camera's, once it is known."""
        self._is_too_fast = False
        self._last_key = self._next_key = math.inf
        self._group_bits = self._bits = self._seconds = 0.0

    def add(self, frame: CodedFrame) -> None:
        if frame.is_key:
            self._measure(frame.moment)
        self._group_bits += _bits(frame)
        self._history.add(frame)
        with suppress(UpsightError):  # It is raised again if a frame is needed.
            self.decoder.keep_up()

    def has_key_soon(self, moment: float) -> bool:
        return abs(self._next_key - moment) < KEY_PATIENCE

    def may_begin(self, control: CongestionControl) -> bool:
        if self._is_too_fast and control.capacity > HEADROOM * self.bitrate:
            self._is_too_fast = False
            log.info("the camera's stream fits the link again, and passes as it is")
        return not self._is_too_fast

    def may_go_on(self, frame: CodedFrame, waited: float, control: CongestionControl, now: float) -> bool:
        """`frame` is next, and has `waited` for the link."""
        limit = control.capacity if control.has_been_full else control.ceiling
        if (
            limit < self.bitrate < math.inf
            or max(waited, control.over_ceiling(now, _bits(frame))) > MOST_BACKLOG
        ):
            self._is_too_fast = True
            log.info("the camera's stream does not fit the link or the bitrate, and is encoded again")
        return not self._is_too_fast

    def _measure(self, moment: float) -> None:
        """From key frame to key frame, since those are most of the bits."""
        seconds, self._last_key = moment - self._last_key, moment
        if seconds > 0:
            kept = math.exp(-seconds / _RATE_SECONDS)
            self._bits, self._seconds = self._bits * kept + self._group_bits, self._seconds * kept + seconds
            self._next_key = moment + seconds
            if self._seconds > MOST_BACKLOG:
                self.bitrate = self._bits / self._seconds
        self._group_bits = 0.0


def _bits(frame: CodedFrame) -> int:
    return link_bits([0, *(len(packet.data) for packet in frame.packets.values())])
