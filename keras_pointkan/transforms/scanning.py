"""Simulations of what a sensor does to a shape whose +y is up.

Training and the robustness evaluation share these functions, so they take their array module as
`xp`, which is `numpy` or `keras.ops`, and their random numbers as `draws`, uniform in [0, 1).
"""

import math
from collections.abc import Callable
from typing import Any

Array = Any
# `(values, segment_ids, segment_count)` to the max of each segment, as `keras.ops.segment_max`.
SegmentMax = Callable[[Array, Array, Any], Array]

POINTS_PER_CELL = 6  # of the depth buffer
DEPTH_TOLERANCE = 1.5  # in cells, so that a surface at up to 56 degrees does not occlude itself
MAX_ELEVATION = math.radians(45)
LIDAR_DEPTH_TOLERANCES = (0.1, 1.0)
LINE_COUNTS = (6, 40)
SENSOR_DISTANCES = (2, 10)  # in radii of the cloud
PLANE_SIZES = (1.1, 1.8)  # relative to the cloud's extent
WALL_FRACTION = 0.25


def _interpolate(bounds: tuple[float, float], draws: Array) -> Array:
    return bounds[0] + (bounds[1] - bounds[0]) * draws


def _normalize(xp: Any, xyz: Array) -> tuple[Array, Array, Array]:
    """Return `xyz` in the unit sphere, its centroids `(batch, 1, 3)` and radii `(batch, 1, 1)`."""
    centroids = xp.mean(xyz, axis=1, keepdims=True)
    squares = xp.sum(xp.square(xyz - centroids), axis=-1, keepdims=True)
    radii = xp.sqrt(xp.max(squares, axis=1, keepdims=True)) + 1e-30
    return (xyz - centroids) / radii, centroids, radii


def _rotate_pair(xp: Any, first: Array, second: Array, angles: Array) -> tuple[Array, Array]:
    cos, sin = xp.cos(angles), xp.sin(angles)
    return first * cos - second * sin, first * sin + second * cos


def _test_depth(
    xp: Any, image: tuple[Array, Array], nearness: Array, tolerance: Array, segment_max: SegmentMax
) -> Array:
    """Return the mask of the points within `tolerance` cells of the front of a depth buffer.

    `image` holds two coordinates across the line of sight, and `nearness` that towards the sensor.
    Each has the shape `(batch, points)` and the same unit.
    """
    batch_size, point_count = xp.shape(nearness)[0], nearness.shape[1]
    size = max(1, round(math.sqrt(point_count / POINTS_PER_CELL)))
    cell_ids = xp.arange(batch_size, dtype="int32")[:, None]
    cell_area = 1.0
    for coordinate in image:
        offsets = coordinate - xp.min(coordinate, axis=1, keepdims=True)
        spacing = (xp.max(offsets, axis=1, keepdims=True) + 1e-6) * 1.001 / size
        cell_ids = cell_ids * size + xp.array(xp.floor(offsets / spacing), dtype="int32")
        cell_area = cell_area * spacing
    flat_ids = xp.reshape(cell_ids, (-1,))
    nearest = segment_max(xp.reshape(nearness, (-1,)), flat_ids, batch_size * size**2)
    return nearness >= xp.take(nearest, cell_ids) - tolerance * xp.sqrt(cell_area)


def find_visible(xp: Any, xyz: Array, draws: Array, segment_max: SegmentMax) -> Array:
    """Return the mask `(batch, points)` of what one distant sensor sees, by a depth buffer.

    Args:
        xp: The array module.
        xyz: `(batch, points, 3)`.
        draws: `(batch, 2)`, for the sensor's azimuth and its elevation of up to 45 degrees.
        segment_max: That operation for the arrays of `xp`.
    """
    unit = _normalize(xp, xyz)[0]
    column, forward = _rotate_pair(xp, unit[..., 0], unit[..., 2], 2 * math.pi * draws[:, :1])
    row, nearness = _rotate_pair(xp, unit[..., 1], forward, MAX_ELEVATION * draws[:, 1:])
    return _test_depth(xp, (row, column), nearness, DEPTH_TOLERANCE, segment_max)


