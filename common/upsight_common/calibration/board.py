"""Finding the corners of a printed board in an image."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from upsight_common.errors import InputError
from upsight_common.images import Image, grey_level, quantize

SEARCH_SIDE = 1280
"""Larger images are searched at this size, and their corners refined at their own."""
FEWEST_CORNERS = 8


@dataclass(frozen=True)
class Board:
    """A chessboard, or a ChArUco board if it has a `dictionary`. Lengths are in metres."""

    corners: tuple[int, int]
    """Inner corners across and down: one fewer than the squares."""
    square: float
    dictionary: str | None = None
    marker: float | None = None

    def __post_init__(self) -> None:
        if not all(3 <= count <= 100 for count in self.corners):
            raise InputError("a board needs 3 to 100 inner corners each way")
        if not 0 < self.square < np.inf or not 0 < (self.marker or self.square / 2) < self.square:
            raise InputError("the side of a square must be positive, and that of a marker smaller")

    @cached_property
    def points(self) -> Image:
        """(count, 3): where each corner lies on the board, row by row."""
        down, across = np.divmod(np.arange(np.prod(self.corners)), self.corners[0])
        return np.array(np.stack([across, down, 0 * down], axis=1) * self.square, np.float32)

    def find(self, image: Image) -> Image | None:
        """(count, 2): each corner's pixel, NaN if it is hidden. None if the board is not there."""
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        grey = grey if grey.dtype == np.uint8 else quantize(grey / grey_level(grey))
        return self._find_charuco(grey) if self.dictionary else self._find_chessboard(grey)

    def _find_chessboard(self, grey: Image) -> Image | None:
        zoom = min(1.0, SEARCH_SIDE / max(grey.shape))
        small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, self.corners, flags=flags)
        if not found:
            found, corners = cv2.findChessboardCornersSB(small, self.corners)
        if not found:
            return None
        grid = self._oriented((corners.reshape(*self.corners[::-1], 2) + 0.5) / zoom - 0.5, grey)
        spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
        reach = max(2, round(float(spacing) / 4))
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.005)
        rough = np.ascontiguousarray(grid, np.float32).reshape(-1, 1, 2)
        return cv2.cornerSubPix(grey, rough, (reach, reach), (-1, -1), until).reshape(-1, 2)

    def _oriented(self, grid: Image, grey: Image) -> Image:
        """Make every camera count the corners from the same one."""
        across, down = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
        if across[0] * down[1] < across[1] * down[0]:
            grid = grid[::-1]
        turns = [np.rot90(grid, turn) for turn in range(0, 4, 1 if len(set(self.corners)) == 1 else 2)]

        def first_square(turned: Image) -> float:
            x, y = np.rint(turned[:2, :2].mean(axis=(0, 1))).astype(int)
            return float(grey[y, x])

        if sum(self.corners) % 2:
            return min(turns, key=first_square)
        # This board looks the same upside down, so the cameras must be about the same way up.
        return max(turns, key=lambda turned: float((turned[:, -1, 0] - turned[:, 0, 0]).mean()))

    def _find_charuco(self, grey: Image) -> Image | None:
        pixels = np.full((len(self.points), 2), np.nan, np.float32)
        for detector in self._detectors:
            corners, numbers = detector.detectBoard(grey)[:2]
            if numbers is not None and len(numbers) >= FEWEST_CORNERS:
                pixels[numbers.ravel()] = corners.reshape(-1, 2)
                return pixels if self.spans_plane(np.isfinite(pixels[:, 0])) else None
        return None

    def spans_plane(self, seen: Image) -> bool:
        """Whether the corners that `seen` marks are enough to place the board."""
        rows = seen.reshape(self.corners[::-1])
        return bool(seen.sum() >= FEWEST_CORNERS and all((rows.sum(axis) > 1).sum() > 1 for axis in (0, 1)))

    @cached_property
    def _detectors(self) -> list[Any]:
        aruco: Any = cv2.aruco
        if not hasattr(aruco, "CharucoDetector"):
            raise InputError("ChArUco boards need OpenCV 4.8 or newer: use a chessboard, or another computer")
        name = "DICT_" + str(self.dictionary).upper().removeprefix("DICT_")
        known = {key.upper(): getattr(aruco, key) for key in dir(aruco) if key.startswith("DICT_")}
        if name not in known:
            raise InputError(f"there is no marker dictionary {name}; there are {', '.join(known)}")
        squares = self.corners[0] + 1, self.corners[1] + 1
        detectors = []
        # With an even number of rows, boards drawn before OpenCV 4.6 start with the other colour.
        for is_legacy in (False, True)[: 2 - squares[1] % 2]:
            markers = aruco.getPredefinedDictionary(known[name])
            layout = aruco.CharucoBoard(squares, self.square, self.marker or 0.75 * self.square, markers)
            layout.setLegacyPattern(is_legacy)
            detectors.append(aruco.CharucoDetector(layout))
        return detectors
