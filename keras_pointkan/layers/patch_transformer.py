"""A spatial transformer for each local patch, as the conclusion of the DFT-Net paper proposes."""

from typing import Any

import keras
from keras import ops

from ..ops.backend import Tensor
from ..ops.knn import find_nearest_neighbors
from ..ops.pooling import reduce_row_max
from ..ops.tiling import gather_points
from ..utils.errors import check_positive_int
from .base import Layer, Shape, check_optional_radius, make_cloud_spec, register
from .perceptron import Perceptron


@register
class PatchTransformer(Layer):
    """A local spatial transformer: align each point's patch by a predicted matrix, then encode it.

        A_i = I + dense(max over neighbours j of perceptron(x_j - x_i))
        y_i = max over neighbours j of perceptron((x_j - x_i) @ A_i)

    Args:
        units: Number of outputs of both perceptrons.
        k: Number of points in a patch: the nearest by x, y and z, including the point itself.
        radius: If given, neighbours beyond this distance are excluded.

    Shapes:
        `(batch, points, channels)` -> `(batch, points, units)`. Only x, y and z are used.

    Raises:
        PointKANError: If an argument is out of range.
    """

    def __init__(
        self, units: int = 32, k: int = 20, radius: float | None = None, **kwargs: Any
    ) -> None:
        units = check_positive_int("units", units)
        k = check_positive_int("k", k)
        radius = check_optional_radius(radius)
        super().__init__({"units": units, "k": k, "radius": radius}, **kwargs)
        self.units = units
        self.k = k
        self.radius = radius
        # These three attribute names are weight paths in saved models.
        self.look = Perceptron(units)  # the localisation network
        self.to_matrix = keras.layers.Dense(9, kernel_initializer="zeros")
        self.describe = Perceptron(units)  # the patch encoder

    def build(self, input_shape: Shape) -> None:
        self.input_spec = make_cloud_spec()
        self.build_sublayer(self.to_matrix, self.build_sublayer(self.look, (None, 3)))
        self.build_sublayer(self.describe, (None, 3))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        xyz = inputs[..., :3]
        neighbors = find_nearest_neighbors(xyz, self.k, self.radius)
        offsets = gather_points(xyz, neighbors) - xyz[:, :, None]
        entries = self.to_matrix(reduce_row_max(self.look(offsets, training=training), training))
        matrices = ops.eye(3) + ops.reshape(entries, (*ops.shape(xyz)[:2], 3, 3))
        return reduce_row_max(
            self.describe(ops.matmul(offsets, matrices), training=training), training
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)
