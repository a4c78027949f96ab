"""Area-preserving triangulation of polygonal faces."""

import numpy as np

from ..columns import normalize_colours
from ..point_cloud import Columns, PointCloud, check_count

# Ear clipping takes quadratic time, so a file's concave polygons of over `LARGE_POLYGON_SIZE`
# vertices may together cost as much as one of `MAX_CONCAVE_SIZE`.
LARGE_POLYGON_SIZE = 1000
MAX_CONCAVE_SIZE = 50_000
# A fan is kept unless one inverted triangle, or all together, exceed this fraction of the area.
MAX_INVERTED_TRIANGLE_FRACTION = 1e-6
MAX_INVERTED_TOTAL_FRACTION = 1e-3


def concatenate_ranges(sizes: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(size)` for each of `sizes`."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def add_faces(
    cloud: PointCloud, indices: np.ndarray, sizes: np.ndarray, columns: Columns | None = None
) -> PointCloud:
    """Triangulate polygons, and store the triangles in `cloud`.

    Args:
        cloud: The vertices. It is modified in place, unless no polygon has three vertices.
        indices: The vertex indices of all polygons, concatenated, of shape `(sizes.sum(),)`.
        sizes: The vertex count of each polygon, of shape `(polygons,)`.
        columns: Values of shape `(polygons,)`, which are repeated for each triangle.

    Returns:
        `cloud`.

    Raises:
        ValueError: If an index is out of range, there are too many triangles, or concave
            polygons exceed `MAX_CONCAVE_SIZE`.
    """
    if not (sizes >= 3).any():
        return cloud
    if not (0 <= indices.min() <= indices.max() < len(cloud.xyz)):
        raise ValueError(
            "it is truncated or corrupt: a face has a vertex index that is out of range for "
            f"{len(cloud.xyz):,} vertices"
        )
    indices = indices.astype(np.int32)
    sizes = sizes.astype(np.int64)
    triangle_counts = np.maximum(sizes - 2, 0)
    check_count(int(triangle_counts.sum()), "triangles")
    if (sizes == 3).all():
        cloud.faces = indices.reshape(-1, 3)
    else:
        cloud.faces = _triangulate(cloud.xyz, indices, sizes, triangle_counts)
    cloud.face_columns = normalize_colours(
        {name: np.repeat(column, triangle_counts) for name, column in (columns or {}).items()}
    )
    return cloud


def _triangulate(
    xyz: np.ndarray, indices: np.ndarray, sizes: np.ndarray, triangle_counts: np.ndarray
) -> np.ndarray:
    """Use a fan from each polygon's first vertex, or ear clipping if that inverts a triangle."""
    index_offsets = np.cumsum(sizes) - sizes
    triangle_offsets = np.cumsum(triangle_counts) - triangle_counts
    polygon_ids = np.repeat(np.arange(len(sizes)), triangle_counts)
    pivots = np.repeat(index_offsets, triangle_counts)
    edges = pivots + concatenate_ranges(triangle_counts)
    faces = np.stack([indices[pivots], indices[edges + 1], indices[edges + 2]], axis=1)
    with np.errstate(invalid="ignore"):
        origins = xyz[faces[:, 0]]
        cross = np.cross(xyz[faces[:, 1]] - origins, xyz[faces[:, 2]] - origins)
        normals = np.stack([np.bincount(polygon_ids, axis, len(sizes)) for axis in cross.T], axis=1)
        alignments = (cross * normals[polygon_ids]).sum(1)
        squared_areas = np.square(normals).sum(1)
        is_inverted = alignments < -MAX_INVERTED_TRIANGLE_FRACTION * squared_areas[polygon_ids]
        inverted_totals = np.bincount(polygon_ids, np.minimum(alignments, 0), len(sizes))
        is_concave = inverted_totals < -MAX_INVERTED_TOTAL_FRACTION * squared_areas
    is_concave[polygon_ids[is_inverted]] = True
    _check_concave_sizes(sizes[is_concave])
    for polygon in np.flatnonzero(is_concave):
        ring = indices[index_offsets[polygon] : index_offsets[polygon] + sizes[polygon]]
        clipped = ring[_clip_ears(xyz[ring] - xyz[ring[0]], normals[polygon])]
        start = triangle_offsets[polygon]
        # Collinear vertices give fewer triangles, so the remainder is degenerate padding.
        faces[start : start + triangle_counts[polygon]] = ring[0]
        faces[start : start + len(clipped)] = clipped
    return faces


def _check_concave_sizes(sizes: np.ndarray) -> None:
    large_sizes = sizes[sizes > LARGE_POLYGON_SIZE]
    if np.square(large_sizes).sum() > MAX_CONCAVE_SIZE**2:
        raise ValueError(
            f"its concave polygons are too large to triangulate: {len(large_sizes):,} of up to "
            f"{large_sizes.max():,} vertices, and the limit is equivalent to one of "
            f"{MAX_CONCAVE_SIZE:,}. Export it with triangulated faces"
        )


def _clip_ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    projected = np.delete(ring, np.abs(normal).argmax(), axis=1).astype(np.float64, order="C")
    ring_ends = np.array([len(ring)], np.uint32)
    faces = mapbox_earcut.triangulate_float64(projected, ring_ends).reshape(-1, 3)
    a, b, c = ring[faces].swapaxes(0, 1)
    return faces if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else faces[:, ::-1]
