"""The point density of a scene, and the voxel size that suits it."""

from collections.abc import Sequence

import numpy as np

from .grid import group_points

MIN_CELL_SIZE = 2.0**-10
MAX_CELL_SIZE = 2.0**12
POINTS_PER_DENSITY_CELL = 16
POINTS_PER_VOXEL = 4


def _find_cell_size(clouds: Sequence[np.ndarray], occupancy: float) -> float:
    """Return the cell size at which the occupied cells of `clouds` average `occupancy` points."""
    point_count = sum(map(len, clouds))

    def compute_occupancy(size: float) -> float:
        return point_count / sum(len(group_points(cloud, size)) for cloud in clouds)

    size = 1.0
    measured = compute_occupancy(size)
    factor = 2.0 if measured < occupancy else 0.5
    while MIN_CELL_SIZE < size < MAX_CELL_SIZE:
        following = compute_occupancy(size * factor)
        if (following < occupancy) != (measured < occupancy):
            return size * factor ** float(
                np.log(occupancy / measured) / np.log(following / measured)
            )
        size *= factor
        measured = following
    return size


def estimate_density(xyz: np.ndarray) -> float:
    """Return the points per square metre of the occupied area of `xyz` `(n, 3)`, in metres.

    Gaps, and the shape of the outline, do not count. An empty scene has density 0.
    """
    if not len(xyz):
        return 0.0
    occupancy = min(POINTS_PER_DENSITY_CELL, len(xyz))
    return occupancy / _find_cell_size([xyz[:, :2]], occupancy) ** 2


def estimate_voxel_size(clouds: Sequence[np.ndarray]) -> float:
    """Return the size, to two digits, at which `clouds` average `POINTS_PER_VOXEL` per voxel."""
    return float(f"{_find_cell_size(clouds, POINTS_PER_VOXEL):.2g}")
