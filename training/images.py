"""True images to learn from: public photographs, and drawn text, shapes and stripes."""

import string
from pathlib import Path

import cv2
import numpy as np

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
            image = _graphics(rng, height, width)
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
            image = _striped(rng, image)
        if not colour:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if rng.random() < 0.6:
            gain = rng.uniform(0.75, 1.25) if rng.random() < 0.9 else rng.uniform(0.1, 2)
            image = np.clip((image - 100) * np.float32(gain) + np.float32(rng.normal(100, 15)), 0, 255)
        return image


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


def _striped(rng: np.random.Generator, image: Image) -> Image:
    """Blinds, fences and cloth. Photographs hold too few for a network to learn that most are soft."""
    rows, columns = np.indices(image.shape[:2], np.float32)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.4 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.05)
    along = columns * np.cos(angle) + rows * np.sin(angle)
    folds = cv2.resize(
        rng.normal(0, rng.uniform(0, 0.3), (4, 4)), rows.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    turns = along * (1 + along * rng.normal(0, 0.001)) / (3.5 * 5 ** rng.random()) + folds
    wave = np.tanh((np.sin(2 * np.pi * turns) + rng.normal(0, 0.3)) * (edge := 0.3 * 12 ** rng.random()))
    wave = cv2.GaussianBlur(wave / np.tanh(edge), (0, 0), rng.uniform(0.5, 1.2)) * rng.uniform(0.05, 0.6)
    backdrop = image + (cv2.GaussianBlur(image, (0, 0), 6) - image) * rng.uniform(0.3, 1)
    grain = rng.normal(0, rng.uniform(0, 2), rows.shape)
    return np.clip(backdrop * (1 + wave[..., None]) + grain[..., None], 0, 255).astype(np.float32)


def _graphics(rng: np.random.Generator, height: int, width: int) -> Image:
    def paint() -> list[int]:
        return rng.integers(256, size=3).tolist() if rng.random() < 0.6 else [255 * int(rng.integers(2))] * 3

    def point() -> list[int]:
        return rng.integers((2 * width, 2 * height)).tolist()

    canvas = np.full((2 * height, 2 * width, 3), paint(), np.uint8)
    for _ in range(rng.integers(5)):
        cv2.fillPoly(canvas, [np.array([point() for _ in range(3)])], paint(), cv2.LINE_AA)
        cv2.line(canvas, point(), point(), paint(), int(rng.integers(2, 8)), cv2.LINE_AA)
    for _ in range(rng.integers(7)):
        text, size = "".join(rng.choice(list(string.ascii_letters + string.digits), 12)), rng.uniform(0.8, 3)
        cv2.putText(
            canvas, text, (0, point()[1]), int(rng.integers(4)), size, paint(), int(1 + 2 * size), cv2.LINE_AA
        )
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
