"""Out-of-distribution examples, which teach a classifier to be uncertain."""

import math
from typing import Any

import numpy as np
from keras import ops

from ...ops.backend import Tensor, exact_matmul
from ...ops.tiling import make_indices
from ...transforms import scanning
from ...transforms.batch import UNIFORM_LABEL
from ...transforms.geometry import UP_AXES
from ...utils.errors import PointKANError
from ..base import register
from . import matrices
from .base import Augmentation, Batch, check_fraction

SYNTHETIC_FRACTION = 0.15  # of the selected clouds
MAX_OBLIQUITY = math.radians(45)  # of the new up direction, from the nearest axis other than +y
WAVE_COUNT = 4
TYPICAL_BATCH_SIZE = 32  # for a graph in which it is unknown


@register
class RandomOutlierExposure(Augmentation):
    """Give some clouds the target -1, a uniform distribution, and rotate them so that +y is not up.

    15% of those are first replaced by a synthetic shape of no class. The input is a dictionary with
    `points` and the class indices `targets`; see `Augmentation`.

    Args:
        rate: The probability that a cloud is selected.
        normals: Whether channels 3 to 5 are normals, which are rotated too.
    """

    def __init__(self, rate: float, normals: bool = False, **kwargs: Any) -> None:
        super().__init__({"rate": rate, "normals": normals}, **kwargs)
        self.rate = check_fraction("rate", rate)
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        if "targets" not in batch:
            raise PointKANError("Outlier exposure needs a dictionary with `points` and `targets`.")
        points = batch["points"]
        uniform = self.draw_uniform(6, ops.shape(points)[0])
        draws, shape_draws, *rotation_draws = ops.unstack(uniform, 6)
        # Shapes are generated for the first few rows only, which in a shuffled batch are random.
        synthetic_rate = self.rate * SYNTHETIC_FRACTION
        expected_count = synthetic_rate * (points.shape[0] or TYPICAL_BATCH_SIZE)
        count = max(1, math.ceil(expected_count))
        is_candidate = make_indices(ops.shape(points)[0]) < count
        is_synthetic = ops.logical_and(is_candidate, shape_draws < expected_count / count)
        first = points[:count, :, :3]
        first = ops.where(is_synthetic[:count, None, None], self._generate_shapes(first), first)
        xyz = ops.concatenate([first, points[count:, :, :3]])
        rotations = _make_tipping_rotations(*rotation_draws)
        tilt_rate = (self.rate - synthetic_rate) / (1 - synthetic_rate)
        is_selected = ops.logical_or(is_synthetic, draws < tilt_rate)
        rotations = ops.where(is_selected[:, None, None], rotations, np.eye(3, dtype=np.float32))
        points = matrices.replace_coordinates(points, xyz)
        return batch | {
            "points": matrices.rotate_points(points, rotations, self.normals),
            "targets": ops.where(is_selected, UNIFORM_LABEL, batch["targets"]),
        }

    def _generate_shapes(self, xyz: Tensor) -> Tensor:
        """Return random noise, a warped ellipsoid or torus, or a strongly warped copy of `xyz`."""
        batch_size, point_count, _ = ops.shape(xyz)
        uniform = self.draw_uniform(batch_size, 1, 7 + WAVE_COUNT)
        variant, size, warp, axis_draw, extents, phases = ops.split(uniform, [1, 2, 3, 4, 7], -1)
        extents = 0.3 + 0.7 * extents
        ends = [2, 2 + WAVE_COUNT, 2 + 2 * WAVE_COUNT]
        normal = self.draw_normal(batch_size, ends[-1] + point_count, 5)
        directions, frequencies, amplitudes, noise = ops.split(normal[..., :3], ends, axis=1)
        minor = normal[:, ends[-1] :, 3:]

        blob = ops.where(size < 0.5, noise, (1 + ops.erf(noise / math.sqrt(2))) / 2) * extents
        ellipsoid = matrices.normalize_rows(noise) * ops.power(extents, size)
        minor = matrices.normalize_rows(minor) * (0.1 + 0.4 * size)
        ring = matrices.normalize_rows(noise[..., :2]) * (1 + minor[..., :1])
        axes = matrices.select_matrices(list(UP_AXES.values()), axis_draw[:, 0, 0])
        torus = exact_matmul(ops.concatenate([ring, minor[..., 1:]], axis=-1), axes)
        centred = xyz - ops.mean(xyz, axis=1, keepdims=True)
        centred = centred / (ops.max(ops.abs(centred), axis=(1, 2), keepdims=True) + 1e-30)
        copy = exact_matmul(centred, _make_rotations(directions))

        is_copy = variant >= 5 / 8
        shape = ops.where(is_copy, copy, ops.where(variant < 4 / 8, ellipsoid, torus))
        angles = exact_matmul(shape, 2 * ops.swapaxes(frequencies, 1, 2))
        sigma = ops.where(is_copy, 0.2 + 0.1 * warp, 0.25 * warp)
        shape += exact_matmul(ops.sin(angles + 2 * math.pi * phases), sigma * amplitudes)
        return ops.where(variant < 1 / 8, blob, shape)


def _make_tipping_rotations(
    axis_draws: Tensor, angle_draws: Tensor, azimuth_draws: Tensor, revolutions: Tensor
) -> Tensor:
    """Return rotations `(batch, 3, 3)` that move +y by 45 degrees or more, from uniform draws.

    Half of them put an axis exactly up, as the candidates of the search for the up direction do.
    """
    axes = matrices.select_matrices([m for up, m in UP_AXES.items() if up != "y"], axis_draws)
    angles = MAX_OBLIQUITY * ops.sqrt(ops.relu(2 * angle_draws - 1))
    tilts = exact_matmul(axes, scanning.make_tilt_matrices(ops, angles, azimuth_draws))
    # Without a final yaw, alignment with an axis would identify these clouds.
    return exact_matmul(tilts, matrices.make_yaw_matrices(revolutions))


def _make_rotations(directions: Tensor) -> Tensor:
    """Return rotations `(batch, 3, 3)` from two random vectors each, `(batch, 2, 3)`."""
    first = matrices.normalize_rows(directions[:, 0])
    second = matrices.normalize_rows(ops.cross(first, directions[:, 1]))
    return ops.stack([first, second, ops.cross(first, second)], axis=1)
