"""LAS and LAZ, read by laspy."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path

import laspy
import lazrs
import numpy as np

from ..columns import concatenate_columns, make_point_cloud, standardize_names
from ..point_cloud import (
    COLOURS,
    NOISE_CLASSES,
    XYZ,
    Columns,
    PointCloud,
    check_count,
    make_truncation_error,
)
from .binary import read_head
from .las_crs import read_units
from .laz import select_backend

CHUNK_POINTS = 500_000
ALL_DIMENSIONS = laspy.DecompressionSelection.all()
OPTIONAL_DIMENSIONS = ("intensity", *COLOURS, "nir", "classification", "return_number", "user_data")
WITHHELD = " withheld"  # column names are stripped, so none can collide with this
LAYOUT = struct.Struct("<4s92xII")  # the signature, the offset of the points, the VLR count
VLR_HEADER_BYTES = 54


def read(path: Path) -> PointCloud:
    """Return the scaled points of `path`, with z in the unit of x and y.

    The columns are `OPTIONAL_DIMENSIONS`, any extra dimensions, and `number_of_returns`. Withheld
    points and those of `NOISE_CLASSES` are excluded.

    Raises:
        ValueError: If the file is malformed, has no points or has a geographic CRS.
    """
    with open_reader(path) as file:
        check_count(file.header.point_count)
        units = read_units(path, file.header)
        columns = _read_columns(file)
    if units.vertical_scale != 1:
        columns["z"] *= units.vertical_scale
    is_excluded = columns.pop(WITHHELD).astype(bool)
    for noise_class in NOISE_CLASSES:
        is_excluded |= columns["classification"] == noise_class
    cloud = make_point_cloud(columns)
    cloud.metres_per_unit = units.horizontal
    cloud.exclude_rows(is_excluded, "withheld or classified as noise (class 7 or 18)")
    return cloud


@contextlib.contextmanager
def open_reader(
    path: Path, selection: laspy.DecompressionSelection = ALL_DIMENSIONS
) -> Iterator[laspy.LasReader]:
    """Validate the header of `path`, and open it for streaming, at any size.

    Args:
        path: The LAS or LAZ file.
        selection: The dimensions to decompress. It applies to LAZ point formats 6 to 10.

    Raises:
        ValueError: If the file has no points or is malformed, also while the block reads it.
    """
    _check_layout(path)
    try:
        with laspy.open(path, read_evlrs=False, decompression_selection=selection) as file:
            header = file.header
            if not (declared := header.point_count):
                raise ValueError("it has no points")
            data_size = path.stat().st_size - header.offset_to_point_data
            if header.are_points_compressed:
                file.laz_backend = select_backend(path, header)
            elif (available := data_size // header.point_format.size) < declared:
                raise make_truncation_error(available, declared)
            yield file
    except (laspy.LaspyException, lazrs.LazrsError, struct.error) as error:
        raise ValueError(f"it is truncated, or not LAS ({error})") from None


def _check_layout(path: Path) -> None:
    """Check the sizes for which laspy allocates memory before it reads."""
    signature, offset, record_count = LAYOUT.unpack_from(read_head(path).ljust(LAYOUT.size, b"\0"))
    if (
        signature == b"LASF"
        and not record_count * VLR_HEADER_BYTES <= offset <= path.stat().st_size
    ):
        raise ValueError(
            f"it is truncated or corrupt: its header declares {record_count:,} records, "
            f"and points from byte {offset:,}"
        )


def _read_columns(file: laspy.LasReader) -> Columns:
    point_format = file.header.point_format
    stored = set(point_format.dimension_names)
    optional = [name for name in OPTIONAL_DIMENSIONS if name in stored]
    # Models may select columns by position, so a new one goes last.
    dimensions = [*XYZ, *optional, *point_format.extra_dimension_names, "number_of_returns"]
    by_name = dict(zip(standardize_names(dimensions), dimensions, strict=True))
    by_name[WITHHELD] = "withheld"

    def convert_chunk(chunk: laspy.ScaleAwarePointRecord) -> Columns:
        arrays = {name: np.array(chunk[dimension]) for name, dimension in by_name.items()}
        return {name: array for name, array in arrays.items() if array.ndim == 1}

    return concatenate_columns(map(convert_chunk, file.chunk_iterator(CHUNK_POINTS)))
