"""Written files keep the input's rows and columns."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_pointkan import io
from keras_pointkan.io import writers
from tests.io.support import GEOREFERENCED, RGB, XYZ

LABELS = np.arange(40, dtype=np.int32) % 2
NAMES = {0: "back", 1: "seat"}


def write_and_read_ply(cloud):
    row_count = len(cloud.xyz)
    colours = np.full((row_count, 3), 255)
    writers.write_ply(Path("a.ply"), cloud, np.resize(LABELS, row_count), colours, NAMES)
    return io.read("a.ply")


def test_write_ply_keeps_numeric_columns():
    columns = {
        "intensity": RGB[:, 0].astype(">u2"),
        "nx": XYZ[:, 0].astype(np.float16),
        "time": 1.7e9 + XYZ[:, 0],
        "small": RGB[:, 1] - 100,
        "large": RGB[:, 1] + 2**40,
        "huge": RGB[:, 1] + 2**60,
        "is_ground": LABELS > 0,
    }
    actual = write_and_read_ply(io.PointCloud(GEOREFERENCED, columns))
    assert list(actual.columns) == ["red", "green", "blue", "label", *columns]
    assert_array_equal(actual.xyz, GEOREFERENCED)
    for name, expected in columns.items():
        assert actual.columns[name].tolist() == expected.tolist()


@pytest.mark.parametrize("maximum", [255, 65535])
def test_write_ply_prefixes_input_colours_and_label(maximum):
    colours = RGB * (maximum // 256 or 1)
    cloud = io.read(np.c_[XYZ, colours, RGB[:, :2]], "x,y,z,red,green,blue,label,input_label")
    columns = write_and_read_ply(cloud).columns
    assert_array_equal([columns["red"], columns["label"]], [np.ones(40), LABELS])
    assert_array_equal(columns["input_green"], colours[:, 1])
    assert_array_equal([columns["input_input_label"], columns["input_label"]], RGB[:, :2].T)


def test_write_ply_keeps_faces_and_their_columns():
    faces = np.arange(39).reshape(-1, 3)
    cloud = io.PointCloud(XYZ, faces=faces, face_columns={"quality": XYZ[:13, 0]})
    actual = write_and_read_ply(cloud)
    assert_array_equal(actual.faces, faces)
    assert_array_equal(actual.face_columns["quality"], XYZ[:13, 0])


def test_write_ply_encodes_text_columns(rng):
    rooms = np.array(["hall", "küche\n"] * 150, object)
    identifiers = np.array([f"point{index}" for index in range(300)])
    cloud = io.PointCloud(rng.random((300, 3)), {"room name": rooms, "id": identifiers})
    assert_array_equal(write_and_read_ply(cloud).columns["room_name"], [0, 1] * 150)
    content = Path("a.ply").read_bytes()
    assert b"comment room_name 1 k\\xfcche\\n\n" in content
    assert content.endswith(b"\x08point299")


def test_writers_keep_coordinates_of_excluded_rows():
    cloud = io.PointCloud(XYZ, excluded=LABELS > 0)
    assert_array_equal(write_and_read_ply(cloud).xyz, XYZ)
    writers.write_table(Path("a.csv"), cloud, LABELS, NAMES)
    assert_array_equal(io.read("a.csv").xyz, XYZ)
