"""Images and depth maps on disk, read with what a node has: OpenCV and NumPy."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from natsort import natsorted, ns

from upsight_common.errors import InputError
from upsight_common.geometry.depth import Depth, DepthUnit
from upsight_common.images import Image, check_image

IMAGE_SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAP_SUFFIXES = (".npy", ".pfm", ".pgm", ".png", ".tif", ".tiff")


def expand_home(path: str | Path) -> Path:
    """As a shell does it: `~nobody` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def list_images(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The folder's images, frame2 before frame10. Hidden and other files are passed over."""
    with naming(folder):
        found = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
        ]
    if not found:
        raise InputError(f"{folder} holds no {', '.join(suffixes)} files")
    return natsorted(found, key=lambda path: (path.stem, path.suffix), alg=ns.IGNORECASE)


def read_image(path: Path) -> Image:
    """Grey or BGR, 8 or 16 bits, upright, without alpha."""
    with naming(path):
        picture = decode(path, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        return check_image(picture, "the image", ("uint8", "uint16"))


def read_map(path: Path) -> Image:
    """The numbers of a one-channel PNG, TIFF, PFM or NPY file, exactly as stored."""
    with naming(path):
        if path.suffix.lower() == ".npy":
            values = np.load(path, allow_pickle=False)
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        elif path.suffix.lower() == ".pfm":
            values = _read_pfm(path)
        else:
            values = decode(path, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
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


def decode(path: Path, flags: int) -> Image:
    # cv2.imread cannot open names with accents on Windows, and does not say why it failed.
    encoded = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(encoded, flags) if encoded.size else None
    if picture is None:
        raise InputError("not an image, or a damaged one")
    return picture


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
