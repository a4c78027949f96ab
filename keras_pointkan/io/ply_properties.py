"""Encoding of columns as the properties of a binary little-endian PLY element."""

import re
from collections.abc import Collection

import numpy as np

from .point_cloud import COLOURS, Columns

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
    # Not in the original specification, so only for integers that a double cannot hold.
    "i8": "int64",
    "u8": "uint64",
}
COLLISION_PREFIX = "input_"
MAX_CATEGORIES = 256  # a text column with more distinct values is not listed in the header


def escape_text(text: str) -> str:
    """Return `text` as one line of ASCII, with backslash escapes."""
    return text.encode("unicode_escape").decode()


def encode_columns(columns: Columns, reserved: Collection[str], comments: list[str]) -> Columns:
    """Convert columns to names and dtypes that PLY can store, without loss.

    Args:
        columns: Arrays of shape `(rows,)`.
        reserved: Names in use. A column with such a name gets `COLLISION_PREFIX`.
        comments: Header lines, to which the values of each categorical text column are appended.

    Returns:
        Arrays of shape `(rows,)`, or `(rows, length)` for a list of bytes.
    """
    properties: Columns = {}
    for name, column in columns.items():
        key = re.sub(r"\s", "_", escape_text(name))
        while key in reserved or key in properties or (key != name and key in columns):
            key = COLLISION_PREFIX + key
        if column.dtype.kind not in "fiub":
            properties[key] = _encode_text(key, column, comments)
        else:
            properties[key] = _encode_colour(column) if name in COLOURS else _encode_numbers(column)
    return properties


def _encode_numbers(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "b":
        return column.astype(np.uint8)
    if column.dtype.kind == "f":
        return column.astype(np.float32 if column.itemsize <= 4 else np.float64, copy=False)
    if column.itemsize <= 4:
        return column
    magnitude = max(-int(column.min(initial=0)), int(column.max(initial=0)))
    if magnitude < 2**31:
        return column.astype(np.int32)
    return column.astype(np.float64) if magnitude <= 2**53 else column


def _encode_colour(column: np.ndarray) -> np.ndarray:
    """Return fractions as the 8-bit or 16-bit integers from which they were scaled, if any."""
    if column.dtype.kind == "f" and ((column >= 0) & (column <= 1)).all():
        for dtype in (np.uint8, np.uint16):
            maximum = np.iinfo(dtype).max
            integers = np.rint(column * np.float32(maximum)).astype(dtype)
            if np.array_equal(np.divide(integers, maximum, dtype=np.float32), column):
                return integers
    return _encode_numbers(column)


def _encode_text(name: str, column: np.ndarray, comments: list[str]) -> np.ndarray:
    """Return indices into values listed in `comments`, or else zero-padded UTF-8."""
    if column.dtype.kind == "S":
        column = np.char.decode(column, "utf-8", "backslashreplace")
    values, codes = np.unique(column.astype(str), return_inverse=True)
    if len(values) <= MAX_CATEGORIES:
        comments += [f"comment {name} {i} {escape_text(value)}" for i, value in enumerate(values)]
        return codes.astype(np.int32)
    encoded = np.char.encode(values, "utf-8", "backslashreplace")
    return encoded.view(np.uint8).reshape(len(values), -1)[codes]


def _get_length_dtype(values: np.ndarray) -> np.dtype:
    return np.dtype("u1" if values.shape[1] < 256 else "<u4")


def declare_properties(element: str, properties: Columns) -> list[str]:
    """Return the header lines of `element`. A two-dimensional array is a list property."""
    lines = [f"element {element} {len(next(iter(properties.values())))}"]
    for name, values in properties.items():
        type_name = TYPE_NAMES[values.dtype.str[1:]]
        if values.ndim == 2:
            type_name = f"list {TYPE_NAMES[_get_length_dtype(values).str[1:]]} {type_name}"
        lines.append(f"property {type_name} {name}")
    return lines


def pack_records(properties: Columns) -> np.ndarray:
    """Return the rows of `properties` as a structured array, in the layout that they declare."""
    arrays = []
    for values in properties.values():
        if values.ndim == 2:
            arrays.append(np.full(len(values), values.shape[1], _get_length_dtype(values)))
        arrays.append(values)
    dtype = [("", array.dtype.newbyteorder("<"), array.shape[1:]) for array in arrays]
    return np.rec.fromarrays(arrays, np.dtype(dtype))
