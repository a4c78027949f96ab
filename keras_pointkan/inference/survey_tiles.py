"""Recognizing a survey tile that was given to a model of single objects."""

import numpy as np

from ..io import PointCloud

SAMPLE_SIZE = 4096
GRID_SIZE = 12
MIN_POINT_COUNT = 1000
MIN_SIDE = 20  # metres
MIN_DENSITY = 0.01  # points per square metre; lower values are of objects in millimetres
MAX_FLOOR_HEIGHT = 0.8  # of the height: a table's lowest surface is at its top, unlike terrain
MIN_MAP_OFFSET = 10  # times the extent
GROUND_CLASS = 2
MIN_GROUND_FRACTION = 0.2
SURVEY_COLUMNS = ("classification", "return_number", "number_of_returns", "gps_time")


def is_survey_tile(cloud: PointCloud) -> bool:
    """Return whether `cloud` covers an area of ground, with z up.

    Without a unit, map coordinates or a scanner's columns, it may be a flat object in millimetres,
    so it must then be denser, flatter and more nearly square.
    """
    if cloud.faces is not None or len(cloud.xyz) < MIN_POINT_COUNT:
        return False
    if min(cloud.extent[:2]) * (unit := cloud.metres_per_unit or 1) < MIN_SIDE:
        return False
    rows = np.linspace(0, len(cloud.xyz) - 1, min(SAMPLE_SIZE, len(cloud.xyz))).astype(int)
    xyz = cloud.xyz[rows[cloud.finite[rows]]].astype(np.float64) * unit
    if len(xyz) < MIN_POINT_COUNT / 2:
        return False
    lower, upper = np.quantile(xyz, (0.002, 0.998), axis=0)
    short_side, long_side = sorted(upper[:2] - lower[:2])
    height = upper[2] - lower[2]
    if short_side < MIN_SIDE or cloud.count < MIN_DENSITY * short_side * long_side:
        return False
    classes = cloud.columns.get("classification", np.zeros(len(cloud.xyz)))[rows]
    if height < long_side and MIN_GROUND_FRACTION < np.mean(classes == GROUND_CLASS) < 1:
        return True  # also a street, which covers little of its bounding box
    cells = (GRID_SIZE * (xyz - lower)[:, :2] / (upper - lower)[:2]).clip(0, GRID_SIZE - 1)
    floors = np.full((GRID_SIZE, GRID_SIZE), np.inf)
    np.minimum.at(floors, tuple(cells.astype(int).T), xyz[:, 2] - lower[2])
    coverage = np.isfinite(floors).mean()
    if np.median(floors[np.isfinite(floors)]) > max(MAX_FLOOR_HEIGHT * height, 0.05 * short_side):
        return False
    if (
        cloud.metres_per_unit
        or np.abs(lower[:2]).max() > MIN_MAP_OFFSET * long_side
        or any(name in cloud.columns for name in SURVEY_COLUMNS)
    ):
        return bool(height < long_side and (coverage > 0.5 or height < 0.2 * long_side))
    is_dense = cloud.count > max(20 * MIN_POINT_COUNT, 0.1 * short_side * long_side)
    return bool(is_dense and coverage > 0.8 and 3 * height < long_side < 2.5 * short_side)
