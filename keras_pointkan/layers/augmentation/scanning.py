"""Augmentations that simulate a scan. `Augmentation` has the shapes of these layers."""

import functools
import math
from typing import Any

from keras import ops

from ...ops.backend import Tensor, run_per_device
from ...transforms import scanning
from ...transforms.batch import IGNORED_LABEL
from ...utils.errors import PointKANError, check_positive_int
from ..base import register
from . import matrices
from .base import Augmentation, Batch, check_fraction
from .selection import keep_points

BACKGROUND_FRACTIONS = (0.1, 0.5)
CLUTTER_FRACTIONS = (0.02, 0.15)


def _find_visible(xyz: Tensor, draws: Tensor) -> Tensor:
    return scanning.find_visible(ops, xyz, draws, ops.segment_max)


def _simulate_scan_lines(xyz: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    return scanning.simulate_scan_lines(ops, xyz, draws, ops.segment_max)


@register
class RandomOcclusion(Augmentation):
    """Keep only what one or a few sensors see of some clouds, and repeat those points.

    Args:
        rate: The probability that a cloud is occluded.
        max_views: The number of viewpoints is from 1 to this, and 1 is the likeliest.
    """

    def __init__(self, rate: float, max_views: int = 3, **kwargs: Any) -> None:
        super().__init__({"rate": rate, "max_views": max_views}, **kwargs)
        self.rate = check_fraction("rate", rate)
        self.max_views = check_positive_int("max_views", max_views)

    def augment(self, batch: Batch) -> Batch:
        xyz = batch["points"][..., :3]
        draws = self.draw_uniform(ops.shape(xyz)[0], self.max_views + 1, 2)
        masks = [draws[:, -1, :1] >= self.rate]
        for view in range(self.max_views):
            is_used = draws[:, -1, 1:] < 0.5**view
            masks.append(
                ops.logical_and(is_used, run_per_device(_find_visible, xyz, draws[:, view]))
            )
        return keep_points(batch, functools.reduce(ops.logical_or, masks))


@register
class RandomScanLines(Augmentation):
    """Replace some clouds by what one sweep of a LiDAR returns, in 6 to 40 scan lines.

    Args:
        rate: The probability that a cloud is changed.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__({"rate": rate}, **kwargs)
        self.rate = check_fraction("rate", rate)

    def augment(self, batch: Batch) -> Batch:
        xyz = batch["points"][..., :3]
        draws = self.draw_uniform(ops.shape(xyz)[0], 6)
        scanned, is_kept = run_per_device(_simulate_scan_lines, xyz, draws[:, 1:])
        is_unchanged = draws[:, :1] >= self.rate
        xyz = ops.where(is_unchanged[..., None], xyz, scanned)
        batch = batch | {"points": matrices.replace_coordinates(batch["points"], xyz)}
        return keep_points(batch, ops.logical_or(is_unchanged, is_kept))


def _replace_points(
    batch: Batch, points: Tensor, draws: Tensor, rate: float, fractions: tuple[float, float]
) -> Batch:
    """Replace some of the last points of some clouds by `points`, which have no part label.

    Args:
        batch: The clouds, with their points in random order.
        points: The replacements, in the shape of `batch["points"]`.
        draws: `(batch, 2)`, uniform in [0, 1).
        rate: The probability that a cloud is changed.
        fractions: The range of the fraction of its points that are replaced.
    """
    point_count = ops.shape(points)[1]
    fraction = fractions[0] + (fractions[1] - fractions[0]) * draws[:, 1:]
    positions = ops.arange(point_count, dtype="float32") / ops.cast(point_count, "float32")
    is_replaced = ops.logical_and(draws[:, :1] < rate, positions >= 1 - fraction)
    batch = batch | {"points": ops.where(is_replaced[..., None], points, batch["points"])}
    if "targets" in batch and len(batch["targets"].shape) == 2:
        batch["targets"] = ops.where(is_replaced, IGNORED_LABEL, batch["targets"])
    return batch


@register
class RandomBackground(Augmentation):
    """Replace 10% to 50% of some clouds' points by a patch of floor, or less often of a wall.

    Args:
        rate: The probability that a cloud gets a patch.
        normals: Whether channels 3 to 5 are normals, which the patch gets too.
    """

    def __init__(self, rate: float, normals: bool = False, **kwargs: Any) -> None:
        super().__init__({"rate": rate, "normals": normals}, **kwargs)
        self.rate = check_fraction("rate", rate)
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        batch_size, point_count, _ = ops.shape(points)
        draws = self.draw_uniform(batch_size, 6)
        point_draws = self.draw_uniform(point_count, 2)
        plane, normals = scanning.sample_plane(ops, points[..., :3], draws[:, 2:], point_draws)
        if self.normals:
            plane = ops.concatenate([plane, ops.broadcast_to(normals, ops.shape(plane))], axis=-1)
        plane = matrices.replace_coordinates(points, plane)
        return _replace_points(batch, plane, draws[:, :2], self.rate, BACKGROUND_FRACTIONS)


@register
class RandomClutter(Augmentation):
    """Replace 2% to 15% of some clouds' points by a small copy of another cloud, at their edge.

    Args:
        rate: The probability that a cloud gets clutter.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__({"rate": rate}, **kwargs)
        self.rate = check_fraction("rate", rate)

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        draws = self.draw_uniform(ops.shape(points)[0], 4)
        others = ops.roll(points, 1, axis=0)
        xyz = scanning.place_clutter(ops, points[..., :3], others[..., :3], draws[:, 2:])
        clutter = matrices.replace_coordinates(others, xyz)
        return _replace_points(batch, clutter, draws[:, :2], self.rate, CLUTTER_FRACTIONS)


@register
class RandomTilt(Augmentation):
    """Rotate each cloud about a random horizontal axis.

    Args:
        max_degrees: The angle is uniform from 0 to this.
        normals: Whether channels 3 to 5 are normals, which are rotated too.
    """

    def __init__(self, max_degrees: float, normals: bool = False, **kwargs: Any) -> None:
        if not 0 <= max_degrees <= 180:
            raise PointKANError(f"`max_degrees` must be from 0 to 180. Received: {max_degrees!r}.")
        super().__init__({"max_degrees": max_degrees, "normals": normals}, **kwargs)
        self.max_degrees = max_degrees
        self.normals = normals

    def augment(self, batch: Batch) -> Batch:
        points = batch["points"]
        fractions, draws = ops.unstack(self.draw_uniform(2, ops.shape(points)[0]), 2)
        tilts = scanning.make_tilt_matrices(ops, math.radians(self.max_degrees) * fractions, draws)
        return batch | {"points": matrices.rotate_points(points, tilts, self.normals)}
