"""Batch normalisation as a scale and a shift, which callers can fold into their weights."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from ..ops.backend import Tensor
from ..ops.statistics import Moments, compute_moments
from .base import Layer, Shape, register

EPSILON = 1e-5
MOMENTUM = 0.9


@register
class FoldedNorm(Layer):
    """The weights and moving statistics of a batch normalisation whose input is never stored.

        norm(y) = gamma * (y - mean) / sqrt(variance + EPSILON) + beta

    It has no `call`. Its parent layer builds it for `(..., units)` and applies `fold`.

    Attributes:
        frozen: Whether training normalises by the moving statistics and leaves them unchanged.
            `gamma` and `beta` are still trained.
        momentum: The decay of the moving statistics, as a variable.
        scheduled_momentum: A scalar tensor that takes the place of `momentum`, or `None`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)
        self.frozen = False
        self.scheduled_momentum: Tensor | None = None

    def build(self, input_shape: Shape) -> None:
        def add_weight(
            name: str, initializer: Any, shape: Shape, trainable: bool
        ) -> keras.Variable:
            return self.add_weight(
                name=name, shape=shape, initializer=initializer, trainable=trainable, autocast=False
            )

        shape = (input_shape[-1],)
        self.gamma = add_weight("gamma", "ones", shape, True)
        self.beta = add_weight("beta", "zeros", shape, True)
        self.moving_mean = add_weight("moving_mean", "zeros", shape, False)
        self.moving_variance = add_weight("moving_variance", "ones", shape, False)
        self.momentum = add_weight("momentum", keras.initializers.Constant(MOMENTUM), (), False)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    @property
    def sign(self) -> Tensor:
        """Shape `(units,)`: -1 where the normalisation is a decreasing function, otherwise +1."""
        return ops.where(ops.less(self.gamma, 0), -1.0, 1.0)

    def fold(
        self, get_moments: Callable[[], Moments], training: bool | None, bias: Tensor = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Express the normalisation as an affine map. In training, update the moving statistics.

        Args:
            get_moments: Returns the mean and variance of `y` over the batch. It is called only if
                `training` is true and the layer is trainable and not `frozen`.
            training: Whether this is a training step.
            bias: A constant that is added to `y`: a scalar, or of shape `(units,)`.

        Returns:
            `scale` and `shift`, each `(units,)`, such that `norm(y + bias) = y * scale + shift`.
        """
        if training and self.trainable and not self.frozen:
            mean, variance = get_moments()
            mean = mean + bias
            variance = ops.maximum(variance, 0.0)  # one from sums of products can round below 0
            momentum = self.momentum if self.scheduled_momentum is None else self.scheduled_momentum
            for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                decayed = ops.multiply(moving, momentum)
                moving.assign(decayed + ops.stop_gradient(value) * ops.subtract(1.0, momentum))
        else:
            mean, variance = self.moving_mean, self.moving_variance
        scale = ops.multiply(self.gamma, ops.rsqrt(ops.add(variance, EPSILON)))
        return scale, ops.add(self.beta, scale * ops.subtract(bias, mean))


@register
class BatchNorm(FoldedNorm):
    """Batch normalisation of the last axis. Unlike Keras' own, it follows a momentum schedule.

        y = gamma * (x - mean) / sqrt(variance + EPSILON) + beta

    Shapes:
        `(..., channels)` -> `(..., channels)`.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        scale, shift = self.fold(lambda: compute_moments(inputs), training)
        return inputs * scale + shift
