"""PLY, text or binary."""

import dataclasses
import io
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..columns import concatenate_columns, downcast_column, make_point_cloud, standardize_names
from ..point_cloud import Columns, PointCloud, check_count, make_truncation_error
from .binary import MAX_HEADER_LINES, has_binary_encoding, read_records
from .polygons import add_faces, concatenate_ranges

if TYPE_CHECKING:
    import pyarrow as pa

DTYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
GEOMETRY_ELEMENTS = ("vertex", "face", "tristrips")
INDEX_PROPERTIES = ("vertex_indices", "vertex_index")
SIZES_SUFFIX = " sizes"  # appended to a list property's name for the column of list lengths


@dataclasses.dataclass
class Element:
    """An element declaration of the header.

    Attributes:
        name: Such as `"vertex"` or `"face"`.
        count: The number of rows.
        properties: By name, the dtype of the values, and for a list the dtype of its length.
    """

    name: str
    count: int
    properties: dict[str, tuple[np.dtype, np.dtype | None]]


def read(path: Path) -> PointCloud:
    """Return the vertices and faces of `path`, with all of their scalar properties.

    Raises:
        ValueError: If the file is malformed or has no vertices.
    """
    tables = _read_binary(path) if has_binary_encoding(path, b"format") else _read_text(path)
    if "vertex" not in tables:
        raise ValueError("it has no points")
    cloud = make_point_cloud(_remove_lists(tables.pop("vertex")))
    for element_name, columns in tables.items():
        name = next((name for name in INDEX_PROPERTIES if name in columns), None)
        if name and element_name == "face":
            face_columns = _remove_lists(dict(columns))
            add_faces(cloud, columns[name], columns[name + SIZES_SUFFIX], face_columns)
        elif name and element_name == "tristrips":
            faces = _triangulate_strips(columns[name], columns[name + SIZES_SUFFIX])
            add_faces(cloud, faces.ravel(), np.full(len(faces), 3))
    return cloud


def _remove_lists(columns: Columns) -> Columns:
    for name in [name for name in columns if name.endswith(SIZES_SUFFIX)]:
        del columns[name], columns[name.removesuffix(SIZES_SUFFIX)]
    return columns


