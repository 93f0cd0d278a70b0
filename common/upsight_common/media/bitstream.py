"""What an H.264 or H.265 packet would ask of a decoder, read without decoding it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from upsight_common.errors import MalformedError
from upsight_common.limits import MAX_NAL_UNITS, MAX_REFERENCE_PIXELS
from upsight_common.media.frame import Layout, Size
from upsight_common.media.packet import Packet, VideoCodec

_START_CODE = b"\0\0\1"
_LARGEST_BLOCK = 64
_LONGEST_PARAMETER_SET, _MOST_SEQUENCES = 4096, 4
_H264_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 138, 144, 244)


class UnsupportedError(MalformedError):
    """The stream is sound, but of a kind that does not travel as packets."""


@dataclass(frozen=True)
class SequenceParameters:
    coded_size: Size
    size: Size
    """What is left after cropping."""
    reference_frames: int


@dataclass(frozen=True)
class AccessUnit:
    frames: int
    is_key: bool
    parameter_sets: dict[int, bytes]
    """By their type of NAL unit, with start codes."""
    sequences: list[SequenceParameters]
    has_b_slices: bool
    """Only of H.264, whose sequence need not announce that frames are reordered."""


def check(packet: Packet) -> None:
    """Make sure that a video packet holds one frame of its layout's size, and a key frame if it says so."""
    assert packet.codec in _SYNTAX
    unit, layout = read_unit(packet.data, packet.codec), packet.layout
    if unit.frames != 1:
        raise MalformedError(f"an {packet.codec} packet must hold one frame, not {unit.frames}")
    if packet.key and not (
        unit.is_key and unit.parameter_sets.keys() == _SYNTAX[packet.codec].parameter_sets
    ):
        raise MalformedError(f"an {packet.codec} key frame must be an IDR frame, with its parameter sets")
    for sequence in unit.sequences:
        for stated, shown, coded in zip(layout.size, sequence.size, sequence.coded_size, strict=True):
            if not stated <= shown <= coded < stated + _LARGEST_BLOCK:
                raise MalformedError(f"a part is no {packet.codec} frame of {layout.width}x{layout.height}")
        if sequence.reference_frames * layout.width * layout.height > MAX_REFERENCE_PIXELS:
            raise MalformedError(
                f"{sequence.reference_frames} reference frames of {layout.width}x{layout.height} are past "
                f"the limit of {MAX_REFERENCE_PIXELS} pixels"
            )


def read_unit(data: bytes, codec: VideoCodec) -> AccessUnit:
    syntax, frames, slices = _SYNTAX[codec], 0, set[int]()
    parameter_sets: dict[int, bytes] = {}
    sequences: list[SequenceParameters] = []
    has_b_slices = False
    for nal in _nal_units(data):
        if len(nal) <= syntax.header_bytes:
            continue
        kind = syntax.kind(nal)
        if kind in syntax.slices:
            slices.add(kind)
            frames += nal[syntax.header_bytes] >> 7  # In both codecs, the bit that marks a first slice.
            has_b_slices |= codec == "h264" and _is_h264_b_slice(nal)
        elif kind in syntax.parameter_sets:
            if len(nal) > _LONGEST_PARAMETER_SET:
                raise MalformedError(f"an {codec} parameter set is over {_LONGEST_PARAMETER_SET} bytes long")
            parameter_sets[kind] = (
                parameter_sets.get(kind, b"") + b"\0" + _START_CODE + bytes(nal).rstrip(b"\0")
            )
            if kind == syntax.sequence:
                if len(sequences) == _MOST_SEQUENCES:
                    raise MalformedError(f"a packet has over {_MOST_SEQUENCES} sequence parameter sets")
                sequences.append(syntax.read_sequence(_Bits(bytes(nal[syntax.header_bytes :]))))
    is_key = bool(slices) and slices <= syntax.key_slices
    return AccessUnit(frames, is_key, parameter_sets, sequences, has_b_slices)


class Packetizer:
    """Makes a camera's own Annex B stream into packets that pass `check`."""

    def __init__(self, codec: VideoCodec, layout: Layout, extradata: bytes = b"") -> None:
        """`layout` gives colour and pixel aspect; the size is read from the stream."""
        self._codec, self._layout, self._number = codec, layout, -1
        self.parameter_sets: dict[int, bytes] = {}
        self._learn(read_unit(extradata, codec))

    def packet(self, data: bytes) -> Packet | None:
        """None until the first key frame. Raises MalformedError, or UnsupportedError for good."""
        unit = read_unit(data, self._codec)
        self._learn(unit)
        if unit.has_b_slices:
            raise UnsupportedError("video must have no B-frames")
        is_key = unit.is_key and self.parameter_sets.keys() == _SYNTAX[self._codec].parameter_sets
        if not unit.frames or (self._number < 0 and not is_key):
            return None
        if is_key and unit.parameter_sets.keys() != self.parameter_sets.keys():
            data = b"".join(self.parameter_sets[kind] for kind in sorted(self.parameter_sets)) + data
        self._number += 1
        check(packet := Packet(data, self._codec, self._layout, is_key, self._number))
        return packet

    def _learn(self, unit: AccessUnit) -> None:
        self.parameter_sets |= unit.parameter_sets
        for width, height in (sequence.size for sequence in unit.sequences):
            self._layout = replace(self._layout, width=width, height=height)


