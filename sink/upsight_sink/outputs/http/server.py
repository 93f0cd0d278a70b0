"""The HTTP port, on a thread of its own, so that no client can hold up the sink's loop."""

import asyncio
import errno
import logging
import threading
from collections.abc import Mapping

from aiohttp import web
from aiohttp.http import HttpProcessingError

from upsight_common.errors import InputError
from upsight_common.frames import FrameInfo, Role
from upsight_common.media.frame import Layout
from upsight_common.transport.address import Address, cause_of
from upsight_sink.outputs.broadcast import Broadcasts
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.http.access import MAKE_PASSWORD, Access, read_certificate, read_password
from upsight_sink.outputs.http.connections import HttpListener
from upsight_sink.outputs.http.frame_cache import FrameCache
from upsight_sink.outputs.http.gauges import Gauges
from upsight_sink.outputs.http.images import Images
from upsight_sink.outputs.http.metrics import Metrics
from upsight_sink.outputs.http.routes import application
from upsight_sink.outputs.http.video import Video
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics, Stream

log = logging.getLogger(__name__)

IDLE_SECONDS = 30


class WebServer(Output):
    """Building one checks the settings, the password and the certificate, and opens no port."""

    def __init__(
        self, settings: SinkSettings, statistics: Statistics, encoders: Encoders, broadcasts: Broadcasts
    ) -> None:
        self._settings, self._encoders, self._broadcasts = settings, encoders, broadcasts
        self._statistics, self._place = statistics, settings.http
        # Nobody asked for the default address, so it gives way where it cannot be had.
        self._is_optional = "http" not in settings.model_fields_set
        self._password = read_password(settings.password_file) if settings.password_file else None
        certificate = settings.tls_certificate
        self._tls = read_certificate(certificate, settings.tls_key) if certificate else None
        self._is_local = self._place == "off" or Address.parse(self._place).is_local
        self._lacks_password = not self._password and (settings.require_keys or not self._is_local)
        if self._lacks_password and self._place != "off" and not self._is_optional:
            why = "keys are required" if self._is_local else f"{self._place} is not a loopback address"
            raise InputError(
                f"{why}, so HTTP needs a password. Make one with {MAKE_PASSWORD} and add "
                "--password-file password; or give --http off"
            )
        self._thread: threading.Thread | None = None
        self._parts: tuple[Output, ...] = ()

    def open(self) -> None:
        listener = self._listen()
        if listener is None:
            return
        self._events = events = asyncio.new_event_loop()
        statistics = self._statistics
        cache, gauges = FrameCache(statistics, self._encoders, events), Gauges(statistics)
        metrics = Metrics(statistics, cache)
        images, video = Images(statistics, cache, gauges), Video(statistics, self._broadcasts)
        app = application(Access(self._password), images, video, gauges, metrics, self._settings)
        app.middlewares.append(listener.admit)
        log.addFilter(_is_our_fault)
        self._runner = web.AppRunner(
            app,
            handler_cancellation=True,
            keepalive_timeout=IDLE_SECONDS,
            shutdown_timeout=0.1,
            auto_decompress=False,
            access_log=None,
            logger=log,
        )
        events.run_until_complete(self._runner.setup())
        events.run_until_complete(listener.serve(self._runner, ssl_context=self._tls))
        self._thread = threading.Thread(target=events.run_forever, name="upsight-http", daemon=True)
        self._thread.start()
        log.info("the console is at %s://%s/", "https" if self._tls else "http", self._place)
        if not (self._is_local or self._tls):
            log.warning("the password and the images cross the network unencrypted: set tls_certificate")
        self._parts = gauges, metrics, cache

    def wants(self, stream: str) -> bool:
        return any(part.wants(stream) for part in self._parts)

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        for part in self._parts:
            part.unwatched(frame, layouts)

    def finished(self, frame: FrameHandle) -> None:
        for part in self._parts:
            part.finished(frame)

    def changed(self, stream: Stream) -> None:
        for part in self._parts:
            part.changed(stream)

    def tick(self, now: float) -> None:
        for part in self._parts:
            part.tick(now)

    def close(self) -> None:
        if self._thread:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._events).result()
            self._events.call_soon_threadsafe(self._events.stop)
            self._thread.join()
            self._events.close()
        for part in self._parts:
            part.close()

    def _listen(self) -> HttpListener | None:
        if self._place == "off":
            return None
        if self._lacks_password:
            log.info("there is no console, since keys are required: to have one, set password_file")
            return None
        try:
            return HttpListener(Address.parse(self._place).listen())
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            cure = "choose another port" if in_use else "give an IP address of this machine, or * for all,"
            problem = f"cannot serve HTTP at {self._place}: {cause_of(error)}; {cure} with --http"
            if not self._is_optional:
                raise InputError(problem) from None
            log.warning("%s. Going on without a console", problem)
            return None


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A garbled request has had its answer. Logging it would quote its headers, password and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
