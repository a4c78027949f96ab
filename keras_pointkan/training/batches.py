"""The batches of an epoch, and their delivery to Keras' `fit`."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Protocol

import keras
import numpy as np

from ..data import ArrayDataset
from ..ops import device
from ..zoo.recipes import Recipe
from .distribution import DistributionContext

Batch = dict[str, np.ndarray]

DISPATCHES_PER_EPOCH = 16
MAX_DISPATCH_BYTES = 128 << 20


class BatchSource(Protocol):
    """Training data in batches.

    A batch holds the model's inputs by name, and int32 `targets`, of which the loss and the
    accuracy skip those that equal `IGNORED_LABEL`. Each array has `batch_size` rows, and the same
    shape in every batch.
    """

    @property
    def batch_size(self) -> int:
        """The number of rows per batch."""

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches per epoch."""

    def iter_batches(self, epoch: int) -> Iterator[Batch]:
        """Yield the batches of `epoch`, from 1. They depend only on it and on the run's seed.

        An iterator may be abandoned early, and may run in another thread beside a second one.
        """


@dataclasses.dataclass(frozen=True)
class CloudBatches:
    """The `BatchSource` of the shuffled shapes of `dataset`."""

    dataset: ArrayDataset
    recipe: Recipe
    seed: int

    @property
    def batch_size(self) -> int:
        return min(self.recipe.batch_size, len(self.dataset))

    @property
    def steps_per_epoch(self) -> int:
        return max(math.ceil(len(self.dataset) / self.batch_size), self.recipe.min_steps_per_epoch)

    def iter_batches(self, epoch: int) -> Iterator[Batch]:
        dataset = self.dataset
        rng = np.random.default_rng([self.seed, epoch])
        # The last batch wraps around, so that all have one shape and none has a single cloud.
        shape = self.steps_per_epoch, self.batch_size
        passes = range(math.prod(shape) // len(dataset))
        for rows in np.resize([rng.permutation(len(dataset)) for _ in passes], shape):
            yield {
                "points": np.asarray(dataset.points[rows]),
                "category": dataset.labels[rows].astype(np.int32),
                "targets": np.asarray(dataset.targets[rows], np.int32),
            }


class BatchFeed(keras.utils.PyDataset):
    """This host's rows of the batches of `source`, each with its `step` from the start of the run.

    Attributes:
        epoch: The epoch to deliver, from 1. A callback sets it.
        example: A batch, which has the shapes and dtypes of all.
    """

    def __init__(self, source: BatchSource, context: DistributionContext) -> None:
        super().__init__()
        self.source = source
        self.epoch = 1
        self._rows = context.get_local_rows(source.batch_size)
        self._batches = self._iter_batches()
        (self.example,) = next(self._batches)

    def _iter_batches(self) -> Iterator[tuple[Batch]]:
        epoch = self.epoch
        first_step = (epoch - 1) * self.source.steps_per_epoch
        for step, batch in enumerate(self.source.iter_batches(epoch), first_step):
            batch = batch | {"step": np.full(self.source.batch_size, step, np.int32)}
            yield ({key: array[self._rows] for key, array in batch.items()},)

    def __len__(self) -> int:
        return self.source.steps_per_epoch

    def __getitem__(self, index: int) -> tuple[Batch]:
        # With one worker and no shuffling, Keras asks for the batches in order.
        if index == 0:
            self._batches = self._iter_batches()
        return next(self._batches)

    def make_fit_input(self) -> Any:
        """Return the `x` argument of `fit`."""
        if keras.backend.backend() != "tensorflow":
            return self
        import tensorflow as tf

        # Keras' own conversion drops the batch size, and its prefetching reads out of order.
        specs = {key: tf.TensorSpec(x.shape, x.dtype) for key, x in self.example.items()}
        dataset = tf.data.Dataset.from_generator(self._iter_batches, output_signature=(specs,))
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(self)))
        options = tf.data.Options()
        options.experimental_warm_start = False  # Keras makes iterators that it does not use
        # Deleting an iterator waits for the autotuning thread, which may sleep for a minute.
        options.autotune.enabled = False
        return dataset.prefetch(2 * self.choose_steps_per_execution()).with_options(options)

    def choose_steps_per_execution(self) -> int:
        """Return the number of steps per dispatch: many on an accelerator, and 1 on a CPU."""
        if device.get_device_type() == "cpu":
            return 1
        batch_bytes = sum(array.nbytes for array in self.example.values())
        largest = max(1, min(len(self), MAX_DISPATCH_BYTES // batch_bytes))
        smallest = min(math.ceil(len(self) / DISPATCHES_PER_EPOCH), math.ceil(largest / 2))
        # JAX dispatches the remainder step by step, and compiles a second program for it.
        sizes = range(smallest, min(largest, 4 * smallest) + 1)
        return min(sizes, key=lambda size: len(self) % size)
