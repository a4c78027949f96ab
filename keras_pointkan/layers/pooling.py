"""A shared perceptron fused with max pooling, without their `(batch, points, units)` tensor."""

from typing import Any

from keras import ops

from ..ops.backend import Tensor
from ..ops.pooling import find_product_argmax, reduce_product_max
from ..ops.statistics import Moments, compute_moments, compute_product_moments
from ..ops.tiling import gather_points
from .base import Shape, check_monotonic_activation, make_cloud_spec, register
from .perceptron import NormalizedMap


def _transpose_once(matrix: Tensor) -> Tensor:
    """Return `matrix.T`. XLA recomputes a transpose per cloud, unless it is in a concatenation."""
    half = matrix.shape[0] // 2
    return ops.concatenate([ops.transpose(matrix[:half]), ops.transpose(matrix[half:])], axis=1)


@register
class PooledPerceptron(NormalizedMap):
    """One layer of a shared MLP, fused with global max pooling.

        y = max over points i of activation(norm(map(x_i)))

    Args:
        units: Number of outputs.
        activation: `"relu"`, `"leaky_relu"` or `None`.
        kan: `None` for a dense map, or a dict of `degree`, `alpha` and `beta` for a `JacobiKAN`.
        pooled_statistics: Whether to compute the batch statistics over the pooled values instead
            of over all points. Only training differs: the weights and inference are the same.

    Shapes:
        `(batch, points, inputs)` -> `(batch, units)`.

    Raises:
        PointKANError: If an argument is out of range.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = "relu",
        kan: dict[str, Any] | None = None,
        pooled_statistics: bool = False,
        **kwargs: Any,
    ) -> None:
        check_monotonic_activation(activation)
        super().__init__(units, activation, kan, **kwargs)
        self.pooled_statistics = pooled_statistics

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pooled_statistics": self.pooled_statistics}

    def build(self, input_shape: Shape) -> None:
        self.build_map_and_norm(input_shape[-1])
        self.input_spec = make_cloud_spec(input_shape[-1])

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        features, matrix = self.map.factor(inputs)
        signed_matrix = matrix * self.norm.sign
        if training:
            # Only the argmax gets a gradient through a max, so only those points are multiplied.
            indices = find_product_argmax(
                ops.stop_gradient(features), ops.stop_gradient(signed_matrix), self.matmul
            )
            extrema = ops.sum(gather_points(features, indices) * _transpose_once(matrix), axis=-1)
        else:
            extrema = reduce_product_max(features, signed_matrix, self.matmul) * self.norm.sign

        def get_moments() -> Moments:
            if self.pooled_statistics:
                return compute_moments(extrema)
            return compute_product_moments(features, matrix)

        scale, shift = self.norm.fold(get_moments, training, self.map.bias)
        return self.activation(extrema * scale + shift)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.units)
