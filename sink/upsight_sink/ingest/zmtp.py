"""Just enough of ZeroMQ's wire format (ZMTP 3, RFC 37) to know what a peer makes libzmq allocate."""

from upsight_common.errors import MalformedError

GREETING_BYTES = 64
MOST_PARTS = 4096
"""Even an empty part takes memory, and libzmq would collect any number of them for one message."""

_VERSION_END = 11
_LONG = 0x02


class PartMeter:
    """Adds up the sizes that a connection's parts announce. They are in the clear, even under CURVE."""

    def __init__(self) -> None:
        self.parts = self.announced = 0
        """Since the last `reset`."""
        self.remaining = 0
        """Bytes of the current part that are yet to come."""
        self._size = 0
        self._prefix = b""
        self._is_greeted = False

    def feed(self, chunk: memoryview) -> None:
        position, end = 0, len(chunk)
        while position + self.remaining < end:
            position += self.remaining
            self.remaining = 0
            if not self._is_greeted:
                length = _VERSION_END
            else:
                length = 9 if (self._prefix[0] if self._prefix else chunk[position]) & _LONG else 2
            missing = length - len(self._prefix)
            self._prefix += chunk[position : position + missing]
            position += missing
            if position > end:
                return
            self._begin(self._prefix)
            self._prefix = b""
        self.remaining -= end - position

    def reset(self) -> None:
        """A message has been taken, so libzmq holds next to nothing but the part that is on its way."""
        self.parts, self.announced = 0, self._size if self.remaining else 0

    def _begin(self, prefix: bytes) -> None:
        if not self._is_greeted:
            # libzmq reads anything else as an older protocol, whose sizes are in other places.
            if prefix[0] != 0xFF or not prefix[9] & 1 or prefix[10] < 3:
                raise MalformedError("it does not speak the protocol of ZeroMQ 4")
            self._is_greeted, self.remaining = True, GREETING_BYTES - _VERSION_END
            return
        self.remaining = self._size = int.from_bytes(prefix[1:], "big")
        self.parts += 1
        self.announced += len(prefix) + self._size
        if self.parts > MOST_PARTS:
            raise MalformedError(f"it sent over {MOST_PARTS} parts at once")
