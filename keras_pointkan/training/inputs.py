"""The arguments of `train` that can be Python objects: a Keras model, and in-memory data."""

import dataclasses
import os
from typing import Any

import keras

from ..data import ArrayDataset, arrays
from ..models import PointCloudModel
from ..models.wrapping import wrap_model
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike

WRAPPER_SETTINGS = ("normals", "extra_channels", "normalize")


@dataclasses.dataclass(frozen=True)
class TrainingInputs:
    """The validated model and data of a run.

    Attributes:
        source: The name or path of an architecture or a model, or the model to train in place.
        dataset: The name or path of a dataset, or the training split.
        validation: The in-memory validation split, if one was given.
        test: The in-memory test split, if one was given.
    """

    source: PathLike | PointCloudModel
    dataset: PathLike | ArrayDataset
    validation: ArrayDataset | None = None
    test: ArrayDataset | None = None


def resolve_inputs(
    source: Any, dataset: Any, validation_data: Any, test_data: Any, overrides: dict[str, Any]
) -> TrainingInputs:
    """Validate these arguments of `train`, and wrap a user's own model.

    Raises:
        PointKANError: If one has an invalid type, shape or value.
    """
    if source is None or dataset is None:
        raise PointKANError(
            "Training needs an architecture or a model, and `dataset`; or `config`."
        )
    held_out = {"validation_data": validation_data, "test_data": test_data}
    held_out = {name: value for name, value in held_out.items() if value is not None}
    settings: dict[str, Any] = {"normalize": True}
    is_named = isinstance(dataset, str | os.PathLike)
    if is_named and held_out:
        raise PointKANError(
            f"`{next(iter(held_out))}` is for an in-memory `dataset`. {dataset} has its own splits."
        )
    if not is_named:
        converted = arrays.convert_dataset(dataset)
        points = converted.points
        normals = overrides.get("normals", arrays.has_normals(points))
        settings = arrays.infer_channel_settings(points, normals)
        # So that the user's model gets the same points from the user as it did in training.
        settings["normalize"] = bool(converted.source) or arrays.is_in_unit_sphere(points)
    if not isinstance(source, str | os.PathLike):
        settings |= {key: overrides[key] for key in WRAPPER_SETTINGS if key in overrides}
        _check_train_step(source)
        source = wrap_model(source, has_logits=True, **settings)
    if is_named:
        return TrainingInputs(source, dataset)

    if isinstance(source, PointCloudModel) and not isinstance(dataset, ArrayDataset):
        # Integer labels need not include the model's last class.
        converted = arrays.convert_dataset(dataset, count=source.card.num_classes)
    names = converted.part_names[0] if converted.part_names else converted.class_names
    splits = {k: arrays.convert_dataset(v, names, parameter=k) for k, v in held_out.items()}
    for name, split in splits.items():
        if split.points.shape[1] < points.shape[1] and "points" not in overrides:
            raise PointKANError(
                f"`{name}` has {split.points.shape[1]} points per cloud, and `dataset` has "
                f"{points.shape[1]}. To train on as few, set `points={split.points.shape[1]}`."
            )
        if (split.class_names, split.part_names) != (converted.class_names, converted.part_names):
            raise PointKANError(f"`{name}` must have the classes and parts of `dataset`.")
    return TrainingInputs(source, converted, splits.get("validation_data"), splits.get("test_data"))


def _check_train_step(model: Any) -> None:
    if isinstance(model, keras.Model) and type(model).train_step is not keras.Model.train_step:
        raise PointKANError(
            f"{type(model).__name__} overrides `train_step`, which `train` would not call. Use "
            "its own `fit`, or add further loss terms with `add_loss`."
        )
