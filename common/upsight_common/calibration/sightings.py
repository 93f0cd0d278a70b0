"""Gathering views of a board, from images or from running cameras."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from upsight_common.calibration.board import Board
from upsight_common.errors import InputError
from upsight_common.geometry.camera import Size
from upsight_common.images import Image

View: TypeAlias = tuple[Image | None, ...]
"""The board's corners in each camera at one instant."""

# Both as shares of the image's width.
STILL, NEW_POSE = 0.004, 0.04


@dataclass
class Sightings:
    board: Board
    names: Sequence[str]
    views: list[View] = field(default_factory=list)
    sizes: dict[str, Size] = field(default_factory=dict)
    _previous: View | None = None

    def add(self, images: Sequence[Image | None]) -> None:
        """Take the images of one instant, in the order of `names`."""
        self.views.append(self._find(images))

    def offer(self, images: Sequence[Image]) -> str:
        """Take frames of running cameras if they are worth it, and say what the user should do next.

        A board that stands still is sharp, and in the same place however far apart the cameras' clocks are.
        """
        view, previous = self._find(images), self._previous
        self._previous = view
        if blind := [name for name, corners in zip(self.names, view, strict=True) if corners is None]:
            return f"show the whole board to {' and '.join(blind)}"
        if any(self._movement(view, kept) < NEW_POSE for kept in self.views):
            return "move and tilt the board"
        if previous is None or self._movement(view, previous) > STILL:
            return "hold the board still"
        self.views.append(view)
        return "move and tilt the board"

    def _find(self, images: Sequence[Image | None]) -> View:
        for name, image in zip(self.names, images, strict=True):
            if image is not None:
                size = image.shape[1], image.shape[0]
                if self.sizes.setdefault(name, size) != size:
                    raise InputError(f"the images of {name} differ in size: {self.sizes[name]} and {size}")
        return tuple(None if image is None else self.board.find(image) for image in images)

    def _movement(self, view: View, other: View) -> float:
        most = 0.0
        for name, now, before in zip(self.names, view, other, strict=True):
            steps = np.empty(0) if now is None or before is None else np.linalg.norm(now - before, axis=1)
            steps = steps[np.isfinite(steps)]
            most = max(most, steps.mean() / self.sizes[name][0] if steps.size else np.inf)
        return most


def split_by_camera(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Tell left01.jpg from right01.jpg, or 01_left.jpg from 01_right.jpg: by all but their last number."""
    groups = defaultdict(list)
    for file in files:
        groups[re.sub(r"\d+(?=\D*$)", "", file.stem).strip("_-. ") or "camera"].append(file)
    # Names that are all different, such as dates, belong to one camera.
    return dict(groups) if all(len(group) > 2 for group in groups.values()) else {"camera": list(files)}


def pair_files(cameras: Sequence[Sequence[Path]]) -> list[tuple[Path | None, ...]]:
    """The files of each instant: in order if every camera has as many, and by their last number if not."""
    if len({len(files) for files in cameras}) == 1:
        return list(zip(*cameras, strict=True))
    numbered = [
        {int(numbers[-1]): file for file in files if (numbers := re.findall(r"\d+", file.stem))}
        for files in cameras
    ]
    if any(len(found) < len(files) for found, files in zip(numbered, cameras, strict=True)):
        raise InputError(
            "the cameras have unequal numbers of images, and no numbers in their names pair them"
        )
    return [tuple(found.get(number) for found in numbered) for number in sorted(set().union(*numbered))]
