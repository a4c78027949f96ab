"""ShapeNet part in its three public layouts."""

import json

import h5py
import numpy as np
import pytest

from keras_pointkan import PointKANError, data

# The category index and first part index of Bag and of Mug, by synset.
CATEGORIES = {"02773838": (1, 4), "03797390": (11, 36)}


def generate_shapes(split):
    """Yield a synset, name, points and zero-based parts. Part 0 is the upper half."""
    rng = np.random.default_rng(len(split))
    for index in range({"train": 12, "val": 4, "test": 6}[split]):
        points = rng.uniform(-1, 1, (40, 3)).round(3)
        parts = (points[:, 1] < 0).astype(int)
        yield list(CATEGORIES)[index % 2], f"{split}{index // 2}", points, parts


def write_shapenet(directory, layout):
    (list_directory := directory / "train_test_split").mkdir(parents=True)
    for split in ("train", "val", "test"):
        shapes = list(generate_shapes(split))
        entries = [f"shape_data/{synset}/{name}" for synset, name, _, _ in shapes]
        (list_directory / f"shuffled_{split}_file_list.json").write_text(json.dumps(entries))
        if layout == "hdf5":
            synsets, _, points, parts = zip(*shapes, strict=True)
            labels, offsets = np.array([CATEGORIES[synset] for synset in synsets]).T
            with h5py.File(directory / f"ply_data_{split}0.h5", "w") as file:
                file.update(data=points, label=labels[:, None], pid=parts + offsets[:, None])
            continue
        for synset, name, xyz, parts in shapes:
            files = {f"points/{name}.pts": xyz, f"points_label/{name}.seg": parts + 1}
            if layout == "v0_normal":
                files = {f"{name}.txt": np.column_stack([xyz, -xyz, parts + CATEGORIES[synset][1]])}
            for path, rows in files.items():
                (directory / synset / path).parent.mkdir(parents=True, exist_ok=True)
                np.savetxt(directory / synset / path, rows, "%g")
    return directory


@pytest.mark.parametrize("layout", ["hdf5", "v0", "v0_normal"])
def test_layouts_give_equal_labelled_points(layout, tmp_path):
    write_shapenet(tmp_path / "downloads" / "release", layout)
    dataset = data.load("shapenet-part", "train", tmp_path / "downloads", points=40)
    assert [dataset.class_names[label] for label in dataset.labels] == ["Bag", "Mug"] * 8
    shapes = [*generate_shapes("train"), *generate_shapes("val")]
    for index, (synset, _, xyz, parts) in enumerate(shapes):
        actual = np.column_stack([dataset.points[index], dataset.parts[index]])
        expected = np.column_stack([xyz.astype("float32"), parts + CATEGORIES[synset][1]])
        assert sorted(actual.tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "rows of 1"), ("1\n2\n", "2 labels for 40"), ("3\n" * 40, "parts 4 to 5")],
    ids=["empty", "short", "out of range"],
)
def test_load_reports_invalid_label_file(content, message, tmp_path):
    directory = write_shapenet(tmp_path / "v0", "v0")
    (directory / "02773838/points_label/test1.seg").write_text(content)
    with pytest.raises(PointKANError, match=rf"test1\.seg.*{message}"):
        data.load("shapenet-part", "test", directory)


def test_select_category_renumbers_parts(tmp_path):
    dataset = data.load("shapenet-part", "test", write_shapenet(tmp_path / "d", "hdf5"))
    mugs = dataset.select_category("MUG")
    assert (len(mugs), mugs.class_names, mugs.part_names) == (3, ("Mug",), (("handle", "body"),))
    np.testing.assert_array_equal(mugs.parts, mugs.points[..., 1] < 0)
    with pytest.raises(PointKANError, match="Did you mean 'mug'"):
        dataset.select_category("mugs")


def test_modelnet_rejects_part_labels(tmp_path):
    with pytest.raises(PointKANError, match='`dataset="shapenet-part"`'):
        data.load("modelnet40", "test", write_shapenet(tmp_path / "d", "hdf5"))
