"""Between a camera's thread and its link's. Only a frame that leaves is encoded, and as the link allows."""

import logging
import math
import re
import threading
import time
from collections import Counter

from upsight_common.client import snapshots
from upsight_common.client.passthrough import Passthrough
from upsight_common.errors import UpsightError
from upsight_common.frames import CodedFrame, Frame, FrameInfo, Reason
from upsight_common.logs import RateLimitedLog
from upsight_common.media.adaptive import Budget
from upsight_common.media.codecs import FrameEncoder
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client
from upsight_common.transport.drops import FrameQueue, Ledger, reason_for
from upsight_common.transport.session import Padding, Session

log = logging.getLogger(__name__)

PROBE = Padding(24_000)
"""It goes before the first key frame, which can then be as good as the link allows, and no larger."""
SPARE_USE = 0.95
"""Of the time between two frames, how much the first and a piece of a snapshot may fill."""
QUICK_KEY_PERIOD, QUICK_KEY_BITS = 0.25, 1.0
"""Key frames are quick if a frame comes this often, and the link has room for so many bits to a pixel."""


class Outbox(Client):
    def __init__(self, encoder: FrameEncoder, dropped: Counter[Reason]) -> None:
        self.changed = threading.Condition()
        self.stream_problem: str | None = None
        self.snapshots = snapshots.SnapshotSender()
        self._encoder, self._camera = encoder, Passthrough()
        self._spare_bytes: float | None = None
        """What the link can take between the last frame and the next."""
        self._queue = FrameQueue[Frame | CodedFrame](dropped)
        self._failures = Ledger(dropped)
        self._session: Session | None = None
        self._is_passing = self._is_key_wanted = self._is_unconfirmed = self._is_probing = False
        self._has_quick_keys = self._has_offered_keys = False
        self._warnings = RateLimitedLog(log)

    def put(self, frame: Frame | CodedFrame) -> None:
        """Frames must come in order."""
        if isinstance(frame, CodedFrame):
            self._camera.add(frame)
        with self.changed:
            session, now, was_passing = self._session, time.monotonic(), self._is_passing
            if not (session and isinstance(frame, CodedFrame)):
                self._is_passing = False
            elif frame.is_key:
                self._is_passing, self._is_key_wanted = self._camera.may_begin(session.control), False
            elif self._is_key_wanted and not self._camera.has_key_soon(frame.moment):
                self._is_passing = False
            put = self._queue.put if was_passing and self._is_passing else self._queue.replace_all
            put(frame, "slow_uplink" if session else "node_offline", now)

    def skip(self, frame: FrameInfo, reason: Reason) -> None:
        with self.changed:
            self._queue.ledger.drop(frame, reason)

    def is_delivered(self) -> bool:
        return not (self._queue or self._is_unconfirmed)

    def close(self) -> None:
        """After the link's thread has ended."""
        with self.changed:
            self._queue.clear("node_offline")
        self._encoder.close()
        self.snapshots.close()

    def connected(self, session: Session) -> None:
        self._encoder.close()  # This link may be another, and its decoder knows nothing.
        self.snapshots.restart()
        with self.changed:
            self._session, self._is_probing = session, False
            self._has_quick_keys = self._has_offered_keys = False
            self._queue.expire("node_offline", time.monotonic())
            waiting = self._queue.peek() if self._queue else None
            self._is_passing = (
                isinstance(waiting, CodedFrame) and waiting.is_key and self._camera.may_begin(session.control)
            )

    def disconnected(self) -> None:
        with self.changed:
            self._session, self.stream_problem = None, None
            self._is_passing = self._is_unconfirmed = False
            self._queue.keep_newest("node_offline")

    def received(self, message: wire.Message, session: Session) -> None:
        with self.changed:
            self._is_unconfirmed = session.control.in_flight > 0
            if isinstance(message, wire.KeyRequest):
                self._is_key_wanted = True
            self.changed.notify_all()
        if isinstance(message, wire.Status) and message.problem != self.stream_problem:
            self.stream_problem = message.problem
            if message.problem:
                cause = re.sub(r"\d", "", message.problem)
                self._warnings.warn(cause, f"the sink says of {message.stream}: {message.problem}")

    def next_turn(self, session: Session) -> float:
        now = time.monotonic()
        return now + self._wait(session, now) if self._queue and self._session else math.inf

    def next_message(self, session: Session) -> wire.Message | Padding | None:
        spare_bytes, self._spare_bytes = self._spare_bytes, None
        if spare_bytes is not None and (piece := self.snapshots.next_piece(spare_bytes)):
            return piece
        if self._has_offered_keys != self._has_quick_keys:
            self._has_offered_keys = self._has_quick_keys
            return wire.KeyOffer(quick=self._has_quick_keys)
        rate = session.control.spare_rate(time.monotonic())
        if isinstance(frame := self._next_frame(session), CodedFrame):
            self._spare_bytes = SPARE_USE * rate * min(self._queue.period, 0.5) / 8 - frame.nbytes
        return frame

    def _next_frame(self, session: Session) -> CodedFrame | Padding | None:
        control, now, queue = session.control, time.monotonic(), self._queue
        with self.changed:
            if not queue:
                return None
            if self._is_passing and self._encoder.is_video and isinstance(first := queue.peek(), CodedFrame):
                self._is_passing = self._camera.may_go_on(first, queue.waited(now), control, now)
            if not (is_passing := self._is_passing):
                queue.keep_newest("slow_uplink")
            if self._wait(session, now):
                return None
            self._is_unconfirmed = True
            knows_link = control.is_measured or control.in_flight or control.ceiling < math.inf
            if self._encoder.is_video and not (is_passing or knows_link):
                self._is_probing = True
                return PROBE
            frame = queue.take()
            self._has_quick_keys = self._could_send_key(frame, control.most_frame_bits)
            if self._is_key_wanted and not is_passing:
                self._is_key_wanted = False
                self._encoder.request_key()
        if is_passing and isinstance(frame, CodedFrame):
            self._encoder.close()
            return self._failures.pass_on(frame)
        # Bits beyond the camera's own would mostly go to its coding errors.
        share = 1 - snapshots.SHARE * self.snapshots.is_waiting
        bitrate = min(
            share * control.spare_rate(now),
            self._camera.bitrate if isinstance(frame, CodedFrame) else math.inf,
        )
        return self._encode(frame, Budget(bitrate, control.most_frame_bits, queue.period))

    def _could_send_key(self, frame: Frame | CodedFrame, most_bits: float) -> bool:
        """Of a camera's own packets, one could be made only by decoding them and encoding them again."""
        if not (isinstance(frame, Frame) and self._encoder.is_video):
            return False
        slack = 1.5 if self._has_quick_keys else 1
        pixels = sum(track.layout.width * track.layout.height for track in frame.tracks.values())
        return self._queue.period < slack * QUICK_KEY_PERIOD and slack * most_bits > QUICK_KEY_BITS * pixels

    def _wait(self, session: Session, now: float) -> float:
        if self._is_probing and not session.control.is_measured:
            return math.inf
        return session.control.wait(now, self._encoder.is_video)

    def _encode(self, frame: Frame | CodedFrame, budget: Budget) -> CodedFrame | None:
        try:
            pixels = self._camera.decoder.decode(frame) if isinstance(frame, CodedFrame) else frame
            return self._failures.pass_on(self._encoder.encode(pixels, budget))
        except Exception as error:  # One frame must not cost the link.
            self._encoder.close()
            self._failures.drop(frame, reason_for(error))
            unexpected = None if isinstance(error, UpsightError) else error
            self._warnings.warn(type(error).__name__, f"{frame.stream}: dropped a frame: {error}", unexpected)
            return None
