"""What all cameras share: a thread that drains the device, keeps what is fresh, and reopens it."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing

from upsight_common.media.packet import Packet
from upsight_node.sources.source import Capture, Captures, Source, SourceError

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0
STALL_SECONDS = 5.0
"""A camera that is silent for this long counts as lost."""
MOST_PACKETS, MOST_PACKET_BYTES = 120, 32 << 20


class CaptureQueue:
    """Of frames it keeps the newest. Video packets depend on each other, so it keeps all, up to a bound."""

    def __init__(self) -> None:
        self._waiting = deque[Capture]()
        self._awaits_key = False

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, capture: Capture) -> int:
        """How many frames that drops."""
        packet, before = _video_packet(capture), len(self._waiting)
        queued = [each for each in map(_video_packet, self._waiting) if each]
        is_full = len(queued) >= MOST_PACKETS or sum(len(each.data) for each in queued) > MOST_PACKET_BYTES
        if packet is None or is_full or not queued:
            self._waiting.clear()
        self._awaits_key = packet is not None and not packet.key and (self._awaits_key or is_full)
        if not self._awaits_key:
            self._waiting.append(capture)
        return before + 1 - len(self._waiting)

    def take(self) -> Capture | None:
        return self._waiting.popleft() if self._waiting else None


def _video_packet(capture: Capture) -> Packet | None:
    return capture.frame if isinstance(capture.frame, Packet) and capture.frame.is_video else None


class LiveCamera(Source):
    """Runs `capture` again whenever it fails or ends.

    A device that fails before its first image is most likely misnamed, so `read` raises that error.
    A `patient` camera is waited for instead, as suits one that boots elsewhere on the network.
    """

    live = True

    def __init__(self, name: str, capture: Callable[[], Captures], patient: bool = False) -> None:
        self._name, self._capture, self._patient = name, capture, patient
        self._queue = CaptureQueue()
        self._failure: SourceError | None = None
        self._delivered = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="upsight-camera", daemon=True)
        self._thread.start()

    def read(self, timeout: float | None = None) -> Capture:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._failure, timeout)
            capture = self._queue.take()
        if capture is None:
            raise self._failure or TimeoutError(f"no image from {self._name}")
        return capture

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2 * STALL_SECONDS)

    def _run(self) -> None:
        pause = FIRST_PAUSE
        while not self._closed.is_set():
            self.attempts += 1
            delivered = self._delivered
            failure = self._drain()
            if self._delivered > delivered:
                pause = FIRST_PAUSE
            elif failure is None:
                failure = SourceError(f"{self._name} delivers no images")
            if not (self._patient or self._delivered):
                with self._changed:
                    self._failure = failure
                    self._changed.notify_all()
                return
            if failure and str(failure) != self.problem and not self._closed.is_set():
                self.problem = str(failure)
                log.warning("%s; trying again", failure)
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _drain(self) -> SourceError | None:
        """Open the camera and take its captures for as long as they come."""
        try:
            with closing(self._capture()) as captures:
                delivered = self._delivered
                for capture in captures:
                    if self._closed.is_set():
                        break
                    if capture is None:
                        self.dropped += 1
                        continue
                    if self.problem:
                        log.info("%s delivers images", self._name)
                        self.problem = None
                    with self._changed:
                        self.reopened += 0 < delivered == self._delivered
                        self._delivered += 1
                        self.dropped += self._queue.put(capture)
                        self._changed.notify()
        except SourceError as error:
            return error
        except Exception as error:  # Each camera library has errors of its own, and all mean the same.
            return SourceError(f"{self._name}: {str(error) or type(error).__name__}")
        return None
