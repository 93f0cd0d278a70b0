"""Each kernel against its plain twin, on sizes below, at and across the width of a vector."""

from functools import partial

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.sr.neural import plain
from tests.sr.neural.regions import pixels_of, scattered
from tests.sr.photographs import photograph
from upsight_common.degradation import SCALES, Degradation
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural import colour, linear
from upsight_sink.sr.neural.degradation import sharpening
from upsight_sink.sr.neural.flow import kernels as flow
from upsight_sink.sr.neural.flow.affine import normal_equations, patch_moments
from upsight_sink.sr.neural.flow.kernels import SearchImage, with_border
from upsight_sink.sr.neural.flow.pyramid import Level, Proposal
from upsight_sink.sr.neural.network import features
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes, to_planes
from upsight_sink.sr.neural.reference import chroma as chroma_transfer
from upsight_sink.sr.neural.reference import contradiction, transfer
from upsight_sink.sr.neural.region import Region
from upsight_sink.sr.neural.temporal import denoiser, motion
from upsight_sink.sr.neural.windows import Window
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

WORKERS = Workers(3)
every_scale = pytest.mark.parametrize("scale", SCALES)


@pytest.fixture(params=[(1, 1), (3, 32), (50, 41)], ids=str)
def size(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def random(rng, size):
    return lambda count, lowest=0, highest=255: rng.uniform(lowest, highest, (count, *size)).astype(
        np.float32
    )


def empty(count, size, dtype=np.float32):
    return Scratch().planes("", count, size, dtype)


def level_of(rng, source, ratio=2):
    pixels = rng.integers(256, size=np.multiply(source.shape[1:], ratio), dtype=np.uint8)
    target = SearchImage(with_border(pixels), float(ratio), 0.9)
    return Level(to_planes(source), target, 2.0, Scratch(), WORKERS)


def assert_bytes(groups, channels):
    difference = abs(signed_bytes(groups) - plain.signed_bytes(channels))
    assert difference.max() <= 1
    assert np.count_nonzero(difference) <= 1 + difference.size // 100


@every_scale
def test_upscaling(random, scale):
    low, before, taps = (
        random(2),
        random(2 * scale**2),
        linear.upscaler_taps(Degradation(scale, scale / 2), 3.0),
    )
    linear.subtract_upscaled(phases := to_planes(before), to_planes(low), taps, WORKERS)
    assert_allclose(interior(phases), before - plain.upscale(low, taps), atol=1e-2)

    low, before = low / 10, before - 128
    across, down = (
        sum(abs(plain.shifted(low, y * d, x * d) - low) for d in (-2, -1, 1, 2)) for y, x in ((0, 1), (1, 0))
    )
    limit = (across + plain.separable(down, [1], [1, 1, 1])).repeat(scale**2, 0) / 2
    region, corrected = (scattered(low.shape[1:], seed) for seed in range(2))
    corrected &= region
    linear.add_upscaled(phases := to_planes(before), to_planes(low), taps, region, corrected, 0, low.shape[1])
    wanted = before.clip(-limit, limit) * pixels_of(corrected) + plain.upscale(low, taps)
    assert_allclose(interior(phases), np.where(pixels_of(region), wanted, before), atol=1e-2)


@every_scale
def test_softening_leans_towards_bicubic(scale):
    low = photograph()[:40, :50].astype(np.float32)
    phases = to_planes(np.full((scale**2, *low.shape), 100, np.float32))
    linear.soften(phases, to_planes(low[None]), scale, 0.25, Region.whole(low.shape), WORKERS)
    wanted = 25 + 0.75 * cv2.resize(low, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    assert abs(plain.from_phases(interior(phases), scale)[0] - wanted).mean() < 1


@every_scale
def test_sampling_is_the_cameras(random, size, scale):
    phases, degradation, low = random(scale**2), Degradation(scale, 0.9 * scale), empty(1, size)
    linear.sample(to_planes(phases), degradation, low, WORKERS)
    padded = plain.from_phases(np.pad(phases, ((0, 0), (3, 3), (3, 3)), "edge"), scale)[0]
    assert_allclose(interior(low)[0], degradation.sample(padded)[3:-3, 3:-3], atol=1e-3)


@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 1), (np.uint16, 257)])
def test_colour(rng, random, size, dtype, level):
    image = rng.integers(255 * level, size=(*size, 3), dtype=dtype)
    blue, green, red = image.transpose(2, 0, 1) / level
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    planes = interior(colour.split(VideoFrame.of(image), Scratch(), level))
    assert_allclose(planes, [luma, (blue - luma) / 1.772, (red - luma) / 1.402], atol=1e-3)

    lumas, chromas = random(4, -20, 280), random(8, -60, 60)
    (luma,), (blue, red) = plain.from_phases(lumas, 2), plain.from_phases(chromas, 2)
    wanted = np.dstack([luma + 1.772 * blue, luma - 0.344136 * blue - 0.714136 * red, luma + 1.402 * red])
    for low, differences, expected in (image, to_planes(chromas), wanted), (image[..., 0], None, luma):
        frame, region = VideoFrame.of(low), scattered(size)
        canvas, observation = colour.Canvas(frame, 2), Observation(frame, level, Degradation(2, 1), Noise())
        canvas.write(
            empty(4, size),
            None if low.ndim == 2 else empty(8, size),
            Window(0, observation, Region.whole(size)),
            WORKERS,
        )
        canvas.write(to_planes(lumas), differences, Window(0, observation, region), WORKERS)
        written = pixels_of(region).repeat(2, 0).repeat(2, 1)
        joined = canvas.frame(frame).to_image()
        assert_allclose(joined[written], expected.clip(0, 255)[written] * level, atol=0.55)
        assert not joined[~written].any()


