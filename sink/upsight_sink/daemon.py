"""The sink: ingest -> pipeline -> outputs, all turned by one loop."""

import gc
import logging
import time

import cv2

from upsight_common.service import Supervisor
from upsight_common.transport.address import Address
from upsight_sink.ingest.authenticator import Authenticator
from upsight_sink.ingest.nodes import NodeServer
from upsight_sink.loop import Loop
from upsight_sink.memory import return_large_blocks
from upsight_sink.outputs.broadcast import Broadcasts
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.http.server import WebServer
from upsight_sink.outputs.output import Output
from upsight_sink.outputs.plain import PlainPort
from upsight_sink.outputs.rendition import Renditions
from upsight_sink.outputs.rtsp import RtspPush
from upsight_sink.outputs.subscribers import SubscriberServer
from upsight_sink.pipeline.pool import create_pool
from upsight_sink.pipeline.scheduler import Scheduler
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2


class Sink:
    """Building one checks the settings, keys and calibrations, and opens no port."""

    def __init__(self, settings: SinkSettings) -> None:
        self._settings = settings
        self._pool, self._loop = create_pool(settings), Loop()
        self._encoders = Encoders(remote=settings.ray is not None)
        self._outputs: list[Output] = []
        self._stopping = False
        try:
            self._build(settings, Statistics())
        except BaseException:
            self.close()  # A ZeroMQ context that is left to the garbage collector can hang it.
            raise

    def _build(self, settings: SinkSettings, statistics: Statistics) -> None:
        authenticator = Authenticator(self._loop, settings, statistics.rejected)
        renditions = Renditions(self._loop, self._encoders)
        broadcasts = Broadcasts(self._loop, self._encoders, renditions, statistics, settings)
        self._subscribers = SubscriberServer(
            self._loop, authenticator, statistics, self._encoders, renditions, settings
        )
        self._outputs += [
            renditions,
            broadcasts,
            RtspPush(settings, statistics, broadcasts),
            self._subscribers,
            PlainPort(self._loop, self._encoders, settings.plain),
            WebServer(settings, statistics, self._encoders, broadcasts),
        ]
        self._scheduler = Scheduler(self._loop, self._pool, settings, statistics, self._outputs)
        self._nodes = NodeServer(
            self._loop, authenticator, statistics, self._scheduler, self._outputs, settings
        )

    def warm_up(self) -> None:
        log.info("loading the kernels; the first start on a machine compiles them, which takes a while")
        self._pool.warm_up()
        # Or each full collection would walk the compiler's objects, and hold up two frames' worth of time.
        gc.collect()
        gc.freeze()
        return_large_blocks()
        cv2.setNumThreads(1)  # Its threads spin after each call, on the cores that the pool needs.

    def open(self) -> None:
        self._nodes.port.open()
        for output in self._outputs:
            output.open()

    def open_private(self, nodes: Address, viewers: Address) -> None:
        """Further addresses, which ask for no keys. The caller sees to it that no stranger can reach them."""
        self._nodes.port.open_private(nodes)
        self._subscribers.open_private(viewers)

    def explain(self, stream: str, cause: str | None) -> None:
        """Why a stream that the settings name is offline. Safe from any thread."""
        self._loop.call_soon(lambda: self._nodes.explain(stream, cause))

    def run(self) -> None:
        """Serve, once `open`, until `stop` is called."""
        supervisor = Supervisor()
        supervisor.ready()
        log.info(
            "ready: nodes connect to %s, subscribers to %s", self._settings.listen, self._settings.publish
        )
        next_tick = 0.0
        while not self._stopping:
            now = time.monotonic()
            if now >= next_tick:
                next_tick = now + TICK_SECONDS
                self._nodes.tick(now)
                self._scheduler.tick(now)
                for output in self._outputs:
                    output.tick(now)
                if not self._scheduler.is_stuck(now):
                    supervisor.alive()
            self._loop.step(min(next_tick, self._scheduler.dispatch(now)) - time.monotonic())

    def stop(self) -> None:
        """Safe from any thread and in a signal handler."""
        self._stopping = True
        self._loop.call_soon(lambda: log.info("stopping"))

    def close(self) -> None:
        for output in self._outputs:
            output.close()
        self._encoders.close()
        self._loop.close()
        self._pool.close()
