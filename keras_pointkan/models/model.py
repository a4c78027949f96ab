"""The class of every built or loaded model."""

import collections
import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from ..inference.predictor import iter_padded_batches
from ..layers.base import register
from ..layers.jacobi import JacobiKAN
from ..ops import device
from ..ops.private_api import flatten_layers
from ..zoo.model_card import ModelCard, parse_card
from .predictor import KerasPredictor
from .validation import validate_inputs

HEAD_LAYER = "head"  # the name of the layer whose width is the number of classes
OUTPUT_LAYER = "probabilities"
DEFAULT_BATCH_SIZE = 32  # as in Keras
MAX_PENDING_BATCHES = 2


def _fetch_outputs(tensors: Any) -> Any:
    return keras.tree.map_structure(keras.ops.convert_to_numpy, tensors)


@register
class PointCloudModel(keras.Model):
    """A functional Keras model with a model card, which uses XLA by default.

    It maps points `(batch, points, channels)` to probabilities. `fit`, `evaluate` and `predict`
    raise `PointKANError` for arrays with a wrong shape, an unknown category or a non-finite value.

    Attributes:
        card: The `ModelCard`, which is saved in the model's config.
    """

    card: ModelCard

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.autocast = False  # a mixed-precision policy would round the raw points
        self._enable_xla_if_supported()

    def _enable_xla_if_supported(self) -> None:
        """Keras' `"auto"` disables XLA under TensorFlow on a CPU, where these layers need it."""
        # The setter runs Keras' own checks, and falls back to `False` with a warning.
        with warnings.catch_warnings(action="ignore"):
            self.jit_compile = device.has_xla() and not self._has_tensorflow_strategy()

    def _has_tensorflow_strategy(self) -> bool:
        if keras.backend.backend() != "tensorflow":
            return False
        import tensorflow as tf

        is_default = self.distribute_strategy is tf.distribute.get_strategy()
        return tf.distribute.has_strategy() or not is_default

    def compile(self, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(keras.Model.compile)
        arguments = signature.bind(self, *args, **kwargs).arguments
        super().compile(*args, **kwargs)
        if arguments.get("jit_compile", "auto") == "auto" and not self.run_eagerly:
            self._enable_xla_if_supported()

    def make_train_function(self, force: bool = False) -> Any:
        # TensorFlow traces twice if the first trace creates variables.
        is_local = keras.backend.backend() == "tensorflow" and not self._has_tensorflow_strategy()
        if is_local and self.optimizer is not None and not self.optimizer.built:
            self.optimizer.build(self.trainable_weights)
        return super().make_train_function(force)

    def make_predict_function(self, force: bool = False) -> Any:
        if keras.backend.backend() == "jax" and (force or self.predict_function is None):
            import jax

            self._jax_outputs = jax.jit(lambda state, x: self.predict_step(state, (x,))[0])
        return super().make_predict_function(force)

    def predict_on_batch(self, x: Any) -> Any:
        is_numpy = all(isinstance(array, np.ndarray) for array in keras.tree.flatten(x))
        if not is_numpy or self._is_distributed():
            return super().predict_on_batch(x)
        return _fetch_outputs(self._dispatch_batch(x))

    def iter_predictions(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Yield `predict_on_batch` of each of `batches`, which hold NumPy arrays.

        On an accelerator, each batch is assembled, transferred and dispatched while the previous
        one is computed.
        """
        if device.get_device_type() == "cpu" or self._is_distributed():
            yield from map(self.predict_on_batch, batches)
            return
        pending: collections.deque[Any] = collections.deque()
        for batch in batches:
            pending.append(self._dispatch_batch(batch))
            if len(pending) > MAX_PENDING_BATCHES:
                yield _fetch_outputs(pending.popleft())
        yield from map(_fetch_outputs, pending)

    def _dispatch_batch(self, x: Any) -> Any:
        """Start the prediction for `x`, and return the backend's tensors at once."""
        self.make_predict_function()
        if keras.backend.backend() == "tensorflow":
            return self.predict_function([(x,)])
        if keras.backend.backend() == "torch":
            import torch

            with torch.no_grad():
                return self.predict_function([(x,)])
        if self.run_eagerly or not self.jit_compile:
            return super().predict_on_batch(x)
        # Keras would return every weight from the step and assign it back, which takes 3 ms.
        groups = self.trainable_variables, self.non_trainable_variables
        state = tuple([variable.value for variable in group] for group in groups)
        return self._jax_outputs(state, x)

    def _is_distributed(self) -> bool:
        return bool(keras.distribution.distribution()) or self._has_tensorflow_strategy()

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().fit(validate_inputs(x, self.card), *args, **kwargs)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(validate_inputs(x, self.card), *args, **kwargs)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        # Arrays bypass Keras' data pipeline, which costs 50 ms and recompiles for the last batch.
        x = validate_inputs(x, self.card)
        arrays = keras.tree.flatten(x)
        is_numpy = all(isinstance(array, np.ndarray) for array in arrays)
        if steps or callbacks or self._is_distributed() or not is_numpy:
            return super().predict(x, batch_size, verbose, steps, callbacks)
        count = len(arrays[0])
        batch_size = min(batch_size or DEFAULT_BATCH_SIZE, count)
        verbose = 1 if verbose == "auto" else verbose
        progress_bar = keras.utils.Progbar(math.ceil(count / batch_size), verbose=verbose)

        def take_batch(rows: np.ndarray) -> Any:
            batch = [a[rows].astype(np.float32 if a.ndim > 1 else a.dtype) for a in arrays]
            return keras.tree.pack_sequence_as(x, batch)

        outputs = []
        batches = map(take_batch, iter_padded_batches(count, batch_size))
        for batch_outputs in self.iter_predictions(batches):
            outputs.append(batch_outputs)
            progress_bar.update(len(outputs))
        return keras.tree.map_structure(lambda *batches: np.concatenate(batches)[:count], *outputs)

    def pack_inputs(self, points: Any, categories: Any) -> Any:
        """Return the model's input structure: `points`, with `categories` if it takes them."""
        return {"points": points, "category": categories} if self.card.part_counts else points

    def select_inputs(self, batch: Mapping[str, Any]) -> Any:
        """Return the model's input structure from the entries of `batch` with its inputs' names."""
        if isinstance(self.input, dict):
            return {name: batch[name] for name in self.input}
        return batch["points"]

    @property
    def fixed_point_count(self) -> int | None:
        """The number of points that a user's own network requires, if it does."""
        return None if isinstance(self.input, dict) else self.inputs[0].shape[1]

    @property
    def outputs_logits(self) -> bool:
        """Whether the model has no final activation."""
        return all(
            layer.activation is keras.activations.linear
            for layer in self.layers
            if layer.name == OUTPUT_LAYER
        )

    def build_logits_model(self) -> "PointCloudModel":
        """Return a model that shares these weights and has no final activation."""
        return self._build_view(self.get_layer(OUTPUT_LAYER).input)

    def build_features_model(self) -> "PointCloudModel":
        """Return a model that shares these weights and also outputs the input of the head.

        A segmenter has no such output.
        """
        if self.card.get_task().is_per_point:
            return self._build_view(self.outputs[0])
        return self._build_view([self.outputs[0], self.get_layer(HEAD_LAYER).input])

    def _build_view(self, outputs: Any) -> "PointCloudModel":
        view = PointCloudModel(self.input, outputs)
        view.card = self.card
        return view

    def build_predictor(self, path: Path | None = None, eager: bool = False) -> KerasPredictor:
        """Return a `KerasPredictor` on this model, with these arguments."""
        return KerasPredictor(self, path, eager)

    def get_kan_layers(self) -> list[JacobiKAN]:
        """Return the KAN layers at any depth, from input to output."""
        layers = (inner for layer in self.layers for inner in flatten_layers(layer))
        return [layer for layer in layers if isinstance(layer, JacobiKAN)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "card": self.card.model_dump(mode="json")}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        card = parse_card(config.pop("card"), "The config")
        model = super().from_config(config, custom_objects)
        model.card = card
        return model
