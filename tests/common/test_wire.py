"""Codecs and messages: what goes in comes out, and nothing else gets past the checks."""

import struct
import tracemalloc
import zlib
from dataclasses import replace
from fractions import Fraction

import cv2
import msgpack
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harness.frames import coded_clip, depth_packet, still
from tests.fuzz import SAMPLES, STAMP, survives
from upsight_common.errors import MalformedError
from upsight_common.frames import CodedFrame, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.images import psnr
from upsight_common.limits import MAX_HEADER_BYTES, MAX_HEADER_DEPTH, MAX_PARTS
from upsight_common.media import stills
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.frame import Colour, VideoFrame
from upsight_common.transport import wire
from upsight_common.transport.short_headers import Packer, Unpacker

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
sides = st.tuples(st.integers(1, 12), st.integers(1, 12))
GREY = np.full((16, 24), 100, np.uint8)
TREATMENT = vars(Treatment("live", 2, "single", 1, 2))


def message(part=None, data=None, **fields):
    """A sound frame, but for what the arguments change."""
    header, jpeg = wire.pack(CodedFrame("door", "a", 5, 1.0, 1.0, {"low": still(GREY)}), STAMP)
    header = msgpack.unpackb(header)
    header["parts"][0] |= part or {}
    return [msgpack.packb(header | fields), jpeg if data is None else data]


@seeded
@given(
    st.one_of(
        *(arrays(dtype, sides) for dtype in ("u1", "u2", "f4")),
        arrays("u1", sides.map(lambda size: (*size, 3))),
    ),
    st.sampled_from(["lossless", "png", "raw"]),
    st.booleans(),
)
def test_lossless_codecs_keep_every_bit(pixels, codec, reverse):
    pixels = pixels[::-1, ::-1] if reverse else pixels
    codec = "lossless" if codec == "png" and pixels.dtype.kind == "f" else codec
    decoded = stills.decode(still(pixels, codec)).to_image()
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (pixels.dtype, pixels.shape, pixels.tobytes())
    assert decoded.flags.writeable


def test_the_lossless_format_is_the_one_in_the_protocol_page():
    pixels = np.array([[1000, 7], [999, 300]], np.uint16)
    stored = zstandard.decompress(still(pixels, "lossless").data)
    assert stored.hex(" ") == "d0 0e 01 4a 07 00 00 02"


def test_a_low_view_keeps_its_coloured_edges():
    stripes = np.tile(np.array([[[200, 90, 40], [40, 90, 200]]], np.uint8), (16, 8, 1))
    decoded = stills.decode(stills.encode(VideoFrame.of(stripes), "jpeg", stills.LOW_JPEG)).to_image()
    assert psnr(decoded, stripes) > 30


def test_a_frame_keeps_all_its_fields():
    depth = Depth(np.arange(6, dtype=np.uint8).reshape(2, 3), "inverse", np.float32(0.5), (44, np.inf))
    (video,) = coded_clip(1)[0].packets.values()
    layout = replace(
        video.layout, colour=Colour("bt709", True), aspect=Fraction(40, 33), shrunk_from=(127, 95)
    )
    packets = {
        "low": replace(video, layout=layout, number=4),
        "high": still(GREY),
        "low_depth": depth_packet(depth),
    }
    treatment = Treatment("live", 3, "depth", 1.5, 4.0, ("right",), 0.01)
    sent = CodedFrame(
        "tür", "run", 9, 1.7e9, 90.0, packets, blur=1.5, scale=3, treatment=treatment, skipped={"overload": 2}
    )
    got, stamp = wire.unpack(wire.pack(sent, STAMP))
    assert (stamp, got.info()) == (STAMP, sent.info())
    assert [*map(vars, got.packets.values())] == [*map(vars, packets.values())]
    frame = FrameDecoder().decode(got)
    assert frame.image.shape == (95, 127, 3)
    np.testing.assert_array_equal(frame.depth.numbers(), depth.numbers())


def test_between_key_frames_a_header_is_tens_of_bytes_and_loses_nothing():
    packer, unpacker, sizes = Packer(), Unpacker(), []
    for frame in coded_clip(9, gop=5):
        treatment = Treatment("live", 2, "single", 1.0, 2.0, seconds=frame.sequence / 100)
        skipped = {"overload": 1} if frame.sequence == 3 else {}
        for sent in frame, replace(frame, stream="yard", treatment=treatment, skipped=skipped):
            parts, _ = packer.pack(sent, replace(STAMP, clock=frame.moment + 0.25))
            got, stamp = unpacker.unpack(parts)
            assert got.info() == sent.info() | {"moment": pytest.approx(sent.moment, abs=1e-5)}
            assert vars(got.packets["low"]) == vars(sent.packets["low"])
            assert stamp.clock == pytest.approx(frame.moment + 0.25)
            sizes += [] if frame.is_key else [len(parts[0])]
    assert max(sizes[::2]) < 30
    assert max(sizes[1::2]) < 60
    with pytest.raises(MalformedError, match="no full one"):
        Unpacker().unpack(parts)


