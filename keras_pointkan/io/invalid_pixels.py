"""Detection of the rows at (0, 0, 0) that a depth sensor writes for pixels without a return."""

import numpy as np

PROBE_COUNT = 16  # the rows whose multiplicity is compared with the origin's
MAX_MULTIPLICITY = 1000  # in a cloud, more rows than this at the origin are never a true point
# A depth mesh's edges are shorter than this fraction of its distance from the sensor.
MAX_EDGE_RATIO = 0.25
MAX_PROBE_FACES = 4096


def find_invalid_pixels(xyz: np.ndarray, faces: np.ndarray | None = None) -> np.ndarray | None:
    """Find the rows at the origin, unless the origin is a true point of the shape.

    Args:
        xyz: Coordinates of shape `(rows, 3)`, in the sensor's frame.
        faces: For a mesh, row indices of shape `(triangles, 3)`.

    Returns:
        A boolean mask of shape `(rows,)`, or `None` if no row is invalid.
    """
    is_origin = xyz[:, 0] == 0
    if np.count_nonzero(is_origin) < 2:
        return None
    is_origin &= (xyz[:, 1] == 0) & (xyz[:, 2] == 0)
    if not 2 <= np.count_nonzero(is_origin) < len(xyz):
        return None
    if faces is None:
        return None if _is_true_point(xyz, is_origin) else is_origin
    return None if _is_true_vertex(xyz, faces, is_origin) else is_origin


def _count_max_multiplicity(xyz: np.ndarray, rows: np.ndarray) -> int:
    """Return the largest number of copies in `xyz` of up to `PROBE_COUNT` of `rows`."""
    probes = xyz[rows[np.linspace(0, len(rows) - 1, min(PROBE_COUNT, len(rows))).astype(int)]]
    candidates = xyz[np.isin(xyz[:, 0], probes[:, 0])]
    return max(int((candidates == probe).all(axis=1).sum()) for probe in probes)


def _is_true_point(xyz: np.ndarray, is_origin: np.ndarray) -> bool:
    """Return whether other points are repeated about as often, as in a cloud padded by tiling."""
    origin_count = int(np.count_nonzero(is_origin))
    if origin_count > MAX_MULTIPLICITY:
        return False
    multiplicity = _count_max_multiplicity(xyz, np.flatnonzero(~is_origin))
    return multiplicity > 1 and origin_count <= 2 * multiplicity


def _is_true_vertex(xyz: np.ndarray, faces: np.ndarray, is_origin: np.ndarray) -> bool:
    """Return whether the origin is a corner or an apex that the mesh stores once per face.

    The faces of invalid pixels are slivers from a fine mesh to a distant origin. So are those of a
    cone, but they form one fan, in a mesh that repeats its other vertices too.
    """
    is_origin_corner = is_origin[faces]
    corner_counts = is_origin_corner.view(np.uint8) @ np.ones(3, np.uint8)
    is_spoke = corner_counts == 1
    # The link of a vertex is the set of edges opposite to it.
    link = faces[is_spoke][~is_origin_corner[is_spoke]].reshape(-1, 2)
    intact = np.flatnonzero(corner_counts == 0)
    if not len(intact):
        return True
    if not len(link):
        return False
    link_points = xyz[link].astype(np.float64)
    triangles = xyz[faces[intact[:: len(intact) // MAX_PROBE_FACES + 1]]].astype(np.float64)
    with np.errstate(all="ignore"):
        edge_length = max(
            np.median(np.linalg.norm(link_points[:, 0] - link_points[:, 1], axis=1)),
            np.median(np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(1)),
        )
        if not edge_length < MAX_EDGE_RATIO * np.linalg.norm(link_points, axis=2).min():
            return True
    if (corner_counts == 3).any():  # a region of invalid pixels
        return False
    if len(intact) <= len(link):  # cones and their bases
        return True
    return _count_max_multiplicity(xyz, link.ravel()) > 1 and _is_connected(link_points)


def _is_connected(edges: np.ndarray) -> bool:
    """Return whether the segments `edges`, of shape `(count, 2, 3)`, form one component."""
    from scipy import sparse

    points, indices = np.unique(edges.reshape(-1, 3), axis=0, return_inverse=True)
    sources, targets = indices.reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(edges)), (sources, targets)), (len(points),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[0] == 1
