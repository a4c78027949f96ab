"""The training step, as a Keras model: augmentation, the teacher, the schedules and the loss."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from ..layers.augmentation.base import Batch
from ..models import PointCloudModel
from ..models.model import OUTPUT_LAYER
from ..models.precision import mixed_precision_scope
from ..ops.backend import Tensor
from ..zoo.architectures import CUSTOM_ARCHITECTURE
from .augmentation import AugmentationStages
from .distillation import Teacher
from .losses import Loss, find_correct
from .normalization import normalization_scope
from .schedules import Schedule


@dataclasses.dataclass
class Step:
    """What a step does around the network. Keras does not track its layers, so none is saved.

    Attributes:
        network: The model to train.
        schedule: The recipe, with its schedules.
        loss: The loss on the logits.
        augmentation: The random transforms.
        teacher: The source of the distillation targets, if any.
        subsamples: Whether `augmentation.subsampling` applies. A change needs a new trace.
    """

    network: PointCloudModel
    schedule: Schedule
    loss: Loss
    augmentation: AugmentationStages
    teacher: Teacher | None = None
    subsamples: bool = False

    def prepare_batch(self, batch: Batch) -> tuple[Any, Batch]:
        """Augment `batch`, and return the network's inputs and the loss's targets."""
        stages = self.augmentation
        batch = keras.tree.map_structure(ops.convert_to_tensor, batch)
        for layer in stages.pose:
            batch = layer(batch, training=True)
        if self.teacher:
            batch = batch | {"teacher": self.teacher.compute_probabilities(batch)}
        for layer in (*(stages.subsampling if self.subsamples else ()), *stages.degradation):
            batch = layer(batch, training=True)
        targets: Batch = {key: batch[key] for key in ("targets", "teacher") if key in batch}
        return self.network.select_inputs(batch), targets

    @contextlib.contextmanager
    def configure_network(self, step: Tensor) -> Iterator[None]:
        """Apply the recipe to the layers for `step` only: scoring and saving must not see it."""
        recipe = self.schedule.recipe
        momentum = self.schedule.compute_norm_momentum(step)
        with contextlib.ExitStack() as stack:
            frozen = recipe.norm_momentum == "frozen"
            stack.enter_context(normalization_scope(self.network, momentum, frozen))
            if recipe.precision == "mixed":
                stack.enter_context(mixed_precision_scope(self.network))
            yield


class TrainingModel(PointCloudModel):
    """The network of `step` up to its logits, whose `fit` takes the batches of a `BatchFeed`.

    Keras' losses would clip probabilities, which loses their gradients. A callback that saves this
    model, or predicts with it, gets the whole network.
    """

    def __init__(self, step: Step) -> None:
        network = step.network
        super().__init__(network.input, network.get_layer(OUTPUT_LAYER).input)
        self.card = network.card
        self.step = step
        self.accuracy_tracker = keras.metrics.Mean(name="accuracy")

    def train_step(self, *arguments: Any) -> Any:
        *state, (batch,) = arguments  # JAX passes the variables first
        data = self.step.prepare_batch(batch)
        with self.step.configure_network(ops.convert_to_tensor(batch["step"])[0]):
            return super().train_step(*state, data)

    def compute_loss(
        self, x: Any, y: Batch, y_pred: Tensor, sample_weight: None = None, training: bool = True
    ) -> Tensor:
        loss = self.step.loss(y["targets"], y_pred, y.get("teacher"))
        return sum((ops.sum(ops.cast(term, "float32")) for term in self.losses), loss)

    def compute_metrics(self, x: Any, y: Batch, y_pred: Tensor, sample_weight: None = None) -> Any:
        is_correct = find_correct(y["targets"], ops.stop_gradient(y_pred))
        is_labelled = y["targets"] >= 0
        self.accuracy_tracker.update_state(
            *(ops.reshape(ops.cast(mask, "float32"), (-1,)) for mask in (is_correct, is_labelled))
        )
        return self.get_metrics_result()

    def save(self, *args: Any, **kwargs: Any) -> Any:
        return self.step.network.save(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> Any:
        network = self.step.network
        if network.card.architecture == CUSTOM_ARCHITECTURE:  # so that the user's model loads them
            network = next(layer for layer in network.layers if isinstance(layer, keras.Model))
        return network.save_weights(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return self.step.network.predict(*args, **kwargs)
