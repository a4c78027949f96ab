"""Deterministic sampling of a fixed number of points, invariant to units, offset and row order."""

import dataclasses
import functools

import numpy as np

from ..io.point_cloud import COLOURS, NORMALS, Columns, PointCloud
from .geometry import compute_area_vectors
from .outliers import find_outliers

MORTON_BITS = 21  # per axis
VOXEL_BITS = 5  # per axis, of the grid on which density is measured
CANDIDATE_COUNT = 16_384  # a larger cloud is first reduced to this, or to twice the sample size
# Cap a voxel's sampling weight at this multiple of the median points per voxel. A higher density
# comes from the scanner's position, not from the shape.
MAX_DENSITY_RATIO = 4
BLOCK_SIZE = 1 << 18


@dataclasses.dataclass(frozen=True)
class PointSample:
    """Points in shuffled order, so that any prefix is also a sample.

    Attributes:
        xyz: float64 of shape `(points, 3)`, in the file's units and axes.
        columns: Arrays of shape `(points,)`, named as in a `PointCloud`. For a mesh, the normals
            are face normals.
        distinct_count: The number of distinct points. The later rows repeat the first ones.
        outlier_fraction: The fraction of the cloud that outlier removal dropped.
    """

    xyz: np.ndarray
    columns: Columns
    distinct_count: int
    outlier_fraction: float


def sample_points(cloud: PointCloud, count: int) -> PointSample:
    """Sample a cloud or a mesh for a model.

    Skipped rows and their faces are never sampled. A mesh is first sampled by area. Duplicates and
    outliers are then removed, and the remaining points are sampled systematically in Morton order,
    with a cap on the density.

    Args:
        cloud: The content of a file.
        count: The number of points to return. A smaller cloud's points are repeated.

    Returns:
        The sample, which depends only on the arguments.

    Raises:
        ValueError: If the faces of a mesh have no area.
    """
    if cloud.faces is not None:
        cloud = _sample_surface(cloud, cloud.faces, count)
    rows = np.flatnonzero(cloud.finite)
    rows = rows[_compute_morton_codes(cloud.xyz[rows] if cloud.skipped else cloud.xyz).argsort()]
    rows = _select_candidates(cloud.xyz, rows, max(CANDIDATE_COUNT, 2 * count))
    xyz = cloud.xyz[rows].astype(np.float64)

    is_outlier = find_outliers(xyz)
    codes = _compute_morton_codes(xyz[~is_outlier])
    order = codes.argsort(kind="stable")
    rows = rows[~is_outlier][order]
    if len(rows) > count:
        voxels = codes[order] >> np.uint64(3 * (MORTON_BITS - VOXEL_BITS))
        sizes = np.unique(voxels, return_counts=True)[1]
        weights = np.minimum(1, MAX_DENSITY_RATIO * np.median(sizes) / sizes).repeat(sizes)
        rows = rows[np.unique(_sample_systematic(weights, count))]
    rows = np.random.default_rng(0).permutation(rows)
    return _gather_sample(cloud, rows, count, float(is_outlier.mean()))


def sample_points_unfiltered(cloud: PointCloud, count: int) -> PointSample:
    """Sample as the public benchmarks do: a mesh by area, or a cloud's first finite points.

    The arguments, result and errors are those of `sample_points`, but duplicates and outliers
    are kept.
    """
    rows = np.flatnonzero(cloud.finite)[:count]
    if cloud.faces is not None:
        cloud = _sample_surface(cloud, cloud.faces, count)
        rows = np.random.default_rng(0).permutation(count)
    return _gather_sample(cloud, rows, count, 0.0)


