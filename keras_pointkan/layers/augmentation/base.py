"""The base class of the augmentation layers."""

import numbers
from typing import Any

import keras
from keras import ops

from ...ops.backend import Tensor, apply_optimization_barrier
from ...utils.errors import PointKANError
from ..base import Layer

Batch = dict[str, Tensor]

MAX_DRAWS_PER_STEP = 16


class Augmentation(Layer):
    """A random transform of a batch of clouds, which is the identity unless `training` is true.

    The input is either the points `(batch, points, channels)`, or a dictionary with them under
    `points`. Its other entries are passed on, so `keras.layers.Pipeline` composes these layers:

    - An entry of shape `(batch, points, ...)`, such as a segmenter's `targets`, follows its points.
    - With an integer entry `step`, the random numbers depend only on `seed` and that step.
      Without it, each call draws new ones.

    A subclass implements `augment`, and draws from `self.seed_generator` at most 16 times.

    Args:
        settings: The subclass's constructor arguments, which `get_config` returns.
        seed: The random seed. By default, one from Python's global generator.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def __init__(
        self, settings: dict[str, Any] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__((settings or {}) | {"seed": seed}, **kwargs)
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.seed = int(self.seed_generator.state.numpy()[0])
        self.built = True

    def augment(self, batch: Batch) -> Batch:
        """Return a transformed copy of the dictionary `batch`."""
        raise NotImplementedError

    def call(self, inputs: Tensor | Batch, training: bool | None = None) -> Tensor | Batch:
        if not training:
            return inputs
        if not isinstance(inputs, dict):
            return self.augment({"points": inputs})["points"]
        if "step" not in inputs:
            return self.augment(inputs)
        variable = self.seed_generator.state
        counter = ops.cast(ops.reshape(inputs["step"], (-1,))[0], "int32") * MAX_DRAWS_PER_STEP
        state = ops.stack([ops.full_like(counter, self.seed), counter])
        with keras.StatelessScope([(variable, ops.cast(state, variable.dtype))]):
            return self.augment(inputs)

    def draw_uniform(self, *shape: Any) -> Tensor:
        """Return numbers of this shape that are uniform in [0, 1)."""
        # Without a barrier, XLA would generate a cloud's number again for each of its points.
        return apply_optimization_barrier(keras.random.uniform(shape, seed=self.seed_generator))

    def draw_normal(self, *shape: Any) -> Tensor:
        """Return numbers of this shape from the standard normal distribution."""
        return apply_optimization_barrier(keras.random.normal(shape, seed=self.seed_generator))


def check_fraction(name: str, value: Any) -> float:
    """Return `value`, the argument of `name`, or raise `PointKANError` unless it is in [0, 1]."""
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise PointKANError(f"`{name}` must be a number from 0 to 1. Received: {value!r}.")
    return float(value)
