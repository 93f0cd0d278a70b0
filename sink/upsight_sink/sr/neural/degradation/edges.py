"""The profiles of a tile's cleanest edges, which show the camera's line spread function and its halos."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from upsight_sink.sr.arrays import Array

_REACH, _MOST_EDGES = 6, 48
FEATURES = 3 * (2 * _REACH + 1) + 3
_LEAST_STEP = 2.0
_FLANKS = np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1], np.float32)[None] / 8


def edge_profiles(luma: Array) -> Array:
    """(edges, FEATURES): the steps across each, in three rows, as shares of its steepest. Then its contrast,
    and how near its two sides come to black and white, which clip a halo.
    """
    scores, profiles = map(np.concatenate, zip(_across(luma), _across(luma.T), strict=True))
    return np.asarray(profiles[np.argsort(-scores)[:_MOST_EDGES]], np.float32)


def _across(luma: Array) -> tuple[Array, Array]:
    """The edges that every second row crosses, and how much each stands out from its flanks."""
    if len(luma) < 3 or luma.shape[1] < 2 * _REACH + 2:
        return np.zeros(0), np.zeros((0, FEATURES))
    steps = np.ascontiguousarray(np.diff(luma))
    sizes, inner = abs(steps[1:-1:2]), np.s_[:, _REACH:-_REACH]
    is_peak = (sizes >= cv2.dilate(sizes, np.ones((1, 7), np.uint8))) & (sizes > _LEAST_STEP)
    rows, columns = np.nonzero(is_peak[inner])
    flanks = cv2.filter2D(sizes * sizes, -1, _FLANKS)[inner][rows, columns]
    patches = sliding_window_view(steps, (3, 2 * _REACH + 1))[2 * rows, columns]
    levels = sliding_window_view(luma, 2 * _REACH + 2, 1)[2 * rows + 1, columns]
    steepest = patches[:, 1, _REACH]
    # Every edge is turned so that it rises.
    patches = np.where(steepest[:, None, None] > 0, patches, patches[..., ::-1]) / steepest[:, None, None]
    clipping = np.exp(-levels.min(1, initial=255) / 8), np.exp((levels.max(1, initial=0) - 255) / 8)
    features = 3 * patches.clip(-2, 2).reshape(-1, FEATURES - 3), np.log(abs(steepest)) - 3, *clipping
    return steepest**2 / np.sqrt(flanks + 4), np.column_stack(features)