def test_yuv_chroma_is_repeated_and_halved_back(rng, size):
    frame = VideoFrame.of(rng.integers(256, size=(*size, 3), dtype=np.uint8)).to_planar()
    planes, chroma = colour.split(frame, Scratch()), (np.array(frame.planes[1:]) - 128.0) * 255 / 224
    assert_allclose(interior(planes)[0], (frame.planes[0] - 16.0) * 255 / 219, atol=1e-3)
    assert_allclose(
        interior(planes)[1:], chroma.repeat(2, 1).repeat(2, 2)[:, : size[0], : size[1]], atol=1e-3
    )
    assert_allclose(interior(colour.halve(planes, "halved", Scratch()))[1:], chroma, atol=1e-3)
    luma, apart = colour.split_yuv(frame, Scratch(), 1, Region.whole(size))
    assert_allclose(luma[0], planes[0], atol=1e-3)
    assert_allclose(interior(apart), chroma, atol=1e-3)


def test_unsharpen(random, size):
    frame, coordinates = random(3), (0.3, 0.2, 0.05)
    quarter = sharpening.correction_taps(coordinates)
    taps = np.pad(quarter, (sharpening.RADIUS, 0), "reflect")
    taps[sharpening.RADIUS] *= 2
    taps[:, sharpening.RADIUS] *= 2
    taps[sharpening.RADIUS, sharpening.RADIUS] += 1 - taps.sum()
    planes, _, _ = sharpening.unsharpen(
        to_planes(frame), empty(2, size), Noise(), coordinates, Scratch(), WORKERS
    )
    assert_allclose(
        interior(planes), [ndimage.correlate(frame[0], taps, mode="nearest"), *frame[1:]], atol=1e-2
    )


def test_unsharpening_undoes_an_unsharp_mask():
    frame = photograph().astype(np.float32)
    sharpened = frame + 0.8 * (frame - cv2.GaussianBlur(frame, (0, 0), 1.4))
    coordinates = tuple(sharpening.coordinates_of(1.8 - 0.8 * sharpening.gaussian_response(1.4)))
    planes = sharpening.unsharpen(
        to_planes(sharpened[None]), empty(2, frame.shape), Noise(), coordinates, Scratch(), WORKERS
    )[0]
    assert (interior(planes)[0] - frame).std() < 0.1 * (sharpened - frame).std()