def sample_triangles(
    triangles: np.ndarray, rng: np.random.Generator, scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw one uniformly distributed point on each triangle.

    Args:
        triangles: Vertex coordinates of shape `(count, 3, 3)`. Each must have a nonzero area.
        rng: The source of randomness.
        scale: As for `compute_area_vectors`.

    Returns:
        The points, their unit normals and their barycentric coordinates, each of shape
        `(count, 3)`.
    """
    barycentric = rng.dirichlet((1, 1, 1), len(triangles))
    points = np.einsum("pc,pcx->px", barycentric, triangles)
    area_vectors = compute_area_vectors(triangles, scale)
    return points, area_vectors / np.linalg.norm(area_vectors, axis=1, keepdims=True), barycentric


def _select_candidates(xyz: np.ndarray, rows: np.ndarray, limit: int) -> np.ndarray:
    """Return up to `limit` evenly spaced rows of distinct points, from `rows` in Morton order."""

    def downsample(rows: np.ndarray) -> np.ndarray:
        if len(rows) <= limit:
            return rows
        return rows[((np.arange(limit) + 0.5) * (len(rows) / limit)).astype(int)]

    def remove_duplicates(rows: np.ndarray) -> np.ndarray:
        points = xyz[rows]
        return rows[np.r_[True, (points[1:] != points[:-1]).any(axis=1)]]

    candidates = remove_duplicates(downsample(rows))
    if len(rows) > limit and len(candidates) < limit / 2:
        # Copies of a few points, such as a sensor's no-return value, displaced the others.
        return downsample(remove_duplicates(rows))
    return candidates


def _gather_sample(
    cloud: PointCloud, rows: np.ndarray, count: int, outlier_fraction: float
) -> PointSample:
    indices = np.resize(rows, count)
    columns = {name: column[indices] for name, column in cloud.columns.items()}
    return PointSample(cloud.xyz[indices].astype(np.float64), columns, len(rows), outlier_fraction)


def _sample_systematic(weights: np.ndarray, count: int) -> np.ndarray:
    """Return `count` indices at equal intervals of the cumulative sum of `weights`."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + 0.4142) * (totals[-1] / count))


@functools.cache
def _get_bit_spread_table() -> np.ndarray:
    """Return each 11-bit integer with two zero bits inserted after every bit."""
    values = np.arange(1 << 11, dtype=np.uint64)
    return np.stack([(values >> bit & 1) << 3 * bit for bit in range(11)]).sum(axis=0)


def _compute_morton_codes(xyz: np.ndarray) -> np.ndarray:
    """Return each point's index on a Z-order curve through the cloud's bounding box.

    Neighbours on the curve are neighbours in space, so a sample along it is robust to rounding.
    """
    low = np.array([axis.min() for axis in xyz.T], float)
    high = np.array([axis.max() for axis in xyz.T], float)
    # The irregular scale and offset keep a shape's symmetry planes off the voxel boundaries.
    span = 1.0718 * float((high - low).max()) or 1.0
    codes = np.zeros(len(xyz), np.uint64)
    table = _get_bit_spread_table()
    for start in range(0, len(xyz), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        for axis, values in enumerate(xyz[block].T):
            quantized = (((values - low[axis]) / span + 0.0314) * 2**MORTON_BITS).astype(np.int32)
            codes[block] |= (table[quantized & 2047] | table[quantized >> 11] << 33) << axis
    return codes


def _sample_surface(mesh: PointCloud, faces: np.ndarray, count: int) -> PointCloud:
    """Return `count` points distributed by area, with face normals and the mesh's columns."""
    scale = max(mesh.extent)
    face_indices = np.flatnonzero(mesh.finite[faces].all(axis=1))
    areas = np.empty(len(face_indices))
    centroids = np.empty((len(face_indices), 3))
    for start in range(0, len(face_indices), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        triangles = mesh.xyz[faces[face_indices[block]]].astype(np.float64)
        area_vectors = compute_area_vectors(triangles, scale)
        areas[block] = np.sqrt(np.einsum("fx,fx->f", area_vectors, area_vectors))
        centroids[block] = (triangles[:, 0] + triangles[:, 1] + triangles[:, 2]) / 3
    if not areas.any():
        raise ValueError("the total area of its faces is zero")
    order = _compute_morton_codes(centroids).argsort(kind="stable")
    face_indices = face_indices[order[_sample_systematic(areas[order], count)]]

    vertex_indices = faces[face_indices]
    triangles = mesh.xyz[vertex_indices].astype(np.float64)
    points, normals, barycentric = sample_triangles(triangles, np.random.default_rng(0), scale)
    nearest_vertices = faces[face_indices, barycentric.argmax(axis=1)]
    columns = {name: column[face_indices] for name, column in mesh.face_columns.items()}
    for name, column in mesh.columns.items():
        if name in COLOURS:
            columns[name] = (column[vertex_indices] * barycentric).sum(1)
        else:  # it may hold labels, which cannot be interpolated
            columns[name] = column[nearest_vertices]
    columns |= zip(NORMALS, normals.T, strict=True)
    return PointCloud(points, columns)
