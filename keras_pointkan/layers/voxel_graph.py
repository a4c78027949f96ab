"""Layers on the voxel pyramid of a scene: gathers and matrix products only."""

import functools
from typing import Any

import numpy as np
from keras import ops

from ..ops.backend import Tensor, exact_matmul, gather
from ..ops.packed_argmax import pack_index, unpack_index
from ..ops.statistics import compute_moments
from ..ops.tiling import gather_points, make_indices, shard_batch
from .base import Layer, Shape, register
from .jacobi import JacobiKAN
from .perceptron import NormalizedMap

POSITION_GAIN = 2.0  # an offset of one voxel then outweighs any single feature


@shard_batch
def reduce_gathered_max(values: Tensor, indices: Tensor, *, training: bool | None) -> Tensor:
    """Return the max of each channel over the rows of `values` that `indices` lists.

    In training, only the selected value receives a gradient, and near-ties are broken by rank.

    Args:
        values: Shape `(batch, n, channels)`.
        indices: Shape `(batch, m, k)`, in `[0, n)`.
        training: Whether this is a training step.

    Returns:
        Shape `(batch, m, channels)`.
    """
    batch_size, count, channel_count = ops.shape(values)
    k = indices.shape[-1]
    rows = ops.reshape(values, (-1, channel_count))
    flat_indices = ops.reshape(indices + make_indices(batch_size)[:, None, None] * count, (-1, k))
    columns = ops.unstack(flat_indices, axis=-1)
    if training:
        detached = ops.stop_gradient(rows)
        packed = (pack_index(gather(detached, c), rank, k) for rank, c in enumerate(columns))
        ranks = unpack_index(functools.reduce(ops.maximum, packed), k)
        first_ranks = make_indices(ops.shape(flat_indices)[0])[:, None] * k
        selected = gather(ops.reshape(flat_indices, (-1,)), first_ranks + ranks)
        elements = selected * channel_count + make_indices(channel_count)
        maxima = gather(ops.reshape(rows, (-1,)), elements)
    else:
        maxima = functools.reduce(ops.maximum, (gather(rows, column) for column in columns))
    return ops.reshape(maxima, (batch_size, -1, channel_count))


@register
class VoxelPerceptron(NormalizedMap):
    """A `Perceptron` that makes few passes over its data, for runtimes without operator fusion.

    A KAN's polynomials are expanded into powers of `tanh(x)`. At inference, the normalisation is
    folded into the kernel.

    Args:
        units: Number of outputs.
        activation: The name of a Keras activation, or `None`.
        kan: `None` for a dense map, or a dict of `degree`, `alpha` and `beta` for a `JacobiKAN`.

    Shapes:
        `(..., inputs)` -> `(..., units)`.
    """

    def build(self, input_shape: Shape) -> None:
        self.build_map_and_norm(input_shape[-1])

    def _expand(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `features`, `matrix` and `bias`, with `map(inputs) = features @ matrix + bias`."""
        if not isinstance(self.map, JacobiKAN):
            return *self.map.factor(inputs), 0.0
        samples = np.linspace(-1, 1, self.map.degree + 1)
        vandermonde = np.vander(np.tanh(samples), increasing=True)
        coefficients = np.linalg.solve(vandermonde, self.map.evaluate_basis(samples).T)
        kernel = ops.reshape(self.map.kernel, (self.map.degree + 1, -1))
        kernel = exact_matmul(ops.convert_to_tensor(coefficients, self.variable_dtype), kernel)
        powers = [ops.tanh(inputs)]
        while len(powers) < self.map.degree:
            powers.append(powers[-1] * powers[0])
        constant, matrix = (ops.reshape(x, (-1, self.units)) for x in (kernel[0], kernel[1:]))
        return ops.concatenate(powers, axis=-1), matrix, ops.sum(constant, axis=0)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        features, matrix, bias = self._expand(inputs)
        y = self.matmul(features, matrix) if training else None
        scale, shift = self.norm.fold(lambda: compute_moments(y), training, bias)
        scaled = y * scale if training else self.matmul(features, matrix * scale)
        return self.activation(scaled + shift)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


@register
class EdgeMax(NormalizedMap):
    """Edge convolution over lists of neighbours, with one matmul per voxel instead of per edge.

        y_i = norm(max over neighbours j of h_j - h_i),  h = [x, POSITION_GAIN * position] @ kernel

    Args:
        units: Number of outputs.

    Shapes:
        `inputs` `(batch, n, inputs)`, `positions` `(batch, n, 3)` and `neighbors` `(batch, n, k)`
        -> `(batch, n, units)`. The first neighbour of each voxel must be itself.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, None, **kwargs)
        self.get_settings = lambda: {"units": units}

    def build(self, inputs_shape: Shape, positions_shape: Shape, neighbors_shape: Shape) -> None:
        self.build_map_and_norm(inputs_shape[-1] + 3)

    def call(
        self, inputs: Tensor, positions: Tensor, neighbors: Tensor, training: bool | None = None
    ) -> Tensor:
        _, matrix = self.map.factor(positions, first=inputs.shape[-1])
        h = self.matmul(*self.map.factor(inputs)) + exact_matmul(positions, POSITION_GAIN * matrix)
        # A voxel is its own first neighbour, for which the difference is 0.
        y = ops.relu(reduce_gathered_max(h, neighbors[..., 1:], training=training) - h)
        scale, shift = self.norm.fold(lambda: compute_moments(y), training)
        return y * scale + shift

    def compute_output_shape(
        self, inputs_shape: Shape, positions_shape: Shape, neighbors_shape: Shape
    ) -> Shape:
        return (*inputs_shape[:-1], self.units)


@register
class MaxOverChildren(Layer):
    """Pool a level into the next: the max of each channel over a voxel's listed children.

    Shapes:
        `inputs` `(batch, n, channels)` and `children` `(batch, m, k)` -> `(batch, m, channels)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, inputs: Tensor, children: Tensor, training: bool | None = None) -> Tensor:
        return reduce_gathered_max(inputs, children, training=training)

    def compute_output_shape(self, inputs_shape: Shape, children_shape: Shape) -> Shape:
        return (*children_shape[:2], inputs_shape[-1])


@register
class GatherParents(Layer):
    """Unpool a level: give each element of the level below the features of its parent.

    Shapes:
        `inputs` `(batch, m, channels)` and `parents` `(batch, n)` -> `(batch, n, channels)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, inputs: Tensor, parents: Tensor) -> Tensor:
        return gather_points(inputs, parents)

    def compute_output_shape(self, inputs_shape: Shape, parents_shape: Shape) -> Shape:
        return (*parents_shape, inputs_shape[-1])
