"""True images to learn from: public photographs, and drawn text, shapes and stripes."""

from pathlib import Path

import cv2
import numpy as np

from training.drawings import built_up, graphics, striped
from upsight_common.errors import InputError
from upsight_common.images import Image

# Every tenth file is never trained on, and decides whether new weights are better.
_HELD_OUT = 10


def choose(rng: np.random.Generator, items: list[Image]) -> Image:
    return items[rng.integers(len(items))]


def list_files(folder: Path, pattern: str, held_out: bool | None) -> list[Path]:
    """All of them, if `held_out` is None."""
    paths = sorted(folder.glob(pattern))
    if not paths:
        raise InputError(f"found no {pattern} in {folder}; docs/training.md says what the data folder holds")
    return [path for index, path in enumerate(paths) if held_out in (None, index % _HELD_OUT == 2)]


class Images:
    def __init__(self, data: Path, held_out: bool = False, photos: bool = False) -> None:
        def read(paths: list[Path], factors: tuple[float, ...]) -> list[Image]:
            images = [cv2.imread(str(path)) for path in paths]
            return [
                cv2.resize(p, None, fx=f, fy=f, interpolation=cv2.INTER_AREA) for p in images for f in factors
            ]

        scenes = list_files(data, "stereo_third/*", held_out)
        self._colour = read(list_files(data, "t91/*.png", held_out), (1, 1, 1, 0.85, 0.7))
        self._grey = read(list_files(data, "bsd400/*.png", held_out), (1,))
        self._indoors = read([scene / "view1.png" for scene in scenes], (1,))
        self._photos = read(list_files(data, "photos/*.png", held_out), (1,)) if photos else []

    def draw(self, rng: np.random.Generator, height: int, width: int, colour: bool) -> Image:
        """A float32 image of that size, turned, mirrored, shrunk and relit at random."""
        source = rng.choice(4, p=(0.72, 0, 0.24, 0.04) if colour else (0.42, 0.42, 0.12, 0.04))
        if source == 3:
            image = graphics(rng, height, width)
        else:
            is_photo = self._photos and rng.random() < 0.5
            image = choose(
                rng, self._photos if is_photo else (self._colour, self._grey, self._indoors)[source]
            )
            image = np.rot90(image, rng.integers(4))[:, :: rng.choice((1, -1))]
            image = (_shrunken_crop if rng.random() < 0.4 else _crop)(rng, image, height, width)
        if rng.random() < 0.3:
            image = image[..., rng.permutation(3)]
        image = np.ascontiguousarray(image, np.float32)
        if rng.random() < 0.06:
            image = striped(rng, image)
        if not colour:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if rng.random() < 0.6:
            gain = rng.uniform(0.75, 1.25) if rng.random() < 0.9 else rng.uniform(0.1, 2)
            image = np.clip((image - 100) * np.float32(gain) + np.float32(rng.normal(100, 15)), 0, 255)
        return image

    def draw_wide_view(self, rng: np.random.Generator, side: int, colour: bool) -> Image:
        """What a wide lens sees: many small things, most of them man-made, and all in focus."""
        photo = np.rot90(choose(rng, self._photos), rng.integers(4))[:, :: rng.choice((1, -1))]
        span = min(int(side * rng.uniform(1.3, 2.6)), *photo.shape[:2])
        image = cv2.resize(_crop(rng, photo, span, span), (side, side), interpolation=cv2.INTER_AREA)
        image = (built_up(rng, image) if rng.random() < 0.55 else image).astype(np.float32)
        return image if colour else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _crop(rng: np.random.Generator, image: Image, height: int, width: int) -> Image:
    missing = max(height - image.shape[0], 0), max(width - image.shape[1], 0)
    if any(missing):
        image = np.pad(image, ((0, missing[0]), (0, missing[1]), (0, 0)), "symmetric")
    top, left = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
    return image[top : top + height, left : left + width]


def _shrunken_crop(rng: np.random.Generator, image: Image, height: int, width: int) -> Image:
    """There are few images, and a large network would learn their pixels by heart."""
    wanted = np.array([height, width]) * rng.uniform(1.05, 1.45) * rng.uniform(0.95, 1.1, 2)
    rows, columns = np.maximum(np.minimum(wanted.astype(int), image.shape[:2]), (height, width))
    interpolation = cv2.INTER_AREA if rng.random() < 0.5 else cv2.INTER_CUBIC
    return cv2.resize(_crop(rng, image, rows, columns), (width, height), interpolation=interpolation)
