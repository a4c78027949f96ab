"""The base class of the layers, their registration, and validation of their arguments."""

import numbers
from typing import Any

import keras

from ..ops.backend import Tensor
from ..ops.matmul import mixed_precision_matmul
from ..utils.errors import PointKANError

Shape = tuple[Any, ...]

MONOTONIC_ACTIVATIONS = (None, "relu", "leaky_relu")

register = keras.saving.register_keras_serializable(package="keras_pointkan")


class Layer(keras.layers.Layer):
    """A layer that serialises its constructor arguments and limits mixed precision to matmuls.

    Under a mixed-precision policy, only `matmul` casts to 16 bits. Inputs, outputs, polynomials,
    statistics, distances and packed indices keep the dtype of the weights.

    Args:
        settings: The subclass's constructor arguments, which `get_config` returns.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # A closure hides the dict from Keras' tracking, whose wrappers do not serialise.
        self.get_settings = lambda: dict(settings)

    @property
    def compute_dtype(self) -> str:
        return self.variable_dtype

    input_dtype = compute_dtype

    def matmul(self, features: Tensor, matrix: Tensor) -> Tensor:
        """Return `(..., inputs) @ (inputs, units)`, computed under this layer's dtype policy."""
        return mixed_precision_matmul(features, matrix, self.dtype_policy.compute_dtype)

    def build_sublayer(self, layer: keras.layers.Layer, input_shape: Shape) -> Shape:
        """Build the sub-layer `layer` for `input_shape`, and return its output shape."""
        layer.dtype_policy = self.dtype_policy if isinstance(layer, Layer) else self.variable_dtype
        layer.build(input_shape)
        layer.trainable = self.trainable  # Keras does not propagate the constructor's `trainable`
        return layer.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.get_settings()}


def make_cloud_spec(channel_count: int | None = None) -> keras.layers.InputSpec:
    """Return the input spec of `(batch, points, channel_count)`; `None` accepts any count."""
    return keras.layers.InputSpec(ndim=3, axes={-1: channel_count} if channel_count else None)


def check_optional_radius(radius: Any) -> float | None:
    """Return `radius` as a `float`, or `None` if it is `None`.

    Raises:
        PointKANError: If `radius` is neither `None` nor a positive number.
    """
    if radius is not None and not (isinstance(radius, numbers.Real) and float(radius) > 0):
        raise PointKANError(f"`radius` must be a positive number or None. Received: {radius!r}.")
    return None if radius is None else float(radius)


def check_monotonic_activation(activation: str | None) -> None:
    """Check that `activation` commutes with a max, so that it can be applied after pooling.

    Raises:
        PointKANError: If `activation` is not in `MONOTONIC_ACTIVATIONS`.
    """
    if activation not in MONOTONIC_ACTIVATIONS:
        raise PointKANError(
            f"`activation` is applied after max pooling, so it must be one of "
            f"{MONOTONIC_ACTIVATIONS}. Received: {activation!r}."
        )
