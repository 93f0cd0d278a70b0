"""Image files are read as a viewer shows them, and look the same when written."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from upsight_common.errors import InputError
from upsight_common.files import is_image, list_images, load_image, read_image, save_image
from upsight_common.image_files.file_image import FileImage
from upsight_common.media.frame import VideoFrame

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (48, 32))
DATE = "2021:06:05 14:30:00"


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(path, bits, colour_type, width, row, key=None):
    chunks = [chunk(b"IHDR", struct.pack(">IIBBxxx", width, 1, bits, colour_type))]
    chunks += [chunk(b"tRNS", struct.pack(f">{len(key)}H", *key))] if key else []
    path.write_bytes(
        b"".join(
            [b"\x89PNG\r\n\x1a\n", *chunks, chunk(b"IDAT", zlib.compress(b"\0" + row)), chunk(b"IEND", b"")]
        )
    )
    return path


def first_pixel(path):
    return load_image(path).displayed().to_image()[0, 0].tolist()


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (b"P5 1 1 1023\n" + struct.pack(">H", 800), 199),
        (b"P2 1 1 4095\n3200\n", 199),
        (b"P5 1 1 15\n\x0c", 204),
        (b"P6 1 1 1023\n" + struct.pack(">3H", 800, 0, 1023), [255, 0, 199]),
        (b"P6 1 1 65535\n" + struct.pack(">3H", 257, 0, 65535), [255, 0, 1]),
    ],
)
def test_a_pnm_is_white_at_its_maxval(tmp_path, content, shown):
    (tmp_path / "a.pnm").write_bytes(content)
    assert first_pixel(tmp_path / "a.pnm") == shown


@pytest.mark.parametrize(("dtype", "level"), [("u1", 1), ("u2", 257)])
def test_a_tiff_whose_zero_is_white(tmp_path, dtype, level):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 30 * level, dtype), photometric="miniswhite")
    assert first_pixel(tmp_path / "a.tif") == 225


@pytest.mark.parametrize(
    ("bits", "colour_type", "row", "key"),
    [
        (1, 0, b"\x80", [1]),
        (2, 0, b"\x90", [2]),
        (4, 0, b"\xf4", [15]),
        (8, 0, b"\x07\x08", [7]),
        (16, 0, b"\x07\0\x07\1", [0x700]),
        (8, 2, b"\1\2\3\1\2\4", [1, 2, 3]),
        (16, 2, b"\0\1\0\2\0\3\0\1\0\2\0\4", [1, 2, 3]),
        (16, 4, b"\1\1\0\0\1\1\xff\xff", None),
    ],
)
def test_a_pngs_transparent_colour(tmp_path, bits, colour_type, row, key):
    image = load_image(png(tmp_path / "a.png", bits, colour_type, 2, row, key))
    assert image.in_8_bits().alpha.tolist() == [[0, 255]]


def test_gamma_is_kept_or_applied(tmp_path):
    (chunks := PngInfo()).add(b"gAMA", struct.pack(">I", 100_000))
    Image.new("L", (8, 8), 55).save(tmp_path / "linear.png", pnginfo=chunks)
    for name in "a.png", "a.tif", "a.bmp":
        save_image(load_image(tmp_path / "linear.png"), tmp_path / name)
        assert first_pixel(tmp_path / name) == 127
    with Image.open(tmp_path / "a.png") as file:
        assert (file.info["gamma"], file.getpixel((0, 0))) == (1, 55)


@pytest.mark.parametrize(
    ("name", "options"), [("a.avif", {"quality": 100}), ("a.gif", {}), ("a.tif", {"compression": "lzma"})]
)
def test_other_kinds_are_read_and_written(tmp_path, name, options):
    Image.fromarray(RGB).save(tmp_path / name, **options)
    assert is_image(tmp_path / name)
    save_image(load_image(tmp_path / name), tmp_path / name)
    assert abs(read_image(tmp_path / name)[..., ::-1] - RGB.astype(int)).mean() < 7


def test_an_animated_gif_is_a_video(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.gif", save_all=True, append_images=[Image.fromarray(~RGB)])
    assert not is_image(tmp_path / "a.gif")


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(tmp_path, progressive):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg", progressive=progressive)
    whole, data = read_image(path), path.read_bytes()
    path.write_bytes(data[:-2])
    np.testing.assert_array_equal(read_image(path), whole)
    path.write_bytes(data[:-20])
    with pytest.raises(InputError, match="cut off"):
        read_image(path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
@pytest.mark.parametrize("pixels", [RGB, RGB.astype(np.uint16) * 257])
def test_date_and_profile_survive(tmp_path, name, pixels):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    dates = {int(ExifTags.Base.DateTimeOriginal): DATE, int(ExifTags.Base.DateTime): DATE}
    save_image(FileImage(VideoFrame.of(pixels), profile=profile, dates=dates), tmp_path / name)
    image = load_image(tmp_path / name)
    assert (image.profile, image.dates) == (profile, dates)
    assert abs(image.in_8_bits().image - RGB.astype(int)).mean() < 3


def test_a_profile_is_applied_where_it_cannot_be_kept(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))
    Image.new("RGB", (8, 8), (200, 40, 40)).save(tmp_path / "a.png", icc_profile=swapped)
    np.testing.assert_allclose(first_pixel(tmp_path / "a.png"), (200, 40, 40), atol=1)


@pytest.mark.parametrize(("dtype", "cause"), [("i2", "signed"), ("u4", "32-bit"), ("f4", "floating")])
def test_numbers_that_are_no_grey_levels_are_refused(tmp_path, dtype, cause):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((4, 4), dtype))
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.tif")


def test_what_a_folder_holds_beside_images_is_counted(tmp_path, caplog):
    (tmp_path / "more").mkdir()
    for name in "a.png", "b.HEIC", "c.heic", ".DS_Store":
        (tmp_path / name).touch()
    assert list_images(tmp_path) == [tmp_path / "a.png"]
    assert "passing over 2 .heic files, 1 subfolder" in caplog.text
    with pytest.raises(InputError, match="heic images are not read"):
        is_image(tmp_path / "b.HEIC")


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize(
    "pixels", [RGB, RGB[..., 0], RGB.astype(np.uint16) * 257, RGB[..., 0].astype(np.uint16) * 257]
)
def test_every_kind_is_turned_upright_once(tmp_path, name, pixels):
    if name == "a.tif":
        tifffile.imwrite(
            tmp_path / name, pixels, extratags=[(int(ExifTags.Base.Orientation), "H", 1, 6, True)]
        )
    else:
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
        data = cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
        (tmp_path / name).write_bytes(data[:33] + chunk(b"eXIf", exif.tobytes()[6:]) + data[33:])
    np.testing.assert_array_equal(
        read_image(tmp_path / name), np.rot90(pixels[..., ::-1] if pixels.ndim == 3 else pixels, -1)
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(tmp_path, orientation):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as file:
        np.testing.assert_array_equal(
            read_image(tmp_path / "a.jpg")[..., ::-1], ImageOps.exif_transpose(file)
        )
