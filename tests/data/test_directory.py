"""A user's directory as a dataset: layouts, splits, the sample cache and disk storage."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import PointKANError, data, io
from keras_pointkan.data import storage
from keras_pointkan.data.splitting import split_entries
from keras_pointkan.progress import SILENT
from keras_pointkan.utils.filesystem import get_cache_directory
from tests.support import save_rows


@pytest.fixture
def write_clouds(rng):
    """A function that writes a distinct random cloud to each of its paths."""

    def write_files(*paths):
        for path in paths:
            save_rows(Path(path), rng.normal(size=(70, 3)))

    return write_files


def open_dataset():
    return data.DirectoryDataset(Path("d"), 64, None, SILENT)


def get_split_paths():
    dataset = open_dataset()
    splits = split_entries(dataset, dataset.find_duplicates(data.SamplingSpec(64)))
    return {split: [str(entry.path) for entry in entries] for split, entries in splits.items()}


@pytest.mark.parametrize("pattern", ["d/{split}/{name}/1.xyz", "d/zip/{name}/{split}/deep/1.xyz"])
def test_layout_accepts_either_nesting_order_and_any_case(pattern, write_clouds):
    rows = [("train", "cat"), ("Training", "dog"), ("valid", "cat"), ("TEST", "Dog")]
    paths = [pattern.format(split=split, name=name) for split, name in rows]
    write_clouds(*paths, "d/list.csv")
    assert [name.lower() for name in open_dataset().class_names] == ["cat", "dog"]
    expected = {"train": set(paths[:2]), "val": {paths[2]}, "test": {paths[3]}}
    assert {split: set(actual) for split, actual in get_split_paths().items()} == expected


def test_default_split_is_stratified_and_keeps_duplicates_together(write_clouds):
    for name, count in {"a": 20, "b": 3, "c": 1}.items():
        write_clouds(*(f"d/{name}/{index}.xyz" for index in range(count)))
    test_paths = get_split_paths()["test"]
    assert [Path(path).parent.name for path in test_paths] == list("aaaab")
    shutil.copy(test_paths[0], "d/a/copy.xyz")
    assert set(get_split_paths()["test"]) == {*test_paths, "d/a/copy.xyz"}


def test_cache_rereads_only_modified_files_and_corrupt_entries(monkeypatch, write_clouds):
    write_clouds("d/a/0.xyz", "d/b/0.xyz")
    read_paths = []
    original_read = io.read

    def record_read(path, columns):
        read_paths.append(str(path))
        return original_read(path, columns)

    monkeypatch.setattr(io, "read", record_read)
    digests = open_dataset().digests
    assert open_dataset().digests == digests
    assert len(read_paths) == 2

    path = Path("d/b/0.xyz")
    stat = path.stat()
    path.write_text(path.read_text().replace("1", "2"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert open_dataset().digests != digests
    assert read_paths[2:] == ["d/b/0.xyz"]

    for entry in get_cache_directory().glob("samples/*/*.npz"):
        entry.write_bytes(b"PK corrupt")
    assert len(open_dataset().digests) == 2
    assert len(read_paths) == 5


def test_large_dataset_is_memory_mapped(monkeypatch, write_clouds):
    write_clouds(*(f"d/{name}/{index}.xyz" for name in "ab" for index in range(10)))

    def load_training_set():
        directory = open_dataset()
        dataset = directory.load(directory.entries, data.SamplingSpec(64), ["a", "b"])
        return dataset.split_validation(0.1)[0]

    in_memory = load_training_set()
    monkeypatch.setattr(storage, "MAX_IN_MEMORY_BYTES", 4000)
    on_disk = load_training_set()
    assert isinstance(on_disk.points, np.memmap)
    assert not isinstance(on_disk.take(np.arange(4)).points, np.memmap)
    assert on_disk.compute_fingerprint() == in_memory.compute_fingerprint()


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["d/train/a/0.xyz", "d/b/0.xyz"], "not in a train, val or test directory"),
        (["d/train/a/0.xyz", "d/test/b/0.xyz"], "no training files for 'b'"),
        (["d/a/0.xyz", "d/b/0.xyz"], "too few files"),
    ],
)
def test_invalid_layout_is_reported(paths, message, write_clouds):
    write_clouds(*paths)
    with pytest.raises(PointKANError, match=message):
        get_split_paths()


def test_part_names_require_labels(write_clouds):
    write_clouds("d/0.xyz", "d/1.xyz")
    with pytest.raises(PointKANError, match=r"0\.xyz: .* needs a 'label' column or a \.seg file"):
        open_dataset().collect_part_names()


def test_invalid_files_are_reported_together(write_clouds):
    write_clouds("d/a/0.xyz", "d/b/0.xyz")
    Path("d/a/empty.ply").touch()
    Path("d/b/0.seg").write_text("1\n2\n")
    pattern = r"(?s)2 files.*empty\.ply: it is empty.*70 points.*has 2 labels"
    with pytest.raises(PointKANError, match=pattern):
        get_split_paths()


def test_is_directory_rejects_missing_path():
    with pytest.raises(PointKANError, match=r"Unknown dataset 'd'.*d does not exist"):
        data.is_directory("d")


def test_is_directory_rejects_ambiguous_name(write_clouds):
    write_clouds("shapes/a/0.xyz")
    with pytest.raises(PointKANError, match=r"Write \./shapes"):
        data.is_directory("shapes")
    assert data.is_directory("./shapes")
