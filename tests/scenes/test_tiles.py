"""Tiles on disk, their classes, and their splits."""

import dataclasses
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import PointKANError
from keras_pointkan.progress import SILENT
from keras_pointkan.scenes import directory
from keras_pointkan.scenes.classes import ClassMap, choose_classes, parse_classes
from keras_pointkan.scenes.store import RECORD, PointStore, write_tile
from keras_pointkan.transforms.batch import IGNORED_LABEL
from tests.scenes.support import load_tile, make_village, write_las


def get_rows(points):
    return sorted(map(tuple, np.c_[points["xyz"].round(3), points["code"]]))


def test_tile_windows_equal_brute_force_selection():
    scene = make_village()
    tile = load_tile(Path("a.laz"), scene)
    points = tile.read()
    assert get_rows(points) == get_rows({"xyz": scene.xyz, "code": scene.classes})
    assert tile.code_counts == dict(zip(*np.unique(scene.classes, return_counts=True), strict=True))
    centre = scene.xyz[0, :2]
    distances = np.hypot(*(points["xyz"][:, :2] - centre).T)
    nearest = tile.read_nearest(centre, 500, 1000)
    assert get_rows(nearest) == get_rows(points[np.argsort(distances)[:500]])
    assert get_rows(tile.read_nearest(centre, 5000, 9)) == get_rows(points[distances <= 9])

    chunks = list(tile.iter_chunks(1000))
    assert max(chunk.point_count for chunk in chunks) <= 1000
    assert get_rows(np.concatenate([chunk.read() for chunk in chunks])) == get_rows(points)
    core = chunks[3].read()
    seen = get_rows(np.concatenate([core, chunks[3].read_context(5)]))
    xy = points["xyz"][:, :2]
    is_near = (xy > core["xyz"].min(0)[:2] - 5) & (xy < core["xyz"].max(0)[:2] + 5)
    assert set(get_rows(points[is_near.all(axis=1)])) <= set(seen)
    assert len(seen) == len(set(seen)) < len(points)


def test_memory_of_a_tile_is_independent_of_its_size():
    block = make_village(side=100, density=2)
    shifts = np.arange(100)[:, None] * (100, 0, 0)
    blocks = (dataclasses.replace(block, xyz=block.xyz + shift) for shift in shifts)
    tracemalloc.start()
    try:
        tile = write_tile(PointStore(), Path("large"), blocks)
        assert len(tile.read_nearest(block.xyz[0, :2], 3000, 100)) == 3000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert tile.point_count == 2_000_000
    assert peak < tile.point_count * RECORD.itemsize / 2


def test_formats_give_the_same_tile():
    scene = make_village(side=30)
    scene.classes[:100] = -1
    labels = np.where(scene.classes < 0, np.nan, scene.classes)
    table = np.c_[scene.xyz, labels]
    write_las(Path("tiles/a.laz"), scene)
    np.savetxt("tiles/b.csv", table, "%.3f", ",", header="x,y,z,label", comments="")
    properties = "".join(f"property double {name}\n" for name in ("x", "y", "z", "label"))
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(table)}\n{properties}"
    Path("tiles/c.ply").write_bytes(f"{header}end_header\n".encode() + table.tobytes())
    Path("tiles/d").mkdir()
    for name, array in {"coord": scene.xyz, "segment": scene.classes, "color": scene.xyz}.items():
        np.save(f"tiles/d/{name}.npy", array)
    paths = directory.find_tiles(Path("tiles"))["train"]
    assert [path.name for path in paths] == ["a.laz", "b.csv", "c.ply", "d"]
    for tile in directory.load_tiles(paths, None, None, SILENT):
        assert get_rows(tile.read()) == get_rows({"xyz": scene.xyz, "code": scene.classes})


def test_tile_without_classes_is_refused():
    np.savetxt("a.xyz", make_village(side=10).xyz)
    with pytest.raises(PointKANError, match=r"a\.xyz has no classes"):
        directory.load_tiles([Path("a.xyz")], None, None, SILENT)


def test_only_flat_classified_las_directories_hold_scenes():
    scene = make_village(side=10)
    write_las(Path("flat/a.las"), scene)
    write_las(Path("split/train/a.laz"), scene)
    write_las(Path("categories/roof/a.las"), scene)
    write_las(Path("unlabelled/a.las"), dataclasses.replace(scene, classes=0 * scene.classes))
    Path("tables").mkdir()
    np.savetxt("tables/a.txt", np.c_[scene.xyz, scene.classes])
    names = ("flat", "flat/a.las", "split", "categories", "unlabelled", "tables")
    assert [name for name in names if directory.holds_scenes(Path(name))] == list(names[:3])


def test_hold_out_keeps_copies_together_and_rare_classes_in_training():
    scenes = [make_village(seed, side=20) for seed in (0, 0, 1, 1, 2, 2, 3, 3, 4, 4)]
    for index, scene in enumerate(scenes[2:]):
        scene.classes[0] = 20 + index // 2
    tiles = [load_tile(Path(f"{index}.las"), scene) for index, scene in enumerate(scenes)]
    assert directory.hold_out(tiles) == (tiles[2:], tiles[:2])


def test_single_file_is_split_by_spatial_block():
    tile = load_tile(Path("a.las"), make_village(side=100))
    (rest,), (test,) = directory.hold_out([tile])
    (train,), (validation,) = directory.hold_out([rest], 0.25)
    parts = [{tuple(cell) for cell in part.cells} for part in (train, validation, test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == len(np.unique(tile.cells, axis=0))
    assert 0.1 < test.point_count / tile.point_count < 0.3
    (unseen,) = directory.remove_leaked([tile], set(rest.keys), SILENT)
    assert get_rows(unseen.read()) == get_rows(test.read())
    with pytest.raises(PointKANError, match="trained on every tile"):
        directory.remove_leaked([tile], set(tile.keys), SILENT)


def test_classes_are_merged_named_and_ignored():
    classes = choose_classes({1, 2, 3, 5, 6, 9}, "terrain:2, plants: 5+3+4,6,9", (9,), True)
    assert classes == ClassMap(("terrain", "plants", "building"), ((2,), (5, 3, 4), (6,)))
    labels = classes.encode(np.array([-1, 1, 2, 3, 5, 6, 9, 99]))
    assert labels.tolist() == [IGNORED_LABEL] * 2 + [0, 1, 1, 2] + [IGNORED_LABEL] * 2
    assert choose_classes({0, 2}, None, (), False).names == ("class 0", "class 2")
    assert choose_classes({2, 3}, None, (), True, classes) == classes
    assert choose_classes({2, 14}, None, (), True, classes).names == ("ground", "wire conductor")
    with pytest.raises(PointKANError, match="at least two classes"):
        choose_classes({2, 6}, None, (6,), True)


@pytest.mark.parametrize("text", ["ground", "a:2,b:2", "a:1,a:2", "2,,3", "a:-1", "a:2+"])
def test_malformed_classes_are_refused(text):
    with pytest.raises(ValueError, match=r"not of the form|listed twice"):
        parse_classes(text)
