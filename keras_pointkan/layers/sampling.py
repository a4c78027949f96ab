"""Farthest-point sampling that is invariant to the order of the points."""

from typing import Any

from keras import ops

from ..ops import device
from ..ops.backend import Tensor, argmax, gather, run_per_device
from ..ops.tiling import make_indices
from ..utils.errors import check_positive_int
from .base import Layer, Shape, make_cloud_spec, register

# Distances tie exactly in symmetric shapes. A small linear term breaks ties by position.
TIE_BREAK_SLOPES = (1.0e-4, 0.7549e-4, 0.5698e-4)
MIN_SPACING = 1 / 64  # as a fraction of the cloud's radius


@register
class FarthestPoints(Layer):
    """Farthest-point sampling, starting at the point that is farthest from the mean.

        centre[n] = argmax over points p of min over m < n of |p - centre[m]|

    Every prefix of the centres is itself such a sample, so coarser levels need no second sampling.
    The spacing is about half the largest distance from a point to the first `count // 4` centres.
    The distance to all centres would approach 0 in a sparse cloud.

    Args:
        count: Number of centres. If a cloud has fewer points, its centres repeat cyclically.

    Shapes:
        `(batch, points, channels)` -> centres `(batch, count, 3)` and spacing `(batch, 1, 1)`.

    Raises:
        PointKANError: If `count` is not a positive integer.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        self.count = check_positive_int("count", count)
        super().__init__({"count": self.count}, **kwargs)
        self.input_spec = make_cloud_spec()

    def call(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return run_per_device(self._sample_centres, ops.stop_gradient(inputs[..., :3]))

    def _sample_centres(self, points: Tensor) -> tuple[Tensor, Tensor]:
        batch_size, point_count, _ = ops.shape(points)
        mean = ops.mean(points, axis=1, keepdims=True)
        radius = ops.sqrt(ops.max(ops.sum(ops.square(points - mean), axis=-1), axis=1) + 1e-30)
        normalized = (points - mean) / radius[:, None, None]
        axes = ops.unstack(normalized, axis=-1)
        rows = ops.reshape(normalized, (-1, 3))
        tie_break = sum(axis * slope for axis, slope in zip(axes, TIE_BREAK_SLOPES, strict=True))
        row_offsets = make_indices(batch_size) * point_count
        columns = ops.swapaxes(normalized, 1, 2)
        steps = ops.cast(make_indices(self.count), "float32")

        def add_centre(step: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            # Distances are squared. `coarse_distance` is the largest one at step `count // 4`.
            distances, selected, coarse_distance = state
            index, max_distance = _find_farthest(distances, row_offsets)
            centre = gather(rows, index + row_offsets)
            if device.is_compiling_for_cpu():
                terms = [ops.square(axis - centre[:, i : i + 1]) for i, axis in enumerate(axes)]
            else:  # the same sum, in fewer operations
                squares = ops.square(columns - ops.expand_dims(centre, -1))
                terms = [ops.sum(squares, axis=1)]
            step_mask = ops.cast(ops.equal(steps, ops.cast(step, "float32")), "float32")
            return (
                ops.minimum(distances, sum(terms, tie_break)),
                selected + step_mask * ops.expand_dims(ops.cast(index, "float32"), -1),
                ops.where(ops.less_equal(step, self.count // 4), max_distance, coarse_distance),
            )

        # The offset exceeds any squared distance, so these values select only the first centre.
        initial: Tensor = sum(map(ops.square, axes), tie_break) + 4.0
        state = (initial, ops.zeros((batch_size, self.count), "float32"), initial[:, :1])
        _, selected, coarse_distance = ops.fori_loop(0, self.count, add_centre, state)
        selected = ops.cast(selected, "int32") + row_offsets[:, None]
        # With fewer points than centres, each point is selected equally often.
        selected = ops.take(selected, make_indices(self.count) % point_count, axis=1)
        spacing = ops.sqrt(coarse_distance / 4 + MIN_SPACING**2) * radius[:, None]
        return gather(ops.reshape(points, (-1, 3)), selected), spacing[:, None]

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        return (input_shape[0], self.count, 3), (input_shape[0], 1, 1)


def _find_farthest(distances: Tensor, row_offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the argmax `(batch,)` and the max `(batch, 1)` of `distances` `(batch, points)`.

    `row_offsets` holds the index of each cloud's first point in the flattened batch.
    """
    if not device.is_compiling_for_cpu():
        index = argmax(distances)
        return index, gather(ops.reshape(distances, (-1, 1)), index + row_offsets)
    # Two max reductions are many times faster than XLA's argmax.
    point_count = ops.shape(distances)[1]
    maxima = ops.max(distances, axis=1, keepdims=True)
    index = ops.max(
        (distances - maxima) * 1e30 + ops.cast(make_indices(point_count), "float32"), axis=1
    )
    # A NaN would give an index that is out of range.
    return ops.clip(ops.cast(index, "int32"), 0, point_count - 1), maxima
