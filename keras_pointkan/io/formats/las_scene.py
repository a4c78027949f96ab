"""Streaming of the dimensions of a LAS or LAZ file that a scene model uses."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from ..point_cloud import MAX_COORDINATE, make_truncation_error
from .las import ALL_DIMENSIONS, open_reader
from .las_crs import REPROJECTION_HINT, read_units

EARTH_RADIUS = 6_378_137  # metres, as Web Mercator defines it
SELECTION = laspy.DecompressionSelection.base().decompress_z()
SELECTION = SELECTION.decompress_classification().decompress_flags()


def iter_blocks(
    path: Path, scales: np.ndarray | None, block_size: int, raw_copy: BinaryIO | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield `block_size` rows at a time.

    Args:
        path: The file.
        scales: The metres per unit of x, y and z, or `None` to take them from the CRS.
        block_size: The number of rows per block.
        raw_copy: Receives the uncompressed bytes of all points.

    Yields:
        The coordinates in metres, the returns, the int32 classes, and the withheld rows.

    Raises:
        ValueError: If the file is malformed, or `scales` is `None` and the CRS is not projected.
    """
    with open_reader(path, ALL_DIMENSIONS if raw_copy else SELECTION) as file:
        header = file.header
        if scales is None:
            scales = read_scales(path, header)
        if not (np.abs([header.scales, header.offsets]) < MAX_COORDINATE).all():
            raise ValueError("its header is corrupt: a scale or an offset is not finite")
        row_count = 0
        for points in file.chunk_iterator(block_size):
            if raw_copy:
                raw_copy.write(points.array.view(np.uint8).data)
            xyz = np.empty((len(points), 3))
            for axis, name in enumerate("XYZ"):
                values = points.array[name] * header.scales[axis]
                values += header.offsets[axis]
                np.multiply(values, scales[axis], out=xyz[:, axis])
            returns = np.stack([points.return_number, points.number_of_returns], axis=1)
            classes = np.asarray(points.classification).astype(np.int32)
            row_count += len(points)
            yield xyz, returns, classes, np.asarray(points.withheld) != 0
        if row_count < header.point_count:
            raise make_truncation_error(row_count, header.point_count)


def read_scales(path: Path, header: laspy.LasHeader) -> np.ndarray:
    """Return the metres per unit of x, y and z. Without a vertical unit, z has that of x and y.

    Raises:
        ValueError: If the CRS is geographic or geocentric, or its units are ambiguous.
    """
    units = read_units(path, header)
    if units.is_geocentric:
        raise ValueError(f"its CRS is geocentric, so z is not up. {REPROJECTION_HINT}")
    horizontal = units.horizontal or 1.0
    vertical = units.vertical or horizontal
    if units.is_web_mercator:  # which stretches lengths by 1 / cos(latitude)
        horizontal /= math.cosh(np.clip(header.mins[1] / EARTH_RADIUS, -math.pi, math.pi))
    return np.array([horizontal, horizontal, vertical])
