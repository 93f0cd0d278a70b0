"""Putting a node's snapshot together from its pieces."""

from upsight_common.errors import MalformedError
from upsight_common.media import codecs
from upsight_common.media.frame import Layout
from upsight_common.media.packet import Packet
from upsight_common.transport.wire import SnapshotPiece, explaining


class SnapshotAssembler:
    """Of one connection."""

    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, piece: SnapshotPiece) -> Packet | None:
        """The snapshot, if this was its last piece."""
        data, self._data = self._data if piece.offset else bytearray(), bytearray()
        if piece.offset != len(data) or piece.offset + len(piece.data) > piece.size:
            raise MalformedError("a piece of a snapshot does not follow the last, or reaches past its size")
        data += piece.data
        if len(data) < piece.size:
            self._data = data
            return None
        with explaining():
            codecs.check(
                packet := Packet(bytes(data), "jpeg", Layout(piece.width, piece.height, piece.format))
            )
        return packet
