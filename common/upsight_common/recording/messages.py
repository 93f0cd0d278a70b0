"""A frame to MCAP messages and back: one for each image, and then a description that completes it."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import msgpack
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from upsight_common.errors import MalformedError
from upsight_common.frames import Frame, Picture
from upsight_common.media.codecs import Codec, PixelFormat
from upsight_common.transport import wire

VERSION = 1
"""Of the recordings' format. Every later release must read every earlier version."""
DESCRIPTION = "frame"
DESCRIPTION_SCHEMA = "upsight.Frame"

ImageMessage: TypeAlias = CompressedImage | RawImage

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


def images(frame: Frame, nanoseconds: int) -> Iterator[tuple[str, ImageMessage]]:
    """By role. Raises MalformedError if an image that must be converted is damaged."""
    timestamp = Timestamp(seconds=nanoseconds // 10**9, nanos=nanoseconds % 10**9)
    for role, picture in frame.pictures.items():
        layout, codec = picture.layout, _stored_codec(picture)
        message: ImageMessage = (
            RawImage(
                width=layout.width,
                height=layout.height,
                encoding=_RAW_ENCODINGS[layout.format],
                step=layout.nbytes // layout.height,
            )
            if codec == "raw"
            else CompressedImage(format=codec)
        )
        message.timestamp.CopyFrom(timestamp)
        message.frame_id, message.data = frame.stream, picture.encoded(codec)
        yield role, message


def describe(frame: Frame) -> bytes:
    fields = wire.describe(frame, wire.Stamp(clock=0, time=0))
    for part, picture in zip(fields["parts"], frame.pictures.values(), strict=True):
        part["codec"] = _stored_codec(picture)
        if limits := part.get("limits"):
            part["limits"] = limits[0], min(limits[1], sys.float_info.max)  # JSON has no infinity.
    return json.dumps({name: fields[name] for name in _FIELDS if fields[name] is not None}).encode()


def assemble(stream: str, description: bytes, messages: Mapping[str, bytes], seconds: float) -> Frame:
    """It passes every check that a frame from the network does. `seconds` becomes its `moment`."""
    try:
        fields = json.loads(description)
        parts = [
            (RawImage if part["codec"] == "raw" else CompressedImage).FromString(messages[part["role"]]).data
            for part in fields["parts"]
        ]
        stamp = {"clock": seconds, "time": 0}
        envelope = {"version": wire.VERSION, "type": "frame", "stamp": stamp, "stream": stream}
        frame, _ = wire.unpack([msgpack.packb(fields | envelope), *parts])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, DecodeError):
        raise MalformedError("a frame's messages are incomplete or damaged") from None
    assert isinstance(frame, Frame)
    return frame


def _stored_codec(picture: Picture) -> Codec:
    """What Foxglove can show, with nothing lost."""
    return "raw" if picture.scale else "jpeg" if picture.codec == "jpeg" else "png"
