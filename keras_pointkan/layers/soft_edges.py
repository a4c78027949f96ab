"""Message passing between centres, and from centres to points, by dense matmuls only."""

from typing import Any

from keras import ops

from ..ops.backend import Tensor
from ..ops.distances import (
    compute_kernel_weights,
    compute_squared_distances,
    compute_weighted_mean,
    normalize_positions,
)
from ..ops.statistics import compute_moments
from .base import Layer, Shape, register
from .perceptron import NormalizedMap

MAX_EXPONENT = 30.0
POSITION_GAIN = 4.0  # an offset of one radius then outweighs any single feature


@register
class EdgeSoftMax(NormalizedMap):
    """Edge convolution with log-sum-exp aggregation: one matmul instead of a gather per edge.

        y_i = norm(log(sum over j of w_ij exp(h_j - h_i))),  h = [x, position] @ kernel

    The weights `w_ij` are proportional to `max(radius² - distance², 0)` and sum to 1 over `j`.

    Args:
        units: Number of outputs.
        radius: The neighbourhood radius, in units of the spacing.
        keep: Number of leading centres to compute outputs for. `None` keeps all `n`.

    Shapes:
        `inputs` `(batch, n, inputs)` at the first `n` centres, and `centres` `(batch, count, 3)`
        and `spacing` `(batch, 1, 1)` from `FarthestPoints` -> `(batch, keep, units)`.

    Raises:
        PointKANError: If `units` is not a positive integer.
    """

    def __init__(self, units: int, radius: float, keep: int | None = None, **kwargs: Any) -> None:
        super().__init__(units, None, **kwargs)
        self.get_settings = lambda: {"units": units, "radius": radius, "keep": keep}
        self.radius = radius
        self.keep = keep

    def build(self, inputs_shape: Shape, centres_shape: Shape, spacing_shape: Shape) -> None:
        self.build_map_and_norm(inputs_shape[-1] + 3)

    def call(
        self, inputs: Tensor, centres: Tensor, spacing: Tensor, training: bool | None = None
    ) -> Tensor:
        positions = normalize_positions(centres, centres, spacing)
        positions = positions[:, : inputs.shape[1]] / self.radius
        h = self.matmul(*self.map.factor(inputs))
        h += self.matmul(*self.map.factor(POSITION_GAIN * positions, first=inputs.shape[-1]))
        h = ops.clip(h, -MAX_EXPONENT, MAX_EXPONENT)
        weights = compute_kernel_weights(positions[:, : self.keep], positions, 1.0)
        y = ops.log(compute_weighted_mean(weights, ops.exp(h))) - h[:, : self.keep]
        scale, shift = self.norm.fold(lambda: compute_moments(y), training)
        return y * scale + shift

    def compute_output_shape(
        self, inputs_shape: Shape, centres_shape: Shape, spacing_shape: Shape
    ) -> Shape:
        return (inputs_shape[0], self.keep or inputs_shape[1], self.units)


def _compute_interpolation_weights(
    source_count: int, positions: Tensor, centres: Tensor, spacing: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return inverse-distance weights of the first `source_count` centres at `positions`.

    Returns:
        The positions `(batch, m, 3)` and those centres `(batch, source_count, 3)` in units of
        `spacing`, and the normalised weights `(batch, m, source_count)`.
    """
    targets = normalize_positions(positions, centres, spacing)
    sources = normalize_positions(centres, centres, spacing)[:, :source_count]
    falloff = 1 / (1 + compute_squared_distances(targets, sources))
    weights = falloff * falloff * falloff
    return targets, sources, weights / ops.sum(weights, axis=-1, keepdims=True)


@register
class Interpolate(Layer):
    """Feature propagation from centres to other positions, by inverse-distance weighting.

        y(p) = sum over centres j of w_j(p) [x_j, p - centre_j]

    Lengths are in units of `radius * spacing`. The weights `w_j(p)` are proportional to
    `(1 + |p - centre_j|²)^-3` and sum to 1.

    Args:
        radius: The length scale of the weights, in units of the spacing.

    Shapes:
        `inputs` `(batch, n, inputs)` at the first `n` centres, `positions` `(batch, m, 3)`, and
        `centres` `(batch, count, 3)` and `spacing` `(batch, 1, 1)` from `FarthestPoints` ->
        `(batch, m, inputs + 3)`.
    """

    def __init__(self, radius: float, **kwargs: Any) -> None:
        super().__init__({"radius": radius}, **kwargs)
        self.radius = radius

    def call(self, inputs: Tensor, positions: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        targets, sources, weights = _compute_interpolation_weights(
            inputs.shape[1], positions, centres, spacing * self.radius
        )
        offsets = targets - ops.matmul(weights, sources)
        return ops.concatenate([ops.matmul(weights, inputs), offsets], axis=-1)

    def compute_output_shape(
        self,
        inputs_shape: Shape,
        positions_shape: Shape,
        centres_shape: Shape,
        spacing_shape: Shape,
    ) -> Shape:
        return (*positions_shape[:2], inputs_shape[-1] + 3)


@register
class Extrapolate(Layer):
    """First-order inverse-distance (Shepard) interpolation: a blend of affine functions.

        y(p) = sum over centres j of w_j(p) (value_j + slopes_j @ (p - centre_j))

    The weights are those of `Interpolate(radius=1)`. The slopes let the output resolve a part
    boundary that lies between two centres.

    Shapes:
        `inputs` `(batch, n, 4 * units)` at the first `n` centres: the values, then the slopes along
        x, y and z. With `positions` `(batch, m, 3)`, and `centres` `(batch, count, 3)` and
        `spacing` `(batch, 1, 1)` from `FarthestPoints` -> `(batch, m, units)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, inputs: Tensor, positions: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        targets, sources, weights = _compute_interpolation_weights(
            inputs.shape[1], positions, centres, spacing
        )
        values, *slopes = ops.split(inputs, 4, axis=-1)
        intercepts = values - sum(slope * sources[..., i : i + 1] for i, slope in enumerate(slopes))
        linear_terms = (
            ops.matmul(weights, slope) * targets[..., i : i + 1] for i, slope in enumerate(slopes)
        )
        return sum(linear_terms, ops.matmul(weights, intercepts))

    def compute_output_shape(
        self,
        inputs_shape: Shape,
        positions_shape: Shape,
        centres_shape: Shape,
        spacing_shape: Shape,
    ) -> Shape:
        return (*positions_shape[:2], inputs_shape[-1] // 4)
