"""The training engine. An epoch depends only on the seed, its number and the checkpointed state."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..models import PointCloudModel
from ..zoo.recipes import Recipe
from .augmentation import AugmentationStages
from .batches import BatchFeed, BatchSource
from .compatibility import can_train_with_xla
from .distillation import load_teacher
from .distribution import DistributionContext
from .losses import Loss
from .optimizers import make_optimizer
from .schedules import Schedule
from .step import Step, TrainingModel


class Trainer:
    """Trains a model in place through Keras' `fit`, on any backend and number of devices.

    Args:
        model: The model to train.
        recipe: The hyperparameters.
        batches: The training split.
        class_counts: How often each class occurs in it, for `recipe.balance`.
        augmentation: The layers that transform each batch. By default, none.
        context: The devices and hosts. By default, one device.

    Attributes:
        steps_per_execution: The number of steps per dispatch.

    Raises:
        PointKANError: If the devices do not divide the batch size, or the teacher is invalid.
    """

    def __init__(
        self,
        model: PointCloudModel,
        recipe: Recipe,
        batches: BatchSource,
        class_counts: np.ndarray,
        augmentation: AugmentationStages | None = None,
        context: DistributionContext | None = None,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.batches = batches
        self.context = context or DistributionContext()
        self.context.check_batch_size(batches.batch_size)
        self._feed = BatchFeed(batches, self.context)
        self.steps_per_execution = self._feed.choose_steps_per_execution()
        self._step = Step(
            self.context.replicate_model(model),
            Schedule(recipe, batches.steps_per_epoch),
            Loss(recipe, class_counts),
            augmentation or AugmentationStages(),
            load_teacher(recipe, model.card),
        )
        with self.context.scope():
            self.training_model = TrainingModel(self._step)
            optimizer = make_optimizer(recipe, self._step.schedule, self._step.network)
            self.training_model.compile(
                optimizer,
                steps_per_execution=self.steps_per_execution,
                jit_compile="auto" if can_train_with_xla(model) else False,
            )
            optimizer.build(self.training_model.trainable_weights)

    def get_state_variables(self) -> list[keras.Variable]:
        """Return what to checkpoint beside the weights: the optimizer's state, and dropout's."""
        network = self._step.network
        weights = set(map(id, network.weights))
        seeds = [variable for variable in network.variables if id(variable) not in weights]
        iterations, *moments = self.training_model.optimizer.variables
        unused_learning_rate = keras.Variable(0.0)  # the checkpoint's layout has an entry for it
        return [iterations, unused_learning_rate, *moments, *seeds]

    def get_learning_rate(self, epoch: int, index: int) -> float:
        """Return the learning rate of the step `index`, from 0, of `epoch`, from 1."""
        return float(self._step.schedule((epoch - 1) * self.batches.steps_per_epoch + index))

    def has_finite_weights(self) -> bool:
        """Return whether no weight of the model is NaN or infinite."""
        return all(np.isfinite(ops.convert_to_numpy(x)).all() for x in self.model.weights)

    def fit(self, callbacks: Sequence[keras.callbacks.Callback], finished_epochs: int = 0) -> None:
        """Train the epochs after `finished_epochs`, until the last or until a callback stops.

        In their `on_epoch_end`, `callbacks` run outside the distribution, with `model` up to date.
        """
        with self.context.scope():
            self.training_model.fit(
                self._feed.make_fit_input(),
                epochs=self.recipe.epochs,
                initial_epoch=finished_epochs,
                callbacks=[_EpochSetup(self), *callbacks],
                shuffle=False,
                verbose=0,
            )
        self._copy_replica_weights()

    def _begin_epoch(self, epoch: int) -> None:
        self._feed.epoch = epoch
        is_early = epoch <= self.recipe.epochs * (1 - self.recipe.all_points_fraction)
        count = self.recipe.train_points
        subsamples = bool(is_early and count and count < self._feed.example["points"].shape[1])
        if subsamples != self._step.subsamples:
            self._step.subsamples = subsamples
            self.training_model.make_train_function(force=True)

    def _copy_replica_weights(self) -> None:
        if self._step.network is not self.model:
            self.model.set_weights(self._step.network.get_weights())


class _EpochSetup(keras.callbacks.Callback):
    """Selects the data and the program of each epoch, and suspends the distribution after it."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.trainer = trainer

    def on_epoch_begin(self, epoch: int, logs: Any) -> None:
        if distribution := self.trainer.context.distribution:
            keras.distribution.set_distribution(distribution)
        self.trainer._begin_epoch(epoch + 1)

    def on_epoch_end(self, epoch: int, logs: Any) -> None:
        if self.trainer.context.distribution:
            keras.distribution.set_distribution(None)
        self.trainer._copy_replica_weights()
