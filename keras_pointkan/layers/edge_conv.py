"""Edge convolution, without its `(batch, points, k, channels)` tensor."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from ..ops import graph
from ..ops.backend import Tensor
from ..ops.knn import find_nearest_neighbors
from ..ops.pooling import reduce_row_max
from ..ops.tiling import gather_points
from ..utils.errors import PointKANError, check_positive_int
from .base import (
    Layer,
    Shape,
    check_monotonic_activation,
    check_optional_radius,
    make_cloud_spec,
    register,
)
from .perceptron import NormalizedMap, Perceptron


@register
class EdgePerceptron(NormalizedMap):
    """A single-layer EdgeConv (Wang et al., 2019) on a given graph.

        y_i = max over neighbours j of activation(norm([x_i, x_j - x_i] @ kernel))

    The product equals `a_i + b_j`, so it takes two matmuls per point instead of one per edge.

    Args:
        units: Number of outputs.
        activation: `"relu"`, `"leaky_relu"` or `None`.
        kan: Must be `None`: only a linear map separates into `a_i + b_j`.

    Shapes:
        `inputs` `(batch, points, inputs)` and point indices `neighbors` `(batch, points, k)` ->
        `(batch, points, units)`.
    """

    def build(self, inputs_shape: Shape, neighbors_shape: Shape | None = None) -> None:
        self.build_map_and_norm(2 * inputs_shape[-1])

    def _compute_edge_terms(
        self, inputs: Tensor, neighbors: Tensor, training: bool | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return `a, b, scale, shift`: a normalised edge is `(a_i + b_j) * scale + shift`."""
        centre_kernel, offset_kernel = ops.split(self.map.kernel, 2)
        # Translating x adds the same bias to every edge, and centring it reduces cancellation.
        mean = ops.stop_gradient(ops.mean(inputs, axis=(0, 1))) if training else None
        centred = inputs if mean is None else inputs - mean
        bias = 0.0 if mean is None else ops.matmul(mean[None], centre_kernel)[0]
        a = self.matmul(centred, centre_kernel - offset_kernel)
        b = self.matmul(centred, offset_kernel)
        scale, shift = self.norm.fold(
            lambda: graph.compute_edge_moments(a, b, neighbors), training, bias
        )
        return a, b, scale, shift

    def compute_edge_features(
        self, inputs: Tensor, neighbors: Tensor, training: bool | None
    ) -> Tensor:
        """Return the values before the max, `(batch, points, k, units)`, for `call`'s arguments."""
        a, b, scale, shift = self._compute_edge_terms(inputs, neighbors, training)
        return self.activation(
            (a * scale + shift)[:, :, None] + gather_points(b * scale, neighbors)
        )

    def call(self, inputs: Tensor, neighbors: Tensor, training: bool | None = None) -> Tensor:
        a, b, scale, shift = self._compute_edge_terms(inputs, neighbors, training)
        sign = self.norm.sign
        if training:
            extrema = graph.gather_neighbor_extrema(b, neighbors, sign=sign)
        else:
            extrema = graph.reduce_neighbor_max(b * sign, neighbors) * sign
        return self.activation((a + extrema) * scale + shift)

    def compute_output_shape(self, inputs_shape: Shape, neighbors_shape: Shape = ()) -> Shape:
        return (*inputs_shape[:-1], self.units)


@register
class EdgeConvFTL(Layer):
    """DFT-Net's feature transformation layer: stacked EdgeConv layers on one k-NN graph.

        x_i <- max over the k nearest j of activation(norm([x_i, x_j - x_i] @ kernel))

    Args:
        widths: Number of outputs of each layer. Each takes the output of the previous one.
        k: Number of neighbours of each point, itself included.
        activation: `"relu"`, `"leaky_relu"` or `None`.
        return_all: Whether to return a list of every layer's output, for skip connections.
        radius: If given, neighbours beyond this distance are excluded.
        single_max: Whether to take one max after the last layer, as DGCNN does. With several
            widths, this stores a value per edge, and so needs `k` times the memory.

    Shapes:
        `(batch, points, inputs)` -> `(batch, points, widths[-1])`. If `call` receives `positions`
        `(batch, points, channels)`, the graph is built from their x, y and z, not from the inputs.

    Raises:
        PointKANError: If an argument is out of range, or `single_max` and `return_all` are both
            true.
    """

    def __init__(
        self,
        widths: int | Sequence[int],
        k: int = 20,
        activation: str | None = "relu",
        return_all: bool = False,
        radius: float | None = None,
        single_max: bool = False,
        **kwargs: Any,
    ) -> None:
        check_monotonic_activation(activation)
        k = check_positive_int("k", k)
        widths = [
            check_positive_int("widths", width)
            for width in (widths if isinstance(widths, Sequence) else [widths])
        ]
        if not widths:
            raise PointKANError("`widths` must hold at least one width. Received: [].")
        if single_max and return_all:
            raise PointKANError(
                "`single_max=True` gives one output, so `return_all` must be False. Received: True."
            )
        radius = check_optional_radius(radius)
        settings = {"widths": widths, "k": k, "activation": activation, "radius": radius}
        super().__init__(settings | {"return_all": return_all, "single_max": single_max}, **kwargs)
        self.k = k
        self.radius = radius
        self.return_all = return_all
        self.stores_edges = single_max and len(widths) > 1
        self.perceptrons = [
            (Perceptron if single_max and index > 0 else EdgePerceptron)(width, activation)
            for index, width in enumerate(widths)
        ]

    def build(self, inputs_shape: Shape, positions_shape: Shape | None = None) -> None:
        self.input_spec = make_cloud_spec(inputs_shape[-1])
        for perceptron in self.perceptrons:
            inputs_shape = self.build_sublayer(perceptron, inputs_shape)

    def call(
        self, inputs: Tensor, positions: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        coordinates = inputs if positions is None else positions[..., :3]
        neighbors = find_nearest_neighbors(coordinates, self.k, self.radius)
        if self.stores_edges:
            edges = self.perceptrons[0].compute_edge_features(inputs, neighbors, training)
            for perceptron in self.perceptrons[1:]:
                edges = perceptron(edges, training=training)
            return reduce_row_max(edges, training)
        outputs = [inputs]
        for perceptron in self.perceptrons:
            outputs.append(perceptron(outputs[-1], neighbors, training=training))
        return outputs[1:] if self.return_all else outputs[-1]

    def compute_output_shape(
        self, inputs_shape: Shape, positions_shape: Shape | None = None
    ) -> Shape | list[Shape]:
        shapes = [perceptron.compute_output_shape(inputs_shape) for perceptron in self.perceptrons]
        return shapes if self.return_all else shapes[-1]
