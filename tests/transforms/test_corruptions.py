"""The corruptions of the robustness evaluation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from keras_pointkan import data
from keras_pointkan.transforms import CloudBatch
from keras_pointkan.transforms.corruptions import (
    add_scan_lines,
    iter_corruptions,
    randomize_up_axis,
)
from keras_pointkan.transforms.geometry import compute_radii


def test_corruptions_are_deterministic_and_match_their_levels():
    dataset = data.load("shapes", "test", points=512).take(np.arange(4))
    corrupted, repeated = (
        {(kind, level): batch.points for kind, level, batch in iter_corruptions(dataset, False)}
        for _ in range(2)
    )
    assert all(np.array_equal(corrupted[key], repeated[key]) for key in corrupted)
    point_counts = {key: points.shape[1] for key, points in corrupted.items()}
    assert point_counts["points", 128] == 128
    assert point_counts["missing", "half"] == 256
    assert point_counts["outliers", 0.1] == 563
    assert ("points", 768) not in point_counts
    noise = (corrupted["noise", 0.02] - dataset.points) / compute_radii(dataset.points)
    assert noise.std() == pytest.approx(0.02, rel=0.05)
    for rotated, points in zip(corrupted["rotation", "any"], dataset.points, strict=True):
        assert Rotation.align_vectors(rotated, points)[1] < 0.1  # a reflection would not align
    assert_allclose(corrupted["rotation", "yaw"][..., 1], dataset.points[..., 1], atol=1e-6)


@pytest.mark.parametrize("is_dataset", [False, True])
def test_transforms_return_input_type_and_do_not_modify_input(is_dataset, rng):
    points = rng.normal(size=(8, 20, 3)).astype("float32")
    arrays = {"points": points.copy(), "labels": np.zeros(8, "int32")}
    batch = data.ArrayDataset(**arrays, class_names=("a",)) if is_dataset else CloudBatch(**arrays)
    results = [
        batch.take(np.arange(2)),
        randomize_up_axis(batch, False),
        *(corrupted for _, _, corrupted in iter_corruptions(batch, False)),
    ]
    assert {type(result) for result in results} == {type(batch)}
    assert_array_equal(batch.points, points)
    assert not batch.labels.any()


def test_scan_corruptions_have_their_geometry():
    dataset = data.load("shapes", "test", points=512).take(np.arange(4))
    corrupted = {(kind, level): x.points for kind, level, x in iter_corruptions(dataset, False)}
    for index, points in enumerate(dataset.points):
        rotation = Rotation.align_vectors(corrupted["tilt", 20][index], points)[0]
        assert np.degrees(rotation.magnitude()) == pytest.approx(20, abs=0.01)
        assert rotation.as_rotvec()[1] == pytest.approx(0, abs=1e-4)
        one, three = (set(map(bytes, corrupted["views", n][index])) for n in (1, 3))
        assert one < three <= set(map(bytes, points))
        assert_array_equal(corrupted["scan", "floor"][index, 512:, 1], points[:, 1].min())
        clutter = corrupted["scan", "clutter"][index, 512:]
        assert clutter[:, 1].min() == pytest.approx(points[:, 1].min(), abs=1e-5)


def test_scan_lines_put_vertical_pole_on_evenly_spaced_beams(rng):
    pole = np.zeros((3, 2000, 3), "float32")
    pole[..., 1] = rng.random((3, 2000))
    for cloud in add_scan_lines(CloudBatch(pole, np.zeros(3)), rng).points:
        gaps = np.diff(np.unique(cloud[:, 1]))
        assert 1 <= len(gaps) <= 41
        assert_allclose(gaps / gaps.min(), (gaps / gaps.min()).round(), atol=1e-2)


def test_scan_lines_keep_mostly_the_near_side_of_a_sphere(rng):
    sphere = rng.normal(size=(8, 2000, 3)).astype("float32")
    sphere /= np.linalg.norm(sphere, axis=-1, keepdims=True)
    scanned = add_scan_lines(CloudBatch(sphere, np.zeros(8)), rng).points
    # The centroid of a hemisphere is half a radius from the centre.
    assert np.median(np.linalg.norm(scanned.mean(axis=1), axis=-1)) > 0.45
