"""Local surface descriptors from the weighted moments of the points around each centre."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from ..ops.backend import Tensor, exact_matmul
from ..ops.distances import compute_kernel_weights, normalize_positions
from ..ops.tiling import map_tiles
from .base import Layer, Shape, register

COVARIANCE_INDICES = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
FEATURES_PER_RADIUS = 13


@register
class LocalMoments(Layer):
    """Covariance features of the patch around each centre, at several radii.

        E[f] = sum over points p of w(p) f(p) / sum of w(p),  w(p) = max(r² - |p - centre|², 0)

    The features are the centre's position and the logarithm of the spacing; then 13 per radius:
    the logarithm of the patch's relative mass, its mean offset (3), its normalised covariance (6)
    and three invariants of the covariance; then the patch means of any channels after x, y and z.
    All are averages, so they do not depend on the sampling density.

    Args:
        radii: The patch radii `r`, in units of the spacing.

    Shapes:
        `points` `(batch, points, channels)`, and `centres` `(batch, count, 3)` and `spacing`
        `(batch, 1, 1)` from `FarthestPoints` -> `(batch, count, 4 + len(radii) * (10 + channels))`.
    """

    def __init__(self, radii: Sequence[float], **kwargs: Any) -> None:
        super().__init__({"radii": list(radii)}, **kwargs)
        self.radii = tuple(radii)

    def call(self, points: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        xyz, patch_centres = (normalize_positions(x, centres, spacing) for x in (points, centres))
        axes = ops.unstack(xyz, axis=-1)
        monomials = [
            ops.ones_like(axes[0]),
            *axes,
            *(axes[i] * axes[j] for i, j in COVARIANCE_INDICES),
        ]
        values = ops.stack([*monomials, *ops.unstack(points, axis=-1)[3:]], axis=1)

        def sum_patches(values: Tensor, xyz: Tensor, patch_centres: Tensor) -> Tensor:
            sums = [
                exact_matmul(values, compute_kernel_weights(xyz, patch_centres, radius))
                for radius in self.radii
            ]
            return ops.stack(sums, axis=1)

        detached = map(ops.stop_gradient, (values, xyz, patch_centres))
        sums = map_tiles(
            sum_patches, *detached, floats_per_entry=ops.shape(xyz)[1] * centres.shape[1]
        )
        log_spacing = ops.tile(ops.log(spacing[..., 0]), (1, centres.shape[1]))
        features = [*ops.unstack(centres, axis=-1), log_spacing]
        for index, radius in enumerate(self.radii):
            monomial_sums = sums[:, index, : len(monomials)]
            features += _compute_patch_features(monomial_sums, patch_centres, radius)
        for channel in range(len(monomials), values.shape[1]):
            features += ops.unstack(sums[:, :, channel] / sums[:, :, 0], axis=1)
        return ops.stack(features, axis=-1)

    def compute_output_shape(
        self, points_shape: Shape, centres_shape: Shape, spacing_shape: Shape
    ) -> Shape:
        extra_channels = points_shape[-1] - 3
        return (*centres_shape[:2], 4 + len(self.radii) * (FEATURES_PER_RADIUS + extra_channels))


def _compute_patch_features(sums: Tensor, patch_centres: Tensor, radius: float) -> list[Tensor]:
    """Return the features, each `(batch, count)`, from monomial sums `(batch, 10, count)`."""
    mass, *totals = ops.unstack(sums, axis=1)
    means = [total / mass for total in totals]
    offsets = [(means[i] - patch_centres[..., i]) / radius for i in range(3)]
    covariance = [
        (means[3 + index] - means[i] * means[j]) / radius**2
        for index, (i, j) in enumerate(COVARIANCE_INDICES)
    ]
    trace = covariance[0] + covariance[3] + covariance[5]
    normalized = [entry / (trace + 0.02) for entry in covariance]
    xx, xy, xz, yy, yz, zz = normalized
    # The sum of principal minors is 0 on a line. The determinant is also 0 on a plane.
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    thickness = ops.sqrt(ops.relu(determinant) + 1e-4)
    log_relative_mass = ops.log(mass / ops.mean(mass, axis=1, keepdims=True))
    return [log_relative_mass, *offsets, *normalized, trace, minors, thickness]
