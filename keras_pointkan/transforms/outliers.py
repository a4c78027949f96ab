"""Outlier detection: isolated points and small clusters that are disconnected from the shape."""

import math

import numpy as np

MAX_ANCHORS = 1024  # the size of the subsample on which connectivity is computed
MIN_LINK_DISTANCE = 0.2  # relative to the shape's radius; closer points are connected
SPACING_MULTIPLE = 4  # in a sparse cloud, so are points within this many median point spacings
MAX_CLUSTER_FRACTION = 0.03  # a component with at most this fraction of the points is an outlier
MAX_OUTLIER_FRACTION = 0.2  # above this, the shape itself is fragmented and nothing is removed


def find_outliers(xyz: np.ndarray) -> np.ndarray:
    """Find the points outside the large connected components of a radius graph.

    Args:
        xyz: Distinct points of shape `(points, 3)`, ordered so that a strided subsample is
            spatially representative, as in Morton order.

    Returns:
        A boolean mask of shape `(points,)` that is true for outliers.
    """
    no_outliers = np.zeros(len(xyz), bool)
    if len(xyz) * MAX_CLUSTER_FRACTION < 1:
        return no_outliers

    from scipy import sparse, spatial

    stride = math.ceil(len(xyz) / MAX_ANCHORS)
    xyz = xyz - np.median(xyz[::stride], axis=0)
    radius = np.quantile(np.linalg.norm(xyz[::stride], axis=1), 1 - MAX_CLUSTER_FRACTION)
    xyz = np.clip(xyz / radius, -1e9, 1e9)
    anchors = xyz[::stride]
    distances, neighbors = spatial.cKDTree(anchors).query(anchors, k=5)
    link_distance = max(MIN_LINK_DISTANCE, SPACING_MULTIPLE * float(np.median(distances[:, 2])))

    def find_small_components(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (len(anchors),) * 2)
        components = sparse.csgraph.connected_components(graph, directed=False)[1]
        return np.bincount(components)[components] <= MAX_CLUSTER_FRACTION * len(anchors)

    # The nearest neighbours connect most anchors, so only the rest need a full radius search.
    sources, ranks = (distances <= link_distance).nonzero()
    targets = neighbors[sources, ranks]
    is_outlier = find_small_components(sources, targets)
    if len(candidates := np.flatnonzero(is_outlier)):
        is_linked = spatial.distance.cdist(anchors[candidates], anchors) <= link_distance
        rows, columns = is_linked.nonzero()
        is_outlier = find_small_components(
            np.r_[sources, candidates[rows]], np.r_[targets, columns]
        )
    if is_outlier.mean() > MAX_OUTLIER_FRACTION:
        return no_outliers
    if stride == 1:
        return is_outlier
    inlier_tree = spatial.cKDTree(anchors[~is_outlier])
    return np.isinf(inlier_tree.query(xyz, distance_upper_bound=link_distance)[0])
