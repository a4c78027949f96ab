"""Leica PTX scans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_pointkan import PointKANError
from keras_pointkan.io.formats import text
from tests.io.support import RGB, XYZ, format_rows, write_and_read

IDENTITY = np.eye(4)
# A quarter turn from x to y, and a translation.
TRANSFORM = np.array([(0, 1, 0, 0), (-1, 0, 0, 0), (0, 0, 1, 0), (665_000.5, 20, 3, 1)])
ROWS = format_rows(np.c_[XYZ, np.full(40, 0.5)])
COLOUR_ROWS = format_rows(np.c_[XYZ, np.full(40, 0.5), RGB])


def make_scan(rows, transform=IDENTITY):
    pose = [transform[3, :3], *transform[:3, :3]]
    return ["8", "5", *format_rows(pose), *format_rows(transform), *rows]


@pytest.mark.parametrize("block_bytes", [150, text.BLOCK_BYTES])
def test_read_applies_each_transform(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    cloud = write_and_read(tmp_path / "a.ptx", [*make_scan(ROWS), *make_scan(ROWS, TRANSFORM)])
    x, y, z = XYZ.T
    assert_allclose(cloud.xyz, np.r_[XYZ, np.c_[665_000.5 - y, 20 + x, 3 + z]], atol=1e-8, rtol=0)
    assert list(cloud.columns) == ["intensity"]


@pytest.mark.parametrize("missing", ["0 0 0 0.5", "0.000 0.000 0.000 0.5 0 0 0"])
def test_missing_returns_are_skipped_rows(tmp_path, missing):
    cloud = write_and_read(tmp_path / "a.ptx", make_scan([missing, *COLOUR_ROWS[1:]], TRANSFORM))
    assert np.flatnonzero(~cloud.finite).tolist() == [0]
    assert_allclose(cloud.columns["green"][1:], RGB[1:, 1] / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([*make_scan(ROWS), *make_scan(ROWS[:30])], "40 points in scan 2, but contains 30"),
        ([*make_scan(ROWS[:39]), *make_scan(ROWS)], "'8' is not a complete point of scan 1"),
        (make_scan([*COLOUR_ROWS[:39], "1 2 3 0.5"]), "is not a complete point of scan 1"),
        (make_scan([*ROWS, ROWS[0]]), "scan 2 does not start with the column and row counts"),
        (make_scan(ROWS, TRANSFORM.T), "transform of scan 1 is invalid"),
        (["8", "5", *ROWS], "header of scan 1 is corrupt"),
        (["100000", "100000", *make_scan(ROWS)[2:]], "the limit is 100,000,000"),
    ],
)
def test_read_rejects_malformed_scan(tmp_path, lines, cause):
    with pytest.raises(PointKANError, match=cause):
        write_and_read(tmp_path / "a.ptx", lines)
