"""Loading a `.keras` file. `zoo.load` resolves names and validates the card first."""

import zipfile
from pathlib import Path
from typing import Any

import keras

from ..plugins import load_plugins
from ..utils.errors import PointKANError
from ..zoo.card_sections import DataSection
from ..zoo.safety import UnsafeModelError, check_config, read_config
from .model import PointCloudModel
from .registry import build
from .transfer import copy_weights


def _is_activation(name: str) -> bool:
    return name in dir(keras.activations) and name not in ("get", "serialize", "deserialize")


def check_loadable(config: dict[str, Any]) -> None:
    """Raise `UnsafeModelError` if `config` names an object that is not allowed or registered."""
    try:
        check_config(config, keras.saving.get_custom_objects(), _is_activation)
    except UnsafeModelError:
        load_plugins()  # an installed one may register it
        check_config(config, keras.saving.get_custom_objects(), _is_activation)


def load_model(path: Path, num_classes: int | None = None) -> PointCloudModel:
    """Load the model at `path` after a check of its config. `num_classes` gives it a new head.

    Raises:
        PointKANError: If the file names a class or function that is not allowed, Keras cannot
            load it, or it holds another class of model.
    """
    try:
        check_loadable(read_config(path))
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except (OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise PointKANError(f"Cannot load {path}: {str(error).splitlines()[0]}") from error
    if not isinstance(model, PointCloudModel):
        raise PointKANError(f"{path} holds a {type(model).__name__}, not a keras-pointkan model.")
    if num_classes is None:
        return model
    card = model.card
    rebuilt = build(card.architecture, num_classes, card.task, **card.settings)
    input_fields = "channels", "points", "min_points", "radius_range", "poses", "up"
    rebuilt.card = rebuilt.card.model_copy(update={k: getattr(card, k) for k in input_fields})
    if card.scene:  # the new classes have no codes yet
        scene = card.scene.copy()
        scene["class_codes"] = list(range(num_classes))
        scene.pop("source_codes", None)
        rebuilt.card.scene = scene
    if card.data:  # the weights keep the terms and the training files of their data
        rebuilt.card.data = DataSection(terms=card.data.get("terms", []))
        if card.trained_digests:
            rebuilt.card.data["trained_on"] = card.data["trained_on"]
    copy_weights(model, rebuilt, include_head=False)
    return rebuilt
