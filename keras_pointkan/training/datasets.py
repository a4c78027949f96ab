"""The splits of a run. All are read before the first epoch, so that bad data fails early."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from .. import data, zoo
from ..data import ArrayDataset, DirectoryDataset, SamplingSpec, arrays, splitting
from ..data.directory import TERMS
from ..data.layout import Entry
from ..evaluation.metrics import score_dataset
from ..evaluation.splits import load_split
from ..inference import Predictor
from ..inference.loading import load_preset
from ..inference.orientation import MAX_UP_AXIS_SAMPLES, estimate_dataset_up_axis
from ..io.point_cloud import COLOURS, NORMALS, XYZ, get_channel_names
from ..progress import SILENT, Progress
from ..tasks import Scores, get_task
from ..transforms.up import UpDirection
from ..utils.errors import PointKANError
from ..zoo.card_sections import DataSection
from ..zoo.registry import DEFAULT_CLASSIFIER
from ..zoo.settings import ignores_size
from .augmentation import AugmentationStages, make_augmentation
from .batches import BatchSource, CloudBatches
from .config import DirectoryOptions, TrainingConfig
from .inputs import TrainingInputs
from .losses import count_classes
from .scenes import SceneSplits, compute_fingerprint, load_scene_splits
from .size import check_units, measure_log_sizes, note_separable_sizes, standardize_sizes

DEFAULT_VALIDATION = 0.1  # of in-memory data that has no other split
MAX_INSPECTED_SHAPES = 256
MEASURED_CHANNELS = (*XYZ, *NORMALS, *COLOURS, "intensity")


@dataclasses.dataclass(frozen=True)
class DatasetSplits:
    """The data of a run.

    Attributes:
        train: The training split.
        validation: The split that is scored after each epoch, if any.
        test: The split that is scored at the end, if it is not `validation`.
        description: The data's entries on the model card.
        files: For a user's directory: the relative paths of each split's files.
        excluded_count: For a user's directory: the number of leaked files left out of scoring.
    """

    train: ArrayDataset
    validation: ArrayDataset | None
    test: ArrayDataset | None
    description: DataSection
    files: dict[str, list[str]] | None = None
    excluded_count: int | None = None

    def get_scored_split(self) -> tuple[str, ArrayDataset]:
        """Return the name and the data of the split that the final model is scored on."""
        if self.test is not None:
            return "test", self.test
        assert self.validation is not None
        return "validation", self.validation

    def describe_size(self) -> str:
        """Return the size of the training split, with its unit."""
        return f"{len(self.train):,} clouds"

    def make_batches(self, config: TrainingConfig) -> BatchSource:
        """Return the batches of the training split."""
        return CloudBatches(self.train, config.recipe, config.seed)

    def count_classes(self) -> np.ndarray:
        """Return counts that are proportional to those of the classes in the training split."""
        return count_classes(self.train.targets, self.train.target_count)

    def make_augmentation(
        self, config: TrainingConfig, custom_layers: Sequence[keras.Layer]
    ) -> AugmentationStages:
        """Return the layers that transform each batch, which end with `custom_layers`."""
        normals = config.settings["normals"]
        return make_augmentation(config.recipe, normals, config.seed, custom_layers)

    def score_split(
        self, predictor: Predictor, dataset: ArrayDataset, progress: Progress = SILENT
    ) -> Scores:
        """Return the scores of `predictor` on `dataset`, which is one of the splits."""
        return score_dataset(predictor, dataset, progress)


Splits = DatasetSplits | SceneSplits


def load_splits(
    config: TrainingConfig, inputs: TrainingInputs, progress: Progress
) -> tuple[TrainingConfig, Splits]:
    """Read the data of a run.

    Returns:
        `config` with the fields that the data determines, and the splits.

    Raises:
        PointKANError: If the data is invalid, or differs from the fingerprint in `config`.
    """
    splits: Splits
    is_new_run = config.fingerprint is None
    if isinstance(inputs.dataset, ArrayDataset):
        config, splits = _split_arrays(config, inputs, inputs.dataset, progress)
    elif config.directory_options and get_task(config.task).is_scene:
        base = zoo.card(config.base) if config.base else getattr(inputs.source, "card", None)
        config, splits = load_scene_splits(config, config.directory_options, base, progress)
        config = _record_fingerprint(config, compute_fingerprint(splits.train))
    elif config.directory_options:
        config, splits = _load_directory(config, config.directory_options, progress)
    else:
        config, splits = _load_named(config, progress)
    if isinstance(splits, DatasetSplits) and len(splits.train) < 2:
        raise PointKANError(f"Training needs at least 2 shapes, and has {len(splits.train)}.")
    if is_new_run and isinstance(splits, DatasetSplits):
        config = standardize_sizes(config, splits.train)
    if config.recipe.selects_best_epoch and splits.validation is None:
        raise PointKANError(
            "`early_stopping` and `keep_best` need a validation split, since the test split must "
            "not choose an epoch. Hold one out with `validation=0.1`."
        )
    return config, splits


def _record_fingerprint(config: TrainingConfig, fingerprint: str) -> TrainingConfig:
    if config.fingerprint not in (None, fingerprint):
        remedy = "Restore its files" if config.directory_options else "Set `data_dir` to that copy"
        remedy = "Pass the same arrays" if config.has_arrays else remedy
        raise PointKANError(
            f"The training data differs from what this run started with. {remedy}, "
            "or start another run."
        )
    return config.model_copy(update={"fingerprint": fingerprint})


def _split_arrays(
    config: TrainingConfig, inputs: TrainingInputs, dataset: ArrayDataset, progress: Progress
) -> tuple[TrainingConfig, DatasetSplits]:
    recipe = config.recipe
    channels = get_channel_names(config.settings["normals"], config.settings["extra_channels"])

    def select(split: ArrayDataset) -> ArrayDataset:
        split = split.select_category(recipe.category) if recipe.category else split
        split = arrays.select_inputs(split, channels, recipe.points)
        return get_task(config.task).select_targets(split)

    train = select(dataset)
    config = _record_fingerprint(config, train.compute_fingerprint())
    validation, test = (x if x is None else select(x) for x in (inputs.validation, inputs.test))
    if recipe.validation and validation is not None:
        raise PointKANError("Give `validation` or `validation_data`, not both.")
    if recipe.validation or (validation is None and test is None):
        if not recipe.validation and "validation" in config.overrides:
            raise PointKANError("With `validation=0`, a run needs `test_data` to be scored on.")
        train, validation = train.split_validation(recipe.validation or DEFAULT_VALIDATION)
        if not recipe.validation:
            progress.note(
                f"Holding out {len(validation):,} clouds for validation. To train on all, pass "
                "`validation_data` or `test_data`."
            )
    terms = data.DATASETS[dataset.source].terms if dataset.source in data.DATASETS else TERMS
    description = DataSection(name=config.dataset, terms=[terms])
    note_separable_sizes(config, train, measure_log_sizes(train)[:, 0], progress)
    config = _standardize_channels(config, train)
    return config, DatasetSplits(train, validation, test, description)


def _load_named(config: TrainingConfig, progress: Progress) -> tuple[TrainingConfig, DatasetSplits]:
    def load(split: str) -> ArrayDataset:
        return load_split(
            config.dataset,
            split,
            config.data_dir,
            task=get_task(config.task),
            settings=config.settings,
            points=config.recipe.points,
            requires_all_points="points" in config.overrides,
            category=config.recipe.category,
            progress=progress,
        )

    train = load("train")
    config = _record_fingerprint(config, train.compute_fingerprint())
    description = DataSection(name=config.dataset, terms=[data.DATASETS[config.dataset].terms])
    if config.recipe.validation:
        train, validation = train.split_validation(config.recipe.validation)
        return config, DatasetSplits(train, validation, None, description)
    return config, DatasetSplits(train, None, load("test"), description)


def _load_directory(
    config: TrainingConfig, options: DirectoryOptions, progress: Progress
) -> tuple[TrainingConfig, DatasetSplits]:
    root = Path(config.dataset)
    directory = DirectoryDataset(root, config.recipe.points, options.columns, progress)
    if config.recipe.category:
        raise PointKANError("For one category of a directory, set `dataset` to that subdirectory.")
    part_names = get_task(config.task).collect_part_names(directory)
    channels = config.channels or []
    if config.fingerprint is None:  # a resumed run keeps its channels
        channels = directory.name_channels(channels)
    spec = SamplingSpec(config.recipe.points, tuple(channels), ignores_size(config.settings))
    entries, excluded_count = _split_directory(directory, config, spec)
    if config.settings.get("size"):
        paths = [entry.path for entry in directory.entries]
        class_names = list(map(directory.get_class_name, directory.entries))
        check_units(paths, class_names, directory.get_log_radii(directory.entries))
    up = config.up or options.up
    if up == "auto":
        up = _estimate_up_axis(directory, entries["train"], spec.points, progress)
    if up == "any" and "rotate" not in config.overrides:
        recipe = config.recipe.model_copy(update={"rotate": "axes"})
        config = config.model_copy(update={"recipe": recipe})
    if len(channels) == 3 and (unused := directory.find_unused_channels()):
        progress.note(f"Using positions alone. For more, set `channels={','.join(unused)}`.")

    direction = UpDirection.from_axis("y" if up == "any" else up)
    datasets = {
        split: directory.load(members, spec, directory.class_names, part_names, direction)
        for split, members in entries.items()
    }
    if config.fingerprint is None:
        _check_channels_are_not_labels(datasets["train"], channels)
        log_radii = directory.get_log_radii(entries["train"])
        note_separable_sizes(config, datasets["train"], log_radii, progress)
    config = _standardize_channels(config, datasets["train"])
    config = config.model_copy(update={"up": up, "channels": channels})
    # Digests, because a card is shared and file names may be private.
    digests = " ".join(sorted({directory.digests[entry] for entry in entries["train"]}))
    description = DataSection(name=root.name, terms=[TERMS], trained_on=digests)
    files = {
        split: [entry.path.relative_to(root).as_posix() for entry in members]
        for split, members in entries.items()
    }
    train = datasets["train"]
    splits = DatasetSplits(
        train, datasets.get("val"), datasets.get("test"), description, files, excluded_count
    )
    return _record_fingerprint(config, train.compute_fingerprint()), splits


def _split_directory(
    directory: DirectoryDataset, config: TrainingConfig, spec: SamplingSpec
) -> tuple[dict[str, list[Entry]], int]:
    """Return the files of each split, and how many leaked ones the scored split has lost."""
    groups = directory.find_duplicates(spec)
    keys = groups if config.split_version > 1 else directory.digests
    entries = splitting.split_entries(directory, keys, config.recipe.validation)
    digests = {directory.digests[entry] for entry in entries["train"]}
    digests.update(config.base_digests.split())
    excluded_count = 0
    for split in ("val", "test"):
        if candidates := entries.get(split):
            entries[split] = splitting.remove_leaked(directory, candidates, groups, digests)
            excluded_count = len(candidates) - len(entries[split])
    return entries, excluded_count


def _estimate_up_axis(
    directory: DirectoryDataset, entries: list[Entry], point_count: int, progress: Progress
) -> str:
    subset = entries[:: math.ceil(len(entries) / MAX_UP_AXIS_SAMPLES)]
    dataset = directory.load(subset, SamplingSpec(point_count), directory.class_names)
    up = estimate_dataset_up_axis(load_preset(DEFAULT_CLASSIFIER), dataset)
    progress.note(f"The estimated up axis of these files is {up}. If that is wrong, set `up`.")
    return up


def _check_channels_are_not_labels(dataset: ArrayDataset, channels: list[str]) -> None:
    """Raise `PointKANError` if a channel has exactly one value per class or part."""
    rows = slice(None, None, math.ceil(len(dataset) / MAX_INSPECTED_SHAPES))
    points = dataset.points[rows]
    targets = np.broadcast_to(dataset.targets[rows].reshape(len(points), -1), points.shape[:2])
    for index, name in enumerate(channels):
        if name in MEASURED_CHANNELS:
            continue
        values, codes = np.unique(points[..., index], return_inverse=True)
        pair_count = len(np.unique(codes.ravel() * dataset.target_count + targets.ravel()))
        if 1 < len(values) == pair_count == len(np.unique(targets)):
            raise PointKANError(
                f"The column {name!r} is a copy of the labels, so it cannot be an input: the model "
                "would score well by repeating it. Remove it from the channels."
            )


def _standardize_channels(config: TrainingConfig, dataset: ArrayDataset) -> TrainingConfig:
    """Return `config` with the mean and scale of each extra channel, for a model to be built."""
    channel_count = config.settings["extra_channels"]
    if not channel_count or config.settings["extra_means"] or config.is_built:
        return config
    stride = math.ceil(len(dataset) / MAX_INSPECTED_SHAPES)
    values = dataset.points[::stride, :, -channel_count:].reshape(-1, channel_count).astype(float)
    scales = np.where(values.std(axis=0) > 0, values.std(axis=0), 1)
    statistics = {"extra_means": values.mean(axis=0).tolist(), "extra_scales": scales.tolist()}
    return config.model_copy(update={"settings": config.settings | statistics})
