"""A classifier's features, and their distance to those of its training classes."""

import base64

import numpy as np

from ..utils.errors import PointKANError
from ..zoo.card_sections import EmbeddingSection

CENTROID_DTYPE = "<f2"
TRAINING_QUANTILE = 0.9
# A network fits its training shapes more closely than new ones of their class. The margin for that
# is this fraction of the distance between classes.
MARGIN_FRACTION = 0.15


def normalize_features(features: np.ndarray | None) -> np.ndarray:
    """Scale `features` to unit length along the last axis.

    Raises:
        PointKANError: If `features` is `None`, as from an export without that output.
    """
    if features is None:
        raise PointKANError("This export has no features output. Export the model again.")
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-12)


def fit_centroids(vectors: np.ndarray, labels: np.ndarray) -> EmbeddingSection:
    """Return the class centroids of training shapes, and the distance at which to reject a shape.

    Args:
        vectors: The classifier's features at unit length, `(shapes, size)`.
        labels: The class of each shape. There must be at least two classes.
    """
    is_member = labels[:, None] == np.unique(labels)
    sums = is_member.T @ vectors
    centroids = normalize_features(sums)
    separation = (1 - vectors @ centroids.T)[~is_member].mean()
    # Leave-one-out, because in a small class a shape is much of its own centroid.
    others = normalize_features(sums[is_member.argmax(axis=1)] - vectors)
    distances = (1 - (vectors * others).sum(axis=1)) * others.any(axis=1)
    max_distance = np.quantile(distances, TRAINING_QUANTILE) + MARGIN_FRACTION * separation
    encoded = base64.b64encode(centroids.astype(CENTROID_DTYPE).tobytes()).decode()
    return EmbeddingSection(centroids=encoded, max_distance=float(max_distance))


def compute_centroid_distances(section: EmbeddingSection, features: np.ndarray) -> np.ndarray:
    """Return the cosine distance from each row of `features` to its nearest centroid."""
    centroids = np.frombuffer(base64.b64decode(section["centroids"]), CENTROID_DTYPE)
    centroids = centroids.reshape(-1, features.shape[-1]).astype(np.float32)
    return 1 - (normalize_features(features) @ centroids.T).max(axis=1)
