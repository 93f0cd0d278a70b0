"""Scenes that are almost the same at two instants, as when a clock ticks: where a reference must not win."""

import string

import cv2
import numpy as np

from upsight_common.images import Image

_FINER = 3


def small_changes(rng: np.random.Generator, height: int, width: int, scale: int) -> list[tuple[Image, Image]]:
    """(paint, cover) for then and for now: signs and small things, some of which differ."""
    layers = np.zeros((2, 2, height, width), np.float32)
    for _ in range(1 + height * width // (42 * scale) ** 2):
        tiles, cover = (_sign if rng.random() < 0.7 else _speck)(rng, scale)
        top, left = rng.integers(max(height - len(cover), 1)), rng.integers(max(width - cover.shape[1], 1))
        for layer, tile in zip(layers, tiles, strict=True):
            place = layer[:, top : top + len(cover), left : left + cover.shape[1]]
            place[:] = np.array([tile, cover])[:, : place.shape[1], : place.shape[2]]
    return [(paint, cover) for paint, cover in layers]


def laid_over(scene: Image, paint: Image, cover: Image) -> Image:
    return scene + cover * (paint - scene)


def _sign(rng: np.random.Generator, scale: int) -> tuple[list[Image], Image]:
    """Rows of characters that are 3 to 12 LR pixels tall."""
    size = 3 * 4 ** rng.random() ** 1.4 * scale * _FINER
    font, stroke = int(rng.choice((0, 2, 3, 4))), max(round(size * rng.uniform(0.05, 0.18)), 1)
    zoom = cv2.getFontScaleFromHeight(font, round(size), stroke)
    pitch = (size * rng.uniform((1.25, 0.85), (2.2, 1.7))).astype(int)
    alphabet = list(string.digits if rng.random() < 0.6 else string.ascii_uppercase + string.digits)
    then = rng.choice(alphabet, (rng.integers(1, 5), rng.integers(3, 9)))
    now = np.where(rng.random(then.shape) < rng.uniform(0.1, 0.4), rng.choice(alphabet, then.shape), then)
    paper = rng.uniform(0, 255)
    ink = np.clip(paper + np.sign(128 - paper) * rng.uniform(40, 220), 0, 255)
    shape, tiles = (np.add(then.shape, 0.5) * pitch).astype(int) // _FINER, []
    for text in then, now:
        mask = np.zeros(shape * _FINER, np.uint8)
        for (row, column), character in np.ndenumerate(text):
            corner = int((column + 0.3) * pitch[1]), int((row + 1) * pitch[0])
            cv2.putText(mask, str(character), corner, font, zoom, 255, stroke, cv2.LINE_AA)
        tiles.append(
            paper + (ink - paper) / 255 * cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_AREA)
        )
    return tiles, np.ones(shape)


def _speck(rng: np.random.Generator, scale: int) -> tuple[list[Image], Image]:
    """A lamp that goes on, or something far away that comes."""
    cover = np.zeros((8 * scale, 8 * scale), np.uint8)
    cv2.fillPoly(
        cover, [rng.normal(4 * scale, scale * rng.uniform(0.6, 2), (5, 2)).astype(np.int32)], 255, cv2.LINE_AA
    )
    shade = rng.uniform(0, 255)
    return [
        np.full(cover.shape, level) for level in (shade, np.clip(shade + rng.normal(0, 50), 0, 255))
    ], cover / 255
