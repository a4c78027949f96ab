"""The user's objects that take part in a run: callbacks, augmentation layers and the model."""

import importlib.util
from collections.abc import Sequence
from typing import Any

import keras

from ..layers.augmentation import Augmentation
from ..models import PointCloudModel
from ..ops.private_api import flatten_layers
from ..utils.errors import PointKANError


def check_extensions(callbacks: Any, augmentation: Any, tensorboard: bool) -> None:
    """Raise `PointKANError` if one of these arguments of `train` is invalid, or could not work."""
    for name, values, classes, description in (
        ("callbacks", callbacks, keras.callbacks.Callback, "Keras Callback objects"),
        ("augmentation", augmentation, Augmentation | keras.layers.Pipeline, "Augmentation layers"),
    ):
        if not isinstance(values, Sequence) or not all(isinstance(x, classes) for x in values):
            raise PointKANError(f"`{name}` must be a list of {description}. Received: {values!r}.")
    schedulers = keras.callbacks.LearningRateScheduler | keras.callbacks.ReduceLROnPlateau
    for callback in callbacks:
        if isinstance(callback, schedulers):
            raise PointKANError(
                "A callback cannot set the learning rate, which is computed in the graph from "
                "`learning_rate` and `schedule`."
            )
        uses_monitor = getattr(callback, "save_best_only", True)
        if uses_monitor and getattr(callback, "monitor", None) in ("val_loss", "val_accuracy"):
            raise PointKANError(
                f"{type(callback).__name__} monitors {callback.monitor}, which is not computed. "
                'Give it monitor="val_overall_accuracy" or "val_instance_miou", and mode="max".'
            )
    if tensorboard and not importlib.util.find_spec("tensorboard"):
        raise PointKANError(
            '`tensorboard` needs an extra. Run: pip install "keras-pointkan[tensorboard]"'
        )


def _list_augmentations(layers: Sequence[keras.Layer]) -> list[Augmentation]:
    nested = (x.layers if isinstance(x, keras.layers.Pipeline) else [x] for x in layers)
    return [layer for group in nested for layer in group if isinstance(layer, Augmentation)]


def check_normals(augmentation: Sequence[keras.Layer], has_normals: bool) -> None:
    """Raise `PointKANError` if a layer's `normals` is not `has_normals`: it would corrupt them."""
    for layer in _list_augmentations(augmentation):
        if getattr(layer, "normals", has_normals) != has_normals:
            raise PointKANError(
                f"The model takes {'' if has_normals else 'no '}normals, so build "
                f"{type(layer).__name__} with normals={has_normals}."
            )


def describe_augmentation(augmentation: Sequence[keras.Layer]) -> list[str]:
    """Return each layer as a call with its arguments, for `settings.json` and the card."""

    def describe_layer(layer: Augmentation) -> str:
        settings = layer.get_settings().items()
        arguments = (f"{key}={value!r}" for key, value in settings)
        return f"{type(layer).__name__}({', '.join(arguments)})"

    return list(map(describe_layer, _list_augmentations(augmentation)))


def list_layer_classes(model: PointCloudModel | None) -> list[str]:
    """Return the class name of each layer of the user's `model`, which a resumed run compares."""
    return [] if model is None else [type(layer).__name__ for layer in flatten_layers(model)]
