"""Picture files, with what must survive an enhancement: transparency, 16 bits and the colour profile.

Pillow knows the most kinds of file, but holds colour in 8 bits only. So 16-bit pixels go through OpenCV.
"""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, ImageOps, UnidentifiedImageError
from PIL import Image as Pillow

from upsight_common.errors import InputError
from upsight_common.files import decode, naming, read_image, replacing
from upsight_common.images import Image, grey_level, quantize

MOST_PIXELS = 64_000_000

WITH_ALPHA = (".png", ".tif", ".tiff", ".webp")
WITH_16_BITS = (".pgm", ".png", ".ppm", ".tif", ".tiff")
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    # On photographs, looking only for runs is both faster and smaller than the quick levels.
    "PNG": {"compress_type": zlib.Z_RLE},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 95},
}


@dataclass(frozen=True, eq=False)
class Bitmap:
    image: Image
    alpha: Image | None = None
    profile: bytes | None = None

    def opaque(self) -> "Bitmap":
        """Laid over white, so that what was hidden under the transparency stays hidden."""
        if self.alpha is None:
            return self
        white = np.iinfo(self.image.dtype).max
        cover = (self.alpha if self.image.ndim == 2 else self.alpha[..., None]) / np.float32(white)
        return replace(
            self, image=quantize(white - cover * (white - self.image), self.image.dtype), alpha=None
        )

    def in_8_bits(self) -> "Bitmap":
        if self.image.dtype == np.uint8:
            return self
        level = np.float32(grey_level(self.image))
        alpha = None if self.alpha is None else quantize(self.alpha / level)
        return replace(self, image=quantize(self.image / level), alpha=alpha)


def load_image(path: Path) -> Bitmap:
    """The image as a viewer shows it: upright, and with any palette looked up."""
    with naming(path):
        try:
            with Pillow.open(path) as file:
                if file.width * file.height > MOST_PIXELS:
                    raise Pillow.DecompressionBombError
                return _load(path, file)
        except Pillow.DecompressionBombError:
            raise InputError(f"over the limit of {MOST_PIXELS // 10**6} megapixels") from None
        except (UnidentifiedImageError, SyntaxError):
            raise InputError("not an image, or a damaged one") from None


def save_image(picture: Bitmap, path: Path) -> None:
    suffix = path.suffix.lower()
    picture = picture if suffix in WITH_ALPHA else picture.opaque()
    picture = picture if suffix in WITH_16_BITS else picture.in_8_bits()
    image, alpha = picture.image, picture.alpha
    with replacing(path) as draft, naming(path):
        if image.dtype == np.uint16:
            if alpha is not None:
                image = np.dstack([image] * (3 if image.ndim == 2 else 1) + [alpha])
            cv2.imencode(".pnm" if suffix in (".pgm", ".ppm") else suffix, image)[1].tofile(draft)
            return
        file = Pillow.fromarray(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        if alpha is not None:
            file.putalpha(Pillow.fromarray(alpha))
        kind = Pillow.registered_extensions()[suffix]
        file.save(draft, kind, icc_profile=picture.profile, **SAVE_OPTIONS.get(kind, {}))


def _load(path: Path, file: Pillow.Image) -> Bitmap:
    # The extra frames of a camera's JPEG (MPO) are previews.
    if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:
        raise InputError("holds several pages or frames: save them as a folder of images or as a video")
    if file.mode == "F":
        raise InputError("holds floating-point pixels: save it with 8 or 16 bits")
    if file.format in ("PNG", "PPM", "TIFF") and file.mode in ("I", "I;16", "I;16B", "RGB", "RGBA"):
        stored = decode(path, cv2.IMREAD_UNCHANGED)
        if stored.dtype != np.uint8:
            # OpenCV scrambles these without a word.
            if stored.ndim == 3 and file.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
                raise InputError("holds 16-bit colour in separate planes: save it with interleaved pixels")
            return Bitmap(read_image(path), _upright_alpha(stored, file))
    is_grey = file.mode in ("1", "L", "LA")
    upright = ImageOps.exif_transpose(file).convert("LA" if is_grey else "RGBA")
    pixels = np.asarray(upright)
    return Bitmap(
        pixels[..., 0].copy() if is_grey else cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR),
        pixels[..., -1].copy() if file.has_transparency_data else None,
        None if file.mode == "CMYK" else file.info.get("icc_profile"),
    )


def _upright_alpha(stored: Image, file: Pillow.Image) -> Image | None:
    if stored.shape[2:] != (4,):
        return None
    alpha = Pillow.fromarray(stored[..., 3].copy())
    # When OpenCV keeps the alpha, it applies a TIFF's orientation but not a PNG's.
    if file.format == "PNG":
        alpha.getexif()[ExifTags.Base.Orientation] = file.getexif().get(ExifTags.Base.Orientation, 1)
    return np.asarray(ImageOps.exif_transpose(alpha))