def simulate_scan_lines(
    xp: Any, xyz: Array, draws: Array, segment_max: SegmentMax
) -> tuple[Array, Array]:
    """Simulate one sweep of a rotating LiDAR, of whose beams 6 to 40 hit the object.

    The depth buffer is in perspective and has a small tolerance, so the density falls with the
    range and at grazing angles, as it does with one return per ray.

    Args:
        xp: The array module.
        xyz: `(batch, points, 3)`.
        draws: `(batch, 5)`, for the sensor's azimuth, distance, height and number of beams, and
            the depth tolerance.
        segment_max: That operation for the arrays of `xp`.

    Returns:
        `xyz` with each point moved vertically to its nearest beam, and the mask of the points that
        the sensor sees.
    """
    unit, centroids, radii = _normalize(xp, xyz)
    across, along = _rotate_pair(xp, unit[..., 0], unit[..., 2], 2 * math.pi * draws[:, :1])
    distances = _interpolate(SENSOR_DISTANCES, xp.square(draws[:, 1:2]))
    ranges = xp.sqrt(xp.square(across) + xp.square(along - distances))
    sensor_heights = draws[:, 2:3]
    slopes = (unit[..., 1] - sensor_heights) / ranges
    image = slopes * distances, across / ranges * distances
    tolerance = _interpolate(LIDAR_DEPTH_TOLERANCES, draws[:, 4:])
    is_visible = _test_depth(xp, image, -ranges, tolerance, segment_max)
    extents = xp.max(slopes, axis=1, keepdims=True) - xp.min(slopes, axis=1, keepdims=True)
    spacing = extents / _interpolate(LINE_COUNTS, xp.square(draws[:, 3:4])) + 1e-9
    heights = sensor_heights + xp.round(slopes / spacing) * spacing * ranges
    y = centroids[..., 1] + radii[..., 0] * heights
    return xp.stack([xyz[..., 0], y, xyz[..., 2]], axis=-1), is_visible


def sample_plane(xp: Any, xyz: Array, draws: Array, point_draws: Array) -> tuple[Array, Array]:
    """Sample a patch of the floor under each cloud, or of a wall that touches it.

    Args:
        xp: The array module.
        xyz: `(batch, points, 3)`.
        draws: `(batch, 4)`: a value under `WALL_FRACTION` for a wall, then the patch's azimuth and
            its two sizes.
        point_draws: `(count, 2)`.

    Returns:
        The points `(batch, count, 3)`, and their normal `(batch, 1, 3)`.
    """
    is_wall = draws[:, :1] < WALL_FRACTION
    angles = 2 * math.pi * draws[:, 1:2]
    across, along = _rotate_pair(xp, xyz[..., 0], xyz[..., 2], angles)

    def spread(values: Array, axis: int) -> Array:
        low, high = (reduce(values, axis=1, keepdims=True) for reduce in (xp.min, xp.max))
        size = (high - low) * _interpolate(PLANE_SIZES, draws[:, 2 + axis : 3 + axis])
        return (low + high) / 2 + size * (point_draws[:, axis] - 0.5)

    floor = xp.min(xyz[..., 1], axis=1, keepdims=True)
    y = floor + xp.where(is_wall, xp.abs(spread(xyz[..., 1], 1) - floor), 0.0)
    depth = xp.where(is_wall, xp.min(along, axis=1, keepdims=True), spread(along, 1))
    x, z = _rotate_pair(xp, spread(across, 0), depth, -angles)
    wall = xp.array(is_wall, dtype="float32")
    normals = xp.stack([wall * xp.sin(angles), 1 - wall, wall * xp.cos(angles)], axis=-1)
    return xp.stack([x, y, z], axis=-1), normals


def place_clutter(xp: Any, xyz: Array, other: Array, draws: Array) -> Array:
    """Shrink the points of other shapes, and stand them at the edge of the clouds `xyz`.

    Args:
        xp: The array module.
        xyz: `(batch, points, 3)`.
        other: `(batch, count, 3)`, whose shape the result has.
        draws: `(batch, 2)`, for the azimuth, and a size of 0.2 to 0.5 of the cloud's.
    """
    _, centroids, radii = _normalize(xp, xyz)
    sizes = radii[..., 0] * _interpolate((0.2, 0.5), draws[:, 1:])
    clutter = _normalize(xp, other)[0] * sizes[..., None]
    angles = 2 * math.pi * draws[:, :1]
    offsets = xyz - centroids
    along = _rotate_pair(xp, offsets[..., 0], offsets[..., 2], angles)[1]
    edges = xp.max(along, axis=1, keepdims=True) + sizes / 2
    floors, bottoms = (xp.min(a[..., 1], axis=1, keepdims=True) for a in (offsets, clutter))
    shifts = xp.stack([edges * xp.sin(angles), floors - bottoms, edges * xp.cos(angles)], axis=-1)
    return centroids + shifts + clutter


def make_tilt_matrices(xp: Any, angles: Array, draws: Array) -> Array:
    """Return rotations `(batch, 3, 3)` by `angles` in radians, about random horizontal axes."""
    x, z = xp.cos(2 * math.pi * draws), xp.sin(2 * math.pi * draws)
    cos, sin = xp.cos(angles), xp.sin(angles)
    shear = x * z * (1 - cos)
    entries = [
        *(cos + x * x * (1 - cos), z * sin, shear),
        *(-z * sin, cos, x * sin),
        *(shear, -x * sin, cos + z * z * (1 - cos)),
    ]
    return xp.reshape(xp.stack(entries, axis=-1), (-1, 3, 3))