def test_what_a_later_release_adds_is_passed_over():
    frame, _ = wire.unpack(message({"tint": 1}, flavour=[1], skipped={"eclipse": 2}))
    assert (frame.sequence, frame.skipped) == (5, {"other": 2})
    assert vars(wire.unpack(message(treatment=TREATMENT | {"mood": 1}))[0].treatment) == TREATMENT
    assert wire.unpack(message(type="gossip"))[0] == wire.Beat()


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_the_limit_of_nesting_is_exact():
    wire.unpack(message(extra=nested(MAX_HEADER_DEPTH - 1)))
    with pytest.raises(MalformedError, match="nested"):
        wire.unpack(message(extra=nested(MAX_HEADER_DEPTH)))


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        (message(extra=bytes(MAX_HEADER_BYTES)), "past the limit"),
        (message() + [b""] * MAX_PARTS, "past the limit"),
        (message({"width": 16384, "height": 16384}), "past the limit"),
        (message({"width": 0}), "past the limit"),
        (message(stream="x" * 65), "cannot be a name"),
        (message(stream="../etc"), "cannot be a name"),
        (message(stream="door\n"), "cannot be a name"),
        (message(captured_at=float("nan")), "captured_at"),
        (message(sequence=-1), "sequence"),
        (message(stamp={"clock": "1", "time": 0}), "stamp.clock"),
        (message(stamp={"clock": 1, "time": float("nan")}), "stamp.time"),
        (message(type="beat", stamp=None), "stamp"),
        (message(treatment=TREATMENT | {"blur": float("inf")}), "treatment.blur"),
        (message(treatment=TREATMENT | {"scale": "2"}), "treatment.scale"),
        (message(treatment=TREATMENT | {"references": ["../etc"]}), "cannot be a name"),
        (message(skipped={"late": 6}), "more skipped"),
        (message({"role": "low_depth"}), "unit"),
        (message({"codec": "h264"}), "must hold one frame"),
        (message({"codec": "h264", "format": "bgr8"}), "gray8 or yuv420p"),
        (message({"codec": "h264", "role": "low_depth", "unit": "mm"}), "not video"),
        (message({"shrunk_from": [16000, 16]}), "shrunk_from"),
        (message({"aspect": [1, 0]}), "aspect"),
        (message({"role": "thermal"}), "no image"),
        (message(data=message()[1][:-20]), "no jpeg"),
        (message(data=cv2.imencode(".jpg", GREY, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes()), "no jpeg"),
        (message(data=cv2.imencode(".bmp", GREY)[1].tobytes()), "no jpeg"),
        ([b"\xdd\x7f\xff\xff\xff"], "not msgpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_breaks_a_rule_is_refused(parts, complaint):
    with pytest.raises(MalformedError, match=complaint):
        wire.unpack(parts)


def png_with_a_compressed_note():
    png, note = still(GREY, "png").data, b"zTXtkey\0\0" + zlib.compress(bytes(1 << 20))
    return png[:33] + struct.pack(">I", len(note) - 4) + note + struct.pack(">I", zlib.crc32(note)) + png[33:]


@pytest.mark.parametrize("codec", ["jpeg", "png", "lossless", "unsized", "note"])
def test_a_small_part_that_hides_a_large_picture_is_never_decoded(codec):
    large = np.zeros((3000, 3000), np.uint8)
    if codec == "unsized":
        codec, data = "lossless", zstandard.ZstdCompressor(write_content_size=False).compress(large)
    elif codec == "note":
        codec, data = "png", png_with_a_compressed_note()
    else:
        data = still(large, codec).data
    parts = message({"codec": codec}, data)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError, match=f"no {codec} image of 24x16"):
            wire.unpack(parts)
        assert tracemalloc.get_traced_memory()[1] < large.size / 10
    finally:
        tracemalloc.stop()


@settings(seeded, max_examples=600)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False))
def test_damaged_bytes_give_a_sound_message_or_a_refusal(sample, random):
    conversation = [list(parts) for parts in sample]
    parts = random.choice(conversation)
    data = bytearray(parts[part := random.randrange(len(parts))])
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, random.choice([len(data), min(len(data), 80)]))
        data[start : start + random.randint(0, 4)] = random.randbytes(random.randint(0, 4))
    parts[part] = bytes(data)
    survives(conversation)


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(1 << 63), (1 << 64) - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.sampled_from(SAMPLES), st.data())
def test_any_value_in_any_field_gives_a_sound_message_or_a_refusal(sample, data):
    conversation = [list(parts) for parts in sample]
    parts = data.draw(st.sampled_from(conversation))
    table = header = msgpack.unpackb(parts[0])
    if isinstance(header, dict):
        table = data.draw(st.sampled_from([header, header["stamp"], *header.get("parts", ())]))
    keys = sorted(table) if isinstance(table, dict) else range(len(table))
    table[data.draw(st.sampled_from(keys))] = data.draw(values)
    parts[0] = msgpack.packb(header)
    survives(conversation)
