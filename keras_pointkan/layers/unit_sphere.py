"""Normalisation of position and scale, the first layer of every model."""

from typing import Any

from keras import ops

from ..ops.backend import Tensor
from .base import Layer, Shape, make_cloud_spec, register


@register
class UnitSphere(Layer):
    """Unit-sphere normalisation: centre each cloud and scale its farthest point to distance 1.

        y_i = (x_i - mean) / max over points j of |x_j - mean|

    Shapes:
        `(batch, points, channels)` -> `(batch, points, channels)`. Channels after x, y and z are
        unchanged.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)
        self.input_spec = make_cloud_spec()

    def call(self, inputs: Tensor) -> Tensor:
        xyz = inputs[..., :3]
        # The second pass removes the rounding error of the first, which is large far from 0.
        for _ in range(2):
            xyz = xyz - ops.mean(xyz, axis=1, keepdims=True)
        squared_norms = ops.sum(ops.square(xyz), axis=-1, keepdims=True)
        squared_radius = ops.max(squared_norms, axis=1, keepdims=True)
        return ops.concatenate([xyz * ops.rsqrt(squared_radius + 1e-36), inputs[..., 3:]], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
