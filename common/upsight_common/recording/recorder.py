"""From a sink to the disk."""

import logging
import math
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress

from upsight_common.client.subscriber import viewer_hello
from upsight_common.errors import UpsightError
from upsight_common.frames import CodedFrame, Reason
from upsight_common.logs import RateLimitedLog
from upsight_common.recording.settings import RecordSettings
from upsight_common.recording.spool import Spool
from upsight_common.recording.writer import RecordingWriter
from upsight_common.transport import wire
from upsight_common.transport.dialer import PATIENCE, Client, Dialer
from upsight_common.transport.drops import Gate
from upsight_common.transport.session import Session
from upsight_common.transport.target import Target

log = logging.getLogger(__name__)

BACKLOG_BYTES = 128 << 20
"""What may wait while the disk stalls. Past that, frames are dropped and counted."""
FINISH_SECONDS = 30.0
"""For what the sink still holds when the recorder stops."""


class Recorder:
    """Unlike a `Subscriber`, it keeps every frame rather than the newest, and decodes no video."""

    def __init__(self, settings: RecordSettings, target: Target, owner: str | None = None) -> None:
        """Limits delete only files of the same `owner`: by default, of the same sink, streams and kind."""
        hello = viewer_hello(settings.streams, not settings.enhanced, "png" if settings.lossless else None)
        self._streams = hello.streams
        owner = owner or repr((target.address.endpoint, sorted(hello.streams), hello.raw, hello.codec))
        self._writer = RecordingWriter(settings.folder, settings.rotate, settings.limits(owner))
        self.dropped = Counter[Reason]()
        self._spool = Spool(BACKLOG_BYTES, self.dropped)
        self._link = _Link(self._spool, self.dropped)
        self._dialer = Dialer(target, hello.model_copy(update={"complete": True}), self._link)
        self._stops = 0

    def run(self, seconds: float = math.inf) -> None:
        """For `seconds` from the first frame, or until `stop` is called. It waits through outages.

        It raises UpsightError if the disk fails, or at its end if the recording is empty or lacks frames.
        """
        log.info("waiting for frames of %s", ", ".join(self._streams) or "any stream")
        writer = self._writer
        try:
            self._dialer.start()
            with closing(self._dialer):
                self._record(seconds)
                problem = self._dialer.problem
                has_last_frames = self._finish()
            while self._spool.write_next(writer, 0):
                pass
            writer.close()
        except OSError as error:
            raise UpsightError(
                f"{error.filename or writer.path}: {error.strerror}. "
                "What was recorded until now can be read; make room or choose another disk, and record again"
            ) from None
        finally:
            with suppress(OSError):
                writer.close(finish=False)
        if not writer.frames:
            cause = problem or "no frame came; `upsight watch` shows the streams that are online"
            raise UpsightError(f"nothing was recorded: {cause}")
        dropped = "".join(f", {count} dropped ({reason})" for reason, count in self.dropped.items())
        log.info(
            "stopped: %d frames in %d file%s%s",
            writer.frames,
            writer.files,
            "s" * (writer.files != 1),
            dropped,
        )
        lost = self._link.lost + self._spool.overflowed + self._spool.unwritten
        if lacks := [f"{lost} frames"] * bool(lost) + ["the last frames"] * (not has_last_frames):
            raise UpsightError(f"the recording lacks {' and '.join(lacks)} that the sink received")

    def stop(self) -> None:
        """Safe from any thread and in a signal handler. A second call gives up on the last frames."""
        self._stops += 1

    def _record(self, seconds: float) -> None:
        end = math.inf
        while not self._stops and time.monotonic() < end:
            self._spool.write_next(self._writer)
            if self._writer.frames:
                end = min(end, time.monotonic() + seconds)
            if self._spool.keys_wanted:
                self._dialer.wake()

    def _finish(self) -> bool:
        """Whether all has come that the sink had until now."""
        link, end = self._link, time.monotonic() + FINISH_SECONDS
        link.is_finishing = True
        self._dialer.wake()
        while link.is_delivering and self._stops < 2 and time.monotonic() < end:
            self._spool.write_next(self._writer, 0.02)
        return not (link.is_delivering or link.is_cut)


class _Link(Client):
    """It counts what is lost between the sink and here, as against what never reached the sink."""

    def __init__(self, spool: Spool, dropped: Counter[Reason]) -> None:
        self._spool, self._dropped = spool, dropped
        self._gates = defaultdict[str, Gate](lambda: Gate(dropped))
        self._last: dict[str, tuple[str, int]] = {}
        """Each stream's run and sequence, since this sink started."""
        self._session: Session | None = None
        self._sink = ""
        self._dropped_by_sink = self._dropped_earlier = self._missed = 0
        self.is_delivering = self.is_finishing = self._has_said_finish = False
        self.is_cut = False
        """Whether the link has failed, rather than the sink stopped."""
        self._warnings = RateLimitedLog(log)

    @property
    def lost(self) -> int:
        return max(
            self._dropped_earlier + self._dropped_by_sink, self._dropped["slow_downlink"] + self._missed
        )

    def connected(self, session: Session) -> None:
        self._session, self._has_said_finish, self.is_cut = session, False, self.is_cut and self.is_finishing
        self._dropped_earlier, self._dropped_by_sink = self._dropped_earlier + self._dropped_by_sink, 0

    def disconnected(self) -> None:
        if self._session:
            self.is_cut = time.monotonic() - self._session.heard > PATIENCE
        self._session, self.is_delivering = None, False

    def received(self, message: wire.Message, session: Session) -> None:
        if isinstance(message, wire.Delivery):
            self._note(message)
        elif isinstance(message, CodedFrame) and (frame := self._gates[message.stream].admit(message)):
            self._count_gap(message)
            self._spool.put(frame)

    def next_message(self, session: Session) -> wire.Message | None:
        if self.is_finishing and not self._has_said_finish:
            self._has_said_finish = True
            return wire.Finish()
        stream = self._spool.key_to_ask_for()
        return wire.KeyRequest(stream=stream) if stream else None

    def _note(self, delivery: wire.Delivery) -> None:
        if delivery.sink != self._sink:
            self._sink, self._last = delivery.sink, {}
        cause = "the recorder or its link is too slow"
        if delivery.dropped > self._dropped_by_sink:
            self._warnings.warn("dropped", f"the recording is losing frames: {cause}")
        elif delivery.behind:
            self._warnings.warn(
                "behind", f"the recording is {delivery.behind:.0f} s behind the sink: {cause}"
            )
        self._dropped_by_sink, self.is_delivering = delivery.dropped, not delivery.finished

    def _count_gap(self, frame: CodedFrame) -> None:
        run, sequence = self._last.get(frame.stream, (frame.run, frame.sequence))
        self._last[frame.stream] = frame.run, frame.sequence
        gap = frame.sequence - (sequence + 1 if run == frame.run else 0) - sum(frame.skipped.values())
        if gap > 0:
            self._missed += gap
            log.warning(
                "the recording lacks %d frames of %s: the link to the sink was down", gap, frame.stream
            )
