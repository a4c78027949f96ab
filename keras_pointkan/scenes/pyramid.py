"""The voxel pyramid of a scene, as the named inputs of the network.

Every grid is anchored at the origin of the coordinates, and every feature is a difference of
positions. A point therefore gets the same inputs in any chunk that holds its surroundings.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import terrain
from .grid import Groups, group_cells
from .neighborhoods import (
    PLANE_ROWS,
    SHAPE_FEATURE_COUNT,
    compress_heights,
    describe_neighborhoods,
    find_neighbors,
)

LEVEL_RATIO = 2.5  # of the voxel sizes of consecutive levels
CHILD_COUNT = 7
POINT_FEATURE_COUNT = 9
CONTENT_FEATURE_COUNT = 9 + terrain.SURFACE_COUNT
POINT_FEATURES = "point_features"
# Multipliers of a voxel's coordinates, whose fractional parts displace it in the neighbour search.
_TIE_BREAKERS = np.sqrt([[2, 3, 5], [7, 11, 13], [17, 19, 23]]) % 1

Inputs = dict[str, np.ndarray]


class InputSpec(NamedTuple):
    """One input of the network, of shape `(batch, elements, *trailing_shape)`.

    Attributes:
        axis: The elements: 0 for points, and `level + 1` for the voxels of a level.
        trailing_shape: The shape per element.
        dtype: The name of the dtype.
    """

    axis: int
    trailing_shape: tuple[int, ...]
    dtype: str


def get_input_specs(level_count: int, k: int) -> dict[str, InputSpec]:
    """Return the inputs, by name, of a network of `level_count` levels and `k` neighbours."""
    specs = {POINT_FEATURES: InputSpec(0, (POINT_FEATURE_COUNT,), "float32")}
    for level in range(level_count):
        feature_count = SHAPE_FEATURE_COUNT + 3 + (0 if level else CONTENT_FEATURE_COUNT)
        specs[f"parents_{level}"] = InputSpec(level, (), "int32")
        specs[f"features_{level}"] = InputSpec(level + 1, (feature_count,), "float32")
        specs[f"positions_{level}"] = InputSpec(level + 1, (3,), "float32")
        specs[f"neighbors_{level}"] = InputSpec(level + 1, (k,), "int32")
        if level:
            specs[f"children_{level}"] = InputSpec(level + 1, (CHILD_COUNT,), "int32")
    return specs


@dataclasses.dataclass(frozen=True)
class Level:
    """The voxels of one level. Lengths are in units of its voxel size.

    Attributes:
        groups: The voxel of each element of the level below, or of each point.
        cells: `(3, voxels)` float64, the absolute integer coordinates of the voxels.
        centroids: `(3, voxels)` float64, the mean of the elements, relative to `cells`.
        fractions: `(3, elements)` float32, the elements relative to their cells.
    """

    groups: Groups
    cells: np.ndarray
    centroids: np.ndarray
    fractions: np.ndarray

    def compute_offsets(self) -> np.ndarray:
        """Return `(3, elements)`: each element relative to the centroid of its voxel."""
        return self.fractions - self.centroids.astype(np.float32).take(self.groups.ids, axis=1)


def iter_levels(xyz: np.ndarray, voxel_size: float, level_count: int) -> Iterator[Level]:
    """Voxelize `xyz` `(n, 3)`, and then the centroids of each level in turn."""
    positions = np.divide(xyz.T, voxel_size, order="C", dtype=np.float64)
    for _ in range(level_count):
        cells = np.floor(positions)
        groups = group_cells(cells)
        fractions = np.subtract(positions, cells, out=positions)
        centroids = np.stack([groups.compute_mean(axis) for axis in fractions])
        cells = cells.take(groups.first, axis=1)
        fractions = fractions.astype(np.float32)
        positions = (cells + centroids) / LEVEL_RATIO
        yield Level(groups, cells, centroids, fractions)


def build_inputs(
    xyz: np.ndarray, returns: np.ndarray | None, voxel_size: float, level_count: int, k: int
) -> Inputs:
    """Compute the inputs of the network for one scene, without a batch axis.

    Args:
        xyz: `(n, 3)` finite coordinates in metres, with z up and `n` at least 1.
        returns: `(n, 2)` return numbers and numbers of returns, where 0 is unknown; or `None`.
        voxel_size: The edge of the finest voxels, in metres.
        level_count: The number of levels.
        k: The number of neighbours of a voxel, including itself.

    Returns:
        The arrays of `get_input_specs`. The points keep their order.
    """
    levels = list(iter_levels(xyz, voxel_size, level_count))
    inputs = {}
    for index, level in enumerate(levels):
        cells = level.cells - np.floor(np.median(level.cells[:, ::16], axis=1, keepdims=True))
        positions = cells + level.centroids
        # Ties between neighbours, as on a regular grid, must not depend on the tree's layout.
        displacements = np.einsum("ij,jn->in", _TIE_BREAKERS, level.cells)
        displacements = np.square(displacements - np.floor(displacements))
        radius = 2 + 6 / LEVEL_RATIO**index
        neighbors = find_neighbors(positions + 1e-4 * displacements, k, radius)
        positions = positions.astype(np.float32)
        shapes, planes = describe_neighborhoods(positions, neighbors)
        is_top = index + 1 == level_count
        offsets = np.zeros_like(positions) if is_top else levels[index + 1].compute_offsets()
        features = [*shapes, *offsets]
        if index:
            inputs[f"children_{index}"] = _transpose(level.groups.sample_members(CHILD_COUNT))
        else:
            points, contents = _describe_points(level, cells.astype(np.float32), planes, returns)
            inputs[POINT_FEATURES] = _transpose(points, np.float32)
            features += contents
        inputs[f"parents_{index}"] = level.groups.ids.astype(np.int32)
        inputs[f"features_{index}"] = _transpose(features, np.float32)
        inputs[f"positions_{index}"] = _transpose(positions, np.float32)
        inputs[f"neighbors_{index}"] = _transpose(neighbors)
    return inputs


def _transpose(rows: Sequence[np.ndarray] | np.ndarray, dtype: type = np.int32) -> np.ndarray:
    """Return `rows` as the columns of a contiguous array, by blocks that fit the cache."""
    result: np.ndarray = np.empty((len(rows[0]), len(rows)), dtype)
    for start in range(0, len(result), 8192):
        block = slice(start, start + 8192)
        result[block] = np.array([row[block] for row in rows], dtype).T
    return result


def _describe_points(
    level: Level, cells: np.ndarray, planes: np.ndarray, returns: np.ndarray | None
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the features of each point, and those of the contents of each finest voxel."""
    voxels = level.groups
    positions = cells + level.centroids.astype(np.float32)
    lowest = cells + level.fractions.take(voxels.find_argmin(level.fractions[2]), axis=1)
    column_cells = np.floor(level.cells[:2] / terrain.COLUMN_SIZE).astype(np.int64)
    columns = group_cells(column_cells)
    anchors = lowest.take(columns.find_argmin(lowest[2] - lowest[2].min()), axis=1)
    estimates = terrain.estimate_terrain(column_cells.take(columns.first, axis=1), anchors)
    estimates = estimates.take(columns.ids, axis=1)
    slope_x, slope_y, height, roughness = estimates[:PLANE_ROWS]
    shift = positions - anchors.take(columns.ids, axis=1)
    terrain_height = height + slope_x * shift[0] + slope_y * shift[1] - shift[2]

    x, y, z = offsets = level.compute_offsets()

    def compute_height_above(*plane: np.ndarray) -> np.ndarray:
        along_x, along_y, at_centroid = (row.take(voxels.ids) for row in plane)
        return z - at_centroid - along_x * x - along_y * y

    above_surface = compress_heights(compute_height_above(*planes[:3]))
    above_terrain = compute_height_above(slope_x, slope_y, terrain_height)
    # Low vegetation differs from the ground only by its height above the lowest points near it.
    is_east, is_north = level.fractions[:2] >= 0.5
    quadrants = (2 * is_east.view(np.int8) + is_north).astype(np.intp) * len(voxels) + voxels.ids
    quadrant_minima = np.full(4 * len(voxels), np.inf, np.float32)
    np.minimum.at(quadrant_minima, quadrants, above_terrain)
    minima = quadrant_minima.reshape(4, -1).min(axis=0)
    # Whether the pulse has an earlier and a later return. Converters write unknown returns as 0 of
    # 0 or as 1 of 1, so those must give the same flags.
    number, count = np.zeros((2, len(z)), np.uint8) if returns is None else returns.T
    flags = [number > 1, (number > 0) & (number < count)]
    points = [
        *(2 * offsets),
        compress_heights(above_terrain - quadrant_minima.take(quadrants)),
        compress_heights(above_terrain - minima.take(voxels.ids)),
        compress_heights(above_terrain),
        above_surface,
        *flags,
    ]
    contents = [
        np.log(np.minimum(voxels.counts, 8).astype(np.float32)),
        compress_heights(positions[2] - lowest[2]),
        compress_heights(shift[2]),
        compress_heights(terrain_height),
        compress_heights(minima),
        compress_heights(roughness),
        *(voxels.compute_mean(values) for values in (np.abs(above_surface), *flags)),
        *compress_heights(positions[2] - estimates[PLANE_ROWS:]),
    ]
    return points, contents


def count_elements(inputs: Inputs, specs: dict[str, InputSpec]) -> list[int]:
    """Return the number of points in `inputs`, and then of voxels in each level."""
    counts = {spec.axis: len(inputs[name]) for name, spec in specs.items()}
    return [counts[axis] for axis in range(len(counts))]


def pad_inputs(inputs: Inputs, specs: dict[str, InputSpec], sizes: Sequence[int]) -> Inputs:
    """Pad each axis of `inputs` to its entry of `sizes`, by repeating its elements cyclically.

    A copy has the activations of its original and is no element's neighbour, child or parent. It
    changes no output, and batch statistics need no mask.
    """
    return {
        name: inputs[name].take(np.arange(sizes[spec.axis]) % len(inputs[name]), axis=0)
        for name, spec in specs.items()
    }
