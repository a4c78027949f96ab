"""One class per shape."""

from types import MappingProxyType

import numpy as np

from ..data import ArrayDataset, DirectoryDataset
from ..utils.errors import PointKANError
from .base import Task
from .scores import Scores, average_by_class, compute_confusion

CALIBRATION_BINS = 15


class Classification(Task):
    """Scored by overall accuracy, mean class recall and expected calibration error."""

    name = "classification"
    entry_point = "predict"
    is_per_point = False
    directory_fine_tuning = MappingProxyType(
        {"epochs": 10, "learning_rate": 1e-3, "norm_momentum": "frozen"}
    )

    def select_targets(self, dataset: ArrayDataset) -> ArrayDataset:
        return dataset.drop_parts()  # the classes of a dataset of parts are its categories

    def collect_part_names(self, directory: DirectoryDataset) -> list[list[str]]:
        if len(directory.class_names) < 2:
            raise PointKANError(
                f"{directory.root} needs a subdirectory for each of at least two classes. If its "
                "files label their points, fine-tune a segmenter such as edge_kan_parts instead."
            )
        return []

    def decode(self, probabilities: np.ndarray, dataset: ArrayDataset, rows: slice) -> np.ndarray:
        return probabilities

    def compute_scores(self, dataset: ArrayDataset, decoded: np.ndarray) -> Scores:
        labels = dataset.labels
        names = dataset.class_names
        predicted = decoded.argmax(axis=1)
        is_correct = labels == predicted
        class_mean, rows = average_by_class(is_correct, labels, names, "accuracy")
        metrics = {
            "overall_accuracy": float(is_correct.mean()),
            "mean_class_accuracy": class_mean,
            "calibration_error": _compute_calibration_error(decoded.max(axis=1), is_correct),
        }
        confusion = compute_confusion(labels, predicted, len(names))
        return Scores(len(labels), metrics, rows, names, confusion)


def _compute_calibration_error(confidence: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the mean absolute difference of confidence and accuracy, in bins of confidence."""
    bins = np.clip(confidence * CALIBRATION_BINS, 0, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins))
