"""Codecs and messages: what goes in comes out, and nothing else gets past the checks."""

import struct
import tracemalloc
import zlib

import cv2
import msgpack
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.fuzz import SAMPLES, STAMP, survives
from upsight_common.errors import MalformedError
from upsight_common.frames import Frame, Picture, Treatment
from upsight_common.geometry.depth import Depth
from upsight_common.images import psnr
from upsight_common.limits import MAX_HEADER_BYTES, MAX_HEADER_DEPTH, MAX_PARTS
from upsight_common.media import codecs
from upsight_common.media.codecs import Layout
from upsight_common.transport import wire

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
sides = st.tuples(st.integers(1, 12), st.integers(1, 12))
GREY = np.full((16, 24), 100, np.uint8)
TREATMENT = vars(Treatment("live", 2, "single", 1, 2))


def message(part=None, data=None, **fields):
    """A sound frame, but for what the arguments change."""
    header, jpeg = wire.pack(Frame("door", "a", 5, 1.0, 1.0, {"low": Picture.of(GREY)}), STAMP)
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
    decoded = codecs.decode(codecs.encode(pixels, codec), codec, Layout.of(pixels))
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (pixels.dtype, pixels.shape, pixels.tobytes())
    assert decoded.flags.writeable


def test_the_lossless_format_is_the_one_in_the_protocol_page():
    pixels = np.array([[1000, 7], [999, 300]], np.uint16)
    stored = zstandard.decompress(codecs.encode(pixels, "lossless"))
    assert stored.hex(" ") == "d0 0e 01 4a 07 00 00 02"


def test_a_low_view_keeps_its_coloured_edges():
    stripes = np.tile(np.array([[[200, 90, 40], [40, 90, 200]]], np.uint8), (16, 8, 1))
    decoded = codecs.decode(codecs.encode(stripes, "jpeg", codecs.LOW_JPEG), "jpeg", Layout.of(stripes))
    assert psnr(decoded, stripes) > 30


@pytest.mark.parametrize("jpeg", [codecs.LOW_JPEG, codecs.HIGH_JPEG])
def test_a_jpegs_luma_is_that_of_its_pixels_whatever_its_exif_says(jpeg):
    blotches = cv2.resize(np.random.default_rng(0).integers(40, 216, (3, 5, 3), np.uint8), (37, 23))
    data = codecs.encode(blotches, "jpeg", jpeg)
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 3, 0, 0)  # Upside down.
    data = data[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + data[2:]
    picture = Picture.received(data, "jpeg", Layout.of(blotches))
    expected = cv2.cvtColor(picture.pixels(), cv2.COLOR_BGR2GRAY)
    np.testing.assert_allclose(picture.luma_or_pixels(), expected, atol=1)
    assert Picture.of(blotches, "png").luma_or_pixels() is blotches


def test_a_frame_keeps_all_its_fields():
    depth = Depth(np.arange(6, dtype=np.uint8).reshape(2, 3), "inverse", np.float32(0.5), (44, np.inf))
    pictures = {"low": Picture.of(GREY, "raw"), "low_depth": Picture.of_depth(depth)}
    treatment = Treatment("live", 3, "depth", 1.5, 4.0, ("right",), 0.01)
    sent = Frame("tür", "run", 9, 1.7e9, 90.0, pictures, 1.5, 3, treatment, {"overload": 2})
    got, stamp = wire.unpack(wire.pack(sent, STAMP, codec="png"))
    assert stamp == STAMP
    assert vars(got) | {"pictures": None} == vars(sent) | {"pictures": None}
    assert [picture.codec for picture in got.pictures.values()] == ["png", "lossless"]
    np.testing.assert_array_equal(got.image, GREY)
    np.testing.assert_array_equal(got.depth.numbers(), depth.numbers())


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
    png, note = codecs.encode(GREY, "png"), b"zTXtkey\0\0" + zlib.compress(bytes(1 << 20))
    return png[:33] + struct.pack(">I", len(note) - 4) + note + struct.pack(">I", zlib.crc32(note)) + png[33:]


@pytest.mark.parametrize("codec", ["jpeg", "png", "lossless", "unsized", "note"])
def test_a_small_part_that_hides_a_large_picture_is_never_decoded(codec):
    large = np.zeros((3000, 3000), np.uint8)
    if codec == "unsized":
        codec, data = "lossless", zstandard.ZstdCompressor(write_content_size=False).compress(large)
    elif codec == "note":
        codec, data = "png", png_with_a_compressed_note()
    else:
        data = codecs.encode(large, codec)
    parts = message({"codec": codec}, data)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError, match=f"no {codec} image of 24x16"):
            wire.unpack(parts)
        assert tracemalloc.get_traced_memory()[1] < large.size / 10
    finally:
        tracemalloc.stop()


@seeded
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False))
def test_damaged_bytes_give_a_sound_message_or_a_refusal(sample, random):
    part = random.randrange(len(sample))
    data = bytearray(sample[part])
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        data[start : start + random.randint(0, 4)] = random.randbytes(random.randint(0, 4))
    survives([*sample[:part], bytes(data), *sample[part + 1 :]])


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
    header = msgpack.unpackb(sample[0])
    table = data.draw(st.sampled_from([header, header["stamp"], *header.get("parts", ())]))
    table[data.draw(st.sampled_from(sorted(table)))] = data.draw(values)
    survives([msgpack.packb(header), *sample[1:]])
