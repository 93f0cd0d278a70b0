"""Messages to bytes and back, as docs/protocol.md specifies them. Nothing here knows a socket or a clock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from operator import lt
from typing import Annotated, Any, Literal, TypeAlias, get_args

import msgpack
from pydantic import AllowInfNan, BaseModel, ConfigDict, Field, ValidationError

from upsight_common.errors import InputError, MalformedError
from upsight_common.frames import FROM_A_MAP, CodedFrame, Count, Name, Reason, Role, Seconds, Treatment, Word
from upsight_common.geometry.depth import DepthUnit
from upsight_common.limits import (
    MAX_HEADER_BYTES,
    MAX_HEADER_DEPTH,
    MAX_PARTS,
    MAX_SNAPSHOT_BYTES,
    MAX_STREAMS,
)
from upsight_common.media import codecs
from upsight_common.media.adaptive import MOST_SHRINK
from upsight_common.media.frame import Colour, DepthScale, Layout, Matrix
from upsight_common.media.packet import VIDEO_CODECS, Codec, Packet

VERSION = 1

Positive: TypeAlias = Annotated[float, Field(gt=0)]
Term: TypeAlias = Annotated[int, Field(gt=0, lt=1 << 16)]
Party: TypeAlias = Literal["node", "viewer"]

_ROLES: tuple[Role, ...] = "low", "high", "low_depth", "high_depth", "enhanced"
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
    decodes: Annotated[tuple[Word, ...], Field(max_length=16)] = ()
    """The video codecs that a viewer takes as their nodes sent them."""
    include: Annotated[tuple[Word, ...], Field(max_length=16)] = ()
    """What a viewer wants with each enhanced frame."""
    probe: bool = False
    complete: bool = False
    """A recorder's: frames wait for it, where a newer one would push them out."""


class Welcome(_Fields):
    type: Literal["welcome"] = "welcome"


class Refusal(_Fields):
    type: Literal["refusal"] = "refusal"
    message: Annotated[str, Field(max_length=1000)]


class Status(_Fields):
    type: Literal["status"] = "status"
    stream: Name
    online: bool
    problem: Annotated[str, Field(max_length=1000)] | None = None


class KeyRequest(_Fields):
    type: Literal["key_request"] = "key_request"
    stream: Name


class KeyOffer(_Fields):
    """Whether a node answers a request with a good key frame at once. Until it says so, it does not."""

    type: Literal["key_offer"] = "key_offer"
    quick: bool


class Delivery(_Fields):
    """How a complete delivery stands."""

    type: Literal["delivery"] = "delivery"
    sink: Word
    dropped: Count = 0
    behind: Seconds = 0.0
    finished: bool = False


class Finish(_Fields):
    type: Literal["finish"] = "finish"


class SnapshotPiece(_Fields):
    type: Literal["snapshot"] = "snapshot"
    captured_at: Seconds
    format: Literal["gray8", "bgr8"]
    width: int
    height: int
    size: Annotated[int, Field(gt=0, le=MAX_SNAPSHOT_BYTES)]
    offset: Count = 0
    data: bytes
    """The message's one part."""


class Beat(_Fields):
    type: Literal["beat"] = "beat"


Notice: TypeAlias = Hello | Welcome | Refusal | Status | KeyRequest | KeyOffer | Delivery | Finish
Message: TypeAlias = Notice | Beat | SnapshotPiece | CodedFrame
BEAT = Beat()


class _Stamped(_Fields):
    stamp: Stamp


class _Part(_Fields):
    role: Word
    codec: Codec
    format: Literal["gray8", "bgr8", "gray16", "gray32f", "yuv420p"]
    width: int
    height: int
    unit: DepthUnit | None = None
    step: Positive = 1.0
    limits: tuple[Positive, Annotated[Positive, AllowInfNan()]] | None = None
    key: bool = True
    number: Count = 0
    matrix: Matrix = "bt601"
    full_range: bool = False
    aspect: tuple[Term, Term] = (1, 1)
    shrunk_from: tuple[int, int] | None = None


