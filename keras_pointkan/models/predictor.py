"""The `Predictor` that runs a Keras model."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from ..inference.predictor import Outputs, Predictor
from ..ops import device
from ..utils.errors import PointKANError

if TYPE_CHECKING:
    from ..zoo.model_card import ModelCard
    from .model import PointCloudModel

EAGER_BATCH_SIZE = 48  # an eager call costs mostly Python time, whatever its size
ACCELERATOR_POINTS_PER_BATCH = 128 * 1024


class KerasPredictor(Predictor):
    """Runs a Keras model on the current backend.

    Args:
        model: The model. Later changes to its weights and card take effect.
        path: The file that `model` was loaded from, beside which its auxiliary classifier may be.
        eager: Under TensorFlow, skip compilation, which takes as long as about six eager calls.
        raw: Do not apply a softmax to the outputs of a model that has no final activation.
    """

    def __init__(
        self,
        model: "PointCloudModel",
        path: Path | None = None,
        eager: bool = False,
        raw: bool = False,
    ) -> None:
        self.model = model
        self.path = path
        self.raw = raw
        # No two scenes have the same sizes, and their operations are too large to gain from XLA.
        eager = eager or model.card.get_task().is_scene
        self.eager = eager and keras.backend.backend() == "tensorflow"

    @property
    def card(self) -> "ModelCard":
        return self.model.card

    @property
    def pads_batches(self) -> bool:
        return not self.eager and keras.backend.backend() != "torch"

    @property
    def batch_size(self) -> int:
        return EAGER_BATCH_SIZE if self.eager else super().batch_size

    @functools.cached_property
    def _model_with_features(self) -> "PointCloudModel":
        return self.model.build_features_model()

    def get_bulk_batch_size(self, cloud_count: int, point_count: int) -> int:
        if device.get_device_type() == "cpu":
            return super().get_bulk_batch_size(cloud_count, point_count)
        # Batches of equal size, so that the last needs little padding.
        batch_count = math.ceil(cloud_count * point_count / ACCELERATOR_POINTS_PER_BATCH)
        return math.ceil(cloud_count / batch_count)

    def run_batch(self, inputs: dict[str, np.ndarray]) -> Outputs:
        return next(self._map_batches(iter([inputs])))

    def _map_batches(self, batches: Iterator[dict[str, np.ndarray]]) -> Iterator[Outputs]:
        model = self._model_with_features
        packed = map(self._pack_inputs, batches)
        for tensors in map(model, packed) if self.eager else model.iter_predictions(packed):
            outputs, *features = map(np.asarray, keras.tree.flatten(tensors))
            if self.model.outputs_logits and not self.raw:
                outputs = np.exp(outputs - outputs.max(axis=-1, keepdims=True))
                outputs /= outputs.sum(axis=-1, keepdims=True)
            yield Outputs(outputs, *features)

    def _pack_inputs(self, inputs: dict[str, np.ndarray]) -> Any:
        if (count := self.model.fixed_point_count) and count != inputs["points"].shape[1]:
            raise PointKANError(
                f"The model takes exactly {count} points per cloud. Received: "
                f"{inputs['points'].shape[1]}. Build it with an input of shape (None, channels)."
            )
        return self.model.select_inputs(inputs)