def _triangulate_strips(strips: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each three consecutive indices, with a consistent winding. -1 restarts a strip."""
    strips = np.insert(strips.astype(int), np.cumsum(sizes, dtype=int), -1)
    positions = np.arange(len(strips))
    is_odd = (positions - np.maximum.accumulate(np.where(strips < 0, positions, -1))) % 2 == 0
    faces = np.lib.stride_tricks.sliding_window_view(strips, 3)
    return np.where(is_odd[:-2, None], faces[:, ::-1], faces)[(faces >= 0).all(axis=1)]


def _parse_dtype(type_name: str, byte_order: str) -> np.dtype:
    dtype = np.dtype(byte_order + np.dtype(DTYPES.get(type_name, type_name)).str[1:])
    if dtype.kind not in "fiu":
        raise TypeError
    return dtype


def _read_header(read_line: Callable[[], str]) -> list[Element]:
    """Return the elements to read: those that have rows, up to the last geometry element."""
    if read_line().strip().lower() != "ply":
        raise ValueError("it does not start with the signature 'ply'")
    byte_order = "="
    elements: list[Element] = []
    for _ in range(MAX_HEADER_LINES):
        line = read_line()
        try:
            match line.split():
                case ["format", encoding, *_]:
                    byte_order = BYTE_ORDERS[encoding]
                case ["element", name, count]:
                    elements.append(Element(name, check_count(int(count), f"{name} rows"), {}))
                case ["property", "list", size_type, value_type, name]:
                    elements[-1].properties[name] = (
                        _parse_dtype(value_type, byte_order),
                        _parse_dtype(size_type, byte_order),
                    )
                case ["property", value_type, *tokens]:
                    dtype = _parse_dtype(value_type, byte_order)
                    elements[-1].properties["_".join(tokens)] = (dtype, None)
                case ["end_header"]:
                    break
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"its header has an invalid line: {line[:60]!r}") from None
    else:
        raise ValueError("it is truncated: its header has no 'end_header' line")
    for element in elements:
        names = standardize_names(list(element.properties))
        element.properties = dict(zip(names, element.properties.values(), strict=True))
    while elements and elements[-1].name not in GEOMETRY_ELEMENTS:
        elements.pop()
    return [element for element in elements if element.count]


def _read_text(path: Path) -> dict[str, Columns]:
    from . import text

    def parse_block(lines: "pa.Array", element: Element) -> Columns:
        values, offsets = text.parse_numbers(lines)
        cursors = offsets[:-1].astype(int)
        columns = {}
        for name, (_, size_dtype) in element.properties.items():
            current = values.take(cursors, mode="clip")
            cursors = cursors + 1
            ends = cursors + current if size_dtype else cursors
            if not (is_valid := (ends >= cursors) & (ends <= offsets[1:])).all():
                raise text.make_line_error(lines, int(is_valid.argmin()), "has too few numbers")
            if size_dtype:
                columns[name + SIZES_SUFFIX] = sizes = current.astype(int)
                columns[name] = values[np.repeat(cursors, sizes) + concatenate_ranges(sizes)]
                cursors = cursors + sizes
            else:
                columns[name] = downcast_column(name, current)
        return columns

    reader = text.LineReader(path)
    tables = {}
    for element in _read_header(reader.read_header_line):
        blocks = reader.iter_next(element.count, f"{element.name} rows")
        tables[element.name] = concatenate_columns(parse_block(lines, element) for lines in blocks)
    return tables


def _read_binary(path: Path) -> dict[str, Columns]:
    with path.open("rb") as file:
        elements = _read_header(lambda: file.readline().decode("latin-1"))
        return {element.name: _read_binary_element(file, element) for element in elements}


def _read_binary_element(file: io.BufferedReader, element: Element) -> Columns:
    """Use a single read if every row's lists have the lengths of the first row's, as is usual."""
    start = file.tell()
    first_row = _read_variable_rows(file, element, 1)
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for name, (value_dtype, size_dtype) in element.properties.items():
        if size_dtype:
            fields.append((name + SIZES_SUFFIX, size_dtype, ()))
            fields.append((name, value_dtype, (len(first_row[name]),)))
        else:
            fields.append((name, value_dtype, ()))
    dtype = np.dtype(fields)
    size_names = [name for name in first_row if name.endswith(SIZES_SUFFIX)]
    available_bytes = file.seek(0, io.SEEK_END) - file.seek(start)
    if not size_names or available_bytes >= element.count * dtype.itemsize:
        rows = read_records(file, dtype, element.count, f"{element.name} rows")
        if all((rows[name] == first_row[name][0]).all() for name in size_names):
            return {name: rows[name].reshape(-1) for name in first_row}
    file.seek(start)
    return _read_variable_rows(file, element, element.count)


def _read_variable_rows(file: io.BufferedReader, element: Element, count: int) -> Columns:
    properties = element.properties
    buffers = {name: bytearray() for name in properties}
    sizes = {name: list[int]() for name, (_, size_dtype) in properties.items() if size_dtype}
    steps = [
        (buffers[name], dtype.itemsize, sizes.get(name), size_dtype and _make_struct(size_dtype))
        for name, (dtype, size_dtype) in properties.items()
    ]
    for row in range(count):
        try:
            for buffer, byte_count, list_sizes, size_struct in steps:
                if size_struct and list_sizes is not None:
                    list_sizes += size_struct.unpack(file.read(size_struct.size))
                    byte_count *= check_count(list_sizes[-1], "vertices in a face")
                buffer += (chunk := file.read(byte_count))
                if len(chunk) < byte_count:
                    raise struct.error
        except struct.error:
            raise make_truncation_error(row, element.count, f"{element.name} rows") from None
    columns = {name + SIZES_SUFFIX: np.array(values) for name, values in sizes.items()}
    return columns | {
        name: np.frombuffer(buffers[name], dtype) for name, (dtype, _) in properties.items()
    }


def _make_struct(dtype: np.dtype) -> struct.Struct:
    return struct.Struct((">" if dtype.byteorder == ">" else "<") + dtype.char)
