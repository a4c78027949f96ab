"""One part per point, among the parts of the shape's category."""

from types import MappingProxyType

import numpy as np

from ..data import ArrayDataset, DirectoryDataset
from ..data.labels import get_part_categories, get_part_slice
from ..utils.errors import PointKANError
from .base import SCENE_KEYS, Task
from .scores import Scores, average_by_class, compute_confusion


class PartSegmentation(Task):
    """Scored by mean IoU.

    A shape's IoU is the mean over its category's parts. A part that is in neither the labels nor
    the prediction scores 1.
    """

    name = "segmentation"
    entry_point = "segment"
    is_per_point = True
    directory_fine_tuning = MappingProxyType({"epochs": 10, "learning_rate": 4e-3})
    unsupported_recipe_keys = ("unsure", "confidence", *SCENE_KEYS)

    def select_targets(self, dataset: ArrayDataset) -> ArrayDataset:
        if dataset.parts is None:
            raise PointKANError("Segmentation needs part labels, and the dataset has no parts.")
        return dataset

    def collect_part_names(self, directory: DirectoryDataset) -> list[list[str]]:
        return directory.collect_part_names()

    def decode(self, probabilities: np.ndarray, dataset: ArrayDataset, rows: slice) -> np.ndarray:
        # The points after the labelled ones are outliers that a corruption has appended.
        labelled = probabilities[:, : dataset.targets.shape[1]]
        is_allowed = get_part_categories(dataset.part_counts) == dataset.labels[rows, None, None]
        return np.where(is_allowed, labelled, -1).argmax(axis=-1).astype(np.int16)

    def compute_scores(self, dataset: ArrayDataset, decoded: np.ndarray) -> Scores:
        part_count = dataset.target_count
        ious = np.empty(len(dataset))
        confusion = np.zeros((part_count, part_count), int)
        for index, category in enumerate(dataset.labels):
            counts = compute_confusion(dataset.targets[index], decoded[index], part_count)
            intersection = counts.diagonal()
            union = counts.sum(axis=0) + counts.sum(axis=1) - intersection
            part_ious = np.where(union, intersection / np.maximum(union, 1), 1)
            ious[index] = part_ious[get_part_slice(dataset.part_counts, category)].mean()
            confusion += counts
        class_mean, rows = average_by_class(ious, dataset.labels, dataset.class_names, "miou")
        pairs = zip(dataset.class_names, dataset.part_names, strict=True)
        names = tuple(f"{category} {part}" for category, parts in pairs for part in parts)
        metrics = {"instance_miou": float(ious.mean()), "class_miou": class_mean}
        return Scores(len(dataset), metrics, rows, names, confusion)
