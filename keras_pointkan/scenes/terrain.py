"""Estimates of the terrain from the lowest point of each vertical column. Lengths are in voxels."""

import numpy as np

from .neighborhoods import PLANE_ROWS, fit_planes

COLUMN_SIZE = 2
# In columns. An opening of radius r removes every object that is narrower than 2r + 1.
OPENING_RADII = (1, 2, 4, 9)
EROSION_RADIUS = 18
REACH = max(EROSION_RADIUS, 2 * max(OPENING_RADII))
SURFACE_COUNT = len(OPENING_RADII) + 2
MAX_RASTER_CELLS = 1 << 22


def estimate_terrain(columns: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """Describe the surface through the lowest points, at several scales.

    Args:
        columns: `(2, n)` integer coordinates of distinct occupied columns.
        lowest: `(3, n)` float32, the lowest point of each.

    Returns:
        `(PLANE_ROWS + SURFACE_COUNT, n)`: the plane through each 3 x 3 block of lowest points, as
        from `fit_planes`; then the heights of the morphological openings, of one closing, which
        fills the pit of a low outlier, and of one erosion.
    """
    columns = columns - columns.min(axis=1, keepdims=True)
    shape = columns.max(axis=1) + 1
    if shape.prod(dtype=float) <= MAX_RASTER_CELLS:
        return _filter_raster(columns + 1, lowest, shape + 2)
    # Halving a sparse extent keeps the memory proportional to the occupied area.
    offsets = columns[shape.argmax()] - shape.max() // 2
    result = np.empty((PLANE_ROWS + SURFACE_COUNT, len(offsets)), np.float32)
    for is_inside, is_context in (offsets < 0, offsets < REACH), (offsets >= 0, offsets >= -REACH):
        half = estimate_terrain(columns[:, is_context], lowest[:, is_context])
        result[:, is_inside] = half[:, is_inside[is_context]]
    return result


def _filter_raster(columns: np.ndarray, lowest: np.ndarray, shape: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    flat = columns[0] * shape[1] + columns[1]

    def rasterize(values: np.ndarray, empty: float) -> np.ndarray:
        raster = np.full(shape, empty, values.dtype)
        raster.ravel()[flat] = values
        return raster

    def erode(heights: np.ndarray, radius: int) -> np.ndarray:
        raster = rasterize(heights, np.inf)
        return ndimage.minimum_filter(raster, 2 * radius + 1, mode="nearest").take(flat)

    own = np.arange(len(flat), dtype=np.int32)
    steps = np.add.outer(np.arange(-1, 2) * shape[1], np.arange(-1, 2)).reshape(-1, 1)
    adjacent = rasterize(own, -1).take(flat + steps)
    heights = lowest[2]
    return np.vstack(
        [
            fit_planes(lowest, np.where(adjacent < 0, own, adjacent)),
            *(-erode(-erode(heights, radius), radius) for radius in OPENING_RADII),
            erode(-erode(-heights, 2), 2),
            erode(heights, EROSION_RADIUS),
        ]
    )
