"""The plain port: frames for any stock SUB socket on this machine, with no handshake and no flow control."""

import time
from concurrent.futures import Future
from functools import partial

import msgpack
import zmq

from upsight_common.frames import CodedFrame, main_role
from upsight_common.limits import MAX_NAME_BYTES
from upsight_common.media.packet import Packet
from upsight_common.transport import wire
from upsight_common.transport.address import Address
from upsight_common.transport.drops import FrameQueue
from upsight_sink.ingest.listener import Listener
from upsight_sink.ingest.pending import most_pending
from upsight_sink.loop import Loop
from upsight_sink.outputs.encoders import Encoders
from upsight_sink.outputs.output import Output
from upsight_sink.pipeline.handle import FrameHandle

QUEUE = 16
"""Messages kept for one subscriber. All its streams share them, and may finish at the same moment."""


class PlainPort(Output):
    """A message has one part, so that subscribers can use CONFLATE. What nobody wants is not encoded."""

    def __init__(self, loop: Loop, encoders: Encoders, endpoint: str | None) -> None:
        self._loop, self._encoders, self._endpoint = loop, encoders, endpoint
        self._listener: Listener | None = None
        self._topics: set[bytes] = set()
        self._encoding: dict[str, FrameQueue[FrameHandle]] = {}
        """The streams that have a frame with the encoder, and the frame that is next."""

    def open(self) -> None:
        if self._endpoint:
            self._socket = self._loop.socket(zmq.XPUB)
            self._socket.sndhwm, self._socket.maxmsgsize = QUEUE, 4 * MAX_NAME_BYTES
            self._listener = Listener(self._loop, self._socket, self._hear)
            self._listener.open(Address.parse(self._endpoint))

    def tick(self, now: float) -> None:
        """There are no keys here: a subscriber may stay once it has shaken hands, if there is room."""
        if listener := self._listener:
            room = most_pending() - len(listener.connections) + len(listener.pending)
            for connection in [each for each in listener.pending if each.meter.parts][:room]:
                listener.pending.discard(connection)
            listener.tick(now)

    def wants(self, stream: str) -> bool:
        topic = _topic(stream)
        return bool(self._topics) and any(topic[:end] in self._topics for end in range(len(topic) + 1))

    def finished(self, frame: FrameHandle) -> None:
        if not self.wants(frame.stream):
            return
        if frame.stream in self._encoding:
            self._encoding[frame.stream].put(frame, "slow_downlink", time.monotonic())
        else:
            self._encoding[frame.stream] = FrameQueue()
            self._encode(frame)

    def _hear(self) -> None:
        """ZeroMQ reports the first subscription to a topic, and the end of the last."""
        message = self._socket.recv()
        if message.startswith(b"\1"):
            self._topics.add(message[1:])
        elif message.startswith(b"\0"):
            self._topics.discard(message[1:])

    def _encode(self, frame: FrameHandle) -> None:
        self._loop.when_done(
            self._encoders.still(frame, main_role(frame.layouts), "jpeg"), partial(self._send, frame)
        )

    def _send(self, frame: FrameHandle, jpeg: Future[Packet]) -> None:
        if not jpeg.exception():
            self._socket.send(_message(frame, jpeg.result()))
        if waiting := self._encoding[frame.stream]:
            self._encode(waiting.take())
        else:
            del self._encoding[frame.stream]


def _topic(stream: str) -> bytes:
    """No name holds a slash, so `cam1/` does not match `cam10/`."""
    return f"{stream}/".encode()


def _message(frame: FrameHandle, jpeg: Packet) -> bytes:
    coded = CodedFrame(**frame.info(), packets={main_role(frame.layouts): jpeg})
    header = wire.describe(coded, wire.Stamp(clock=time.monotonic(), time=time.time()))
    body: bytes = msgpack.packb(header | {"jpeg": jpeg.data})
    return _topic(frame.stream) + body
