"""Drawn content, for what the photographs hold too little of: stripes, text and buildings."""

import string

import cv2
import numpy as np

from upsight_common.images import Image


def striped(rng: np.random.Generator, image: Image) -> Image:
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


def graphics(rng: np.random.Generator, height: int, width: int) -> Image:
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


def built_up(rng: np.random.Generator, photo: Image) -> Image:
    """A dead leaves model of a street, over a square 8-bit photograph that lends it colour and texture."""
    side = 2 * len(photo)
    canvas = cv2.resize(photo, (side, side), interpolation=cv2.INTER_CUBIC)
    # Most edges follow the vertical or one of two directions of the ground.
    angles = rng.normal((np.pi / 2, 0, 0), (0.04, 0.15, 0.7)) + rng.integers(2) * np.pi / 2
    directions = np.column_stack([np.cos(angles), np.sin(angles)])

    def paint() -> list[float]:
        near = photo[rng.integers(len(photo)), rng.integers(len(photo))]
        return np.clip(
            near * rng.uniform(0.3, 1.2) + rng.normal(15, 45) + rng.normal(0, 6, 3), 0, 255
        ).tolist()

    def fill(corner: Image, edges: Image, colour: list[float]) -> None:
        points = corner + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) @ edges
        cv2.fillConvexPoly(canvas, np.rint(16 * points).astype(np.int32), colour, cv2.LINE_AA, 4)

    for size in np.sort(7 * (side / 12) ** rng.random(rng.integers(15, 140)) ** 2)[::-1]:
        corner, kind = rng.uniform(-0.1, 1, 2) * side, rng.random()
        axes = directions[rng.choice(3, 2, replace=False)] + rng.normal(0, rng.choice((0.01, 0.3)), (2, 2))
        edges = axes * size * rng.uniform(0.4, 1.4, (2, 1))
        if kind < 0.4:
            fill(corner, edges, paint())
        elif kind < 0.6:  # Poles, wires and road markings.
            fill(corner, axes * np.array([[rng.uniform(3, 12) * size], [rng.exponential(2.5)]]), paint())
        elif kind < 0.8:
            radii = np.abs(edges).max(1).astype(int) // 2
            cv2.ellipse(
                canvas, corner.astype(int), radii, rng.uniform(0, 180), 0, 360, paint(), -1, cv2.LINE_AA
            )
        else:  # Windows, railings and paving.
            counts, colour = np.minimum(rng.integers(1, 9, 2), 1 + size // 5).astype(int), paint()
            steps, filled = 2 * edges / counts[:, None], rng.uniform(0.25, 0.95, (2, 1))
            for place in np.ndindex(*counts):
                fill(corner + np.array(place) @ steps, steps * filled, colour)
    scene = cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), rng.uniform(0.3, 1.6))
    scene = cv2.resize(scene, photo.shape[:2], interpolation=cv2.INTER_AREA)
    texture = photo[::-1] - cv2.GaussianBlur(photo[::-1].astype(np.float32), (0, 0), rng.uniform(2, 12))
    return np.clip(scene + np.float32(rng.uniform(0.1, 0.6)) * texture, 0, 255)
