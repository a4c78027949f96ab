"""The Point Cloud Library's PCD: text, binary or compressed, with legacy or current headers."""

import io
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..columns import (
    IGNORED,
    concatenate_columns,
    make_point_cloud,
    split_columns,
    standardize_names,
)
from ..point_cloud import COLOURS, Columns, PointCloud, check_count
from .binary import MAX_HEADER_LINES, has_binary_encoding, read_records

MAX_ROW_BYTES = 1 << 16
PACKED_COLOUR_FIELDS = ("rgb", "rgba")


def read(path: Path) -> PointCloud:
    """Return the points of `path` with their scalar fields. Packed colours are unpacked.

    Raises:
        ValueError: If the file is malformed or has no points.
    """
    columns = _read_binary(path) if has_binary_encoding(path, b"data") else _read_text(path)
    for name in PACKED_COLOUR_FIELDS:
        if name in columns and columns[name].itemsize == 4:
            channels = np.ascontiguousarray(columns.pop(name)).view(np.uint8).reshape(-1, 4)
            columns |= dict(zip(COLOURS, channels.T[2::-1], strict=True))
    return make_point_cloud(columns)


def _read_header(read_line: Callable[[], str]) -> dict[str, list[str]]:
    header = {}
    for _ in range(MAX_HEADER_LINES):
        key, *tokens = read_line().split() or [""]
        header[key.upper()] = tokens
        if "DATA" in header:
            return header
    raise ValueError("it is truncated, or not PCD: its header has no DATA line")


def _parse_layout(header: dict[str, list[str]]) -> tuple[list[str], np.dtype, int]:
    """Return the field names, the dtype of one row and the number of points."""
    try:
        fields = header.get("FIELDS") or header["COLUMNS"]
        kinds = header.get("TYPE", ["F"] * len(fields))
        sizes = header.get("SIZE", ["4"] * len(fields))
        lengths = list(map(int, header.get("COUNT", ["1"] * len(fields))))
        names = [
            name if length == 1 else IGNORED
            for name, length in zip(standardize_names(fields), lengths, strict=True)
        ]
        dtype = np.dtype(
            [
                ("", f"<{kind.lower()}{size}", (length,))
                for kind, size, length in zip(kinds, sizes, lengths, strict=True)
            ]
        )
        count = int(header.get("POINTS", [0])[0]) or (
            int(header["WIDTH"][0]) * int(header.get("HEIGHT", [1])[0])
        )
        if not 0 < dtype.itemsize <= MAX_ROW_BYTES or min(lengths) < 0:  # padding may have COUNT 0
            raise ValueError
    except (KeyError, IndexError, TypeError, ValueError):
        raise ValueError(
            "its header's FIELDS, SIZE, TYPE, COUNT and POINTS are missing or inconsistent"
        ) from None
    if not check_count(count):
        raise ValueError("it has no points")
    return names, dtype, count


def _read_text(path: Path) -> Columns:
    from . import text

    reader = text.LineReader(path)
    names, dtype, count = _parse_layout(_read_header(reader.read_header_line))
    cell_names = [name for index, name in enumerate(names) for _ in range(dtype[index].shape[0])]
    min_width = max(
        (index + 1 for index, name in enumerate(cell_names) if name != IGNORED), default=1
    )

    def convert_block(values: np.ndarray) -> Columns:
        columns = split_columns(cell_names, values)
        for name in set(PACKED_COLOUR_FIELDS) & set(cell_names):
            # Writers print the four bytes either as an integer or as the float with those bits.
            packed = np.nan_to_num(values[:, cell_names.index(name)])
            is_integer = (packed >= 1) & (packed < 2**32) & (packed % 1 == 0)
            integer_bits = np.where(is_integer, packed, 0).astype("<u4")
            float_bits = np.where(is_integer, 0, packed).astype("<f4").view("<u4")
            columns[name] = np.where(is_integer, integer_bits, float_bits)
        return columns

    return concatenate_columns(
        convert_block(text.parse_matrix(lines, len(cell_names), min_width))
        for lines in reader.iter_next(count)
    )


def _read_binary(path: Path) -> Columns:
    with path.open("rb") as file:
        header = _read_header(lambda: file.readline().decode("latin-1"))
        names, dtype, count = _parse_layout(header)
        if header["DATA"][0].lower() == "binary_compressed":
            return _read_compressed(file, names, dtype, count)
        rows = read_records(file, dtype, count, "points")
    return {name: rows[f"f{index}"][:, 0] for index, name in enumerate(names) if name != IGNORED}


def _read_compressed(
    file: io.BufferedReader, names: list[str], dtype: np.dtype, count: int
) -> Columns:
    """Read LZF-compressed data, which is stored field by field."""
    import lzf

    compressed_size, size = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
    compressed = file.read()[:compressed_size]
    is_complete = len(compressed) == compressed_size and size == count * dtype.itemsize
    data = lzf.decompress(compressed, size) if is_complete else None
    if data is None or len(data) != size:
        raise ValueError(
            f"it is truncated or corrupt: its data does not decompress to {count:,} points"
        )
    columns = {}
    offset = 0
    for index, name in enumerate(names):
        if name != IGNORED:
            columns[name] = np.frombuffer(data, dtype[index].base, count, offset)
        offset += count * dtype[index].itemsize
    return columns
