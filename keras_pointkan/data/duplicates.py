"""Finding files that hold the same shape, whatever their format, units, offset and row order."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..io import PointCloud

# In radians per RMS radius. They are arbitrary, but not parallel to any plane of symmetry.
FREQUENCIES = np.array(
    [
        [2.9, 0.7, -0.4],
        [-0.6, 3.1, 0.9],
        [0.5, -0.8, 2.7],
        [4.3, -3.7, 1.9],
        [-2.3, 1.7, 5.3],
        [3.3, 5.9, 2.1],
    ],
    np.float32,
)
PROJECTION = np.array([1.0, np.sqrt(2), np.pi])  # maps distinct points to distinct numbers
# Rounding to three digits changes a signature by less. Two random samples of one surface, of up to
# 100,000 points, differ by more.
TOLERANCE = 2e-3
CHANNEL_TOLERANCE = 0.02  # as a fraction of the range of a channel's means over all files
NEIGHBOUR_COUNT = 16
BLOCK_ROWS = 1 << 18


def compute_signature(cloud: PointCloud) -> np.ndarray:
    """Describe the distinct points or vertices of `cloud` by their characteristic function.

    Returns:
        Its real and imaginary parts at `FREQUENCIES`, after centring and scaling, and last the
        logarithm of the RMS radius.
    """
    xyz = cloud.xyz[cloud.finite]
    xyz = xyz - xyz[0].astype(float)
    xyz = xyz[np.unique(np.einsum("px,x->p", xyz, PROJECTION), return_index=True)[1]]
    xyz -= xyz.mean(axis=0)
    radius = np.sqrt(np.einsum("px,px->", xyz, xyz) / len(xyz))
    total = np.zeros((2, len(FREQUENCIES)))
    for start in range(0, len(xyz), BLOCK_ROWS):
        phases = FREQUENCIES @ (xyz[start : start + BLOCK_ROWS] / radius).astype(np.float32).T
        total += np.cos(phases).sum(axis=1), np.sin(phases).sum(axis=1)
    return np.append(total / len(xyz), np.log(radius))


def group_duplicates(
    signatures: np.ndarray, channel_means: np.ndarray, names: Sequence[Hashable], normalize: bool
) -> np.ndarray:
    """Group the files that a model cannot tell apart.

    Args:
        signatures: The result of `compute_signature` for each file, `(files, size)`.
        channel_means: The mean of each extra input channel of each file, `(files, channels)`.
        names: Files with equal names are grouped too, such as a mesh and a sample of its surface.
        normalize: Whether the model ignores size.

    Returns:
        A group index per file, `(files,)`.
    """
    from scipy import sparse, spatial

    geometry = signatures[:, :-1] if normalize else signatures
    channel_scales = CHANNEL_TOLERANCE * np.ptp(channel_means, axis=0)
    keys = np.hstack([geometry / TOLERANCE, channel_means / np.maximum(channel_scales, 1e-30)])
    # Exact copies become one node, or they would fill each other's lists of neighbours.
    nodes, node_indices = np.unique(keys, axis=0, return_inverse=True)
    distances, neighbours = spatial.cKDTree(nodes).query(
        nodes, NEIGHBOUR_COUNT, p=np.inf, distance_upper_bound=1
    )
    rows, ranks = np.isfinite(distances).nonzero()
    last_nodes = dict(zip(names, node_indices, strict=True))
    edges = np.r_[rows, node_indices], np.r_[neighbours[rows, ranks], [*map(last_nodes.get, names)]]
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), (len(nodes), len(nodes)))
    return sparse.csgraph.connected_components(graph, directed=False)[1][node_indices]
