"""Messages to bytes and back, as docs/protocol.md specifies them. Nothing here knows a socket or a clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import lt
from typing import Annotated, Any, Literal, TypeAlias, get_args

import msgpack
from pydantic import AllowInfNan, BaseModel, ConfigDict, Field, ValidationError

from upsight_common.errors import InputError, MalformedError
from upsight_common.frames import (
    FROM_A_MAP,
    Count,
    DepthScale,
    Frame,
    Name,
    Picture,
    Reason,
    Role,
    Seconds,
    Treatment,
    Word,
)
from upsight_common.geometry.depth import DepthUnit
from upsight_common.limits import MAX_HEADER_BYTES, MAX_HEADER_DEPTH, MAX_PARTS, MAX_STREAMS
from upsight_common.media.codecs import Codec, Layout, PixelFormat

VERSION = 1

Positive: TypeAlias = Annotated[float, Field(gt=0)]
Party: TypeAlias = Literal["node", "viewer"]

_ROLES: tuple[Role, ...] = get_args(Role)
_REASONS: dict[str, Reason] = {reason: reason for reason in get_args(Reason)}


class VersionError(MalformedError):
    """The other end speaks another version of the protocol."""


class _Fields(BaseModel):
    # Unknown fields are passed over, so that a later release can add some.
    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", allow_inf_nan=False)


@dataclass
class Stamp:
    """Rides on every message: it is heartbeat, acknowledgement and clock sample in one."""

    __pydantic_config__ = FROM_A_MAP

    clock: Seconds
    time: Seconds
    echo: Seconds | None = None
    held: Seconds = 0.0
    received: Count = 0


class Hello(_Fields):
    type: Literal["hello"] = "hello"
    role: Party
    streams: Annotated[tuple[Name, ...], Field(max_length=MAX_STREAMS)] = ()
    run: Word | None = None
    raw: bool = False
    codec: Codec | None = None
    probe: bool = False


class Welcome(_Fields):
    type: Literal["welcome"] = "welcome"


class Refusal(_Fields):
    type: Literal["refusal"] = "refusal"
    message: Annotated[str, Field(max_length=1000)]


class Status(_Fields):
    type: Literal["status"] = "status"
    stream: Name
    online: bool


class Beat(_Fields):
    type: Literal["beat"] = "beat"


Message: TypeAlias = Hello | Welcome | Refusal | Status | Beat | Frame
BEAT = Beat()


class _Stamped(_Fields):
    stamp: Stamp


class _Part(_Fields):
    role: Word
    codec: Codec
    format: PixelFormat
    width: int
    height: int
    unit: DepthUnit | None = None
    step: Positive = 1.0
    limits: tuple[Positive, Annotated[Positive, AllowInfNan()]] | None = None


class _FrameHeader(_Stamped):
    stream: Name
    run: Word
    sequence: Count
    captured_at: Seconds
    age: Seconds = 0.0
    parts: tuple[_Part, ...]
    blur: Annotated[float, Field(ge=0, le=100)] | None = None
    scale: Literal[2, 3, 4] | None = None
    treatment: Treatment | None = None
    skipped: dict[Word, Count] = Field(default_factory=dict)


_NOTICES: dict[str, type[Hello | Welcome | Refusal | Status]] = {
    "hello": Hello,
    "welcome": Welcome,
    "refusal": Refusal,
    "status": Status,
}
"""The messages that are neither a frame nor a beat. One of an unknown type counts as a beat."""


def pack(message: Message, stamp: Stamp, codec: Codec | None = None) -> list[bytes]:
    """The header, then a frame's images: in `codec` if one is given, except for depth."""
    pictures = message.pictures.values() if isinstance(message, Frame) else ()
    header = msgpack.packb(describe(message, stamp, codec))
    return [header, *[picture.encoded(codec_for(picture, codec)) for picture in pictures]]


def describe(message: Message, stamp: Stamp, codec: Codec | None = None) -> dict[str, Any]:
    """The header, as a map."""
    fields = _frame_fields(message, stamp.clock, codec) if isinstance(message, Frame) else vars(message)
    return {"version": VERSION, "stamp": vars(stamp), **fields}


