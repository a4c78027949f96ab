"""Nearest neighbours of voxels, and the geometric features of each neighbourhood.

Arrays have the element axis last, so that every operation runs over contiguous memory.
"""

import numpy as np

SHAPE_FEATURE_COUNT = 19
PLANE_ROWS = 4  # the slopes along x and y, the height at the element, and the RMS residual
BLOCK_SIZE = 8192  # elements whose neighbours' offsets fit the processor's cache
HEIGHT_RESOLUTION = 0.05  # in voxels: `compress_heights` is linear below it
SLOPE_RIDGE = 0.01  # in squared voxels: keeps the plane through collinear points horizontal


def compress_heights(heights: np.ndarray) -> np.ndarray:
    """Return a signed logarithm of `heights`, which resolves both a kerb and a tower."""
    magnitudes = np.abs(heights, dtype=np.float32)
    magnitudes *= 1 / HEIGHT_RESOLUTION
    magnitudes += 1
    np.log(magnitudes, out=magnitudes)
    magnitudes *= 0.5
    return np.copysign(magnitudes, heights, out=magnitudes, casting="same_kind")


def find_neighbors(positions: np.ndarray, k: int, radius: float) -> np.ndarray:
    """Return `(k, n)` indices of the nearest columns of `positions` `(3, n)`, nearest first.

    An element is its own first neighbour, and replaces those that are beyond `radius`.
    """
    from scipy.spatial import KDTree

    rows = np.ascontiguousarray(positions.T)
    tree = KDTree(rows, leafsize=24, balanced_tree=False)
    neighbors = np.empty((k, len(rows)), np.int32)
    for start in range(0, len(rows), BLOCK_SIZE):
        block = rows[start : start + BLOCK_SIZE]
        found = tree.query(block, k, distance_upper_bound=radius)[1].reshape(-1, k).T
        own = np.arange(start, start + len(block))
        neighbors[:, start : start + BLOCK_SIZE] = np.where(found < len(rows), found, own)
    return neighbors


def _compute_covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("kn,kn->n", first, second) / np.float32(len(first))


class _Patches:
    """The centred offsets and the least-squares planes of a block of neighbourhoods."""

    def __init__(self, positions: np.ndarray, neighbors: np.ndarray, block: slice) -> None:
        indices = neighbors[:, block].astype(np.intp)
        offsets = [axis.take(indices) - axis[block] for axis in positions]
        self.mean = [axis.mean(axis=0) for axis in offsets]
        self.x, self.y, self.z = x, y, z = [a - m for a, m in zip(offsets, self.mean, strict=True)]
        pairs = (x, x), (x, y), (x, z), (y, y), (y, z)
        self.covariance = xx, xy, xz, yy, yz = [_compute_covariance(*pair) for pair in pairs]
        xx = xx + SLOPE_RIDGE
        yy = yy + SLOPE_RIDGE
        determinant = np.maximum(xx * yy - xy * xy, SLOPE_RIDGE**2)
        slope_x = (xz * yy - yz * xy) / determinant
        slope_y = (yz * xx - xz * xy) / determinant
        self.residuals = z - slope_x * x - slope_y * y
        height = self.mean[2] - slope_x * self.mean[0] - slope_y * self.mean[1]
        rms = np.sqrt(_compute_covariance(self.residuals, self.residuals))
        self.plane = [slope_x, slope_y, height, rms]

    def compute_features(self) -> list[np.ndarray]:
        """Return `SHAPE_FEATURE_COUNT` arrays that describe the shape of each neighbourhood."""
        covariance = [*self.covariance, _compute_covariance(self.z, self.z)]
        trace = covariance[0] + covariance[3] + covariance[5] + 0.02
        xx, xy, xz, yy, yz, zz = normalized = [entry / trace for entry in covariance]
        # The sum of principal minors is 0 on a line. The determinant is also 0 on a plane.
        minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
        volume = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        slope_x, slope_y, height, rms = self.plane
        heights = [
            self.z.min(axis=0) + self.mean[2],
            self.z.max(axis=0) + self.mean[2],
            np.sqrt(slope_x * slope_x + slope_y * slope_y),
            height,
            rms,
            self.residuals.min(axis=0) + height,
            self.residuals.max(axis=0) + height,
        ]
        scale = np.sqrt(trace)
        return [
            *(mean / scale for mean in self.mean),
            *normalized,
            np.log(trace),
            minors,
            np.log(np.abs(volume) + 1e-5),
            *map(compress_heights, heights),
        ]


def _iter_blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK_SIZE) for start in range(0, count, BLOCK_SIZE)]


def fit_planes(positions: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Fit a height plane to the `neighbors` `(k, n)` of each column of `positions` `(3, n)`.

    Returns:
        `(PLANE_ROWS, n)`. The height is relative to the element.
    """
    blocks = _iter_blocks(positions.shape[1])
    return np.hstack([_Patches(positions, neighbors, block).plane for block in blocks])


def describe_neighborhoods(
    positions: np.ndarray, neighbors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shape features `(SHAPE_FEATURE_COUNT, n)`, and the result of `fit_planes`."""
    count = positions.shape[1]
    features = np.empty((SHAPE_FEATURE_COUNT, count), np.float32)
    planes = np.empty((PLANE_ROWS, count), np.float32)
    for block in _iter_blocks(count):
        patches = _Patches(positions, neighbors, block)
        features[:, block] = patches.compute_features()
        planes[:, block] = patches.plane
    return features, planes