def test_features(random):
    frame, noise_map = random(3, 60, 140), random(2, 0, 50)
    groups = features.describe(to_planes(frame), to_planes(noise_map), Scratch(), WORKERS)
    right, down = plain.shifted(frame, 0, 1) - frame, plain.shifted(frame, 1, 0) - frame
    chroma = [2 * right[1], 2 * down[1], 2 * right[2], 2 * down[2]]
    edges = [0.6 * right[0], 0.6 * down[0], 3 * right[0], 3 * down[0]]
    assert_bytes(
        groups,
        [
            *chroma,
            *edges,
            plain.laplacian(frame[0]),
            (frame[0] - 128) / 4,
            3 * noise_map[0],
            2 * noise_map[1],
        ],
    )


@every_scale
def test_warping(rng, random, size, scale):
    steps, phases = random(2, -0.7, 0.7), empty(scale**2, size)
    target = level_of(rng, steps, scale).target
    transfer._warp_rows(target, to_planes(steps), (0,) * scale, phases, 0, size[0])
    y, x = np.indices(np.multiply(size, scale)) + np.kron(steps[::-1] * scale, np.ones((scale, scale)))
    wanted = plain.resample(target.pixels, x + flow.BORDER, y + flow.BORDER, plain.lanczos, 3) * target.gain
    # The taps are coarse, and white noise of full contrast is the worst that they can meet.
    error = plain.from_phases(interior(phases), scale)[0] - wanted
    assert abs(error).max() < 8
    assert abs(error).mean() < 1.2


def test_candidate_features_and_weights(random, size):
    frame, degraded, detail, weights = (
        random(1, 90, 110),
        random(1, 90, 110),
        random(9, -50, 50),
        random(9, 0, 4),
    )
    candidate, groups = transfer.Candidate(to_planes(detail), to_planes(degraded)), empty(7, size, np.int32)
    groups = transfer.with_candidates(groups, to_planes(frame), [candidate], WORKERS)[3:]
    own, other, window = (
        plain.laplacian(frame[0]),
        plain.laplacian(degraded[0]),
        np.array([1, 3, 4, 3, 1]) / 12,
    )
    shared, offered, missed = plain.separable(
        np.array([own * other, other**2, (own - other) ** 2]), window, window
    )
    fit = [
        64 * shared / (offered + 4) - 48,
        80 * (missed / (offered + 4)) ** 0.5 - 32,
        20 * missed**0.25 - 40,
    ]
    assert_bytes(groups, [*fit, 2 * (own - other), *(3 * detail), *np.zeros((3, *size))])

    phases, other, other_weights = random(3 * len(detail), -9, 9).reshape(3, -1, *size)
    outputs = to_planes(np.concatenate([phases, weights, other_weights]))
    transfer.add_details(outputs, candidate.detail, to_planes(other), 0, size[0])
    wanted = phases + (detail * weights + other * other_weights) / 4
    assert_allclose(interior(outputs)[: len(detail)], wanted, atol=1e-4)


def test_choosing_among_proposals(rng, random, size):
    source, steps = random(1), random(2, -1, 1)
    level, shifts = level_of(rng, source), np.array([(0, 0), (3, 0), (-2, 8)])
    affines = rng.uniform(-0.005, 0.005, (3, 2, 3)).astype(np.float32)
    level.choose("best", [Proposal(to_planes(steps), shifts, affines)], 2)
    tried = np.array(
        [
            plain.shifted(steps, y, x) + plain.tilt_field(t, size)
            for (x, y), t in zip(shifts, affines, strict=True)
        ]
    )
    costs = np.array([plain.match_cost(source[0], level.target, each, 2) for each in tried])
    best = interior(level.planes("best", 3))
    assert_allclose(best[2], costs.min(0), rtol=1e-3)
    assert np.isclose(best[:2], np.choose(costs.argmin(0), tried), atol=1e-4).mean() > 0.99


def test_refining(rng, random):
    source, steps = random(1), random(2, -1, 1)
    level = level_of(rng, source)
    wanted = plain.lucas_kanade(source[0].astype(float), level.target, steps, 2, damping=12 + 6 * 2**2)
    assert_allclose(interior(level.refine("", to_planes(steps), 2)), wanted, atol=1e-2)


