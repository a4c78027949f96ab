"""STL, binary or text."""

import struct
from pathlib import Path

import numpy as np

from ..point_cloud import PointCloud
from .binary import read_head, read_records
from .polygons import add_faces

HEADER_BYTES = 84
TRIANGLE = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])


def read(path: Path) -> PointCloud:
    """Return the mesh in `path`, with three vertices per triangle.

    Raises:
        ValueError: If the file is malformed.
    """
    head = read_head(path)
    count = struct.unpack_from("<I", head, 80)[0] if len(head) >= HEADER_BYTES else -1
    # Binary files may also start with "solid", so that keyword does not identify the encoding.
    has_binary_size = path.stat().st_size == HEADER_BYTES + count * TRIANGLE.itemsize
    if not has_binary_size and (count < 0 or b"facet" in head.replace(b"\0", b"").lower()[7:]):
        xyz = _read_text(path)
    else:
        with path.open("rb") as file:
            file.seek(HEADER_BYTES)
            xyz = read_records(file, TRIANGLE, count, "triangles")["vertices"].reshape(-1, 3)
    return add_faces(PointCloud(xyz), np.arange(len(xyz)), np.full(len(xyz) // 3, 3))


def _read_text(path: Path) -> np.ndarray:
    import pyarrow.compute as pc

    from . import text

    blocks = [np.empty((0, 3))]
    last_line = ""
    for lines in text.LineReader(path).iter_remaining():
        lines = pc.ascii_lower(lines)
        vertices = lines.filter(pc.starts_with(lines, "vertex"))
        blocks.append(text.parse_matrix(pc.ascii_ltrim(vertices, "vertex \t"), 3))
        last_line = lines[-1].as_py()
    xyz = np.concatenate(blocks)
    if len(xyz) % 3 or not last_line.replace(" ", "").startswith("endsolid"):
        raise ValueError("it is truncated, or not STL: it does not end with 'endsolid'")
    return xyz
