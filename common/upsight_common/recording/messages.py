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


def describe(frame: CodedFrame) -> bytes:
    fields = wire.describe(frame, wire.Stamp(clock=0, time=0))
    for part in fields["parts"]:
        if limits := part.get("limits"):
            part["limits"] = limits[0], min(limits[1], sys.float_info.max)  # JSON has no infinity.
    return json.dumps({name: fields[name] for name in _FIELDS if fields[name] is not None}).encode()


def assemble(stream: str, description: bytes, messages: Mapping[str, bytes], seconds: float) -> CodedFrame:
    """It passes every check that a frame from the network does. `seconds` becomes its `moment`."""
    try:
        fields = json.loads(description)
        parts = [
            _message_type(part["codec"]).FromString(messages[part["role"]]).data for part in fields["parts"]
        ]
        stamp = {"clock": seconds, "time": 0}
        envelope = {"version": wire.VERSION, "type": "frame", "stamp": stamp, "stream": stream}
        frame, _ = wire.unpack([msgpack.packb(fields | envelope), *parts])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, DecodeError):
        raise MalformedError("a frame's messages are incomplete or damaged") from None
    assert isinstance(frame, CodedFrame)
    return frame


def _as_stored(packet: Packet) -> Packet:
    if packet.is_video or (packet.codec == "jpeg" and not packet.layout.depth):
        return packet
    codec: Codec = "raw" if packet.layout.depth else "png"
    return packet if packet.codec == codec else stills.encode(stills.decode(packet), codec)


def _message_type(codec: Codec) -> type[TrackMessage]:
    return RawImage if codec == "raw" else CompressedVideo if codec in VIDEO_CODECS else CompressedImage
