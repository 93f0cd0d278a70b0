"""Ray-traced scenes of flat textured panels, whose images and depth are exact for any camera."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from upsight_common.geometry.camera import Camera
from upsight_common.geometry.lens import Lens
from upsight_common.images import quantize

BARREL = Lens("radtan", (-0.2, 0.05, 0.002, -0.001, 0.01))
FISHEYE = Lens("fisheye", (-0.01, 0.05, -0.07, 0.03))


def camera(name, position=(0, 0, 0), turn=(0, 0, 0), lens=None, size=(480, 360), focal=0.9):
    """`focal` is in image widths, and `turn` a rotation vector."""
    (width, height), rotation = size, cv2.Rodrigues(np.array(turn, float))[0]
    matrix = [[focal * width, 0, (width - 1) / 2], [0, focal * width, (height - 1) / 2], [0, 0, 1]]
    return Camera(name, matrix, lens or Lens(), rotation, -rotation @ np.array(position, float), size)


@dataclass
class Panel:
    texture: np.ndarray
    centre: tuple
    width: float
    turn: tuple = (0, 0, 0)


@cache
def blotches(seed, side):
    rng = np.random.default_rng(seed)
    layers = (rng.normal(size=(side // grain, side // grain)).astype(np.float32) for grain in (3, 6, 12, 32))
    return 128 + 25 * sum(cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC) for layer in layers)


def room():
    """A slanted wall about 3 m away, and a panel in front of it."""
    return [Panel(blotches(0, 1000), (0, 0, 3), 7, (0, 0.15, 0)), Panel(blotches(1, 200), (0, 0, 1.8), 0.7)]


def photograph(panels, view):
    """The image, and each pixel's depth along the camera's axis (NaN where there is nothing)."""
    y, x = np.indices(view.size[::-1], float)
    rays = np.einsum("ji,jhw->ihw", view.rotation, view.rays(x, y))
    image, depth = np.full(x.shape, 128, np.float32), np.full(x.shape, np.inf)
    for panel in panels:
        axes = cv2.Rodrigues(np.array(panel.turn, float))[0].T
        origin, directions = axes @ (view.position - panel.centre), np.einsum("ij,jhw->ihw", axes, rays)
        reach, (rows, columns) = -origin[2] / directions[2], panel.texture.shape
        u, v = (
            ((origin[axis] + reach * directions[axis]) * columns / panel.width + (count - 1) / 2).astype("f4")
            for axis, count in ((0, columns), (1, rows))
        )
        hit = (u >= 0) & (u <= columns - 1) & (v >= 0) & (v <= rows - 1) & (reach > 0) & (reach < depth)
        shade = cv2.remap(panel.texture, np.where(hit, u, 0), np.where(hit, v, 0), cv2.INTER_LINEAR)
        image[hit], depth[hit] = shade[hit], reach[hit]
    return quantize(image), np.where(np.isfinite(depth), depth, np.nan).astype(np.float32)
