"""What counts as an image, and the few operations on images that every part needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from upsight_common.errors import InputError

Image: TypeAlias = NDArray[Any]
"""Grey (height, width) or BGR (height, width, 3)."""


def check_image(image: object, role: str, dtypes: tuple[str, ...] = ("uint8",)) -> Image:
    """Return `image` if it is a grey or BGR image of one of `dtypes`; `role` names it in the error."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"{role} must be a NumPy array, not {type(image).__name__}")
    if image.dtype not in dtypes:
        raise InputError(f"{role} must be {' or '.join(dtypes)}, not {image.dtype}")
    if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or image.size == 0:
        raise InputError(f"{role} must be grey (height, width) or BGR (height, width, 3), not {image.shape}")
    return image


def grey_level(image: Image) -> float:
    """The size of one 8-bit grey level in the image's own units."""
    return 257.0 if image.dtype == np.uint16 else 1.0


def quantize(values: Image, dtype: DTypeLike = np.uint8) -> Image:
    """Round to the nearest value that the integer `dtype` holds."""
    rounded: Image = np.clip(np.rint(values), 0, np.iinfo(np.dtype(dtype).name).max).astype(dtype)
    return rounded


def psnr(image: Image, truth: Image, border: int = 0) -> float:
    """Peak signal-to-noise ratio in dB, leaving out `border` pixels on every side."""
    height, width = truth.shape[:2]
    error = np.subtract(image, truth, dtype=np.float32)[border : height - border, border : width - border]
    mean_square = float(np.mean(np.square(error), dtype=np.float64)) / grey_level(image) ** 2
    return 10 * float(np.log10(255**2 / mean_square)) if mean_square else float("inf")
