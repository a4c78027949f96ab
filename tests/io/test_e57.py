"""E57 files written with pye57."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_pointkan import io
from tests.io.support import RGB, XYZ, assert_rejected

pye57 = pytest.importorskip("pye57")
POSITIONS = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), XYZ.T, strict=True))


@pytest.fixture
def path(tmp_path):
    """Two scans. The second has a pose, colours and 4 invalid rows."""
    colours = dict(zip(("colorRed", "colorGreen", "colorBlue"), RGB.T, strict=True))
    states = {"cartesianInvalidState": np.array([1, 1, 2, 2] + [0] * 36)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(POSITIONS)
        file.write_scan_raw(
            POSITIONS | colours | states,
            rotation=np.array([0.5**0.5, 0, 0, 0.5**0.5]),
            translation=np.array([10.0, 0, 0]),
        )
    return tmp_path / "a.e57"


def test_all_scans_are_read_with_their_poses(path, monkeypatch):
    monkeypatch.setattr("keras_pointkan.io.formats.e57.CHUNK_POINTS", 16)
    cloud = io.read(path)
    posed = np.c_[10 - XYZ[:, 1], XYZ[:, 0], XYZ[:, 2]]
    assert_allclose(cloud.xyz, np.vstack([XYZ, XYZ[:4], posed[4:]]), atol=1e-6)
    assert np.flatnonzero(~cloud.finite).tolist() == [40, 41, 42, 43]
    assert_allclose(cloud.columns["red"], np.r_[[np.nan] * 40, RGB[:, 0] / 255], atol=1e-6)


def test_spherical_scan_with_16_bit_colours(tmp_path):
    libe57 = pye57.libe57
    ranges = np.linalg.norm(XYZ, axis=1)
    fields = {
        "sphericalRange": np.r_[0, 0, ranges[2:]],
        "sphericalAzimuth": np.arctan2(XYZ[:, 1], XYZ[:, 0]),
        "sphericalElevation": np.arcsin(XYZ[:, 2] / ranges),
        **dict.fromkeys(("colorRed", "colorGreen", "colorBlue"), RGB[:, 0] * 257.0),
    }
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        image = file.image_file
        prototype = libe57.StructureNode(image)
        buffers = libe57.VectorSourceDestBuffer()
        for name, values in fields.items():
            is_colour = name.startswith("color")
            node = libe57.IntegerNode(image, 0, 0, 65535) if is_colour else libe57.FloatNode(image)
            prototype.set(name, node)
            buffers.append(libe57.SourceDestBuffer(image, name, values, 40, True, True))
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        scan = libe57.StructureNode(image)
        scan.set("points", points)
        file.data3d.append(scan)
        writer = points.writer(buffers)
        writer.write(40)
        writer.close()
    cloud = io.read(tmp_path / "a.e57")
    assert cloud.skipped == 2
    assert_allclose(cloud.xyz[2:], XYZ[2:], atol=1e-9)
    assert_allclose(cloud.columns["blue"], RGB[:, 0] / 255, atol=1e-6)


def test_truncated_file_is_refused(path, capfd):
    assert_rejected(path, path.read_bytes()[:-1024], "truncated or corrupt")
    assert capfd.readouterr() == ("", "")


def test_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    assert_rejected(path, None, r"pip install 'keras-pointkan\[e57\]'")
