"""The snapshots' kernels against plain twins, each within a region."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.sr.neural import plain
from tests.sr.neural.regions import pixels_of, scattered
from upsight_sink.sr.neural.planes import Scratch, interior, signed_bytes, to_planes
from upsight_sink.sr.neural.snapshot import fusion, memory
from upsight_sink.sr.neural.snapshot.comparison import Placed, compare
from upsight_sink.sr.neural.snapshot.layer import Layer, mix
from upsight_sink.sr.neural.snapshot.likeness import Likeness
from upsight_sink.sr.runtime.vectors import LANES
from upsight_sink.sr.runtime.workers import Workers

WORKERS = Workers(3)
LIKENESSES = Likeness(1.02, 3.0, 0.02, 1, 0), Likeness(0.97, 9.0, 0.05, 1, 0)


@pytest.fixture(params=[(1, 1), (3, 32), (50, 41)], ids=str)
def size(request):
    return request.param


@pytest.fixture
def random(size):
    rng = np.random.default_rng(0)
    return lambda count, lowest, highest: rng.uniform(lowest, highest, (count, *size)).astype(np.float32)


@pytest.fixture
def scene(random, size):
    frame, cleaned, region = random(1, 100, 110), random(1, 100, 110), scattered(size)
    summaries = [
        np.concatenate([random(2, 87, 119), random(1, 0, 900), random(2, 0, 1) ** 8]) for _ in range(2)
    ]
    layers = [(random(9, 0, 255), each[:1], random(18, -50, 50), random(2, -5, 5)) for each in summaries]
    placed = [
        Placed(Layer(*map(to_planes, layer)), to_planes(summary))
        for layer, summary in zip(layers, summaries, strict=True)
    ]
    found = compare(to_planes(frame), to_planes(cleaned), placed, LIKENESSES, region, Scratch(), WORKERS)
    gains = [each.gain for each in LIKENESSES]
    newest, older = (
        plain.box(abs(frame[0] - g * s[0]), 1) / 9 for g, s in zip(gains, summaries, strict=True)
    )
    share = np.clip((newest - 1.5 * older) / 2 - 0.5, 0, 1)

    def chosen(first, second, gains=gains):
        return (1 - share) * gains[0] * first + share * gains[1] * second

    baseline, degraded, _, detail, roughness = chosen(*summaries)
    change, miss, textures = frame[0] - baseline, cleaned[0] - degraded, [each[2] for each in summaries]
    measured = chosen(*(t * k.ratio + k.floor for t, k in zip(textures, LIKENESSES, strict=True)), (1, 1))
    slack = 0.01 * chosen(*textures, (1, 1)) + 12
    light, smooth = plain.box(change, 3) / 49, plain.box(miss, 3) / 49
    pointwise = np.minimum(np.minimum(change**2, (change - light) ** 2) / (measured + slack), 32)
    mismatch = plain.separable(pointwise, *[np.array([1, 4, 6, 4, 1]) / 16] * 2)
    tolerance = (2.5 * measured + 0.8 * slack) / (measured + slack)
    unlike = plain.box(np.clip(abs(frame[0] - gains[0] * summaries[0][0]) - 8, 0, 1), 3) / 49
    return SimpleNamespace(**locals())


def test_features(scene):
    change, miss, edge = scene.change, scene.miss, 2 * abs(np.array(plain.gradient(scene.frame[0]))).sum(0)
    features = [
        *((change, 20), (miss, 20), (change - scene.light, 20), (scene.light, 24)),
        *(
            (plain.laplacian(change), 12),
            (plain.laplacian(miss), 12),
            (miss - change, 20),
            (scene.mismatch, 40),
        ),
        *((scene.detail, 20), (scene.roughness, 64), (edge, 8), (scene.smooth, 24)),
    ]
    wanted = plain.signed_bytes([np.sqrt(abs(values)) * gain - 32 for values, gain in features])
    inside = pixels_of(scene.region)
    assert_allclose(signed_bytes(scene.found.groups)[:, inside], wanted[:, inside], atol=1)


def test_fusion(scene, random, size):
    found, inside, weights = scene.found, pixels_of(scene.region), random(4, -0.5, 1.5)
    own, use, near = (
        random(9, 0, 255),
        to_planes(before := random(3, 0, 1) ** 4 * inside),
        scene.region.distances,
    )
    counts = np.zeros(near.shape, bool)
    fusion._limit_rows(
        to_planes(weights), found.differences, found.light, found.mismatch, use, counts, near, 0, size[0]
    )
    unlike = np.max(
        [plain.shifted(scene.unlike, *step) for step in ((0, 0), (0, 8), (0, -8), (8, 0), (-8, 0))], 0
    )
    covered = np.maximum(np.interp(unlike, (0.55, 0.75), (0, 1)), before[2])
    ceiling = np.clip(
        2
        - scene.mismatch / (scene.tolerance + 2.5 * np.maximum(covered, np.minimum(scene.roughness * 20, 1))),
        0,
        1,
    )
    weight = weights[0].clip(0, ceiling) * inside
    assert_allclose(interior(use), np.array([weight, scene.share, covered]) * inside, atol=1e-3)
    left = np.pad((1 - weight) ** 2 * inside, ((0, 0), (0, -size[1] % LANES))).reshape(*near.shape, LANES)
    assert (counts == (left.mean(2) > 0.2**2))[:, : size[1] // LANES].all()

    fusion.weighted_layers(found, to_planes(weights), use, restored := to_planes(own), scene.region)(
        0, size[0]
    )
    offered = scene.chosen(*(layer[0] for layer in scene.layers)) + weights[3] * scene.smooth
    for factor, term in zip(weights[1:3], (scene.change, scene.miss), strict=True):
        across, down = plain.gradient(term)
        offered += factor * np.array(
            [term + (y - 1) / 3 * down + (x - 1) / 3 * across for y, x in np.ndindex(3, 3)]
        )
    assert_allclose(interior(restored), own + weight * (offered - own), atol=0.05)

    frame, own = random(3, -5, 5), random(18, -50, 50)
    fusion.fuse_chroma(
        found, to_planes(frame), use, scene.region, restored := to_planes(own), Scratch(), WORKERS
    )
    changes = frame[1:] - scene.chosen(*(layer[3] for layer in scene.layers))
    change = abs(changes).sum(0)
    offered = scene.chosen(*(layer[2] for layer in scene.layers)) + (changes * change / 14).repeat(9, 0)
    assert_allclose(
        interior(restored), own + weight * np.interp(change, (6, 14), (1, 0)) * (offered - own), atol=0.05
    )


def test_mixing_and_comparing_layers(random, size):
    first, second, share = random(4, 0, 255), random(4, 0, 255), random(1, 0, 1)
    memory._squared_difference(
        mixed := to_planes(first), to_planes(second), out := Scratch().planes("", 1, size)
    )
    assert_allclose(interior(out)[0], np.square(first - second).mean(0), rtol=1e-4)
    mix(mixed, to_planes(second), to_planes(share))
    assert_allclose(interior(mixed), first + share * (second - first), atol=1e-3)
