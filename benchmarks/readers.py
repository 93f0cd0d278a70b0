"""Consumers of a sink that count frames, and do as little else as they can."""

import threading
import time
from collections.abc import Generator
from contextlib import closing

import av

from harness.http_sink import HttpSink
from harness.network import PATIENCE, wait_until
from harness.peer import RawPeer
from upsight_common.frames import CodedFrame
from upsight_common.media.packet import Codec
from upsight_common.transport import wire
from upsight_common.transport.session import Session

Frames = Generator[object, None, None]


class Reader:
    """It reads on a thread, from when the first frame has come until the end of the `with`."""

    def __init__(self, frames: Frames) -> None:
        self._count, self._is_stopping = 0, False
        self._thread = threading.Thread(target=self._read, args=[frames], daemon=True)
        self._thread.start()

    def count(self) -> int:
        return self._count

    def __enter__(self) -> "Reader":
        wait_until(self.count, "a first frame")
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_stopping = True
        self._thread.join(PATIENCE)

    def _read(self, frames: Frames) -> None:
        with closing(frames):
            for _ in frames:
                self._count += 1
                if self._is_stopping:
                    return


def video(address: str) -> Frames:
    """MPEG-TS or RTSP."""
    options = {"probesize": "32", "analyzeduration": "1", "rtsp_transport": "tcp"}
    with av.open(address, options=options, timeout=PATIENCE) as container:
        yield from container.demux(video=0)


def mjpeg(site: HttpSink, name: str) -> Frames:
    with closing(site.connect()) as connection:
        connection.request("GET", f"/streams/{name}.mjpg")
        for line in (response := connection.getresponse()):
            if line.startswith(b"Content-Length:"):
                yield response.read(2 + int(line.split()[1]))


def subscriber(site: HttpSink, name: str, codec: Codec | None = None) -> Frames:
    with closing(RawPeer(site.network.publish)) as peer:
        session = Session(time.monotonic())
        peer.send(wire.Hello(role="viewer", streams=(name,), codec=codec))
        while True:
            message = session.read(peer.socket.recv_multipart(), time.monotonic())
            peer.socket.send_multipart(session.write(wire.BEAT, time.monotonic()))
            if isinstance(message, CodedFrame):
                yield message
