"""The metric sizes of a run's training shapes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data import ArrayDataset
from ..progress import Progress
from ..tasks import CLASSIFICATION
from ..transforms.size import compute_log_sizes
from ..utils.errors import PointKANError
from ..zoo.settings import ignores_size
from .config import TrainingConfig

CLOUDS_PER_CHUNK = 256
MIN_LOG_DEVIATION = 0.05  # a smaller variation in size is treated as noise
MAX_SIZE_RATIO = 20  # to the median of a class: less than from millimetres to inches
MIN_CLASS_COUNT = 3
MIN_SEPARATION = 2  # of two classes' mean log radii, in deviations within a class


def measure_log_sizes(dataset: ArrayDataset) -> np.ndarray:
    """Return `compute_log_sizes` of each cloud of `dataset`, which may be too large to copy."""
    starts = range(0, len(dataset), CLOUDS_PER_CHUNK)
    chunks = (dataset.points[start : start + CLOUDS_PER_CHUNK, :, :3] for start in starts)
    return np.vstack([compute_log_sizes(np, chunk) for chunk in chunks]).astype(float)


def compute_radius_range(dataset: ArrayDataset) -> tuple[float, float]:
    """Return the smallest and the largest radius of the clouds of `dataset`."""
    radii = np.exp(measure_log_sizes(dataset)[:, 0])
    return float(radii.min()), float(radii.max())


def standardize_sizes(config: TrainingConfig, dataset: ArrayDataset) -> TrainingConfig:
    """Return `config` with the size statistics of `dataset`, for a model to be built with `size`.

    They replace those of a base model, whose files may have had other units.
    """
    if not config.settings["size"] or config.is_built:
        return config
    sizes = measure_log_sizes(dataset)
    statistics = {
        "size_means": sizes.mean(axis=0).tolist(),
        "size_scales": np.maximum(sizes.std(axis=0), MIN_LOG_DEVIATION).tolist(),
    }
    return config.model_copy(update={"settings": config.settings | statistics})


def note_separable_sizes(
    config: TrainingConfig, dataset: ArrayDataset, log_radii: np.ndarray, progress: Progress
) -> None:
    """Report to `progress` if the classifier of `config` ignores size, which separates classes.

    Args:
        config: The configuration of the run.
        dataset: Its training split.
        log_radii: The logarithm of each shape's radius, before any normalization.
        progress: Receives the note.
    """
    is_decided = config.is_built or "size" in config.overrides
    if config.task != CLASSIFICATION.name or not ignores_size(config.settings) or is_decided:
        return
    labels = np.flatnonzero(np.bincount(dataset.labels) >= MIN_CLASS_COUNT)
    if not len(labels):
        return
    groups = [log_radii[dataset.labels == label] for label in labels]
    means = np.array([group.mean() for group in groups])
    variances = np.array([group.var(ddof=1) for group in groups]) + MIN_LOG_DEVIATION**2
    separations = (means[:, None] - means) / np.sqrt((variances[:, None] + variances) / 2)
    if separations.max() > MIN_SEPARATION:
        larger, smaller = np.unravel_index(separations.argmax(), separations.shape)
        names = [dataset.class_names[labels[index]] for index in (larger, smaller)]
        progress.note(
            f"Size would separate classes, and this model ignores it: {names[0]!r} is "
            f"{np.exp(means[larger] - means[smaller]):.1f} times as large as {names[1]!r}. If all "
            "the shapes have one unit, train with `size=true`."
        )


def check_units(paths: Sequence[Path], class_names: Sequence[str], log_radii: np.ndarray) -> None:
    """Raise `PointKANError` if a file is so unlike its class in size that it has another unit.

    Args:
        paths: The files of a run that takes size.
        class_names: The class of each.
        log_radii: The logarithm of the radius of each.
    """
    labels = np.unique(class_names, return_inverse=True)[1]
    medians = np.array([np.median(log_radii[labels == label]) for label in np.unique(labels)])
    deviations = log_radii - medians[labels]
    if len(indices := np.flatnonzero(np.abs(deviations) > np.log(MAX_SIZE_RATIO))):
        index = indices[0]
        others = f", and {len(indices) - 1:,} more files are as far off" if len(indices) > 1 else ""
        raise PointKANError(
            f"{paths[index]} is {np.exp(deviations[index]):.4g} times as large as the median of "
            f"{class_names[index]!r}{others}. With `size=true`, all files must have one unit."
        )
