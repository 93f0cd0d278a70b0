"""Pillow reads every image file. It has no room for 16-bit colour, so OpenCV supplies those samples."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, ImageCms, UnidentifiedImageError
from PIL import Image as Pillow

from upsight_common.errors import InputError
from upsight_common.image_files.file_image import FileImage, from_pillow, to_srgb
from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame

MOST_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP", "PPM")

_TAG = ExifTags.Base
_DATE_TAGS = (_TAG.DateTimeOriginal, _TAG.OffsetTimeOriginal, _TAG.SubsecTimeOriginal, _TAG.DateTimeDigitized)
_JPEG_END = b"\xff\xd9"


def decode_image(path: Path) -> FileImage:
    """The image as a viewer shows it: upright, and with any palette looked up."""
    with _opened(path) as file:
        return _decode(path, file)


def is_animation(path: Path) -> bool:
    with _opened(path) as file:
        return bool(getattr(file, "is_animated", False))


@contextmanager
def _opened(path: Path) -> Iterator[Pillow.Image]:
    try:
        # Given a name, Pillow maps the file into memory, and then scrambles a turned TIFF.
        with path.open("rb") as stream, Pillow.open(stream) as file:
            if file.format not in (*FORMATS, "MPO"):
                raise InputError(f"is a {file.format} image, which is not read: save it as PNG, TIFF or JPEG")
            if file.width * file.height > MOST_PIXELS:
                raise Pillow.DecompressionBombError
            yield file
    except Pillow.DecompressionBombError:
        raise InputError(f"over the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except (UnidentifiedImageError, SyntaxError, RuntimeError, IndexError, struct.error):
        raise InputError(f"damaged, or not an image of a kind that is read ({', '.join(FORMATS)})") from None


def _decode(path: Path, file: Any) -> FileImage:
    # The extra frames of a camera's JPEG (MPO) are previews.
    if file.format != "MPO" and getattr(file, "is_animated", False):
        raise InputError("holds several pages or frames: save them as a folder of images or as a video")
    if file.mode == "F":
        raise InputError("holds floating-point pixels: save it with 8 or 16 bits")
    white = _white_level(file)
    exif = file.getexif()
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    if file.format in ("JPEG", "MPO"):
        file = _with_end_marker(path, file)
    image, alpha = _deep_pixels(path, file, white, tags) if white > 255 else _pixels(file, white)
    profile = file.info.get("icc_profile") if file.mode not in ("CMYK", "LAB") else None
    gamma = None if profile or "srgb" in file.info else file.info.get("gamma")
    # Both libraries have turned a TIFF already.
    orientation = None if file.format == "TIFF" else tags.get(_TAG.Orientation)
    return FileImage(
        VideoFrame.of(_upright(image, orientation)),
        None if alpha is None else _upright(alpha, orientation),
        profile,
        gamma if gamma and abs(2.2 * gamma - 1) > 0.01 else None,
        {int(tag): tags[tag] for tag in (_TAG.DateTime, *_DATE_TAGS) if isinstance(tags.get(tag), str)},
    )


def _white_level(file: Any) -> int:
    """The largest sample that the file can hold. Only an image that is not yet loaded tells."""
    if file.format == "TIFF":
        if max(file.tag_v2.get(_TAG.BitsPerSample, (1,))) > 16 or 2 in file.tag_v2.get(_TAG.SampleFormat, ()):
            raise InputError("holds signed or 32-bit pixels: save it with 8 or 16 bits, unsigned")
        return int(2 ** max(file.tag_v2.get(_TAG.BitsPerSample, (1,))) - 1)
    if file.format not in ("PNG", "PPM"):
        return 255
    decoding = file.tile[0][3]
    if isinstance(decoding, tuple) and isinstance(decoding[-1], int) and len(decoding) == 2:
        return decoding[-1]
    return int(2 ** int(str(decoding).partition(";")[2].rstrip("BI") or 8) - 1)


def _pixels(file: Pillow.Image, white: int) -> tuple[Image, Image | None]:
    if file.mode == "L" and "transparency" in file.info:
        # Pillow scales samples of 2 and 4 bits to 8, but not the one that is transparent.
        file.info["transparency"] = (file.info["transparency"] & white) * 255 // white
    if file.mode == "CMYK" and (profile := file.info.get("icc_profile")):
        file = to_srgb(file, ImageCms.ImageCmsProfile(BytesIO(profile)))
    mode = "L" if file.mode in ("1", "L", "LA") else "RGB"
    if not file.has_transparency_data:
        return from_pillow(file.convert(mode)), None
    file = file.convert(f"{mode}A")
    return from_pillow(file.convert(mode)), np.array(file.getchannel("A"))


def _deep_pixels(path: Path, file: Any, white: int, tags: dict[int, Any]) -> tuple[Image, Image | None]:
    if file.mode.startswith("I"):
        grey = np.asarray(file).astype(np.uint16)
        key = file.info.get("transparency")
        alpha = None if key is None else np.where(grey == key, 0, 65535).astype(np.uint16)
        if file.format == "TIFF":
            grey = _full_scale(grey, white)
            grey = ~grey if tags.get(_TAG.PhotometricInterpretation) == 0 else grey
        return grey, alpha
    # OpenCV would scramble these without a word.
    if tags.get(_TAG.PlanarConfiguration) == 2 or tags.get(_TAG.ExtraSamples) == 1 or file.mode == "CMYK":
        raise InputError("holds 16-bit colour that is planar, premultiplied or CMYK: save it as plain RGB")
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise InputError("is damaged, or has 16-bit colour in a compression other than LZW or Deflate")
    planes = list(cv2.split(_full_scale(stored, white)))
    return cv2.merge(planes[:3]), planes[3] if file.has_transparency_data and len(planes) == 4 else None


def _full_scale(samples: Image, white: int) -> Image:
    return cv2.addWeighted(samples, 65535 / white, samples, 0, 0)


def _upright(pixels: Image, orientation: object) -> Image:
    """By EXIF's numbers. Pillow's own way writes the other tags anew, and fails where one is malformed."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    rows, columns = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(pixels[::rows, ::columns])


def _with_end_marker(path: Path, file: Pillow.Image) -> Pillow.Image:
    """Some cameras leave it out. Such a JPEG is whole if its pixels do not depend on what follows it."""
    try:
        file.load()
    except OSError as error:
        data = path.read_bytes()
        ended, padded = (Pillow.open(BytesIO(data + filler + _JPEG_END)) for filler in (b"", b"\x55" * 64))
        if ended.tobytes() != padded.tobytes():
            raise InputError("is cut off") from error
        return ended
    return file
