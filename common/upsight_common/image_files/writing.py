"""Each format keeps what it can hold, and looks the same where it cannot."""

import struct
import zlib
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags
from PIL import Image as Pillow
from PIL.PngImagePlugin import PngInfo

from upsight_common.image_files.file_image import FileImage, to_pillow

_PNG_HEADER_BYTES = 33


@dataclass(frozen=True)
class _Format:
    alpha: bool = False
    sixteen_bits: bool = False
    metadata: bool = False
    options: dict[str, Any] = field(default_factory=dict)


_FORMATS = {
    "JPEG": _Format(metadata=True, options={"quality": 95, "subsampling": "4:4:4"}),
    # On photographs, looking only for runs is both faster and smaller than the quick levels.
    "PNG": _Format(True, True, True, {"compress_type": zlib.Z_RLE}),
    "TIFF": _Format(True, True, True, {"compression": "tiff_adobe_deflate"}),
    "WEBP": _Format(alpha=True, metadata=True, options={"quality": 95}),
    "AVIF": _Format(alpha=True, metadata=True, options={"quality": 90, "subsampling": "4:4:4"}),
    "GIF": _Format(),
    "BMP": _Format(),
    "PPM": _Format(sixteen_bits=True),
}


def encode_image(image: FileImage, path: Path) -> None:
    name = Pillow.registered_extensions()[path.suffix.lower()]
    format = _FORMATS[name]
    # Viewers take every pixel for a square.
    image = replace(image, frame=image.frame.to_packed().with_square_pixels())
    if name != "PNG":
        image = image.in_standard_gamma() if format.metadata else image.in_srgb()
    image = image if format.alpha else image.opaque()
    image = image if format.sixteen_bits else image.in_8_bits()
    if image.image.dtype == np.uint16:
        _write_16_bits(image, name, path)
        return
    file = to_pillow(image.image)
    if image.alpha is not None:
        file.putalpha(Pillow.fromarray(image.alpha))
    file.save(path, name, **(_metadata(image, name) if format.metadata else {}), **format.options)


def _metadata(image: FileImage, name: str) -> dict[str, Any]:
    exif, chunks = Pillow.Exif(), PngInfo()
    for tag, date in image.dates.items():
        # Pillow cannot compress a TIFF that has nested tags, and TIFF/EP has these at the top.
        is_nested = tag != ExifTags.Base.DateTime and name != "TIFF"
        (exif.get_ifd(ExifTags.IFD.Exif) if is_nested else exif)[tag] = date
    if image.gamma:
        chunks.add(b"gAMA", struct.pack(">I", round(100_000 * image.gamma)))
    dates = {"exif": exif.tobytes()} if image.dates else {}
    return {"icc_profile": image.profile, "pnginfo": chunks, **dates}


def _write_16_bits(image: FileImage, name: str, path: Path) -> None:
    """Pillow has no room for these."""
    pixels = image.image
    if image.alpha is not None:
        pixels = np.dstack([pixels] * (3 if pixels.ndim == 2 else 1) + [image.alpha])
    if name == "TIFF":
        import tifffile

        is_grey = pixels.ndim == 2
        tifffile.imwrite(
            path,
            pixels if is_grey else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]],
            photometric="minisblack" if is_grey else "rgb",
            compression="zlib",
            iccprofile=image.profile,
            metadata=None,
            extratags=[(tag, "s", 0, date, True) for tag, date in image.dates.items()],
        )
        return
    data = cv2.imencode(".png" if name == "PNG" else ".pnm", pixels)[1].tobytes()
    if name == "PNG":
        Pillow.new("L", (1, 1)).save(described := BytesIO(), name, **_metadata(image, name))
        chunks = described.getvalue()[_PNG_HEADER_BYTES : described.getvalue().rindex(b"IDAT") - 4]
        data = data[:_PNG_HEADER_BYTES] + chunks + data[_PNG_HEADER_BYTES:]
    path.write_bytes(data)
