"""Metrics of a predictor on a loaded dataset."""

from collections.abc import Iterator

import numpy as np

from ..data import ArrayDataset
from ..inference import Outputs, Predictor
from ..inference.features import normalize_features
from ..progress import SILENT, Progress
from ..tasks import Scores
from ..utils.errors import PointKANError


def _iter_outputs(predictor: Predictor, dataset: ArrayDataset) -> Iterator[Outputs]:
    batch_size = predictor.get_bulk_batch_size(*dataset.points.shape[:2])
    return predictor.iter_outputs(dataset.points, dataset.labels, batch_size)


def score_dataset(
    predictor: Predictor, dataset: ArrayDataset, progress: Progress = SILENT, title: str = "Scoring"
) -> Scores:
    """Return the task's metrics of `predictor` on every shape of `dataset`, as the job `title`."""
    task = predictor.card.get_task()
    decoded = []
    start = 0
    progress.start(title, len(dataset), "clouds")
    for probabilities, _ in _iter_outputs(predictor, dataset):
        decoded.append(
            task.decode(probabilities, dataset, slice(start, start + len(probabilities)))
        )
        start += len(probabilities)
        progress.advance(len(probabilities))
    progress.stop()
    return task.compute_scores(dataset, np.concatenate(decoded))


def score_retrieval(predictor: Predictor, dataset: ArrayDataset) -> dict[str, float]:
    """Return `compute_retrieval_metrics` for the embeddings that `predictor` gives `dataset`."""
    vectors = [normalize_features(batch.features) for batch in _iter_outputs(predictor, dataset)]
    return compute_retrieval_metrics(dataset.labels, np.concatenate(vectors))


def compute_retrieval_metrics(labels: np.ndarray, vectors: np.ndarray) -> dict[str, float]:
    """Rank all other shapes by similarity to each shape. A hit is a shape of the same class.

    Args:
        labels: `(shapes,)` class indices.
        vectors: `(shapes, size)` embeddings of unit length.

    Returns:
        `precision_at_1`, `precision_at_10` and `mean_average_precision`.

    Raises:
        PointKANError: If no class has two shapes.
    """
    rows = []
    for query in np.flatnonzero(np.bincount(labels)[labels] > 1):
        order = np.argsort(-(vectors @ vectors[query]), kind="stable")
        hits = labels[order[order != query]] == labels[query]
        precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        rows.append((precisions[0], precisions[:10][-1], precisions[hits].mean()))
    if not rows:
        raise PointKANError("Retrieval needs a class with at least two shapes.")
    names = ("precision_at_1", "precision_at_10", "mean_average_precision")
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True))
