"""The learning rate and the batch normalization momentum, computed in the graph from the step."""

import dataclasses
import math

import keras
from keras import ops

from ..layers.normalization import MOMENTUM
from ..ops.backend import Tensor
from ..zoo.recipes import Recipe

HALVING_EPOCHS = 20
WARMUP_FRACTION = 0.03  # of a cosine schedule
AVERAGING_FRACTION = 0.02  # at its end, where the rate is under a thousandth of its peak


@dataclasses.dataclass(frozen=True)
class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """The schedules of `recipe`, for epochs of `steps_per_epoch` steps. Steps count from 0."""

    recipe: Recipe
    steps_per_epoch: int

    def __call__(self, step: Tensor) -> Tensor:
        """Return the learning rate of `step`."""
        peak = self.recipe.learning_rate
        if self.recipe.schedule == "halving":
            return peak * ops.power(0.5, self._count_halvings(step))
        fraction = (ops.cast(step, "float32") + 0.5) / (self.recipe.epochs * self.steps_per_epoch)
        warmup = ops.minimum(fraction / WARMUP_FRACTION, 1.0)
        return peak * warmup * ops.square(ops.cos(math.pi / 2 * fraction))

    def compute_norm_momentum(self, step: Tensor) -> Tensor:
        """Return the momentum of the moving statistics at `step`."""
        momentum = MOMENTUM
        if self.recipe.norm_momentum == "rising":
            momentum = ops.minimum(1 - ops.power(0.5, 1 + self._count_halvings(step)), 0.99)
        step = ops.cast(step, "float32")
        if self.recipe.schedule == "cosine":
            # The weights are nearly constant at the end, so the statistics average over all of it.
            start = (1 - AVERAGING_FRACTION) * self.recipe.epochs * self.steps_per_epoch
            averaged_steps = ops.relu(step - start)
            momentum = ops.maximum(averaged_steps / (averaged_steps + 1), momentum)
        # A cumulative mean at first, so that the initial variance of 1 does not bias a short run.
        return ops.minimum(step / (step + 1), momentum)

    def _count_halvings(self, step: Tensor) -> Tensor:
        period = self.steps_per_epoch * HALVING_EPOCHS
        return ops.cast(ops.cast(step, "int32") // period, "float32")
