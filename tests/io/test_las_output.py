"""A labelled copy of a LAS file differs only in its classes. Other formats convert without loss."""

import json
import shutil
import struct
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_pointkan import io
from keras_pointkan.io import las_conversion, las_copy
from keras_pointkan.io.point_cloud import PointLabels
from tests.io.las_oracle import (
    WAVEFORMS,
    describe_extra_bytes,
    encode_record,
    parse_las,
    write_random_las,
)
from tests.support import EXAMPLES, run_process

NAMES = {1: "other", 2: "ground", 31: "last"}
VALUES = np.resize([1, 2, 31, -1, 2], 300)
CONFIDENCE = np.linspace(0, 1, 300, dtype=np.float32)
VLRS = [(b"vendor", 7, b"\0\1\2"), (b"LASF_Projection", 2112, b"''\0\0")]


def copy_file(source, target, values=VALUES, names=NAMES, confidence=None):
    labels = PointLabels(values, names, confidence)
    return las_copy.copy_with_labels(Path(source), Path(target), labels, lambda count: None)


@pytest.mark.parametrize(
    ("point_format", "minor_version"),
    [
        (0, 1),
        (1, 2),
        (2, 2),
        (3, 2),
        (4, 3),
        (5, 3),
        (1, 4),
        (6, 4),
        (7, 4),
        (8, 4),
        (9, 4),
        (10, 4),
    ],
)
@pytest.mark.parametrize("is_compressed", [False, True], ids=["las", "laz"])
def test_copy_changes_only_classification(point_format, minor_version, is_compressed, monkeypatch):
    monkeypatch.setattr(las_copy, "BLOCK_BYTES", 4096)
    evlrs = {3: [WAVEFORMS], 4: [(b"vendor", 8, b"abc"), WAVEFORMS]}.get(minor_version, [])
    source = write_random_las(Path("a.las"), point_format, minor_version, 3, VLRS, evlrs)
    expected = parse_las(source)
    outputs = ["b.laz", "c.laz", "d.las"] if is_compressed else ["d.las"]
    for step_source, target in zip([source, *outputs], outputs, strict=False):
        assert copy_file(step_source, target) is None
        actual = parse_las(target)
        assert (actual.points is None) == target.endswith(".laz")
        for name in ("header", "vlrs", "evlrs", "waveforms", "padding"):
            assert getattr(actual, name) == getattr(expected, name), name
    points = expected.points.copy()
    if point_format < 6:
        points[VALUES >= 0, 15] = points[VALUES >= 0, 15] // 32 * 32 + VALUES[VALUES >= 0]
    else:
        points[VALUES >= 0, 16] = VALUES[VALUES >= 0]
    assert_array_equal(actual.points, points)


@pytest.mark.parametrize("layout", ["none", "undocumented", "two_records", "evlr", "same_name"])
def test_copy_appends_confidence_after_existing_extra_bytes(layout):
    first, second = (
        (b"LASF_Spec", 4, describe_extra_bytes(name, 9))
        for name in (b"height", b"confidence" if layout == "same_name" else b"width")
    )
    size, vlrs, evlrs = {
        "none": (0, [], []),
        "undocumented": (13, [first], []),
        "evlr": (4, [], [first]),
    }.get(layout, (8, [first, second], []))
    source = write_random_las(Path("a.las"), 6, 4, size, vlrs, evlrs)
    copy_file(source, "b.laz", confidence=1 - CONFIDENCE)
    copy_file("b.laz", "c.las", confidence=CONFIDENCE)  # which reuses the dimension
    points = parse_las("c.las").points
    assert_array_equal(points[:, 17:-4], parse_las(source).points[:, 17:])
    assert_array_equal(points[:, -4:].copy().view("<f4")[:, 0], CONFIDENCE)
    name = "confidence_2" if layout == "same_name" else "confidence"
    assert_array_equal(laspy.read("c.las")[name], CONFIDENCE)
    assert "confidence from an earlier run" in copy_file("c.las", "d.las")
    assert copy_file(source, "e.las") is None


@pytest.mark.parametrize(("point_format", "label"), [(3, 32), (6, 256), (6, -1)])
def test_copy_stores_labels_that_do_not_fit_in_extra_dimension(point_format, label):
    source = write_random_las(Path("a.las"), point_format, 4)
    values = np.resize([2, label], 300)
    note = copy_file(source, "b.las", values, dict.fromkeys(sorted([2, label]), "name"))
    assert "extra dimension 'label'" in note
    assert_array_equal(parse_las("b.las").points[:, :-4], parse_las(source).points)
    assert_array_equal(laspy.read("b.las")["label"], values)


def test_copy_rejects_truncated_evlr():
    source = write_random_las(Path("a.las"), 6, 4, evlrs=[WAVEFORMS])
    source.write_bytes(source.read_bytes()[:-1])
    with pytest.raises(ValueError, match="EVLR 1 of 1 is incomplete"):
        copy_file(source, "b.las")


def test_copy_refuses_to_compress_wave_packets_of_several_channels():
    source = write_random_las(Path("a.las"), 9, 4, mixes_channels=True)
    with pytest.raises(ValueError, match=r"several scanner channels.*Write a \.las file"):
        copy_file(source, "b.laz")
    copy_file(source, "b.las")
    assert_array_equal(parse_las("b.las").points[:, 17:], parse_las(source).points[:, 17:])


