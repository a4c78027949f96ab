"""One class per point of a scene."""

from types import MappingProxyType
from typing import NoReturn

import numpy as np

from ..data import ArrayDataset, DirectoryDataset
from ..utils.errors import PointKANError
from .base import Task
from .scores import Scores


class SemanticSegmentation(Task):
    """Scored by the IoU of each class, from one confusion matrix of all points."""

    name = "semantic"
    entry_point = "segment"
    is_per_point = True
    is_scene = True
    directory_fine_tuning = MappingProxyType({"epochs": 10, "learning_rate": 2e-3})
    unsupported_recipe_keys = (
        *("unsure", "confidence", "damage", "category", "teacher", "up", "channels"),
        *("train_points", "all_points_share", "rotate", "mirror", "mirror_axis", "scan", "tilt"),
    )

    def _reject_shapes(self) -> NoReturn:
        raise PointKANError(
            "A scene model needs tiles whose points have classes, not a dataset of shapes."
        )

    def select_targets(self, dataset: ArrayDataset) -> ArrayDataset:
        self._reject_shapes()

    def collect_part_names(self, directory: DirectoryDataset) -> list[list[str]]:
        self._reject_shapes()

    def decode(self, probabilities: np.ndarray, dataset: ArrayDataset, rows: slice) -> np.ndarray:
        self._reject_shapes()

    def compute_scores(self, dataset: ArrayDataset, decoded: np.ndarray) -> Scores:
        self._reject_shapes()

    def score_confusion(self, confusion: np.ndarray, class_names: tuple[str, ...]) -> Scores:
        """Score the point counts `(true class, predicted class)`, of which some are nonzero.

        A class that has no true point has no IoU, and is left out of the mean.
        """
        correct = confusion.diagonal()
        counts = confusion.sum(axis=1)
        ious = correct / np.maximum(counts + confusion.sum(axis=0) - correct, 1)
        rows = [
            {"name": name, "samples": int(count), "iou": float(iou)}
            for name, count, iou in zip(class_names, counts, ious, strict=True)
            if count
        ]
        metrics = {
            "miou": float(ious[counts > 0].mean()),
            "overall_accuracy": float(correct.sum() / counts.sum()),
        }
        absent = [name for name, count in zip(class_names, counts, strict=True) if not count]
        total = int(counts.sum())
        return Scores(total, metrics, rows, class_names, confusion, absent_classes=absent)
