"""How two LR planes of one scene relate, judged from a few blocks: their light, their noise, their motion."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from upsight_sink.sr.arrays import Array, Planes
from upsight_sink.sr.neural.planes import interior

_BLOCK, _BLOCKS_ACROSS = 8, 16
_TEXTURED_SHARE = 0.3
# Passers-by may fill more than half of the blocks.
_USUAL_RANK = 0.3
# The most that a match may miss: a share of the variance, and squared grey levels beyond the noise.
_MOST_RATIO, _MOST_FLOOR = 0.25, 60.0
SLACK_RATIO, SLACK_FLOOR = 0.01, 12.0
"""In the same units, what a codec may change of what stands still, though it skips most blocks."""
# A motion must explain this many times the variance of one pixel. Noise alone explains 6, if it is white.
_SIGNIFICANT = 60


@dataclass(frozen=True)
class Likeness:
    gain: float
    """The factor that gives the baseline the frame's exposure."""
    floor: float
    ratio: float
    """The measured mismatch, in squared grey levels, is `floor` plus this times the local variance."""
    matched: float
    """The share of the textured blocks that show the same."""
    motion: float
    """How far the whole view has moved, in LR pixels. It is only right for a fraction of one."""


def likeness_of(frame: Planes, baseline: Planes, noise: float) -> Likeness:
    (own, places), (other, _) = _blocks(frame), _blocks(baseline)
    across, down = other[:, 1:-1, 2:] - other[:, 1:-1, :-2], other[:, 2:, 1:-1] - other[:, :-2, 1:-1]
    terms = np.stack([own[:, 1:-1, 1:-1], other[:, 1:-1, 1:-1], across / 2, down / 2], 1)
    means = (terms := terms.reshape(len(terms), 4, -1)).mean(2)
    gain = _ranked((means[:, 0] + 1) / (means[:, 1] + 1), 0.5)
    terms -= means[..., None]
    terms[:, 0] -= gain * terms[:, 1]
    moments = terms @ terms.transpose(0, 2, 1) / _BLOCK**2
    mismatch, texture = moments[:, 0, 0], moments[:, 1, 1]
    textured = texture >= _ranked(texture, 1 - _TEXTURED_SHARE)
    ratios = mismatch[textured] / (texture[textured] + 1)
    return Likeness(
        gain,
        min(_ranked(mismatch, _USUAL_RANK), _MOST_FLOOR + 4 * noise**2),
        min(_ranked(ratios, _USUAL_RANK), _MOST_RATIO),
        float((mismatch < _MOST_RATIO * texture + 3 * noise**2 + 2)[textured].mean()),
        _motion(moments, places),
    )


def texture_of(plane: Array) -> Array:
    """The variance around each pixel."""
    fine = plane - cv2.blur(plane, (7, 7))
    return cv2.blur(fine * fine, (5, 5))


def shows_the_same(
    frame: Planes, baseline: Planes, texture: Array, noise: float, slack: float = 0.0
) -> Array:
    """A plane of booleans. `texture` is that of either."""
    likeness = likeness_of(frame, baseline, noise)
    change = cv2.scaleAdd(baseline[0], -likeness.gain, frame[0])
    usual = texture * (likeness.ratio + SLACK_RATIO) + (likeness.floor + SLACK_FLOOR + slack)
    return np.asarray(cv2.GaussianBlur(change * change, (5, 5), 0) < 3 * usual)


def _blocks(planes: Planes) -> tuple[Array, Array]:
    """Each with one pixel around it, and their places (x, y, 1), which run from -1 to 1."""
    plane, side = interior(planes)[0], _BLOCK + 2
    if min(plane.shape) < side:
        plane = np.pad(plane, (0, side), "edge")
    # An odd step, which falls on every part of a codec's blocks.
    step = max(max(plane.shape) // _BLOCKS_ACROSS, _BLOCK // 2) | 1
    grid = sliding_window_view(plane, (side, side))[::step, ::step]
    places = np.ones((*grid.shape[:2], 3))
    places[..., 0] = (2 * np.arange(grid.shape[1]) + 1) / grid.shape[1] - 1
    places[..., 1] = (2 * np.arange(len(grid))[:, None] + 1) / len(grid) - 1
    return grid.reshape(-1, side, side), places.reshape(-1, 3)


def _motion(moments: Array, places: Array) -> float:
    """One Lucas-Kanade step for an affine flow, in which blocks that have changed count for little."""
    weights = _BLOCK**2 / (moments[:, 0, 0] + 0.03 * moments[:, 1, 1] + 2)
    weighted = moments[:, 2:] * weights[:, None, None]
    system = np.tensordot(weighted[..., 2:], places[:, :, None] * places[:, None], (0, 0))
    wanted = (weighted[..., 0].T @ places).ravel()
    affine = np.linalg.solve(system.transpose(0, 2, 1, 3).reshape(6, 6) + np.eye(6), wanted)
    if affine @ wanted < _SIGNIFICANT:
        return 0.0
    return float(np.sqrt(np.square(places @ affine.reshape(2, 3).T).sum(1).mean()))


def _ranked(values: Array, rank: float) -> float:
    return float(np.sort(values)[int(rank * len(values))])
