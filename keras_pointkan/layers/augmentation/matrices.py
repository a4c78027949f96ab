"""Linear maps of row vectors."""

import math

import numpy as np
from keras import ops

from ...ops.backend import Tensor, exact_matmul


def normalize_rows(rows: Tensor) -> Tensor:
    """Scale the last axis of `rows` to length 1. A row of zeros is unchanged."""
    return rows * ops.rsqrt(ops.sum(ops.square(rows), axis=-1, keepdims=True) + 1e-24)


def replace_coordinates(points: Tensor, xyz: Tensor) -> Tensor:
    """Return `points` `(batch, points, channels)` with its first channels replaced by `xyz`."""
    return ops.concatenate([xyz, points[..., xyz.shape[-1] :]], axis=-1)


def rotate_points(points: Tensor, matrices: Tensor, normals: bool) -> Tensor:
    """Apply orthogonal `matrices` `(batch, 3, 3)` to the coordinates, and to any `normals`."""
    vectors = [
        exact_matmul(points[..., i : i + 3], matrices) for i in ((0, 3) if normals else (0,))
    ]
    return replace_coordinates(points, ops.concatenate(vectors, axis=-1))


def scale_points(points: Tensor, scales: Tensor, normals: bool) -> Tensor:
    """Multiply the coordinates by `scales` `(batch, 1, 3)`. Any `normals` stay perpendicular."""
    vectors = [points[..., :3] * scales]
    if normals:
        vectors.append(normalize_rows(points[..., 3:6] / scales))
    return replace_coordinates(points, ops.concatenate(vectors, axis=-1))


def make_yaw_matrices(revolutions: Tensor) -> Tensor:
    """Return rotations `(batch, 3, 3)` about y, by `revolutions` `(batch,)` of a full turn."""
    cos = ops.cos(2 * math.pi * revolutions)
    sin = ops.sin(2 * math.pi * revolutions)
    zero = ops.zeros_like(cos)
    entries = ops.stack([cos, zero, -sin, zero, zero + 1, zero, sin, zero, cos], axis=-1)
    return ops.reshape(entries, (-1, 3, 3))


def select_matrices(matrices: list[np.ndarray], draws: Tensor) -> Tensor:
    """Return one of `matrices` for each of `draws` `(batch,)`, which are uniform in [0, 1)."""
    indices = ops.minimum(ops.cast(draws * len(matrices), "int32"), len(matrices) - 1)
    return ops.take(np.stack(matrices).astype(np.float32), indices, axis=0)
