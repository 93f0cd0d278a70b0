"""A real sink's HTTP port, for tests."""

import base64
import http.client
import json
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, cast
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from harness.images import decoded
from harness.network import PATIENCE, Network, wait_until
from upsight.demo.network import free_addresses
from upsight_common.images import Image


def basic(password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


class Response(http.client.HTTPResponse):
    body: bytes


class HttpSink:
    def __init__(
        self, network: Network, *flags: object, tls: ssl.SSLContext | None = None, **options: Any
    ) -> None:
        self.network, self._flags, self._options, self._tls = network, flags, options, tls
        self.place = free_addresses(1)[0].removeprefix("tcp://")
        self.url = f"{'https' if tls else 'http'}://{self.place}"
        self.start()

    def start(self) -> None:
        self.sink = self.network.sink("--http", self.place, *self._flags, **self._options)

    def connect(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(self.place, timeout=PATIENCE, context=self._tls)
        return http.client.HTTPConnection(self.place, timeout=PATIENCE)

    def get(
        self,
        path: str,
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
        body: bytes | None = None,
    ) -> Response:
        """The response, with its `body` read."""
        with closing(self.connect()) as connection:
            connection.request(method, quote(path, "/?=&%"), body, headers or {})
            response = cast(Response, connection.getresponse())
            response.body = response.read()
            return response

    def streams(self, query: str = "") -> dict[str, Any]:
        return {stream["name"]: stream for stream in json.loads(self.get(f"/api/streams{query}").body)}

    def await_frames(self, *names: str) -> None:
        wait_until(lambda: all(self.streams().get(name, {}).get("width") for name in names), "the streams")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def play(self, path: str) -> Iterator[Image]:
        """The images of an MJPEG stream, read as strictly as the fussiest client does."""
        connection = self.network.keep(self.connect())
        connection.request("GET", path)
        response = self.network.keep(connection.getresponse())
        assert response.headers["Content-Type"] == "multipart/x-mixed-replace; boundary=frame"

        def images() -> Iterator[Image]:
            while True:
                assert response.readline() == b"--frame\r\n"
                headers = http.client.parse_headers(response)
                assert headers["Content-Type"] == "image/jpeg"
                yield decoded(response.read(int(headers["Content-Length"])))
                assert response.readline() == b"\r\n"

        return images()


class SiteRun(HttpSink):
    """Of `upsight run`. Its first flag is the settings file."""

    def start(self) -> None:
        network = self.network
        ports = "--listen", network.listen, "--publish", network.publish, "--http", self.place
        self.sink = network.command("run", *self._flags, *ports, **self._options)
        self.sink.wait_for("ready:", patience=4 * PATIENCE)
