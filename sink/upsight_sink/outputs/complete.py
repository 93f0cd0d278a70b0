"""A subscriber that wants every frame rather than the newest: a recorder."""

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from secrets import token_hex

from upsight_common.frames import CodedFrame, FrameInfo, Role
from upsight_common.media.packet import Packet
from upsight_common.transport import wire
from upsight_common.transport.drops import Ledger, reason_for
from upsight_sink.ingest.port import Peer, Port
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.intrinsics import Intrinsics
from upsight_sink.outputs.viewer import Viewer
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Statistics

MOST_SECONDS, MOST_BYTES = 20.0, 64 << 20
"""What may wait for one recorder. Past either, frames are dropped until half of it has gone."""
BEHIND_SECONDS = 5.0
"""From here on, the recorder is told."""
FRAME_OVERHEAD = 2048
LEAST_WINDOW = 16

_SINK = token_hex(8)


@dataclass(eq=False)
class _Waiting:
    info: FrameInfo
    packets: Mapping[Role, Packet]
    stills: Mapping[Role, Future[Packet]]
    since: float
    size: int
    is_encoded: bool = False


class CompleteViewer(Viewer):
    """One queue for all its streams. Stills are encoded at once, so that no pixels wait."""

    def __init__(
        self,
        peer: Peer,
        port: Port,
        loop: Loop,
        encoders: Encoders,
        statistics: Statistics,
        intrinsics: Intrinsics,
    ) -> None:
        super().__init__(peer, port, loop, encoders, statistics, intrinsics)
        self._waiting, self._bytes = deque[_Waiting](), 0
        self._refused: dict[str, Ledger] = {}
        self._broken: set[str] = set()
        self._dropped = 0
        self._is_full = self._is_finishing = False
        self._told: wire.Delivery | None = None

    def finish(self) -> None:
        """Take no more frames, and say when the last has gone."""
        self._is_finishing = True

    def is_ready(self, stream: str, now: float) -> bool:
        waited = self._waited(now)
        self._is_full = max(waited / MOST_SECONDS, self._bytes / MOST_BYTES) > (0.5 if self._is_full else 1)
        return not (self._is_full or self._is_finishing)

    def deliver(self, frame: CodedFrame | FrameHandle) -> bool:
        stream, now = frame.stream, time.monotonic()
        if self._is_finishing:
            return True
        ledger = self._ledger(self._refused, stream)
        if not self.is_ready(stream, now) or (stream in self._broken and not frame.is_key):
            ledger.drop(frame, "slow_downlink")
            self._broken.add(stream)
            self._dropped += 1
            return False
        self._broken.discard(stream)
        info = FrameInfo(**ledger.pass_on(frame).info())
        if isinstance(frame, CodedFrame):
            waiting = _Waiting(info, frame.packets, {}, now, FRAME_OVERHEAD + frame.nbytes)
        else:
            pixels = sum(layout.width * layout.height for layout in frame.layouts.values())
            waiting = _Waiting(info, {}, self._stills(frame), now, FRAME_OVERHEAD + 2 * pixels)
        self._waiting.append(waiting)
        self._bytes += waiting.size
        self._weigh_when_encoded(waiting)
        return True

    def tick(self, now: float) -> None:
        for ledgers in self._refused, self._failures:
            for name in ledgers.keys() - self._streams.keys() - self._queues.keys():
                del ledgers[name]
        self._broken &= self._streams.keys()
        super().tick(now)
        self.report()

    def report(self) -> None:
        """It goes ahead of the frames that wait, so a recorder hears of a loss at once."""
        waited, is_finished = self._waited(time.monotonic()), self._is_finishing and not self._waiting
        behind = float(waited // 1) if waited > BEHIND_SECONDS else 0.0
        news = wire.Delivery(sink=_SINK, dropped=self._dropped, behind=behind, finished=is_finished)
        if news != self._told and not self._has_left:
            self._told = news
            self._port.send(self.peer, news)

    def _waited(self, now: float) -> float:
        return now - self._waiting[0].since if self._waiting else 0.0

    def _ledger(self, ledgers: dict[str, Ledger], stream: str) -> Ledger:
        if stream not in ledgers:
            ledgers[stream] = Ledger(self._streams[stream].dropped if stream in self._streams else None)
        return ledgers[stream]

    def _weigh_when_encoded(self, waiting: _Waiting) -> None:
        if pending := next((still for still in waiting.stills.values() if not still.done()), None):
            self._loop.when_done(pending, lambda _: self._weigh_when_encoded(waiting))
            return
        if waiting.stills and not any(still.exception() for still in waiting.stills.values()):
            waiting.packets = {role: still.result() for role, still in waiting.stills.items()}
            size = FRAME_OVERHEAD + sum(len(packet.data) for packet in waiting.packets.values())
            self._bytes, waiting.size = self._bytes + size - waiting.size, size
        waiting.is_encoded = True
        self._send()

    def _send(self) -> None:
        control = self.peer.session.control
        while (
            self._waiting
            and self._waiting[0].is_encoded
            and not self._has_left
            and control.wait(time.monotonic(), True, LEAST_WINDOW) <= 0
        ):
            waiting = self._waiting.popleft()
            self._bytes -= waiting.size
            failures = self._ledger(self._failures, waiting.info.stream)
            if error := next(filter(None, (still.exception() for still in waiting.stills.values())), None):
                failures.drop(waiting.info, reason_for(error))
                self._dropped += 1
            else:
                frame = CodedFrame(**waiting.info.info(), packets=waiting.packets)
                self._transmit(failures.pass_on(frame))
        if self._is_finishing:
            self.report()
