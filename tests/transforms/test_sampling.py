"""Sampling, outlier removal, and conversion of a sample to channels and labels."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from keras_pointkan.io.point_cloud import NORMALS, XYZ
from keras_pointkan.transforms.channels import build_model_input, encode_labels
from keras_pointkan.transforms.sampling import sample_points
from tests.support import CHAIR


def sample_sphere(count, rng):
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def preprocess_points(points):
    return build_model_input(sample_points(io.read(points), 1024), XYZ, True)


@pytest.mark.parametrize("count", [300, 1024, 1500, 60_000])
def test_sampling_is_invariant_to_units_offset_and_order(count, rng):
    points = sample_sphere(count, rng) * (1, 2, 3)
    transformed = rng.permutation(points) * 0.3048 + (665_187, 5_648_349, 241)
    expected = preprocess_points(points)
    assert_allclose(preprocess_points(transformed), expected, atol=1e-6)
    assert_allclose(preprocess_points(points * 1e-30), expected, atol=1e-6)


def test_mesh_is_sampled_by_area_with_face_normals():
    box = trimesh.creation.box((1, 2, 4))
    for _ in range(4):  # concentrate the vertices on one side
        box = box.subdivide(np.flatnonzero(box.face_normals[:, 2] > 0.5))
    sample = sample_points(io.PointCloud(box.vertices, faces=box.faces), 2800)
    is_on_side = np.isclose(np.abs(sample.xyz), (0.5, 1, 2))
    assert_allclose(is_on_side.sum(axis=0), (1600, 800, 400), atol=30)
    normals = np.stack([sample.columns[name] for name in NORMALS], axis=1)
    assert_allclose(normals, is_on_side * np.sign(sample.xyz), atol=1e-9)
    deviations = sample.xyz[is_on_side[:, 0]].std(axis=0)[1:]
    assert_allclose(deviations, np.array([2, 4]) / 12**0.5, rtol=0.05)


@pytest.mark.parametrize(
    "make_outliers",
    [
        pytest.param(lambda rng: 5 * sample_sphere(10, rng), id="isolated"),
        pytest.param(lambda rng: rng.normal(4, 0.01, (10, 3)), id="cluster"),
        pytest.param(lambda rng: np.full((10, 3), 1e30), id="huge"),
        pytest.param(lambda rng: np.full((500, 3), 9.0), id="no-return sentinel"),
    ],
)
def test_sampling_removes_outliers(make_outliers, rng):
    actual = preprocess_points(np.vstack([make_outliers(rng), CHAIR]))
    assert_array_equal(actual, preprocess_points(CHAIR))


@pytest.mark.parametrize("sentinel", [0.0, 9.0])
def test_sampling_keeps_valid_pixels_of_mostly_invalid_frame(sentinel, rng):
    frame = np.full((640 * 480, 3), sentinel)
    valid = sample_sphere(1000, rng) + np.array([0, 0, 3])
    frame[rng.choice(len(frame), 1000, replace=False)] = valid
    assert sample_points(io.read(frame), 1024).distinct_count == 1000
    assert_array_equal(preprocess_points(frame), preprocess_points(valid))


def test_sampling_removes_outliers_from_dense_cloud(rng):
    points = np.vstack([sample_sphere(100_000, rng), rng.uniform(-9, 9, (1000, 3))])
    sample = sample_points(io.read(points), 1024)
    assert np.linalg.norm(sample.xyz, axis=1).max() < 1.3
    assert sample.outlier_fraction == pytest.approx(0.01, abs=0.003)


def test_sampling_keeps_second_large_component(rng):
    points = np.vstack([sample_sphere(1800, rng), sample_sphere(200, rng) / 3 + 5])
    sample = sample_points(io.read(points), 1024)
    assert (sample.xyz[:, 0] > 3).mean() == pytest.approx(0.1, abs=0.02)


def test_sampling_caps_density(rng):
    dense = sample_sphere(400_000, rng)
    points = np.vstack([sample_sphere(20_000, rng), dense[dense[:, 0] > 0.9]])
    sample = sample_points(io.read(points), 1024)
    # This cap of the sphere has over half of the points, and 5% of the area.
    assert (sample.xyz[:, 0] > 0.9).mean() < 0.25


def test_sampling_keeps_columns_aligned_with_points(rng):
    points = sample_sphere(5000, rng)
    sample = sample_points(io.read(np.c_[points, points[:, 1] > 0]), 512)
    names, codes = encode_labels(sample)
    assert names == ["0", "1"]
    assert_array_equal(codes, sample.xyz[:, 1] > 0)
    assert_array_equal(build_model_input(sample, [*XYZ, "extra0"], True)[:, 3], codes)
    with pytest.raises(ValueError, match=r'channels intensity.*`columns="x,y,z,intensity"`'):
        build_model_input(sample, [*XYZ, "intensity"], True)
