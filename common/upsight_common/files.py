"""Images and depth maps on disk, and what every reader and writer of files needs."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import cv2
import numpy as np
from natsort import natsorted, ns

from upsight_common.errors import InputError
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image

if TYPE_CHECKING:
    from upsight_common.image_files.file_image import FileImage

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)
UNREAD_IMAGE_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".exr", ".hdr", ".psd", ".svg"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
)
"""FFmpeg would take a tile or a preview of these for the image."""
MAP_SUFFIXES = (".npy", ".pfm", ".pgm", ".png", ".tif", ".tiff")


def expand_home(path: str | Path) -> Path:
    """As a shell does it: `~nobody` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_image(path: Path) -> bool:
    """Whether a file is read as a still image, and not as a video."""
    suffix = path.suffix.lower()
    if suffix in UNREAD_IMAGE_SUFFIXES:
        raise InputError(f"{path}: {suffix} images are not read: save it as PNG, TIFF or JPEG")
    if suffix == ".gif":
        from upsight_common.image_files.reading import is_animation

        with naming(path):
            return not is_animation(path)
    return suffix in IMAGE_SUFFIXES


def list_images(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The folder's images, frame2 before frame10. What else it holds is counted in a warning."""
    found, others = [], Counter[str]()
    with naming(folder):
        for path in folder.iterdir():
            if path.name.startswith("."):
                continue
            if path.is_dir():
                others["subfolder"] += 1
            elif path.suffix.lower() in suffixes:
                found.append(path)
            else:
                others[f"{path.suffix.lower() or 'other'} file"] += 1
    rest = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in sorted(others.items()))
    if not found:
        raise InputError(f"{folder} holds no {', '.join(suffixes)} files{f', only {rest}' * bool(rest)}")
    if rest:
        log.warning("%s: passing over %s", folder, rest)
    return natsorted(found, key=lambda path: (path.stem, path.suffix), alg=ns.IGNORECASE)


def load_image(path: Path) -> "FileImage":
    from upsight_common.image_files.reading import decode_image

    with naming(path):
        return decode_image(path)


def read_image(path: Path) -> Image:
    """Grey or BGR, 8 or 16 bits, as a viewer shows it over white."""
    return load_image(path).in_srgb().opaque().image


def save_image(image: "FileImage", path: Path) -> None:
    from upsight_common.image_files.writing import encode_image

    with replacing(path) as draft, naming(path):
        encode_image(image, draft)


def read_map(path: Path) -> Image:
    """The numbers of a one-channel PNG, TIFF, PFM or NPY file, exactly as stored."""
    with naming(path):
        if path.suffix.lower() == ".npy":
            values = np.load(path, allow_pickle=False)
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        elif path.suffix.lower() == ".pfm":
            values = _read_pfm(path)
        else:
            values = _read_samples(path)
        if values.ndim == 3 and values.shape[2] in (1, 3):
            if not all(np.array_equal(values[..., 0].T, plane, equal_nan=True) for plane in values.T):
                raise InputError("this is a colour image, not a map of numbers")
            values = values[..., 0]
        return np.ascontiguousarray(values)


def read_depth(
    path: Path, unit: DepthUnit | None = None, limits: tuple[float, float] | None = None, step: float = 1.0
) -> Depth:
    values = read_map(path)
    with naming(path):
        return replace(Depth.of(values, unit, limits), step=step)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a failure to read or write `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, EOFError, cv2.error) as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` only if the block ends without an error."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".upsight-", dir=path.parent)
    with scratch:
        draft = Path(scratch.name, path.name)
        yield draft
        with naming(path):
            draft.replace(path)


def refuse_overwriting(outputs: Collection[Path], inputs: Collection[Path]) -> None:
    """Stop before any output, under whatever name or link, takes the place of an input."""

    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    protected = {identity(path) for path in inputs if path.exists()}
    for output in outputs:
        if output.resolve().exists() and identity(output.resolve()) in protected:
            raise InputError(f"{output} is an input and would be overwritten: choose another output")


def _read_samples(path: Path) -> Image:
    # cv2.imread cannot open names with accents on Windows, and does not say why it failed.
    encoded = np.fromfile(path, np.uint8)
    samples = cv2.imdecode(encoded, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if encoded.size else None
    if samples is None:
        raise InputError("not an image, or a damaged one")
    return samples


def _read_pfm(path: Path) -> Image:
    # OpenCV divides by the header's scale, which in Middlebury's files only gives the byte order.
    with path.open("rb") as file:
        kind, size, scale = (file.readline(100).strip() for _ in range(3))
        if kind not in (b"Pf", b"PF"):
            raise InputError("not a PFM file")
        width, height = map(int, size.split())
        values = np.fromfile(file, "<f4" if float(scale) < 0 else ">f4")
    channels = 3 if kind == b"PF" else 1
    if values.size != width * height * channels:
        raise InputError(f"the PFM header promises {width}x{height} values, but the file holds {values.size}")
    return values.reshape(height, width, channels)[::-1].astype(np.float32)
