"""Scenes are read in metres, with their returns and classes."""

from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import PointKANError
from keras_pointkan.io.scene import iter_scene_blocks, read_scene
from tests.io.support import XYZ
from tests.support import save_rows

US_FOOT = 1200 / 3937


def write_tile(path, crs=None, point_format=6, offset=(0, 0, 0)):
    header = laspy.LasHeader(
        version="1.4" if point_format > 5 else "1.2", point_format=point_format
    )
    header.scales, header.offsets = np.full(3, 0.001), np.array(offset, float)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    tile = laspy.LasData(header)
    tile.xyz = XYZ + offset
    tile.classification = np.arange(40) % 8
    tile.return_number, tile.number_of_returns = np.ones(40, int), np.arange(40) % 3 + 1
    tile.withheld = np.arange(40) == 9
    tile.write(path)
    return path


@pytest.mark.parametrize(
    ("crs", "point_format", "units", "expected"),
    [
        (None, 1, None, (1, 1)),
        ("EPSG:2263", 1, None, (US_FOOT, US_FOOT)),
        ("EPSG:2263+5703", 6, None, (US_FOOT, 1)),
        ("EPSG:26918+6360", 6, None, (1, US_FOOT)),
        ("EPSG:2263", 6, "m", (1, 1)),
        (None, 6, "us-ft", (US_FOOT, US_FOOT)),
        (None, 6, "m, Feet", (1, 0.3048)),
        (None, 6, 0.5, (0.5, 0.5)),
    ],
)
def test_las_is_converted_to_metres(crs, point_format, units, expected):
    scene = read_scene(write_tile("a.laz", crs, point_format), units)
    rows = np.delete(np.arange(40), 9)
    assert_allclose(scene.xyz, XYZ[rows] * np.repeat(expected, (2, 1)), rtol=1e-9)
    assert_array_equal(np.flatnonzero(scene.kept), rows)
    assert_array_equal(scene.classes, np.where(rows % 8, rows % 8, -1))
    assert_array_equal(scene.returns, np.column_stack([np.ones(39), rows % 3 + 1]))


def test_web_mercator_is_converted_to_ground_distances():
    offset = (1e6, 8e6, 0)
    scene = read_scene(write_tile("a.las", "EPSG:3857", offset=offset))
    to_degrees = pyproj.Transformer.from_crs(3857, 4326, always_xy=True).transform
    first, second = (to_degrees(*(XYZ[row] + offset)[:2]) for row in (0, 1))
    expected = pyproj.Geod(ellps="WGS84").inv(*first, *second)[2]
    assert np.linalg.norm((scene.xyz[0] - scene.xyz[1])[:2]) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("crs", "cause"), [(4326, "geographic"), (4978, "geocentric")])
def test_unprojected_crs_is_refused(crs, cause):
    with pytest.raises(PointKANError, match=f"a.las: its CRS is {cause}.*Reproject"):
        read_scene(write_tile("a.las", crs))


@pytest.mark.parametrize("units", ["degrees", "m,ft,m", "", "0", "nan", -1])
def test_invalid_units_are_refused(units):
    with pytest.raises(PointKANError, match="`units` must be"):
        read_scene(XYZ, units)


def test_blocks_concatenate_to_whole_scene():
    blocks = list(iter_scene_blocks(write_tile("a.laz"), block_size=16))
    assert [len(block.xyz) for block in blocks] == [15, 16, 8]
    assert_array_equal(np.concatenate([block.xyz for block in blocks]), read_scene("a.laz").xyz)


def test_table_has_units_returns_and_classes():
    rows = np.column_stack([XYZ, np.ones(40), np.full(40, 2), np.resize([0, 3, np.nan, -1], 40)])
    rows[1, 0] = np.nan
    header = "x_ft y_ft z_ft ReturnNumber NumberOfReturns label"
    scene = read_scene(save_rows(Path("a.txt"), rows, header))
    assert_allclose(scene.xyz, np.delete(XYZ, 1, axis=0) * 0.3048)
    assert_array_equal(scene.classes, np.delete(np.resize([0, 3, -1, -1], 40), 1))
    assert_array_equal(scene.returns, [[1, 2]] * 39)


def test_directory_has_coordinates_and_classes():
    save_rows(Path("room/coord.npy"), XYZ)
    assert read_scene("room").classes is None
    save_rows(Path("room/segment.npy"), np.arange(-1, 39)[:, None])
    scene = read_scene("room")
    assert_array_equal(scene.xyz, XYZ)
    assert_array_equal(scene.classes, np.arange(-1, 39))
    assert scene.returns is None
    save_rows(Path("room/segment.npy"), np.arange(39))
    with pytest.raises(PointKANError, match=r"segment\.npy: it must have one label for each"):
        read_scene("room")
