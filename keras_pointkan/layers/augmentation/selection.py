"""Augmentations that remove points."""

from collections.abc import Callable
from typing import Any

from keras import ops

from ...ops.backend import Tensor, exact_matmul, segment_sum
from ...ops.tiling import gather_points, make_indices, shard_batch
from ...utils.errors import check_positive_int
from ...zoo.recipes import MIN_DROPOUT_POINTS
from ..base import register
from .base import Augmentation, Batch, check_fraction


def map_point_entries(function: Callable[[Tensor], Tensor], batch: Batch) -> Batch:
    """Apply `function` to each entry of `batch` whose shape is `(batch, points, ...)`."""
    point_count = batch["points"].shape[1]
    return {
        key: function(value) if tuple(value.shape[1:2]) == (point_count,) else value
        for key, value in batch.items()
    }


def keep_points(batch: Batch, mask: Tensor) -> Batch:
    """Repeat the points in `mask` `(batch, points)` cyclically, so that no shape changes.

    A cloud with an empty mask becomes copies of its first point.
    """
    indices = _compact_indices(mask)

    def gather_entry(value: Tensor) -> Tensor:
        if len(value.shape) == 2:
            return gather_points(value[..., None], indices)[..., 0]
        return gather_points(value, indices)

    return map_point_entries(gather_entry, batch)


@shard_batch
def _compact_indices(mask: Tensor) -> Tensor:
    batch_size, point_count = ops.shape(mask)
    is_kept = ops.cast(mask, "int32")
    ranks = ops.cumsum(is_kept, axis=1) - is_kept
    row_offsets = make_indices(batch_size)[:, None] * point_count
    # A removed point adds 0, so each kept point's index ends up at its rank.
    compacted = segment_sum(
        ops.reshape(is_kept * make_indices(point_count), (-1,)),
        ops.reshape(ranks + row_offsets, (-1,)),
        batch_size * point_count,
    )
    counts = ops.maximum(ops.sum(is_kept, axis=1, keepdims=True), 1)
    return ops.take(compacted, make_indices(point_count) % counts + row_offsets)


@register
class RandomSubsample(Augmentation):
    """Keep at most `count` points, at the same random indices in every cloud.

    Args:
        count: The number of points to keep.

    Shapes:
        `(batch, points, channels)` -> `(batch, count, channels)`, or a dictionary of them.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__({"count": count}, **kwargs)
        self.count = check_positive_int("count", count)

    def augment(self, batch: Batch) -> Batch:
        indices = ops.argsort(self.draw_uniform(ops.shape(batch["points"])[1]))[: self.count]
        return map_point_entries(lambda value: ops.take(value, indices, axis=1), batch)


@register
class RandomPointDropout(Augmentation):
    """Make some clouds sparse, and repeat their other points. `Augmentation` has the shapes.

    Args:
        rate: The probability that a cloud loses points.
        min_points: The fewest points that a cloud keeps. Counts near it are the likeliest.
    """

    def __init__(self, rate: float, min_points: int = MIN_DROPOUT_POINTS, **kwargs: Any) -> None:
        super().__init__({"rate": rate, "min_points": min_points}, **kwargs)
        self.rate = check_fraction("rate", rate)
        self.min_points = check_positive_int("min_points", min_points)

    def augment(self, batch: Batch) -> Batch:
        batch_size, point_count, _ = ops.shape(batch["points"])
        draws, exponents = ops.unstack(self.draw_uniform(2, batch_size, 1), 2)
        total = ops.cast(point_count, "float32")
        # The square root biases the draw towards the sparsest clouds, which are the hardest.
        counts = total * ops.power(ops.minimum(self.min_points / total, 1.0), ops.sqrt(exponents))
        ranks = ops.cast(ops.argsort(self.draw_uniform(point_count)), "float32")
        return keep_points(batch, ops.logical_or(draws >= self.rate, ranks < counts))


@register
class RandomCrop(Augmentation):
    """Remove up to half of some clouds' points on one side of a random plane, and repeat the rest.

    `Augmentation` has the shapes.

    Args:
        rate: The probability that a cloud is cropped.
        max_offset: The plane passes between the centroid and a random point, at this fraction of
            the way. At 1, any fraction up to half is equally likely; at 0, about half is removed.
    """

    def __init__(self, rate: float, max_offset: float = 1.0, **kwargs: Any) -> None:
        super().__init__({"rate": rate, "max_offset": max_offset}, **kwargs)
        self.rate = check_fraction("rate", rate)
        self.max_offset = check_fraction("max_offset", max_offset)

    def augment(self, batch: Batch) -> Batch:
        xyz = batch["points"][..., :3]
        batch_size, point_count, _ = ops.shape(xyz)
        draws, positions = ops.unstack(self.draw_uniform(2, batch_size, 1), 2)
        pivots = ops.cast(positions * ops.cast(point_count - 1, "float32") + 0.5, "int32")
        centroids = ops.mean(xyz, axis=1, keepdims=True)
        offsets = xyz - centroids - self.max_offset * (gather_points(xyz, pivots) - centroids)
        distances = exact_matmul(offsets, self.draw_normal(batch_size, 3, 1))[..., 0]
        is_positive_larger = ops.sum(ops.sign(distances), axis=1, keepdims=True) >= 0
        is_kept = ops.where(is_positive_larger, distances, -distances) >= 0
        return keep_points(batch, ops.logical_or(draws >= self.rate, is_kept))
