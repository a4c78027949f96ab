"""The optimizers that a recipe can name."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import keras
from keras import ops

from ..models import PointCloudModel
from ..models.model import HEAD_LAYER
from ..ops.backend import Tensor
from ..zoo.recipes import Recipe
from .schedules import Schedule

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
UPDATE_RMS = 0.2  # that of Adam's typical update, so that both take the same learning rate
ADAM_BETAS = (0.9, 0.99)
EPSILON = 1e-7


class Muon(keras.optimizers.Optimizer):
    """Muon (Jordan et al., 2024) for hidden kernels, and Adam for vectors and the output layer.

    Keras' own Muon takes only kernels of rank 2. This one flattens a KAN's kernel
    `(degree + 1, inputs, units)` to the matrix `(-1, units)` that it represents.

    Args:
        learning_rate: The learning rate of both updates.
        adam_paths: The paths of further variables for Adam, beside those of a layer named `head`.
        **kwargs: The arguments of `keras.optimizers.Optimizer`, such as `weight_decay`.
    """

    def __init__(
        self, learning_rate: float | Schedule, adam_paths: Collection[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.adam_paths = frozenset(adam_paths)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        # Checkpoints store these variables in order of creation.
        self._moments = {}
        for variable in variables:
            is_output = HEAD_LAYER in variable.path.split("/") or variable.path in self.adam_paths
            uses_adam = len(variable.shape) < 2 or is_output
            names = ("momentum", "velocity") if uses_adam else ("momentum",)
            # Under TensorFlow, `update_step` receives the backend's variable.
            key = variable.value if keras.backend.backend() == "tensorflow" else variable
            self._moments[id(key)] = [self.add_variable_from_reference(variable, n) for n in names]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        moments = self._moments[id(variable)]
        compute_update = self._compute_adam if len(moments) == 2 else self._compute_muon
        self.assign_sub(variable, compute_update(gradient, learning_rate, *moments))

    def _compute_muon(self, gradient: Tensor, learning_rate: Tensor, momentum: Tensor) -> Tensor:
        self.assign_add(momentum, ops.add(gradient, momentum * (MOMENTUM - 1)))
        nesterov = ops.add(gradient, MOMENTUM * momentum)
        shape = math.prod(momentum.shape[:-1]), momentum.shape[-1]
        update = ops.reshape(orthogonalize(ops.reshape(nesterov, shape)), momentum.shape)
        return learning_rate * update * UPDATE_RMS * math.sqrt(max(shape))

    def _compute_adam(
        self, gradient: Tensor, learning_rate: Tensor, momentum: Tensor, velocity: Tensor
    ) -> Tensor:
        beta_1, beta_2 = ADAM_BETAS
        step = ops.cast(self.iterations + 1, "float32")
        rate = learning_rate * ops.sqrt(1 - ops.power(beta_2, step)) / (1 - ops.power(beta_1, step))
        self.assign_add(momentum, ops.subtract(gradient, momentum) * (1 - beta_1))
        self.assign_add(velocity, ops.subtract(ops.square(gradient), velocity) * (1 - beta_2))
        return ops.multiply(momentum, rate) / (ops.sqrt(velocity) + EPSILON)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the singular values of `matrix` close to 1, by a quintic Newton-Schulz iteration."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if is_tall else matrix
    x = x / (ops.norm(x, axis=(0, 1), keepdims=True) + EPSILON)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ ops.transpose(x)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return ops.transpose(x) if is_tall else x


def make_optimizer(recipe: Recipe, schedule: Schedule, model: PointCloudModel) -> keras.Optimizer:
    """Return the optimizer of `recipe` for `model`, with decoupled weight decay on kernels only."""
    weight_decay = recipe.weight_decay or None
    if recipe.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(schedule, MOMENTUM, weight_decay=weight_decay)
    elif recipe.optimizer == "muon":
        # In a user's own network, the last kernel is taken for the output layer's.
        kernels = [weight.path for weight in model.trainable_weights if len(weight.shape) > 1]
        adam_paths = [weight.path for weight in model.get_layer(HEAD_LAYER).weights] or kernels[-1:]
        optimizer = Muon(schedule, adam_paths, weight_decay=weight_decay)
    else:
        optimizer = keras.optimizers.Adam(schedule, epsilon=1e-8, weight_decay=weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["gamma", "beta", "bias"])
    return optimizer
