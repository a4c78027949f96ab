"""Wavefront OBJ. Material files are not opened."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import concatenate_columns, make_point_cloud, split_columns
from ..point_cloud import COLOURS, NORMALS, XYZ, PointCloud
from . import text
from .polygons import add_faces

FREE_FORM_SURFACES = ("surf", "bsp", "bzp", "cdp")
FREE_FORM_CURVES = ("curv", "cdc")
OTHER_ELEMENTS = (*FREE_FORM_SURFACES, *FREE_FORM_CURVES, "p")
NUMBER_PATTERN = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"


def read(path: Path) -> PointCloud:
    """Return the vertices and faces of all objects in `path`.

    Raises:
        ValueError: If the file is malformed, has no vertices, has free-form geometry, or has both
            points and faces.
    """
    vertex_blocks = []
    normal_blocks = []
    index_blocks = []
    size_blocks = []
    other_elements: set[str] = set()
    vertex_count = 0
    partial_line = ""
    last_line = ""
    for lines in text.LineReader(path).iter_remaining():
        if partial_line or text.may_contain(lines, b"\\"):  # a backslash continues a line
            joined = (partial_line + "\n".join(lines.to_pylist()) + "\n").replace("\\\n", " ")
            *complete_lines, partial_line = joined.split("\n")
            lines = pa.array(complete_lines, pa.string())
        is_vertex, vertices = _select_statements(lines, "v")
        is_face, faces = _select_statements(lines, "f")
        is_normal, normals = _select_statements(lines, "vn")
        other_elements |= _find_other_elements(lines.filter(~(is_vertex | is_face | is_normal)))
        vertex_blocks.append(split_columns([*XYZ, *COLOURS], text.parse_matrix(vertices, 6, 3)))
        normal_blocks.append(split_columns(NORMALS, _parse_normals(normals)))
        if text.may_contain(faces, b"/"):
            faces = pc.replace_substring_regex(faces, r"/\S*", "")
        indices, offsets = text.parse_numbers(faces)
        size_blocks.append(np.diff(offsets))
        if len(lines):
            last_line = lines[-1].as_py()
        # A negative index is relative to the number of vertices that precede its face.
        preceding = np.repeat(vertex_count + np.cumsum(is_vertex)[is_face], size_blocks[-1])
        index_blocks.append(np.where(indices < 0, indices + preceding, indices - 1))
        vertex_count += len(vertices)
    if not vertex_count:
        raise ValueError("it has no vertices: no line starts with 'v'")
    if len(tokens := last_line.split()) < 4 and tokens[0] in ("f", "v", "vn"):
        raise ValueError(f"it is truncated: its last line is {last_line[:60]!r}")
    columns = concatenate_columns(vertex_blocks)
    if np.isnan(columns["blue"]).any():
        columns = {axis: columns[axis] for axis in XYZ}
    cloud = make_point_cloud(columns)
    add_faces(cloud, np.concatenate(index_blocks), np.concatenate(size_blocks))
    _check_other_elements(other_elements, cloud.faces is not None)
    normal_columns = concatenate_columns(normal_blocks)
    if cloud.faces is not None:
        cloud.has_normals = len(normal_columns["nx"]) > 0
    elif len(normal_columns["nx"]) == vertex_count:
        cloud.columns |= normal_columns
    return cloud


def _select_statements(lines: pa.Array, keyword: str) -> tuple[np.ndarray, pa.Array]:
    """Return a mask of the lines that start with `keyword`, and the arguments of those lines."""
    mask = pc.or_(pc.starts_with(lines, f"{keyword} "), pc.starts_with(lines, f"{keyword}\t"))
    # `ascii_ltrim` takes a set of characters, which must not consume the "n" of "vn nan".
    arguments = pc.ascii_ltrim(lines.filter(mask), "vn" if keyword == "vn" else f"{keyword} \t")
    if keyword == "vn":
        arguments = pc.ascii_ltrim_whitespace(arguments)
    return mask.to_numpy(zero_copy_only=False), arguments


def _parse_normals(lines: pa.Array) -> np.ndarray:
    """Parse normals. One that is not three numbers, such as MSVC's `-1.#IND`, becomes NaN."""
    try:
        return text.parse_matrix(lines, 3)
    except ValueError:
        is_valid = pc.match_substring_regex(lines, rf"^({NUMBER_PATTERN}(\s+|$)){{3}}$")
        return text.parse_matrix(pc.if_else(is_valid, lines, "nan nan nan"), 3)


def _find_other_elements(lines: pa.Array) -> set[str]:
    """Return the keywords of `OTHER_ELEMENTS` that start one of `lines`."""
    lines = lines.filter(pc.invert(pc.starts_with(lines, "vt")))
    matches = pc.extract_regex(lines, rf"^(?P<keyword>{'|'.join(OTHER_ELEMENTS)})\s")
    return set(pc.struct_field(matches, "keyword").drop_null().unique().to_pylist())


def _check_other_elements(keywords: set[str], has_faces: bool) -> None:
    """Refuse elements that would be omitted, or whose control points would be read as a cloud."""
    free_form = FREE_FORM_SURFACES if has_faces else (*FREE_FORM_SURFACES, *FREE_FORM_CURVES)
    if found := sorted(keywords.intersection(free_form)):
        raise ValueError(
            f"it has free-form geometry ({found[0]!r} statements), which is not supported. "
            "Export it as a polygon mesh"
        )
    if has_faces and "p" in keywords:
        raise ValueError(
            "it has both points ('p' statements) and faces, so it is ambiguous which are the "
            "shape. Export only one of them"
        )
