"""Masked arrays, and the members that are read from an NPZ archive."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError, io
from tests.io.support import RGB, XYZ


def append_zeros(path, key, shape, descr, compression=zipfile.ZIP_DEFLATED):
    """Add an array of zeros to the archive `path`, without holding the array in memory."""
    size = int(np.prod(shape)) * np.dtype(descr).itemsize
    with (
        zipfile.ZipFile(path, "a", compression, compresslevel=1) as archive,
        archive.open(f"{key}.npy", "w") as file,
    ):
        npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
        for start in range(0, size, 1 << 20):
            file.write(bytes(min(1 << 20, size - start)))


@pytest.mark.parametrize("values", [XYZ, XYZ.astype(np.float32), RGB])
@pytest.mark.parametrize("layout", ["rows", "transposed", "structured"])
def test_masked_rows_are_skipped(values, layout):
    mask = np.zeros(values.shape, bool)
    mask[3] = mask[7, 1] = True
    array = np.ma.array(values.copy(), mask=mask)
    source = {
        "rows": array,
        "transposed": array.T,
        "structured": array.view([(name, values.dtype) for name in "xyz"]),
    }[layout]
    cloud = io.read(source)
    assert np.flatnonzero(~cloud.finite).tolist() == [3, 7]
    assert_array_equal(cloud.xyz[cloud.finite], values[cloud.finite])
    assert_array_equal(array.data, values)


def test_masked_attribute_keeps_its_row():
    array = np.ma.masked_equal(np.c_[XYZ, np.arange(40) + 100], 105)
    cloud = io.read(array, columns="x,y,z,intensity")
    assert cloud.skipped == 0
    assert np.flatnonzero(np.isnan(cloud.columns["intensity"])).tolist() == [5]


@pytest.mark.parametrize(("shape", "descr"), [((2000, 2000), "<f8"), ((40,), "|S800000")])
def test_npz_does_not_inflate_unused_member(tmp_path, shape, descr):
    np.savez(tmp_path / "a.npz", points=XYZ)
    append_zeros(tmp_path / "a.npz", "unused", shape, descr)
    tracemalloc.start()
    try:
        cloud = io.read(tmp_path / "a.npz")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(cloud.xyz, XYZ)
    assert peak_bytes < 8 << 20


@pytest.mark.parametrize("key", ["points", "faces"])
def test_npz_rejects_excessive_inflation(tmp_path, key):
    np.savez(tmp_path / "a.npz", vertices=XYZ)
    append_zeros(tmp_path / "a.npz", key, (6_000_000, 3), "|i1")
    with pytest.raises(PointKANError, match=f"'{key}' would inflate it to 137 MiB.*numpy.savez"):
        io.read(tmp_path / "a.npz")


def test_npz_rejects_unbounded_compression_method(tmp_path):
    append_zeros(tmp_path / "a.npz", "points", (40, 3), "<f8", zipfile.ZIP_BZIP2)
    with pytest.raises(PointKANError, match="neither stored nor deflated"):
        io.read(tmp_path / "a.npz")


def test_npz_ignores_pickled_metadata_and_rejects_pickled_points(tmp_path):
    np.savez(tmp_path / "a.npz", points=XYZ, metadata={"site": 4})
    assert_array_equal(io.read(tmp_path / "a.npz").xyz, XYZ)
    np.savez(tmp_path / "a.npz", points=XYZ.astype(object))
    with pytest.raises(PointKANError, match="pickled"):
        io.read(tmp_path / "a.npz")


def test_npz_prefers_axis_arrays_to_unknown_matrix(tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip("xyz", XYZ.T, strict=True)), pose=np.eye(4))
    assert_array_equal(io.read(tmp_path / "a.npz").xyz, XYZ)
