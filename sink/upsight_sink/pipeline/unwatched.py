"""What is done for a stream that nobody watches, so that its health is known and a watcher served."""

import math
from dataclasses import dataclass

from upsight_common.frames import CodedFrame
from upsight_common.media.history import Cursor
from upsight_sink.statistics import Stream

CHECK_SECONDS, CHECKED_FRAMES = 5.0, 2
"""So often, a key frame and the frame after it are decoded, to see that they can be."""
DOUBTED_FRAMES = 15
"""After a failure, so many frames are restored even for nobody, so that it is counted and told."""
RELEASE_SECONDS = 12.0
"""After so long unwatched, a stream gives back what restoring and encoding took."""
KEY_PATIENCE = 2.0
FAR_FRAMES, FAR_PIXELS, FAR_BYTES = 240, 200_000_000, 6 << 20
"""Undecoded video that a first watcher may have to wait for: about half a second of work."""


@dataclass(eq=False)
class Input:
    """A stream that one worker decodes, and how far it has."""

    stream: Stream
    cursor: Cursor

    @property
    def is_far(self) -> bool:
        frames, size = self.cursor.backlog
        width, height = self.stream.sent[1].size if self.stream.sent else (0, 0)
        return frames > FAR_FRAMES or frames * width * height > FAR_PIXELS or size > FAR_BYTES

    @property
    def must_keep_up(self) -> bool:
        """Its key frames are rare, and none can be had in a hurry. So it is decoded after all, in batches."""
        return not self.stream.has_quick_keys and self.is_far

    @property
    def needs_key(self) -> bool:
        return self.stream.has_quick_keys and self.is_far


class Standby:
    """Of one stream."""

    def __init__(self) -> None:
        self.frame: CodedFrame | None = None
        """The newest, if it was not restored. A first watcher gets it."""
        self.doubts = 0
        self.has_snapshots = False
        """Then every frame is decoded, since a snapshot counts only beside the frame of its instant."""
        self._checks_left, self._next_check = CHECKED_FRAMES, -math.inf
        self._release = self._key_asked = math.inf

    def hold(self, frame: CodedFrame, now: float) -> None:
        self.frame = frame
        if frame.is_key and now >= self._next_check:
            self._checks_left, self._next_check = CHECKED_FRAMES, now + CHECK_SECONDS

    def resume(self, now: float) -> None:
        """A frame is being restored."""
        self.frame, self._checks_left, self._next_check = None, 0, now + CHECK_SECONDS
        self._release, self._key_asked = now + RELEASE_SECONDS, math.inf

    def awaits_key(self, own: Input, now: float) -> bool:
        """Whether a first watcher is better served by a new key frame, which is then asked for."""
        if not (self.frame and own.needs_key):
            return False
        own.stream.request_key()
        self._key_asked = min(self._key_asked, now)
        return now - self._key_asked < KEY_PATIENCE

    def is_decoding_due(self, own: Input) -> bool:
        return self._checks_left > 0 or self.has_snapshots or own.must_keep_up

    def is_release_due(self, now: float) -> bool:
        return now >= self._release

    def checked(self, now: float) -> None:
        self._checks_left = max(0, self._checks_left - 1)
        if self.is_release_due(now):
            self._release = math.inf
