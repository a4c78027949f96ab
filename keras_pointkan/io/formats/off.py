"""OFF, including its variants with colours and normals."""

import re
from pathlib import Path

import numpy as np

from ..columns import concatenate_columns, make_point_cloud, split_columns
from ..point_cloud import COLOURS, NORMALS, XYZ, PointCloud, check_count
from . import text
from .polygons import add_faces, concatenate_ranges

# The vertex indices, the size of each face, and the colours of the faces that have one.
Faces = tuple[np.ndarray, np.ndarray, np.ndarray]


def read(path: Path) -> PointCloud:
    """Return the vertices and faces of `path`.

    Raises:
        ValueError: If the file is malformed, binary or not three-dimensional.
    """
    reader = text.LineReader(path)
    names, vertex_count, face_count = _read_header(reader)
    columns = concatenate_columns(
        split_columns(names, text.parse_matrix(lines, len(names), 3))
        for lines in reader.iter_next(vertex_count, "vertices")
    )
    cloud = make_point_cloud(columns or split_columns(XYZ, np.empty((0, 3))))
    try:
        indices, sizes, colours = _read_face_lines(reader, face_count)
    except ValueError:
        if (faces := _read_wrapped_faces(path)) is None:
            raise
        indices, sizes, colours = faces
    face_columns = split_columns(COLOURS, colours) if len(colours) == len(sizes) else None
    return add_faces(cloud, indices, sizes, face_columns)


def _read_header(reader: text.LineReader) -> tuple[list[str], int, int]:
    """Return the names of a vertex's values, the vertex count and the face count."""
    # ModelNet40 has files with no line break after OFF. The keyword itself is optional.
    keyword, rest = re.split(r"(?<=OFF)|(?=^\d)|$", reader.read_header_line().upper(), maxsplit=1)
    counts = (rest.strip() or reader.read_header_line()).split()
    if not re.fullmatch("((ST)?C?N?OFF)?", keyword) or len(counts) < 2 or not counts[0].isdecimal():
        raise ValueError("it does not start with the header of a three-dimensional text OFF file")
    names = [*XYZ, *(NORMALS if "N" in keyword else ()), *(COLOURS if "C" in keyword else ())]
    return names, int(counts[0]), check_count(int(counts[1]), "faces")


def _gather_faces(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Faces:
    """Split the records `values[starts[i] : ends[i]]`: a size, indices and an optional colour."""
    sizes = values[starts].astype(int)
    colour_starts = starts + 1 + sizes
    colours = values[colour_starts[ends - colour_starts >= 3, None] + np.arange(3)]
    return values[np.repeat(starts + 1, sizes) + concatenate_ranges(sizes)], sizes, colours


def _read_face_lines(reader: text.LineReader, face_count: int) -> Faces:
    """Read one face per line, as is usual."""
    blocks: list[Faces] = [(np.empty(0), np.empty(0, int), np.empty((0, 3)))]
    for lines in reader.iter_next(face_count, "faces"):
        values, offsets = text.parse_numbers(lines)
        sizes = values[offsets[:-1]]
        if not (is_valid := (sizes >= 0) & (sizes < np.diff(offsets))).all():
            raise text.make_line_error(lines, int(is_valid.argmin()), "has too few vertex indices")
        blocks.append(_gather_faces(values, offsets[:-1], offsets[1:]))
    indices, sizes, colours = map(np.concatenate, zip(*blocks, strict=True))
    return indices, sizes, colours


def _read_wrapped_faces(path: Path) -> Faces | None:
    """Read faces with line breaks anywhere, or return `None` unless they fill the file exactly.

    Either no face has a colour, or each face's colour ends the line of its last index.
    """
    reader = text.LineReader(path)
    _, vertex_count, face_count = _read_header(reader)
    for _ in reader.iter_next(vertex_count):
        pass
    blocks = [text.parse_numbers(lines) for lines in reader.iter_remaining()]
    if not blocks:
        return None
    values = np.concatenate([block_values for block_values, _ in blocks])
    line_sizes = np.concatenate([np.diff(offsets) for _, offsets in blocks])
    # For each value, where a record ends if that value is its last index.
    for record_ends in (np.arange(len(values)) + 1, np.cumsum(line_sizes).repeat(line_sizes)):
        offsets = [0]
        while len(offsets) <= face_count and (start := offsets[-1]) < len(values):
            size = values.item(start)
            if not (size.is_integer() and 0 < size < len(values) - start):
                break
            offsets.append(record_ends.item(start + int(size)))
        if len(offsets) == face_count + 1 and offsets[-1] == len(values):
            return _gather_faces(values, np.array(offsets[:-1]), np.array(offsets[1:]))
    return None
