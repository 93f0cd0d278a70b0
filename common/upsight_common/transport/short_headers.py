"""Between key frames, a header says only what is new: on a thin link a full one would cost a fifth of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgpack
from pydantic import ConfigDict, Field, TypeAdapter

from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Count, Seconds, Treatment, Word
from upsight_common.limits import MAX_STREAMS
from upsight_common.media import codecs
from upsight_common.transport import wire

_Microseconds = Annotated[int, Field(gt=-(1 << 53), lt=1 << 53)]
_Short = tuple[Count, Count, Count, Seconds, _Microseconds, _Microseconds, dict[Word, Count], dict[Word, Any]]
_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
_SHORT, _TREATMENT = TypeAdapter(_Short, config=_STRICT), TypeAdapter(Treatment)
_LONGEST_SECONDS = 1e6


@dataclass
class _Context:
    """The last full header of a stream."""

    number: int
    frame: CodedFrame
    """Without its data."""
    stamp: wire.Stamp

    @classmethod
    def of(cls, number: int, frame: CodedFrame, stamp: wire.Stamp) -> "_Context":
        packets = {role: replace(packet, data=b"") for role, packet in frame.packets.items()}
        return cls(number, replace(frame, packets=packets), stamp)


class Packer:
    """Of one connection."""

    def __init__(self) -> None:
        self._contexts: dict[str, _Context] = {}

    def pack(self, message: wire.Message, stamp: wire.Stamp) -> tuple[list[bytes], bool]:
        """The parts, and whether the header is a full one."""
        if not (isinstance(message, CodedFrame) and message.is_video):
            return wire.pack(message, stamp), True
        contexts = self._contexts
        context = contexts.pop(message.stream, None)
        short = context and _shortened(message, stamp, context)
        if context is None or short is None:
            if context is None and len(contexts) == MAX_STREAMS:
                context = contexts.pop(next(iter(contexts)))
            context = _Context.of(context.number if context else len(contexts), message, stamp)
        contexts[message.stream] = context
        header = short or wire.describe(message, stamp) | {"context": context.number}
        return [msgpack.packb(header), *wire.payload(message)], not short


class Unpacker:
    """Of one connection."""

    def __init__(self) -> None:
        self._contexts: dict[int, _Context] = {}

    def unpack(self, parts: Sequence[bytes]) -> tuple[wire.Message, wire.Stamp]:
        header = wire.read_header(parts)
        if isinstance(header, tuple):
            with wire.explaining():
                return self._expand(header, parts[1:])
        number = header.get("context") if isinstance(header, dict) else None
        if is_context := type(number) is int and 0 <= number < MAX_STREAMS:
            self._contexts.pop(number, None)
        message, stamp = wire.interpret(header, parts[1:])
        if is_context and number is not None and isinstance(message, CodedFrame):
            self._contexts[number] = _Context.of(number, message, stamp)
        return message, stamp

    def _expand(self, header: tuple[Any, ...], parts: Sequence[bytes]) -> tuple[CodedFrame, wire.Stamp]:
        maps: tuple[Any, ...] = (*header[6:], {}, {})[:2]
        number, steps, sequences, captured_at, elapsed, age, skipped, changes = _SHORT.validate_python(
            header[:6] + maps
        )
        if (context := self._contexts.get(number)) is None or len(parts) != len(context.frame.packets):
            raise MalformedError("a short header follows no full one with as many parts")
        full, seconds = context.frame, elapsed / 1e6
        packets = {
            role: replace(packet, data=data, key=not packet.is_video, number=packet.number + steps)
            for (role, packet), data in zip(full.packets.items(), parts, strict=True)
        }
        for packet in packets.values():
            codecs.check(packet)
        stamp = wire.Stamp(context.stamp.clock + seconds, context.stamp.time + seconds)
        if max(full.sequence + sequences, *(each.number for each in packets.values())) >= 1 << 53:
            raise MalformedError("a short header counts past the limit")
        frame = replace(
            full,
            sequence=full.sequence + sequences,
            captured_at=captured_at,
            moment=stamp.clock - age / 1e6,
            packets=packets,
            treatment=full.treatment and _TREATMENT.validate_python(vars(full.treatment) | changes),
            skipped=wire.known_reasons(skipped, full.sequence + sequences),
        )
        return frame, stamp


def _shortened(frame: CodedFrame, stamp: wire.Stamp, context: _Context) -> list[object] | None:
    full, elapsed, age = context.frame, stamp.clock - context.stamp.clock, stamp.clock - frame.moment
    if _constants(frame) != _constants(full) or max(elapsed, abs(age)) > _LONGEST_SECONDS:
        return None
    videos = [(packet, full.packets[role]) for role, packet in frame.packets.items() if packet.is_video]
    steps = {packet.number - first.number for packet, first in videos}
    if any(packet.key for packet, _ in videos) or len(steps) > 1 or min(steps) < 0:
        return None
    now, then = (vars(each.treatment).items() if each.treatment else {}.items() for each in (frame, full))
    maps = [dict(frame.skipped), dict(now - then)]
    while maps and not maps[-1]:
        maps.pop()
    times = frame.captured_at, round(1e6 * elapsed), round(1e6 * age)
    return [context.number, *steps, frame.sequence - full.sequence, *times, *maps]


def _constants(frame: CodedFrame) -> object:
    parts = [(role, packet.codec, packet.layout) for role, packet in frame.packets.items()]
    return frame.run, frame.blur, frame.scale, frame.treatment is None, frame.intrinsics, parts
