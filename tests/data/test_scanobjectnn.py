"""ScanObjectNN in its public layout."""

from pathlib import Path

import h5py
import pytest
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError, data


def test_load_reads_named_variant(rng):
    paths = {
        "scanobjectnn": "main_split/training_objectdataset_augmentedrot_scale75.h5",
        "scanobjectnn-obj-bg": "main_split/training_objectdataset.h5",
        "scanobjectnn-obj-only": "main_split_nobg/training_objectdataset.h5",
        None: "split1/training_objectdataset.h5",
    }
    expected = {name: rng.normal(size=(2, 30, 3)).astype("float32") for name in paths}
    for name, path in paths.items():
        Path("d/h5_files", path).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(Path("d/h5_files", path), "w") as file:
            file.update(data=expected[name], label=[10, 4])
    for name in filter(None, paths):
        dataset = data.load(name, "train", "d", points=20)
        assert_array_equal(dataset.points, expected[name][:, :20])
        assert [dataset.class_names[label] for label in dataset.labels] == ["bed", "chair"]
    with pytest.raises(PointKANError, match="not in main_split"):
        data.load("scanobjectnn-obj-only", "train", "d/h5_files/main_split")


def test_load_without_data_dir_gives_download_instructions():
    with pytest.raises(PointKANError, match="Accept its terms"):
        data.load("scanobjectnn", "train")