class _FrameHeader(_Stamped):
    stream: Name
    run: Word
    sequence: Count
    captured_at: Seconds
    age: Seconds = 0.0
    parts: tuple[_Part, ...]
    blur: Annotated[float, Field(ge=0, le=100)] | None = None
    scale: Literal[1, 2, 3, 4] | None = None
    treatment: Treatment | None = None
    camera_matrix: Annotated[tuple[float, ...], Field(min_length=9, max_length=9)] | None = None
    skipped: dict[Word, Count] = Field(default_factory=dict)


_NOTICES: dict[str, type[Notice]] = {
    "hello": Hello,
    "welcome": Welcome,
    "refusal": Refusal,
    "status": Status,
    "key_request": KeyRequest,
    "key_offer": KeyOffer,
    "delivery": Delivery,
    "finish": Finish,
}
"""The messages that are neither a frame nor a beat. One of an unknown type counts as a beat."""


def pack(message: Message, stamp: Stamp) -> list[bytes]:
    return [msgpack.packb(describe(message, stamp)), *payload(message)]


def payload(message: Message) -> list[bytes]:
    """The parts that follow the header."""
    if isinstance(message, SnapshotPiece):
        return [message.data]
    return [packet.data for packet in message.packets.values()] if isinstance(message, CodedFrame) else []


def describe(message: Message, stamp: Stamp) -> dict[str, Any]:
    """The header, as a map."""
    fields = _frame_fields(message, stamp.clock) if isinstance(message, CodedFrame) else dict(vars(message))
    fields.pop("data", None)
    return {"version": VERSION, "stamp": vars(stamp), **fields}


def unpack(parts: Sequence[bytes]) -> tuple[Message, Stamp]:
    """Check a message, decoding no packet. A frame's `moment` is on the sender's clock."""
    return interpret(read_header(parts), parts[1:])


def read_header(parts: Sequence[bytes]) -> object:
    if len(parts) > 1 + MAX_PARTS:
        raise MalformedError(f"a message has {len(parts) - 1} parts, past the limit of {MAX_PARTS}")
    if len(parts[0]) > MAX_HEADER_BYTES:
        raise MalformedError(f"a header has {len(parts[0])} bytes, past the limit of {MAX_HEADER_BYTES}")
    try:
        return msgpack.unpackb(parts[0], use_list=False)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise MalformedError("a header is not msgpack") from None


def interpret(fields: object, parts: Sequence[bytes]) -> tuple[Message, Stamp]:
    if not (isinstance(fields, dict) and isinstance(fields.get("type"), str) and "version" in fields):
        raise MalformedError("a header is not a map with a version and a type")
    if _is_deeper(fields, MAX_HEADER_DEPTH):
        raise MalformedError(f"a header is nested past the limit of {MAX_HEADER_DEPTH} levels")
    if fields["version"] != VERSION:
        raise VersionError(
            f"protocol version {fields['version']!r:.20} meets version {VERSION}: update the older end"
        )
    with explaining():
        if fields["type"] == "frame":
            header = _FrameHeader.model_validate(fields)
            return _frame(header, parts), header.stamp
        stamp, notice = _Stamped.model_validate(fields).stamp, _NOTICES.get(fields["type"])
        if fields["type"] == "snapshot":
            return SnapshotPiece.model_validate(fields | {"data": b"".join(parts)}), stamp
        return (notice.model_validate(fields) if notice else BEAT), stamp


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise MalformedError(f"the header's {place!r:.80} is wrong: {first['msg']}") from None
    except InputError as error:
        raise MalformedError(str(error)) from None


