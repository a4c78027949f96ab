"""The augmentation layers."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, layers

LAYERS = [
    (layers.RandomScale, {"stretch": 0.3}),
    (layers.RandomFlip, {"axis": "x"}),
    (layers.RandomRotation, {"mode": "axes"}),
    (layers.RandomJitter, {"sigma": 0.1}),
    (layers.RandomSubsample, {"count": 5}),
    (layers.RandomPointDropout, {"rate": 1, "min_points": 4}),
    (layers.RandomCrop, {"rate": 1}),
    (layers.RandomOutlierExposure, {"rate": 0.5}),
    (layers.RandomOcclusion, {"rate": 1}),
    (layers.RandomScanLines, {"rate": 1}),
    (layers.RandomBackground, {"rate": 1}),
    (layers.RandomClutter, {"rate": 1}),
    (layers.RandomTilt, {"max_degrees": 20}),
]


def augment(layer, points, step=0, **entries):
    batch = {"points": np.float32(points), "step": np.int32(step), **entries}
    return keras.tree.map_structure(keras.ops.convert_to_numpy, layer(batch, training=True))


@pytest.mark.parametrize(("layer_class", "arguments"), LAYERS)
def test_result_depends_only_on_seed_and_step(layer_class, arguments, rng):
    points = rng.normal(size=(16, 60, 3)).astype("float32")
    layer = layer_class(**arguments, seed=1)
    restored = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))

    def compute_points(layer, step):
        return augment(layer, points, step, targets=np.zeros(16, "int32"))["points"]

    expected = compute_points(layer, 7)
    assert not np.array_equal(compute_points(layer, 8), expected)
    assert not np.array_equal(compute_points(layer_class(**arguments, seed=2), 7), expected)
    assert_array_equal(compute_points(layer, 7), expected)
    assert_array_equal(compute_points(restored, 7), expected)
    assert_array_equal(layer(points), points)


def test_pipeline_keeps_normals_perpendicular_and_other_channels_unchanged(rng):
    triangles = rng.normal(size=(20, 3, 3))
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    points = np.concatenate([triangles, normals[:, None].repeat(3, 1), rng.random((20, 3, 2))], -1)
    pipeline = keras.layers.Pipeline(
        [
            layers.RandomScale(0.4, normals=True),
            layers.RandomFlip(normals=True),
            layers.RandomRotation(normals=True),
        ]
    )
    augmented = augment(pipeline, points)["points"]
    edges = augmented[:, 1:, :3] - augmented[:, :1, :3]
    assert_allclose(edges @ augmented[:, 0, 3:6, None], 0, atol=1e-5)
    assert_allclose(np.linalg.norm(augmented[..., 3:6], axis=-1), 1, atol=1e-5)
    assert_array_equal(augmented[..., 6:], np.float32(points[..., 6:]))
    assert (np.sign(augmented[..., 1]) == np.sign(triangles[..., 1])).all()  # +y stays up
    assert not np.allclose(augmented[..., 0], triangles[..., 0])


def test_rotation_modes_give_their_rotations():
    def sample_rotations(mode):
        return augment(layers.RandomRotation(mode, seed=0), np.tile(np.eye(3), (100, 1, 1)))[
            "points"
        ]

    angles = Rotation.from_matrix(sample_rotations("quarter")).as_rotvec(degrees=True)
    assert_allclose(angles[:, [0, 2]], 0, atol=1e-3)
    assert set(np.round(angles[:, 1]) % 360) == {0, 90, 180, 270}
    tilted = sample_rotations("axes")
    assert_allclose(np.linalg.det(tilted), 1, atol=1e-5)
    assert len(np.unique(np.round(tilted[:, :, 1]) + 0, axis=0)) == 6


def test_layer_in_own_model_draws_anew_in_each_training_call(rng):
    points = rng.normal(size=(4, 400, 3)).astype("float32")
    model = keras.Sequential([keras.Input((None, 3)), layers.RandomJitter(0.02, seed=0)])
    first, second = (np.asarray(model(points, training=True)) for _ in range(2))
    radii = np.linalg.norm(points - points.mean(1, keepdims=True), axis=-1).max(1)
    assert ((first - points) / radii[:, None, None]).std() == pytest.approx(0.02, rel=0.1)
    assert not np.array_equal(first, second)
    assert_array_equal(model(points), points)


@pytest.mark.parametrize(
    ("layer", "min_count", "intact_fraction"),
    [
        (layers.RandomSubsample(100, seed=0), 100, 0),
        (layers.RandomPointDropout(0.25, seed=0), 96, 0.75),
        (layers.RandomCrop(0.25, seed=0), 200, 0.75),
    ],
)
def test_point_removal_keeps_targets_with_their_points(layer, min_count, intact_fraction, rng):
    points = rng.normal(size=(200, 400, 3)).astype("float32")
    batch = augment(layer, points, targets=np.tile(np.arange(400), (200, 1)))
    assert_array_equal(batch["points"], points[np.arange(200)[:, None], batch["targets"]])
    distinct_counts = np.array([len(set(row)) for row in batch["targets"]])
    assert min_count <= distinct_counts.min() < 1.3 * min_count
    assert (distinct_counts == 400).mean() == pytest.approx(intact_fraction, abs=0.1)


def test_crop_removes_one_side_of_plane(rng):
    points = rng.normal(size=(5, 60, 3))
    indices = np.tile(np.arange(60), (5, 1))
    kept = augment(layers.RandomCrop(1, seed=0), points, targets=indices)["targets"]
    for cloud, kept_indices in zip(points, kept, strict=True):
        signs = np.where(np.isin(np.arange(60), kept_indices), -1, 1)[:, None]
        constraints = signs * np.c_[cloud, np.ones(60)]
        assert linprog(np.zeros(4), constraints, -np.ones(60), bounds=(None, None)).success


def test_outlier_exposure_changes_only_relabelled_clouds():
    points = np.zeros((400, 2, 6))
    points[..., [1, 4]] = 1  # the position and the normal both point along +y
    layer = layers.RandomOutlierExposure(0.3, normals=True, seed=0)
    batch = augment(layer, points, targets=np.zeros(400, "int32"))
    is_relabelled = batch["targets"] == -1
    assert_array_equal(batch["points"][:, 0, 4] <= np.cos(np.pi / 4), is_relabelled)
    assert_array_equal(batch["points"][~is_relabelled], points[~is_relabelled])
    assert is_relabelled.mean() == pytest.approx(0.3, abs=0.06)
    is_synthetic = (batch["points"][:, 0] != batch["points"][:, 1]).any(axis=-1)
    assert np.isfinite(batch["points"]).all()
    assert 0.01 < is_synthetic.mean() < 0.3 * 0.15


def test_occlusion_keeps_one_side_of_sphere(rng):
    points = rng.normal(size=(6, 1000, 3))
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    for cloud in augment(layers.RandomOcclusion(1, max_views=1, seed=0), points)["points"]:
        visible = np.unique(cloud, axis=0)
        direction = visible.mean(axis=0) / np.linalg.norm(visible.mean(axis=0))
        assert 400 < len(visible) < 620
        assert np.mean(visible @ direction > -0.3) > 0.9  # a cell of the depth buffer may be empty
        assert direction[1] > -0.1  # the sensor is not below the horizon


def test_background_is_plane_with_its_normals_and_no_part_labels(rng):
    points = rng.normal(size=(12, 200, 6))
    layer = layers.RandomBackground(1, normals=True, seed=0)
    batch = augment(layer, points, targets=np.zeros((12, 200), "int32"))
    for cloud, original, targets in zip(batch["points"], points, batch["targets"], strict=True):
        is_added = targets == -2
        assert 0.09 < is_added.mean() < 0.51
        assert_array_equal(cloud[~is_added], np.float32(original[~is_added]))
        normal = cloud[-1, 3:]
        assert_allclose(cloud[is_added, :3] @ normal, (original[:, :3] @ normal).min(), atol=1e-5)
    assert set(batch["points"][:, -1, 4]) == {0, 1}  # walls and floors


def test_invalid_arguments_are_named():
    with pytest.raises(PointKANError, match=r"`rate`.*Received: 2"):
        layers.RandomCrop(2)
    with pytest.raises(PointKANError, match="Did you mean 'yaw'"):
        layers.RandomRotation("yaws")
