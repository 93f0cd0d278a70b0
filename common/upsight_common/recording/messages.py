"""A frame to MCAP messages and back: one for each track, and then a description that completes it."""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import msgpack
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from foxglove_schemas_protobuf.CompressedVideo_pb2 import CompressedVideo
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from google.protobuf.message import DecodeError
from mcap.records import Message

from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame
from upsight_common.media import stills
from upsight_common.media.frame import PixelFormat
from upsight_common.media.packet import VIDEO_CODECS, Codec, Packet
from upsight_common.transport import wire

VERSION = 2
"""Of the recordings' format. Every later release must read every earlier version."""
DESCRIPTION = "frame"
DESCRIPTION_SCHEMA = "upsight.Frame"

TrackMessage: TypeAlias = CompressedImage | CompressedVideo | RawImage
_Fields: TypeAlias = dict[str, Any]

_RAW_ENCODINGS: dict[PixelFormat, str] = {"gray8": "mono8", "gray16": "16UC1", "gray32f": "32FC1"}
_FIELDS = {
    "stream": "string",
    "run": "string",
    "sequence": "integer",
    "captured_at": "number",
    "blur": "number",
    "scale": "integer",
    "parts": "array",
    "treatment": "object",
    "skipped": "object",
}
_INNER: dict[str, dict[str, Any]] = {
    "parts": {"items": {"type": "object", "properties": {"role": {"type": "string"}}}},
    "treatment": {"properties": {name: {"type": "number"} for name in ("blur", "noise", "seconds")}},
    "skipped": {"properties": {}},
}
JSON_SCHEMA = {
    "type": "object",
    "properties": {name: {"type": kind, **_INNER.get(name, {})} for name, kind in _FIELDS.items()},
}


def as_stored(frame: CodedFrame) -> CodedFrame:
    """In codecs that Foxglove can show, with nothing lost. Raises MalformedError if a packet is damaged."""
    return replace(frame, packets={role: _as_stored(packet) for role, packet in frame.packets.items()})


def track_message(stream: str, packet: Packet, nanoseconds: int) -> TrackMessage:
    layout, message = packet.layout, _message_type(packet.codec)()
    if isinstance(message, RawImage):
        message.width, message.height, message.step = *layout.size, layout.nbytes // layout.height
        message.encoding = _RAW_ENCODINGS[layout.format]
    else:
        message.format = packet.codec
    message.timestamp.FromNanoseconds(nanoseconds)
    message.frame_id, message.data = stream, packet.data
    return message


class Describer:
    """Of one file. Video that merely follows on gets a short description: a full one costs 40 bytes more."""

    def __init__(self) -> None:
        self._last: dict[str, _Fields] = {}

    def describe(self, frame: CodedFrame) -> bytes:
        header = wire.describe(frame, wire.Stamp(clock=0, time=0))
        for part in header["parts"]:
            if limits := part.get("limits"):
                part["limits"] = limits[0], min(limits[1], sys.float_info.max)  # JSON has no infinity.
        fields = {name: header[name] for name in _FIELDS if header[name] is not None}
        last, self._last[frame.stream] = self._last.get(frame.stream), fields
        if last and not frame.is_key and fields == _following(last, frame.captured_at):
            fields = {"sequence": frame.sequence}
        return json.dumps(fields, separators=(",", ":")).encode()


class Assembler:
    """Of one stream in one file."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._last: _Fields | None = None

    def assemble(
        self, description: Message, messages: Mapping[str, bytes], seconds: float
    ) -> CodedFrame | None:
        """It passes every check that a frame from the network does. `seconds` becomes its `moment`.

        None for video whose frame before was not read.
        """
        last, self._last = self._last, None
        try:
            fields = json.loads(description.data)
            if "parts" not in fields:
                if not (last and fields["sequence"] == last["sequence"] + 1):
                    return None
                fields = _following(last, description.publish_time / 1e9)
            parts = [
                _message_type(part["codec"]).FromString(messages[part["role"]]).data
                for part in fields["parts"]
            ]
            stamp = {"clock": seconds, "time": 0}
            envelope = {"version": wire.VERSION, "type": "frame", "stamp": stamp, "stream": self._stream}
            frame, _ = wire.unpack([msgpack.packb(fields | envelope), *parts])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError, DecodeError):
            raise MalformedError("a frame's messages are incomplete or damaged") from None
        assert isinstance(frame, CodedFrame)
        self._last = fields
        return frame


def _following(last: _Fields, captured_at: float) -> _Fields:
    """What a short description stands for."""
    parts = [
        part | {"key": False, "number": part.get("number", 0) + 1} if part["codec"] in VIDEO_CODECS else part
        for part in last["parts"]
    ]
    return last | {
        "sequence": last["sequence"] + 1,
        "captured_at": captured_at,
        "parts": parts,
        "skipped": {},
    }


def _as_stored(packet: Packet) -> Packet:
    if packet.is_video or (packet.codec == "jpeg" and not packet.layout.depth):
        return packet
    codec: Codec = "raw" if packet.layout.depth else "png"
    return packet if packet.codec == codec else stills.encode(stills.decode(packet), codec)


def _message_type(codec: Codec) -> type[TrackMessage]:
    return RawImage if codec == "raw" else CompressedVideo if codec in VIDEO_CODECS else CompressedImage
