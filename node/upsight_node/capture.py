"""The node: read a source, keep its rate, make the views, and hand them to a publisher."""

import logging
import math
import time

from upsight_common.client.publisher import Publisher
from upsight_common.degradation import Degradation
from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_node.pacer import POLL_SECONDS, Pacer
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture, Source

log = logging.getLogger(__name__)

DEFAULT_RATE = 30.0
CONNECT_SECONDS = 1.0
STALL_SECONDS = 5.0
GIVE_UP_SECONDS = 60.0
"""Then the watchdog starves: a driver that is stuck for good lets go only when the process restarts."""


class Node:
    def __init__(self, settings: NodeSettings, pacer: Pacer) -> None:
        self._settings, self._pacer = settings, pacer
        shrink, blur = settings.shrink, settings.blur
        self._degradation = Degradation(shrink, shrink / 2 if blur is None else blur) if shrink else None
        self.publisher = Publisher(
            settings.sink,
            settings.name,
            key=settings.key,
            codec=settings.codec,
            quality=settings.quality,
            blur=self._degradation.blur if self._degradation else blur,
            scale=shrink,
        )
        self._warnings = RateLimitedLog(log)

    def run(self, source: Source) -> None:
        """Publish until the source ends or the pacer is stopped."""
        rate = self._settings.rate or (math.inf if source.live else source.rate or DEFAULT_RATE)
        period = 1 / rate
        self._pacer.supervisor.ready()
        log.info("ready: publishing %s", self.publisher.name)
        if not source.live:
            self._pacer.await_links([self.publisher], CONNECT_SECONDS)
        due = time.monotonic()
        while exposure := self._read(source):
            if not source.live:
                self._pacer.sleep_until(due)
            elif time.monotonic() < due - period / 4:  # The slack keeps jitter from halving the rate.
                continue
            self._send(exposure, exposure.captured_at if source.live else time.time())
            del exposure  # Or it would take up memory while the next is made.
            due = max(due + period, time.monotonic() - (0 if source.live else period))

    def close(self) -> None:
        publisher = self.publisher
        publisher.close()
        dropped = "".join(f", {count} dropped ({reason})" for reason, count in publisher.dropped.items())
        log.info("stopped: %d frames captured%s", publisher.captured, dropped)

    def _read(self, source: Source) -> Capture | None:
        asked = time.monotonic()
        while not self._pacer.stopping:
            if time.monotonic() - asked < GIVE_UP_SECONDS:
                self._pacer.supervisor.alive()
            try:
                return source.read(POLL_SECONDS)
            except EOFError:
                break
            except TimeoutError:
                if time.monotonic() - asked > STALL_SECONDS:
                    self._warnings.warn("stall", "the camera delivers no images; still waiting")
        return None

    def _send(self, exposure: Capture, captured_at: float) -> None:
        view, image = self._settings.view, exposure.image
        if view == "high":
            self.publisher.send(None, image, exposure.depth, captured_at, copy=False)
            return
        if self._degradation:
            image = self._degradation.crop(image)
            low = self._degradation.shoot(image)
        elif exposure.low is not None:
            low = exposure.low.to_image()
        elif self._settings.low_size:
            raise InputError(
                "this source makes no low-resolution frame of its own: use shrink in place of low_size"
            )
        else:
            low = image
        self.publisher.send(low, image if view == "both" else None, exposure.depth, captured_at, copy=False)
