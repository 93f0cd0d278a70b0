"""Packets that nobody has decoded yet, kept so that anybody can, later."""

import threading
from collections import deque
from dataclasses import dataclass

from upsight_common.errors import UpsightError
from upsight_common.frames import CodedFrame, Frame
from upsight_common.media.codecs import FrameDecoder

SPARE_FRAMES = 16
"""A frame that is no older than this can still be decoded after a newer key frame has come."""


class OvertakenError(UpsightError):
    """Video is decoded forwards only."""


@dataclass(frozen=True)
class _Entry:
    frame: CodedFrame
    index: int
    bytes_before: int


class PacketHistory:
    """One stream's latest video, back to a key frame if the limits allow. Any thread may use it."""

    def __init__(self, most_frames: int, most_bytes: int) -> None:
        self._most_frames, self._most_bytes = most_frames, most_bytes
        self._lock = threading.Lock()
        self._entries = deque[_Entry]()
        self._keys = deque[int]()
        self._count = self._bytes = 0

    def add(self, frame: CodedFrame) -> None:
        with self._lock:
            entries, keys = self._entries, self._keys
            if not frame.is_video:
                entries.clear()
                return
            entries.append(_Entry(frame, self._count, self._bytes))
            if frame.is_key:
                keys.append(self._count)
            self._count, self._bytes = self._count + 1, self._bytes + frame.nbytes
            while len(keys) > 1 and keys[1] < self._count - SPARE_FRAMES:
                keys.popleft()
            while len(entries) > 1 and (
                len(entries) > self._most_frames
                or self._bytes - entries[0].bytes_before > self._most_bytes
                or (keys and entries[0].index < keys[0] < self._count - SPARE_FRAMES)
            ):
                entries.popleft()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def leading_to(self, frame: CodedFrame, decoded: int) -> tuple[list[CodedFrame], int]:
        """What a decoder needs that has had the frame with the index `decoded`, and `frame`'s own index."""
        needed, index = [frame], None
        with self._lock:
            for entry in reversed(self._entries if frame.is_video else ()):
                if index is None:
                    if (entry.frame.run, entry.frame.sequence) != (frame.run, frame.sequence):
                        continue
                    index = entry.index
                elif entry.index > decoded:
                    needed.append(entry.frame)
                if entry.frame.is_key or entry.index <= decoded + 1:
                    return needed[::-1], index
        return [frame], decoded if index is None else index

    def backlog(self, decoded: int) -> tuple[int, int]:
        """The frames that such a decoder needs to reach the newest, and the bytes of those that are kept."""
        with self._lock:
            entry, frames = self._next_needed(decoded)
            return frames, self._bytes - entry.bytes_before if entry else 0

    def endangered(self, decoded: int) -> CodedFrame | None:
        """The next frame that such a decoder needs, if that is halfway to being forgotten."""
        with self._lock:
            entry, frames = self._next_needed(decoded)
            if entry is None:
                return None
            is_far = frames > self._most_frames / 2 or self._bytes - entry.bytes_before > self._most_bytes / 2
            return entry.frame if is_far else None

    def _next_needed(self, decoded: int) -> tuple[_Entry | None, int]:
        """Or the oldest, if that is forgotten; and how many frames there have been from there on."""
        entries, first = self._entries, max(decoded + 1, self._keys[-1] if self._keys else 0)
        if not entries or first >= self._count:
            return None, 0
        return entries[max(first - entries[0].index, 0)], self._count - first


class Cursor:
    """One decoder's place in a history."""

    def __init__(self, history: PacketHistory) -> None:
        self._history, self._decoded = history, -1

    @property
    def endangered(self) -> CodedFrame | None:
        return self._history.endangered(self._decoded)

    @property
    def backlog(self) -> tuple[int, int]:
        return self._history.backlog(self._decoded)

    def advance(self, frame: CodedFrame) -> list[CodedFrame]:
        """The frames to decode, which end with `frame`. If some are forgotten, the decoder will say so."""
        frames, self._decoded = self._history.leading_to(frame, self._decoded)
        return frames

    def rewind(self) -> None:
        """The decoder was lost."""
        self._decoded = -1


class LazyDecoder:
    """It decodes only when a frame is asked for. Any thread may use it."""

    def __init__(self, history: PacketHistory) -> None:
        self._cursor, self._decoder, self._lock = Cursor(history), FrameDecoder(), threading.Lock()
        self._last = "", -1

    def decode(self, frame: CodedFrame) -> Frame:
        with self._lock:
            run, sequence = self._last
            if frame.is_video and frame.run == run and frame.sequence < sequence:
                raise OvertakenError("a later frame has been decoded")
            self._last = frame.run, frame.sequence
            return self._decoder.decode(*self._cursor.advance(frame))

    def keep_up(self) -> None:
        """For a stream that cannot be asked for a key frame: decode what would otherwise be forgotten."""
        while frame := self._cursor.endangered:
            self.decode(frame)
