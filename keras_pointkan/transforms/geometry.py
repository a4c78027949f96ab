"""Rotations, linear maps and measurements. +y is up, and points are row vectors."""

import dataclasses
from typing import TypeVar

import numpy as np

from .batch import CloudBatch

Batch = TypeVar("Batch", bound=CloudBatch)

# For each possible up axis, the rotation that maps it to +y.
UP_AXES = {
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "x": np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
    "-y": np.diag([1.0, -1, -1]),
    "-z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "-x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
}


def rotate_points(points: np.ndarray, matrices: np.ndarray, normals: bool) -> np.ndarray:
    """Rotate a cloud, or each of several.

    Args:
        points: An array of shape `(..., points, channels)`.
        matrices: One rotation `(3, 3)`, such as a value of `UP_AXES`, or one per cloud.
        normals: Whether channels 3 to 5 are normals, which are rotated too.

    Returns:
        A new array with the shape and dtype of `points`.
    """
    rotated = points.copy()
    rotated[..., :3] = points[..., :3] @ matrices
    if normals:
        rotated[..., 3:6] = points[..., 3:6] @ matrices
    return rotated


def make_yaw_matrices(angles: np.ndarray | float) -> np.ndarray:
    """Return rotations about y by `angles` in radians, of shape `(*angles.shape, 3, 3)`."""
    cos = np.cos(angles)
    sin = np.sin(angles)
    zero = np.zeros_like(cos)
    one = np.ones_like(cos)
    entries = np.stack([cos, zero, -sin, zero, one, zero, sin, zero, cos], axis=-1)
    return entries.reshape(*np.shape(angles), 3, 3)


def sample_yaw_matrices(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return uniformly distributed rotations about y, of shape `(count, 3, 3)`."""
    return make_yaw_matrices(rng.uniform(0, 2 * np.pi, count))


def sample_rotation_matrices(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return rotations distributed uniformly over SO(3), of shape `(count, 3, 3)`."""
    q, r = np.linalg.qr(rng.normal(size=(count, 3, 3)))
    q *= np.sign(r.diagonal(axis1=1, axis2=2))[:, None]
    return q * np.linalg.det(q)[:, None, None]


def sample_up_axis_matrices(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return rotations drawn uniformly from `UP_AXES`, of shape `(count, 3, 3)`."""
    return rng.choice(np.stack(list(UP_AXES.values())), count)


def apply_matrices(batch: Batch, matrices: np.ndarray, normals: bool) -> Batch:
    """Multiply the coordinates of each cloud by its matrix.

    Args:
        batch: The clouds.
        matrices: Invertible matrices of shape `(clouds, 3, 3)`.
        normals: Whether channels 3 to 5 are normals. They are multiplied by the inverse
            transpose and renormalized.

    Returns:
        The transformed batch. Other channels are unchanged.
    """
    matrices = matrices.astype(np.float32)
    points = batch.points.copy()
    points[..., :3] = batch.points[..., :3] @ matrices
    if normals:
        directions = batch.points[..., 3:6] @ np.linalg.inv(matrices).swapaxes(1, 2)
        lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
        points[..., 3:6] = directions / np.maximum(lengths, 1e-12)
    return dataclasses.replace(batch, points=points)


def compute_radii(points: np.ndarray) -> np.ndarray:
    """Return each cloud's largest distance from its centroid.

    Args:
        points: An array of shape `(clouds, points, channels)`.

    Returns:
        An array of shape `(clouds, 1, 1)`.
    """
    xyz = points[..., :3]
    distances = np.linalg.norm(xyz - xyz.mean(axis=1, keepdims=True), axis=-1, keepdims=True)
    return distances.max(axis=1, keepdims=True)


def argsort_along_random_direction(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sort each cloud's points by their projection on a random direction.

    Args:
        points: An array of shape `(clouds, points, channels)`.
        rng: Draws one direction per cloud.

    Returns:
        Point indices of shape `(clouds, points)`.
    """
    return (points[..., :3] @ rng.normal(size=(len(points), 3, 1)))[..., 0].argsort(axis=1)


def compute_area_vectors(triangles: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Return the cross product of each triangle's edges: its normal times twice its area.

    Args:
        triangles: Vertex coordinates of shape `(triangles, 3, 3)`.
        scale: The edges are divided by this, so that extreme units do not underflow or overflow.

    Returns:
        An array of shape `(triangles, 3)`.
    """
    edges = (triangles[:, 1:] - triangles[:, :1]) / scale
    return np.cross(edges[:, 0], edges[:, 1])