def write_copc(path):
    """Write a root node, and a child node that is listed in a second page of the hierarchy."""
    info = struct.pack("<5d", 5e5 + 25, 6e6 + 25, 25, 25, 1).ljust(160, b"\0")
    parameters = lazrs.LazVlr.new_for_compression(6, 0, True)
    vlrs = [(b"copc", 1, info), (b"laszip encoded", 22204, bytes(parameters.record_data()))]
    points = parse_las(write_random_las(path, 6, 4, vlrs=vlrs)).points
    head = bytearray(path.read_bytes()[: -points.nbytes])
    with path.open("w+b") as file:
        file.write(head)
        compressor = lazrs.ParLasZipCompressor(file, parameters)
        compressor.compress_chunks([points[:100].ravel(), points[100:].ravel()])
        compressor.done()
        file.seek(len(head))
        (_, child_size), (_, root_size) = lazrs.read_chunk_table(file, parameters)[:2]
        end = file.seek(0, 2)
        entries = [
            (0, 0, 0, 0, len(head) + 8 + child_size, root_size, 200),
            (1, 0, 0, 0, end + 60 + 64, 32, -1),
            (1, 0, 0, 0, len(head) + 8, child_size, 100),
        ]
        pages = b"".join(struct.pack("<4iqii", *entry) for entry in entries)
        file.write(encode_record(b"copc", 1000, pages, "Q"))
        head[104] |= 128
        struct.pack_into("<QI", head, 235, end, 1)
        struct.pack_into("<QQ", head, 379 + 54 + 40, end + 60, 64)
        file.seek(0)
        file.write(head)
    return path


def test_copy_keeps_copc_octree_valid():
    source = write_copc(Path("a.copc.laz"))
    values = np.resize([1, 2, 31], 300)
    copy_file(source, "b.copc.laz", values, confidence=CONFIDENCE)
    expected = laspy.read(source)
    with laspy.CopcReader.open("b.copc.laz") as reader:
        for level, rows in enumerate((slice(100, None), slice(100))):
            actual = reader.query(level=level)
            assert_array_equal(actual.X, expected.X[rows])
            assert_array_equal(actual.classification, values[rows])
            assert_array_equal(actual["confidence"], CONFIDENCE[rows])
    copy_file(source, "c.las", values)
    uncompressed = parse_las("c.las")
    assert (uncompressed.vlrs, uncompressed.evlrs) == ([], [])


@pytest.mark.parametrize(
    ("scale", "digits", "tolerance"),
    [(100, 3, 1e-9), (100, 12, 1e-6), (1e-4, 12, 1e-12), (1e8, 0, 1)],
)
def test_conversion_keeps_rows_and_columns(scale, digits, tolerance, rng):
    xyz = ((rng.random((50, 3)) + np.array([5000, -700, 0])) * scale).round(digits)
    xyz[3] = np.nan
    columns = {
        **dict(zip(("red", "green", "blue"), rng.integers(256, size=(3, 50)), strict=True)),
        "intensity": rng.random(50),  # which the integer dimension cannot hold
        "gps_time": rng.random(50) + 3e8,
        "classification": rng.integers(9, size=50),
        "a_name_that_is_longer_than_32_characters": rng.integers(9, size=50),
    }
    cloud = io.read(np.column_stack([xyz, *columns.values()]), ["x", "y", "z", *columns])
    las_conversion.write_cloud(Path("a.las"), cloud)
    actual = laspy.read("a.las")
    assert_allclose(actual.xyz[cloud.finite], xyz[cloud.finite], rtol=0, atol=tolerance)
    assert np.flatnonzero(actual.withheld).tolist() == [3]
    assert_array_equal(actual.green, columns["green"] * 257)
    assert_array_equal(actual.gps_time, columns["gps_time"])
    extras = [actual[name] for name in actual.point_format.extra_dimension_names]
    assert_array_equal(extras, [v for k, v in columns.items() if k[0] in "ica"])


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("pdal"), reason="needs PDAL")
@pytest.mark.parametrize("name", ["a.laz", "a.copc.laz", "legacy.laz"])
def test_pdal_reads_copy(name):
    def run_pdal(*arguments):
        result = run_process("pdal", *arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def read_table(path):
        # Before LAS 1.4, PDAL reads extra dimensions only on request.
        options = ["--readers.las.use_eb_vlr=true"] if "legacy" in path else []
        run_pdal("translate", path, "rows.csv", "--writers.text.precision=6", *options)
        metadata = json.loads(run_pdal("info", "--metadata", path))["metadata"]
        return np.sort(np.genfromtxt("rows.csv", delimiter=",", names=True)), metadata["srs"]

    options = ["--writers.las.minor_version=2", "--writers.las.dataformat_id=3"]
    run_pdal("translate", EXAMPLES / "village.laz", name, *(options if "legacy" in name else ()))
    heights = np.asarray(laspy.read(name).z)
    copy_file(name, f"out-{name}", 1 + (heights > 245), confidence=heights / 300)
    (expected, expected_crs), (actual, actual_crs) = read_table(name), read_table(f"out-{name}")
    assert actual_crs == expected_crs
    assert "25832" in actual_crs["wkt"]
    for column in set(expected.dtype.names) - {"Classification"}:
        assert_array_equal(actual[column], expected[column], column)
    assert_array_equal(actual["Classification"], 1 + (actual["Z"] > 245))
    assert_allclose(actual["confidence"], actual["Z"] / 300, atol=1e-5)
