"""Augmentations that move points: scaling, reflection, rotation and noise."""

from typing import Any

import numpy as np
from keras import ops

from ...ops.backend import exact_matmul
from ...transforms.geometry import UP_AXES
from ...utils.errors import PointKANError, make_unknown_error
from ..base import register
from . import matrices
from .base import Augmentation, Batch, check_fraction

AXES = ("x", "y", "z")
ROTATION_MODES = ("quarter", "yaw", "axes")


@register
class RandomScale(Augmentation):
    """Scale each axis of each cloud by its own random factor. `Augmentation` has the shapes.

    Args:
        stretch: The factors are uniform from `1 - stretch` to `1 + stretch`. It is under 1.
        normals: Whether channels 3 to 5 are normals, which then stay perpendicular to the surface.
    """

    def __init__(self, stretch: float, normals: bool = False, **kwargs: Any) -> None:
        if check_fraction("stretch", stretch) == 1:
            raise PointKANError("`stretch` must be under 1. Received: 1.")
        super().__init__({"stretch": stretch, "normals": normals}, **kwargs)
        self.stretch = stretch
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        scales = 1 + self.stretch * (2 * self.draw_uniform(ops.shape(points)[0], 1, 3) - 1)
        return batch | {"points": matrices.scale_points(points, scales, self.normals)}


@register
class RandomFlip(Augmentation):
    """Reflect each cloud with probability 0.5. `Augmentation` has the shapes.

    Args:
        axis: The coordinate that a reflection negates: `"x"`, `"y"` or `"z"`.
        normals: Whether channels 3 to 5 are normals, which are reflected too.
    """

    def __init__(self, axis: str = "z", normals: bool = False, **kwargs: Any) -> None:
        if axis not in AXES:
            raise make_unknown_error("axis", axis, AXES)
        super().__init__({"axis": axis, "normals": normals}, **kwargs)
        self.axis = axis
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        reflection = np.array([-1 if axis == self.axis else 1 for axis in AXES], np.float32)
        scales = ops.where(self.draw_uniform(ops.shape(points)[0], 1, 1) < 0.5, reflection, 1.0)
        return batch | {"points": matrices.scale_points(points, scales, self.normals)}


@register
class RandomRotation(Augmentation):
    """Rotate each cloud about the origin. `Augmentation` has the shapes.

    Args:
        mode: `"quarter"` for multiples of 90 degrees about y; `"yaw"` for any angle about y; or
            `"axes"`, which maps one of the six axis directions to +y, and then applies a yaw.
        normals: Whether channels 3 to 5 are normals, which are rotated too.
    """

    def __init__(self, mode: str = "yaw", normals: bool = False, **kwargs: Any) -> None:
        if mode not in ROTATION_MODES:
            raise make_unknown_error("rotation mode", mode, ROTATION_MODES)
        super().__init__({"mode": mode, "normals": normals}, **kwargs)
        self.mode = mode
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        revolutions, axis_draws = ops.unstack(self.draw_uniform(2, ops.shape(points)[0]), 2)
        if self.mode == "quarter":
            revolutions = ops.floor(4 * revolutions) / 4
        rotations = matrices.make_yaw_matrices(revolutions)
        if self.mode == "axes":
            tilts = matrices.select_matrices(list(UP_AXES.values()), axis_draws)
            rotations = exact_matmul(tilts, rotations)
        return batch | {"points": matrices.rotate_points(points, rotations, self.normals)}


@register
class RandomJitter(Augmentation):
    """Add Gaussian noise to the coordinates. `Augmentation` has the shapes.

    Args:
        sigma: The standard deviation, as a fraction of the cloud's radius.
        rate: The probability that a cloud gets noise.
        vary: Whether each cloud's standard deviation is uniform from 0 to `sigma`.
    """

    def __init__(self, sigma: float, rate: float = 1.0, vary: bool = False, **kwargs: Any) -> None:
        if not sigma >= 0:
            raise PointKANError(f"`sigma` must be at least 0. Received: {sigma!r}.")
        super().__init__({"sigma": sigma, "rate": rate, "vary": vary}, **kwargs)
        self.sigma = sigma
        self.rate = check_fraction("rate", rate)
        self.vary = vary

    def augment(self, batch: Batch) -> Batch:
        xyz = batch["points"][..., :3]
        offsets = xyz - ops.mean(xyz, axis=1, keepdims=True)
        radii = ops.sqrt(ops.max(ops.sum(ops.square(offsets), axis=-1), axis=1))
        draws, fractions = ops.unstack(self.draw_uniform(2, ops.shape(xyz)[0]), 2)
        sigmas = ops.where(draws < self.rate, self.sigma * (fractions if self.vary else 1.0), 0.0)
        # The clouds share one draw, because a draw each would take a tenth of a step on a CPU.
        xyz = xyz + (sigmas * radii)[:, None, None] * self.draw_normal(ops.shape(xyz)[1], 3)
        return batch | {"points": matrices.replace_coordinates(batch["points"], xyz)}
