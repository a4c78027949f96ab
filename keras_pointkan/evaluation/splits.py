"""Loading a split of a named dataset in the form that a model takes. Training uses this too."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import data
from ..data import ArrayDataset
from ..progress import Progress
from ..tasks import Task
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike
from ..zoo.model_card import ModelCard

MAX_LISTED_CLASSES = 3


def load_split(
    name: str,
    split: str,
    data_dir: PathLike | None,
    *,
    task: Task,
    settings: Mapping[str, Any],
    points: int,
    requires_all_points: bool,
    category: str | None,
    progress: Progress,
) -> ArrayDataset:
    """Load a split with the channels and targets of a model.

    Args:
        name, split, data_dir, points, category, progress: As for `data.load`.
        task: The model's task.
        settings: The model's architecture settings.
        requires_all_points: Refuse data with fewer than `points` points per shape.

    Raises:
        PointKANError: If the data is unavailable or invalid, or has too few points.
    """
    dataset = data.load(
        name,
        split,
        data_dir,
        points=points,
        normals=settings["normals"],
        extra_channels=settings["extra_channels"],
        category=category,
        progress=progress,
    )
    if requires_all_points and (stored := dataset.points.shape[1]) < points:
        raise PointKANError(f"Received `points={points}`, but the data has {stored:,} per shape.")
    return task.select_targets(dataset)


def check_dataset_task(card: ModelCard, name: str) -> None:
    """Raise `PointKANError` unless the dataset `name` is for the task of `card`."""
    if card.task != (task := data.DATASETS[name].task):
        raise PointKANError(f"The model is for {card.task}, but {name} is for {task}.")


def has_same_classes(card: ModelCard, dataset: ArrayDataset) -> bool:
    """Return whether the outputs of the model of `card` are the classes of `dataset`."""
    if card.num_classes != dataset.target_count:
        return False
    if card.part_counts not in (None, dataset.part_counts):
        return False
    if card.class_names is None:
        return True
    return list(map(str.lower, card.class_names)) == list(map(str.lower, dataset.class_names))


def check_classes(card: ModelCard, dataset: ArrayDataset, name: str) -> None:
    """Raise `PointKANError` unless `card` has the classes of `dataset`, which is called `name`."""
    if not has_same_classes(card, dataset):
        listed = f" ({_abbreviate(card.class_names)})" if card.class_names else ""
        raise PointKANError(
            f"The model has {card.num_classes} classes{listed}, which are not the "
            f"{dataset.target_count} of {name} ({_abbreviate(dataset.class_names)}). "
            "Evaluate it on the dataset it was trained on, or fine-tune it on this one."
        )


def _abbreviate(names: Sequence[str]) -> str:
    listed = ", ".join(names[:MAX_LISTED_CLASSES])
    return f"{listed}, ..." if len(names) > MAX_LISTED_CLASSES else listed
