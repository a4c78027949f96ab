"""The class centroids with which a user's classifier rejects shapes of other classes."""

import math

import numpy as np

from ..inference import Predictor
from ..inference.features import fit_centroids, normalize_features
from ..progress import Progress
from ..tasks import CLASSIFICATION
from ..zoo.card_sections import EmbeddingSection
from .config import TrainingConfig
from .datasets import DatasetSplits, Splits

MIN_SHAPES_PER_CLASS = 3  # to measure the variation within a class
MAX_SHAPES_PER_CLASS = 200
MAX_CENTROID_VALUES = 1 << 21  # a third of the largest config that `zoo.load` accepts


def fit_embedding(
    predictor: Predictor, config: TrainingConfig, splits: Splits, progress: Progress
) -> EmbeddingSection | None:
    """Return the card's `embedding`, if the run of `config` is a classifier of a user's data.

    Args:
        predictor: The trained model.
        config: The configuration of the run.
        splits: Its data, of which only the training split is used.
        progress: Receives progress and notes.
    """
    if config.task != CLASSIFICATION.name or not isinstance(splits, DatasetSplits):
        return None
    dataset = splits.train
    groups = [np.flatnonzero(dataset.labels == label) for label in np.unique(dataset.labels)]
    if len(groups) < 2 or not (config.directory_options or config.has_arrays):
        return None
    if np.median(list(map(len, groups))) < MIN_SHAPES_PER_CLASS:
        progress.note(
            f"This model will not reject unknown shapes: that needs {MIN_SHAPES_PER_CLASS} "
            "training shapes in most classes."
        )
        return None
    rows = np.hstack([group[:: math.ceil(len(group) / MAX_SHAPES_PER_CLASS)] for group in groups])
    # That of the final scoring, so that both use one compiled program.
    batch_size = predictor.get_bulk_batch_size(*splits.get_scored_split()[1].points.shape[:2])
    features = []
    progress.start("Embedding the training shapes", len(rows), "clouds")
    for start in range(0, len(rows), batch_size):
        points = dataset.points[rows[start : start + batch_size]]
        outputs = next(predictor.iter_outputs(points, None, batch_size))
        features.append(normalize_features(outputs.features))
        progress.advance(len(points))
    progress.stop()
    vectors = np.vstack(features)
    if len(groups) * vectors.shape[1] > MAX_CENTROID_VALUES:
        progress.note(
            f"This model will not reject unknown shapes: {len(groups):,} classes of "
            f"{vectors.shape[1]:,} features exceed the card's {MAX_CENTROID_VALUES:,} values."
        )
        return None
    return fit_centroids(vectors, dataset.labels[rows])
