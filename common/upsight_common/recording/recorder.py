"""From a sink to the disk."""

import logging
import math
import queue
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace

from upsight_common.client.subscriber import viewer_hello
from upsight_common.errors import MalformedError, UpsightError
from upsight_common.frames import CodedFrame, Reason
from upsight_common.logs import RateLimitedLog
from upsight_common.recording import MOST_AGE
from upsight_common.recording.settings import RecordSettings
from upsight_common.recording.writer import RecordingWriter
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client, Dialer
from upsight_common.transport.drops import Gate, Ledger
from upsight_common.transport.session import Session
from upsight_common.transport.target import Target

log = logging.getLogger(__name__)

BACKLOG_BYTES = 128 << 20
"""What may wait while the disk stalls. Past that, frames are dropped and counted."""
FRAME_OVERHEAD = 4096
POLL_SECONDS = 0.1


class Recorder:
    """Unlike a `Subscriber`, it keeps every frame rather than the newest, and decodes no video."""

    def __init__(self, settings: RecordSettings, target: Target, owner: str | None = None) -> None:
        """Limits delete only files of the same `owner`: by default, of the same sink, streams and kind."""
        hello = viewer_hello(settings.streams, not settings.enhanced, "png" if settings.lossless else None)
        self._writer, self._streams = RecordingWriter(settings.folder, settings.rotate), hello.streams
        self._backlog = _Backlog()
        self.dropped = self._backlog.dropped
        self._dialer = Dialer(target, hello, self._backlog)
        self._warnings = RateLimitedLog(log)
        self._stopping = False

    def run(self, seconds: float = math.inf) -> None:
        """For `seconds` from the first frame, or until `stop` is called. It waits through outages.

        It raises UpsightError if the disk fails, or at its end if the recording is empty or lacks frames.
        """
        log.info("waiting for frames of %s", ", ".join(self._streams) or "any stream")
        try:
            self._dialer.start()
            with closing(self._dialer):
                end = math.inf
                while not self._stopping and time.monotonic() < end:
                    if self._write_next(POLL_SECONDS):
                        end = min(end, time.monotonic() + seconds)
                problem = self._dialer.problem
            while self._write_next(0):
                pass
            self._writer.close()
        except OSError as error:
            with suppress(OSError):
                self._writer.close(finish=False)
            raise UpsightError(
                f"{self._writer.paths[-1]}: {error.strerror}. What was recorded until now can be read; "
                "make room or choose another disk, and record again"
            ) from None
        if not self._writer.frames:
            cause = problem or "no frame came; `upsight watch` shows the streams that are online"
            raise UpsightError(f"nothing was recorded: {cause}")
        dropped = "".join(f", {count} dropped ({reason})" for reason, count in self.dropped.items())
        files = len(self._writer.paths)
        log.info("stopped: %d frames in %d file%s%s", self._writer.frames, files, "s" * (files != 1), dropped)

    def stop(self) -> None:
        """Safe from any thread and in a signal handler."""
        self._stopping = True

    def _write_next(self, timeout: float) -> bool:
        if frame := self._backlog.take(timeout):
            try:
                if not self._writer.write(frame):
                    self.dropped["no_key_frame"] += 1
            except MalformedError as error:
                self.dropped["malformed"] += 1
                self._warnings.warn(frame.stream, f"dropped a frame of {frame.stream}: {error}")
            if frame.stream in self._writer.keys_wanted:
                self._backlog.keys_wanted.add(frame.stream)
        self._writer.sync()
        return frame is not None


class _Backlog(Client):
    """Between the link's thread and the writer's. Each has a byte count of its own, so none needs a lock."""

    def __init__(self) -> None:
        self.dropped = Counter[Reason]()
        self._gates = defaultdict[str, Gate](lambda: Gate(self.dropped))
        self._ledgers = defaultdict[str, Ledger](lambda: Ledger(self.dropped))
        self._frames = queue.SimpleQueue[tuple[CodedFrame, int]]()
        self._bytes_in = self._bytes_out = 0
        self.keys_wanted: set[str] = set()
        self._broken: set[str] = set()
        self._warnings = RateLimitedLog(log)

    def take(self, timeout: float) -> CodedFrame | None:
        try:
            frame, size = self._frames.get(timeout=timeout)
        except queue.Empty:
            return None
        self._bytes_out += size
        return frame

    def received(self, message: wire.Message, session: Session) -> None:
        if not (isinstance(message, CodedFrame) and (frame := self._gates[message.stream].admit(message))):
            return
        ledger, is_full = self._ledgers[frame.stream], self._bytes_in - self._bytes_out > BACKLOG_BYTES
        if is_full or (frame.stream in self._broken and not frame.is_key):
            ledger.drop(frame, "slow_reader")
            self._broken.add(frame.stream)
            if not is_full:
                self.keys_wanted.add(frame.stream)
            self._warnings.warn("slow", "writing cannot keep up, and frames are dropped: record less")
            return
        self._broken.discard(frame.stream)
        if not -1 < frame.age < MOST_AGE:
            frame = replace(frame, moment=time.monotonic())
        size = FRAME_OVERHEAD + frame.nbytes
        self._bytes_in += size
        self._frames.put((ledger.pass_on(frame), size))

    def next_message(self, session: Session) -> wire.Message | None:
        return wire.KeyRequest(stream=self.keys_wanted.pop()) if self.keys_wanted else None
