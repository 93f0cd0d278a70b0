"""What a camera sees, decoded ahead into files that processes map, so that it costs them no time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image

from upsight_common.images import Image

LONGEST = 6
"""Seconds of a file that are used."""
Size = tuple[int, int]


def luma(image: Image) -> Image:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def resized(image: Image, size: Size) -> Image:
    """By Lanczos. OpenCV's is the faster, but does not filter when it shrinks."""
    if image.shape[1::-1] == size:
        return image
    if image.shape[1] < size[0]:
        return cv2.resize(image, size, interpolation=cv2.INTER_LANCZOS4)
    return np.asarray(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.LANCZOS))


@dataclass(frozen=True)
class Clip:
    """It plays forwards and backwards in turn, so that it has no end and no cut."""

    folder: Path
    fps: int

    @classmethod
    def prepare(cls, parent: Path, file: Path | None, size: Size, fps: int) -> "Clip":
        clip = cls(parent / f"{size[0]}x{size[1]}-{fps}", fps)
        if not clip.folder.exists():
            clip.folder.mkdir()
            images = _read(file, fps) if file else _synthesize(fps)
            frames = [resized(image, size) for image in islice(images, LONGEST * fps)]
            if len(frames) < 2:
                raise ValueError(f"{file} has too few frames")
            np.save(clip.folder / "frames.npy", frames)
            np.save(clip.folder / "lumas.npy", list(map(luma, frames)))
        return clip

    @cached_property
    def frames(self) -> Image:
        return np.load(self.folder / "frames.npy", mmap_mode="r")

    @cached_property
    def _lumas(self) -> Image:
        return np.load(self.folder / "lumas.npy", mmap_mode="r")

    @property
    def size(self) -> Size:
        return self.frames.shape[2], self.frames.shape[1]

    def index(self, sequence: int) -> int:
        last = len(self.frames) - 1
        return last - abs(sequence % (2 * last) - last)

    def psnr(self, image_luma: Image, sequence: int) -> float:
        return cv2.PSNR(resized(image_luma, self.size), self._lumas[self.index(sequence)])


def _read(file: Path, fps: int) -> Iterator[Image]:
    with av.open(str(file)) as container:
        step = max(1, round((container.streams.video[0].guessed_rate or fps) / fps))
        for frame in islice(container.decode(video=0), 0, None, step):
            yield frame.to_ndarray(format="bgr24")


def _synthesize(fps: int) -> Iterator[Image]:
    """Three seconds of a fixed camera: photographs, three things that cross and turn, and a little noise."""
    from skimage import data

    photographs = data.coffee(), data.rocket(), data.chelsea(), data.stereo_motorcycle()[0]
    tiles = [resized(each[..., ::-1].copy(), (640, 360)) for each in photographs]
    background = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    astronaut = data.astronaut()[..., ::-1]
    things = (
        (astronaut[:240, 130:330], (100, 60), (90, 20)),
        (astronaut[260:500, 100:220], (1000, 400), (-120, 5)),
        (astronaut[330:500, 280:480], (500, 500), (30, -50)),
    )
    noise = np.random.default_rng(0).normal(0, 1.5, (2 * 720, 1280, 3)).round().astype(np.int16)
    for number in range(3 * fps):
        scene, seconds = background.copy(), number / fps
        for thing, start, velocity in things:
            warp = cv2.getRotationMatrix2D((0, 0), 4 * seconds, 1 + seconds / 30)
            warp[:, 2] = np.add(start, np.multiply(velocity, seconds))
            cv2.warpAffine(thing, warp, (1280, 720), scene, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
        rows = np.random.default_rng(number).permutation(len(noise))[:720]
        yield cv2.add(scene, noise[rows], dtype=cv2.CV_8U)
