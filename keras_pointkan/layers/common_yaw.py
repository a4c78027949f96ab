"""Yaw canonicalisation: a rotation about y that depends only on the shape of the cloud."""

from typing import Any

import numpy as np
from keras import ops

from ..ops.backend import Tensor
from ..ops.distances import compute_kernel_weights, compute_weighted_mean, normalize_positions
from .base import Layer, Shape, register

PATCH_RADIUS = 4.0  # in spacings; large, so that a patch of a sparse cloud still has a direction


@register
class CommonYaw(Layer):
    """Yaw canonicalisation: rotate each cloud about the y axis through its mean.

    Most manufactured objects have faces at right angles. With `w = x + iz` for the points of a
    patch, centred on the patch's mean, the dominant direction modulo 90 degrees is

        angle = arg(sum over patches of (E[w²] / (E[|w|²] + 0.03))²) / 4

    That direction is rotated to an axis, such that x has more variance than z and the sum of
    `x³ + z³` is not negative. A rotationally symmetric object gets an arbitrary yaw.

    Args:
        normals: Whether to also rotate the three channels after x, y and z.

    Shapes:
        `points` `(batch, points, channels)`, and `centres` `(batch, count, 3)` and `spacing`
        `(batch, 1, 1)` from `FarthestPoints` -> the rotated `points` and `centres`.
    """

    def __init__(self, normals: bool = False, **kwargs: Any) -> None:
        super().__init__({"normals": normals}, **kwargs)
        self.normals = normals

    def call(self, points: Tensor, centres: Tensor, spacing: Tensor) -> tuple[Tensor, Tensor]:
        mean = ops.mean(points[..., :3], axis=1, keepdims=True)
        xyz, patch_centres = (
            normalize_positions(x, centres, spacing) / PATCH_RADIUS for x in (points, centres)
        )
        angle = _estimate_face_angle(xyz, patch_centres[:, : max(1, centres.shape[1] // 4)])

        x, _, z = ops.unstack(_rotate_about_y((points[..., :3] - mean) / spacing, angle), axis=-1)
        is_z_major = ops.sum(z * z - x * x, axis=1, keepdims=True) > 0
        x, z = ops.where(is_z_major, z, x), ops.where(is_z_major, -x, z)
        has_negative_skew = ops.sum(x * x * x + z * z * z, axis=1, keepdims=True) < 0
        angle += ops.where(is_z_major, np.pi / 2, 0.0) + ops.where(has_negative_skew, np.pi, 0.0)

        rotated = [_rotate_about_y(points[..., :3] - mean, angle) + mean]
        if self.normals:
            rotated.append(_rotate_about_y(points[..., 3:6], angle))
        other_channels = points[..., 3 * len(rotated) :]
        return (
            ops.concatenate([*rotated, other_channels], axis=-1),
            _rotate_about_y(centres - mean, angle) + mean,
        )

    def compute_output_shape(
        self, points_shape: Shape, centres_shape: Shape, spacing_shape: Shape
    ) -> tuple[Shape, Shape]:
        return points_shape, centres_shape


def _estimate_face_angle(xyz: Tensor, patch_centres: Tensor) -> Tensor:
    """Return the dominant horizontal direction `(batch, 1)`, from x towards z, within ±pi/4."""
    x, _, z = ops.unstack(xyz, axis=-1)
    monomials = ops.stack([x, z, x * x, z * z, x * z], axis=-1)
    means = compute_weighted_mean(compute_kernel_weights(patch_centres, xyz, 1.0), monomials)
    x, z, xx, zz, xz = ops.unstack(means, axis=-1)
    xx, zz, xz = xx - x * x, zz - z * z, xz - x * z
    # This complex number has twice the patch's angle, so its square is invariant to 90 degrees.
    real = (xx - zz) / (xx + zz + 0.03)
    imaginary = 2 * xz / (xx + zz + 0.03)
    sine = ops.sum(2 * real * imaginary, axis=1, keepdims=True)
    cosine = ops.sum(real * real - imaginary * imaginary, axis=1, keepdims=True)
    return ops.arctan2(sine, cosine + 1e-12) / 4


def _rotate_about_y(vectors: Tensor, angle: Tensor) -> Tensor:
    """Rotate `vectors` `(batch, n, 3)` so that the direction `angle` `(batch, 1)` maps to +x."""
    x, y, z = ops.unstack(vectors, axis=-1)
    cosine = ops.cos(angle)
    sine = ops.sin(angle)
    return ops.stack([x * cosine + z * sine, y, z * cosine - x * sine], axis=-1)
