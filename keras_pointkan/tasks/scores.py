"""The result of an evaluation, and the aggregations that the tasks' metrics share."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Scores:
    """A model's scores on one split, as fractions of 1.

    Attributes:
        samples: The number of shapes scored, or for a scene model, of points.
        metrics: The main metric first, then its mean over classes, then any others.
        by_class: A row for each class that has shapes in the split.
        class_names: The labels of `confusion`: classes, or for a segmenter, parts.
        confusion: Counts of shape `(true class, predicted class)`. A segmenter's counts points.
        split: `test` or `validation`.
        robustness: If requested, the metrics under each corruption.
        same_data_as_card: Whether the data has the fingerprint of the card's score. `None` if the
            card has no score on this dataset's test split at this point count.
        excluded_files: For a directory: the number of files that were not scored because the model
            was trained on them, or on a copy.
        absent_classes: For a scene model: the classes that have no point in the split.
    """

    samples: int
    metrics: dict[str, float]
    by_class: list[dict[str, Any]]
    class_names: tuple[str, ...]
    confusion: np.ndarray
    split: str = "test"
    robustness: list[dict[str, Any]] | None = None
    same_data_as_card: bool | None = None
    excluded_files: int | None = None
    absent_classes: list[str] | None = None

    def summarize(self) -> dict[str, Any]:
        """Return the sample count, metrics and split, as a model card stores them."""
        return {"samples": self.samples, **self.metrics, "split": self.split}

    def as_json(self) -> dict[str, Any]:
        """Return the JSON object that `pointkan evaluate --json` prints."""
        optional = {
            "excluded_files": self.excluded_files,
            "absent_classes": self.absent_classes,
            "same_data_as_card": self.same_data_as_card,
            "robustness": self.robustness,
        }
        present = {key: value for key, value in optional.items() if value is not None}
        return {**self.summarize(), "by_class": self.by_class, **present}


def compute_confusion(targets: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Count the pairs of two `(n,)` arrays of class indices, as `(target, predicted)`."""
    pairs = targets.astype(int) * class_count + predicted
    return np.bincount(pairs, minlength=class_count**2).reshape(class_count, class_count)


def average_by_class(
    values: np.ndarray, labels: np.ndarray, class_names: tuple[str, ...], key: str
) -> tuple[float, list[dict[str, Any]]]:
    """Average a value per shape within each class that occurs.

    Args:
        values: `(shapes,)` values.
        labels: `(shapes,)` indices into `class_names`.
        class_names: The names of the classes.
        key: The key of the mean in each row.

    Returns:
        The mean of the class means, and a row per class with `name`, `samples` and `key`.
    """
    rows: list[dict[str, Any]] = [
        {"name": name, "samples": int(mask.sum()), key: float(values[mask].mean())}
        for label, name in enumerate(class_names)
        if (mask := labels == label).any()
    ]
    return float(np.mean([row[key] for row in rows])), rows
