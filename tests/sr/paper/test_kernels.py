"""Every kernel of the two papers against its plain twin."""

import cv2
import numpy as np
import pytest

from tests.sr.paper import naive
from upsight_common.degradation import Degradation
from upsight_sink.sr.paper import lanes
from upsight_sink.sr.paper.compensation import compensate
from upsight_sink.sr.paper.fidelity import Fidelity
from upsight_sink.sr.paper.filtering import Grouping, Shrinkage, filter_groups
from upsight_sink.sr.paper.gaussian_process import Prior, predict
from upsight_sink.sr.paper.groups import GROUP, PATCH, ROTATED, find_groups, plan_search
from upsight_sink.sr.paper.pca import principal_components
from upsight_sink.sr.runtime.vectors import LANES
from upsight_sink.sr.runtime.workers import shared_workers


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def textured(*shape, seed=0):
    return (
        128
        + 150 * cv2.GaussianBlur(random(*shape, seed=seed), (0, 0), 1.5)
        + 4 * random(*shape, seed=seed + 9)
    )


def each_lane(matrices):
    return np.moveaxis(matrices, -1, 0).astype(float)


@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 1), (5, 7, 3), (8, 4, 13)])
def test_products(rows, inner, columns):
    left, right = random(rows, inner, LANES), random(inner, columns, LANES, seed=1)
    product, again = lanes.batch(rows, columns), lanes.batch(rows, columns)
    lanes.multiply(left, right, product)
    lanes.inner_products(left, right.swapaxes(0, 1).copy(), again)
    for result in (product, again):
        np.testing.assert_allclose(each_lane(result), each_lane(left) @ each_lane(right), atol=1e-5)


def test_solve():
    root, sides = each_lane(random(9, 14, LANES)), random(9, 3, LANES, seed=1)
    matrix = root @ root.swapaxes(1, 2)
    expected = np.linalg.solve(matrix, each_lane(sides))
    lanes.solve(np.moveaxis(matrix, 0, -1).astype(np.float32, order="C"), sides)
    np.testing.assert_allclose(each_lane(sides), expected, atol=1e-4)


def test_principal_components_of_full_deficient_and_empty_groups():
    patches = 50 * random(GROUP, PATCH**2, LANES)
    patches[..., 1] = 0
    patches[..., 2] = patches[0, :, 2]
    patches[..., 3] *= 0.7 ** np.arange(PATCH**2, dtype=np.float32)
    basis = lanes.batch(PATCH**2, PATCH**2)
    eigenvalues = principal_components(patches, basis, 0.01)[0].T
    for values, vectors, group in zip(eigenvalues, each_lane(basis), each_lane(patches), strict=True):
        scatter = group.T @ group
        tolerance = 1e-4 * np.trace(scatter) + 0.01
        np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(scatter), atol=tolerance)
        np.testing.assert_allclose(vectors.T * values @ vectors, scatter, atol=tolerance)


def test_few_steps_find_the_components_that_matter():
    patches = 50 * random(GROUP, PATCH**2, LANES) * 0.7 ** np.arange(PATCH**2, dtype=np.float32)[:, None]
    eigenvalues = np.sort(principal_components(patches, lanes.batch(12, PATCH**2), 0.01)[0].T)
    expected = np.linalg.svd(each_lane(patches), compute_uv=False)[:, 5::-1] ** 2
    np.testing.assert_allclose(eigenvalues[:, -6:], expected, rtol=1e-3)


def grouped(plane, top, left, grouping):
    patches, members = lanes.batch(GROUP, PATCH**2), np.empty((LANES, GROUP), np.int64)
    search = plan_search(plane.shape[1], *grouping[1:])
    find_groups(plane.ravel(), np.array([top * plane.shape[1] + left]), search, patches, members)
    return patches[..., 0], members[0]


