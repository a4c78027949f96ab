"""Leica PTX: one or more gridded scans, each with a transform to common coordinates."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..columns import concatenate_columns, downcast_column, make_point_cloud
from ..point_cloud import COLOURS, XYZ, Columns, PointCloud
from . import text

COLUMN_NAMES = (*XYZ, "intensity", *COLOURS)
ROW_WIDTHS = (3, 4, 7, 10)  # some writers append normals, which are not read
# The scanner's position and three axes, and then the four rows of the transform.
POSE_WIDTHS = [3, 3, 3, 3, 4, 4, 4, 4]


def read(path: Path) -> PointCloud:
    """Read all scans of a PTX file.

    Args:
        path: The file.

    Returns:
        A cloud without faces, with one row per grid cell and each scan's transform applied.
        A missing return, which is stored at 0, 0, 0, has NaN coordinates.

    Raises:
        ValueError: If a header or a row is malformed, or a scan is truncated.
    """
    columns = concatenate_columns(_iter_blocks(text.LineReader(path)))
    if not columns:
        raise ValueError("it has no points")
    for name in COLUMN_NAMES[3:]:
        if np.isnan(columns[name]).all():
            del columns[name]
    return make_point_cloud(columns)


def _iter_blocks(reader: text.LineReader) -> Iterator[Columns]:
    scan_number = 0
    while reader.has_next():
        scan_number += 1
        row_count, transform = _read_header(reader, scan_number)
        for lines in reader.iter_next(row_count, f"points in scan {scan_number}"):
            yield _parse_rows(lines, transform, scan_number)


def _read_header(reader: text.LineReader, scan_number: int) -> tuple[int, np.ndarray]:
    """Return a scan's row count, and its transform of shape `(4, 4)` for row vectors."""
    row_count = 1
    for _ in range(2):
        line = reader.read_header_line()
        if not line.isdecimal():
            raise ValueError(
                f"scan {scan_number} does not start with the column and row counts of a PTX "
                f"header: found {line[:40]!r}"
            )
        row_count *= int(line)
    values, offsets = text.parse_numbers(pa.array([reader.read_header_line() for _ in POSE_WIDTHS]))
    if np.diff(offsets).tolist() != POSE_WIDTHS:
        raise ValueError(
            f"the header of scan {scan_number} is corrupt: after the counts, it needs four lines "
            "of 3 numbers and four lines of 4"
        )
    transform = values[-16:].reshape(4, 4)
    is_affine = np.isfinite(transform).all() and np.allclose(transform[:, 3], (0, 0, 0, 1))
    if not is_affine or not np.linalg.det(transform):
        raise ValueError(
            f"the transform of scan {scan_number} is invalid: it must be invertible, with the "
            "translation in its last row and 0, 0, 0, 1 in its last column"
        )
    return row_count, transform


def _parse_rows(lines: pa.Array, transform: np.ndarray, scan_number: int) -> Columns:
    values, offsets = text.parse_numbers(lines)
    widths = np.diff(offsets)
    columns = [
        np.where(index < widths, values.take(offsets[:-1] + index, mode="clip"), np.nan)
        for index in range(len(COLUMN_NAMES))
    ]
    xyz = np.stack(columns[:3], axis=1)
    is_missing = (xyz == 0).all(axis=1)  # such a row may omit its colour
    is_valid = is_missing | (np.isin(widths, ROW_WIDTHS) & (widths == widths[is_missing.argmin()]))
    if not is_valid.all():
        problem = f"is not a complete point of scan {scan_number}"
        raise text.make_line_error(lines, int(is_valid.argmin()), problem)
    xyz[is_missing] = np.nan
    with np.errstate(invalid="ignore", over="ignore"):
        columns[:3] = (xyz @ transform[:3, :3] + transform[3, :3]).T
    pairs = zip(COLUMN_NAMES, columns, strict=True)
    return {name: downcast_column(name, column) for name, column in pairs}
