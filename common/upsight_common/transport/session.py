"""One end of one connection: its window, heartbeats and clocks. The caller brings the socket and the time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from upsight_common.frames import CodedFrame
from upsight_common.transport import wire
from upsight_common.transport.clock import PeerClock
from upsight_common.transport.congestion import CongestionControl
from upsight_common.transport.short_headers import Packer, Unpacker

BEAT_SECONDS = 0.5
CLOCK_SECONDS = 2.0
"""A short header carries no clock sample, so a full stamp goes at least this often."""
LATE_SECONDS = 1.0

# What ZeroMQ with CURVE adds to each part, and TCP, IP and Ethernet to each segment.
_PART_OVERHEAD, _SEGMENT_OVERHEAD, _SEGMENT = 39, 66, 1448


@dataclass(frozen=True)
class Padding:
    """A beat with a part, which is acknowledged as a frame is. It shows what the link carries."""

    size: int


def link_bits(sizes: Sequence[int]) -> int:
    """What a message with parts of these sizes takes of a link."""
    size = sum(sizes) + _PART_OVERHEAD * len(sizes)
    return 8 * (size + _SEGMENT_OVERHEAD * -(-size // _SEGMENT))


class Session:
    """It begins and ends with its connection, so no count survives that the other end has forgotten."""

    def __init__(self, now: float, ceiling: float | None = None, is_ipc: bool = False) -> None:
        self.clock = PeerClock()
        self.control = CongestionControl(ceiling, is_ipc)
        self.wall_offset = 0.0
        """The peer's Unix time minus ours."""
        self.heard = now
        self.is_late = False
        """Whether the last frame was held up on its way, and fresher ones are to follow."""
        self._packer, self._unpacker = Packer(), Unpacker()
        self._spoke = self._stamped = now
        self._echo: float | None = None
        self._acknowledged = self._received = self._reported = 0
        self._stalled: float | None = None

    def next_beat(self) -> float:
        """When the peer must hear from us: at once if it waits for an acknowledgement."""
        if self._received > self._reported:
            return self._spoke
        return min(self._spoke + BEAT_SECONDS, self._stamped + CLOCK_SECONDS)

    def write(self, message: wire.Message | Padding, now: float) -> list[bytes]:
        stamp = wire.Stamp(now, time.time(), self._echo, now - self.heard, self._received)
        if isinstance(message, Padding):
            parts, is_full = [*wire.pack(wire.BEAT, stamp), bytes(message.size)], True
        else:
            parts, is_full = self._packer.pack(message, stamp)
        bits = link_bits([*map(len, parts)])
        if len(parts) > 1:
            self.control.sent(bits, now, is_frame=not isinstance(message, wire.SnapshotPiece))
        else:
            self.control.spent(bits, now)
        self._spoke = now
        if is_full:
            self._stamped, self._reported = now, self._received
        return parts

    def read(self, parts: Sequence[bytes], now: float, arrived: float | None = None) -> wire.Message:
        """`arrived` is when the message reached this machine, if that is known to be before `now`."""
        arrived = now if arrived is None else arrived
        # Counted before it is checked, or malformed frames would close the sender's window for good.
        self._received += len(parts) > 1
        message, stamp = self._unpacker.unpack(parts)
        self.heard, self._echo = arrived, stamp.clock
        if stamp.echo is not None:
            self.clock.sample(stamp.echo, stamp.held, stamp.clock, arrived)
            self.control.echoed(stamp.echo, stamp.clock - stamp.held, arrived - stamp.echo - stamp.held, now)
        if (count := min(stamp.received - self._acknowledged, self.control.in_flight)) > 0:
            self._acknowledged += count
            self.control.acknowledged(count, stamp.clock - stamp.held, now)
        transit = 0.0 if self.clock.offset is None else max(0.0, now - stamp.clock + self.clock.offset)
        self.wall_offset = stamp.time + transit - time.time()
        if not isinstance(message, CodedFrame):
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
