"""Plain, slow twins of the kernels. They work on ordinary arrays (count, height, width)."""

import numpy as np
from scipy import ndimage

from upsight_sink.sr.neural.flow.kernels import BORDER


def shifted(planes, down, right):
    """planes[..., y + down, x + right], with the border repeated."""
    rows, columns = (
        np.clip(np.arange(n) + d, 0, n - 1) for n, d in zip(planes.shape[-2:], (down, right), strict=True)
    )
    return planes[..., rows, :][..., columns]


def separable(planes, down, across):
    return ndimage.correlate1d(
        ndimage.correlate1d(planes, down, -2, mode="nearest"), across, -1, mode="nearest"
    )


def box(planes, radius):
    return separable(planes, *[np.ones(2 * radius + 1)] * 2)


def laplacian(planes):
    return 4 * planes - sum(shifted(planes, *step) for step in ((0, 1), (0, -1), (1, 0), (-1, 0)))


def gradient(plane):
    return (shifted(plane, 0, 1) - shifted(plane, 0, -1)) / 2, (
        shifted(plane, 1, 0) - shifted(plane, -1, 0)
    ) / 2


def signed_bytes(channels):
    return np.clip(np.floor(np.array(channels) + 0.5), -128, 127)


def convolve(values, layers):
    """`layers` holds (weights, gain, bias); the input is padded with 128 and all else with zero."""
    values = values.astype(np.int64)
    for index, (weights, gain, bias) in enumerate(layers):
        padded = np.pad(values, ((0, 0), (1, 1), (1, 1)), constant_values=0 if index else 128)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        outputs = (
            np.einsum("iyxab,oiab->oyx", windows, weights.astype(np.int64)) * gain[:, None, None]
            + bias[:, None, None]
        )
        values = np.clip(outputs, 0, 255).astype(np.int64)
    return outputs


def upscale(low, taps):
    return np.array([separable(plane, down, across) for plane in low for down in taps for across in taps])


def from_phases(phases, scale):
    height, width = phases.shape[1:]
    return (
        phases.reshape(-1, scale, scale, height, width)
        .transpose(0, 3, 1, 4, 2)
        .reshape(-1, height * scale, width * scale)
    )


def warped(target, flow):
    rows, columns = np.indices(flow.shape[1:])
    places = [
        (p * target.ratio + (target.ratio - 1) / 2 + BORDER) for p in (rows + flow[1], columns + flow[0])
    ]
    return ndimage.map_coordinates(target.pixels.astype(float), places, order=1, mode="nearest") * target.gain


def tilt_field(affine, shape):
    rows, columns = np.indices(shape)
    return np.tensordot(affine, [columns, rows, np.ones(shape)], 1)


def match_cost(source, target, flow, radius):
    error = source - warped(target, flow)
    rows = np.pad(error, ((radius + 1, radius), (0, 0)), "edge")
    cost = (abs(rows - shifted(rows, 0, -1)) + abs(rows - shifted(rows, -1, 0)) + 0.4 * abs(rows))[1:]
    return box(cost, radius)[radius:-radius]


def lucas_kanade(source, target, flow, radius, damping):
    terms = np.array([*gradient(source), source - warped(target, flow)])
    means = box(terms, radius) / (2 * radius + 1)
    moments = (box(terms[:, None] * terms, radius) - means[:, None] * means).transpose(2, 3, 0, 1)
    step = np.linalg.solve(moments[..., :2, :2] + damping * np.eye(2), moments[..., :2, 2:])[..., 0]
    return flow + np.clip(0.65 * step, -1, 1).transpose(2, 0, 1)


def resample(image, x, y, kernel, reach):
    """`image` at each (x, y), under a separable `kernel` of the distance whose taps add up to one."""
    offsets = np.arange(1 - reach, reach + 1)
    taps, indices = [], []
    for place, size in ((y, image.shape[0]), (x, image.shape[1])):
        near = np.floor(place)[..., None] + offsets
        weights = kernel(abs(place[..., None] - near))
        taps.append(weights / weights.sum(-1, keepdims=True))
        indices.append(np.clip(near, 0, size - 1).astype(int))
    return np.einsum("yxa,yxb,yxab->yx", *taps, image[indices[0][..., None], indices[1][..., None, :]])


def shift_along(image, places, axis, polynomials):
    """`image` at `places` along `axis`, under taps that are polynomials in the fraction."""
    whole, taps = np.floor(places).astype(int), np.polynomial.polynomial.polyval(places % 1, polynomials)
    return sum(
        tap * np.take_along_axis(image, np.clip(whole + offset, 0, image.shape[axis] - 1), axis)
        for offset, tap in enumerate(taps, 1 - len(taps) // 2)
    )


def lanczos(distance, lobes=3.5):
    return np.sinc(distance) * np.sinc(distance / lobes)


def fill_holes(flow):
    flow, known = flow.copy(), abs(flow).sum(0) < 1e6
    for y in np.flatnonzero(known.any(1)):
        good = np.flatnonzero(known[y])
        for x in np.flatnonzero(~known[y]):
            ends = [*good[good > x][:1], *good[good < x][-1:]]
            flow[:, y, x] = flow[:, y, min(ends, key=lambda end: abs(flow[:, y, end]).sum())]
    rows = np.flatnonzero(known.any(1))
    return flow[:, [max(rows[rows <= y], default=rows[0]) for y in range(len(known))]]


def agreement(frame, degraded, noise):
    height, width = frame.shape
    run = min(12, width - 1)
    if run == 0:
        return 0
    sample = np.s_[height // 48 :: height // 24 + 1, : (width - 1) // run * run + 1]
    own, other = (np.diff(plane[sample]).reshape(-1, run) for plane in (frame, degraded))
    texture, missed = ((steps**2).mean(1) - 2 * noise**2 for steps in (own, own - other))
    return (missed < 0.15 * texture)[texture > 8 + 3 * noise**2].mean()
