"""A linear or KAN map with batch normalisation: the basic block of every architecture."""

from typing import Any

import keras

from ..ops.backend import Tensor
from ..ops.statistics import Moments, compute_moments, compute_product_moments
from ..utils.errors import check_positive_int
from .base import Layer, Shape, register
from .jacobi import JacobiKAN
from .normalization import FoldedNorm


@register
class Linear(Layer):
    """A dense map without a bias, `y = x @ kernel`, with the `factor` interface of `JacobiKAN`.

    It has no `call`. Its parent layer multiplies the result of `factor`.

    Args:
        units: Number of outputs.

    Shapes:
        `(..., inputs)` -> `(..., units)`.
    """

    bias = 0.0

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__({"units": units}, **kwargs)
        self.units = units

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel", shape=(input_shape[-1], self.units), initializer="glorot_uniform"
        )

    def factor(self, x: Tensor, first: int = 0) -> tuple[Tensor, Tensor]:
        """Return `x` `(..., count)` and the `count` rows of the kernel from index `first`."""
        return x, self.kernel[first : first + x.shape[-1]]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


class NormalizedMap(Layer):
    """The base class of layers that compute `activation(norm(map(x)))` in an optimised order.

    Args:
        units: Number of outputs.
        activation: The name of a Keras activation, or `None`.
        kan: `None` for a dense map, or a dict of `degree`, `alpha` and `beta` for a `JacobiKAN`.

    Attributes:
        map: A `Linear` or a `JacobiKAN`.
        norm: A `FoldedNorm`.
        context_rows: Number of trailing inputs of `map` that come from a per-cloud context.

    Raises:
        PointKANError: If `units` or an entry of `kan` is out of range.
    """

    context_rows = 0

    def __init__(
        self,
        units: int,
        activation: str | None = "relu",
        kan: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        units = check_positive_int("units", units)
        super().__init__({"units": units, "activation": activation, "kan": kan}, **kwargs)
        self.units = units
        self.activation = keras.activations.get(activation)
        self.map = Linear(units) if kan is None else JacobiKAN(units, **kan)
        self.norm = FoldedNorm()

    def build_map_and_norm(self, input_count: int) -> None:
        """Build `map` for `input_count` inputs, and `norm` for its outputs."""
        self.build_sublayer(self.norm, self.build_sublayer(self.map, (None, input_count)))


@register
class Perceptron(NormalizedMap):
    """One layer of a shared MLP: a dense or KAN map, batch normalisation and an activation.

        y = activation(norm(map(x)))

    Args:
        units: Number of outputs.
        activation: The name of a Keras activation, or `None`.
        kan: `None` for a dense map, or a dict of `degree`, `alpha` and `beta` for a `JacobiKAN`.

    Shapes:
        `(..., inputs)` -> `(..., units)`. If `call` receives `context` `(batch, extra)`, the map's
        input at every point is `[x, context]`, but the context is multiplied once per cloud.

    Raises:
        PointKANError: If `units` or an entry of `kan` is out of range.
    """

    def build(self, inputs_shape: Shape, context_shape: Shape | None = None) -> None:
        self.context_rows = context_shape[-1] if context_shape else 0
        self.build_map_and_norm(inputs_shape[-1] + self.context_rows)

    def call(
        self, inputs: Tensor, context: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        features, matrix = self.map.factor(inputs)
        y = self.matmul(features, matrix)
        if context is not None:
            y += self.matmul(*self.map.factor(context, first=inputs.shape[-1]))[:, None]
        # The features' covariance is quadratic in their count, and saves passes over the outputs.
        feature_count = matrix.shape[0]
        is_narrow = 2 * feature_count <= self.units and feature_count**2 <= 64 * self.units
        use_covariance = is_narrow and context is None and len(y.shape) > 2

        def get_moments() -> Moments:
            if use_covariance:
                return compute_product_moments(features, matrix)
            return compute_moments(y)

        scale, shift = self.norm.fold(get_moments, training, self.map.bias)
        # Scaling the matrix saves the backward pass a sum over the wide output.
        scaled = self.matmul(features, matrix * scale) if use_covariance else y * scale
        return self.activation(scaled + shift)

    def compute_output_shape(
        self, inputs_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (*inputs_shape[:-1], self.units)
