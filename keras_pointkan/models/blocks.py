"""Groups of layers that several architectures share. They take and return symbolic tensors."""

import random
from collections.abc import Sequence
from typing import Any

import keras

from ..layers.jacobi import JacobiKAN
from ..layers.patch_transformer import PatchTransformer
from ..layers.perceptron import Perceptron
from ..layers.spatial_transformer import SpatialTransformer
from ..ops.backend import Tensor
from ..zoo.settings import GraphSettings, TransformerSettings
from .model import HEAD_LAYER


def apply_dropout(
    x: Tensor, rate: float, noise_shape: tuple[int | None, ...] | None = None
) -> Tensor:
    """Apply a seeded `Dropout(rate, noise_shape)` to `x`, unless `rate` is 0."""
    # Without a seed, the PyTorch backend draws from global state that no checkpoint stores.
    return keras.layers.Dropout(rate, noise_shape, seed=random.getrandbits(30))(x) if rate else x


def align_points(
    points: Tensor, settings: TransformerSettings, kan: dict[str, Any] | None = None
) -> Tensor:
    """Apply PointNet's 3 x 3 transformer to the coordinates and normals of `points`."""
    vectors = 2 if settings.normals else 1
    return SpatialTransformer(3, vectors, kan=kan, damped=settings.damped_transformers)(points)


def align_features(
    x: Tensor, settings: TransformerSettings, kan: dict[str, Any] | None = None
) -> Tensor:
    """Apply PointNet's feature transformer to `x`, with its orthogonality loss."""
    return SpatialTransformer(orthogonality=0.001, kan=kan, damped=settings.damped_transformers)(x)


def concatenate(*tensors: Tensor | None) -> Tensor:
    """Concatenate along the last axis those of `tensors` that are not `None`."""
    present = [tensor for tensor in tensors if tensor is not None]
    return keras.layers.Concatenate()(present) if len(present) > 1 else present[0]


def append_patch_features(points: Tensor, settings: GraphSettings) -> Tensor:
    """Append the channels of a `PatchTransformer` to `points`, if `settings` enables it."""
    if not settings.patch_transformer:
        return points
    return concatenate(points, PatchTransformer(k=settings.k, radius=settings.radius)(points))


def apply_head(
    x: Tensor,
    widths: Sequence[int],
    dropout_rate: float,
    num_classes: int,
    *,
    context: Tensor | None = None,
    activation: str | None = "relu",
    kan: dict[str, Any] | None = None,
) -> Tensor:
    """Apply hidden perceptrons and the output layer.

    Args:
        x: Features `(batch, channels)` or `(batch, points, channels)`.
        widths: The width of each hidden perceptron.
        dropout_rate: Applied after the first two, which in every paper here are the widest.
        num_classes: The number of outputs.
        context: `(batch, channels)`, an additional input of the first perceptron.
        activation: The activation of the hidden perceptrons.
        kan: The arguments of `JacobiKAN`, or `None` for dense layers.

    Returns:
        Logits, with `num_classes` in the last axis.
    """
    for index, width in enumerate(widths):
        x = Perceptron(width, activation, kan)(x, context=None if index else context)
        x = apply_dropout(x, dropout_rate if index < 2 else 0)
    if kan:
        return JacobiKAN(num_classes, **kan, name=HEAD_LAYER)(x)
    return keras.layers.Dense(num_classes, name=HEAD_LAYER)(x)
