"""Which address answers what."""

import asyncio
import time
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from upsight_sink.outputs.http.access import Access
from upsight_sink.outputs.http.addresses import describe_sink, output_addresses
from upsight_sink.outputs.http.gauges import Gauges
from upsight_sink.outputs.http.images import Images
from upsight_sink.outputs.http.metrics import Metrics
from upsight_sink.outputs.http.video import Video
from upsight_sink.settings import SinkSettings

HUNG_SECONDS = 10.0
MOST_REQUEST_BYTES = 128 << 10

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "upsight",
    "X-Content-Type-Options": "nosniff",
}


def application(
    access: Access, images: Images, video: Video, gauges: Gauges, metrics: Metrics, settings: SinkSettings
) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        await access.check(request)
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    async def streams(request: web.Request) -> web.Response:
        plotted = request.query.get("history")
        return web.json_response(
            [
                gauge.describe()
                | {"outputs": output_addresses(settings, name, request.host)}
                | ({"history": list(gauge.samples)} if name == plotted else {})
                for name, gauge in sorted(gauges.streams.copy().items())
            ],
            # This thread answers even while the loop hangs, with figures that are as old as that.
            headers={"X-Loop-Age": f"{time.monotonic() - gauges.ticked:.1f}"},
        )

    async def sink(request: web.Request) -> web.Response:
        return web.json_response(describe_sink(settings, request.host))

    async def scrape(request: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(request: web.Request) -> web.Response:
        if time.monotonic() - gauges.ticked > HUNG_SECONDS:
            raise web.HTTPServiceUnavailable(text="The sink's loop hangs: restart it.\n")
        return web.Response(text="ok\n")

    app = web.Application(middlewares=[guard], client_max_size=MOST_REQUEST_BYTES)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get("/streams/{name}.jpg", images.snapshot),
            web.get("/streams/{name}.mjpg", images.mjpeg, allow_head=False),
            web.get("/streams/{name}.ts", video.transport_stream, allow_head=False),
            web.post("/api/frames", images.batch),
            web.get("/api/streams", streams),
            web.get("/api/sink", sink),
            web.get("/metrics", scrape),
            web.get("/healthz", health),
        ]
    )
    for file in files(__package__).joinpath("static").iterdir():
        if kind := _TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.router.add_get(path, _constant(file.read_text("utf-8"), kind))
    return app


def _constant(text: str, kind: str) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        return web.Response(text=text, content_type=kind)

    return answer