def known_reasons(skipped: dict[str, int], sequence: int) -> dict[Reason, int]:
    counts: dict[Reason, int] = {}
    for word, count in skipped.items():
        reason = _REASONS.get(word, "other")
        counts[reason] = counts.get(reason, 0) + count
    if sum(counts.values()) > sequence:
        raise MalformedError("a frame claims more skipped frames than came before it")
    return counts


def _frame_fields(frame: CodedFrame, now: float) -> dict[str, Any]:
    return {
        "type": "frame",
        "stream": frame.stream,
        "run": frame.run,
        "sequence": frame.sequence,
        "captured_at": frame.captured_at,
        "age": now - frame.moment,
        "parts": [_part_fields(role, packet) for role, packet in frame.packets.items()],
        "blur": frame.blur,
        "scale": frame.scale,
        "treatment": frame.treatment and vars(frame.treatment),
        "skipped": dict(frame.skipped),
    } | ({"camera_matrix": frame.intrinsics} if frame.intrinsics else {})


def _part_fields(role: Role, packet: Packet) -> dict[str, Any]:
    layout = packet.layout
    fields: dict[str, Any] = {"role": role, "codec": packet.codec, "format": layout.format}
    fields |= {"width": layout.width, "height": layout.height}
    if layout.depth:
        fields |= vars(layout.depth)
    if packet.is_video:
        fields |= {"key": packet.key, "number": packet.number, **vars(layout.colour)}
    if layout.aspect != 1:
        fields["aspect"] = layout.aspect.limit_denominator(1000).as_integer_ratio()
    if layout.shrunk_from:
        fields["shrunk_from"] = layout.shrunk_from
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


def _frame(header: _FrameHeader, parts: Sequence[bytes]) -> CodedFrame:
    if len(header.parts) != len(parts):
        raise MalformedError(f"a header describes {len(header.parts)} parts, but {len(parts)} follow")
    if len({part.role for part in header.parts}) < len(parts):
        raise MalformedError("two parts have the same role")
    packets = {
        role: _packet(part, data)
        for part, data in zip(header.parts, parts, strict=True)
        for role in _ROLES
        if role == part.role
    }
    if not packets.keys() & {"low", "high", "enhanced"}:
        raise MalformedError("a frame holds no image")
    return CodedFrame(
        header.stream,
        header.run,
        header.sequence,
        header.captured_at,
        header.stamp.clock - header.age,
        packets,
        blur=header.blur,
        scale=header.scale,
        treatment=header.treatment,
        intrinsics=header.camera_matrix,
        skipped=known_reasons(header.skipped, header.sequence),
    )


def _packet(part: _Part, data: bytes) -> Packet:
    is_video, depth = part.codec in VIDEO_CODECS, None
    if part.role.endswith("depth"):
        if part.unit is None or not part.format.startswith("gray") or is_video:
            raise MalformedError("a depth map must have one channel, a unit, and a codec that is not video")
        if part.unit == "inverse" and (part.format == "gray32f" or not (part.limits and lt(*part.limits))):
            raise MalformedError("inverse depth must have 8 or 16 bits, and limits with near below far")
        depth = DepthScale(part.unit, part.step, part.limits)
    elif part.format not in ("gray8", colour_format := "yuv420p" if is_video else "bgr8"):
        raise MalformedError(f"an image in {part.codec} must be gray8 or {colour_format}, not {part.format}")
    if part.shrunk_from and not any(
        (part.width, part.height) == tuple(-(-side // shrink) for side in part.shrunk_from)
        for shrink in range(2, MOST_SHRINK + 1)
    ):
        raise MalformedError(f"shrunk_from must be 2 to {MOST_SHRINK} times a part's size")
    colour = Colour(part.matrix, part.full_range) if part.format == "yuv420p" else Colour()
    layout = Layout(
        part.width, part.height, part.format, colour, Fraction(*part.aspect), depth, part.shrunk_from
    )
    codecs.check(packet := Packet(data, part.codec, layout, part.key or not is_video, part.number))
    return packet
