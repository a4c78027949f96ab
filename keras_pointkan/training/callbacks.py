"""The Keras callbacks of a run. They are called in the order in which they are defined here."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from ..ops import device
from ..progress import Progress
from ..utils.errors import PointKANError
from . import run_directory
from .run_directory import RunState
from .trainer import Trainer

Logs = dict[str, float]

MAX_SAFE_MAGNITUDE = 1e6  # larger inputs may overflow float32 in the layers
MIN_ACCELERATOR_CHECKPOINT_SECONDS = 10  # an epoch there can be shorter than its checkpoint
VALIDATION_PREFIX = "val_"  # in Keras' logs
HISTORY_VALIDATION_PREFIX = "validation_"


class DivergenceError(PointKANError):
    """The loss or a weight is no longer finite."""


class TrainerCallback(keras.callbacks.Callback):
    """A callback with access to its `trainer`.

    Attributes:
        epoch: The current epoch, from 1.
        async_safe: On an accelerator, Keras calls `on_train_batch_end` in another thread, so that
            the next dispatch does not wait for the loss.
    """

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.trainer = trainer
        self.epoch = 0
        self.async_safe = device.get_device_type() != "cpu"

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self.epoch = epoch + 1


class DivergenceCheck(TrainerCallback):
    """Raises `DivergenceError` once the loss or a weight is not finite."""

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not math.isfinite(logs["loss"]):
            raise self._make_error(f"The loss became {logs['loss']}", batch)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not self.trainer.has_finite_weights():
            last_step = self.trainer.batches.steps_per_epoch - 1
            raise self._make_error("A weight became NaN or infinite", last_step)

    def _make_error(self, event: str, index: int) -> DivergenceError:
        trainer = self.trainer
        index = min(index, trainer.batches.steps_per_epoch - 1)
        # The readers refuse data that is not finite, so the cause is an overflow.
        magnitude = max(
            np.abs(array).max()
            for batch in trainer.batches.iter_batches(self.epoch)
            for array in batch.values()
            if array.dtype.kind == "f"
        )
        cause = (
            f"The data has values up to {magnitude:.3g}, which may overflow: scale it down"
            if magnitude > MAX_SAFE_MAGNITUDE
            else "The data is finite, so the learning rate was too high: start a new run with "
            f"`learning_rate={min(trainer.recipe.learning_rate / 10, 1e-4):g}`"
        )
        return DivergenceError(
            f"{event} in epoch {self.epoch}, by step {index + 1}, at a learning rate of "
            f"{trainer.get_learning_rate(self.epoch, index):.3g}. {cause}."
        )


class EpochTimer(TrainerCallback):
    """Adds `learning_rate`, `seconds` and `clouds_per_second` to the logs of an epoch."""

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._start_time = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        batches = self.trainer.batches
        seconds = time.perf_counter() - self._start_time
        logs["learning_rate"] = self.trainer.get_learning_rate(
            epoch + 1, batches.steps_per_epoch - 1
        )
        logs["seconds"] = seconds
        logs["clouds_per_second"] = batches.steps_per_epoch * batches.batch_size / seconds


class Validation(keras.callbacks.Callback):
    """Adds the metrics that `compute_metrics` returns to the logs of an epoch, as `val_NAME`."""

    def __init__(self, compute_metrics: Callable[[], Logs]) -> None:
        super().__init__()
        self.compute_metrics = compute_metrics

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        metrics = self.compute_metrics()
        logs.update({VALIDATION_PREFIX + name: value for name, value in metrics.items()})


class HistoryRecorder(keras.callbacks.Callback):
    """Appends the logs of each epoch to `state.history`."""

    def __init__(self, state: RunState) -> None:
        super().__init__()
        self.state = state

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row = {"epoch": epoch + 1, "loss": logs["loss"], "train_accuracy": logs["accuracy"]}
        for name, value in logs.items():
            if name.startswith(VALIDATION_PREFIX):
                row[HISTORY_VALIDATION_PREFIX + name.removeprefix(VALIDATION_PREFIX)] = value
            elif name != "accuracy":
                row[name] = value
        self.state.history.append(row)


def get_validation_score(row: Logs) -> float | None:
    """Return the main validation metric in a `row` of the history, if it has one."""
    return next((v for k, v in row.items() if k.startswith(HISTORY_VALIDATION_PREFIX)), None)


def find_best_epoch(history: list[Logs]) -> int:
    """Return the first epoch, from 1, with the highest validation score in `history`."""
    return int(np.argmax([get_validation_score(row) or 0 for row in history])) + 1


def should_stop_early(history: list[Logs], epoch_count: int | None) -> bool:
    """Return whether the last `epoch_count` epochs of `history` have not improved on its best."""
    return bool(epoch_count and history and len(history) - find_best_epoch(history) >= epoch_count)


class BestEpochTracker(TrainerCallback):
    """Copies the weights of the best validation epoch to `state`, and applies early stopping."""

    def __init__(self, trainer: Trainer, state: RunState) -> None:
        super().__init__(trainer)
        self.state = state

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        history = self.state.history
        if find_best_epoch(history) == len(history):
            self.state.best_weights = self.trainer.model.get_weights()
        if should_stop_early(history, self.trainer.recipe.early_stopping):
            self.model.stop_training = True


class CheckpointSaver(TrainerCallback):
    """Writes the checkpoint to `directory`: after each epoch, or on an accelerator every 10 s."""

    def __init__(self, trainer: Trainer, state: RunState, directory: Path) -> None:
        super().__init__(trainer)
        self.state = state
        self.directory = directory
        self._interval = MIN_ACCELERATOR_CHECKPOINT_SECONDS if self.async_safe else 0
        self._last_time = -math.inf

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if time.monotonic() - self._last_time >= self._interval:
            run_directory.save_checkpoint(self.directory, self.trainer.model, self.state)
            self._last_time = time.monotonic()


class ProgressReporter(TrainerCallback):
    """Reports the steps, and the last row of `state.history` after each epoch, to `progress`."""

    def __init__(self, trainer: Trainer, state: RunState, progress: Progress) -> None:
        super().__init__(trainer)
        self.state = state
        self.progress = progress

    def on_train_begin(self, logs: Logs) -> None:
        batches = self.trainer.batches
        epoch_size = batches.steps_per_epoch * batches.batch_size
        total = self.trainer.recipe.epochs * epoch_size
        self.progress.start("Training", total, "clouds", done=len(self.state.history) * epoch_size)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        trainer = self.trainer
        overshoot = max(0, batch + 1 - trainer.batches.steps_per_epoch)  # of the last dispatch
        count = (trainer.steps_per_execution - overshoot) * trainer.batches.batch_size
        detail = f"epoch {self.epoch}/{trainer.recipe.epochs}  loss {logs['loss']:.3f}"
        self.progress.advance(count, detail)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row = self.state.history[-1]
        line = (
            f"Epoch {self.epoch}/{self.trainer.recipe.epochs}: loss {row['loss']:.3f}, train "
            f"accuracy {row['train_accuracy']:.1%}, {row['clouds_per_second']:,.0f} clouds/s"
        )
        score = get_validation_score(row)
        self.progress.note(line if score is None else f"{line}, validation {score:.1%}")


class TensorBoardLogger(keras.callbacks.Callback):
    """Writes each new row of `state.history` to `directory`, as TensorBoard scalars.

    Keras' own callback would import TensorFlow under every backend.
    """

    def __init__(self, state: RunState, directory: Path) -> None:
        super().__init__()
        self.state = state
        self.directory = directory
        self._writer = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        from tensorboard.summary import Writer

        writer = self._writer = self._writer or Writer(str(self.directory))
        for name, value in self.state.history[-1].items():
            if name != "epoch":
                writer.add_scalar(name, value, step=epoch + 1)
        writer.flush()

    def on_train_end(self, logs: Logs) -> None:
        if self._writer:
            self._writer.close()