def test_patch_moments(rng, random, size):
    source, steps, affine = random(1), random(2, -1, 1), np.full((2, 3), 0.003, np.float32)
    level, corner = level_of(rng, source), np.array([[size[1] // 2, 0]])
    moments = patch_moments(level.source, level.target, to_planes(steps), affine, corner)
    error = source[0] - plain.warped(level.target, steps + plain.tilt_field(affine, size))
    terms = np.array([*plain.gradient(source[0]), error, source[0], np.ones(size)])
    patch = terms[:, np.minimum(range(4), size[0] - 1), corner[0, 0] :][..., :32].reshape(5, -1)
    assert_allclose(moments[0], patch @ patch.T, rtol=1e-3, atol=1)


def test_normal_equations(rng):
    terms = np.concatenate([rng.normal(5, 9, (7, 4, 30)), np.ones((7, 1, 30))], 1)
    places = np.column_stack([rng.uniform(-1, 1, (7, 2)), np.ones(7)])
    system, gains = normal_equations(terms @ terms.transpose(0, 2, 1), places, 3.0)
    wanted = np.eye(6, 7)
    for patch, place in zip(terms[:, :3] - terms[:, :3].mean(2, keepdims=True), places, strict=True):
        slopes = np.kron(patch[:2], place[:, None])
        wanted += slopes @ np.vstack([slopes, patch[2]]).T / (patch[2] ** 2 + 3).sum()
    assert_allclose(system, wanted)
    error, source = terms[:, 2:4].mean(2).T
    assert_allclose(gains, (source + 1) / (source - error + 1))


def test_agreement(random, size):
    frame = random(1, 0, 12)
    degraded = frame + random(1, 0, 3)
    wanted = plain.agreement(frame[0], degraded[0], 0.5)
    assert transfer.agreement(to_planes(frame), to_planes(degraded), 0.5) == pytest.approx(wanted)
    assert wanted > 0 or size == (1, 1)


def test_contradicted_detail_fades(random):
    detail, mismatch, texture = random(4, -9, 9), random(1, 0, 99), random(1, 0, 200)
    contradiction.fade_detail(planes := to_planes(detail), to_planes(mismatch), to_planes(texture), 0.1, 4.0)
    trust = np.interp(mismatch / (0.1 * texture + 4), (2, 4), (1, 0))
    assert_allclose(interior(planes), detail * trust, atol=1e-4)


def test_smoothing_tilting_and_enlarging(rng, random, size):
    steps, affine = random(2, -9, 9), rng.random((2, 3), np.float32)
    level = level_of(rng, steps[:1])
    median = ndimage.median_filter(
        ndimage.median_filter(steps, (1, 5, 1), mode="nearest"), (1, 1, 5), mode="nearest"
    )
    assert_array_equal(interior(level.smooth("", to_planes(steps))), median)
    assert_allclose(
        interior(level.corrected("", to_planes(steps), affine)),
        steps + plain.tilt_field(affine, size),
        atol=1e-4,
    )
    doubled = 2 * steps[:, ::2, ::2].repeat(2, 1).repeat(2, 2)[:, : size[0], : size[1]]
    assert_array_equal(interior(level.enlarge("", to_planes(steps[:, ::2, ::2]))), doubled)


def test_filling_holes(rng, random, size):
    steps, out = random(2, -9, 9), empty(2, size)
    steps[0, rng.random(size) < 0.4], steps[1, rng.random(size) < 0.1], steps[:, ::7] = np.nan, np.inf, 1e30
    steps[:, -1, -1] = 1
    assert flow.fill_holes(steps, 0.5, out)
    assert_array_equal(interior(out), plain.fill_holes(steps) / 2)
    assert not flow.fill_holes(steps * np.nan, 1.0, out)


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("still", [0, 0.6, 9])
def test_shifting(random, size, still, down):
    state, steps, moved = random(4), random(2, -2, 2), empty(4 + down, size)
    motion._shift_rows(to_planes(state), to_planes(steps), down, float(still), moved, 0, size[0])
    taken = steps * (abs(steps).sum(0) >= still)
    places = np.indices(size) + taken[::-1] * np.array([down, not down])[:, None, None]
    y, x = np.clip(places, 0, np.subtract(size, 1)[:, None, None])
    others = [
        ndimage.map_coordinates(plane, [y, x], order=order)
        for plane, order in zip(state[1:], (1, 1, 0), strict=True)
    ]
    luma = plain.shift_along(state[0], y if down else x, int(not down), motion._POLYNOMIALS)
    assert_allclose(interior(moved), [luma, *others, abs(taken).sum(0)][: len(moved)], atol=1e-2)


def test_the_shifting_taps_follow_lanczos(random, size):
    (image,), (x,), y = random(1), random(1, 0, size[1] - 1), np.indices(size)[0]
    wanted = plain.resample(image, x, y, partial(plain.lanczos, lobes=4), 4)
    assert_allclose(plain.shift_along(image, x, 1, motion._POLYNOMIALS), wanted, atol=255 / 1000)


def test_gate_features_and_update(random, size):
    frame, predicted, change = (
        random(3, 90, 110),
        np.concatenate([random(3, 90, 110), random(2, 0, 1)]),
        random(1, -2, 2),
    )
    planes, groups = (to_planes(frame), to_planes(predicted)), empty(2, size, np.int32)
    denoiser._describe_rows(*planes, 3.0, 2.0, groups, 0, size[0])
    innovation, edge = frame - predicted[:3], (6 * abs(np.array(plain.gradient(predicted[0]))).sum(0)) ** 0.5
    smooth = 3 * abs(innovation[0] - plain.laplacian(innovation[0]) / 5)
    first = [3 * innovation[0], 3 * abs(innovation[0]) - 14, *(2 * innovation[1:])]
    assert_bytes(
        groups,
        [
            *first,
            4 * edge - 24,
            96 * predicted[3] ** 0.5 - 48,
            2.5 * smooth - 16,
            32 * predicted[4] ** 0.5 - 16,
        ],
    )

    state, noise_map = empty(4, size), empty(2, size)
    denoiser._update_rows(*planes, to_planes(change), 5.0, state, noise_map, 0, size[0])
    variance = predicted[3] + change[0] ** 2 + denoiser.DRIFT
    kalman_gain = variance / (variance + 1)
    merged = predicted[:3] + kalman_gain * innovation
    assert_allclose(interior(state), [*merged, kalman_gain], atol=1e-3)
    assert_allclose(interior(noise_map), [5 * kalman_gain**0.5, frame[0] - merged[0]], atol=1e-3)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30, 3e9])
def test_a_wild_flow_reads_nothing_outside(rng, random, size, wild):
    source, steps = random(1), to_planes(np.full((2, *size), wild, np.float32))
    level, phases, predicted = level_of(rng, source, 4), empty(16, size), empty(3, size)
    transfer._warp_rows(level.target, steps, (0,) * 4, phases, 0, size[0])
    level.refine("", steps, 2)
    moments = patch_moments(level.source, level.target, steps, flow.NO_AFFINE, np.zeros((1, 2), int))
    assert np.isfinite(moments).all()
    for down in (False, True):
        motion._shift_rows(to_planes(random(2)), steps, down, 1.0, predicted, 0, size[0])
        assert all(np.isfinite(interior(planes)).all() for planes in (phases, predicted))


def test_the_upscaler_undoes_blur_better_than_bicubic():
    degradation, truth = (
        Degradation(3, 1.6),
        cv2.GaussianBlur(np.random.default_rng(0).normal(0, 200, (90, 90)), (0, 0), 2),
    )
    low = degradation.sample(truth.astype(np.float32))
    high = plain.from_phases(plain.upscale(low[None], linear.upscaler_taps(degradation, 0.0)), 3)[0]
    assert np.std(high - truth) < 0.6 * np.std(
        cv2.resize(low, (90, 90), interpolation=cv2.INTER_CUBIC) - truth
    )


def test_weighted_chroma(random, size):
    changes, weight, own = random(8), random(1, 0, 1), random(8)
    chroma_transfer._add_rows(to_planes(changes), to_planes(weight), restored := to_planes(own), 0, size[0])
    assert_allclose(interior(restored), own + weight * changes, atol=1e-3)
