"""The CRS, flags and compression parameters of LAS and LAZ files."""

import struct

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from tests.io.support import XYZ, assert_rejected, write_and_read

US_FOOT = 1200 / 3937
FEET_WKT = pyproj.CRS("EPSG:2903").to_wkt("WKT1_GDAL")
NESTED_WKT = FEET_WKT[:-1] + ',VERTCS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["{}",1.0]]]'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.las"


def create_las(point_format=6):
    las = laspy.create(point_format=point_format)
    las.header.scales = [0.001] * 3
    las.x, las.y, las.z = XYZ.T
    return las


def write_wkt(path, wkt, is_extended=False):
    las = create_las()
    las.header.global_encoding.wkt = True
    record = laspy.VLR("LASF_Projection", 2112, record_data=wkt.encode() + b"\0")
    if is_extended:
        las.evlrs = VLRList([laspy.VLR("other", 1, record_data=bytes(99)), record])
    else:
        las.vlrs.append(record)
    las.write(path)
    return path


def write_geo_keys(path, keys):
    """Write `keys`. A float is stored as the only double parameter."""
    las = create_las(3)
    entries = [(1, 1, 0, len(keys))]
    for key, value in keys.items():
        entries.append((key, 34736, 1, 0) if isinstance(value, float) else (key, 0, 1, value))
        if isinstance(value, float):
            las.vlrs.append(laspy.VLR("LASF_Projection", 34736, "", struct.pack("<d", value)))
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes()))
    las.write(path)
    return path


@pytest.mark.parametrize(("name", "is_extended"), [("a.las", False), ("a.laz", True)])
@pytest.mark.parametrize(
    ("wkt", "scale"),
    [
        (pyproj.CRS("EPSG:2903+5703").to_wkt("WKT1_GDAL"), 1 / US_FOOT),
        (pyproj.CRS("EPSG:2903+5703").to_wkt("WKT1_ESRI"), 1 / US_FOOT),
        (pyproj.CRS("EPSG:26913+6360").to_wkt(), US_FOOT),
        (pyproj.CRS("EPSG:2903+6360").to_wkt(), 1),
        (NESTED_WKT.format("metre"), 1 / US_FOOT),
        (NESTED_WKT.format("US survey foot"), 1),
        (FEET_WKT, 1),
        (FEET_WKT[:-1], 1),
        ("''", 1),
    ],
    ids=lambda value: str(value)[:7],
)
def test_wkt_vertical_unit_is_converted(tmp_path, name, is_extended, wkt, scale):
    cloud = io.read(write_wkt(tmp_path / name, wkt, is_extended))
    assert_allclose(cloud.xyz, XYZ * (1, 1, scale), rtol=1e-9)


@pytest.mark.parametrize(
    ("keys", "scale"),
    [
        ({1024: 1, 3072: 26913, 4099: 9002}, 0.3048),
        ({1024: 1, 3072: 2903, 4096: 5703}, 1 / US_FOOT),
        ({1024: 1, 3072: 2903, 4096: 5703, 4099: 9003}, 1),
        ({1024: 1, 3072: 2903, 4096: 5103}, 1),
        ({1024: 1, 3072: 26913, 3076: 9002, 4099: 9001}, 1 / 0.3048),
        ({1024: 1, 2048: 4326, 3072: 32767, 3076: 32767, 3077: 0.5, 4099: 9001}, 2),
    ],
)
def test_geotiff_vertical_unit_is_converted(path, keys, scale):
    assert_allclose(io.read(write_geo_keys(path, keys)).xyz, XYZ * (1, 1, scale), rtol=1e-9)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4979", "EPSG:4269+5703"])
def test_geographic_wkt_is_refused(path, crs):
    assert_rejected(write_wkt(path, pyproj.CRS(crs).to_wkt()), None, "CRS is geographic")


@pytest.mark.parametrize("keys", [{1024: 2}, {2048: 4326}, {1024: 1, 3072: 4326}])
def test_geographic_geotiff_keys_are_refused(path, keys):
    assert_rejected(write_geo_keys(path, keys), None, "CRS is geographic")


def test_unreadable_crs_is_refused(path):
    assert_rejected(write_wkt(path, NESTED_WKT.format("metre")[:-2]), None, "not valid WKT")
    content = write_wkt(path, FEET_WKT, is_extended=True).read_bytes()
    assert_rejected(path, content[:-50], "truncated: the extended records")


@pytest.mark.parametrize("point_format", [3, 6])
def test_withheld_and_noise_points_are_skipped(path, point_format):
    las = create_las(point_format)
    las.withheld = np.arange(40) < 5
    las.classification = [2] * 38 + [7, 18]
    las.write(path)
    cloud = io.read(path)
    assert np.flatnonzero(cloud.finite).tolist() == list(range(5, 38))
    assert_allclose(cloud.xyz, XYZ)
    las.withheld = np.ones(40, bool)
    las.write(path)
    assert_rejected(path, None, "all of its 40 points are withheld")


def test_number_of_returns_is_last_column(path):
    las = create_las()
    las.add_extra_dim(laspy.ExtraBytesParams("amplitude", "f4"))
    las.number_of_returns = np.arange(40) % 4
    las.write(path)
    columns = io.read(path).columns
    assert list(columns)[-3:] == ["user_data", "amplitude", "number_of_returns"]
    assert_array_equal(columns["number_of_returns"], np.arange(40) % 4)


@pytest.mark.parametrize("point_format", range(11))
def test_laz_of_each_point_format(tmp_path, point_format):
    las = create_las(point_format)
    las.add_extra_dim(laspy.ExtraBytesParams("amplitude", "u2"))
    las.write(tmp_path / "a.laz")
    assert_allclose(io.read(tmp_path / "a.laz").xyz, XYZ)


def make_laz_bytes(path, point_format):
    """Return a LAZ file, and the offsets of its LASzip record, its points and its chunk table."""
    create_las(point_format).write(path)
    content = bytearray(path.read_bytes())
    (points,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, points)
    return content, content.index(b"laszip encoded") + 52, points, table


def test_laz_without_chunks_is_read(tmp_path, capfd):
    content, record, points, table = make_laz_bytes(tmp_path / "a.laz", 3)
    struct.pack_into("<H", content, record, 1)
    struct.pack_into("<I", content, record + 12, 0xFFFFFFFF)
    cloud = write_and_read(tmp_path / "a.laz", content[:points] + content[points + 8 : table])
    assert_allclose(cloud.xyz, XYZ)
    assert capfd.readouterr().err == ""


def test_corrupt_laz_sizes_are_refused_before_decoding(tmp_path, capfd):
    content, _, points, table = make_laz_bytes(tmp_path / "a.laz", 6)
    causes = {table + 4: "chunk table", points + 8 + 34: "layer sizes", 100: "records"}
    for offset, cause in causes.items():
        corrupt = content[:offset] + b"\xff" * 4 + content[offset + 4 :]
        assert_rejected(tmp_path / "a.laz", corrupt, f"corrupt: .*{cause}")
    assert capfd.readouterr().err == ""
