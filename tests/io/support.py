"""Constant test data, and helpers that write it to files."""

import laspy
import numpy as np
import pytest

from keras_pointkan import PointKANError, io

XYZ = np.random.default_rng(0).normal(size=(40, 3)).round(3)
NORMALS = (XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)).round(4)
RGB = np.random.default_rng(1).integers(256, size=(40, 3))
GEOREFERENCED = XYZ + np.array([665_187.0, 5_648_349.0, 241.0])
# A concave polygon of area 3. A fan from its first vertex has inverted triangles.
L_SHAPE = np.array([(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)])


def format_rows(rows, separator=" "):
    return [separator.join(map(str, row)) for row in np.asarray(rows, object).tolist()]


def write_and_read(path, content, **options):
    """Write `content`, which is bytes, a string or a list of lines, and read it with `io.read`."""
    content = "\n".join(content) + "\n" if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return io.read(path, **options)


def assert_rejected(path, content, cause):
    """Assert that reading `path` fails with `cause`. If `content` is `None`, `path` must exist."""
    with pytest.raises(PointKANError, match=f"Cannot use .*{path.name}: .*({cause})"):
        io.read(path) if content is None else write_and_read(path, content)


def write_las(path):
    las = laspy.create(point_format=3)
    las.header.offsets = GEOREFERENCED.min(axis=0).round()
    las.header.scales = [0.001] * 3
    las.x, las.y, las.z = GEOREFERENCED.T
    las.intensity = RGB[:, 0]
    las.classification = np.arange(40) % 3
    las.write(path)
    return path
