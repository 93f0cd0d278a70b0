"""A peer that speaks the wire protocol by hand."""

import time
from typing import Any

import zmq

from harness.network import PATIENCE
from upsight_common.transport import wire


class RawPeer:
    """A bare socket, for saying what our own clients never would."""

    def __init__(self, address: str, **options: object) -> None:
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.DEALER)
        self.socket.rcvtimeo = PATIENCE * 1000
        for name, value in options.items():
            setattr(self.socket, name, value)
        self.socket.connect(address)

    def send(self, message: wire.Message, received: int = 0) -> None:
        stamp = wire.Stamp(clock=time.monotonic(), time=time.time(), received=received)
        self.socket.send_multipart(wire.pack(message, stamp))

    def receive(self, kind: Any = wire.Welcome | wire.Refusal) -> Any:
        while not isinstance(message := wire.unpack(self.socket.recv_multipart())[0], kind):
            pass
        return message

    def close(self) -> None:
        self._context.destroy(linger=0)
