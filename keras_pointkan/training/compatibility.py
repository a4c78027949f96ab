"""Checks that a recipe and a run directory apply to a model that is not one of this package's."""

import json
import re
import warnings

import keras

from ..layers.base import Layer
from ..layers.normalization import FoldedNorm
from ..models import PointCloudModel
from ..models.loading import check_loadable
from ..models.model import HEAD_LAYER
from ..models.registry import BUILDERS
from ..ops import device
from ..ops.private_api import flatten_layers
from ..utils.errors import PointKANError
from ..zoo.recipes import Recipe
from ..zoo.safety import UnsafeModelError

# Keras' layers and operations that may take a max or a min over an axis.
REDUCTION_NAME = re.compile(r"GlobalMaxPooling\dD|Max|Min|Amax|Amin|Lambda")


def can_train_with_xla(model: PointCloudModel) -> bool:
    """Return whether the gradients of `model` are safe under XLA on this backend and device.

    TensorFlow's gradient of a max selects the entries that equal it. On a CPU, XLA recomputes them
    with other rounding, and the gradient becomes NaN. This package's layers avoid that gradient.
    """
    is_affected = keras.backend.backend() == "tensorflow" and device.get_device_type() == "cpu"
    if not is_affected or model.card.architecture in BUILDERS:
        return True
    layers = flatten_layers(model)
    operations = [x for layer in layers for x in getattr(layer, "operations", ())]
    return not any(
        REDUCTION_NAME.fullmatch(type(x).__name__)
        or type(x).__module__.partition(".")[0] not in ("keras", "keras_pointkan")
        for x in (*layers, *operations)
    )


def check_recipe(model: PointCloudModel, recipe: Recipe, requested: set[str]) -> None:
    """Raise `PointKANError` if `model` would ignore a field of `recipe`, or cannot take it.

    Args:
        model: The model to train.
        recipe: The hyperparameters.
        requested: The keys that the user set.
    """
    if model.card.architecture in BUILDERS:
        return
    layers = flatten_layers(model)
    stock_layers = [x for x in layers if not isinstance(x, Layer) and hasattr(x, "kernel")]
    if recipe.precision == "mixed" and stock_layers:
        raise PointKANError(
            "`precision=mixed` applies only to the layers of keras_pointkan, and the model has the "
            f"{type(stock_layers[0]).__name__} layer {stock_layers[0].name!r}. Build the model "
            'after keras.config.set_dtype_policy("mixed_bfloat16") instead.'
        )
    has_norm = any(isinstance(x, FoldedNorm | keras.layers.BatchNormalization) for x in layers)
    if "norm_momentum" in requested and not has_norm:
        raise PointKANError("`norm_momentum` is set, but the model has no batch normalization.")
    if recipe.confidence and not model.get_layer(HEAD_LAYER).weights:
        raise PointKANError(
            f"`confidence` scales the weights of the output layer, named {HEAD_LAYER!r} in a "
            "registered architecture. This model has no such layer."
        )
    if (count := model.fixed_point_count) and (recipe.train_points or count) < count:
        raise PointKANError(
            f"The model takes exactly {count} points, so `train_points` cannot apply. Build it "
            "with an input of shape (None, channels)."
        )


def check_saving(model: PointCloudModel) -> None:
    """Check before the first epoch that `model` can be saved, and warn if it would not load.

    Raises:
        PointKANError: If it cannot be saved.
    """
    if model.card.architecture in BUILDERS:
        return
    try:
        check_loadable(json.loads(json.dumps(keras.saving.serialize_keras_object(model))))
    except UnsafeModelError as error:
        message = f"This run can be resumed with your model, but not loaded by name: {error}."
        warnings.warn(message, stacklevel=4)  # at the call of `train`
    except (NotImplementedError, TypeError, ValueError) as error:
        raise PointKANError(f"The model cannot be saved to a run directory: {error}") from error
