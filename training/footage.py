"""True video to learn from: clips of real cameras, and photographs that are moved."""

from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from training.changes import laid_over, small_changes
from training.images import Images, list_files
from upsight_common.images import Image

_FRAMES, _MOST_ROWS = 16, 620
_REAL_SHARE, _TEXT_SHARE, _SHARPENED_SHARE = 0.25, 0.1, 0.1


class Footage:
    def __init__(self, data: Path, held_out: bool = False) -> None:
        self._images = Images(data, held_out, photos=True)
        # Five clips are too few to spare one, so their last third is what is held out.
        paths = [path for path in list_files(data, "clips/*.mp4", None) if not path.name.startswith("webcam")]
        self._takes = [_read(path, start) for path in paths for start in ((0.7,) if held_out else (0, 0.35))]

    def draw(
        self,
        rng: np.random.Generator,
        side: int,
        count: int,
        colour: bool,
        soft: float = 0.15,
        wide: float = 0.0,
    ) -> list[Image]:
        """`count` float32 squares in a row. Where nothing moves, they are one array.

        Of the photographs, the share `wide` is wide views, and `soft` of the others is softened.
        """
        step = rng.normal(0, 2, 2) * (rng.random() < 0.5)
        places = np.rint(np.outer(range(count), step)).astype(int)
        places -= places.min(0)
        room = side + int(places.max())
        take = self._takes[rng.integers(len(self._takes))]
        if rng.random() < _REAL_SHARE and room < min(take[0].shape[:2]):
            first, (top, left) = (
                rng.integers(len(take) - count + 1),
                rng.integers(np.subtract(take[0].shape[:2], room)),
            )
            turns, mirror = rng.integers(4), rng.choice((1, -1))
            crops = (
                np.rot90(frame[top : top + room, left : left + room, :], turns)[:, ::mirror]
                for frame in take[first : first + count]
            )
            scenes = [np.ascontiguousarray(crop, np.float32) for crop in crops]
            scenes = scenes if colour else [cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY) for scene in scenes]
        elif rng.random() < _TEXT_SHARE:
            scenes = [_with_text(rng, self._images.draw(rng, room, room, colour))] * count
        elif rng.random() < wide:
            scenes = [_processed(rng, self._images.draw_wide_view(rng, room, colour), 0.1)] * count
        else:
            scenes = [_processed(rng, self._images.draw(rng, room, room, colour), soft)] * count
        if room == side:
            return scenes
        return [scene[y : y + side, x : x + side] for scene, (y, x) in zip(scenes, places, strict=True)]

    def take(self, rng: np.random.Generator, side: int, count: int) -> list[Image]:
        """Grey float32 squares from one clip, up to a second apart."""
        take = self._takes[rng.integers(len(self._takes))]
        top, left = rng.integers(np.subtract(take[0].shape[:2], side))
        chosen = np.sort(rng.choice(len(take), count, replace=False))[:: rng.choice((1, -1))]
        crops = (take[number][top : top + side, left : left + side] for number in chosen)
        return [cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY).astype(np.float32) for crop in crops]


def _processed(rng: np.random.Generator, scene: Image, soft: float) -> Image:
    """What is soft in itself is no fault of the scaler's, and nor are the halos of a full-size frame."""
    if rng.random() < soft:
        scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < _SHARPENED_SHARE:
        scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.3, 1.3))
        mask = scene - cv2.GaussianBlur(scene, (0, 0), rng.uniform(1, 3))
        scene = np.clip(scene + np.float32(rng.uniform(0.3, 1.5)) * mask, 0, 255)
    return scene


def _with_text(rng: np.random.Generator, scene: Image) -> Image:
    """Pages and signs are sharper than any photograph, which is no sign that the camera sharpens."""
    if rng.random() < 0.5:
        scene = np.full_like(scene, rng.uniform(0, 255))
    layers = small_changes(rng, *scene.shape[:2], int(rng.integers(2, 4)))[0]
    return laid_over(scene, *(layer if scene.ndim == 2 else layer[..., None] for layer in layers))


def _read(path: Path, start: float) -> list[Image]:
    """Shrunk, which hides most of the clip's own compression."""
    with av.open(str(path)) as file:
        first = int(start * file.streams.video[0].frames)
        frames = islice(file.decode(video=0), first, first + 2 * _FRAMES, 2)
        images = [frame.to_ndarray(format="bgr24") for frame in frames]
    factor = min(_MOST_ROWS / len(images[0]), 0.75)
    return [cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for image in images]
