"""The interface of a task."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from ..data import ArrayDataset, DirectoryDataset
from .scores import Scores

TaskName = Literal["classification", "segmentation", "semantic"]
SCENE_KEYS = ("voxel_size", "classes", "ignore", "min_density", "synthesis", "units")


class Task(abc.ABC):
    """Everything that differs between classifying shapes, and labelling their parts or scenes.

    Attributes:
        name: The value that cards and runs store.
        entry_point: The function, and the command, that applies such a model to files.
        is_per_point: Whether outputs have a point axis. Other models also output features.
        is_scene: Whether the input is a scene of any extent, in metres, and not a shape.
        directory_fine_tuning: Recipe defaults for fine-tuning on a user's directory.
        unsupported_recipe_keys: Recipe keys and directory options that a user cannot set.
    """

    name: ClassVar[TaskName]
    entry_point: ClassVar[str]
    is_per_point: ClassVar[bool]
    is_scene: ClassVar[bool] = False
    directory_fine_tuning: ClassVar[Mapping[str, Any]]
    unsupported_recipe_keys: ClassVar[tuple[str, ...]] = SCENE_KEYS

    @abc.abstractmethod
    def select_targets(self, dataset: ArrayDataset) -> ArrayDataset:
        """Return `dataset` with this task's labels as its `targets`.

        Raises:
            PointKANError: If `dataset` lacks those labels.
        """

    @abc.abstractmethod
    def collect_part_names(self, directory: DirectoryDataset) -> list[list[str]]:
        """Return the part names by category to train with on `directory`; none for classes.

        Raises:
            PointKANError: If `directory` has too few classes or parts to train on.
        """

    @abc.abstractmethod
    def decode(self, probabilities: np.ndarray, dataset: ArrayDataset, rows: slice) -> np.ndarray:
        """Reduce the model's outputs for the shapes `rows` of `dataset` to what is scored."""

    @abc.abstractmethod
    def compute_scores(self, dataset: ArrayDataset, decoded: np.ndarray) -> Scores:
        """Score the concatenated results of `decode` against the labels of `dataset`."""
