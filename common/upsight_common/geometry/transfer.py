"""Carrying pixels from one camera into another, given their nearness: 1 / distance along the axis."""

import cv2
import numpy as np

from upsight_common.geometry.camera import Camera
from upsight_common.images import Image

_CRACK = np.ones((2, 2), np.uint8)


class Transfer:
    """From a grid of `shape` cells that tile the `source` camera's image, into the `target` camera.

    The ray r at nearness w is the point r / w, which the target sees in the direction R r + t w.
    R r never changes, so that a frame costs a few multiply-adds and one division for each cell.
    """

    def __init__(self, source: Camera, target: Camera, shape: tuple[int, int]) -> None:
        assert source.size is not None
        self.source, self.target, self.shape = source, target, shape
        (width, height), (rows, columns) = source.size, shape
        centres = np.meshgrid(
            (np.arange(columns) + 0.5) * width / columns - 0.5, (np.arange(rows) + 0.5) * height / rows - 0.5
        )
        rays = source.rays(*centres)
        to_world = np.linalg.inv(source.rotation)
        turn = target.rotation @ to_world
        shift = target.translation - turn @ source.translation
        self._motion = turn, shift
        if target.lens.is_ideal:
            turn, shift = target.matrix @ turn, target.matrix @ shift
        self._turned = np.einsum("ij,jhw->ihw", turn, rays).astype(np.float32)
        self._shift = shift.astype(np.float32).reshape(3, 1, 1)
        self._world_z = np.einsum("j,jhw->hw", to_world[2], rays).astype(np.float32)
        self.centres = np.array(centres, np.float32)
        """(2, rows, columns): x and y of each cell, in the source's pixels."""

    def land(self, nearness: Image) -> tuple[Image, Image]:
        """Each cell's (2, rows, columns) place in the target's pixels, and its nearness to the target."""
        seen = self._shift * nearness
        seen += self._turned
        places, ahead = seen[:2], seen[2]
        ahead[ahead <= 1e-6] = np.nan
        np.reciprocal(ahead, ahead)
        places *= ahead
        if not self.target.lens.is_ideal:
            places[0], places[1] = self.target.pixels(*places)
        return places, nearness * ahead

    def render(self, nearness: Image, shape: tuple[int, int], jump: float) -> Image:
        """The same surfaces as the target sees them, on a grid of `shape`; NaN where nothing lands.

        The nearest surface wins each cell. A surface that the target sees stretched has cracks of one cell,
        through which nothing shows, or something farther by more than `jump`. These are closed.
        """
        assert self.target.size is not None
        places, nearness = self.land(nearness)
        (width, height), (rows, columns) = self.target.size, shape
        x, y = (places[0] + 0.5) * (columns / width), (places[1] + 0.5) * (rows / height)
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        cells = y[inside].astype(np.intp) * columns + x[inside].astype(np.intp)
        rendered = _z_buffer(cells, nearness[inside], rows * columns).reshape(shape)
        spread = cv2.dilate(rendered, _CRACK, anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)
        closed = cv2.erode(spread, _CRACK, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)
        np.copyto(rendered, closed, where=closed - jump > rendered)
        rendered[np.isinf(rendered)] = np.nan
        return rendered

    def nearness_at_world_z(self, world_z: Image) -> Image:
        """The nearness of the points at which the cells' rays reach these z coordinates of the world."""
        nearness: Image = self._world_z / (world_z - float(self.source.position[2]))
        return nearness

    def at(self, cells: Image, points: Image) -> Image:
        """The values of a grid at (count, 2) points of the source's image."""
        assert self.source.size is not None
        counts = np.array(self.shape[::-1])
        column, row = np.clip((points + 0.5) * counts / self.source.size, 0, counts - 1).astype(int).T
        values: Image = cells[row, column]
        return values

    def triangulate(self, here: Image, there: Image) -> tuple[Image, Image]:
        """The nearness that best explains matched (count, 2) points, and by how many pixels it misses."""
        turn, shift = self._motion
        turned, seen = turn @ self.source.rays(*here.T), self.target.rays(*there.T)[:2]
        slope, gap = shift[:2, None] - seen * shift[2], seen * turned[2] - turned[:2]
        nearness = (slope * gap).sum(0) / np.maximum((slope * slope).sum(0), 1e-30)
        return nearness, self.target.fx * np.hypot(*(gap - slope * nearness))


def _z_buffer(cells: Image, nearness: Image, count: int) -> Image:
    # np.maximum.at would do, but is slow before NumPy 1.25. Few points lose a cell, so few rounds are needed.
    nearest = np.full(count, -np.inf, np.float32)
    for _ in range(4):
        nearest[cells] = nearness
        hidden = nearness > nearest[cells]
        cells, nearness = cells[hidden], nearness[hidden]
    np.maximum.at(nearest, cells, nearness)
    return nearest
