"""Passes Ethernet frames between two tap devices, late and in order. Not every kernel has netem.

python -m harness.delay_line TAP TAP SECONDS
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
    return tap


def carry(one: int, other: int, delay: float) -> None:
    in_flight = deque[tuple[float, int, bytes]]()
    while True:
        wait = max(0.0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for tap in select.select([one, other], [], [], wait)[0]:
            in_flight.append((time.monotonic() + delay, other if tap == one else one, os.read(tap, 1 << 16)))
        while in_flight and in_flight[0][0] <= time.monotonic():
            os.write(*in_flight.popleft()[1:])


if __name__ == "__main__":
    taps = open_tap(sys.argv[1]), open_tap(sys.argv[2])
    print("ready", flush=True)
    carry(*taps, float(sys.argv[3]))
