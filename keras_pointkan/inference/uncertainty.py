"""When a prediction is marked unsure. The reasons are documented values of the `reason` key."""

import numpy as np

from ..transforms.geometry import compute_radii
from ..zoo.model_card import ModelCard
from ..zoo.registry import DEFAULT_SCENE_MODEL
from .features import compute_centroid_distances

REASON_TOO_FEW_POINTS = "too few points to tell"
REASON_SPARSE = "sparser than the model's training data"
REASON_UNKNOWN_CLASS = "like none of the classes that the model knows"
REASON_CATEGORY_MISMATCH = "not like that category"
REASON_LOW_CONFIDENCE = "no class stands out"
REASON_DENSE = "denser than the model's training data"
REASON_SIZE = "far outside the sizes of the model's training data; check the units"
REASON_SURVEY_TILE = f"a survey tile, not one object: segment it with {DEFAULT_SCENE_MODEL}"

MIN_DISTINCT_POINTS = 64
VERY_SPARSE_FRACTION = 0.25  # of the model's point count
MAX_TAIL_PROBABILITY = 0.1  # outside the two most probable classes
MAX_DENSITY_RATIO = 3  # of a scene, to the nearest density in training
MAX_SIZE_RATIO = 2  # to the nearest radius in training; a foot is 3.3 times less than a metre
EPSILON = 1e-30


def compute_entropy(probabilities: np.ndarray) -> np.ndarray:
    """Return the Shannon entropy in nats over the last axis of `probabilities`."""
    return -(probabilities * np.log(probabilities + EPSILON)).sum(axis=-1)


def check_point_count(card: ModelCard, distinct_count: int) -> str | None:
    """Return the reason why the model of `card` is unsure of `distinct_count` points, if any."""
    if distinct_count < MIN_DISTINCT_POINTS:
        return REASON_TOO_FEW_POINTS
    return REASON_SPARSE if distinct_count < (card.min_points or 0) else None


def check_size(card: ModelCard, xyz: np.ndarray) -> str | None:
    """Return the reason why the model of `card` is unsure of the size of a cloud `xyz`, if any."""
    if not card.radius_range:
        return None
    smallest, largest = card.radius_range
    radius = compute_radii(xyz[None]).item()
    return None if smallest / MAX_SIZE_RATIO <= radius <= largest * MAX_SIZE_RATIO else REASON_SIZE


def check_density(card: ModelCard, density: float, point_count: int) -> str | None:
    """Return the reason why the scene model of `card` is unsure of a scene, if any.

    Args:
        card: The model's card.
        density: The scene's points per square metre.
        point_count: Its number of labelled points.
    """
    assert card.scene
    lowest, highest = card.scene["density_range"]
    if point_count < MIN_DISTINCT_POINTS:
        return REASON_TOO_FEW_POINTS
    if density < lowest / MAX_DENSITY_RATIO:
        return REASON_SPARSE
    return REASON_DENSE if density > highest * MAX_DENSITY_RATIO else None


def check_features(card: ModelCard, features: np.ndarray | None) -> str | None:
    """Return the reason to be unsure of one cloud's `features` `(size,)`, if any."""
    if not card.embedding or features is None:
        return None
    (distance,) = compute_centroid_distances(card.embedding, features[None])
    return REASON_UNKNOWN_CLASS if distance > card.embedding["max_distance"] else None


def check_probabilities(
    card: ModelCard, probabilities: np.ndarray, distinct_count: int, label: int | None = None
) -> str | None:
    """Return the reason to be unsure of a classifier's output, if any.

    Args:
        card: The classifier's card.
        probabilities: Its output for one cloud, `(classes,)`.
        distinct_count: The number of distinct points in that cloud.
        label: The class that the user gave, if any.
    """
    threshold = (1 + 1 / len(probabilities)) / 2  # midway between chance and 1
    if label is not None and probabilities[label] < threshold:
        return REASON_CATEGORY_MISMATCH
    # Only outlier exposure makes a model spread its probability for an unknown shape.
    if card.has_outlier_exposure and np.sort(probabilities)[:-2].sum() > MAX_TAIL_PROBABILITY:
        return REASON_UNKNOWN_CLASS
    # The calibration on dense clouds makes a model overconfident on very sparse ones.
    if distinct_count < VERY_SPARSE_FRACTION * card.point_count:
        threshold = (1 + threshold) / 2
    return REASON_LOW_CONFIDENCE if probabilities.max() < threshold else None
