"""The inputs of the scene network, against brute-force computations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from keras_pointkan.scenes import estimate_density, terrain
from keras_pointkan.scenes.density import POINTS_PER_VOXEL, estimate_voxel_size
from keras_pointkan.scenes.grid import group_cells
from keras_pointkan.scenes.neighborhoods import PLANE_ROWS, find_neighbors, fit_planes
from keras_pointkan.scenes.pyramid import build_inputs, count_elements, get_input_specs, pad_inputs
from tests.scenes.support import make_village


@pytest.mark.parametrize("scale", [1, 10**15], ids=["packed keys", "overflowing keys"])
def test_group_cells_equals_unique(rng, scale):
    cells = rng.integers(-3, 3, (3, 500)) * scale
    values = rng.random(500)
    groups = group_cells(cells)
    _, first, ids, counts = np.unique(cells, True, True, True, axis=1)
    np.testing.assert_array_equal(groups.ids, ids.ravel())
    np.testing.assert_array_equal(groups.first, first)
    np.testing.assert_array_equal(groups.counts, counts)
    members = [np.flatnonzero(groups.ids == index) for index in range(len(groups))]
    assert groups.find_argmin(values).tolist() == [m[values[m].argmin()] for m in members]
    np.testing.assert_allclose(groups.compute_mean(values), [values[m].mean() for m in members])
    for sampled, expected in zip(groups.sample_members(4).T, members, strict=True):
        assert set(sampled) <= set(expected)
        assert len(set(sampled)) == min(4, len(expected))


def test_find_neighbors_replaces_distant_neighbors_by_self(rng):
    positions = rng.uniform(0, 10, (3, 200))
    distances = cdist(positions.T, positions.T)
    expected = np.where(np.sort(distances) < 2, np.argsort(distances), np.arange(200)[:, None])
    np.testing.assert_array_equal(find_neighbors(positions, 6, 2).T, expected[:, :6])


def test_fit_planes_equals_least_squares(rng):
    positions = rng.uniform(0, 50, (3, 30)).astype(np.float32)
    neighbors = rng.integers(30, size=(12, 30))
    for index, plane in enumerate(fit_planes(positions, neighbors).T):
        x, y, z = positions[:, neighbors[:, index]] - positions[:, [index]]
        coefficients, squares, *_ = np.linalg.lstsq(np.c_[x, y, np.ones(12)], z)
        np.testing.assert_allclose(plane, [*coefficients, np.sqrt(squares[0] / 12)], atol=0.01)


@pytest.mark.parametrize("max_cells", [terrain.MAX_RASTER_CELLS, 60**2], ids=["whole", "halved"])
def test_terrain_surfaces_equal_brute_force_morphology(rng, monkeypatch, max_cells):
    monkeypatch.setattr(terrain, "MAX_RASTER_CELLS", max_cells)
    columns = np.unique(rng.integers(-50, 50, (2, 700)), axis=1)
    heights = rng.random(columns.shape[1])
    distances = cdist(columns.T, columns.T, "chebyshev")

    def erode(values, radius):
        return np.where(distances <= radius, values, np.inf).min(axis=1)

    def dilate(values, radius):
        return np.where(distances <= radius, values, -np.inf).max(axis=1)

    expected = [dilate(erode(heights, radius), radius) for radius in terrain.OPENING_RADII]
    expected += [erode(dilate(heights, 2), 2), erode(heights, terrain.EROSION_RADIUS)]
    actual = terrain.estimate_terrain(columns, np.float32([*(2 * columns), heights]))
    np.testing.assert_allclose(actual[PLANE_ROWS:], expected, atol=1e-6)


def test_inputs_match_their_specs_and_voxelize_in_absolute_coordinates():
    scene = make_village()
    inputs = build_inputs(scene.xyz, scene.returns, 0.7, 3, 5)
    specs = get_input_specs(3, 5)
    counts = count_elements(inputs, specs)
    assert {name: (x.shape, x.dtype.name) for name, x in inputs.items()} == {
        name: ((counts[spec.axis], *spec.trailing_shape), spec.dtype)
        for name, spec in specs.items()
    }
    _, expected = np.unique(np.floor(scene.xyz / 0.7), return_inverse=True, axis=0)
    np.testing.assert_array_equal(inputs["parents_0"], expected.ravel())
    for level in 1, 2:
        parents = inputs[f"parents_{level}"][inputs[f"children_{level}"]]
        assert (parents == np.arange(len(parents))[:, None]).all()
    padded = pad_inputs(inputs, specs, [count + 9 for count in counts])
    for name, array in inputs.items():
        np.testing.assert_array_equal(padded[name], np.concatenate([array, array[:9]]))


@pytest.mark.parametrize("is_regular", [False, True], ids=["random", "regular grid"])
def test_features_do_not_depend_on_distant_points(is_regular):
    xyz = make_village(side=130, density=1).xyz
    if is_regular:
        xyz = np.mgrid[:130, :130, :1].reshape(3, -1).T + 0.5
    x = xyz[:, 0] - xyz[:, 0].min()
    is_kept = x < 90
    outlier = xyz[:1] + 3e5

    def get_features(points, rows):
        inputs = build_inputs(points, None, 1, 2, 6)
        voxels = inputs["parents_0"][rows]
        parents = inputs["parents_1"][voxels]
        tables = inputs["point_features"], inputs["features_0"], inputs["features_1"]
        return np.hstack([tables[0][rows], tables[1][voxels], tables[2][parents]])

    expected = get_features(xyz, np.flatnonzero(x < 50))
    actual = get_features(np.vstack([xyz[is_kept], outlier]), np.flatnonzero(x[is_kept] < 50))
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[1, 2, 3]] * 50, [[0, 0, z] for z in range(50)]])
def test_degenerate_scenes_give_finite_inputs(xyz):
    inputs = build_inputs(np.array(xyz, float), None, 1, 4, 10)
    assert all(np.isfinite(array).all() for array in inputs.values())
    assert 0 < estimate_density(np.array(xyz, float)) < np.inf


def test_unknown_returns_equal_single_returns():
    xyz = make_village(side=20).xyz
    absent, zeros, ones = (
        build_inputs(xyz, returns, 1, 1, 4)["point_features"]
        for returns in (None, np.zeros((len(xyz), 2), np.uint8), np.ones((len(xyz), 2), np.uint8))
    )
    np.testing.assert_array_equal(absent, zeros)
    np.testing.assert_array_equal(absent, ones)


@pytest.mark.parametrize("density", [0.1, 5, 2000])
def test_density_ignores_gaps_and_voxel_size_follows_it(rng, density):
    side = np.sqrt(20_000 / density)
    xyz = rng.uniform(0, side, (40_000, 3)) * (1, 1, 0)
    xyz[::2, :2] += 100 * side
    assert estimate_density(xyz) == pytest.approx(density, rel=0.1)
    assert estimate_voxel_size([xyz]) ** 2 * density == pytest.approx(POINTS_PER_VOXEL, rel=0.15)
