"""The entries of a model card that describe its run. A card is shared, so none is a local path."""

import math
import shlex
from typing import Any

import keras
import numpy as np

from .. import zoo
from ..data import ArrayDataset
from ..ops import device
from ..utils.concurrency import get_cpu_count
from ..zoo.card_sections import TrainingSection
from ..zoo.model_card import ModelCard, compute_min_points, find_auxiliary_preset
from ..zoo.recipes import HEADINGS, Recipe
from ..zoo.registry import CATEGORIES_DIRECTORY
from .config import TrainingConfig
from .datasets import Splits
from .distribution import DistributionContext
from .run_directory import History
from .scenes import SceneSplits
from .size import compute_radius_range

MAX_COUNTED_SHAPES = 256
SPARSEST_QUANTILE = 0.05
POSES = {
    **{rotate: f"y up, {heading}" for rotate, heading in HEADINGS.items()},
    "yaw": "y up, any yaw",
    "axes": "any axis up, any yaw",
}


def fill_card(
    card: ModelCard, config: TrainingConfig, splits: Splits, base: ModelCard | None
) -> None:
    """Set the fields of `card` that are known before training. `base` is that of the start."""
    card.recipe = _hide_teacher_paths(config.recipe.model_dump(mode="json"))
    card.training = card.scores = card.paper = card.embedding = None
    card.data = splits.description.copy()
    card.data["train_fingerprint"] = str(config.fingerprint)
    if isinstance(splits, SceneSplits):
        splits.describe_inputs(card, config.recipe)
    else:
        _describe_shapes(card, config, splits.train)
        card.data["scored_fingerprint"] = splits.get_scored_split()[1].compute_fingerprint()
    for parent in (base, *map(zoo.card, config.recipe.teacher)):
        if parent and parent.data:
            terms = card.data["terms"] + parent.data.get("terms", [])
            card.data["terms"] = list(dict.fromkeys(terms))
            if parent.trained_digests:
                digests = parent.trained_digests | card.trained_digests
                card.data["trained_on"] = " ".join(sorted(digests))


def _describe_shapes(card: ModelCard, config: TrainingConfig, dataset: ArrayDataset) -> None:
    card.channels = config.channels or card.channels
    card.class_names = list(dataset.class_names)
    card.part_names = [list(names) for names in dataset.part_names] or None
    card.points = dataset.points.shape[1]
    card.min_points = compute_min_points(config.recipe, _estimate_sparsest_count(dataset))
    card.radius_range = None if card.ignores_size else compute_radius_range(dataset)
    card.poses = _describe_poses(config.recipe)
    card.up = config.up
    card.auxiliary_classifier = None
    if config.directory_options:
        card.auxiliary_classifier = CATEGORIES_DIRECTORY if card.part_counts else None
    # A user's class may share its name with a preset's, and differ.
    elif dataset.source and not card.has_outlier_exposure:
        card.auxiliary_classifier = find_auxiliary_preset(card.class_names)


def _estimate_sparsest_count(dataset: ArrayDataset) -> int:
    """Return a low quantile of the number of distinct points: a sparse file's points repeat."""
    clouds = dataset.points[:: math.ceil(len(dataset) / MAX_COUNTED_SHAPES), :, :3]
    return int(np.quantile([len(np.unique(cloud, axis=0)) for cloud in clouds], SPARSEST_QUANTILE))


def _describe_poses(recipe: Recipe) -> str:
    if recipe.outlier_exposure_rate:
        return f"{POSES[recipe.rotate]}; unsure of shapes that are tipped over"
    return POSES[recipe.rotate]


def _hide_teacher_paths(values: dict[str, Any]) -> dict[str, Any]:
    if not values.get("teacher"):
        return values
    presets = zoo.list_presets()
    return values | {"teacher": [x if x in presets else "TEACHER" for x in values["teacher"]]}


def describe_training(
    config: TrainingConfig, history: History, context: DistributionContext
) -> TrainingSection:
    """Return the `training` section of the card of a finished run."""
    return TrainingSection(
        command=_format_command(config),
        seed=config.seed,
        epochs=len(history),
        seconds=round(sum(row["seconds"] for row in history)),
        backend=keras.backend.backend(),
        device=device.get_device_type(),
        accelerator=device.get_accelerator_name(),
        devices=context.device_count,
        cpu_cores=get_cpu_count(),
    )


def _format_command(config: TrainingConfig) -> str:
    source = config.architecture
    if config.base:
        source = config.base if config.base in zoo.list_presets() else "MODEL"
    dataset = "DIRECTORY" if config.directory_options else config.dataset
    overrides = _hide_teacher_paths(config.overrides)
    if config.has_model_object or config.has_arrays or config.augmentation:
        arguments = [
            "MODEL" if config.has_model_object else repr(source),
            "DATA" if config.has_arrays else repr(dataset),
            *(f"{name}={value!r}" for name, value in overrides.items()),
        ]
        if config.augmentation:
            arguments.append(f"augmentation=[{', '.join(config.augmentation)}]")
        return f"keras_pointkan.train({', '.join(arguments)})"
    command = ["pointkan", "train", source, "--dataset", dataset]
    command += ["--data-dir", "DIR"] if config.data_dir else []
    for name, value in overrides.items():
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        command += ["--set", f"{name}={text}"]
    return shlex.join(command)
