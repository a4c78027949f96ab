"""ModelNet's meshes and resampled text, in their public layouts."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

from keras_pointkan import PointKANError, data


def write_meshes(root, class_names):
    cone = trimesh.creation.cone(1, 5).export(file_type="off").replace("OFF\n", "OFF")
    for name in class_names:
        for split in ("train", "test"):
            for directory in (root, f"__MACOSX/{root}"):
                Path("d", directory, name, split).mkdir(parents=True)
            Path("d", root, name, split, f"{name}_0001.off").write_text(cone)
            Path("d/__MACOSX", root, name, split, f"._{name}_0001.off").write_text("metadata")


@pytest.mark.parametrize(
    ("name", "labels"),
    [("modelnet40", [2, 23]), ("modelnet40-meshes", [2, 23]), ("modelnet10", [1, 6])],
)
def test_meshes_and_normals_are_rotated_to_y_up(name, labels):
    write_meshes("ModelNet", ["night_stand", "bed"])
    dataset = data.load(name, "test", "d", points=500, normals=True)
    assert dataset.labels.tolist() == labels
    xyz, normals = np.split(dataset.points[0], 2, axis=1)
    is_base = np.isclose(xyz[:, 1], xyz[:, 1].min(), atol=1e-6)
    assert is_base.mean() == pytest.approx(1 / (1 + 26**0.5), abs=0.02)
    assert_allclose(normals[is_base], np.tile((0, -1, 0), (is_base.sum(), 1)), atol=1e-6)
    assert ((xyz * normals).sum(axis=1) > 0).all()


def test_modelnet10_rejects_modelnet40_classes():
    write_meshes("ModelNet40", ["bed", "car"])
    with pytest.raises(PointKANError, match="'car', which is not in ModelNet10"):
        data.load("modelnet10", "test", "d")


@pytest.mark.parametrize("root", ["d", "d/modelnet40_normal_resampled"])
def test_resampled_text_uses_first_rows(root, rng):
    rows = rng.normal(size=(50, 6))
    Path(root, "night_stand").mkdir(parents=True)
    np.savetxt(Path(root, "night_stand/night_stand_0001.txt"), rows, delimiter=",")
    centred = rows[:20, :3] - rows[:20, :3].mean(axis=0)
    expected = np.c_[centred / abs(centred).max(), rows[:20, 3:]]
    for class_count, label in ((40, 23), (10, 6)):
        Path(root, f"modelnet{class_count}_train.txt").write_text("night_stand_0001\n")
        dataset = data.load(f"modelnet{class_count}", "train", "d", points=20, normals=True)
        assert dataset.labels.tolist() == [label]
        assert_allclose(dataset.points[0], expected, atol=1e-6)
