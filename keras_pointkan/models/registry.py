"""Building an architecture by name."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras

from ..layers.categories import CategoryCode, OwnParts
from ..layers.finite import NaNUnlessFinite
from ..layers.size import AppendSize
from ..layers.unit_sphere import UnitSphere
from ..ops.backend import Tensor
from ..scenes.pyramid import get_input_specs
from ..tasks import SEGMENTATION, TaskName, get_task
from ..utils.errors import PointKANError, check_positive_int, parse_settings
from ..zoo.architectures import CUSTOM_ARCHITECTURE, get_architecture
from ..zoo.model_card import ModelCard
from ..zoo.settings import EdgeKANSceneSettings, Settings
from . import dft_net, dgcnn, edge_kan, edge_kan_scene, pointnet, pointnet_kan
from .model import HEAD_LAYER, OUTPUT_LAYER, PointCloudModel
from .precision import full_precision_scope, set_precision

# `(points, num_classes, settings) -> logits`, on symbolic tensors. A segmenter's builder also
# takes the one-hot `category`.
BUILDERS: dict[str, dict[TaskName, Callable[..., Tensor]]] = {
    name: {"classification": module.build_classifier, "segmentation": module.build_segmenter}
    for name, module in {
        "edge-kan": edge_kan,
        "pointnet-kan": pointnet_kan,
        "dft-net": dft_net,
        "pointnet": pointnet,
        "dgcnn": dgcnn,
    }.items()
}
BUILDERS["edge-kan"]["semantic"] = edge_kan_scene.build_segmenter  # takes the named inputs


def build(
    architecture: str,
    num_classes: int,
    task: TaskName = "classification",
    activation: str | None = "softmax",
    part_counts: Sequence[int] | None = None,
    **settings: Any,
) -> PointCloudModel:
    """Build an untrained model.

    Args:
        architecture: `edge-kan`, `pointnet-kan`, `dft-net`, `pointnet`, `dgcnn`, or a name
            from `register_architecture`.
        num_classes: The number of classes, or of parts in all categories.
        task: `"classification"`, `"segmentation"` for a part per point, or for `edge-kan`,
            `"semantic"` for a class per point of a scene.
        activation: The final activation. `None` gives logits.
        part_counts: For a segmenter of several categories, the number of parts of each. The model
            then takes `{"points": ..., "category": (batch,)}`, and gives probability only to the
            parts of that category.
        **settings: The architecture's settings, such as `degree` or `k`.

    Returns:
        A `keras.Model` from raw points `(batch, points, channels)` to probabilities
        `(batch, num_classes)`, or for a segmenter `(batch, points, num_classes)`. A scene model
        takes the result of `scenes.make_inputs`.

    Raises:
        PointKANError: If a name is unknown or a value is invalid.
    """
    if architecture == CUSTOM_ARCHITECTURE:
        raise PointKANError(
            "A model of your own cannot be rebuilt with another head. Build it again yourself, or "
            "use `register_architecture`."
        )
    spec = get_architecture(architecture, task)
    parsed = parse_settings(spec.settings, settings)
    num_classes = check_positive_int("num_classes", num_classes)
    if part_counts is not None:
        part_counts = [check_positive_int("part_counts", count) for count in part_counts]
        if get_task(task) is not SEGMENTATION or sum(part_counts) != num_classes:
            raise PointKANError(
                "`part_counts` is for segmenters, and must add up to `num_classes`. Received: "
                f"task={task!r}, part_counts={part_counts}, num_classes={num_classes}."
            )

    build_logits = _add_head(spec.build, task) if spec.build else BUILDERS[architecture][task]
    with full_precision_scope():
        if isinstance(parsed, EdgeKANSceneSettings):
            inputs = {
                name: keras.Input((None, *spec.trailing_shape), dtype=spec.dtype, name=name)
                for name, spec in get_input_specs(len(parsed.widths), parsed.k).items()
            }
            logits = build_logits(inputs, num_classes, parsed)
        else:
            assert isinstance(parsed, Settings)
            inputs, logits = _apply_to_shapes(build_logits, num_classes, parsed, part_counts)
        outputs = keras.layers.Activation(activation, name=OUTPUT_LAYER)(logits)
    model = PointCloudModel(inputs, outputs, name=architecture.replace("-", "_"))
    set_precision(model, keras.config.dtype_policy().name)
    model.card = ModelCard(
        architecture=architecture,
        task=task,
        num_classes=num_classes,
        parameters=sum(math.prod(weight.shape) for weight in model.trainable_weights),
        part_counts=part_counts,
        channels=parsed.channels,
        settings=parsed.model_dump(mode="json"),
    )
    return model


def _apply_to_shapes(
    build_logits: Callable[..., Tensor],
    num_classes: int,
    settings: Settings,
    part_counts: Sequence[int] | None,
) -> tuple[Any, Tensor]:
    """Return the symbolic inputs of a model of shapes, and its logits."""
    inputs = keras.Input((None, len(settings.channels)), name="points")
    points = _normalize_inputs(inputs, settings)
    if settings.size:
        means, scales = settings.size_means or (0.0,), settings.size_scales or (1.0,)
        points = AppendSize(means, scales)(points, inputs)
    if part_counts is None:
        logits = build_logits(points, num_classes, settings)
    else:
        category = keras.Input((), dtype="int32", name="category")
        inputs = {"points": inputs, "category": category}
        one_hot = CategoryCode(len(part_counts))(category)
        logits = build_logits(points, num_classes, settings, one_hot)
        logits = OwnParts(part_counts)(logits, category)
    return inputs, NaNUnlessFinite()(logits, points)


def _add_head(build_logits: Callable[..., Tensor], task: TaskName) -> Callable[..., Tensor]:
    """Check the logits of a registered builder, and make sure of a layer `HEAD_LAYER`."""

    def build_with_head(points: Tensor, num_classes: int, *arguments: Any) -> Tensor:
        logits = build_logits(points, num_classes, *arguments)
        expected = (None, None, num_classes)[0 if get_task(task).is_per_point else 1 :]
        if (actual := getattr(logits, "shape", None)) != expected:
            raise PointKANError(
                f"The architecture must return logits of shape {expected}. Received: {actual}."
            )
        inputs = [points, *arguments[1:]]
        operations = keras.Function(inputs, [logits, *inputs]).operations
        if getattr(operations[-1], "activation", None) is keras.activations.softmax:
            raise PointKANError("The architecture must return logits, without a final softmax.")
        if any(operation.name == HEAD_LAYER for operation in operations):
            return logits
        if getattr(operations[-1], "weights", None):
            operations[-1].name = HEAD_LAYER
            return logits
        return keras.layers.Identity(name=HEAD_LAYER)(logits)

    return build_with_head


def _normalize_inputs(inputs: Tensor, settings: Settings) -> Tensor:
    """Scale the coordinates into the unit sphere, and standardize the extra channels."""
    points = UnitSphere()(inputs) if settings.normalize else inputs
    if not settings.extra_means:
        return points
    geometry_channels = len(settings.channels) - settings.extra_channels
    gains = [1.0] * geometry_channels + [1 / scale for scale in settings.extra_scales]
    means = [0.0] * geometry_channels + list(settings.extra_means)
    offsets = [-mean * gain for mean, gain in zip(means, gains, strict=True)]
    return keras.layers.Rescaling(gains, offsets)(points)
