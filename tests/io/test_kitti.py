"""Headerless float32 records in `.bin` files."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal

from keras_pointkan import PointKANError
from tests.io.support import write_and_read


def make_records(rng, width, row_count=2000, offset=0):
    """Return x, y, z, intensity, ring and a sixth value, cut to `width` columns."""
    xyz = rng.normal(size=(row_count, 3)) * (20, 10, 1) + offset
    intensity = rng.random(row_count) if width == 4 else rng.integers(256, size=row_count)
    records = np.c_[xyz, intensity, np.arange(row_count) % 32, rng.random(row_count)]
    return records[:, :width].astype("<f4")


@pytest.mark.parametrize("offset", [0, 500])
@pytest.mark.parametrize("row_count", [60, 2000, 20_001])
@pytest.mark.parametrize("expected", [["intensity"], ["intensity", "ring"]])
def test_read_detects_record_width(tmp_path, rng, expected, row_count, offset):
    records = make_records(rng, 3 + len(expected), row_count, offset)
    cloud = write_and_read(tmp_path / "a.bin", records.tobytes())
    assert list(cloud.columns) == expected
    assert_array_equal(np.column_stack([cloud.xyz, *cloud.columns.values()]), records)


def test_identically_distributed_columns_default_to_four(tmp_path, rng):
    records = rng.random((2000, 4), np.float32)
    assert_array_equal(write_and_read(tmp_path / "a.bin", records.tobytes()).xyz, records[:, :3])


@pytest.mark.parametrize("names", ["x,y,z", "x,y,z,_,_,_"])
def test_other_widths_require_names(tmp_path, rng, names):
    records = make_records(rng, len(names.split(",")), offset=500)
    with pytest.raises(PointKANError, match=f'values per point.*`columns="{names}"`'):
        write_and_read(tmp_path / "a.bin", records.tobytes())
    cloud = write_and_read(tmp_path / "a.bin", records.tobytes(), columns=names)
    assert_array_equal(cloud.xyz, records[:, :3])


@pytest.mark.parametrize("missing_bytes", [1, 4, 20])
def test_read_rejects_incomplete_record(tmp_path, rng, missing_bytes):
    with pytest.raises(PointKANError, match=r"truncated.*not a multiple of 16"):
        write_and_read(tmp_path / "a.bin", make_records(rng, 4).tobytes()[:-missing_bytes])


@pytest.mark.parametrize("index_dtype", ["<u2", "<u4"])
def test_read_rejects_mesh_buffer(tmp_path, index_dtype):
    mesh = trimesh.creation.icosphere()
    content = mesh.vertices.astype("<f4").tobytes() + mesh.faces.astype(index_dtype).tobytes()
    with pytest.raises(PointKANError, match=r"not plausible float32 coordinates.*\.gltf"):
        write_and_read(tmp_path / "a.bin", content)


def test_read_rejects_float64_records(tmp_path, rng):
    with pytest.raises(PointKANError, match="not plausible float32 coordinates"):
        write_and_read(tmp_path / "a.bin", make_records(rng, 4).astype("<f8").tobytes())


def test_read_rejects_model_weights(tmp_path, rng):
    with pytest.raises(PointKANError, match="outside 0 to 65535"):
        write_and_read(tmp_path / "a.bin", rng.normal(size=8000).astype("<f4").tobytes())
