"""Snapshots from a network camera's snapshot address or main stream, beside its substream."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from upsight_common.client.publisher import Publisher
from upsight_common.logs import RateLimitedLog
from upsight_node.settings import NodeSettings
from upsight_node.sources.source import Captures

log = logging.getLogger(__name__)

DEFAULT_SECONDS = 2.0
MOST_AGE = 2.0
"""A camera may answer with an image that it took this long before it was asked."""


@contextmanager
def fetching_snapshots(settings: NodeSettings, publisher: Publisher) -> Iterator[None]:
    if not settings.snapshot_source:
        yield
        return
    from upsight_node.sources.network import connector

    connect, stopped = connector(settings.snapshot_source, settings.snapshot_options), threading.Event()
    arguments = connect, settings.snapshots or DEFAULT_SECONDS, publisher, stopped
    threading.Thread(target=_fetch, args=arguments, name="upsight-snapshots", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _fetch(
    connect: Callable[[], Captures], seconds: float, publisher: Publisher, stopped: threading.Event
) -> None:
    """It connects anew for each, so of a main stream it decodes one key frame, and not every frame."""
    warnings = RateLimitedLog(log)
    while not stopped.is_set():
        due, earliest = time.monotonic() + seconds, time.time() - MOST_AGE
        try:
            with closing(connect()) as captures:
                if capture := next(filter(None, captures), None):
                    publisher.send_snapshot(capture.frame, earliest)
        except Exception as error:  # The live frames go on without.
            if not stopped.is_set():
                warnings.warn("snapshot", f"no snapshot: {error}")
        stopped.wait(due - time.monotonic())
