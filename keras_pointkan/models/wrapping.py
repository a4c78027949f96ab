"""A user's own Keras model as a `PointCloudModel`, which shares its weights."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from ..layers.finite import NaNUnlessFinite
from ..layers.unit_sphere import UnitSphere
from ..utils.errors import PointKANError, parse_settings
from ..zoo.architectures import CUSTOM_ARCHITECTURE
from ..zoo.model_card import ModelCard
from ..zoo.settings import Settings
from .model import HEAD_LAYER, OUTPUT_LAYER, PointCloudModel
from .precision import full_precision_scope

PROBE_POINT_COUNT = 256
WRAPPER_GETTER = "_get_pointkan_wrapper"


def get_input_shape(model: keras.Model) -> tuple[int | None, int | None]:
    """Return the point count and the channel count that `model` requires, where it has them.

    Raises:
        PointKANError: If its input is not one tensor `(batch, points, channels)`.
    """
    if inputs := getattr(model, "inputs", None):
        if len(inputs) > 1 or len(inputs[0].shape) != 3:
            raise PointKANError(
                "The model must have one input, of shape (batch, points, channels). Received: "
                f"{', '.join(str(tensor.shape) for tensor in inputs)}."
            )
        return inputs[0].shape[1:]
    built_shape = (model.get_build_config() or {}).get("input_shape")
    return None, built_shape[-1] if built_shape else None


def wrap_model(model: keras.Model, has_logits: bool = False, **settings: Any) -> PointCloudModel:
    """Give `model` the inputs, the outputs and the card of this package's models.

    Args:
        model: Maps `(batch, points, channels)` to logits or probabilities: `(batch, classes)`, or
            `(batch, points, parts)`. A `PointCloudModel` is returned as it is.
        has_logits: Add a softmax to outputs that are not probabilities.
        **settings: `normals`, `extra_channels` and `normalize`. By default, a model of six channels
            takes normals, and the points are not normalized.

    Raises:
        PointKANError: If the inputs or the outputs of `model` have another form.
    """
    if isinstance(model, PointCloudModel):
        return model
    if not isinstance(model, keras.Model):
        raise PointKANError(
            "The model must be a name, a path or a Keras model. "
            f"Received: a {type(model).__name__}."
        )
    if get_wrapper := getattr(model, WRAPPER_GETTER, None):
        return get_wrapper()
    point_count, channel_count = get_input_shape(model)
    parsed = parse_settings(
        Settings, {"normalize": False, "normals": channel_count == 6} | settings
    )
    if channel_count and channel_count != len(parsed.channels):
        extra_channels = channel_count - (6 if parsed.normals else 3)
        if extra_channels < 0 or "extra_channels" in settings:
            raise PointKANError(
                f"The model takes {channel_count} channels, and the data has "
                f"{len(parsed.channels)}: {', '.join(parsed.channels)}."
            )
        parsed = parsed.model_copy(update={"extra_channels": extra_channels})
    shape = 2, point_count or PROBE_POINT_COUNT, len(parsed.channels)
    probed = _probe_model(model, shape)
    has_softmax = (probed >= 0).all() and np.allclose(probed.sum(axis=-1), 1, atol=1e-2)
    has_logits |= bool(getattr(getattr(model, "loss", None), "from_logits", False))

    with full_precision_scope():
        inputs = keras.Input((point_count, shape[2]), name="points")
        outputs = model(UnitSphere()(inputs) if parsed.normalize else inputs)
        outputs = ops.cast(keras.tree.flatten(outputs)[0], "float32")
        logits = ops.log(outputs + 1e-30) if has_softmax else outputs
        logits = NaNUnlessFinite()(keras.layers.Identity(name=HEAD_LAYER)(logits), inputs)
        activation = "softmax" if has_softmax or has_logits else None
        outputs = keras.layers.Activation(activation, name=OUTPUT_LAYER)(logits)
    wrapper = PointCloudModel(inputs, outputs, name=CUSTOM_ARCHITECTURE)
    wrapper.card = ModelCard(
        architecture=CUSTOM_ARCHITECTURE,
        task="classification" if probed.ndim == 2 else "segmentation",
        num_classes=probed.shape[-1],
        parameters=sum(math.prod(weight.shape) for weight in model.trainable_weights),
        channels=parsed.channels,
        settings=parsed.model_dump(mode="json"),
        points=point_count,
    )
    return wrapper


def attach_wrapper(model: keras.Model, wrapper: PointCloudModel) -> None:
    """Make `wrap_model(model)` return `wrapper`, which has the normalization and card of a run."""
    if model is not wrapper:
        setattr(model, WRAPPER_GETTER, lambda: wrapper)  # Keras would track a plain attribute


def _probe_model(model: keras.Model, shape: tuple[int, int, int]) -> np.ndarray:
    """Return the outputs of `model` for random points of this `shape`, which also builds it."""
    points = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    try:
        outputs = keras.tree.flatten(model(points, training=False))
    except (TypeError, ValueError) as error:
        raise PointKANError(f"The model cannot take points of shape {shape}: {error}") from error
    shapes = [tuple(output.shape) for output in outputs]
    if len(shapes) != 1 or shapes[0][:-1] not in (shape[:1], shape[:2]):
        raise PointKANError(
            "The model must have one output, of shape (batch, classes) or (batch, points, parts). "
            f"For points of shape {shape}, it returns {', '.join(map(str, shapes))}."
        )
    return ops.convert_to_numpy(ops.cast(outputs[0], "float32"))
