"""Frames on their way to the disk, so that a disk that stalls holds up nobody."""

import logging
import math
import queue
import time
from collections import Counter, defaultdict
from dataclasses import replace

from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Reason
from upsight_common.logs import RateLimitedLog
from upsight_common.recording import MOST_AGE
from upsight_common.recording.writer import RecordingWriter
from upsight_common.transport.drops import Ledger

log = logging.getLogger(__name__)

FRAME_OVERHEAD = 4096
POLL_SECONDS = 0.1
KEY_SECONDS = 1.5
"""A key frame that was asked for has this long to get here, before another is."""


class Spool:
    """One thread puts and another writes. Each has a byte count of its own, so none needs a lock."""

    def __init__(self, most_bytes: int, dropped: Counter[Reason]) -> None:
        self._most_bytes, self._dropped = most_bytes, dropped
        self._ledgers = defaultdict[str, Ledger](lambda: Ledger(dropped))
        self._frames = queue.SimpleQueue[tuple[CodedFrame, int]]()
        self._bytes_in = self._bytes_out = 0
        self._broken: set[str] = set()
        self._begun: set[str] = set()
        self.keys_wanted: set[str] = set()
        self._asked: dict[str, float] = {}
        self.overflowed = self.unwritten = 0
        """Frames that found no room, and those that could not be stored."""
        self._put_warnings, self._write_warnings = RateLimitedLog(log), RateLimitedLog(log)

    def put(self, frame: CodedFrame) -> None:
        ledger, is_full = self._ledgers[frame.stream], self._bytes_in - self._bytes_out > self._most_bytes
        if is_full or (frame.stream in self._broken and not frame.is_key):
            ledger.drop(frame, "slow_reader")
            self.overflowed += 1
            self._broken.add(frame.stream)
            if not is_full:
                self.keys_wanted.add(frame.stream)
            self._put_warnings.warn("slow", "the recording is losing frames: the disk cannot keep up")
            return
        self._broken.discard(frame.stream)
        if not -1 < frame.age < MOST_AGE:
            frame = replace(frame, moment=time.monotonic())
        size = FRAME_OVERHEAD + frame.nbytes
        self._bytes_in += size
        self._frames.put((ledger.pass_on(frame), size))

    def key_to_ask_for(self) -> str | None:
        """A stream whose encoder should make a key frame. For the thread that puts."""
        now = time.monotonic()
        for stream in self.keys_wanted.copy():
            if now - self._asked.get(stream, -math.inf) > KEY_SECONDS:
                self.keys_wanted.discard(stream)
                self._asked[stream] = now
                return stream
        return None

    def take(self, timeout: float) -> CodedFrame | None:
        try:
            frame, size = self._frames.get(timeout=timeout)
        except queue.Empty:
            return None
        self._bytes_out += size
        return frame

    def write_next(self, writer: RecordingWriter, timeout: float = POLL_SECONDS) -> bool:
        """Whether there was a frame. Raises OSError if the disk fails."""
        if frame := self.take(timeout):
            self._write(writer, frame)
        writer.sync()
        return frame is not None

    def _write(self, writer: RecordingWriter, frame: CodedFrame) -> None:
        stream = frame.stream
        try:
            if writer.write(frame):
                self._begun.add(stream)
            elif stream in self._begun:
                self._lose(stream, "no_key_frame", "its file had to end before a key frame came")
        except MalformedError as error:
            self._lose(stream, "malformed", str(error))
        (self.keys_wanted.add if stream in writer.keys_wanted else self.keys_wanted.discard)(stream)

    def _lose(self, stream: str, reason: Reason, why: str) -> None:
        self._dropped[reason] += 1
        self.unwritten += 1
        self._write_warnings.warn((stream, reason), f"the recording is losing frames of {stream}: {why}")
