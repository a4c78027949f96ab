"""The model card: the metadata that is stored inside every model file and export."""

import json
from collections.abc import Sequence
from typing import Any

import pydantic

from ..data import modelnet, shapenet
from ..data.labels import find_name
from ..scenes.section import SceneSection
from ..tasks import TASKS, Task, TaskName
from ..utils.errors import PointKANError, parse_settings
from .card_sections import (
    DataSection,
    EmbeddingSection,
    PaperSection,
    ScoresSection,
    TrainingSection,
)
from .recipes import MIN_DROPOUT_POINTS, RECIPE_KEYS, Recipe
from .registry import CATEGORIES_DIRECTORY, CATEGORY_CLASSIFIER, DEFAULT_CLASSIFIER
from .settings import ignores_size

FORMAT_VERSION = 1
DEFAULT_POINT_COUNT = 1024
OPTIONAL_FIELDS = ("radius_range", "scene", "embedding")  # stored only where they apply
MIN_POINTS_FRACTION = 0.6  # of the point count of the sparsest training clouds

# The presets that can estimate the up axis, with their classes, in order of preference.
_AUXILIARY_PRESETS = {
    CATEGORY_CLASSIFIER: shapenet.CLASS_NAMES,
    DEFAULT_CLASSIFIER: modelnet.CLASS_NAMES,
}


class ModelCard(pydantic.BaseModel):
    """What a model computes, what input it expects, and how it was trained.

    Training fills in the fields after `settings`; until then they are `None`.

    Attributes:
        format_version: The version of the model file format.
        architecture: The name of the architecture.
        task: `classification`, `segmentation` for parts, or `semantic` for scenes.
        num_classes: The number of classes, or of parts in all categories.
        parameters: The number of trainable weights.
        part_counts: The number of parts of each category, if the model takes a category input.
        channels: The names of the input channels, in order.
        settings: The settings of the architecture.
        class_names: The classes, or for a segmenter, its categories.
        part_names: The parts of each category.
        points: The number of points per cloud in training.
        min_points: The fewest distinct points in a cloud for which the model is reliable.
        radius_range: For a model that uses size: the smallest and largest radius of a training
            cloud, in the units of its files.
        poses: A description of the orientations in training.
        up: The up axis of the training files, or `any`. `None` means y.
        auxiliary_classifier: The classifier that estimates the up axis and the category for this
            model: the name of a preset, or `categories` for the one stored with the model.
        scene: For a scene model: its voxel size, class codes and training densities.
        embedding: For a classifier of a user's data: what it needs to reject other shapes.
        data: The training data.
        recipe: The training hyperparameters.
        training: The command, duration and hardware of the run.
        scores: The scores of the final weights.
        paper: For a preset that reproduces a paper, that paper's scores.
    """

    format_version: int = FORMAT_VERSION
    architecture: str
    task: TaskName
    num_classes: int
    parameters: int
    part_counts: list[int] | None = None
    channels: list[str]
    settings: dict[str, Any]
    class_names: list[str] | None = None
    part_names: list[list[str]] | None = None
    points: int | None = None
    min_points: int | None = None
    radius_range: tuple[float, float] | None = None
    poses: str | None = None
    up: str | None = None
    auxiliary_classifier: str | None = None
    scene: SceneSection | None = None
    embedding: EmbeddingSection | None = None
    data: DataSection | None = None
    recipe: dict[str, Any] | None = None
    training: TrainingSection | None = None
    scores: ScoresSection | None = None
    paper: PaperSection | None = None

    @pydantic.model_serializer(mode="wrap")
    def _omit_inapplicable(self, serialize: pydantic.SerializerFunctionWrapHandler) -> Any:
        items = serialize(self).items()
        return {k: v for k, v in items if k not in OPTIONAL_FIELDS or v is not None}

    @property
    def point_count(self) -> int:
        """The number of points to sample from a file."""
        return self.points or DEFAULT_POINT_COUNT

    @property
    def has_normals(self) -> bool:
        """Whether channels 3 to 5 are normals, which rotate with the points."""
        return bool(self.settings.get("normals"))

    @property
    def ignores_size(self) -> bool:
        """Whether the model's output is invariant to a cloud's scale, and so to its units."""
        return ignores_size(self.settings)

    @property
    def has_outlier_exposure(self) -> bool:
        """Whether the model was trained to give uniform outputs for shapes that are not upright."""
        recipe = self.get_recipe()
        return bool(recipe and recipe.outlier_exposure_rate)

    @property
    def dataset_name(self) -> str | None:
        """The name of the training dataset."""
        return self.data.get("name") if self.data else None

    @property
    def trained_digests(self) -> set[str]:
        """The content digests of the files that the model was trained on."""
        return set(self.data.get("trained_on", "").split()) if self.data else set()

    def to_json(self) -> str:
        """Return the card as ASCII JSON, which can hold a name that is not valid UTF-8."""
        return json.dumps(self.model_dump(mode="json"))

    def get_task(self) -> Task:
        """Return the task object that `task` names."""
        return TASKS[self.task]

    def get_recipe(self) -> Recipe | None:
        """Return `recipe` validated, or `None` if the model is untrained.

        Absent keys take their defaults, and keys that a later release added are ignored.
        """
        if not self.recipe:
            return None
        return parse_settings(Recipe, {k: v for k, v in self.recipe.items() if k in RECIPE_KEYS})

    def find_category(self, name: str | None) -> int | None:
        """Look up a category, ignoring letter case.

        Args:
            name: The name of the category.

        Returns:
            The value of the model's `category` input for `name`, or `None` if the model has no
            such category or no such input.
        """
        return find_name(self.class_names or (), name) if self.part_counts else None

    def require_task(self, task: Task, subject: str) -> None:
        """Raise `PointKANError` unless the model is for `task`, which `subject` needs."""
        if self.task != task.name:
            raise PointKANError(
                f"{subject} needs a model for {task.name}, but this model is for {self.task}. "
                f"To run it on files, use {self.get_task().entry_point}."
            )