@pytest.mark.parametrize("grouping", [Grouping(6, 12, 1.0, 0.02), Grouping(6, 3, None, 0.0)])
def test_groups(grouping):
    plane = textured(45, 50)
    patches, members = grouped(plane, 18, 21, grouping)
    expected, corners = zip(*naive.group(plane, 18, 21, grouping), strict=True)
    assert sorted(members) == sorted(at[0] * 50 + at[1] if at else ROTATED for at in corners)
    np.testing.assert_allclose(np.sort(patches, 0), np.sort(expected, 0), atol=1e-2)


def test_a_pattern_that_recurs_only_when_turned_finds_itself():
    y, x = np.mgrid[-20:21, -20:21]
    rings = (100 * np.cos(np.hypot(y, x) / 2)).astype(np.float32)
    own = rings[19:26, 17:24].ravel()

    def third_best(rotation_penalty):
        patches, _ = grouped(rings, 19, 17, Grouping(6, 8, rotation_penalty, 0.0))
        return np.sort(np.abs(patches - own).mean(1))[2]

    assert third_best(1.0) < 0.7 * third_best(None)


@pytest.mark.parametrize("with_prior", [False, True])
def test_m_step(with_prior):
    hidden = textured(14, 19)
    prior = Prior(textured(14, 19, seed=1), 5 * random(14, 19) ** 2) if with_prior else None
    grouping = Grouping(6, 4, 1.5 if with_prior else None, 0.05)
    shrinkage = Shrinkage(6.0, GROUP, 3.0, 0.1, 0.3)
    filtered = filter_groups(hidden, grouping, shrinkage, prior, shared_workers())
    expected = naive.m_step(hidden, grouping, shrinkage, prior)
    # Mirrored borders hold twin candidates, between which the two may choose differently.
    assert np.abs(filtered - expected).mean() < 0.05 * np.abs(hidden - expected).mean()


def test_gaussian_process():
    targets = textured(70, 61)
    inputs = cv2.GaussianBlur(targets, (0, 0), 1.5)
    queries = inputs + 3 * random(70, 61, seed=1)
    prior = np.array(predict(inputs, targets, queries, shared_workers()))
    expected = naive.regression(*(plane[21:51, 21:51] for plane in (inputs, targets, queries)))
    np.testing.assert_allclose(prior[:, 24:48, 24:48], expected[:, 3:-3, 3:-3], atol=0.02)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_compensation(scale):
    space, detail = random(14, 16), random(14 * scale, 16 * scale, seed=1)
    low, mask = space + 0.3 * random(14, 16, seed=2), np.ones((14, 16), np.float32)
    mask[5:9, 6:10] = 0
    rebuilt = compensate(low, space, detail, mask, 0.5, shared_workers())
    error = np.abs(rebuilt - naive.compensated(low, space, detail, mask, 0.5))
    # A patch that straddles a mirrored border has twin neighbours.
    assert error[2 * scale : -2 * scale, 2 * scale : -2 * scale].max() < 1e-4
    assert error.max() < 0.1


@pytest.mark.parametrize(
    "degradation",
    [Degradation(2, 0.0), Degradation(2, 1.67), Degradation(3, 1.6), Degradation(4, 6.0)],
    ids=str,
)
@pytest.mark.parametrize("shape", [(1, 1), (5, 7)])
def test_the_data_step_is_exact(degradation, shape):
    low, high = random(*shape), random(shape[0] * degradation.scale, shape[1] * degradation.scale, seed=1)
    units = np.eye(high.size, dtype=np.float32).reshape(-1, *high.shape)
    matrix = np.array([degradation.sample(unit).ravel() for unit in units], float).T
    sides = matrix.T @ low.ravel() + 0.01 * high.ravel()
    expected = np.linalg.solve(matrix.T @ matrix + 0.01 * np.eye(high.size), sides)
    np.testing.assert_allclose(
        Fidelity(degradation, shape).project(high, low, 0.01).ravel(), expected, atol=1e-3
    )
