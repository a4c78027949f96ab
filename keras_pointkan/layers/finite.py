"""Propagation of non-finite inputs to the logits of a model."""

from typing import Any

import numpy as np
from keras import ops

from ..ops.backend import Tensor
from .base import Layer, Shape, register


@register
class NaNUnlessFinite(Layer):
    """NaN propagation: `y[b] = logits[b] if all of points[b] is finite else NaN`.

    XLA's max ignores NaN, so one missing point would otherwise give a confident, wrong prediction.

    Shapes:
        `logits` `(batch, ...)` and `points` `(batch, points, channels)` -> `(batch, ...)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, logits: Tensor, points: Tensor) -> Tensor:
        is_finite = ops.all(ops.isfinite(points), axis=(1, 2))
        return ops.where(
            ops.reshape(is_finite, (-1,) + (1,) * (len(logits.shape) - 1)), logits, np.nan
        )

    def compute_output_shape(self, logits_shape: Shape, points_shape: Shape) -> Shape:
        return logits_shape
