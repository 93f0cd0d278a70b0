"""The sink: intake -> pipeline (pairing, pool) -> outputs, all turned by one loop."""

import gc
import logging
import time

from upsight_common.service import Supervisor
from upsight_sink.audience import Audience
from upsight_sink.encoders import Encoders
from upsight_sink.guard import Guard
from upsight_sink.intake import Intake
from upsight_sink.loop import Loop
from upsight_sink.output import Output
from upsight_sink.pipeline import Pipeline
from upsight_sink.plain import PlainPort
from upsight_sink.pool import create_pool
from upsight_sink.settings import SinkSettings
from upsight_sink.streams import Census
from upsight_sink.web.server import WebServer

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2


class Sink:
    """Building one checks the settings, keys and calibrations, and opens no port."""

    def __init__(self, settings: SinkSettings) -> None:
        self._settings = settings
        self._pool, self._loop, census = create_pool(settings), Loop(), Census()
        self._encoders = Encoders(self._loop)
        guard = Guard(self._loop, settings, census.rejected)
        self._outputs: list[Output] = [
            Audience(self._loop, guard, census, self._encoders, settings.publish),
            PlainPort(self._loop, self._encoders, settings.plain),
            WebServer(settings, census),
        ]
        self._pipeline = Pipeline(self._loop, self._pool, settings, self._outputs)
        self._intake = Intake(self._loop, guard, census, self._pipeline, self._outputs, settings.listen)
        self._stopping = False

    def warm_up(self) -> None:
        log.info("loading the kernels; the first start on a machine compiles them, which takes a while")
        self._pool.warm_up()
        # Or each full collection would walk the compiler's objects, and hold up two frames' worth of time.
        gc.collect()
        gc.freeze()

    def run(self) -> None:
        """Serve until `stop` is called."""
        self._intake.port.open()
        for output in self._outputs:
            output.open()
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
                self._intake.tick(now)
                self._pipeline.tick(now)
                for output in self._outputs:
                    output.tick(now)
                if not self._pipeline.is_stuck(now):
                    supervisor.alive()
            self._loop.step(min(next_tick, self._pipeline.dispatch(now)) - time.monotonic())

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