def unpack(parts: Sequence[bytes]) -> tuple[Message, Stamp]:
    """Check a message, decoding no image. A frame's `moment` is on the sender's clock."""
    if len(parts) > 1 + MAX_PARTS:
        raise MalformedError(f"a message has {len(parts) - 1} parts, past the limit of {MAX_PARTS}")
    fields = _read_header(parts[0])
    try:
        if fields["type"] == "frame":
            header = _FrameHeader.model_validate(fields)
            return _frame(header, parts[1:]), header.stamp
        stamp, notice = _Stamped.model_validate(fields).stamp, _NOTICES.get(fields["type"])
        return (notice.model_validate(fields) if notice else BEAT), stamp
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise MalformedError(f"the header's {place!r:.80} is wrong: {first['msg']}") from None
    except InputError as error:
        raise MalformedError(str(error)) from None


def codec_for(picture: Picture, wish: Codec | None) -> Codec:
    return picture.codec if wish is None or picture.scale else wish


def _frame_fields(frame: Frame, now: float, wish: Codec | None) -> dict[str, Any]:
    parts = [
        {"role": role, "codec": codec_for(picture, wish), **vars(picture.layout)}
        | (vars(picture.scale) if picture.scale else {})
        for role, picture in frame.pictures.items()
    ]
    return {
        "type": "frame",
        "stream": frame.stream,
        "run": frame.run,
        "sequence": frame.sequence,
        "captured_at": frame.captured_at,
        "age": now - frame.moment,
        "parts": parts,
        "blur": frame.blur,
        "scale": frame.scale,
        "treatment": frame.treatment and vars(frame.treatment),
        "skipped": dict(frame.skipped),
    }


def _read_header(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_HEADER_BYTES:
        raise MalformedError(f"a header has {len(data)} bytes, past the limit of {MAX_HEADER_BYTES}")
    try:
        fields = msgpack.unpackb(data, use_list=False)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise MalformedError("a header is not msgpack") from None
    if not (isinstance(fields, dict) and isinstance(fields.get("type"), str) and "version" in fields):
        raise MalformedError("a header is not a map with a version and a type")
    if _is_deeper(fields, MAX_HEADER_DEPTH):
        raise MalformedError(f"a header is nested past the limit of {MAX_HEADER_DEPTH} levels")
    if fields["version"] != VERSION:
        raise VersionError(
            f"protocol version {fields['version']!r:.20} meets version {VERSION}: update the older end"
        )
    return fields


def _is_deeper(fields: dict[str, Any], levels: int) -> bool:
    containers: list[Any] = [fields]
    while containers and levels:
        levels -= 1
        containers = [
            child
            for container in containers
            for child in (container.values() if type(container) is dict else container)
            if type(child) is dict or type(child) is tuple
        ]
    return bool(containers)


def _frame(header: _FrameHeader, parts: Sequence[bytes]) -> Frame:
    if len(header.parts) != len(parts):
        raise MalformedError(f"a header describes {len(header.parts)} parts, but {len(parts)} follow")
    described = {part.role: (part, data) for part, data in zip(header.parts, parts, strict=True)}
    if len(described) < len(parts):
        raise MalformedError("two parts have the same role")
    pictures = {role: _picture(*described[role]) for role in _ROLES if role in described}
    if not pictures.keys() & {"low", "high", "enhanced"}:
        raise MalformedError("a frame holds no image")
    skipped: dict[Reason, int] = {}
    for word, count in header.skipped.items():
        reason = _REASONS.get(word, "other")
        skipped[reason] = skipped.get(reason, 0) + count
    if sum(skipped.values()) > header.sequence:
        raise MalformedError("a frame claims more skipped frames than came before it")
    return Frame(
        header.stream,
        header.run,
        header.sequence,
        header.captured_at,
        header.stamp.clock - header.age,
        pictures,
        header.blur,
        header.scale,
        header.treatment,
        skipped,
    )


def _picture(part: _Part, data: bytes) -> Picture:
    scale = None
    if part.role.endswith("depth"):
        if part.unit is None or part.format == "bgr8":
            raise MalformedError("a depth map must have one channel and a unit")
        if part.unit == "inverse" and (part.format == "gray32f" or not (part.limits and lt(*part.limits))):
            raise MalformedError("inverse depth must have 8 or 16 bits, and limits with near below far")
        scale = DepthScale(part.unit, part.step, part.limits)
    elif part.format not in ("gray8", "bgr8"):
        raise MalformedError(f"an image must be gray8 or bgr8, not {part.format}")
    return Picture.received(data, part.codec, Layout(part.width, part.height, part.format), scale)
