"""The up direction for a model: given, assumed, or estimated per cloud or per dataset."""

from typing import Protocol

import numpy as np

from ..data import ArrayDataset
from ..progress import Progress
from ..transforms import geometry
from ..transforms.geometry import UP_AXES, rotate_points
from ..transforms.up import AXES, Y_UP, Up, UpDirection, parse_up
from ..zoo.model_card import ModelCard
from ..zoo.recipes import HEADINGS
from .predictor import Predictor
from .uncertainty import compute_entropy
from .up_search import search_up_directions

# In nats, for each of `AXES`. An unknown class may resemble a known one that is upside down.
DATASET_UP_AXIS_PENALTIES = np.array([0.0, 0.02, 1.5, 1.5, 1.5, 1.5])
MAX_UP_AXIS_SAMPLES = 64
# Variation within a class gives ratios of up to about 1.5 between the axes' dispersions.
MAX_DISPERSION_RATIO = 1.7
CLOUDS_PER_CHUNK = 256


class OrientedModel(Protocol):
    """What the estimator needs of a model. `Predictor` implements it."""

    @property
    def card(self) -> ModelCard:
        """The model card."""

    @property
    def up_axis_classifier(self) -> Predictor | None:
        """The classifier that can estimate the up axis for the model, if any."""


class UpEstimator:
    """Determines the up direction of clouds for one model.

    Args:
        model: The model.
        up: `auto`, or the axis or vector that the user gave.
        progress: Receives a note if the axis is assumed.

    Attributes:
        classifier: The model that searches for the direction, which is `model` or its auxiliary
            classifier. `None` if the direction is fixed.
        direction: The direction of every cloud, if `classifier` is `None`.
        source: `given`, `found`, `assumed` from the training data, or `unused` by a model that
            was trained for every axis.

    Raises:
        PointKANError: If `up` is invalid.
    """

    def __init__(self, model: OrientedModel, up: Up, progress: Progress) -> None:
        self.classifier: Predictor | None = None
        given = parse_up(up)
        self.direction = given or Y_UP
        self.source = "given"
        if given:
            return
        card = model.card
        self.classifier = model.up_axis_classifier
        if self.classifier:
            self.source = "found"
        elif card.up == "any":
            self.source = "unused"
        else:
            self.direction = UpDirection.from_axis(card.up or "y")
            self.source = "assumed"
            progress.note(
                f"This model cannot estimate the up axis, so it assumes {self.direction.axis}, as "
                "in its training data. If another axis is up in your files, set `up`."
            )

    def canonicalize(
        self, dataset: ArrayDataset, normals: bool, progress: Progress
    ) -> ArrayDataset:
        """Rotate each cloud of `dataset`, and its `normals` if any, by its estimated direction."""
        if not (classifier := self.classifier):
            return dataset
        card = classifier.card
        clouds = dataset.points[:, : card.point_count, : len(card.channels)]
        batch_size = classifier.get_bulk_batch_size(*clouds.shape[:2])
        directions = []
        progress.start("Estimating the up directions", len(dataset), "clouds")
        for start in range(0, len(dataset), CLOUDS_PER_CHUNK):
            chunk = clouds[start : start + CLOUDS_PER_CHUNK]
            directions += search_up_directions(classifier, chunk, batch_size=batch_size)[0]
            progress.advance(len(chunk))
        progress.stop()
        matrices = np.stack([direction.matrix for direction in directions])
        return geometry.apply_matrices(dataset, matrices, normals)


def note_heading(card: ModelCard, progress: Progress) -> None:
    """Report to `progress` if the model of `card` was trained on a restricted set of headings."""
    recipe = card.get_recipe()
    if recipe and recipe.rotate in HEADINGS:
        heading = HEADINGS[recipe.rotate]
        progress.note(f"This model is reliable only for shapes that, once upright, are {heading}.")


def estimate_dataset_up_axis(classifier: Predictor, dataset: ArrayDataset) -> str:
    """Estimate the one up axis of a dataset whose classes `classifier` may not know.

    Shapes of one class with different headings are similar only about their up axis. If that
    singles out one line, `classifier` chooses between its two directions, and otherwise among all.

    Args:
        classifier: A model trained with outlier exposure.
        dataset: Up to `MAX_UP_AXIS_SAMPLES` labelled clouds, in their files' axes.
    """
    rotated = np.vstack([rotate_points(dataset.points, UP_AXES[axis], False) for axis in AXES])
    entropies = compute_entropy(classifier.predict(rotated).probabilities).reshape(len(AXES), -1)
    costs = entropies.mean(axis=1) + DATASET_UP_AXIS_PENALTIES
    dispersions = np.array([_compute_dispersion(dataset, axis) for axis in AXES])
    is_candidate = dispersions <= MAX_DISPERSION_RATIO * dispersions.min()
    if is_candidate.sum() == 2:
        costs[~is_candidate] = np.inf
    return AXES[costs.argmin()]


def _compute_dispersion(dataset: ArrayDataset, up: str) -> float:
    """Return the mean within-class deviation of the sorted heights and radial distances."""
    x, y, z = np.moveaxis(rotate_points(dataset.points, UP_AXES[up], False), -1, 0)
    radii = geometry.compute_radii(dataset.points).reshape(-1, 1)
    profiles = np.hstack([np.sort(y), np.sort(np.hypot(x, z))]) / radii
    groups = [profiles[dataset.labels == label] for label in np.unique(dataset.labels)]
    return float(np.mean([np.abs(group - group.mean(axis=0)).mean() for group in groups]))
