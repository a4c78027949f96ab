"""PointNet's learned alignment of coordinates or features."""

from typing import Any

import keras
from keras import ops

from ..ops.backend import Tensor
from ..utils.errors import PointKANError, check_positive_int
from .base import Layer, Shape, make_cloud_spec, register
from .jacobi import JacobiKAN
from .perceptron import Perceptron
from .pooling import PooledPerceptron


@register
class SpatialTransformer(Layer):
    """PointNet's T-Net (Qi et al., 2017): multiply each cloud by a matrix predicted from it.

        y_i = x_i @ A,  A = I + to_matrix(mlp(max over points j of shared_mlp(x_j)))

    `A` is initialised to the identity.

    Args:
        size: `A` is `size` x `size`, and is predicted from the first `size` channels. `None` uses
            all channels.
        vectors: Number of leading groups of `size` channels to transform: 2 for coordinates and
            normals. The other channels are unchanged.
        orthogonality: Weight of the regularisation loss `mean over clouds of |I - A A'|²`.
        widths: Numbers of outputs of two shared layers, the pooled layer, and two layers on the
            global feature.
        kan: `None` for dense layers, or a dict of `degree`, `alpha` and `beta` for KAN layers.
        damped: Whether to divide `A - I` by `4 * size`. Adam updates all entries at once, so
            otherwise its first steps move a large matrix far from the identity.

    Shapes:
        `(batch, points, channels)` -> `(batch, points, channels)`.

    Raises:
        PointKANError: If an argument is out of range, or `vectors * size` exceeds `channels`.
    """

    def __init__(
        self,
        size: int | None = None,
        vectors: int = 1,
        orthogonality: float = 0.0,
        widths: tuple[int, ...] = (64, 128, 1024, 512, 256),
        kan: dict[str, Any] | None = None,
        damped: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(widths) != 5:
            raise PointKANError(f"`widths` must hold five widths. Received: {widths!r}.")
        if not orthogonality >= 0:
            raise PointKANError(f"`orthogonality` must be at least 0. Received: {orthogonality!r}.")
        settings = {
            "size": None if size is None else check_positive_int("size", size),
            "vectors": check_positive_int("vectors", vectors),
            "orthogonality": orthogonality,
            "widths": list(widths),
            "kan": kan,
            "damped": damped,
        }
        super().__init__(settings, **kwargs)
        self.vectors = vectors
        self.orthogonality = orthogonality
        self.damped = damped
        layer_classes = (Perceptron, Perceptron, PooledPerceptron, Perceptron, Perceptron)
        # The localisation network. `trunk` and `to_matrix` are weight paths in saved models.
        self.trunk = [
            layer_class(width, None if kan else "relu", kan)
            for layer_class, width in zip(layer_classes, widths, strict=True)
        ]

    def build(self, input_shape: Shape) -> None:
        settings = self.get_settings()
        channel_count = input_shape[-1]
        self.input_spec = make_cloud_spec(channel_count)
        self.size = settings["size"] or channel_count
        if self.size * self.vectors > channel_count:
            raise PointKANError(
                f"`vectors` * `size` must be at most the input's {channel_count} channels. "
                f"Received: vectors={self.vectors}, size={self.size}."
            )
        kan = settings["kan"]
        entry_count = self.size**2
        self.to_matrix = JacobiKAN(entry_count, **kan) if kan else keras.layers.Dense(entry_count)
        shape = (*input_shape[:-1], self.size)
        for layer in (*self.trunk, self.to_matrix):
            shape = self.build_sublayer(layer, shape)
        self.to_matrix.kernel.assign(ops.zeros(self.to_matrix.kernel.shape))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        size = self.size
        identity = ops.eye(size)
        x = inputs[..., :size]
        for layer in self.trunk:
            x = layer(x, training=training)
        residual = ops.reshape(self.to_matrix(x), (-1, size, size))
        matrix = identity + (residual / (4 * size) if self.damped else residual)
        if self.orthogonality:
            error = ops.matmul(matrix, ops.swapaxes(matrix, 1, 2)) - identity
            self.add_loss(self.orthogonality * ops.mean(ops.sum(ops.square(error), axis=(1, 2))))
        transformed = [
            ops.matmul(inputs[..., i * size : (i + 1) * size], matrix) for i in range(self.vectors)
        ]
        return ops.concatenate([*transformed, inputs[..., self.vectors * size :]], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
