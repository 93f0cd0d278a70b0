"""Plain, slow twins of the kernels, in float64, written from the papers' equations."""

import itertools

import numpy as np
from scipy.ndimage import map_coordinates

from upsight_sink.sr.paper import compensation, gaussian_process, neighbours
from upsight_sink.sr.paper.groups import ANGLES, GROUP, PATCH


def square(plane, top, left, side):
    return plane[top : top + side, left : left + side].astype(float).ravel()


def group(plane, top, left, grouping):
    """(patch, corner or None if rotated) for the GROUP best candidates."""
    own, candidates = square(plane, top, left, PATCH), []

    def offer(patch, corner, factor, down, right):
        factor *= 1 + grouping.distance_penalty * np.hypot(down, right)
        candidates.append((factor * (np.sum((patch - own) ** 2) + 1e-3), patch, corner))

    for down, right in itertools.product(range(-grouping.reach, grouping.reach + 1), repeat=2):
        offer(square(plane, top + down, left + right, PATCH), (top + down, left + right), 1, down, right)
    for angle in np.radians(ANGLES if grouping.rotation_penalty else []):
        for down, right in itertools.product(range(-3, 4), repeat=2):
            y, x = np.mgrid[down - 3 : down + 4, right - 3 : right + 4]
            turned = x * np.sin(angle) + y * np.cos(angle), x * np.cos(angle) - y * np.sin(angle)
            patch = map_coordinates(plane, (top + 3 + turned[0], left + 3 + turned[1]), float, order=1)
            offer(patch.ravel(), None, grouping.rotation_penalty, down, right)
    return [found[1:] for found in sorted(candidates, key=lambda found: found[0])[:GROUP]]


def m_step(hidden, grouping, shrinkage, prior):
    rim, noise = 30, shrinkage.alpha**2
    plane, *prior = (np.pad(each, rim, "symmetric") for each in (hidden, *(prior or ())))
    sums, weights = np.zeros((2, *plane.shape))
    for top, left in itertools.product(
        *(range(rim - 6, rim + size, grouping.stride) for size in hidden.shape)
    ):
        patches, corners = zip(*group(plane, top, left, grouping), strict=True)
        mean = np.mean(patches, 0)
        centred = patches - mean
        energy, basis = (found[..., -GROUP:] for found in np.linalg.eigh(centred.T @ centred / GROUP))
        if prior:
            expected = np.array([square(prior[0], *(corner or (top, left)), PATCH) for corner in corners])
            predicted = np.var(expected @ basis, 0) + prior[1][top + 3, left + 3]
            energy += shrinkage.prior_share * (predicted - energy)
        signal = shrinkage.steepness * np.maximum(energy - noise, 0)
        gain = signal / (signal + noise)
        weight = (1 + shrinkage.sparsity * gain.sum()) ** -2
        for patch, corner in zip(mean + centred @ basis * gain @ basis.T, corners, strict=True):
            if corner:
                area = np.s_[corner[0] : corner[0] + PATCH, corner[1] : corner[1] + PATCH]
                sums[area] += weight * patch.reshape(PATCH, PATCH)
                weights[area] += weight
    return sums[rim:-rim, rim:-rim] / weights[rim:-rim, rim:-rim]


def regression(inputs, targets, queries):
    """The mean and variance of one 30 x 30 region."""
    corners = list(itertools.product(gaussian_process.STARTS, repeat=2))
    patches = np.array(
        [[square(plane, *at, PATCH) for at in corners] for plane in (inputs, targets, queries)]
    )
    levels = patches.mean(2, keepdims=True)
    train, known, test = patches - levels
    length = gaussian_process.WIDTH * PATCH**2 * (np.mean(train**2) + 1)

    def covariance(left, right):
        return length / (length + np.sum((left[:, None] - right) ** 2, 2))

    cross = covariance(test, train)
    weights = cross @ np.linalg.inv(covariance(train, train) + gaussian_process.JITTER * np.eye(len(train)))
    variances = np.mean(known**2) * (1 - np.diag(weights @ cross.T))
    sums = np.zeros((3, 30, 30))
    for (top, left), mean, variance in zip(corners, weights @ known + levels[1], variances, strict=True):
        layers = np.broadcast_arrays(mean.reshape(PATCH, PATCH), variance, 1)
        sums[:, top : top + PATCH, left : left + PATCH] += layers
    return sums[:2] / sums[2]


def compensated(low, space, detail, mask, mismatch):
    """For images so small that the library holds every patch with all its detail."""
    side, reach, scale = neighbours.SIDE, neighbours.REACH, len(detail) // len(low)
    rim = side + reach
    own, space, mask = (np.pad(plane, rim, "symmetric") for plane in (low, space, mask))
    detail = np.pad(detail, rim * scale, "symmetric")
    everywhere = itertools.product(*(range(size - side) for size in space.shape))
    library = [corner for corner in everywhere if square(mask, *corner, side).all()]
    sums = np.zeros(detail.shape)
    for top, left in itertools.product(*(range(rim + 1 - side, rim + size) for size in low.shape)):
        patch = square(own, top, left, side)
        corners = library
        if 1 - square(mask, top, left, side).mean() <= compensation.MOST_MISSING:
            corners = itertools.product(*(range(at - reach, at + reach + 1) for at in (top, left)))
        corners = sorted(corners, key=lambda at: np.sum((square(space, *at, side) - patch) ** 2))
        corners = corners[: neighbours.NEIGHBOURS]
        differences = np.array([square(space, *corner, side) - patch for corner in corners])
        gram = differences @ differences.T
        gram += np.diag(compensation.RIDGE * np.diag(gram) + (side * mismatch) ** 2)
        weights = np.linalg.solve(gram, np.ones(len(gram)))
        sharp = [square(detail, y * scale, x * scale, side * scale) for y, x in corners]
        area = np.s_[top * scale : (top + side) * scale, left * scale : (left + side) * scale]
        sums[area] += (weights / weights.sum() @ sharp).reshape(side * scale, -1)
    return sums[rim * scale : -rim * scale, rim * scale : -rim * scale] / side**2
