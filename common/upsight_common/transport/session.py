"""One end of one connection: credit, heartbeats and clocks. The caller brings the socket and the time."""

import time
from collections.abc import Sequence
from dataclasses import replace

from upsight_common.frames import Frame
from upsight_common.media.codecs import Codec
from upsight_common.transport import wire
from upsight_common.transport.clock import PeerClock

WINDOW = 2
"""Frames of a stream on their way at once. One would idle the link, and each further one adds its delay."""
BEAT_SECONDS = 0.5
LATE_SECONDS = 1.0


class Session:
    """It begins and ends with its connection, so no count survives that the other end has forgotten."""

    def __init__(self, now: float) -> None:
        self.clock = PeerClock()
        self.wall_offset = 0.0
        """The peer's Unix time minus ours."""
        self.heard = now
        self.is_late = False
        """Whether the last frame was held up on its way, and fresher ones are to follow."""
        self._spoke = now
        self._echo: float | None = None
        self._sent = self._acknowledged = 0
        self._received = self._reported = 0
        self._stalled: float | None = None

    @property
    def in_flight(self) -> int:
        return self._sent - self._acknowledged

    def next_beat(self) -> float:
        """When the peer must hear from us: at once if it waits for credit."""
        return self._spoke + (0 if self._received > self._reported else BEAT_SECONDS)

    def write(self, message: wire.Message, now: float, codec: Codec | None = None) -> list[bytes]:
        stamp = wire.Stamp(now, time.time(), self._echo, now - self.heard, self._received)
        parts = wire.pack(message, stamp, codec)
        self._sent += len(parts) > 1
        self._spoke, self._reported = now, self._received
        return parts

    def read(self, parts: Sequence[bytes], now: float) -> wire.Message:
        # Counted before it is checked, or two malformed frames would use up the sender's credit for good.
        self._received += len(parts) > 1
        message, stamp = wire.unpack(parts)
        self.heard, self._echo = now, stamp.clock
        self._acknowledged = min(max(self._acknowledged, stamp.received), self._sent)
        if stamp.echo is not None:
            self.clock.sample(stamp.echo, stamp.held, stamp.clock, now)
        transit = 0.0 if self.clock.offset is None else max(0.0, now - stamp.clock + self.clock.offset)
        self.wall_offset = stamp.time + transit - time.time()
        if not isinstance(message, Frame):
            return message
        self._judge(transit, now)
        return replace(message, moment=message.moment - stamp.clock + now - transit)

    def _judge(self, transit: float, now: float) -> None:
        """A frame sent after a stall had ended, and slow all the same, is the best that this link can do."""
        if transit < LATE_SECONDS:
            self._stalled = None
        elif self._stalled is None:
            self._stalled = now
        self.is_late = self._stalled is not None and now - transit < self._stalled
