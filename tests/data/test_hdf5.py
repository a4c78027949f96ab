"""ModelNet40 in the HDF5 layout."""

import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError, data
from keras_pointkan.data import storage
from tests.support import CLASSES


@pytest.fixture
def writable_copy(modelnet, tmp_path):
    return shutil.copytree(modelnet, tmp_path / "data" / "copy")


def load_train(directory, **options):
    return data.load("modelnet40", "train", directory, **options)


def test_load_reads_first_points_of_every_shard(modelnet):
    dataset = load_train(modelnet, points=10, normals=True)
    assert (dataset.points.shape, dataset.class_names) == ((33, 10, 6), CLASSES)
    with h5py.File(modelnet / "ply_data_train1.h5") as file:
        assert_array_equal(dataset.points[20:, :, :3], file["data"][:, :10])
        assert_array_equal(dataset.points[20:, :, 3:], file["normal"][:, :10])
        assert_array_equal(dataset.labels[20:], file["label"][:, 0])


def test_load_accepts_windows_or_missing_list_files(modelnet, writable_copy):
    expected = load_train(modelnet).compute_fingerprint()
    names = "\ufeff" + " \r\n\r\n".join(CLASSES)
    (writable_copy / "shape_names.txt").write_text(names, encoding="utf-8")
    shards = "C:\\data\\ply_data_train0.h5\r\n\r\nply_data_train1.h5"
    (writable_copy / "train_files.txt").write_text(shards)
    assert load_train(writable_copy.parent).compute_fingerprint() == expected
    assert load_train(writable_copy).class_names == CLASSES
    for listing in writable_copy.glob("*.txt"):
        listing.unlink()
    dataset = load_train(writable_copy)
    assert (dataset.compute_fingerprint(), dataset.class_names[0]) == (expected, "airplane")


def test_load_rejects_directory_with_two_copies(writable_copy):
    shutil.copytree(writable_copy, writable_copy.with_name("other"))
    with pytest.raises(PointKANError, match="several datasets"):
        load_train(writable_copy.parent)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("label", np.full((13, 1), 3), "'label' contains 3"),
        ("label", np.zeros(12), "13 shapes but 12 labels"),
        ("data", np.full((13, 48, 3), np.nan), "shape 0 has a NaN"),
        ("data", np.zeros((13, 48)), "must have shape"),
        ("data", None, "no 'data' array"),
        ("normal", None, "needs normals"),
    ],
)
def test_load_reports_invalid_shard(writable_copy, key, value, message):
    with h5py.File(writable_copy / "ply_data_train1.h5", "a") as file:
        del file[key]
        if value is not None:
            file[key] = value
    with pytest.raises(PointKANError, match=f"ply_data_train1.h5.*{message}"):
        load_train(writable_copy, normals=True)


def test_load_reports_truncated_and_missing_files(writable_copy):
    shard = writable_copy / "ply_data_train1.h5"
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(PointKANError, match=r"train1\.h5 is not a complete HDF5 file"):
        load_train(writable_copy)
    shard.unlink()
    with pytest.raises(PointKANError, match=r"lists 'ply_data_train1\.h5'"):
        load_train(writable_copy)
    with pytest.raises(PointKANError, match="not a directory"):
        load_train(writable_copy / "missing")


def test_large_split_is_memory_mapped(modelnet, monkeypatch):
    in_memory = load_train(modelnet)
    monkeypatch.setattr(storage, "MAX_IN_MEMORY_BYTES", 1000)
    on_disk = load_train(modelnet)
    assert isinstance(on_disk.points, np.memmap)
    assert on_disk.compute_fingerprint() == in_memory.compute_fingerprint()
