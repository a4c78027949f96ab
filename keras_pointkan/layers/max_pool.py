"""Global max pooling with a gradient that is safe under XLA."""

from typing import Any

from ..ops.backend import Tensor
from ..ops.pooling import MAX_TILE_POINTS, gather_point_maxima, reduce_row_max
from .base import Layer, Shape, register


@register
class MaxOverPoints(Layer):
    """Global max pooling: `y[b, c] = max over i of x[b, i, c]`.

    Shapes:
        `(batch, points, channels)` -> `(batch, channels)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        # Beyond this range, a packed index saves little, or takes too many bits of a value.
        if training and MAX_TILE_POINTS // 4 <= (inputs.shape[1] or 0) <= 2 * MAX_TILE_POINTS:
            return gather_point_maxima(inputs)
        return reduce_row_max(inputs, training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[-1])
