"""The resolution of the arguments of `train` to a `TrainingConfig`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import data, zoo
from ..data import ArrayDataset, arrays
from ..evaluation.splits import check_dataset_task
from ..io.point_cloud import LABEL_COLUMNS, NORMALS, XYZ
from ..models import PointCloudModel
from ..plugins import load_plugins
from ..progress import SILENT, Progress
from ..scenes.directory import holds_scenes, is_tile_file
from ..tasks import CLASSIFICATION, SEGMENTATION, SEMANTIC, Task, get_task
from ..transforms.channels import expand_channel_names
from ..utils.errors import PointKANError, make_unknown_error, parse_settings
from ..utils.filesystem import PathLike
from ..zoo.architectures import (
    ARCHITECTURES,
    CUSTOM_ARCHITECTURE,
    ArchitectureSpec,
    get_architecture,
)
from ..zoo.model_card import DEFAULT_POINT_COUNT, ModelCard
from ..zoo.recipes import RECIPE_KEYS, Recipe
from ..zoo.settings import BaseSettings, Settings
from .config import DirectoryOptions, TrainingConfig

MAX_SEED = 2**31 - 1
# For fine-tuning on one known category, whose batch statistics would shift every layer's input.
SINGLE_CATEGORY_DEFAULTS = {"norm_momentum": "frozen", "learning_rate": 1e-4}
DIRECTORY_STEPS = 40  # the minimum per epoch
# A user's classes may differ only in handedness or proportions, or look alike when not upright.
DIRECTORY_DEFAULTS = {
    "mirror": False,
    "stretch": 0.05,
    "unsure": 0.0,
    "batch_size": 16,
    "least_steps": DIRECTORY_STEPS,
}
LARGE_BATCH_SIZE = 64  # Muon's step costs as much as a small batch
ARRAYS_NAME = "arrays"
ARRAY_DEFAULTS = DIRECTORY_DEFAULTS | {"rotate": "none"}  # their up axis is unknown


def repeat_arguments(
    repeated: TrainingConfig, source: Any, dataset: Any, data_dir: PathLike | None
) -> tuple[Any, Any, PathLike | None]:
    """Return these arguments of `train`, with those of the run `repeated` in place of `None`.

    Raises:
        PointKANError: If one is `None`, and was a Python object in that run.
    """
    if (source is None and repeated.has_model_object) or (dataset is None and repeated.has_arrays):
        raise PointKANError(
            "The run of `config` was given a Keras model or in-memory data, which it does not "
            "store. Pass them to keras_pointkan.train again."
        )
    if source is None:
        source = repeated.base or repeated.architecture
    if dataset is None:
        return source, repeated.dataset, data_dir or repeated.data_dir
    return source, dataset, data_dir


def make_config(
    source: PathLike | PointCloudModel,
    dataset: PathLike | ArrayDataset,
    overrides: Mapping[str, Any],
    data_dir: PathLike | None = None,
    progress: Progress = SILENT,
    repeated: TrainingConfig | None = None,
) -> TrainingConfig:
    """Resolve the arguments of `train` to a config, without the fields that the data determines.

    Later values take precedence: the defaults, the named recipe, the defaults for a user's data,
    the settings of a base model, the values of the run `repeated`, and `overrides`.

    Raises:
        PointKANError: If a name is unknown or a value is invalid.
    """
    if repeated:
        overrides = _merge_overrides(repeated, overrides)
    remaining = dict(overrides)
    options = _pop_directory_options(remaining, dataset, data_dir)
    base, card = _resolve_base(source, progress)
    architecture = card.architecture if card else str(source)
    requested_task = remaining.pop("task", repeated.task if repeated else None)
    task = _choose_task(dataset, options, card, requested_task, progress)
    _check_source_of_data(task, dataset, options)
    spec = get_architecture(architecture, task.name)
    seed = _parse_seed(remaining.pop("seed", repeated.seed if repeated else 0))
    recipe_name = remaining.pop("recipe", "default")
    _check_names(architecture, spec, recipe_name, remaining)

    values = dict(spec.recipes[recipe_name])
    is_own_arrays = isinstance(dataset, ArrayDataset) and not dataset.source
    if (options or is_own_arrays) and recipe_name != "paper":
        if not task.is_scene:
            values |= DIRECTORY_DEFAULTS if options else ARRAY_DEFAULTS
        takes_size = remaining.get("size", bool(card and card.settings.get("size")))
        if not task.is_scene and parse_settings(Settings, {"size": takes_size}).size:
            values["stretch"] = 0.0
        values |= task.directory_fine_tuning if card and (base or card.poses) else {}
    if isinstance(dataset, ArrayDataset):
        values["points"] = dataset.points.shape[1]
        normals = remaining.get("normals", arrays.has_normals(dataset.points))
        values |= arrays.infer_channel_settings(dataset.points, normals)
    if card:
        # A setting that the card lacks had its default, whatever the recipe says now.
        values |= parse_settings(spec.settings, card.settings).model_dump(mode="json")
        if card.find_category(str(remaining.get("category", ""))) is not None:
            values |= SINGLE_CATEGORY_DEFAULTS
        if architecture == CUSTOM_ARCHITECTURE and card.points:
            values["points"] = card.points
    channels = _parse_channels(options, remaining)  # those after x, y and z
    is_built = isinstance(source, PointCloudModel) or architecture == CUSTOM_ARCHITECTURE
    if card and not is_built and {"normals", "extra_channels"} & set(remaining):
        values |= {"extra_means": (), "extra_scales": ()}
    elif card and channels is None:
        channels = card.channels[3:]
    if repeated:
        values |= repeated.recipe.model_dump()
        values |= repeated.settings if architecture == repeated.architecture else {}
    values |= remaining

    recipe = _parse_recipe(values, remaining)
    settings = parse_settings(spec.settings, {k: values[k] for k in values if k not in RECIPE_KEYS})
    if card and is_built:
        _check_unchanged(parse_settings(spec.settings, card.settings), settings)
    parents = [*filter(None, [card]), *map(zoo.card, recipe.teacher)]
    config = TrainingConfig(
        architecture=architecture,
        base=base,
        task=task.name,
        dataset=_name_dataset(dataset, options),
        seed=seed,
        recipe_name=recipe_name,
        recipe=recipe,
        settings=settings.model_dump(mode="json"),
        changes={},
        folder=options,
        split_version=repeated.split_version if repeated else 2,
        base_digests=" ".join(sorted({x for parent in parents for x in parent.trained_digests})),
        channels=options and (settings.channels if channels is None else [*XYZ, *channels]),
        has_model_object=isinstance(source, PointCloudModel),
        has_arrays=isinstance(dataset, ArrayDataset),
    )
    parsed = config.flatten_values()
    for key in task.unsupported_recipe_keys:
        if key in overrides and (parsed[key] or spec.recipes[recipe_name].get(key)):
            raise PointKANError(f"`{key}` does not apply to this run, which is for {task.name}.")
    return config.model_copy(update={"overrides": {name: parsed[name] for name in overrides}})


def scale_batch_size(
    config: TrainingConfig, shape_count: int, progress: Progress = SILENT
) -> TrainingConfig:
    """Return `config` with a larger batch, if it fine-tunes with Muon on many of a user's shapes.

    The learning rate grows with the square root of the batch size. Nothing changes if the user set
    either, or if `shape_count` would not fill the steps of an epoch.
    """
    recipe = config.recipe
    is_own_data = config.directory_options or config.dataset == ARRAYS_NAME
    if (
        not (is_own_data and config.base and config.task == CLASSIFICATION.name)
        or (recipe.optimizer, recipe.batch_size) != ("muon", DIRECTORY_DEFAULTS["batch_size"])
        or {"batch_size", "learning_rate"} & set(config.overrides)
        or shape_count < LARGE_BATCH_SIZE * DIRECTORY_STEPS
    ):
        return config
    learning_rate = recipe.learning_rate * math.sqrt(LARGE_BATCH_SIZE / recipe.batch_size)
    progress.note(
        f"For this many shapes, `batch_size` is {LARGE_BATCH_SIZE} and `learning_rate` is "
        f"{learning_rate:g}."
    )
    update = {"batch_size": LARGE_BATCH_SIZE, "learning_rate": learning_rate}
    return config.model_copy(update={"recipe": recipe.model_copy(update=update)})


def _merge_overrides(repeated: TrainingConfig, overrides: Mapping[str, Any]) -> dict[str, Any]:
    if overrides.get("recipe", repeated.recipe_name) != repeated.recipe_name:
        raise PointKANError(
            f"`config` sets the whole recipe, so `recipe={overrides['recipe']}` cannot apply."
        )
    return repeated.overrides | dict(overrides)


def _name_dataset(dataset: PathLike | ArrayDataset, options: DirectoryOptions | None) -> str:
    if isinstance(dataset, ArrayDataset):
        return dataset.source or ARRAYS_NAME
    return str(Path(dataset).expanduser().resolve() if options else dataset)


def _parse_channels(
    options: DirectoryOptions | None, overrides: dict[str, Any]
) -> list[str] | None:
    """Return the columns that `options` adds to x, y and z, and set them in `overrides`."""
    if not (options and options.channels):
        return None
    channels = expand_channel_names(options.channels.split(","))
    if labels := [name for name in channels if name in LABEL_COLUMNS]:
        raise PointKANError(
            f"The column {labels[0]!r} holds labels, so it cannot be an input: the model would "
            "score well by copying it. Remove it from the channels."
        )
    normals = channels[:3] == list(NORMALS)
    overrides |= {"normals": normals, "extra_channels": len(channels) - (3 if normals else 0)}
    return channels


def _parse_recipe(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Recipe:
    recipe = parse_settings(Recipe, {k: v for k, v in values.items() if k in RECIPE_KEYS})
    for key in ("distillation", "temperature"):
        if key in overrides and not recipe.teacher:
            raise PointKANError(f"`{key}` applies only to a run with a `teacher`.")
    teacher = tuple(_resolve_saved_model(name)[0] for name in recipe.teacher)
    return recipe.model_copy(update={"teacher": teacher})


def _check_unchanged(built: BaseSettings, requested: BaseSettings) -> None:
    for key, value in built:
        if getattr(requested, key) != value:
            raise PointKANError(
                f"The model is already built, with {key}={value}. Received: "
                f"{key}={getattr(requested, key)}."
            )


def _pop_directory_options(
    overrides: dict[str, Any], dataset: PathLike | ArrayDataset, data_dir: PathLike | None
) -> DirectoryOptions | None:
    values = {k: overrides.pop(k) for k in DirectoryOptions.model_fields if k in overrides}
    if isinstance(dataset, ArrayDataset):
        if data_dir is not None:
            raise PointKANError("`data_dir` is for a named dataset, not for in-memory data.")
        dataset = "in-memory data"
    elif (data_dir is None and is_tile_file(dataset)) or data.is_directory(dataset, data_dir):
        if not isinstance(up := values.get("up", ""), str) or "," in up:
            raise PointKANError(
                f"In training, `up` takes an axis, and no vector. Received: {up!r}. For files that "
                "are tilted, give the nearest axis, and the angle in degrees as `tilt`."
            )
        joined = {k: ",".join(v) for k, v in values.items() if isinstance(v, list | tuple)}
        return parse_settings(DirectoryOptions, values | joined)
    if values:
        raise PointKANError(
            f"`{next(iter(values))}` is for a directory of your own, not {dataset}."
        )
    return None


def _check_source_of_data(
    task: Task, dataset: PathLike | ArrayDataset, options: DirectoryOptions | None
) -> None:
    if task.is_scene and not options:
        raise PointKANError(
            "A scene model is trained on tiles: `dataset` must be your own file or directory."
        )
    if not (task.is_scene or isinstance(dataset, ArrayDataset)) and is_tile_file(dataset):
        raise PointKANError(f"{dataset} is a file. A run for {task.name} needs a directory.")


def _parse_seed(seed: object) -> int:
    if not str(seed).isdecimal() or int(str(seed)) > MAX_SEED:
        raise PointKANError(f"`seed` must be an integer from 0 to {MAX_SEED}. Received: {seed}.")
    return int(str(seed))


def _check_names(
    architecture: str, spec: ArchitectureSpec, recipe_name: str, overrides: Mapping[str, Any]
) -> None:
    if recipe_name not in spec.recipes:
        raise make_unknown_error("recipe", recipe_name, spec.recipes)
    known = [*spec.settings.model_fields, "recipe", "task", *RECIPE_KEYS]
    for name in overrides:
        if name not in known:
            choices = [*known, *DirectoryOptions.model_fields]
            raise make_unknown_error(f"{architecture} setting", name, choices)


def _resolve_base(
    source: PathLike | PointCloudModel, progress: Progress
) -> tuple[str | None, ModelCard | None]:
    """Return the saved model to fine-tune, if any, and the card of the model, if it is built."""
    if isinstance(source, PointCloudModel):
        return None, source.card
    presets = zoo.list_presets()
    path = Path(source)
    is_bare_name = len(path.parts) <= 1 and not path.suffix and not path.exists()
    if is_bare_name and source not in (*ARCHITECTURES, *presets):
        load_plugins()
    if source in ARCHITECTURES:
        if source in presets:
            progress.note(
                f"{source} names the architecture here, so this run trains from scratch. "
                f"To fine-tune the preset, give its path: {presets[str(source)]}"
            )
        return None, None
    if is_bare_name and source not in presets:
        raise make_unknown_error("architecture or preset", source, [*ARCHITECTURES, *presets])
    return _resolve_saved_model(source)


def _resolve_saved_model(name: PathLike) -> tuple[str, ModelCard]:
    """Return the preset's name or the absolute path of the model `name`, and its card."""
    path, card = zoo.storage.resolve_model(name)
    return str(name if name in zoo.list_presets() else path.resolve()), card


def _choose_task(
    dataset: PathLike | ArrayDataset,
    options: DirectoryOptions | None,
    card: ModelCard | None,
    requested: str | None,
    progress: Progress,
) -> Task:
    if requested is not None:
        task = get_task(requested)
        if card:
            card.require_task(task, f"Fine-tuning with `task={requested}`")
        return task
    if isinstance(dataset, ArrayDataset):
        if card and card.task == CLASSIFICATION.name and len(dataset.part_names) == 1:
            raise PointKANError("The model is a classifier, but the data has a label per point.")
        return (
            card.get_task() if card else CLASSIFICATION if dataset.parts is None else SEGMENTATION
        )
    if card:
        # A classifier that the user has built for the categories of parts is not a mistake.
        if not options and card.poses:
            check_dataset_task(card, str(dataset))
        return card.get_task()
    if not options:
        return get_task(data.DATASETS[str(dataset)].task)
    root = Path(dataset).expanduser().resolve()
    if holds_scenes(root):
        return SEMANTIC
    directory = data.DirectoryDataset(root, DEFAULT_POINT_COUNT, options.columns, progress)
    return get_task(directory.infer_task())
