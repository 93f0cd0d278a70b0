"""A real sink's HTTP port, for tests."""

import base64
import http.client
import json
from contextlib import closing
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from harness.images import decoded
from harness.network import PATIENCE, wait_until
from upsight.demo.network import free_addresses


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


class HttpSink:
    def __init__(self, network, *flags, tls=None, **options):
        self.network, self._flags, self._options, self._tls = network, flags, options, tls
        self.place = free_addresses(1)[0].removeprefix("tcp://")
        self.url = f"{'https' if tls else 'http'}://{self.place}"
        self.start()

    def start(self):
        self.sink = self.network.sink("--http", self.place, *self._flags, **self._options)

    def connect(self):
        if self._tls:
            return http.client.HTTPSConnection(self.place, timeout=PATIENCE, context=self._tls)
        return http.client.HTTPConnection(self.place, timeout=PATIENCE)

    def get(self, path, headers=None, method="GET", body=None):
        """The response, with its `body` read."""
        with closing(self.connect()) as connection:
            connection.request(method, quote(path, "/?=&%"), body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def streams(self, query=""):
        return {stream["name"]: stream for stream in json.loads(self.get(f"/api/streams{query}").body)}

    def await_frames(self, *names):
        wait_until(lambda: all(self.streams().get(name, {}).get("width") for name in names), "the streams")

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def play(self, path):
        """The images of an MJPEG stream, read as strictly as the fussiest client does."""
        connection = self.network.keep(self.connect())
        connection.request("GET", path)
        response = self.network.keep(connection.getresponse())
        assert response.headers["Content-Type"] == "multipart/x-mixed-replace; boundary=frame"

        def images():
            while True:
                assert response.readline() == b"--frame\r\n"
                headers = http.client.parse_headers(response)
                assert headers["Content-Type"] == "image/jpeg"
                yield decoded(response.read(int(headers["Content-Length"])))
                assert response.readline() == b"\r\n"

        return images()