def _nal_units(data: bytes) -> Iterator[memoryview]:
    view, start = memoryview(data), data.find(_START_CODE)
    for _ in range(MAX_NAL_UNITS + 1):
        if start < 0:
            return
        end = data.find(_START_CODE, start + 3)
        yield view[start + 3 : len(data) if end < 0 else end]
        start = end
    raise MalformedError(f"a packet is past the limit of {MAX_NAL_UNITS} NAL units")


class _Bits:
    def __init__(self, escaped: bytes) -> None:
        payload = escaped.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(payload, "big"), 8 * len(payload)

    def fixed(self, count: int = 1) -> int:
        if count > self._left:
            raise MalformedError("a sequence parameter set is cut short")
        self._left -= count
        bits = self._value >> self._left
        self._value ^= bits << self._left
        return bits

    def golomb(self, most: int = (1 << 32) - 2) -> int:
        value = self.fixed(2 * (self._left - self._value.bit_length()) + 1) - 1
        if value > most:
            raise MalformedError("a sequence parameter set holds a value that is out of range")
        return value

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


def _is_h264_b_slice(nal: memoryview) -> bool:
    """Of a first slice. Its type follows the first bit, and is 1 or 6 as an Exp-Golomb code."""
    return nal[1] >> 4 == 0b1_010 or nal[1] >> 2 == 0b1_00111


def _h264_sequence(bits: _Bits) -> SequenceParameters:
    """ITU-T H.264, 7.3.2.1.1."""
    profile = bits.fixed(24) >> 16
    bits.golomb()
    if profile in _H264_HIGH_PROFILES:
        _demand(bits.golomb() == 1 and bits.golomb() == bits.golomb() == 0)
        if bits.fixed(2) & 1:
            for length in (16,) * 6 + (64,) * 2:
                _skip_scaling_list(bits, length * bits.fixed())
    bits.golomb()
    if (order_type := bits.golomb(2)) == 0:
        bits.golomb()
    elif order_type == 1:
        bits.fixed(), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb(255)):
            bits.golomb()
    references = bits.golomb(16)
    bits.fixed()
    coded = 16 * (bits.golomb() + 1), 16 * (bits.golomb() + 1)
    _demand(bits.fixed(2) >> 1 == 1)
    return SequenceParameters(coded, _cropped(bits, coded), references)


def _skip_scaling_list(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        if not (scale := (scale + bits.signed_golomb()) % 256):
            return


def _h265_sequence(bits: _Bits) -> SequenceParameters:
    """ITU-T H.265, 7.3.2.2."""
    more_layers = bits.fixed(8) >> 1 & 7
    bits.fixed(96)
    present = [bits.fixed(2) for _ in range(8 if more_layers else 0)][:more_layers]
    bits.fixed(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
    bits.golomb()
    _demand(bits.golomb() == 1)
    coded = bits.golomb(), bits.golomb()
    size = _cropped(bits, coded)
    _demand(bits.golomb() == bits.golomb() == 0)
    bits.golomb()
    layers = [(bits.golomb(15), bits.golomb(), bits.golomb()) for _ in range(bits.fixed() * more_layers + 1)]
    return SequenceParameters(coded, size, max(layers)[0])


def _cropped(bits: _Bits, coded: Size) -> Size:
    left, right, top, bottom = [bits.golomb() for _ in range(4)] if bits.fixed() else [0] * 4
    return coded[0] - 2 * (left + right), coded[1] - 2 * (top + bottom)


def _demand(is_plain: bool) -> None:
    if not is_plain:
        raise UnsupportedError("video must be progressive 4:2:0 with 8 bits")


def _h265_kind(nal: memoryview) -> int:
    if nal[0] & 1 or nal[1] >> 3:
        raise UnsupportedError("h265 must have one layer")
    return nal[0] >> 1 & 63


@dataclass(frozen=True)
class _Syntax:
    header_bytes: int
    kind: Callable[[memoryview], int]
    slices: range
    key_slices: set[int]
    parameter_sets: set[int]
    sequence: int
    read_sequence: Callable[[_Bits], SequenceParameters]


_SYNTAX: dict[VideoCodec, _Syntax] = {
    "h264": _Syntax(1, lambda nal: nal[0] & 31, range(1, 6), {5}, {7, 8}, 7, _h264_sequence),
    "h265": _Syntax(2, _h265_kind, range(32), set(range(16, 22)), {32, 33, 34}, 33, _h265_sequence),
}