def find_auxiliary_preset(class_names: Sequence[str] | None) -> str | None:
    """Return the preset that can estimate the up axis for all of `class_names`, if any."""
    for preset, known in _AUXILIARY_PRESETS.items():
        if class_names and all(find_name(known, name) is not None for name in class_names):
            return preset
    return None


def compute_min_points(recipe: Recipe, distinct_count: int) -> int:
    """Return `min_points` for a model trained by `recipe` on clouds of `distinct_count` points."""
    counts = [distinct_count]
    if recipe.train_points and recipe.all_points_fraction < 1:
        counts.append(recipe.train_points)
    if recipe.corruption_rate:
        counts.append(MIN_DROPOUT_POINTS)
    return round(MIN_POINTS_FRACTION * min(counts))


def parse_card(stored: str | bytes | dict[str, Any], source: object) -> ModelCard:
    """Validate a stored card, and fill in the fields that its release did not write.

    Args:
        stored: The card as JSON or as a dictionary.
        source: The file that holds it, for error messages.

    Raises:
        PointKANError: If the card is invalid, or of a later format version.
    """
    try:
        fields = stored if isinstance(stored, dict) else json.loads(stored)
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            card = ModelCard(**fields)
            if "auxiliary_classifier" not in fields:
                card.auxiliary_classifier = _infer_auxiliary_classifier(card)
            # The sparsity of a directory's files was not recorded.
            if "min_points" not in fields and not card.up and (recipe := card.get_recipe()):
                card.min_points = compute_min_points(recipe, card.point_count)
            return card
    except (KeyError, TypeError, ValueError):
        raise PointKANError(
            f"{source} is not a keras-pointkan model: it has no valid card."
        ) from None
    raise PointKANError(
        f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade keras-pointkan."
    )


def _infer_auxiliary_classifier(card: ModelCard) -> str | None:
    """Migrate a card without the field. In those, only a run on a directory has `up`."""
    if card.up:
        return CATEGORIES_DIRECTORY if card.part_counts else None
    return None if card.has_outlier_exposure else find_auxiliary_preset(card.class_names)
