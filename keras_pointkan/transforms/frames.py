"""The axes along which the faces and edges of a shape lie, whatever its rotation.

A patch of a face or of an edge has a covariance whose eigenvectors include the face's normal or the
edge's direction. In most objects, and on any floor, the up direction is such an eigenvector for
many patches at once. Directions are the rows of a frame.
"""

import numpy as np

PATCH_COUNT = 128  # per radius
PATCH_RADII = (0.18, 0.4)  # in radii of the cloud
LEAST_SQUARES_SWEEPS = 3
ROBUST_SWEEPS = 3
RESIDUAL_SCALE = 0.05  # of the off-diagonal entries of a covariance with trace 1
ALIGNMENT_TOLERANCE = np.radians(6)


def _centre(xyz: np.ndarray) -> np.ndarray:
    centred = xyz - xyz.mean(axis=1, keepdims=True)
    return centred / (np.abs(centred).max(axis=(1, 2), keepdims=True) + 1e-30)


def compute_patch_covariances(xyz: np.ndarray) -> np.ndarray:
    """Return covariances `(clouds, patches, 3, 3)` of trace up to 1, around the first points.

    Args:
        xyz: `(clouds, points, 3)`, with the points in random order.
    """
    sums = []
    for cloud in _centre(xyz):  # one at a time, so that the distances stay in the cache
        squares = np.einsum("px,px->p", cloud, cloud)
        products = (cloud[:, :, None] * cloud[:, None]).reshape(-1, 9)
        monomials = np.hstack([np.ones_like(cloud[:, :1]), cloud, products])
        distances = cloud[:PATCH_COUNT] @ (-2 * cloud.T)
        distances += squares
        distances += squares[:PATCH_COUNT, None]
        limits = np.square(PATCH_RADII) * squares.max() + 1e-6
        sums.append([np.maximum(float(limit) - distances, 0) @ monomials for limit in limits])
    means = np.array(sums, float)
    means = means[..., 1:] / means[..., :1]
    covariances = means[..., 3:].reshape(*means.shape[:3], 3, 3)
    covariances -= means[..., :3, None] * means[..., None, :3]
    floors = 0.01 * np.square(PATCH_RADII)[:, None]  # a patch of one point has no direction
    covariances /= (np.trace(covariances, axis1=3, axis2=4) + floors)[..., None, None]
    return covariances.reshape(len(xyz), -1, 3, 3)


def find_dominant_frames(covariances: np.ndarray) -> np.ndarray:
    """Return the frames `(clouds, 3, 3)` that best diagonalize each cloud's `covariances`.

    This is joint diagonalization by Jacobi rotations (Cardoso and Souloumiac, 1996). The last
    sweeps are reweighted, so that a slanted face, such as a chair's back, does not bias the frame.
    """
    count = len(covariances)
    frames = np.tile(np.eye(3), (count, 1, 1))
    entries = covariances.reshape(count, -1, 9).swapaxes(1, 2)

    def project(first: int, second: int) -> np.ndarray:
        products = frames[:, first, :, None] * frames[:, second, None]
        return (products.reshape(count, 1, 9) @ entries)[:, 0]

    planes = (0, 1), (0, 2), (1, 2)
    weights: np.ndarray | float = 1.0
    for sweep in range(LEAST_SQUARES_SWEEPS + ROBUST_SWEEPS):
        if sweep >= LEAST_SQUARES_SWEEPS:
            weights = 1 / (RESIDUAL_SCALE**2 + sum(project(*plane) ** 2 for plane in planes))
        for p, q in planes:
            # This has twice a patch's angle in the plane, so its square is invariant to 90 degrees.
            doubled = project(p, p) - project(q, q) + 2j * project(p, q)
            angles = np.angle((weights * doubled**2).sum(axis=1, keepdims=True)) / 4
            rotated = (frames[:, p] + 1j * frames[:, q]) * np.exp(-1j * angles)
            frames[:, p] = rotated.real
            frames[:, q] = rotated.imag
    return frames


def find_principal_frames(xyz: np.ndarray) -> np.ndarray:
    """Return the principal axes `(clouds, 3, 3)` of the clouds `xyz` `(clouds, points, 3)`."""
    centred = _centre(xyz).astype(float)
    return np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1].swapaxes(1, 2)


def compute_alignments(covariances: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Measure how much of each cloud is parallel or perpendicular to each direction.

    Args:
        covariances: From `compute_patch_covariances`.
        directions: Unit vectors, `(clouds, count, 3)`.

    Returns:
        `(clouds, count)`: the fraction of the patches that have the direction as an eigenvector,
        weighted by their anisotropy.
    """
    traces = np.trace(covariances, axis1=2, axis2=3)[..., None, None]
    deviators = covariances - traces / 3 * np.eye(3)
    anisotropies = np.einsum("cpij,cpij->cp", deviators, deviators)[..., None] + 1e-12
    columns = directions.swapaxes(1, 2)
    images = deviators.reshape(len(directions), -1, 3) @ columns
    images = images.reshape(*deviators.shape[:3], -1)
    residuals = np.square(images).sum(axis=2) - np.square((images * columns[:, None]).sum(axis=2))
    is_aligned = 1 / (1 + residuals / anisotropies / ALIGNMENT_TOLERANCE**2)
    return (anisotropies * is_aligned).sum(axis=1) / anisotropies.sum(axis=1)
