"""When bytes reached this machine, by the kernel's word, or a busy sink would look like a slow link."""

import socket
import struct
import sys
import time

_SO_TIMESTAMP = 29  # Linux's number, which Python does not name.
_TIMEVAL = struct.Struct("@ll")
_MOST_WAIT = 5.0
"""Any longer, and the Unix clock has more likely been set."""


def ask_for_times(listening: socket.socket) -> None:
    """Its connections inherit this."""
    if sys.platform == "linux":
        listening.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, True)


def receive_timed(connection: socket.socket, buffer: memoryview) -> tuple[int, float]:
    """How many bytes came, and when the last of them did, by `time.monotonic`."""
    size, notes, *_ = connection.recvmsg_into([buffer], socket.CMSG_SPACE(_TIMEVAL.size))
    stamps = [_TIMEVAL.unpack(data) for _, kind, data in notes if kind == _SO_TIMESTAMP]
    waits = (time.time() - seconds - microseconds / 1e6 for seconds, microseconds in stamps)
    return size, time.monotonic() - next((wait for wait in waits if 0 < wait < _MOST_WAIT), 0.0)
