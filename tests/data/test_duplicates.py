"""Files that hold the same shape stay on one side of a split."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

from keras_pointkan import PointKANError, data
from keras_pointkan.data.splitting import remove_leaked, split_entries
from tests.support import RecordingProgress, save_rows


def find_groups(spec=None):
    directory = data.DirectoryDataset(Path("d"), 64, None, RecordingProgress())
    groups = directory.find_duplicates(spec or data.SamplingSpec(64))
    return directory, groups, {entry.path.name: key for entry, key in groups.items()}


def test_copies_in_other_formats_units_and_orders_stay_on_one_side(rng):
    for index in range(20):
        points = rng.uniform(-1, 1, (300, 3)) * rng.uniform(0.5, 1, 3)
        directory = Path("d", "ab"[index % 2])
        save_rows(directory / f"{index}-a.npy", points.astype("float32"))
        save_rows(directory / f"{index}-b.xyz", rng.permutation(points).round(3))
        save_rows(directory / f"{index}-c.txt", points * 1000 + (665_187, 5_648_349, 241))
    directory, groups, _ = find_groups()
    assert len(set(groups.values())) == 20
    shapes = {
        split: {entry.path.name.partition("-")[0] for entry in entries}
        for split, entries in split_entries(directory, groups).items()
    }
    assert (len(shapes["test"]), shapes["test"] & shapes["train"]) == (4, set())


def test_mesh_is_grouped_with_its_conversions_and_its_namesake():
    Path("d").mkdir()
    mesh = trimesh.creation.cone(1, 2)
    for name in ("first.stl", "second.obj", "third.glb"):
        mesh.export(f"d/{name}")
    save_rows(Path("d/first.npy"), trimesh.sample.sample_surface(mesh, 500, seed=0)[0])
    mesh.apply_scale((1, 1, 1.05)).export("d/taller.stl")
    keys = find_groups()[2]
    assert keys.pop("taller.stl") not in keys.values()
    assert len(set(keys.values())) == 1


def test_size_and_channels_separate_files_for_a_model_that_takes_them(rng):
    points = rng.normal(size=(100, 3))
    for name, scale, intensity in (("a", 1, 10), ("b", 2, 10), ("c", 1, 200)):
        rows = np.c_[points * scale, np.full(100, intensity)]
        save_rows(Path(f"d/{name}.txt"), rows, "x y z intensity")
    specs = {
        1: data.SamplingSpec(64),
        2: data.SamplingSpec(64, normalize=False),
        3: data.SamplingSpec(64, ("x", "y", "z", "intensity"), normalize=False),
    }
    for expected, spec in specs.items():
        assert len(set(find_groups(spec)[2].values())) == expected


def test_remove_leaked_drops_and_counts_trained_files_and_their_copies(rng):
    points = rng.normal(size=(100, 3))
    save_rows(Path("d/train/a/0.npy"), points)
    save_rows(Path("d/test/a/copy.npy"), points)
    save_rows(Path("d/test/a/converted.xyz"), points)
    save_rows(Path("d/test/a/new.npy"), rng.normal(size=(100, 3)))
    directory, groups, _ = find_groups()
    splits = split_entries(directory, groups)
    digests = {directory.digests[entry] for entry in splits["train"]}
    unseen = remove_leaked(directory, splits["test"], groups, digests)
    assert [entry.path.name for entry in unseen] == ["new.npy"]
    assert "or on a copy: 2" in directory.progress.text
    with pytest.raises(PointKANError, match="trained on every file"):
        remove_leaked(directory, splits["test"][:2], groups, digests)
