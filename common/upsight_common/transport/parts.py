"""Multipart messages, at half the cost of pyzmq's own helpers, which combine enum flags for every part."""

from collections.abc import Sequence

import zmq

from upsight_common.limits import MAX_PARTS

_LAST, _MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)


def send_parts(socket: zmq.Socket[bytes], parts: Sequence[bytes]) -> None:
    """It never waits, but raises `zmq.Again`."""
    for part in parts[:-1]:
        socket.send(part, _MORE)
    socket.send(parts[-1], _LAST)


def receive_parts(socket: zmq.Socket[bytes]) -> tuple[list[bytes], zmq.Frame]:
    """The parts, cut off at one past the limit, and the first as ZeroMQ holds it, which knows its sender."""
    last = first = socket.recv(copy=False)
    parts = [first.bytes]
    while last.more:
        last = socket.recv(copy=False)
        if len(parts) <= 1 + MAX_PARTS:
            parts.append(last.bytes)
    return parts, first
