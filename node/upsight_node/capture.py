"""The node: read a source, keep its rate, make the tracks, and hand them to a publisher."""

import logging
import math
import time
from dataclasses import replace

from upsight_common.client.publisher import Publisher
from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_common.media.frame import Size, VideoFrame
from upsight_node.pacer import POLL_SECONDS, Pacer
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture, Source

log = logging.getLogger(__name__)

DEFAULT_RATE = 30.0
CONNECT_SECONDS = 1.0
STALL_SECONDS, STALL = 5.0, "the camera delivers no images"
GIVE_UP_SECONDS = 30.0
"""Then the watchdog starves: a driver that is stuck for good lets go only when the process restarts."""


class Node:
    def __init__(self, settings: NodeSettings, pacer: Pacer) -> None:
        self._settings, self._pacer = settings, pacer
        shrink, blur = settings.shrink, settings.blur
        self._degradation = Degradation(shrink, shrink / 2 if blur is None else blur) if shrink else None
        if self._degradation:
            blur = self._degradation.blur * (settings.scale or 1)
        self.publisher = Publisher(
            settings.sink,
            settings.name,
            key=settings.key,
            codec=settings.codec,
            bitrate=settings.bitrate,
            quality=settings.quality,
            blur=blur,
            scale=shrink * (settings.scale or 1) if shrink else settings.scale,
        )
        self._recorder = None
        if settings.record:
            from upsight_node.recorder import NodeRecorder

            self._recorder = NodeRecorder(self.publisher.name, settings, settings.record)
        self._next_snapshot = -math.inf
        self._warnings = RateLimitedLog(log)

    def run(self, source: Source) -> None:
        """Publish until the source ends or the pacer is stopped."""
        rate = self._settings.rate or (math.inf if source.live else source.rate or DEFAULT_RATE)
        period = 1 / rate
        self._pacer.supervisor.ready()
        log.info("ready: publishing %s", self.publisher.name)
        if not source.live:
            self._pacer.await_links([self.publisher], CONNECT_SECONDS)
        due, missed = time.monotonic(), source.dropped
        while capture := self._read(source):
            if not source.live:
                due += capture.interval - period if capture.interval and not self._settings.rate else 0
                self._pacer.sleep_until(due)
            elif time.monotonic() < due - period / 4:  # The slack keeps jitter from halving the rate.
                continue
            # A rate would have passed over most of them, and the wait for a first key frame is no loss.
            if self.publisher.captured and not self._settings.rate:
                self.publisher.count_missed(source.dropped - missed)
            missed = source.dropped
            captured_at = capture.captured_at if source.live else time.time()
            if self._recorder:
                self._recorder.put(capture, self.publisher.captured, captured_at)
            self._send(capture, captured_at)
            del capture  # Or it would take up memory while the next is made.
            due = max(due + period, time.monotonic() - (0 if source.live else period))

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        publisher = self.publisher
        publisher.close()
        dropped = "".join(f", {count} dropped ({reason})" for reason, count in publisher.dropped.items())
        log.info("stopped: %d frames captured%s", publisher.captured, dropped)

    def _read(self, source: Source) -> Capture | None:
        supervisor, progress = self._pacer.supervisor, (source.attempts, source.dropped)
        asked = stirred = time.monotonic()
        while not self._pacer.stopping:
            # A camera that is being dialled again, or whose key frame is awaited, has not hung.
            if progress != (progress := (source.attempts, source.dropped)):
                stirred = time.monotonic()
            if time.monotonic() - stirred < GIVE_UP_SECONDS:
                supervisor.alive()
            try:
                capture = source.read(POLL_SECONDS)
            except EOFError:
                break
            except TimeoutError:
                if source.problem:
                    supervisor.status(source.problem)
                elif time.monotonic() - asked > STALL_SECONDS:
                    supervisor.status(STALL)
                    self._warnings.warn("stall", f"{STALL}; still waiting")
            else:
                supervisor.status(None)
                return capture
        return None

    def _send(self, capture: Capture, captured_at: float) -> None:
        view, frame = self._settings.view, capture.frame
        if view == "high":
            self.publisher.send(None, frame, capture.depth, captured_at)
            return
        low = capture.low or frame
        if self._degradation and isinstance(frame, VideoFrame):
            scale = self._degradation.scale
            width, height = (side // scale for side in frame.layout.size)
            frame = frame.fitted((width * scale, height * scale))
            low = _degraded(frame, self._degradation, (width, height))
        elif self._settings.low_size and not capture.low:
            raise InputError("this source makes no small stream of its own: use shrink in place of low_size")
        self.publisher.send(low, frame if view == "both" else None, capture.depth, captured_at)
        seconds = self._settings.snapshots
        if seconds and not self._settings.snapshot_source and time.monotonic() >= self._next_snapshot:
            self._next_snapshot = time.monotonic() + seconds
            self.publisher.send_snapshot(frame)


def _degraded(frame: VideoFrame, degradation: Degradation, size: Size) -> VideoFrame:
    # Chroma, at half the size, needs whole blocks too.
    width, height = (2 * degradation.scale * -(-side // 2) for side in size)
    main, *chroma = frame.planes[0], *frame.fitted((width, height)).planes[1:]
    planes = tuple(map(degradation.shoot, (main, *chroma)))
    return VideoFrame(planes, replace(frame.layout, width=size[0], height=size[1]))
